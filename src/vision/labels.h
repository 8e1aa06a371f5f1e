/* Class names. */
#pragma once

#include "base/file.h"
#include "base/map.h"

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

/* Makes the index of the names, and of the synonyms in one such as "tench, Tinca tinca", that lm_find_label takes. */
lamina_status lm_index_labels(lm_arena *arena, const lm_labels *labels, lm_map *index);
/* The class with that name, whatever its case and with '_' for a space; -1 if there is none. */
int lm_find_label(const lm_labels *labels, const lm_map *index, const char *name);

/* Whether a name, such as "???" or "background", stands for no real class. */
bool lm_is_placeholder(const char *name);

/* Lines up a list that differs from the model's classes only by a leading background class. False if it differs in
 * another way. */
bool lm_labels_fit(lm_labels *labels, int classes);

/* 1 for the 1001 classes of ImageNet models that put a background class first, and otherwise 0. */
int lm_background_classes(int classes);

/* The 80 classes of COCO, in the order that YOLO models number them. */
lm_labels lm_coco_labels(void);
