/* lamina quantize: an int8 model from a float one, checked against it. */
#pragma once

#include "quant/rules.h"
#include "task/task.h"

typedef struct lm_quantize_options {
    lm_task_options common; /* operand: the model; `output` is the int8 model's file */
    lm_strings calibration; /* for each input, "DIR" or "NAME=DIR": photos or .npy files */
    lm_quant_rules rules;
    const char *target;    /* adds the rules that this NPU needs */
    lm_strings keep_float; /* names of layers, with commas between */
    lm_setting max_loss;   /* in percent of agreement with the float model */
} lm_quantize_options;

lamina_status lm_task_quantize(const lm_quantize_options *options, lm_task_io *io);
