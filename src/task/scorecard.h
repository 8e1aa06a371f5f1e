/* A model's accuracy, and its agreement with another, gathered one run at a time. */
#pragma once

#include "task/predictor.h"
#include "vision/truth.h"

/* All zero has seen nothing. */
typedef struct lm_accuracy {
    lm_top_k classes;
    lm_precision boxes;
} lm_accuracy;

/* Judges the predictor's latest run. Boxes are kept down to a score of 0.001, unless `options` say otherwise. */
lamina_status lm_accuracy_add(lm_accuracy *self, lm_arena *arena, lm_predictor *predictor, const lm_answer *answer,
                              const lm_vision_options *options);
/* "top1" and "top5", or "map50" and "map50_95", as shares of 1. */
json_t *lm_accuracy_json(lm_accuracy *self, lm_decoding kind);

/* All zero has seen nothing. */
typedef struct lm_agreement {
    lm_top_k classes; /* with the reference's best class as the right one */
    lm_box_agreement boxes;
    lm_distance *outputs; /* by the model's outputs */
} lm_agreement;

/* Compares the two predictors' latest runs. Boxes count from a score of 0.25, unless `options` say otherwise. */
lamina_status lm_agreement_add(lm_agreement *self, lm_arena *arena, lm_predictor *predictor, lm_predictor *reference,
                               const lm_vision_options *options);
/* "top1", or "f1" with its counts, where both models decode alike; and "outputs", each with its relative error. */
lamina_status lm_agreement_json(const lm_agreement *self, const lm_predictor *predictor, const lm_predictor *reference,
                                json_t *object);
