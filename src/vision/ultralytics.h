/* What Ultralytics' exporter says of a model: as ONNX properties, or as a file appended to a TFLite model. */
#pragma once

#include "graph/graph.h"
#include "vision/labels.h"

typedef struct lm_ultralytics {
    bool present;
    const char *task; /* such as "detect" or "classify"; NULL in YOLOv5's files */
    bool finished;    /* the model gives finished boxes, which need no suppression */
    int size;         /* the longest side that it was exported for, or 0 */
    lm_labels labels;
} lm_ultralytics;

/* Metadata that cannot be understood counts as absent. */
lamina_status lm_ultralytics_of(lm_arena *arena, const lm_graph *graph, lm_ultralytics *facts);
