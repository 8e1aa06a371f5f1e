/* The commonest float depthwise layer, where 32 registers hold its weights and the columns that outputs share. */
#pragma once

#include "cpu/kernel/template/vector.h"

enum { WALKED_ROWS = 2, WALKED_INPUTS = 2 * WALKED_ROWS + 1 };

typedef struct walk {
    const char *row[WALKED_INPUTS];
    vfloat weight[9], initial, low, high;
    int64_t at, out_bytes;
    uint64_t row_bytes;
    char *out;
} walk;

INLINE void load_column(const lm_depthwise *layer, int inputs, walk *state, vfloat column[WALKED_INPUTS]) {
    if (__builtin_expect((uint64_t)state->at < state->row_bytes, 1)) {
        LM_UNROLL
        for (int y = 0; y < inputs; y++)
            column[y] = v_load(state->row[y] + state->at);
    } else {
        LM_UNROLL
        for (int y = 0; y < inputs; y++)
            column[y] = (vfloat){0};
    }
    state->at += layer->in_pixel;
}

/* One output pixel of each row. `left` is loaded already, and with a stride of 1 so is `middle`. */
INLINE void walk_step(const lm_depthwise *layer, int rows, int stride, walk *state, const vfloat *left, vfloat *middle,
                      vfloat *right) {
    if (stride == 2)
        load_column(layer, (rows - 1) * stride + 3, state, middle);
    load_column(layer, (rows - 1) * stride + 3, state, right);
    vfloat sum[WALKED_ROWS];
    LM_UNROLL
    for (int tap = 0; tap < 9; tap++) {
        const vfloat *column = tap % 3 == 0 ? left : tap % 3 == 1 ? middle : right;
        LM_UNROLL
        for (int r = 0; r < rows; r++)
            sum[r] = v_accumulate(tap ? sum[r] : state->initial, column[r * stride + tap / 3], state->weight[tap]);
    }
    LM_UNROLL
    for (int r = 0; r < rows; r++) {
        const vfloat value = v_clamp(sum[r], state->low, state->high);
        if (HAS_MASKS || state->out_bytes < VECTOR)
            v_store_part(state->out + r * layer->out_row, value, state->out_bytes);
        else
            v_store(state->out + r * layer->out_row, value);
    }
    state->out += layer->out_pixel;
}

/* Columns change roles instead of registers. */
INLINE void walk_rows(const lm_depthwise *layer, int rows, int stride, walk *state) {
    vfloat a[WALKED_INPUTS], b[WALKED_INPUTS], c[WALKED_INPUTS];
    load_column(layer, (rows - 1) * stride + 3, state, a);
    if (stride == 1)
        load_column(layer, (rows - 1) * stride + 3, state, b);
    for (int left = layer->width; left > 0; left -= stride == 1 ? 3 : 2) {
        walk_step(layer, rows, stride, state, a, b, c);
        if (left > 1 && stride == 2)
            walk_step(layer, rows, stride, state, c, b, a);
        if (left > 1 && stride == 1)
            walk_step(layer, rows, stride, state, b, c, a);
        if (left > 2 && stride == 1)
            walk_step(layer, rows, stride, state, c, a, b);
        else if (stride == 1 || left == 1)
            break;
    }
}

INLINE void walk_channels(const lm_depthwise *layer, int rows, int stride, int64_t top) {
    walk state;
    state.low = v_splat(layer->finish.low);
    state.high = v_splat(layer->finish.high);
    LM_UNROLL
    for (int y = 0; y < (rows - 1) * stride + 3; y++) {
        const int64_t index = top * stride + y - layer->above;
        const char *row = index < 0 || index >= layer->in_rows ? layer->zeros : layer->in + index * layer->in_row;
        state.row[y] = layer->ring_bytes && row >= layer->ring_end ? row - layer->ring_bytes : row;
    }
    state.row_bytes = (uint64_t)(layer->in_columns * layer->in_pixel);
    const char *weights = layer->weights;
    for (int64_t at = 0; at < 4 * (int64_t)layer->channels; at += VECTOR, weights += (int64_t)11 * VECTOR) {
        state.initial = v_load(weights);
        LM_UNROLL
        for (int64_t tap = 0; tap < 9; tap++)
            state.weight[tap] = v_load(weights + (2 + tap) * VECTOR);
        state.at = at - layer->before * layer->in_pixel;
        state.out = layer->out + top * layer->out_row + at;
        state.out_bytes = lm_min(4 * (int64_t)layer->channels - at, VECTOR);
        walk_rows(layer, rows, stride, &state);
    }
}

INLINE void walk_layer(const lm_depthwise layer, int stride) {
    int64_t top = 0;
    for (; top + WALKED_ROWS <= layer.rows; top += WALKED_ROWS)
        walk_channels(&layer, WALKED_ROWS, stride, top);
    if (top < layer.rows)
        walk_channels(&layer, 1, stride, top);
}

static inline void depthwise_3x3(const lm_depthwise *layer) {
    if (layer->stride_w == 1)
        walk_layer(*layer, 1);
    else
        walk_layer(*layer, 2);
}
