/* How far apart two versions of a model are, layer by layer. */
#pragma once

#include "quant/probe.h"
#include "quant/rescaled.h"

typedef struct lm_layer_error {
    const lm_node *node;  /* of the first model */
    lm_distance distance; /* of its first output from the reference's */
    lm_rescaled_distance by_channel;
} lm_layer_error;

/* Layers are paired by the name of their output, or else by their own. A value that is quantised as soon as it is made
 * is judged after that. All zero holds nothing. */
typedef struct lm_layer_errors {
    lm_arena arena, scratch;
    lm_layer_error *layers; /* in the order in which the first model runs them */
    int count;
    bool rescaled;              /* a model has been equalised, so a channel may be any multiple of its twin */
    lm_probe_session probes[2]; /* their outputs are the paired layers' */
} lm_layer_errors;

/* The graphs must outlive it. Close it whether or not this succeeds. */
lamina_status lm_layer_errors_open(lm_layer_errors *self, const lm_graph *graph, const lm_graph *reference,
                                   const lamina_options *options);
void lm_layer_errors_close(lm_layer_errors *self);

/* Runs both models. A pair of layers whose shapes differ gains nothing, so its distance stays NaN. */
lamina_status lm_layer_errors_add(lm_layer_errors *self, const lamina_tensor *inputs,
                                  const lamina_tensor *reference_inputs);
