/* A model opened as the options say, with the tensors that feed it. Errors name the model or the input's file. */
#pragma once

#include "graph/graph.h"
#include "task/task.h"

typedef struct lm_model_inputs {
    lm_arena arena;
    const lm_task_options *options;
    const char *path;
    lamina_model *model;
    const lm_graph *graph;   /* the source graph */
    lamina_session *session; /* NULL until started */
    lamina_tensor *inputs;   /* in the model's order; shapes may have free dimensions until settled */
    lamina_tensor *outputs;  /* of the latest run, in the session's memory */
    double load_us;          /* the time spent on reading the model and, once started, on making the session */
} lm_model_inputs;

/* Loads the model at `path` and applies the options' shapes. Close it whether or not this succeeds. */
lamina_status lm_model_inputs_open(lm_model_inputs *self, const char *path, const lm_task_options *options);
void lm_model_inputs_close(lm_model_inputs *self);

/* Gives each dimension that is still free a default, and notes what it chose. */
lamina_status lm_model_inputs_settle(lm_model_inputs *self, const lm_task_io *io);

/* Gives every input a shape and data. Each of `files` is "FILE" or "NAME=FILE", and a .npy file or a photo; one with
 * no name goes to the first input that has no data. Other inputs are settled and get seeded random data. */
lamina_status lm_model_inputs_fill(lm_model_inputs *self, lm_strings files, const lm_task_io *io);

/* A clone of the source graph, inferred for the settled shapes as far as its operators allow. */
lamina_status lm_model_inputs_infer(lm_model_inputs *self, lm_graph **graph);

/* Makes the session. */
lamina_status lm_model_inputs_start(lm_model_inputs *self);
/* Runs it once, from `inputs` to `outputs`. */
lamina_status lm_model_inputs_run(lm_model_inputs *self);
