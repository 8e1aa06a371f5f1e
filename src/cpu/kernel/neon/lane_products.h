/* The products of template/gemm.h by lane: a row's words are loaded once, as a vector, and never broadcast. */
#pragma once

#define TILE_SUMS 20 /* which leaves registers for the rows' words */

#include "cpu/kernel/neon/primitives.h"
#include "cpu/kernel/template/gemm.h"

/* Lanes must be written as constants. */
#define BY_LANE(function, lane, first, ...) \
    ((lane) == (first)       ? function(__VA_ARGS__, first) \
     : (lane) == (first) + 1 ? function(__VA_ARGS__, (first) + 1) \
     : (lane) == (first) + 2 ? function(__VA_ARGS__, (first) + 2) \
                             : function(__VA_ARGS__, (first) + 3))
#define BY_SHORT_LANE(function, lane, ...) \
    ((lane) < 4 ? BY_LANE(function, lane, 0, __VA_ARGS__) : BY_LANE(function, lane, 4, __VA_ARGS__))

/* Adds the products of a row with the panel's vector `index`. Shorts take turns singly, so that a vector of their
 * weights holds two halves for different sums. */
INLINE void multiply_lane(lm_storage operand, int vectors, vfloat sum[MAX_VECTORS], vfloat words, vfloat weight,
                          int index) {
    if (operand == LM_STORE_CENTRED_SHORT) {
        const int16x8_t shorts = (int16x8_t)words, both = (int16x8_t)weight;
        vfloat *low = &sum[2 * index % vectors], *high = &sum[(2 * index + 1) % vectors];
        *low = in_order(
            (vfloat)BY_SHORT_LANE(vmlal_laneq_s16, 2 * index / vectors, (int32x4_t)*low, vget_low_s16(both), shorts));
        *high = in_order(
            (vfloat)BY_SHORT_LANE(vmlal_high_laneq_s16, (2 * index + 1) / vectors, (int32x4_t)*high, both, shorts));
        return;
    }
    vfloat *to = &sum[index % vectors];
#ifdef HAS_DOT_BYTES
    if (operand == LM_STORE_BYTE) {
        *to = in_order(
            (vfloat)BY_LANE(vdotq_laneq_s32, index / vectors, 0, (int32x4_t)*to, (int8x16_t)weight, (int8x16_t)words));
        return;
    }
#endif
    *to = in_order(BY_LANE(vfmaq_laneq_f32, index / vectors, 0, *to, weight, words));
}

/* Each vector of weights is loaded a turn early, for cores that run in order. */
INLINE void gemm_words(lm_storage operand, int rows, int vectors, int count, vfloat sum[MAX_TILE_ROWS][MAX_VECTORS],
                       const char *const *row, int64_t at, const char *weights) {
    vfloat words[MAX_TILE_ROWS], next = in_order(v_load(weights));
    LM_UNROLL
    for (int r = 0; r < rows; r++)
        words[r] = in_order(count == LANES ? v_load(row[r] + at) : v_broadcast(row[r] + at));
    LM_UNROLL
    for (int index = 0; index < count * vectors; index++) {
        const vfloat weight = next;
        if (index + 1 < count * vectors)
            next = in_order(v_load(weights + (index + 1) * (int64_t)VECTOR));
        LM_UNROLL
        for (int r = 0; r < rows; r++)
            multiply_lane(operand, vectors, sum[r], words[r], weight, index);
    }
}

INLINE void gemm_reorder(int rows, int vectors, vfloat sum[MAX_TILE_ROWS][MAX_VECTORS]) {
    (void)rows, (void)vectors, (void)sum;
}
