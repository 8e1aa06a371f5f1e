/* Changes of encoding, two vectors of values at a time. */
#pragma once

#include "cpu/kernel/template/vector.h"

enum { PAIR = 2 * LANES };

typedef struct vpair {
    vfloat first, second;
} vpair;

/* An encoding and its bounds, ready in vectors. */
typedef struct vencoding {
    vfloat low, high;   /* for quantised storage these include the rounding bias */
    vfloat biased_zero; /* the rounding bias plus the zero point */
    vfloat scale;
    vbyte flip;
} vencoding;

INLINE vencoding v_encoding(const lm_encoding *encoding, float low, float high) {
    const float bias = encoding->storage == LM_STORE_REAL ? -0.0f : LM_ROUNDING_BIAS;
    return (vencoding){v_splat(bias + low), v_splat(bias + high), v_splat(bias + (float)encoding->zero),
                       v_splat(encoding->scale), encoding->flip + (vbyte){0}};
}

/* The values as they are stored, from the start of the result. Quantised ones come with the rounding bias added. */
INLINE vpair narrow_pair(lm_storage storage, const vencoding *to, vpair value) {
    const vint centre = (vint)(storage == LM_STORE_BYTE ? v_splat(LM_ROUNDING_BIAS) : to->biased_zero);
    const vint first = (vint)((vuint)value.first - (vuint)centre), second = (vint)((vuint)value.second - (vuint)centre);
    switch (storage) {
    case LM_STORE_BYTE:
        return (vpair){.first = (vfloat)(v_order_quad(v_saturate_quad(first, second, first, second)) ^ to->flip)};
    case LM_STORE_CENTRED_SHORT: return (vpair){.first = (vfloat)v_pack_shorts(first, second)};
    case LM_STORE_CENTRED_FLOAT: return (vpair){value.first - to->biased_zero, value.second - to->biased_zero};
    default: return value;
    }
}

/* Stores `count` values, at most a pair's. */
INLINE void store_pair(lm_storage storage, const vencoding *to, char *out, vpair value, int64_t count) {
    const int64_t bytes = count * lm_storage_bytes(storage);
    value = narrow_pair(storage, to, value);
    v_store_part(out, value.first, lm_min(bytes, VECTOR));
    if (bytes > VECTOR)
        v_store_part(out + VECTOR, value.second, bytes - VECTOR);
}

INLINE vpair load_pair(const char *from, int64_t count) {
    return (vpair){v_load_part(from, 4 * lm_min(count, LANES)),
                   count > LANES ? v_load_part(from + VECTOR, 4 * (count - LANES)) : (vfloat){0}};
}

/* Calls STEP(column, count) across a row. A ragged end is done by going over some columns twice. */
#define ACROSS_ROW(columns, STEP) \
    do { \
        if ((columns) == LANES) { \
            STEP(0, LANES); \
        } else if ((columns) < PAIR) { \
            STEP(0, (columns)); \
        } else { \
            int64_t column = 0; \
            for (; column + PAIR <= (columns); column += PAIR) \
                STEP(column, PAIR); \
            if ((columns)-column > LANES) \
                STEP((columns)-PAIR, PAIR); \
            else if (column < (columns)) \
                STEP((columns)-LANES, LANES); \
        } \
    } while (0)

/* Calls FUNCTION(storage, ...) with the storage as a constant. */
#define FOR_STORAGE(storage, FUNCTION, ...) \
    switch (storage) { \
    case LM_STORE_REAL: FUNCTION(LM_STORE_REAL, __VA_ARGS__); break; \
    case LM_STORE_BYTE: FUNCTION(LM_STORE_BYTE, __VA_ARGS__); break; \
    case LM_STORE_CENTRED_SHORT: FUNCTION(LM_STORE_CENTRED_SHORT, __VA_ARGS__); break; \
    default: FUNCTION(LM_STORE_CENTRED_FLOAT, __VA_ARGS__); break; \
    }

INLINE vfloat finish_sums(lm_storage storage, const vencoding *to, vfloat scale, vfloat bias, vfloat sums) {
    if (storage == LM_STORE_REAL)
        return v_clamp(sums * scale + bias, to->low, to->high);
    return v_limit(v_fma(sums, scale, to->biased_zero), to->low, to->high);
}

INLINE void finish_pair(lm_storage storage, const vencoding *to, const lm_finish *finish, char *out, const char *sums,
                        int64_t column, int64_t count) {
    vpair value = load_pair(sums + 4 * column, count);
    value.first = finish_sums(storage, to, v_load(finish->scale + column), v_load(finish->bias + column),
                              v_from_int((vint)value.first));
    if (count > LANES)
        value.second = finish_sums(storage, to, v_load(finish->scale + column + LANES),
                                   v_load(finish->bias + column + LANES), v_from_int((vint)value.second));
    store_pair(storage, to, out + column * lm_storage_bytes(storage), value, count);
}

INLINE void finish_as(lm_storage storage, lm_finish finish, lm_rows to, lm_rows sums, int64_t rows, int64_t columns) {
    const vencoding encoding = v_encoding(&finish.to, finish.low, finish.high);
#define STEP(column, count) finish_pair(storage, &encoding, &finish, to.data, sums.data, column, count)
    for (int64_t row = 0; row < rows; row++, to.data += to.stride, sums.data += sums.stride)
        ACROSS_ROW(columns, STEP);
#undef STEP
}

static void finish(const lm_finish *how, lm_rows to, lm_rows sums, int64_t rows, int64_t columns) {
    FOR_STORAGE(how->to.storage, finish_as, *how, to, sums, rows, columns);
}

