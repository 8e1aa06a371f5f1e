/* How a processor with a small working buffer walks over a convolution or a pool. */
#pragma once

#include "npu/steps.h"

/* The part of an output that is made at once, and the input that it needs. */
typedef struct lm_block {
    double columns, channels;
    double input_pixels, input_columns, input_channels;
    double places; /* how many cover an image */
    double passes; /* over the input, one for each block of output channels */
} lm_block;

/* The block that fetches least, for a step whose engine is chosen. All zero if the processor has none that fits. */
lm_block lm_choose_block(const lm_processor *processor, const lm_npu_step *step);
