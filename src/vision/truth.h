/* The right answers for a folder of photos, in the numbering of a model's classes. Errors name the file at fault. */
#pragma once

#include "base/map.h"
#include "vision/labels.h"
#include "vision/metrics.h"

typedef struct lm_truth {
    const char *source; /* where the answers come from, as a phrase; NULL if the folder has none */
    const char *lack;   /* why it has none */
    lm_map answers;     /* by the photo's path */
} lm_truth;

typedef struct lm_answer {
    int class_index;
    lm_object *objects;
    int object_count;
    bool normalised; /* boxes are shares of the photo's sides */
} lm_answer;

typedef struct lm_photo_set {
    const char *folder;
    const char *const *paths; /* each starts with `folder` */
    int count;
    const lm_labels *labels; /* the model's */
    int classes;             /* the model's; 0 when not known */
    bool all_real;           /* no class is a placeholder, whatever its name */
} lm_photo_set;

/* From class folders, named by label or by index, or else from names such as "0207_dog.jpg". */
lamina_status lm_truth_of_classes(lm_arena *arena, const lm_photo_set *set, lm_truth *truth);

/* From COCO JSON at `annotations`, or else YOLO's text files, or else the one JSON file in the folder. */
lamina_status lm_truth_of_boxes(lm_arena *arena, const lm_photo_set *set, const char *annotations, lm_truth *truth);
