/* Depthwise convolution on dot products of bytes. Zipping four pixels' vectors puts a channel's four taps in each lane,
 * and saturating the sums back to bytes undoes the order that zipping left. A kernel walks down one vector's width of
 * the image, so each row is zipped once. */
#pragma once

#include "cpu/kernel/template/requantise.h"

enum { ZIPPED_WORDS = 2 * LM_MAX_ZIPPED_WORDS, ZIPPED_TILE_ROWS = REGISTERS / 8 };

typedef struct byte_column {
    const char *in;
    char *out;
    int64_t bytes;
    const char *weights, *initial, *scale;
} byte_column;

INLINE void zip_quad(vint lanes[QUAD], vbyte a, vbyte b, vbyte c, vbyte d) {
    LM_UNROLL
    for (int q = 0; q < QUAD; q++)
        lanes[q] = v_zip_pairs(v_zip_bytes(a, b, q / 2), v_zip_bytes(c, d, q / 2), q % 2);
}

INLINE const char *next_row(const lm_depthwise *layer, const char *row) {
    row += layer->in_row;
    return row >= layer->ring_end ? row - layer->ring_bytes : row;
}

INLINE void store_column_row(const vbounds *bounds, const byte_column *column, const vint sum[QUAD], char *out) {
    vint value[QUAD];
    LM_UNROLL
    for (int q = 0; q < QUAD; q++)
        value[q] = v_requantise(bounds, sum[q], v_load(column->scale + (int64_t)q * VECTOR));
    const vfloat bytes = (vfloat)v_bound_quad(bounds, value);
    if (HAS_MASKS || column->bytes < VECTOR)
        v_store_part(out, bytes, column->bytes);
    else
        v_store(out, bytes);
}

INLINE const char *zip_three(const lm_depthwise *layer, const char *row, int64_t tap, vint lanes[QUAD]) {
    const vbyte third = (vbyte)v_load(row + 2 * tap);
    zip_quad(lanes, (vbyte)v_load(row), (vbyte)v_load(row + tap), third, third);
    return next_row(layer, row);
}

INLINE void add_products(vint sum[QUAD], const vint lanes[QUAD], const vint weight[QUAD]) {
    LM_UNROLL
    for (int q = 0; q < QUAD; q++)
        sum[q] = v_dot_bytes(sum[q], lanes[q], weight[q]);
}

INLINE void add_row(int parts, vint sum[QUAD], const vint lanes[QUAD], vint weight[2][QUAD]) {
    LM_UNROLL
    for (int part = 0; part < parts; part++)
        add_products(sum, lanes, weight[part]);
}

INLINE void load_quad(vint quad[QUAD], const char *from) {
    LM_UNROLL
    for (int q = 0; q < QUAD; q++)
        quad[q] = (vint)v_load(from + (int64_t)q * VECTOR);
}

/* Three rows of up to three taps stay in registers. */
INLINE void column_3x3(const lm_depthwise *layer, const vbounds *bounds, const byte_column *column, int stride,
                       int parts, vint weight[3][2][QUAD]) {
    const int64_t tap = layer->dilation_w * layer->in_pixel;
    vint lanes[QUAD], sum[QUAD], next[QUAD];
    const char *row = zip_three(layer, column->in, tap, lanes);
    load_quad(sum, column->initial);
    add_row(parts, sum, lanes, weight[0]);
    if (stride == 1)
        row = zip_three(layer, row, tap, lanes);
    char *out = column->out;
    for (int y = layer->rows; y > 0; y--, out += layer->out_row) {
        if (stride == 2)
            row = zip_three(layer, row, tap, lanes);
        add_row(parts, sum, lanes, weight[1]);
        load_quad(next, column->initial);
        if (stride == 1)
            add_row(parts, next, lanes, weight[0]);
        row = zip_three(layer, row, tap, lanes);
        add_row(parts, sum, lanes, weight[2]);
        if (stride == 2)
            add_row(parts, next, lanes, weight[0]);
        store_column_row(bounds, column, sum, out);
        LM_UNROLL
        for (int q = 0; q < QUAD; q++)
            sum[q] = next[q];
    }
}

/* A tile's last rows may repeat the one before. */
INLINE void zipped_tile(const lm_depthwise *layer, const vbounds *bounds, const byte_column *column, int words,
                        vint (*zipped)[QUAD], int rows, char *out) {
    vint sum[ZIPPED_TILE_ROWS][QUAD], weight[QUAD];
    int64_t first[ZIPPED_TILE_ROWS];
    LM_UNROLL
    for (int r = 0; r < ZIPPED_TILE_ROWS; r++) {
        load_quad(sum[r], column->initial);
        first[r] = lm_min(r, rows - 1) * layer->stride_h * words;
    }
    const char *weights = column->weights;
    for (int part = 0; part < layer->weight_parts; part++) {
        vint(*row)[QUAD] = zipped;
        for (int y = layer->kernel_h; y > 0; y--, row += (int64_t)layer->dilation_h * words) {
            _Pragma("GCC unroll 2") for (int word = 0; word < words; word++, weights += (int64_t)QUAD * VECTOR) {
                load_quad(weight, weights);
                LM_UNROLL
                for (int r = 0; r < ZIPPED_TILE_ROWS; r++)
                    add_products(sum[r], row[first[r] + word], weight);
            }
        }
    }
    LM_UNROLL
    for (int r = 0; r < ZIPPED_TILE_ROWS; r++)
        if (r < rows)
            store_column_row(bounds, column, sum[r], out + r * layer->out_row);
}

