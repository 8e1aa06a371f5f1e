/* What a user may say about photos and predictions, where a model does not say it or says otherwise. */
#pragma once

#include <stdbool.h>

/* A number that may be left out. */
typedef struct lm_setting {
    bool given;
    double value;
} lm_setting;

static inline double lm_setting_or(lm_setting setting, double fallback) {
    return setting.given ? setting.value : fallback;
}

/* All zero leaves everything to the model. */
typedef struct lm_vision_options {
    const char *preprocess;                   /* a preset, settings as lm_preprocess_format writes them, or both */
    const char *resize, *colour, *mean, *std; /* single settings, which take precedence */
    const char *decode;                       /* as lm_decoder_format writes it */
    const char *labels;                       /* a file with one class name a line */
    lm_setting score, iou;                    /* the least score of a box; the overlap that suppresses one */
    int top;                                  /* the most classes or boxes to give */
} lm_vision_options;
