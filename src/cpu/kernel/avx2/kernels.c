#define LANES 8
#define ISA_NAME "avx2"
#define REGISTERS 16

#include <immintrin.h>

#include "cpu/kernel/template/vector.h"

INLINE vfloat v_broadcast(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return (vfloat)_mm256_set1_epi32(word);
}

INLINE vfloat v_fma(vfloat a, vfloat b, vfloat c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vfloat v_mul_add(vfloat a, vfloat b, vfloat c) {
    return v_fma(a, b, c);
}

INLINE vfloat v_min(vfloat a, vfloat b) {
    return _mm256_min_ps(a, b);
}

INLINE vfloat v_max(vfloat a, vfloat b) {
    return _mm256_max_ps(a, b);
}

INLINE vfloat v_sqrt(vfloat value) {
    return _mm256_sqrt_ps(value);
}

/* As one statement, so that the compiler does not gather the products first and spill the sums to make room. */
INLINE vint v_dot_shorts(vint sum, vint a, vint b) {
    vint products;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sum), "=&x"(products) : "x"(a), "x"(b));
    return sum;
}

INLINE vint v_load_bytes(const void *from) {
    return (vint)_mm256_cvtepu8_epi32(_mm_loadl_epi64(from));
}

INLINE vshort v_load_bytes_as_shorts(const void *from) {
    return (vshort)_mm256_cvtepu8_epi16(_mm_loadu_si128(from));
}

INLINE vshort v_pack_shorts(vint a, vint b) {
    return (vshort)_mm256_permute4x64_epi64(_mm256_packs_epi32((__m256i)a, (__m256i)b), 0xd8);
}

INLINE vbyte v_pack_bytes(vint a, vint b) {
    const __m256i shorts = _mm256_packs_epi32((__m256i)a, (__m256i)b);
    const __m128i bytes = _mm_packus_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256(shorts, 1));
    return (vbyte)_mm256_castsi128_si256(_mm_shuffle_epi32(bytes, 0xd8));
}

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

static void lookup(const uint8_t table[256], uint8_t *to, const uint8_t *from, int64_t count) {
    __m256i piece[16];
    LM_UNROLL
    for (size_t i = 0; i < 16; i++) {
        piece[i] = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table + 16 * i)));
        if (i % 8)
            piece[i] ^= _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table + 16 * (i - 1))));
    }
    int64_t i = 0;
    for (; i + VECTOR <= count; i += VECTOR)
        v_store(to + i, look_up(piece, v_load(from + i)));
    for (; i < count; i++)
        to[i] = table[from[i]];
}

#include "cpu/kernel/avx2/split.h"
#include "cpu/kernel/template/all.h"

const lm_kernels lm_kernels_avx2 = {
    TEMPLATE_KERNELS(15, 24), .lookup = lookup,
    .gemm_split = {ISA_NAME, LM_STORE_BYTE, SPLIT_PANEL_VECTORS, SPLIT_MAX_VECTORS, SPLIT_MAX_ROWS, 34, gemm_split}};
