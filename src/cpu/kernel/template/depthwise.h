/* Depthwise convolution. Integers run here too, as floats, in which their products and sums are exact. */
#pragma once

#include "cpu/kernel/template/convert.h"

/* Eight sums hide the multiplier's latency and leave registers for a row of weights. */
enum { DEPTHWISE_PIXELS = 8, CACHED_BYTES = 16 << 10 };

/* One output row's run of pixels. */
typedef struct depthwise_run {
    const lm_depthwise *layer;
    const char *row[LM_MAX_DEPTHWISE_ROWS];
    char *out;
    int64_t first_channel, end_channel;
    const float *weights;
} depthwise_run;

/* One kernel row's share of a tile. A `size` above 0 is the kernel's width, and each input is then loaded once. */
INLINE void depthwise_taps(const lm_depthwise *layer, int pixels, int size, int stride, vfloat sum[DEPTHWISE_PIXELS],
                           const char *in, int64_t in_pixel, const float *weights) {
    if (size) {
        vfloat weight[7];
        LM_UNROLL
        for (int k = 0; k < size; k++)
            weight[k] = v_load(weights + (int64_t)k * LANES);
        _Pragma("GCC unroll 24") for (int x = 0; x < (pixels - 1) * stride + size; x++, in += in_pixel) {
            __asm__("" : "+r"(in)); /* one moving pointer, where the compiler would spill an offset per pixel */
            const vfloat value = v_load(in);
            LM_UNROLL
            for (int k = 0; k < size; k++)
                if (x >= k && (x - k) % stride == 0 && (x - k) / stride < pixels)
                    sum[(x - k) / stride] = v_accumulate(sum[(x - k) / stride], value, weight[k]);
        }
        return;
    }
    const int64_t step = layer->stride_w * in_pixel;
    for (int64_t k = 0; k < layer->kernel_w; k++, in += layer->dilation_w * in_pixel) {
        const vfloat weight = v_load(weights + k * LANES);
        LM_UNROLL
        for (int64_t p = 0; p < pixels; p++)
            sum[p] = v_mul_add(v_load(in + p * step), weight, sum[p]);
    }
}

/* Two pixels are narrowed together. */
INLINE void depthwise_store(lm_storage storage, const lm_finish *finish, const vencoding *to, int pixels,
                            const vfloat sum[DEPTHWISE_PIXELS], vfloat addend, char *out, int64_t out_pixel,
                            int64_t channel) {
    const size_t bytes = LANES * (size_t)lm_storage_bytes(storage);
    const vfloat scale = v_load(finish->scale + channel), bias = v_load(finish->bias + channel);
    out += channel * lm_storage_bytes(storage);
    LM_UNROLL
    for (int p = 0; p < pixels; p += 2, out += 2 * out_pixel) {
        const int second = p + 1 < pixels ? p + 1 : p;
        const vpair stored = narrow_pair(storage, to,
                                         (vpair){finish_sums(storage, to, scale, bias, sum[p] + addend),
                                                 finish_sums(storage, to, scale, bias, sum[second] + addend)});
        memcpy(out, &stored.first, bytes);
        if (second > p)
            memcpy(out + out_pixel,
                   bytes == VECTOR ? (const char *)&stored.second : (const char *)&stored.first + bytes, bytes);
    }
}

/* The last channels, when they do not fill a vector. */
static __attribute__((noinline)) void depthwise_store_part(const depthwise_run *run, int pixels, const vfloat *sum,
                                                           const float *addend, int64_t channel) {
    const lm_finish *finish = &run->layer->finish;
    const lm_storage storage = finish->to.storage;
    const vencoding to = v_encoding(&finish->to, finish->low, finish->high);
    char *out = run->out + channel * lm_storage_bytes(storage);
    for (int p = 0; p < pixels; p++, out += run->layer->out_pixel) {
        const vfloat value = finish->scale ? finish_sums(storage, &to, v_load(finish->scale + channel),
                                                         v_load(finish->bias + channel), sum[p] + v_load(addend))
                                           : v_clamp(sum[p], to.low, to.high);
        store_pair(storage, &to, out, (vpair){value, value}, run->layer->channels - channel);
    }
}

