/* Between float16 and float32, as lm_half_to_float and lm_float_to_half do it, with no need of denormal floats. */
#pragma once

#include "cpu/kernel/template/vector.h"

enum { HALF_REBIAS = (127 - 15) << 23, HALF_INFINITY = 0x7c00, HALF_DROPPED_BITS = 13 };

/* The halves fill the first half of the vector, here and in the inverse. */
INLINE vfloat v_from_halves(vfloat halves) {
    uint16_t narrow __attribute__((vector_size(VECTOR / 2)));
    memcpy(&narrow, &halves, sizeof narrow);
    const vint bits = __builtin_convertvector(narrow, vint), size = bits & INT16_MAX;
    const vint normal = (size << HALF_DROPPED_BITS) + HALF_REBIAS + ((size >= HALF_INFINITY) & HALF_REBIAS);
    const vfloat magnitude = v_select(size < 0x400, v_from_int(size) * 0x1p-24f, (vfloat)normal);
    return (vfloat)((vuint)magnitude | (vuint)(bits ^ size) << 16);
}

INLINE vfloat v_to_halves(vfloat value) {
    const vfloat size = (vfloat)((vint)value & INT32_MAX);
    const vint bits = (vint)v_min(size, v_splat(65536));
    const vint normal = (bits - HALF_REBIAS + 0xfff + (bits >> HALF_DROPPED_BITS & 1)) >> HALF_DROPPED_BITS;
    const vint tiny = (vint)(size + 0.5f) - (vint)v_splat(0.5f); /* the sum rounds at float16's last place */
    const vint half = (vint)v_select(size < 0x1p-14f, (vfloat)tiny, (vfloat)normal) | (v_is_nan(size) & 0x200);
    const vint with_sign = half | ((vint)value >> 16 & INT16_MIN);
    return (vfloat)v_pack_shorts(with_sign, with_sign);
}

static void from_halves(float *to, const uint16_t *from, int64_t count) {
    for (; count >= LANES; count -= LANES, to += LANES, from += LANES) {
        vfloat halves = {0};
        memcpy(&halves, from, VECTOR / 2);
        v_store(to, v_from_halves(halves));
    }
    v_store_part(to, v_from_halves(v_load_part(from, 2 * count)), 4 * count);
}

static void to_halves(uint16_t *to, const float *from, int64_t count) {
    for (; count >= LANES; count -= LANES, to += LANES, from += LANES) {
        const vfloat halves = v_to_halves(v_load(from));
        memcpy(to, &halves, VECTOR / 2);
    }
    v_store_part(to, v_to_halves(v_load_part(from, 4 * count)), 2 * count);
}
