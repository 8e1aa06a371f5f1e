/* A model's outputs as classes or boxes. */
#pragma once

#include "graph/suppress.h"
#include "vision/to_tensor.h"

typedef enum lm_decoding {
    LM_DECODE_TENSORS, /* nothing is decoded */
    LM_DECODE_CLASSES, /* a score for each class */
    LM_DECODE_SSD,     /* the outputs of DetectionPostProcess */
    LM_DECODE_YOLOV5,  /* for each anchor: centre, size, objectness and class scores */
    LM_DECODE_YOLOV8,  /* the same with no objectness */
    LM_DECODE_YOLOX,   /* as YOLOv5, but relative to each anchor's cell and stride */
    LM_DECODE_BOXES,   /* finished rows: two corners, a score and a class */
} lm_decoding;

/* A YOLO head's anchors cover the input, so its own values show whether they are pixels. */
typedef enum lm_units { LM_UNITS_AUTO, LM_UNITS_PIXELS, LM_UNITS_NORMALISED } lm_units;

/* The order of DetectionPostProcess's outputs. */
enum { LM_SSD_BOXES, LM_SSD_CLASSES, LM_SSD_SCORES, LM_SSD_ROLES };

typedef struct lm_decoder {
    lm_decoding kind;
    lm_units units;
    int classes; /* 0: as many as the output has room for */
    int output;  /* the model's output that is decoded */
    int ssd_output[LM_SSD_ROLES];
} lm_decoder;

static inline bool lm_decoding_is_yolo(lm_decoding kind) {
    return kind == LM_DECODE_YOLOV5 || kind == LM_DECODE_YOLOV8 || kind == LM_DECODE_YOLOX;
}

static inline bool lm_decoding_gives_boxes(lm_decoding kind) {
    return kind != LM_DECODE_TENSORS && kind != LM_DECODE_CLASSES;
}

/* Applies text such as "yolov8 classes=80 units=pixels output=1". */
lamina_status lm_decoder_parse(lm_decoder *self, const char *text);
lm_settings_text lm_decoder_format(const lm_decoder *self);

/* Which predictions to give. `score` and `iou` concern boxes alone. */
typedef struct lm_selection {
    float score, iou;
    int top;
} lm_selection;

typedef struct lm_prediction {
    int class_index;
    float score;
    lm_corners box; /* in the photo's pixels, x before y; zero for a class */
} lm_prediction;

typedef struct lm_predictions {
    lm_prediction *items; /* best first */
    int count;
    int classes; /* how many the model tells apart; 0 when its outputs do not show that */
} lm_predictions;

/* Decodes one item of the batch. `outputs` are all the model's, with their data and quantisation. */
lamina_status lm_decode(const lm_decoder *self, lm_selection selection, const lm_tensor *outputs, int64_t item,
                        const lm_placement *placement, lm_arena *arena, lm_predictions *predictions);