INLINE void depthwise_tile(const depthwise_run *run, const vencoding *to, int pixels, int size, int stride) {
    const lm_depthwise *layer = run->layer;
    const lm_finish finish = layer->finish;
    const int64_t in_pixel = layer->in_pixel, out_pixel = layer->out_pixel, channels = layer->channels;
    const int64_t rows = layer->kernel_h, row_weights = (int64_t)(size ? size : layer->kernel_w) * LANES;
    const float *weights = run->weights;
    char *out = run->out;
    for (int64_t channel = run->first_channel, end = run->end_channel; channel < end; channel += LANES) {
        vfloat sum[DEPTHWISE_PIXELS];
        LM_UNROLL
        for (int p = 0; p < pixels; p++)
            sum[p] = v_load(weights);
        const float *addend = weights + LANES;
        weights += PAIR;
        int64_t y = 0;
        do {
            depthwise_taps(layer, pixels, size, stride, sum, run->row[y] + 4 * channel, in_pixel, weights);
            weights += row_weights;
        } while (++y < rows);
        if (channel + LANES > channels) {
            vfloat spilled[DEPTHWISE_PIXELS];
            LM_UNROLL
            for (int p = 0; p < pixels; p++)
                spilled[p] = sum[p];
            depthwise_store_part(run, pixels, spilled, addend, channel);
        } else if (finish.scale) {
            FOR_STORAGE(finish.to.storage, depthwise_store, &finish, to, pixels, sum, v_load(addend), out, out_pixel,
                        channel)
        } else {
            char *at = out + 4 * channel;
            LM_UNROLL
            for (int p = 0; p < pixels; p++, at += out_pixel)
                v_store(at, v_clamp(sum[p], to->low, to->high));
        }
    }
}

/* Goes down a narrow strip, a few channels at a time, so that an input row is still in the first cache when the next
 * output row needs it. */
INLINE void depthwise_strip(const lm_depthwise *layer, const vencoding *to, int64_t x, int pixels, int size,
                            int stride) {
    const int64_t taps = (int64_t)layer->kernel_h * layer->kernel_w;
    const int64_t fitting = CACHED_BYTES / (4 * (layer->kernel_h * (pixels + layer->kernel_w) + taps));
    const int64_t together = lm_max(fitting & -LANES, LM_CACHE_LINE / 4);
    depthwise_run run; /* an initialiser would clear all the rows */
    run.layer = layer;
    for (run.first_channel = 0; run.first_channel < layer->channels; run.first_channel = run.end_channel) {
        run.end_channel = lm_min(run.first_channel + together, layer->channels);
        run.weights = (const float *)layer->weights + run.first_channel * (taps + 2);
        for (int64_t y = 0; y < layer->rows; y++) {
            for (int64_t k = 0; k < layer->kernel_h; k++) {
                const char *row = layer->in + (y * layer->stride_h + k * layer->dilation_h) * layer->in_row;
                run.row[k] =
                    row - (row >= layer->ring_end ? layer->ring_bytes : 0) + x * layer->stride_w * layer->in_pixel;
            }
            run.out = layer->out + y * layer->out_row + x * layer->out_pixel;
            depthwise_tile(&run, to, pixels, size, stride);
        }
    }
}

typedef void depthwise_strip_function(const lm_depthwise *layer, const vencoding *to, int64_t x);

#define DEPTHWISE_STRIP(pixels, size, stride) \
    static void depthwise_##pixels##_##size##_##stride(const lm_depthwise *layer, const vencoding *to, int64_t x) { \
        depthwise_strip(layer, to, x, pixels, size, stride); \
    }
#define DEPTHWISE_STRIPS(size, stride) \
    DEPTHWISE_STRIP(5, size, stride) \
    DEPTHWISE_STRIP(7, size, stride) \
    DEPTHWISE_STRIP(8, size, stride) \
    static depthwise_strip_function *const depthwise_##size##_##stride[] = { \
        depthwise_5_##size##_##stride, depthwise_7_##size##_##stride, depthwise_8_##size##_##stride}

DEPTHWISE_STRIP(1, 0, 0)
DEPTHWISE_STRIPS(0, 0);
DEPTHWISE_STRIPS(3, 1);
DEPTHWISE_STRIPS(3, 2);
DEPTHWISE_STRIPS(5, 1);
DEPTHWISE_STRIPS(5, 2);
DEPTHWISE_STRIPS(7, 1);

static void depthwise(const lm_depthwise *layer) {
    static const int widths[] = {5, 7, 8};

    const vencoding to = v_encoding(&layer->finish.to, layer->finish.low, layer->finish.high);
    const int size = layer->dilation_w == 1 ? layer->kernel_w : 0, stride = layer->stride_w;
    depthwise_strip_function *const *strips = size == 3 && stride == 1   ? depthwise_3_1
                                              : size == 3 && stride == 2 ? depthwise_3_2
                                              : size == 5 && stride == 1 ? depthwise_5_1
                                              : size == 5 && stride == 2 ? depthwise_5_2
                                              : size == 7 && stride == 1 ? depthwise_7_1
                                                                         : depthwise_0_0;
    /* Strips are of nearly one width, and the last may overlap the one before. */
    for (int64_t x = 0, left = layer->width; left > 0; left = layer->width - x) {
        const int64_t even = lm_ceil_div(left, lm_ceil_div(left, DEPTHWISE_PIXELS));
        const int choice = even <= widths[0] || layer->width < widths[1] ? 0 : even <= widths[1] ? 1 : 2;
        const int pixels = layer->width < widths[choice] ? 1 : widths[choice];
        x = lm_min(x, layer->width - pixels);
        (pixels == 1 ? depthwise_1_0_0 : strips[choice])(layer, &to, x);
        x += pixels;
    }
}
