/* Everything needed to go from a photo to named predictions, with where each part came from. The sources are, in order:
 * the user, what Lamina recorded in the file, the exporter's metadata, and evidence in the graph. */
#pragma once

#include "graph/graph.h"
#include "vision/decoder.h"
#include "vision/labels.h"
#include "vision/options.h"

typedef struct lm_recipe {
    lm_preprocess preprocess; /* not `stated` when nothing says how */
    lm_decoder decoder;
    lm_labels labels;
    const char *preprocess_why, *decoder_why, *labels_why;
    const char *labels_file; /* where the user gave one */
    bool random_weights;
} lm_recipe;

/* `first` takes the photo and `last` gives the results; they differ for a model that was cut in two. `path` is for
 * messages. */
lamina_status lm_recipe_of(lm_arena *arena, const char *path, const lm_graph *first, const lm_graph *last,
                           const lm_vision_options *options, lm_recipe *recipe);

/* Fails with LAMINA_ERROR_ARGUMENT and the list of presets, unless it is known how to prepare a photo. */
lamina_status lm_recipe_check_photos(const lm_recipe *recipe);

/* Lines the labels up with the number of classes, once that is known. A file of the user's that does not fit is an
 * error; other labels that do not are dropped. */
lamina_status lm_recipe_fit_labels(lm_recipe *recipe, int classes);

/* What `run` gives, unless the user says otherwise. */
lm_selection lm_recipe_selection(const lm_recipe *recipe, const lm_vision_options *options);

/* Records the preprocessing, the decoding and labels that the user gave in the metadata of a graph that is about to be
 * written. */
lamina_status lm_recipe_record(const lm_recipe *recipe, lm_graph *graph);
