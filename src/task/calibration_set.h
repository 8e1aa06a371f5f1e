/* The files that a model is quantised with: those that it learns from, and those held out to check it. */
#pragma once

#include "quant/rules.h"
#include "task/predictor.h"
#include "task/progress.h"

typedef struct lm_examples {
    const char ***paths; /* by example, then by the model's input */
    int count;
} lm_examples;

typedef struct lm_calibration_set {
    lm_predictor *model;
    const lm_task_io *io;
    lm_examples learnt, checked; /* the same, if there are too few to hold any out */
    lm_strings skipped;
    lm_quant_samples samples; /* of `learnt` */
    lm_progress progress;
} lm_calibration_set;

/* Each of `folders` is "DIR" or "NAME=DIR", and their files go together in the order of their names. Reads every file
 * once, and notes and skips those that cannot be used. Do not move it. */
lamina_status lm_calibration_set_open(lm_calibration_set *self, lm_predictor *model, lm_strings folders,
                                      const lm_task_io *io);
