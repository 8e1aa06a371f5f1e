#include "vision/resample.h"

#include <math.h>
#include <string.h>

/* Weights sum to 1 << WEIGHT_BITS, and a blended row keeps BLEND_BITS of fraction. Loops of LANES vectorise. */
enum { WEIGHT_BITS = 14, BLEND_BITS = 8, LANES = 16 };

#define INLINE static inline __attribute__((always_inline))

static double triangle(double distance, double radius) {
    return fmax(1 - fabs(distance) / radius, 0);
}

/* Rounding the running sum keeps the total exact, so a flat colour stays as it is. */
static void set_weights(uint16_t *weight, int taps, double centre, double radius) {
    double total = 0, sum = 0;
    for (int t = 0; t < taps; t++)
        total += triangle(t - centre, radius);
    for (long t = 0, given = 0; t < taps; given += weight[t++]) {
        sum += triangle((double)t - centre, radius);
        weight[t] = (uint16_t)(lrint(sum / total * (1 << WEIGHT_BITS)) - given);
    }
}

static lamina_status make_filter(lm_arena *arena, const lm_image *image, int axis, lm_span span, bool antialias,
                                 lm_filter *filter) {
    const int size = axis ? image->height : image->width;
    const double step = ((double)size - image->before[axis] - image->after[axis]) / (double)span.scaled;
    const double radius = antialias ? fmax(step, 1) : 1;
    filter->taps = (int)fmin(ceil(2 * radius), size);
    LM_NEW(arena, filter->first, span.count);
    LM_NEW(arena, filter->weight, span.count * filter->taps);
    for (int64_t i = 0; i < span.count; i++) {
        const double centre = image->before[axis] + ((double)(span.first + i) + 0.5) * step - 0.5;
        filter->first[i] = (int32_t)lm_clamp((int64_t)floor(centre - radius) + 1, 0, size - filter->taps);
        set_weights(filter->weight + i * filter->taps, filter->taps, centre - filter->first[i], radius);
    }
    return LAMINA_OK;
}

static bool keeps_size(const lm_resampler *self) {
    return self->x.scaled == self->image->width && self->y.scaled == self->image->height;
}

lamina_status lm_resampler_init(lm_resampler *self, lm_arena *arena, const lm_image *image, lm_span x, lm_span y,
                                bool antialias) {
    *self = (lm_resampler){.image = image, .x = x, .y = y};
    if (keeps_size(self))
        return LAMINA_OK;
    LM_TRY(make_filter(arena, image, 0, x, antialias, &self->across));
    LM_TRY(make_filter(arena, image, 1, y, antialias, &self->down));
    LM_NEW(arena, self->blend, (int64_t)image->width * LM_RGB);
    return LAMINA_OK;
}

INLINE void blend_lanes(const uint8_t *source, int64_t stride, const uint16_t *weight, int taps, int lanes,
                        uint16_t *restrict blend) {
    uint32_t sum[LANES] = {0};
    for (int t = 0; t < taps; t++, source += stride)
        for (int i = 0; i < lanes; i++)
            sum[i] += (uint32_t)weight[t] * (uint16_t)source[i];
    for (int i = 0; i < lanes; i++)
        blend[i] = (uint16_t)(sum[i] >> (WEIGHT_BITS - BLEND_BITS));
}

INLINE void blend_down(const lm_resampler *self, int64_t row, int taps) {
    const uint8_t *source = lm_pixel(self->image, 0, self->down.first[row]);
    const uint16_t *weight = self->down.weight + row * taps;
    const int64_t stride = (int64_t)self->image->width * LM_RGB;
    const int64_t end = ((int64_t)self->across.first[self->x.count - 1] + self->across.taps) * LM_RGB;
    int64_t i = (int64_t)self->across.first[0] * LM_RGB;
    for (; i + LANES <= end; i += LANES)
        blend_lanes(source + i, stride, weight, taps, LANES, self->blend + i);
    for (; i < end; i++)
        blend_lanes(source + i, stride, weight, taps, 1, self->blend + i);
}

INLINE void blend_across(const lm_resampler *self, int taps, uint8_t *restrict pixels) {
    enum { SHIFT = WEIGHT_BITS + BLEND_BITS, HALF = 1 << (SHIFT - 1) };
    const uint16_t *weight = self->across.weight;
    for (int64_t x = 0; x < self->x.count; x++, weight += taps, pixels += LM_RGB) {
        const uint16_t *source = self->blend + (int64_t)self->across.first[x] * LM_RGB;
        uint32_t red = HALF, green = HALF, blue = HALF;
        for (int t = 0; t < taps; t++, source += LM_RGB) {
            red += (uint32_t)weight[t] * source[0];
            green += (uint32_t)weight[t] * source[1];
            blue += (uint32_t)weight[t] * source[2];
        }
        pixels[0] = (uint8_t)(red >> SHIFT);
        pixels[1] = (uint8_t)(green >> SHIFT);
        pixels[2] = (uint8_t)(blue >> SHIFT);
    }
}

void lm_resample_row(const lm_resampler *self, int64_t row, uint8_t *pixels) {
    if (keeps_size(self)) {
        memcpy(pixels, lm_pixel(self->image, self->x.first, self->y.first + row), (size_t)self->x.count * LM_RGB);
    } else if (self->down.taps == 2 && self->across.taps == 2) { /* the usual case, unrolled */
        blend_down(self, row, 2);
        blend_across(self, 2, pixels);
    } else {
        blend_down(self, row, self->down.taps);
        blend_across(self, self->across.taps, pixels);
    }
}
