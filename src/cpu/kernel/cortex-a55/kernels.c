/* Products in the order that the Cortex-A55 runs best. There a 128-bit load stops the multiplier, but a move of 64 bits
 * goes beside a multiply. So each multiply is followed by at most one other instruction: weights come in halves, the
 * upper by way of a general register, and a round of two words fetches what the next one starts with. */
#define ISA_NAME "cortex-a55"
#define HAS_DOT_BYTES
#define HAS_OWN_STREAM

#include "cpu/kernel/neon/lane_products.h"

#include "cpu/kernel/levels.h"

enum { WEIGHTS = 2 * PANEL_VECTORS, ROUND_BYTES = WEIGHTS * VECTOR, EARLY_WEIGHTS = 2, TURN = 4, PREFETCH_BYTES = 512 };

typedef struct stream {
    vfloat words[FULL_ROWS], weight[WEIGHTS + EARLY_WEIGHTS];
    uint64_t upper[2];
    const char *weights, *next_weights;
    int64_t at, last, advance; /* the last round advances by nothing, and so reads nothing beyond */
} stream;

/* What is left to do in a turn's last slot. */
INLINE void keep_books(stream *self, int turn) {
    if (turn == 0) {
        self->advance = self->at < self->last;
        COMPUTE_HERE(self->advance);
    } else if (turn == 1) {
        self->at += HALF * self->advance;
        COMPUTE_HERE(self->at);
    } else if (turn == 2) {
        self->next_weights = self->weights + ROUND_BYTES * self->advance;
        COMPUTE_HERE(self->next_weights);
    } else if (turn == 3 || turn == 4) {
        __builtin_prefetch(self->weights + PREFETCH_BYTES + (int64_t)(turn - 3) * LM_CACHE_LINE);
    } else if (turn == 6) {
        self->weights = self->next_weights;
        COMPUTE_HERE(self->weights);
    }
}

INLINE void fetch_weights(stream *self, int turn, int slot) {
    const int64_t index = EARLY_WEIGHTS + turn;
    const char *from = (index < WEIGHTS ? self->weights : self->next_weights) + index % WEIGHTS * VECTOR;
    if (slot == 0 && turn < WEIGHTS)
        self->upper[turn % 2] = load_general(from + HALF);
    else if (slot == 1 && turn < WEIGHTS)
        self->weight[index] = load_in_order(from, HALF);
    else if (slot == 2 && turn > 0)
        insert_upper_half(&self->weight[index - 1], self->upper[(turn + 1) % 2]);
    else if (slot == 3)
        keep_books(self, turn);
}

INLINE int64_t gemm_stream(lm_storage operand, vfloat sum[MAX_TILE_ROWS][MAX_VECTORS], const char *const *row,
                           int64_t at, int64_t end, const char **weights) {
    if (end - at < HALF)
        return at;
    stream self = {.weights = *weights, .at = at, .last = end - VECTOR + 1};
    LM_UNROLL
    for (int r = 0; r < FULL_ROWS; r++)
        self.words[r] = load_in_order(row[r] + at, HALF);
    self.weight[0] = load_in_order(self.weights, VECTOR);
    self.weight[1] = load_in_order(self.weights + VECTOR, VECTOR);
    do {
        _Pragma("GCC unroll 40") for (int step = 0; step < WEIGHTS * FULL_ROWS; step++) {
            const int r = step % FULL_ROWS, index = step / FULL_ROWS;
            multiply_lane(operand, PANEL_VECTORS, sum[r], self.words[r], self.weight[index], index);
            if (index < WEIGHTS - 1)
                fetch_weights(&self, step / TURN, step % TURN);
            else
                self.words[r] = load_in_order(row[r] + self.at, HALF);
        }
        self.weight[0] = self.weight[WEIGHTS];
        self.weight[1] = self.weight[WEIGHTS + 1];
    } while (self.advance);
    *weights = self.weights + ROUND_BYTES;
    return self.at + HALF;
}

void lm_add_cortex_a55(lm_kernels *kernels) {
    kernels->gemm_float.run = gemm_float;
    kernels->gemm_byte.run = gemm_byte;
    kernels->gemm_float.name = kernels->gemm_byte.name = ISA_NAME;
}
