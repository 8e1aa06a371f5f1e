/* Class names. */
#pragma once

#include "base/file.h"

typedef struct lm_labels {
    const char **names; /* in UTF-8; NULL where a class has none */
    int count;
    int first; /* where in `names` class 0 is */
} lm_labels;

/* One name a line, in UTF-8 or in UTF-16 with its BOM. If every line starts with a rising index, that is its class. */
lamina_status lm_labels_parse(lm_arena *arena, lm_bytes content, lm_labels *labels);
lamina_status lm_labels_read(lm_arena *arena, const char *path, lm_labels *labels);

/* NULL when the class has no name. */
const char *lm_label(const lm_labels *labels, int class_index);

/* Lines up a list that differs from the model's classes only by a leading background class. False if it differs in
 * another way. */
bool lm_labels_fit(lm_labels *labels, int classes);

/* 1 for the 1001 classes of ImageNet models that put a background class first, and otherwise 0. */
int lm_background_classes(int classes);

/* The 80 classes of COCO, in the order that YOLO models number them. */
lm_labels lm_coco_labels(void);
