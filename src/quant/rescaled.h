/* Equalising leaves each channel of a hidden tensor a multiple of the float model's. This is the distance between two
 * tensors that remains when such multiples are allowed. */
#pragma once

#include "graph/distance.h"
#include "graph/graph.h"

/* A model that has been equalised says so in its metadata. */
lamina_status lm_mark_rescaled(lm_graph *graph);
bool lm_is_rescaled(const lm_graph *graph);

typedef struct lm_channel_products {
    double own, mixed, reference;
} lm_channel_products;

/* The channels lie along axis 1 or the last, so both are tried. All zero has seen nothing. */
typedef struct lm_rescaled_distance {
    lm_channel_products *sums[2];
    int64_t channels[2];
    lm_distance plain;
} lm_rescaled_distance;

/* The tensors have one shape. `arena` outlives `self`. */
lamina_status lm_rescaled_distance_add(lm_rescaled_distance *self, const lm_tensor *tensor, const lm_tensor *reference,
                                       lm_arena *arena, lm_arena *scratch);

/* Unknown while there is only one value for each channel. */
lm_distance lm_rescaled_distance_of(const lm_rescaled_distance *self);
