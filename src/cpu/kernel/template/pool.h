/* Maxima, sums and weighted sums of rows, column by column. */
#pragma once

#include "cpu/kernel/template/vector.h"

enum { POOL_VECTORS = 4, POOL_RUN = 256 };

/* Of a vector of results. */
INLINE int64_t pool_input_bytes(lm_pool_op op) {
    return op == LM_POOL_SUM_BYTES ? LANES : VECTOR;
}

INLINE vfloat pool_load(lm_pool_op op, vbyte flip, const char *from, int64_t bytes) {
    if (op == LM_POOL_SUM_BYTES) {
        const vfloat part = bytes < VECTOR ? v_load_part(from, bytes / 4) : (vfloat){0};
        return (vfloat)(v_load_bytes(bytes < VECTOR ? (const char *)&part : from) ^ ((vint)flip & 0xff));
    }
    const vfloat value = bytes < VECTOR ? v_load_part(from, bytes) : v_load(from);
    return op == LM_POOL_MAX_BYTES ? (vfloat)((vbyte)value ^ flip) : value;
}

INLINE vfloat pool_join(lm_pool_op op, vfloat held, vfloat value) {
    if (op == LM_POOL_MAX_BYTES)
        return (vfloat)v_clamp_bytes((vbyte)value, (vbyte)held, ~(vbyte){0});
    return op == LM_POOL_MAX   ? v_max(value, held)
           : op == LM_POOL_SUM ? held + value
                               : (vfloat)((vint)held + (vint)value);
}

INLINE vfloat pool_end(lm_pool_op op, const lm_pooling *how, vbyte flip, vfloat value) {
    switch (op) {
    case LM_POOL_MAX: return v_clamp(value, v_splat(how->low), v_splat(how->high));
    case LM_POOL_SUM: return v_clamp(value * how->scale, v_splat(how->low), v_splat(how->high));
    case LM_POOL_MAX_BYTES: return (vfloat)((vbyte)value ^ flip);
    case LM_POOL_SUM_BYTES: return (vfloat)((vint)value - (int32_t)how->taps * how->zero);
    default: return value;
    }
}

/* `bytes` are stored of each vector. Floats are summed in runs, so that a long sum keeps its digits. */
INLINE void pool_vectors(lm_pool_op op, const lm_pooling *how, vbyte flip, int vectors, char *to, const char *from,
                         int64_t bytes) {
    const vfloat nothing = v_splat(op == LM_POOL_MAX ? -INFINITY : 0);
    vfloat total[POOL_VECTORS] = {nothing, nothing, nothing, nothing};
    for (int64_t left = how->taps, run; left > 0; left -= run) {
        vfloat held[POOL_VECTORS] = {nothing, nothing, nothing, nothing};
        run = op == LM_POOL_SUM ? lm_min(left, POOL_RUN) : left;
        _Pragma("GCC unroll 3") for (int64_t tap = 0; tap < run; tap++, from += how->step) {
            LM_UNROLL
            for (int v = 0; v < vectors; v++)
                held[v] = pool_join(op, held[v], pool_load(op, flip, from + v * pool_input_bytes(op), bytes));
        }
        LM_UNROLL
        for (int v = 0; v < vectors; v++)
            total[v] = op == LM_POOL_SUM ? total[v] + held[v] : held[v];
    }
    LM_UNROLL
    for (int64_t v = 0; v < vectors; v++) {
        if (bytes < VECTOR)
            v_store_part(to, pool_end(op, how, flip, total[v]), bytes);
        else
            v_store(to + v * VECTOR, pool_end(op, how, flip, total[v]));
    }
}

