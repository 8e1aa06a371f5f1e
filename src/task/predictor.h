/* A model, or a head and the tail that follows it, from input files to predictions. */
#pragma once

#include <jansson.h>

#include "task/model_inputs.h"

typedef struct lm_predictor {
    lm_model_inputs head, tail; /* the tail has no model unless one was given */
    lm_task_options tail_options;
    lm_photo_queue queue;
    lm_recipe recipe;
    const char *warning; /* what makes the predictions worthless, or NULL */
    lm_tensor *outputs;  /* of the latest run */
    int output_count;
    bool labels_fit;
} lm_predictor;

/* `tail` may be NULL. Notes the warning. Close it whether or not this succeeds, and do not move it. */
lamina_status lm_predictor_open(lm_predictor *self, const char *path, const char *tail, const lm_task_options *options,
                                const lm_task_io *io);
/* The same for a file that is not written yet, with no note. */
lamina_status lm_predictor_open_content(lm_predictor *self, const char *path, lm_bytes content,
                                        const lm_task_options *options);
void lm_predictor_close(lm_predictor *self);

/* Says which files the first input will take, so that their photos are read ahead. */
lamina_status lm_predictor_expect(lm_predictor *self, lm_strings files);

/* Runs on one photo or .npy file for each input, in the model's order. */
lamina_status lm_predictor_run(lm_predictor *self, const char *const *paths);
/* Its two halves. */
lamina_status lm_predictor_read(lm_predictor *self, const char *const *paths);
lamina_status lm_predictor_run_inputs(lm_predictor *self);

/* Of one item of the latest run's batch, and valid until the next run. The first call settles the labels. */
lamina_status lm_predictor_decode(lm_predictor *self, lm_selection selection, int64_t item,
                                  lm_predictions *predictions);

/* What was chosen and why: an object with "model", "preprocess" (unless not `photos`), "decode" and "labels". */
json_t *lm_predictor_describe(const lm_predictor *self, bool photos);
void lm_print_description(FILE *stream, const json_t *description);
