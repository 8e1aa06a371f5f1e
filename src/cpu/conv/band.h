/* The work on one band of a layer, shared by the driver and the methods. */
#pragma once

#include "cpu/conv/conv.h"

/* Where a layer's results go: memory, or the next layer's window. `data` is row `top`. */
typedef struct lm_sink {
    char *data;
    int64_t top, row, pixel;
    lm_encoding encoding;
} lm_sink;

/* A layer on one thread and one batch item. */
typedef struct lm_layer_run {
    const lm_conv *conv;
    const lm_step_run *run;
    struct lm_layer_run *before; /* the layer that fills the window, or NULL */
    int64_t item;
    lm_range window;  /* the input rows that it holds */
    int64_t top_slot; /* where the first of them lies */
    lm_range strips;  /* of all groups in turn */
    /* As in the layer, or as this item's range makes them. */
    lm_encoding operand;
    lm_finish finish;
    const char *initial;
} lm_layer_run;

typedef struct lm_band {
    const lm_layer_run *layer;
    const char *input; /* the first tap of its first output */
    lm_range rows;
    const lm_sink *sink;
} lm_band;

void lm_band_gemm(const lm_band *band);
void lm_band_winograd(const lm_band *band);
void lm_band_depthwise(const lm_band *band);