INLINE void pool_rows(lm_pool_op op, lm_pooling how, lm_rows to, lm_rows from, int64_t rows, int64_t columns) {
    const vbyte flip = how.flip + (vbyte){0};
    const int64_t bytes = op == LM_POOL_MAX_BYTES ? columns : 4 * columns, ratio = VECTOR / pool_input_bytes(op);
    for (; rows > 0; rows--, to.data += to.stride, from.data += from.stride) {
        int64_t at = 0;
        for (; at + (int64_t)POOL_VECTORS * VECTOR <= bytes; at += (int64_t)POOL_VECTORS * VECTOR)
            pool_vectors(op, &how, flip, POOL_VECTORS, to.data + at, from.data + at / ratio, VECTOR);
        for (; at + 2 * (int64_t)VECTOR <= bytes; at += 2 * (int64_t)VECTOR)
            pool_vectors(op, &how, flip, 2, to.data + at, from.data + at / ratio, VECTOR);
        for (; at < bytes && bytes >= VECTOR; at += VECTOR) { /* a ragged end goes over some columns twice */
            at = lm_min(at, bytes - VECTOR);
            pool_vectors(op, &how, flip, 1, to.data + at, from.data + at / ratio, VECTOR);
        }
        if (bytes < VECTOR)
            pool_vectors(op, &how, flip, 1, to.data, from.data, bytes);
    }
}

/* The usual windows get loops of their own. */
INLINE void pool_windows(lm_pool_op op, lm_pooling how, lm_rows to, lm_rows from, int64_t rows, int64_t columns) {
    if (how.taps == 2) {
        how.taps = 2;
        pool_rows(op, how, to, from, rows, columns);
    } else if (how.taps == 3) {
        how.taps = 3;
        pool_rows(op, how, to, from, rows, columns);
    } else {
        pool_rows(op, how, to, from, rows, columns);
    }
}

static void pool(const lm_pooling *how, lm_rows to, lm_rows from, int64_t rows, int64_t columns) {
    if (from.stride == columns * (how->op == LM_POOL_MAX_BYTES || how->op == LM_POOL_SUM_BYTES ? 1 : 4) &&
        to.stride == columns * (how->op == LM_POOL_MAX_BYTES ? 1 : 4)) {
        columns *= rows;
        rows = 1;
    }
    switch (how->op) {
    case LM_POOL_MAX: pool_windows(LM_POOL_MAX, *how, to, from, rows, columns); break;
    case LM_POOL_MAX_BYTES: pool_windows(LM_POOL_MAX_BYTES, *how, to, from, rows, columns); break;
    case LM_POOL_SUM: pool_rows(LM_POOL_SUM, *how, to, from, rows, columns); break;
    case LM_POOL_SUM_BYTES: pool_rows(LM_POOL_SUM_BYTES, *how, to, from, rows, columns); break;
    case LM_POOL_SUM_INTS: pool_rows(LM_POOL_SUM_INTS, *how, to, from, rows, columns); break;
    }
}

INLINE void blend_rows(int taps, lm_blend how, lm_rows to, int64_t rows, int64_t columns) {
    for (; rows > 0; rows--, to.data += to.stride, how.offset += taps, how.weight += taps) {
        const char *from[LM_MAX_BLEND_TAPS];
        vfloat weight[LM_MAX_BLEND_TAPS];
        for (int t = 0; t < taps; t++) {
            from[t] = how.from + how.offset[t];
            weight[t] = v_splat(how.weight[t]);
        }
        for (int64_t at = 0; at < 4 * columns; at += VECTOR) {
            vfloat sum = weight[0] * v_load(from[0] + at);
            for (int t = 1; t < taps; t++)
                sum += weight[t] * v_load(from[t] + at);
            v_store(to.data + at, sum);
        }
    }
}

/* The few channels of a mask or a photo. Whole vectors would cross cache lines at every pixel. */
static void blend_narrow_rows(lm_blend how, lm_rows to, int64_t rows) {
    typedef float four __attribute__((vector_size(16), aligned(1), may_alias));
    _Pragma("GCC unroll 2") for (int64_t r = 0; r < rows; r++, to.data += to.stride) * (four *)to.data =
        how.weight[2 * r] * *(const four *)(how.from + how.offset[2 * r]) +
        how.weight[2 * r + 1] * *(const four *)(how.from + how.offset[2 * r + 1]);
}

static void blend(const lm_blend *how, lm_rows to, int64_t rows, int64_t columns) {
    if (how->taps == 2 && columns > 0 && columns <= 4)
        blend_narrow_rows(*how, to, rows);
    else if (how->taps == 2)
        blend_rows(2, *how, to, rows, columns);
    else if (how->taps > 0)
        blend_rows(how->taps, *how, to, rows, columns);
}
