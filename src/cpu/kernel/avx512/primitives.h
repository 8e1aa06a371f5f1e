#pragma once

#define LANES 16
#define REGISTERS 32
#define HAS_MASKS 1
#define HAS_DOT_BYTES
#define HAS_QUICK_EXP2
#define HAS_NORMAL_TAIL
#define UNROLLED_WORDS 1 /* a word is work enough, and more would only spill pointers */

#include <immintrin.h>

#include "cpu/kernel/template/lookup.h"

/* From 1 to 64 bytes. */
INLINE __mmask64 first_bytes(int64_t bytes) {
    return UINT64_MAX >> (VECTOR - bytes);
}

INLINE vfloat v_load_masked(const void *from, int64_t bytes) {
    return (vfloat)_mm512_maskz_loadu_epi8(bytes > 0 ? first_bytes(bytes) : 0, from);
}

INLINE void v_store_masked(void *to, vfloat value, int64_t bytes) {
    _mm512_mask_storeu_epi8(to, bytes > 0 ? first_bytes(bytes) : 0, (__m512i)value);
}

INLINE vfloat v_broadcast(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return (vfloat)_mm512_set1_epi32(word);
}

INLINE vfloat v_load_pieces(const char *from, int64_t step) {
    vfloat value = _mm512_castps128_ps512(_mm_loadu_ps((const void *)from));
    value = _mm512_insertf32x4(value, _mm_loadu_ps((const void *)(from + step)), 1);
    value = _mm512_insertf32x4(value, _mm_loadu_ps((const void *)(from + 2 * step)), 2);
    return _mm512_insertf32x4(value, _mm_loadu_ps((const void *)(from + 3 * step)), 3);
}

INLINE vfloat v_fma(vfloat a, vfloat b, vfloat c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vfloat v_mul_add(vfloat a, vfloat b, vfloat c) {
    return v_fma(a, b, c);
}

INLINE vfloat v_min(vfloat a, vfloat b) {
    return _mm512_min_ps(a, b);
}

INLINE vfloat v_max(vfloat a, vfloat b) {
    return _mm512_max_ps(a, b);
}

INLINE vfloat v_sqrt(vfloat value) {
    return _mm512_sqrt_ps(value);
}

/* Within 5 parts in ten million: a table of sixteenths, and a parabola between them. Scaling by an infinite power gives
 * 0 or infinity even from a NaN. */
INLINE vfloat v_quick_exp2(vfloat x) {
    const vfloat sixteenths = {1,           1.04427378f, 1.09050773f, 1.13878863f, 1.18920712f, 1.24185781f,
                               1.29683955f, 1.35425555f, 1.41421356f, 1.47682615f, 1.54221083f, 1.61049033f,
                               1.68179283f, 1.75625216f, 1.83400809f, 1.91520656f};
    const vfloat biased = x + LM_ROUNDING_BIAS / 16, rounded = biased - LM_ROUNDING_BIAS / 16, rest = x - rounded;
    const vfloat between = v_fma(v_fma(v_splat(0.240235f), rest, v_splat(0.6931878f)), rest, v_splat(1));
    return _mm512_scalef_ps(between * _mm512_permutexvar_ps((__m512i)biased, sixteenths), rounded);
}

/* The normal distribution's mass beyond `size`, within 2e-7. Around each multiple of 3/8 it is the quartic through five
 * Chebyshev points, highest coefficient first; the last piece is 0. */
INLINE vfloat v_normal_tail(vfloat size) {
    static const vfloat fits[] = {
        {-9.1609596e-05f, -3.2625953e-04f, -4.5097896e-04f, -3.3950302e-04f, -1.2062535e-04f, 5.3587228e-05f,
         1.20504075e-04f, 1.06815714e-04f, 6.5826105e-05f, 3.1461095e-05f, 1.2167562e-05f, 3.8907738e-06f,
         1.0417517e-06f, 2.3546997e-07f, 4.5185118e-08f, 0},
        {3.5462352e-03f, 2.7930862e-03f, 1.1582511e-03f, -4.8247195e-04f, -1.4093678e-03f, -1.5132478e-03f,
         -1.1321906e-03f, -6.609967e-04f, -3.1417506e-04f, -1.2414476e-04f, -4.1275413e-05f, -1.1635003e-05f,
         -2.7950682e-06f, -5.743318e-07f, -1.0121768e-07f, 0},
        {-7.109993e-06f, 9.804631e-03f, 1.588013e-02f, 1.6759703e-02f, 1.3660094e-02f, 9.0685785e-03f, 5.021366e-03f,
         2.3485224e-03f, 9.348371e-04f, 3.182433e-04f, 9.296237e-05f, 2.3356499e-05f, 5.0561407e-06f, 9.4431397e-07f,
         1.5231603e-07f, 0},
        {-1.496029e-01f, -1.394447e-01f, -1.1292656e-01f, -7.9454504e-02f, -4.8569944e-02f, -2.579533e-02f,
         -1.1902438e-02f, -4.771429e-03f, -1.6617832e-03f, -5.028153e-04f, -1.3217366e-04f, -3.018402e-05f,
         -5.9882163e-06f, -1.0320431e-06f, -1.5451437e-07f, 0},
        {5e-01f, 3.5383025e-01f, 2.2662735e-01f, 1.3029452e-01f, 6.68072e-02f, 3.039636e-02f, 1.2224473e-02f,
         4.3324484e-03f, 1.349898e-03f, 3.6907845e-04f, 8.8417284e-05f, 1.8536737e-05f, 3.397673e-06f, 5.440423e-07f,
         7.60496e-08f, 0}};
    const vfloat place = v_min(size * (8.0f / 3), v_splat(15)), biased = place + LM_ROUNDING_BIAS;
    const vfloat rest = place - (biased - LM_ROUNDING_BIAS);
    vfloat sum = _mm512_permutexvar_ps((__m512i)biased, fits[0]);
    LM_UNROLL
    for (int i = 1; i < LM_COUNT(fits); i++)
        sum = v_fma(sum, rest, _mm512_permutexvar_ps((__m512i)biased, fits[i]));
    return sum;
}

INLINE vint v_dot_shorts(vint sum, vint a, vint b) {
    return (vint)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

INLINE vint v_dot_bytes(vint sum, vint unsigned_bytes, vint signed_bytes) {
    return (vint)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)unsigned_bytes, (__m512i)signed_bytes);
}

