/* Products in the order that the Cortex-A53 runs best. There every vector load stops the multiplier, for a cycle per
 * 64 bits, but a general load does not, and an insertion can share a load's cycle. So each turn of three multiplies
 * loads one vector's lower half, and its upper half into a general register, which the next turn inserts. */
#define ISA_NAME "cortex-a53"
#define HAS_OWN_STREAM

#include "cpu/kernel/neon/lane_products.h"

#include "cpu/kernel/levels.h"

enum { WEIGHTS = LANES * PANEL_VECTORS, EARLY_WEIGHTS = 2, TURN = 3 };

/* Vectors are numbered through: the weights, then the rows' words, of which only the upper halves are still to come.
 * Three turns in five fetch weights, and the other two fetch words until all are there. -1 for an idle turn. */
INLINE int vector_of_turn(int turn) {
    const int round = turn / 5, within = turn % 5;
    const int weight = EARLY_WEIGHTS + 3 * round + (within + 1) / 2, row = 2 * round + within / 4;
    if (within == 2 || within == 4)
        return row < FULL_ROWS ? WEIGHTS + row : -1;
    return turn >= 0 && weight < WEIGHTS ? weight : -1;
}

/* A vector cannot be loaded while a float multiply reads its sum, in its fourth cycle. Turns of exactly four cycles
 * put each load where the gap of the one before has got to. */
INLINE void move_halves(bool keeps_time, vfloat *vector, const char *weights, int loaded, int completed,
                        uint64_t upper) {
    if (loaded >= 0 && loaded < WEIGHTS)
        vector[loaded] = load_in_order(weights + loaded * (int64_t)VECTOR, HALF);
    else if (keeps_time)
        __asm__ volatile("nop");
    if (completed >= 0)
        insert_upper_half(&vector[completed], upper);
    else if (keeps_time)
        __asm__ volatile("nop");
}

INLINE void multiply_four_words(lm_storage operand, vfloat sum[MAX_TILE_ROWS][MAX_VECTORS], const char *const *row,
                                int64_t at, const char *weights) {
    vfloat vector[WEIGHTS + FULL_ROWS], *const words = vector + WEIGHTS;
    uint64_t upper = 0;
    vector[0] = load_in_order(weights, VECTOR);
    LM_UNROLL
    for (int r = 0; r < FULL_ROWS; r++)
        words[r] = load_in_order(row[r] + at, HALF);
    vector[1] = load_in_order(weights + VECTOR, VECTOR);
    at += HALF;
    COMPUTE_HERE(at);
    _Pragma("GCC unroll 80") for (int step = 0; step < WEIGHTS * FULL_ROWS; step++) {
        const int now = vector_of_turn(step / TURN), before = vector_of_turn(step / TURN - 1);
        const int r = step % FULL_ROWS, index = step / FULL_ROWS;
        if (step % TURN == 0 && (now >= 0 || before >= 0))
            move_halves(operand == LM_STORE_REAL, vector, weights, now, before, upper);
        if (step % TURN == 1 && now >= 0)
            upper = load_general(now < WEIGHTS ? weights + now * (int64_t)VECTOR + HALF : row[now - WEIGHTS] + at);
        multiply_lane(operand, PANEL_VECTORS, sum[r], words[r], vector[index], index);
    }
}

INLINE int64_t gemm_stream(lm_storage operand, vfloat sum[MAX_TILE_ROWS][MAX_VECTORS], const char *const *row,
                           int64_t at, int64_t end, const char **weights) {
    for (; at <= end - VECTOR; at += VECTOR, *weights += (int64_t)WEIGHTS * VECTOR)
        multiply_four_words(operand, sum, row, at, *weights);
    return at;
}

void lm_add_cortex_a53(lm_kernels *kernels) {
    kernels->gemm_float.run = gemm_float;
    kernels->gemm_short.run = gemm_short;
    kernels->gemm_float.name = kernels->gemm_short.name = ISA_NAME;
}