/* Any other kernel's rows are zipped into a buffer. `slot` has the offset of each byte of each word. */
INLINE void zipped_column(const lm_depthwise *layer, const vbounds *bounds, const byte_column *column, int words,
                          const int64_t *slot) {
    vint zipped[ZIPPED_WORDS][QUAD];
    const int span = (layer->kernel_h - 1) * layer->dilation_h + 1;
    const int most = (ZIPPED_WORDS / words - span) / layer->stride_h + 1;
    for (int top = 0, height; top < layer->rows; top += height) {
        height = (int)lm_min(layer->rows - top, most < ZIPPED_TILE_ROWS ? most : most - most % ZIPPED_TILE_ROWS);
        const char *row = column->in + top * layer->in_row * layer->stride_h;
        row -= row >= layer->ring_end ? layer->ring_bytes : 0;
        for (int y = 0; y < (height - 1) * layer->stride_h + span; y++, row = next_row(layer, row))
            _Pragma("GCC unroll 2") for (int64_t word = 0; word < words; word++) {
                const int64_t *at = slot + QUAD * word;
                zip_quad(zipped[(int64_t)y * words + word], (vbyte)v_load(row + at[0]), (vbyte)v_load(row + at[1]),
                         (vbyte)v_load(row + at[2]), (vbyte)v_load(row + at[3]));
            }
        for (int y = 0; y < height; y += ZIPPED_TILE_ROWS)
            zipped_tile(layer, bounds, column, words, zipped + (int64_t)y * layer->stride_h * words, height - y,
                        column->out + (top + y) * layer->out_row);
    }
}

/* A `stride` and `parts` of 0 are for any kernel. */
INLINE void byte_columns(const lm_depthwise layer, int stride, int parts) {
    const vbounds bounds = v_bounds(&layer.finish);
    const int words = lm_zipped_words(layer.kernel_w);
    const int64_t group = (int64_t)layer.merged * layer.channels, all = (int64_t)layer.width * layer.channels;
    const int64_t in_step = layer.in_pixel * layer.merged * layer.stride_w, out_step = layer.out_pixel * layer.merged;
    int64_t slot[QUAD * LM_MAX_ZIPPED_WORDS];
    for (int i = 0; !stride && i < QUAD * words; i++)
        slot[i] = i % layer.kernel_w * layer.in_pixel * layer.dilation_w;
    for (int64_t at = 0; at < group; at += VECTOR) {
        byte_column column = {.in = layer.in + at,
                              .out = layer.out + at,
                              .weights = layer.weights + QUAD * at * layer.kernel_h * words * layer.weight_parts,
                              .initial = (const char *)(layer.initial + at),
                              .scale = (const char *)(layer.finish.scale + at)};
        vint weight[3][2][QUAD];
        LM_UNROLL
        for (int k = 0; k < 3 * parts; k++)
            load_quad(weight[k % 3][k / 3], column.weights + (int64_t)k * QUAD * VECTOR);
        for (int64_t left = all - at; left > 0; left -= group, column.in += in_step, column.out += out_step) {
            column.bytes = lm_min(lm_min(left, group - at), VECTOR);
            if (stride)
                column_3x3(&layer, &bounds, &column, stride, parts, weight);
            else if (words == 2)
                zipped_column(&layer, &bounds, &column, 2, slot);
            else
                zipped_column(&layer, &bounds, &column, words, slot);
        }
    }
}

/* Functions of their own, since the compiler shares out registers badly in one long one. */
#define BYTE_COLUMNS(stride, parts) \
    static __attribute__((noinline)) void byte_columns_##stride##_##parts(const lm_depthwise *layer) { \
        byte_columns(*layer, stride, parts); \
    }

BYTE_COLUMNS(0, 0)
BYTE_COLUMNS(1, 1)
BYTE_COLUMNS(1, 2)
BYTE_COLUMNS(2, 1)
BYTE_COLUMNS(2, 2)

static void byte_depthwise(const lm_depthwise *layer) {
    if (layer->kernel_h != 3 || layer->kernel_w != 3 || layer->dilation_h > 1 || layer->stride_h > 2 ||
        layer->weight_parts > 2)
        byte_columns_0_0(layer);
    else if (layer->stride_h == 1)
        (layer->weight_parts == 1 ? byte_columns_1_1 : byte_columns_1_2)(layer);
    else
        (layer->weight_parts == 1 ? byte_columns_2_1 : byte_columns_2_2)(layer);
}
