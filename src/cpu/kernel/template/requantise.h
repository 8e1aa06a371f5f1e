/* Integer sums to bytes while they are still in registers, four vectors at a time. See lm_finish for when it applies.
 */
#pragma once

#include "cpu/kernel/template/vector.h"

enum { QUAD = 4 };

typedef struct vbounds {
    vfloat biased_zero; /* the rounding bias plus the zero point */
    vbyte low, high, flip;
    bool is_plain; /* saturating is enough */
} vbounds;

INLINE vbounds v_bounds(const lm_finish *finish) {
    const vbyte none = {0};
    return (vbounds){v_splat(LM_ROUNDING_BIAS + (float)finish->to.zero), none + (uint8_t)finish->low,
                     none + (uint8_t)finish->high, none + finish->to.flip,
                     finish->low == 0 && finish->high == UINT8_MAX && !finish->to.flip};
}

INLINE vint v_requantise(const vbounds *bounds, vint sums, vfloat scale) {
    return (vint)((vuint)v_fma(v_from_int(sums), scale, bounds->biased_zero) - (vuint)v_splat(LM_ROUNDING_BIAS));
}

/* In the order of v_saturate_quad. */
INLINE vbyte v_bound_quad(const vbounds *bounds, const vint value[QUAD]) {
    const vbyte bytes = v_saturate_quad(value[0], value[1], value[2], value[3]);
    return __builtin_expect(bounds->is_plain, 1) ? bytes
                                                 : v_clamp_bytes(bytes, bounds->low, bounds->high) ^ bounds->flip;
}

/* Stores `rows` rows that share a quad, each of `vectors` vectors less `missing` values. */
INLINE void store_quad(const vbounds *bounds, const vint value[QUAD], int rows, int vectors, int64_t missing,
                       lm_rows out) {
    const vbyte bytes = v_order_quad(v_bound_quad(bounds, value));
    LM_UNROLL
    for (int r = 0; r < rows; r++, out.data += out.stride) {
        const vfloat piece = v_from_quarter((vfloat)bytes, r * vectors);
        if (missing || vectors == 3)
            v_store_part(out.data, piece, vectors * LANES - missing);
        else
            memcpy(out.data, &piece, (size_t)vectors * LANES);
    }
}
