/* A session that gives chosen tensors of a graph. */
#pragma once

#include "quant/network.h"

/* All zero holds nothing. */
typedef struct lm_probe_session {
    lamina_model *model;
    lamina_session *session;
    const lm_graph *graph;
    lamina_tensor *outputs; /* of the latest run, in the session's memory */
} lm_probe_session;

/* Takes a graph that outlives it and has the wanted outputs. Close it whether or not this succeeds. */
lamina_status lm_probe_open(lm_probe_session *self, const lm_graph *graph, const lamina_options *options);
lamina_status lm_probe_run(lm_probe_session *self, const lamina_tensor *inputs);
void lm_probe_close(lm_probe_session *self);

/* Makes the tensors whose ids are marked the graph's only outputs, in the order of their ids. */
lamina_status lm_choose_outputs(lm_graph *graph, const bool *wanted, int id_count);

typedef void lm_observer(void *context, int id, const lamina_tensor *values);

/* Runs the float network on every sample, and shows `observe` each tensor whose id is marked. */
lamina_status lm_network_observe(const lm_network *network, const bool *wanted, const char *stage, lm_observer *observe,
                                 void *context);
/* Where axis 1, or -1 for the last, lies in what is shown. The axes come in the order that spares a copy. */
int lm_observed_axis(const lm_network *network, const lm_tensor *tensor, int axis);
