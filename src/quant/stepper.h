/* Runs a graph on several samples a few nodes at a time, keeping only the tensors that later nodes need. The nodes that
 * it has not reached may still be changed. */
#pragma once

#include "quant/probe.h"

/* All zero holds nothing. */
typedef struct lm_stepper {
    const lm_graph *graph;
    const lamina_options *options;
    lm_arena arena, scratch;
    int samples, done;      /* `done` counts nodes */
    int *last_reader;       /* by tensor id */
    lamina_tensor **values; /* by tensor id: NULL, or one for each sample */
} lm_stepper;

/* Close it whether or not this succeeds. */
lamina_status lm_stepper_open(lm_stepper *self, const lm_graph *graph, int samples, const lamina_options *options);
void lm_stepper_close(lm_stepper *self);

/* Copies a sample's inputs. A quantised input also takes real values. */
lamina_status lm_stepper_feed(lm_stepper *self, int sample, const lamina_tensor *inputs);

/* The twin of a layer that it has not passed: the node that has its weights. */
lm_node *lm_stepper_find(const lm_stepper *self, const lm_weighted *layer);

/* Runs every node before `node`, whose inputs are then among the `values`. */
lamina_status lm_stepper_advance(lm_stepper *self, const lm_node *node);

/* Cuts a variant of its graph, in which tensors keep their ids, down to what leads from the `values` to those that are
 * `wanted`. It has not passed these. */
lamina_status lm_stepper_resume(const lm_stepper *self, lm_graph *graph, const bool *wanted);
/* Runs a probe of such a graph on one sample. */
lamina_status lm_stepper_run(const lm_stepper *self, lm_probe_session *probe, int sample);
