/* Winograd's transforms for 3x3 kernels, at the points 0, 1, -1 and, for tiles of 4, also 2 and -2.
 *
 * Integers go through them exactly. Centred bytes grow at most 100 times and so fit int16. The weights' transform is
 * scaled to whole numbers (conv/pack.c), which leaves each sum 4 to 576 times too large, modulo 2^32; the odd part
 * of that factor is undone by its modular inverse and the rest by a shift. */
#pragma once

#include "cpu/kernel/template/requantise.h"

enum { MAX_POINTS = 6 };
#define INVERSE_OF_9 0x38e38e39U

typedef uint16_t vushort __attribute__((vector_size(VECTOR)));

/* a * factor + b, in floats or in integers of 16 or 32 bits. */
INLINE vfloat scaled_sum(int integer_bits, vfloat a, int factor, vfloat b) {
    if (integer_bits == 16)
        return (vfloat)(factor > 0 ? (vushort)b + (vushort)a * (uint16_t)factor
                                   : (vushort)b - (vushort)a * (uint16_t)-factor);
    if (integer_bits == 32)
        return (vfloat)(factor > 0 ? (vuint)b + (vuint)a * (uint32_t)factor : (vuint)b - (vuint)a * (uint32_t)-factor);
    return factor == 1 ? b + a : factor == -1 ? b - a : v_mul_add(a, v_splat((float)factor), b);
}

INLINE void input_line(int bits, int size, const vfloat d[MAX_POINTS], vfloat r[MAX_POINTS]) {
    if (size == 2) {
        r[0] = scaled_sum(bits, d[2], -1, d[0]);
        r[1] = scaled_sum(bits, d[1], 1, d[2]);
        r[2] = scaled_sum(bits, d[1], -1, d[2]);
        r[3] = scaled_sum(bits, d[3], -1, d[1]);
        return;
    }
    const vfloat even = scaled_sum(bits, d[2], -1, d[4]), odd = scaled_sum(bits, d[1], -1, d[3]);
    const vfloat even4 = scaled_sum(bits, d[2], -4, d[4]), odd4 = scaled_sum(bits, d[1], -4, d[3]);
    r[0] = scaled_sum(bits, scaled_sum(bits, d[2], -1, d[0]), 4, even);
    r[1] = scaled_sum(bits, odd4, 1, even4);
    r[2] = scaled_sum(bits, odd4, -1, even4);
    r[3] = scaled_sum(bits, odd, 2, even);
    r[4] = scaled_sum(bits, odd, -2, even);
    r[5] = scaled_sum(bits, odd, -4, scaled_sum(bits, d[3], -1, d[5]));
}

/* Output i is too large by output_factor. */
INLINE void output_line(int bits, int size, const vfloat m[MAX_POINTS], vfloat r[MAX_POINTS]) {
    const vfloat sum1 = scaled_sum(bits, m[2], 1, m[1]), difference1 = scaled_sum(bits, m[2], -1, m[1]);
    if (size == 2) {
        r[0] = scaled_sum(bits, sum1, 1, m[0]);
        r[1] = scaled_sum(bits, m[3], -1, difference1);
        return;
    }
    const vfloat sum2 = scaled_sum(bits, m[4], 1, m[3]), difference2 = scaled_sum(bits, m[4], -1, m[3]);
    r[0] = scaled_sum(bits, sum1, 4, scaled_sum(bits, sum2, 1, m[0]));
    r[1] = scaled_sum(bits, difference1, 2, difference2);
    r[2] = scaled_sum(bits, sum2, 1, sum1);
    r[3] = scaled_sum(bits, difference2, 2, scaled_sum(bits, m[5], 1, difference1));
}

INLINE int output_factor(int size, int i) {
    return size == 2 ? 2 : i < 2 ? 24 >> i : 6;
}

/* Loads `count` vectors, `step` apart. */
INLINE void load_line(vfloat line[MAX_POINTS], int count, const char *from, int64_t step) {
    LM_UNROLL
    for (int i = 0; i < count; i++, from += step) {
        line[i] = v_load(from);
        __asm__("" : "+r"(from)); /* one moving pointer, where the compiler would spill an offset per vector */
    }
}

