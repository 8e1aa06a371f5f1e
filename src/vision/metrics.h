/* Accuracy against labels, and agreement between two models. Each measure starts as all zero and takes one input at a
 * time. One that has seen nothing to judge is NaN. */
#pragma once

#include "graph/distance.h"
#include "vision/decoder.h"

/* ---- Against labels ---- */

typedef struct lm_top_k {
    int64_t count, first, first_five;
} lm_top_k;

void lm_top_k_add(lm_top_k *self, const lm_predictions *predictions, int true_class);

typedef struct lm_object {
    int class_index;
    bool crowd; /* need not be found, and excuses the boxes that fall in it */
    lm_corners box;
} lm_object;

/* COCO's average precision: 101 recall levels, overlaps of 0.5 to 0.95, and 100 boxes of a class in a photo. */
typedef struct lm_precision {
    struct lm_judged_box *boxes;
    int64_t box_count;
} lm_precision;

lamina_status lm_precision_add(lm_precision *self, lm_arena *arena, const lm_predictions *predictions,
                               const lm_object *objects, int object_count);
/* The means over the classes that have objects. */
void lm_precision_means(lm_precision *self, double *at_50, double *from_50_to_95);

/* ---- Against another model ---- */

/* Boxes agree when they have one class and overlap by more than a half; each agrees with one other at most. */
typedef struct lm_box_agreement {
    int64_t matched, ours, theirs;
} lm_box_agreement;

lamina_status lm_box_agreement_add(lm_box_agreement *self, lm_arena *scratch, const lm_predictions *ours,
                                   const lm_predictions *theirs);
double lm_box_agreement_f1(const lm_box_agreement *self);
