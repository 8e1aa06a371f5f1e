/* Products with few columns, where a broadcast for each multiplication would wait for its loads, and half a vector
 * might be empty. Two words are broadcast at once against eight columns, and their sums are added at the end. */
#define ISA_NAME "avx512"
#define HAS_OWN_SUMS
#define PANEL_VECTORS 2
#define MAX_VECTORS 2
#define TILE_SUMS 16
#define COLUMN_WORDS(gemm) ((gemm)->taps * lm_round_up((gemm)->words, 2))

#include "cpu/kernel/avx512/primitives.h"
#include "cpu/kernel/levels.h"
#include "cpu/kernel/template/gemm.h"

enum { MAX_HALVES = LM_NARROW_COLUMNS / (LANES / 2) };

/* A tap's odd last word meets zeros, as what follows it might not be a number. */
INLINE void add_words(lm_storage operand, int rows, int halves, int words, vfloat sum[MAX_TILE_ROWS][MAX_HALVES],
                      const char *const *row, int64_t at, const char *weights) {
    vfloat weight[MAX_HALVES];
    LM_UNROLL
    for (int h = 0; h < halves; h++)
        weight[h] = v_load(weights + (int64_t)h * VECTOR);
    LM_UNROLL
    for (int r = 0; r < rows; r++) {
        int64_t both = 0;
        memcpy(&both, row[r] + at, 4 * (size_t)words);
        const vfloat pair = (vfloat)_mm512_set1_epi64(both);
        LM_UNROLL
        for (int h = 0; h < halves; h++)
            sum[r][h] = multiply_add(operand, sum[r][h], pair, weight[h]);
    }
}

INLINE void sum_halves(lm_storage operand, int rows, int halves, gemm_panel *panel, const char *const *first_row,
                       vfloat sum[MAX_TILE_ROWS][MAX_VECTORS]) {
    const int vectors = (halves + 1) / 2;
    const char *row[MAX_TILE_ROWS], *weights = panel->weights;
    vfloat part[MAX_TILE_ROWS][MAX_HALVES];
    LM_UNROLL
    for (int r = 0; r < rows; r++) {
        row[r] = first_row[r];
        part[r][0] = part[r][1] = part[r][2] = (vfloat){0};
    }
    const int64_t *tap = panel->first_tap, step = 2 * (int64_t)vectors * VECTOR;
    do {
        int64_t at = *tap;
        const int64_t last = at + panel->run_bytes - 4;
        for (; at < last; at += 8, weights += step)
            add_words(operand, rows, halves, 2, part, row, at, weights);
        if (at == last) {
            add_words(operand, rows, halves, 1, part, row, at, weights);
            weights += step;
        }
    } while (tap++ < panel->last_tap);
    LM_UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        const int r = i / vectors, v = i % vectors, h = 2 * v;
        const vfloat low = part[r][h], high = part[r][h + (h + 1 < halves)];
        const vfloat even = v_even_lanes(low, high), odd = v_odd_lanes(low, high);
        const vfloat initial = v_load(panel->initial + (int64_t)v * VECTOR);
        sum[r][v] =
            operand == LM_STORE_REAL ? even + odd + initial : (vfloat)((vuint)even + (vuint)odd + (vuint)initial);
    }
}

INLINE void gemm_sums(lm_storage operand, int rows, int vectors, gemm_panel *panel, const char *const *first_row,
                      vfloat sum[MAX_TILE_ROWS][MAX_VECTORS]) {
    if (vectors == 1 && panel->missing >= LANES / 2)
        sum_halves(operand, rows, 1, panel, first_row, sum);
    else
        sum_halves(operand, rows, vectors + 1, panel, first_row, sum);
    if (operand != LM_STORE_REAL)
        take_excess(rows, vectors, panel, sum);
}

void lm_add_avx512_narrow(lm_kernels *kernels) {
    kernels->narrow_float = (lm_gemm_kernel)GEMM_KERNEL(LM_STORE_REAL, 30, gemm_float);
    kernels->narrow_byte = (lm_gemm_kernel)GEMM_KERNEL(LM_STORE_BYTE, 120, gemm_byte);
    kernels->narrow_float.turn_bytes = kernels->narrow_byte.turn_bytes = 8;
    kernels->narrow_float.cycles_per_vector = kernels->narrow_byte.cycles_per_vector = 0.5f;
}
