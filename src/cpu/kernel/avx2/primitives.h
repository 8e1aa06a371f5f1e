#pragma once

#define LANES 8
#define REGISTERS 16

#include <immintrin.h>

#include "cpu/kernel/template/vector.h"

INLINE vfloat v_broadcast(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return (vfloat)_mm256_set1_epi32(word);
}

INLINE vfloat v_load_pieces(const char *from, int64_t step) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps((const void *)from)),
                                _mm_loadu_ps((const void *)(from + step)), 1);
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

#ifndef HAS_DOT_BYTES /* VNNI has a better one */
/* As one statement, so that the compiler does not gather the products first and spill the sums to make room. */
INLINE vint v_dot_shorts(vint sum, vint a, vint b) {
    vint products;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sum), "=&x"(products) : "x"(a), "x"(b));
    return sum;
}
#endif

INLINE vint v_load_bytes(const void *from) {
    return (vint)_mm256_cvtepu8_epi32(_mm_loadl_epi64(from));
}

INLINE vshort v_load_bytes_as_shorts(const void *from) {
    return (vshort)_mm256_cvtepu8_epi16(_mm_loadu_si128(from));
}

INLINE vshort v_pack_shorts(vint a, vint b) {
    return (vshort)_mm256_permute4x64_epi64(_mm256_packs_epi32((__m256i)a, (__m256i)b), 0xd8);
}

INLINE vbyte v_saturate_quad(vint a, vint b, vint c, vint d) {
    return (vbyte)_mm256_packus_epi16(_mm256_packs_epi32((__m256i)a, (__m256i)b),
                                      _mm256_packs_epi32((__m256i)c, (__m256i)d));
}

INLINE vbyte v_order_quad(vbyte quad) {
    const vint order = {0, 4, 1, 5, 2, 6, 3, 7};
    return (vbyte)_mm256_permutevar8x32_epi32((__m256i)quad, (__m256i)order);
}

INLINE vbyte v_clamp_bytes(vbyte value, vbyte low, vbyte high) {
    return (vbyte)_mm256_min_epu8(_mm256_max_epu8((__m256i)value, (__m256i)low), (__m256i)high);
}

INLINE vbyte v_zip_bytes(vbyte a, vbyte b, bool high) {
    return (vbyte)(high ? _mm256_unpackhi_epi8((__m256i)a, (__m256i)b) : _mm256_unpacklo_epi8((__m256i)a, (__m256i)b));
}

INLINE vint v_zip_pairs(vbyte a, vbyte b, bool high) {
    return (vint)(high ? _mm256_unpackhi_epi16((__m256i)a, (__m256i)b) : _mm256_unpacklo_epi16((__m256i)a, (__m256i)b));
}