INLINE vint v_load_bytes(const void *from) {
    return (vint)_mm512_cvtepu8_epi32(_mm_loadu_si128(from));
}

INLINE vshort v_load_bytes_as_shorts(const void *from) {
    return (vshort)_mm512_cvtepu8_epi16(_mm256_loadu_si256(from));
}

/* Packing works within each quarter of a vector, so a permutation follows it. */
INLINE vshort v_pack_shorts(vint a, vint b) {
    const vint order = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    return (vshort)_mm512_permutexvar_epi32((__m512i)order, _mm512_packs_epi32((__m512i)a, (__m512i)b));
}

INLINE vbyte v_saturate_quad(vint a, vint b, vint c, vint d) {
    return (vbyte)_mm512_packus_epi16(_mm512_packs_epi32((__m512i)a, (__m512i)b),
                                      _mm512_packs_epi32((__m512i)c, (__m512i)d));
}

INLINE vbyte v_order_quad(vbyte quad) {
    const vint order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return (vbyte)_mm512_permutexvar_epi32((__m512i)order, (__m512i)quad);
}

INLINE vbyte v_clamp_bytes(vbyte value, vbyte low, vbyte high) {
    return (vbyte)_mm512_min_epu8(_mm512_max_epu8((__m512i)value, (__m512i)low), (__m512i)high);
}

INLINE vbyte v_zip_bytes(vbyte a, vbyte b, bool high) {
    return (vbyte)(high ? _mm512_unpackhi_epi8((__m512i)a, (__m512i)b) : _mm512_unpacklo_epi8((__m512i)a, (__m512i)b));
}

INLINE vint v_zip_pairs(vbyte a, vbyte b, bool high) {
    return (vint)(high ? _mm512_unpackhi_epi16((__m512i)a, (__m512i)b) : _mm512_unpacklo_epi16((__m512i)a, (__m512i)b));
}

/* Those of `a`, then those of `b`. */
INLINE vfloat v_even_lanes(vfloat a, vfloat b) {
    return __builtin_shufflevector(a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
}

INLINE vfloat v_odd_lanes(vfloat a, vfloat b) {
    return __builtin_shufflevector(a, b, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
}

/* Defines `lookup` from a function of the table, as four vectors, and a vector of bytes. */
#define LOOKUP_KERNEL(look_up) \
    static void lookup(const uint8_t table[256], lm_rows to, lm_rows from, int64_t rows, int64_t columns) { \
        const __m512i quarter[] = {(__m512i)v_load(table), (__m512i)v_load(table + 64), (__m512i)v_load(table + 128), \
                                   (__m512i)v_load(table + 192)}; \
        LOOK_UP_ROWS(look_up, quarter, to, from, rows, columns) \
    }