INLINE void winograd_input(int bits, int size, lm_winograd row) {
    const int points = size + 2;
    for (int64_t tile = 0; tile < row.tiles; tile++)
        for (int64_t at = 0; at < (int64_t)row.channels * (bits ? 2 : 4); at += VECTOR) {
            vfloat half[MAX_POINTS][MAX_POINTS], line[MAX_POINTS], result[MAX_POINTS];
            const char *in = row.image + tile * size * row.image_pixel + at;
            LM_UNROLL
            for (int x = 0; x < points; x++, in += row.image_pixel) {
                load_line(line, points, in, row.image_row);
                input_line(bits, size, line, result);
                LM_UNROLL
                for (int y = 0; y < points; y++)
                    half[y][x] = result[y];
            }
            char *out = row.points + tile * row.tile_stride + at;
            LM_UNROLL
            for (int y = 0; y < points; y++) {
                input_line(bits, size, half[y], result);
                LM_UNROLL
                for (int x = 0; x < points; x++, out += row.point_stride) {
                    v_store(out, result[x]);
                    __asm__("" : "+r"(out));
                }
            }
        }
}

INLINE vfloat winograd_result(int bits, int factor, const lm_finish *finish, vfloat sum, vfloat initial) {
    if (!bits)
        return v_clamp(v_mul_add(sum, v_splat(1 / (float)factor), initial), v_splat(finish->low),
                       v_splat(finish->high));
    const vint ninth = factor % 9 ? (vint)sum : (vint)((vuint)sum * INVERSE_OF_9);
    return (vfloat)((vuint)(ninth >> __builtin_ctz((unsigned)factor)) + (vuint)initial);
}

/* A line of a tile, from byte `at` of its sums. */
INLINE void store_line(int bits, int size, const lm_winograd *row, const vbounds *bounds,
                       const vfloat result[MAX_POINTS], char *out, int64_t at) {
    if (bits && row->finish.scale) {
        vint value[QUAD];
        LM_UNROLL
        for (int x = 0; x < QUAD; x++)
            value[x] = v_requantise(bounds, (vint)result[x % size], v_load((const char *)row->finish.scale + at));
        store_quad(bounds, value, size, 1, 0, (lm_rows){out + at / 4, row->image_pixel});
        return;
    }
    LM_UNROLL
    for (int x = 0; x < size; x++)
        v_store(out + at + x * row->image_pixel, result[x]);
}

INLINE void winograd_output(int bits, int size, lm_winograd row) {
    const vbounds bounds = bits && row.finish.scale ? v_bounds(&row.finish) : (vbounds){0};
    const int points = size + 2;
    for (int64_t tile = 0; tile < row.tiles; tile++)
        for (int64_t at = 0; at < 4 * (int64_t)row.channels; at += VECTOR) {
            vfloat half[MAX_POINTS][MAX_POINTS], line[MAX_POINTS], result[MAX_POINTS];
            const char *in = row.points + tile * row.tile_stride + at;
            LM_UNROLL
            for (int x = 0; x < points; x++, in += row.point_stride) {
                load_line(line, points, in, points * row.point_stride);
                output_line(bits, size, line, result);
                LM_UNROLL
                for (int y = 0; y < size; y++)
                    half[y][x] = result[y];
            }
            const vfloat initial = v_load((const char *)row.initial + at);
            char *out = row.image + tile * size * row.image_pixel;
            LM_UNROLL
            for (int y = 0; y < size; y++, out += row.image_row) {
                output_line(bits, size, half[y], result);
                LM_UNROLL
                for (int x = 0; x < size; x++)
                    result[x] = winograd_result(bits, output_factor(size, y) * output_factor(size, x), &row.finish,
                                                result[x], initial);
                store_line(bits, size, &row, &bounds, result, out, at);
            }
        }
}

#define WINOGRAD_KERNEL(name, transform, bits) \
    static void name(const lm_winograd *row) { \
        if (row->size == 2) \
            transform(bits, 2, *row); \
        else \
            transform(bits, 4, *row); \
    }

WINOGRAD_KERNEL(winograd_input_float, winograd_input, 0)
WINOGRAD_KERNEL(winograd_input_short, winograd_input, 16)
WINOGRAD_KERNEL(winograd_output_float, winograd_output, 0)
WINOGRAD_KERNEL(winograd_output_short, winograd_output, 32)
