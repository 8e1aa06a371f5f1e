/* The products of template/gemm.h by lane: a row's words are loaded once, as a vector, and never broadcast.
 * Each instruction is a statement of its own, so the order is ours and only the registers are the compiler's. Its own
 * order spills sums, or stalls cores that run in order. */
#pragma once

#define TILE_SUMS 20 /* which leaves registers for the rows' words */

#include "cpu/kernel/neon/primitives.h"
#include "cpu/kernel/template/gemm.h"

enum { FULL_ROWS = TILE_SUMS / PANEL_VECTORS };

/* A lane must be written as a constant. Shorts can be taken by lane only from the first 16 registers: class "x". */
#define ON_LANE(text, class, sum, lane) \
    case lane: \
        __asm__ volatile(text "[" #lane "]" : "+w"(sum) : "w"(weight), class(words)); \
        break;
#define ON_FOUR_LANES(...) \
    ON_LANE(__VA_ARGS__, 0) ON_LANE(__VA_ARGS__, 1) ON_LANE(__VA_ARGS__, 2) ON_LANE(__VA_ARGS__, 3)
#define ON_EIGHT_LANES(...) \
    ON_FOUR_LANES(__VA_ARGS__) \
    ON_LANE(__VA_ARGS__, 4) ON_LANE(__VA_ARGS__, 5) ON_LANE(__VA_ARGS__, 6) ON_LANE(__VA_ARGS__, 7)

/* Adds the products of a row with the panel's vector `index`. Shorts take turns singly, so that a vector of their
 * weights holds two halves for different sums. */
INLINE void multiply_lane(lm_storage operand, int vectors, vfloat sum[MAX_VECTORS], vfloat words, vfloat weight,
                          int index) {
    if (operand == LM_STORE_CENTRED_SHORT) {
        const int low = 2 * index, high = low + 1;
        switch (low / vectors) { ON_EIGHT_LANES("smlal %0.4s, %1.4h, %2.h", "x", sum[low % vectors]) }
        switch (high / vectors) { ON_EIGHT_LANES("smlal2 %0.4s, %1.8h, %2.h", "x", sum[high % vectors]) }
    } else if (operand == LM_STORE_REAL) {
        switch (index / vectors) { ON_FOUR_LANES("fmla %0.4s, %1.4s, %2.s", "w", sum[index % vectors]) }
    } else {
#ifdef HAS_DOT_BYTES
        switch (index / vectors) { ON_FOUR_LANES("sdot %0.4s, %1.16b, %2.4b", "w", sum[index % vectors]) }
#endif
    }
}

/* Each vector of weights is loaded a turn early. */
INLINE void gemm_words(lm_storage operand, int rows, int vectors, int count, vfloat sum[MAX_TILE_ROWS][MAX_VECTORS],
                       const char *const *row, int64_t at, const char *weights) {
    vfloat words[MAX_TILE_ROWS], next = load_in_order(weights, VECTOR);
    LM_UNROLL
    for (int r = 0; r < rows; r++)
        words[r] = load_in_order(row[r] + at, 4 * count);
    LM_UNROLL
    for (int index = 0; index < count * vectors; index++) {
        const vfloat weight = next;
        if (index + 1 < count * vectors)
            next = load_in_order(weights + (index + 1) * (int64_t)VECTOR, VECTOR);
        LM_UNROLL
        for (int r = 0; r < rows; r++)
            multiply_lane(operand, vectors, sum[r], words[r], weight, index);
    }
}

INLINE void gemm_reorder(int rows, int vectors, vfloat sum[MAX_TILE_ROWS][MAX_VECTORS]) {
    (void)rows, (void)vectors, (void)sum;
}
