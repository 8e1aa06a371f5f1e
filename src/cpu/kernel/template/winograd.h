/* Winograd's transforms for 3x3 kernels, at the points 0, 1, -1 and, for tiles of 4, also 2 and -2.
 *
 * Integers go through them exactly. Centred bytes grow at most 100 times and so fit int16. The weights' transform is
 * scaled to whole numbers (conv/pack.c), which leaves each sum 4 to 576 times too large, modulo 2^32; the odd part
 * of that factor is undone by its modular inverse and the rest by a shift. */
#pragma once

#include "cpu/kernel/template/functions.h"
#include "cpu/kernel/template/requantise.h"

enum { MAX_POINTS = 9 };
#define INVERSE_OF_9 0x38e38e39U

/* With a stride of 2, the even inputs meet the outer taps in F(4, 2), at the points 0, 1, -1 and 2, and the odd inputs
 * meet the middle tap as they are. */
typedef enum line_kind { TILE_OF_2, TILE_OF_4, EVEN_INPUTS, ODD_INPUTS } line_kind;

INLINE int points_of(line_kind kind) {
    return kind == TILE_OF_4 ? 6 : kind == EVEN_INPUTS ? 5 : 4;
}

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

INLINE void input_line(int bits, line_kind kind, const vfloat d[MAX_POINTS], vfloat r[MAX_POINTS]) {
    if (kind == ODD_INPUTS) {
        r[0] = d[0], r[1] = d[1], r[2] = d[2], r[3] = d[3];
        return;
    }
    if (kind == EVEN_INPUTS) {
        r[3] = d[3] - d[1];
        r[0] = scaled_sum(0, d[0] - d[2], 2, r[3]);
        r[1] = scaled_sum(0, d[1], -2, d[3] - d[2]);
        r[2] = scaled_sum(0, d[1] - d[2], 2, d[3] - d[2]);
        r[4] = scaled_sum(0, r[3], -2, d[4] - d[2]);
        return;
    }
    if (kind == TILE_OF_2) {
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
INLINE void output_line(int bits, int size, int stride, const vfloat m[MAX_POINTS], vfloat r[MAX_POINTS]) {
    const vfloat sum1 = scaled_sum(bits, m[2], 1, m[1]), difference1 = scaled_sum(bits, m[2], -1, m[1]);
    if (stride == 2) {
        r[0] = (m[0] + m[5]) + (sum1 + m[3]);
        r[1] = scaled_sum(0, m[3], 2, difference1 + m[6]);
        r[2] = scaled_sum(0, m[3], 4, sum1 + m[7]);
        r[3] = scaled_sum(0, m[3], 8, difference1 + (m[4] + m[8]));
        return;
    }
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

INLINE int output_factor(int size, int stride, int i) {
    return stride == 2 ? 1 : size == 2 ? 2 : i < 2 ? 24 >> i : 6;
}

/* Loads `count` vectors, `step` apart. */
INLINE void load_line(vfloat line[MAX_POINTS], int count, const char *from, int64_t step) {
    LM_UNROLL
    for (int i = 0; i < count; i++, from += step) {
        line[i] = v_load(from);
        __asm__("" : "+r"(from)); /* one moving pointer, where the compiler would spill an offset per vector */
    }
}

/* `in` and `out` are by row, then by column. */
INLINE void input_block(int bits, line_kind down, line_kind across, const char *in, const int64_t in_step[2], char *out,
                        const int64_t out_step[2]) {
    vfloat half[MAX_POINTS][MAX_POINTS], line[MAX_POINTS], result[MAX_POINTS];
    const int height = points_of(down), width = points_of(across);
    LM_UNROLL
    for (int x = 0; x < width; x++, in += in_step[1]) {
        load_line(line, height, in, in_step[0]);
        input_line(bits, down, line, result);
        LM_UNROLL
        for (int y = 0; y < height; y++)
            half[y][x] = result[y];
    }
    LM_UNROLL
    for (int y = 0; y < height; y++, out += out_step[0]) {
        input_line(bits, across, half[y], result);
        char *to = out;
        LM_UNROLL
        for (int x = 0; x < width; x++, to += out_step[1]) {
            v_store(to, result[x]);
            __asm__("" : "+r"(to));
        }
    }
}

/* Of the tile after this one, in pixels from its own start. */
INLINE int64_t next_tile(const lm_winograd *row, int size, int *turn) {
    if (++*turn < row->dilation)
        return 1;
    *turn = 0;
    return (size - 1) * (int64_t)row->dilation + 1;
}

INLINE void winograd_input(int bits, int size, int stride, lm_winograd row) {
    const int64_t in_step[] = {stride * row.image_row, stride * row.image_pixel * row.dilation};
    const int64_t out_step[] = {lm_winograd_points(size, stride) * row.point_stride, row.point_stride};
    const line_kind kind = stride == 2 ? EVEN_INPUTS : size == 2 ? TILE_OF_2 : TILE_OF_4;
    for (int tile = 0, turn = 0; tile < row.tiles;
         tile++, row.image += next_tile(&row, size, &turn) * stride * row.image_pixel)
        for (int64_t at = 0; at < (int64_t)row.channels * (bits ? 2 : 4); at += VECTOR) {
            LM_UNROLL
            for (int phase = 0; phase < stride * stride; phase++) {
                const int y = phase / 2, x = phase % 2;
                input_block(bits, y ? ODD_INPUTS : kind, x ? ODD_INPUTS : kind,
                            row.image + y * row.image_row + x * row.image_pixel + at, in_step,
                            row.points + tile * row.tile_stride +
                                points_of(kind) * (y * out_step[0] + x * out_step[1]) + at,
                            out_step);
            }
        }
}

INLINE vfloat winograd_result(int bits, int factor, vfloat sum, vfloat initial) {
    if (!bits)
        return v_mul_add(sum, v_splat(1 / (float)factor), initial);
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
    const bool is_swish = ENDS_WITH_SWISH && row->finish.is_swish;
    const vfloat low = v_splat(row->finish.low), high = v_splat(row->finish.high);
    LM_UNROLL
    for (int x = 0; x < size; x++)
        v_store(out + at + x * row->image_pixel, bits ? result[x] : v_end_reals(is_swish, result[x], low, high));
}

INLINE void winograd_output(int bits, int size, int stride, lm_winograd row) {
    const vbounds bounds = bits && row.finish.scale ? v_bounds(&row.finish) : (vbounds){0};
    const int points = lm_winograd_points(size, stride);
    const int64_t pixel = row.image_pixel;
    row.image_pixel *= row.dilation;
    for (int tile = 0, turn = 0; tile < row.tiles; tile++, row.image += next_tile(&row, size, &turn) * pixel)
        for (int64_t at = 0; at < 4 * (int64_t)row.channels; at += VECTOR) {
            vfloat half[MAX_POINTS][MAX_POINTS], line[MAX_POINTS], result[MAX_POINTS];
            const char *in = row.points + tile * row.tile_stride + at;
            LM_UNROLL
            for (int x = 0; x < points; x++, in += row.point_stride) {
                load_line(line, points, in, points * row.point_stride);
                output_line(bits, size, stride, line, result);
                LM_UNROLL
                for (int y = 0; y < size; y++)
                    half[y][x] = result[y];
            }
            const vfloat initial = v_load((const char *)row.initial + at);
            char *out = row.image;
            LM_UNROLL
            for (int y = 0; y < size; y++, out += row.image_row) {
                output_line(bits, size, stride, half[y], result);
                LM_UNROLL
                for (int x = 0; x < size; x++)
                    result[x] = winograd_result(bits, output_factor(size, stride, y) * output_factor(size, stride, x),
                                                result[x], initial);
                store_line(bits, size, &row, &bounds, result, out, at);
            }
        }
}

#define WINOGRAD_KERNEL(name, transform, bits) \
    static void name(const lm_winograd *row) { \
        if (row->size == 2) \
            transform(bits, 2, 1, *row); \
        else if ((bits) || row->stride == 1) \
            transform(bits, 4, 1, *row); \
        else \
            transform(0, 4, 2, *row); \
    }

WINOGRAD_KERNEL(winograd_input_float, winograd_input, 0)
WINOGRAD_KERNEL(winograd_input_short, winograd_input, 16)
WINOGRAD_KERNEL(winograd_output_float, winograd_output, 0)
WINOGRAD_KERNEL(winograd_output_short, winograd_output, 32)
