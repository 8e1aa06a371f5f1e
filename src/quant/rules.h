/* What the quantiser is asked for, and what it learns from. */
#pragma once

#include "base/status.h"

/* The head is what follows the last weighted layers, such as a detector's box decoding. */
typedef enum lm_quant_head {
    LM_HEAD_AUTO, /* float in ONNX; int8 in TFLite, unless scores would then share a scale with far larger values */
    LM_HEAD_FLOAT,
    LM_HEAD_INT8,
} lm_quant_head;

/* The type of a TFLite model's float inputs and outputs. The quantiser takes the first as float. */
typedef enum lm_quant_ports { LM_PORTS_AUTO, LM_PORTS_FLOAT, LM_PORTS_INT8, LM_PORTS_UINT8 } lm_quant_ports;

/* All zero is the default. */
typedef struct lm_quant_rules {
    bool per_tensor;   /* one scale for all of a layer's weights */
    bool symmetric;    /* activations have a zero point of 0, unless the format fixes another */
    bool integer_only; /* the device has no float arithmetic, so every layer's result is rounded */
    lm_quant_head head;
    lm_quant_ports ports;
} lm_quant_rules;

/* Calibration inputs, read one at a time and more than once. */
typedef struct lm_quant_samples {
    int count;
    /* Gives a tensor for each of the model's inputs, valid until the next call. */
    lamina_status (*read)(void *context, int index, const lamina_tensor **inputs);
    void (*progress)(void *context, const char *stage, int done, int total);
    void *context;
} lm_quant_samples;
