/* Depthwise convolution. Integers run here too, as floats, in which their products and sums are exact. */
#pragma once

#include "cpu/kernel/template/convert.h"

enum { DEPTHWISE_PIXELS = 7 }; /* image widths are often multiples of 7, and their sums fit 16 registers */

/* One kernel row's share of a tile. A `kernel_w` above 0 is a constant, and each input is then loaded once. */
INLINE void depthwise_taps(const lm_depthwise *layer, int pixels, int kernel_w, int stride_w,
                           vfloat sum[DEPTHWISE_PIXELS], const char *in, const float *weights) {
    if (kernel_w) {
        vfloat weight[7];
        LM_UNROLL
        for (int k = 0; k < kernel_w; k++)
            weight[k] = v_load(weights + (int64_t)k * LANES);
        _Pragma("GCC unroll 24") for (int x = 0; x < (pixels - 1) * stride_w + kernel_w; x++, in += layer->in_pixel) {
            vfloat value = v_load(in);
            KEEP_IN_REGISTER(value);
            LM_UNROLL
            for (int k = 0; k < kernel_w; k++)
                if (x >= k && (x - k) % stride_w == 0 && (x - k) / stride_w < pixels)
                    sum[(x - k) / stride_w] = v_mul_add(value, weight[k], sum[(x - k) / stride_w]);
            __asm__("" : "+r"(in)); /* one moving pointer, where the compiler would spill an offset per pixel */
        }
        return;
    }
    for (int64_t k = 0; k < layer->kernel_w; k++, in += layer->dilation_w * layer->in_pixel) {
        const vfloat weight = v_load(weights + k * LANES);
        LM_UNROLL
        for (int64_t p = 0; p < pixels; p++)
            sum[p] = v_mul_add(v_load(in + p * layer->stride_w * layer->in_pixel), weight, sum[p]);
    }
}

INLINE void depthwise_store(lm_storage storage, const lm_depthwise *layer, const vencoding *to, int pixels,
                            const vfloat sum[DEPTHWISE_PIXELS], vfloat addend, char *out, int64_t channel) {
    out += channel * lm_storage_bytes(storage);
    LM_UNROLL
    for (int p = 0; p < pixels; p++, out += layer->out_pixel) {
        const vfloat value = finish_sums(storage, to, &layer->finish, channel, sum[p] + addend);
        store_pair(storage, to, out, (vpair){value, value}, LANES);
    }
}

/* The last channels, when they do not fill a vector. */
static __attribute__((noinline)) void depthwise_store_part(const lm_depthwise *layer, int pixels, const vfloat *sum,
                                                           vfloat addend, char *out, int64_t channel) {
    const lm_storage storage = layer->finish.to.storage;
    const vencoding to = v_encoding(&layer->finish.to, layer->finish.low, layer->finish.high);
    for (int p = 0; p < pixels; p++, out += layer->out_pixel) {
        const vfloat value = layer->finish.scale ? finish_sums(storage, &to, &layer->finish, channel, sum[p] + addend)
                                                 : v_clamp(sum[p], to.low, to.high);
        store_pair(storage, &to, out + channel * lm_storage_bytes(storage), (vpair){value, value},
                   layer->channels - channel);
    }
}

INLINE void depthwise_tile(const lm_depthwise *layer, const vencoding *to, int pixels, int kernel_w, int stride_w,
                           const char *in, char *out) {
    const float *weights = layer->weights;
    for (int64_t channel = 0; channel < layer->channels; channel += LANES) {
        vfloat sum[DEPTHWISE_PIXELS];
        LM_UNROLL
        for (int p = 0; p < pixels; p++)
            sum[p] = v_load(weights);
        const float *addend = weights + LANES;
        weights += PAIR;
        const char *row = in + 4 * channel;
        for (int y = 0; y < layer->kernel_h; y++, row += layer->dilation_h * layer->in_row) {
            depthwise_taps(layer, pixels, kernel_w, stride_w, sum, row, weights);
            weights += (int64_t)(kernel_w ? kernel_w : layer->kernel_w) * LANES;
        }
        if (channel + LANES > layer->channels) {
            vfloat spilled[DEPTHWISE_PIXELS];
            LM_UNROLL
            for (int p = 0; p < pixels; p++)
                spilled[p] = sum[p];
            const lm_depthwise copy = *layer; /* so that the caller's own stays in registers */
            depthwise_store_part(&copy, pixels, spilled, v_load(addend), out, channel);
        } else if (layer->finish.scale) {
            FOR_STORAGE(layer->finish.to.storage, depthwise_store, layer, to, pixels, sum, v_load(addend), out, channel)
        } else {
            LM_UNROLL
            for (int p = 0; p < pixels; p++)
                v_store(out + p * layer->out_pixel + 4 * channel, v_clamp(sum[p], to->low, to->high));
        }
    }
}

/* Goes down narrow strips, so that an input row is still in the first cache when the next output row needs it. */
INLINE void depthwise_strips(const lm_depthwise *given, int first_x, int end_x, int pixels, int kernel_w,
                             int stride_w) {
    const lm_depthwise layer = *given;
    const vencoding to = v_encoding(&layer.finish.to, layer.finish.low, layer.finish.high);
    for (int64_t next = first_x; next < end_x; next += pixels) {
        const int64_t x = lm_min(next, end_x - pixels);
        for (int64_t y = 0; y < layer.rows; y++)
            depthwise_tile(&layer, &to, pixels, kernel_w, stride_w,
                           layer.in + y * layer.stride_h * layer.in_row + x * layer.stride_w * layer.in_pixel,
                           layer.out + y * layer.out_row + x * layer.out_pixel);
    }
}

static void depthwise(const lm_depthwise *layer) {
    /* The last strip overlaps the one before, unless it would have only a pixel or two to add. */
    const int ragged = layer->width % DEPTHWISE_PIXELS;
    const int end = layer->width < DEPTHWISE_PIXELS || ragged <= 2 ? layer->width - ragged : layer->width;
    const int shape = layer->dilation_w == 1 && layer->stride_w <= 2 ? 2 * layer->kernel_w + layer->stride_w : 0;
#define SHAPE(kernel_w, stride_w) \
    case 2 * (kernel_w) + (stride_w): depthwise_strips(layer, 0, end, DEPTHWISE_PIXELS, kernel_w, stride_w); break
    switch (shape) {
        SHAPE(3, 1);
        SHAPE(3, 2);
        SHAPE(5, 1);
        SHAPE(5, 2);
        SHAPE(7, 1);
    default: depthwise_strips(layer, 0, end, DEPTHWISE_PIXELS, 0, 0);
    }
#undef SHAPE
    depthwise_strips(layer, end, layer->width, 1, 0, 0);
}
