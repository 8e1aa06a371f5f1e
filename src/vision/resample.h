/* Separable linear resampling in fixed point, a row at a time. */
#pragma once

#include "vision/image.h"

/* Of an axis that is scaled to `scaled` pixels, the `count` that start at `first`. */
typedef struct lm_span {
    int64_t scaled, first, count;
} lm_span;

/* Output i is the sum over t of weight[i * taps + t] times input first[i] + t. */
typedef struct lm_filter {
    int taps;
    int32_t *first;
    uint16_t *weight;
} lm_filter;

typedef struct lm_resampler {
    const lm_image *image;
    lm_span x, y;
    lm_filter across, down;
    uint16_t *blend;          /* one row, resampled down but not yet across */
    uint16_t *sums;           /* the same row resampled across, before it is rounded */
    uint16_t *paired_weights; /* `across`, as a vector for each two neighbouring pixels */
} lm_resampler;

/* With `antialias` the filter widens as the image shrinks, as Pillow's does. Without, it is OpenCV's bilinear. */
lamina_status lm_resampler_init(lm_resampler *self, lm_arena *arena, const lm_image *image, lm_span x, lm_span y,
                                bool antialias);

/* Writes the x.count RGB pixels of one of the y.count rows. */
void lm_resample_row(const lm_resampler *self, int64_t row, uint8_t *pixels);
