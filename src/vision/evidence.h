/* What the operators of a source graph show about its input and outputs. Names and shapes alone show nothing. */
#pragma once

#include "graph/graph.h"
#include "vision/decoder.h"

/* Finds the head that the outputs come from, if any. `why` is a phrase for the user, or NULL. */
lamina_status lm_find_head(lm_arena *scratch, const lm_graph *graph, lm_decoder *decoder, const char **why);

/* Sets the decoder's outputs and classes from the graph's DetectionPostProcess; false if the outputs hold no such. */
bool lm_find_ssd_outputs(const lm_graph *graph, lm_decoder *decoder);

/* Whether the tensor holds one row of several values for each item of a batch. */
bool lm_is_score_vector(const lm_tensor *tensor);

/* The preset that an image input's type, quantisation or first operators call for, or NULL. */
const char *lm_find_input_preset(const lm_graph *graph, const lm_tensor *input, const char **why);

/* Scores, which lie in 0..1, that are quantised in steps too coarse to hold them, as when they share a scale with
 * coordinates. Everything is zero for a graph that has none. */
typedef struct lm_collapse {
    const lm_tensor *tensor; /* the one that is quantised so */
    float step;
    const char *text; /* the cause and the fix */
} lm_collapse;

lamina_status lm_find_collapsed_scores(lm_arena *arena, const lm_graph *graph, lm_collapse *collapse);
