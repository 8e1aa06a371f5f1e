/* A model opened as the options say, with the tensors that feed it. Errors name the model or the input's file. */
#pragma once

#include "task/photo_queue.h"
#include "vision/recipe.h"

typedef struct lm_model_inputs {
    lm_arena arena;
    lm_arena data; /* the inputs' data, until they are cleared */
    const lm_task_options *options;
    const char *path;
    lamina_model *model;
    const lm_graph *graph;   /* the source graph */
    lamina_session *session; /* NULL until started */
    lamina_tensor *inputs;   /* in the model's order; shapes may have free dimensions until settled */
    lamina_tensor *outputs;  /* of the latest run, in the session's memory */
    lamina_shape *wanted;    /* the inputs' shapes as the model and the options state them */
    lm_photo_queue *queue;   /* where photos are read ahead, or NULL */
    lm_placement placement;  /* of the first image among the inputs */
    double load_us;          /* the time spent on reading the model and, once started, on making the session */
} lm_model_inputs;

/* Loads the model at `path` and applies the options' shapes. Close it whether or not this succeeds. */
lamina_status lm_model_inputs_open(lm_model_inputs *self, const char *path, const lm_task_options *options);
/* The same for a file that is not written yet. Without `content`, it reads `path`. */
lamina_status lm_model_inputs_open_content(lm_model_inputs *self, const char *path, lm_bytes content,
                                           const lm_task_options *options);
void lm_model_inputs_close(lm_model_inputs *self);

/* Gives each dimension that is still free a default, and notes what it chose unless `io` is NULL. */
lamina_status lm_model_inputs_settle(lm_model_inputs *self, const lm_task_io *io);

/* Gives every input a shape and data. Each of `files` is "FILE" or "NAME=FILE", and a .npy file or a photo; one with
 * no name goes to the first input that has no data. Other inputs are settled and get seeded random data. */
lamina_status lm_model_inputs_fill(lm_model_inputs *self, lm_strings files, const lm_task_io *io);

/* Opens the first operand, starts it, and fills its inputs from the other operands. */
lamina_status lm_model_inputs_ready(lm_model_inputs *self, const lm_task_options *options, const lm_task_io *io);

/* A clone of the source graph, inferred for the settled shapes as far as its operators allow. */
lamina_status lm_model_inputs_infer(lm_model_inputs *self, lm_graph **graph);

/* Makes the session. */
lamina_status lm_model_inputs_start(lm_model_inputs *self);
/* Runs it once, from `inputs` to `outputs`. */
lamina_status lm_model_inputs_run(lm_model_inputs *self);

/* Refuses a file for an edit of `graph` that is one of the operands, or is named for the other format. */
lamina_status lm_check_model_output(const lm_task_options *options, const lm_graph *graph, const char *path);

/* ---- For verbs that feed one file after another ---- */

/* The input that "NAME=REST" names, or -1, in which case `rest` is all of `operand`. */
int lm_model_inputs_named(const lm_model_inputs *self, const char *operand, const char **rest);
/* Sets each input's entry in `paths` to its file, or to NULL. */
lamina_status lm_model_inputs_assign(lm_model_inputs *self, lm_strings files, const char **paths);

/* For the model, which the graph `last` may follow; without one, `last` is its own. */
lamina_status lm_model_inputs_recipe(lm_model_inputs *self, const lm_graph *last, lm_recipe *recipe);

/* Forgets the inputs' data and the shapes that came with it, and keeps the memory. */
void lm_model_inputs_clear(lm_model_inputs *self);
/* Reads a .npy file or a photo into one input. */
lamina_status lm_model_inputs_read(lm_model_inputs *self, int index, const char *path, const lm_recipe *recipe);
