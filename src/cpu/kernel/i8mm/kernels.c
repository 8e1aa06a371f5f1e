/* Products of 2x8 by 8x2 signed bytes: Cortex-A510, A710, Neoverse V1 and later. */
#define ISA_NAME "i8mm"
#define HAS_DOT_BYTES
#define LEAST_WORDS 2
#define UNROLLED_WORDS 2

#include "cpu/kernel/neon/primitives.h"

#include "cpu/kernel/levels.h"
#include "cpu/kernel/template/gemm.h"

/* Two rows share their vectors: the first then holds columns 0 and 1 of both, and the second columns 2 and 3. */
INLINE void gemm_reorder(int rows, int vectors, vfloat sum[MAX_TILE_ROWS][MAX_VECTORS]) {
    LM_UNROLL
    for (int r = 0; r < rows; r += 2) {
        LM_UNROLL
        for (int v = 0; v < vectors; v++) {
            const int64x2_t upper = (int64x2_t)sum[r][v], lower = (int64x2_t)sum[r + 1][v];
            sum[r][v] = (vfloat)vzip1q_s64(upper, lower);
            sum[r + 1][v] = (vfloat)vzip2q_s64(upper, lower);
        }
    }
}

INLINE void gemm_words(lm_storage operand, int rows, int vectors, int count, vfloat sum[MAX_TILE_ROWS][MAX_VECTORS],
                       const char *const *row, int64_t at, const char *weights) {
    (void)operand, (void)count;
    int8x16_t pair[MAX_TILE_ROWS / 2];
    LM_UNROLL
    for (int r = 0; r < rows; r += 2)
        pair[r / 2] = vcombine_s8(vld1_s8((const int8_t *)row[r] + at), vld1_s8((const int8_t *)row[r + 1] + at));
    LM_UNROLL
    for (int half = 0; half < 2 * vectors; half++) {
        const int8x16_t columns = (int8x16_t)load_in_order(weights + (int64_t)half * VECTOR, VECTOR);
        LM_UNROLL
        for (int r = 0; r < rows; r += 2)
            __asm__ volatile("smmla %0.4s, %1.16b, %2.16b"
                             : "+w"(sum[r + half % 2][half / 2])
                             : "w"(pair[r / 2]), "w"(columns));
    }
}

void lm_add_i8mm(lm_kernels *kernels) {
    kernels->gemm_byte = (lm_gemm_kernel)GEMM_KERNEL(LM_STORE_BYTE, 44, gemm_byte);
    kernels->gemm_byte.flip = 0x80;
}
