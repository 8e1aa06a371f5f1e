/* An int8 model, as the bytes of its file, held against the float one. */
#pragma once

#include "task/calibration_set.h"

/* All zero holds nothing. */
typedef struct lm_trial {
    lm_arena arena;
    lm_bytes content;
    lm_predictor predictor;
    json_t *agreement;    /* as lm_agreement_json gives it */
    double loss;          /* the share of classes or boxes that differ, or else the outputs' largest relative error */
    const char *collapse; /* why the model is worthless, or NULL */
} lm_trial;

/* Runs `content`, which lies in the trial's arena, on the examples that are held out. */
lamina_status lm_trial_check(lm_trial *self, lm_calibration_set *set);
/* Runs both models on one of those. */
lamina_status lm_trial_run(lm_trial *trial, lm_calibration_set *set, int example);
void lm_trial_close(lm_trial *self);
