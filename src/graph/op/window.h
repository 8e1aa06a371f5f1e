/* What convolutions and pools share beyond lm_window_of. */
#pragma once

#include "graph/op/family.h"

lamina_shape lm_window_output_shape(const lm_window *window);
/* The product of one of the window's spatial arrays. */
int64_t lm_window_volume(const lm_window *window, const int64_t *extent);

/* Element strides of an input or output, whose pixels are counted in row-major order. */
typedef struct lm_image_strides {
    int64_t item, channel, pixel;
} lm_image_strides;

lm_image_strides lm_image_strides_of(const lm_window *window, const lm_tensor *tensor);
