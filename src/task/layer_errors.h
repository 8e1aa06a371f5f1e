/* How far apart two versions of a model are, layer by layer. */
#pragma once

#include "graph/graph.h"
#include "vision/metrics.h"

typedef struct lm_layer_error {
    const lm_node *node;  /* of the first model */
    lm_distance distance; /* of its first output from the reference's */
} lm_layer_error;

/* Layers are paired by the name of their output, or else by their own. A value that is quantised as soon as it is made
 * is judged after that. All zero holds nothing. */
typedef struct lm_layer_errors {
    lm_arena arena;
    lm_layer_error *layers; /* in the order in which the first model runs them */
    int count;
    struct lm_probe {
        lm_graph *graph; /* a clone whose outputs are the paired layers' */
        lamina_model *model;
        lamina_session *session;
        lamina_tensor *outputs;
    } probes[2];
} lm_layer_errors;

/* The graphs must outlive it. Close it whether or not this succeeds. */
lamina_status lm_layer_errors_open(lm_layer_errors *self, const lm_graph *graph, const lm_graph *reference,
                                   const lamina_options *options);
void lm_layer_errors_close(lm_layer_errors *self);

/* Runs both models. A pair of layers whose shapes differ gains nothing, so its distance stays NaN. */
lamina_status lm_layer_errors_add(lm_layer_errors *self, const lamina_tensor *inputs,
                                  const lamina_tensor *reference_inputs);