/* lm_quantize, leaving the rounding bias in. The bounds here are less the zero point. */
INLINE vfloat quantise(const vencoding *to, vfloat low, vfloat high, vfloat real) {
    const vfloat bias = v_splat(LM_ROUNDING_BIAS);
    return v_limit(real / to->scale, low, high) + bias + (to->biased_zero - bias);
}

INLINE void real_pair_to(lm_storage storage, const vencoding *to, char *out, const char *in, int64_t column,
                         int64_t count) {
    vpair value = load_pair(in + 4 * column, count);
    const vfloat low = to->low - to->biased_zero, high = to->high - to->biased_zero;
    value = (vpair){quantise(to, low, high, value.first), quantise(to, low, high, value.second)};
    store_pair(storage, to, out + column * lm_storage_bytes(storage), value, count);
}

INLINE void byte_pair_to(lm_storage storage, const vencoding *to, const vencoding *from, int32_t zero, char *out,
                         const char *in, int64_t column, int64_t count) {
    const vfloat part = count < PAIR ? v_load_part(in + column, count) : (vfloat){0};
    const char *bytes = count < PAIR ? (const char *)&part : in + column;
    out += column * lm_storage_bytes(storage);
    if (storage == LM_STORE_CENTRED_SHORT) {
        v_store_part(out, (vfloat)((v_load_bytes_as_shorts(bytes) ^ ((vshort)from->flip & 0xff)) - (int16_t)zero),
                     2 * count);
    } else {
        const vint flip = (vint)from->flip & 0xff;
        vpair value = {v_from_int((v_load_bytes(bytes) ^ flip) - zero),
                       v_from_int((v_load_bytes(bytes + LANES) ^ flip) - zero)};
        if (storage == LM_STORE_REAL)
            value = (vpair){value.first * from->scale, value.second * from->scale};
        store_pair(LM_STORE_REAL, to, out, value, count);
    }
}

INLINE void convert_to(lm_storage storage, const lm_encoding *to_encoding, lm_rows to, lm_encoding from_encoding,
                       lm_rows from, int64_t rows, int64_t columns) {
    const vencoding target = v_encoding(to_encoding, 0, UINT8_MAX), source = v_encoding(&from_encoding, 0, UINT8_MAX);
#define FROM_REAL(column, count) real_pair_to(storage, &target, to.data, from.data, column, count)
#define FROM_BYTE(column, count) \
    byte_pair_to(storage, &target, &source, from_encoding.zero, to.data, from.data, column, count)
    for (int64_t row = 0; row < rows; row++, to.data += to.stride, from.data += from.stride) {
        if (storage == LM_STORE_BYTE || (storage != LM_STORE_REAL && from_encoding.storage == LM_STORE_REAL))
            ACROSS_ROW(columns, FROM_REAL);
        else
            ACROSS_ROW(columns, FROM_BYTE);
    }
#undef FROM_REAL
#undef FROM_BYTE
}

/* A ragged end is covered twice. */
static void copy_flipped(lm_rows to, lm_rows from, int64_t rows, int64_t bytes, uint8_t flip) {
    for (; rows > 0; rows--, to.data += to.stride, from.data += from.stride) {
        if (bytes < VECTOR) {
            v_store_part(to.data, (vfloat)((vbyte)v_load_part(from.data, bytes) ^ flip), bytes);
            continue;
        }
        _Pragma("GCC unroll 2") for (int64_t at = 0; at < bytes - VECTOR; at += VECTOR)
            v_store(to.data + at, (vfloat)((vbyte)v_load(from.data + at) ^ flip));
        v_store(to.data + bytes - VECTOR, (vfloat)((vbyte)v_load(from.data + bytes - VECTOR) ^ flip));
    }
}

static void convert(const lm_encoding *to_encoding, lm_rows to, const lm_encoding *from_encoding, lm_rows from,
                    int64_t rows, int64_t columns) {
    if (to.stride == columns * lm_storage_bytes(to_encoding->storage) &&
        from.stride == columns * lm_storage_bytes(from_encoding->storage)) {
        columns *= rows;
        rows = 1;
    }
    if (to_encoding->storage == from_encoding->storage) {
        copy_flipped(to, from, rows, columns * lm_storage_bytes(to_encoding->storage),
                     to_encoding->flip ^ from_encoding->flip);
        return;
    }
    FOR_STORAGE(to_encoding->storage, convert_to, to_encoding, to, *from_encoding, from, rows, columns)
}

static void widen_range(float range[2], lm_rows from, int64_t rows, int64_t columns) {
    vpair low = {v_splat(range[0]), v_splat(range[0])}, high = {v_splat(range[1]), v_splat(range[1])};
    for (int64_t row = 0; row < rows; row++, from.data += from.stride) {
        const float *values = (const float *)from.data;
        int64_t i = 0;
        for (; i + PAIR <= columns; i += PAIR) {
            const vpair value = {v_load(values + i), v_load(values + i + LANES)};
            low = (vpair){v_min(value.first, low.first), v_min(value.second, low.second)};
            high = (vpair){v_max(value.first, high.first), v_max(value.second, high.second)};
        }
        for (; i < columns; i += columns < LANES ? 1 : LANES) { /* a ragged end is covered twice */
            const vfloat value = columns < LANES ? v_splat(values[i]) : v_load(values + lm_min(i, columns - LANES));
            low.first = v_min(value, low.first);
            high.first = v_max(value, high.first);
        }
    }
    const vfloat least = v_min(low.first, low.second), greatest = v_max(high.first, high.second);
    for (int i = 0; i < LANES; i++) {
        range[0] = least[i] < range[0] ? least[i] : range[0];
        range[1] = greatest[i] > range[1] ? greatest[i] : range[1];
    }
}
