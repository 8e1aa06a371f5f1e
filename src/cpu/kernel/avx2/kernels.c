#define ISA_NAME "avx2"

#include "cpu/kernel/avx2/primitives.h"
#include "cpu/kernel/template/lookup.h"

/* A shuffle looks up 16 entries, and gives zero for a negative index. Each piece is held XORed with the one before, so
 * the pieces up to a byte's own XOR to its entry. The table's two halves share their indices. */
INLINE vfloat look_up(const __m256i piece[16], vfloat bytes) {
    __m256i index = _mm256_and_si256((__m256i)bytes, _mm256_set1_epi8(0x7f));
    __m256i low = _mm256_shuffle_epi8(piece[0], index), high = _mm256_shuffle_epi8(piece[8], index);
    LM_UNROLL
    for (int i = 1; i < 8; i++) {
        index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
        low ^= _mm256_shuffle_epi8(piece[i], index);
        high ^= _mm256_shuffle_epi8(piece[8 + i], index);
        __asm__("" : "+x"(index), "+x"(low), "+x"(high)); /* keeps the chains from being regrouped and spilled */
    }
    return (vfloat)_mm256_blendv_epi8(low, high, (__m256i)bytes);
}

static void lookup(const uint8_t table[256], lm_rows to, lm_rows from, int64_t rows, int64_t columns) {
    __m256i piece[16];
    LM_UNROLL
    for (size_t i = 0; i < 16; i++) {
        piece[i] = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table + 16 * i)));
        if (i % 8)
            piece[i] ^= _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table + 16 * (i - 1))));
    }
    LOOK_UP_ROWS(look_up, piece, to, from, rows, columns)
}

#include "cpu/kernel/avx2/split.h"
#include "cpu/kernel/template/all.h"

const lm_kernels lm_kernels_avx2 = {TEMPLATE_KERNELS(15, 24), .lookup = lookup,
                                    .gemm_split = {ISA_NAME, LM_STORE_BYTE, SPLIT_PANEL_VECTORS, SPLIT_MAX_VECTORS,
                                                   SPLIT_MAX_ROWS, 34, gemm_split, .turn_bytes = 4,
                                                   .word_multiple = 1}};
