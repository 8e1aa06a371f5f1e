/* Stands in for the compiler's header: SIMDe, and Intel's definitions of what that lacks or only approximates. */
#pragma once

#include <math.h>
#include <string.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <simde/x86/avx512.h>

#include "graph/rounding.h"

typedef uint64_t emulated_mask;
#define __mmask64 emulated_mask

#define EMULATE(type, lane_type, expression) \
    lane_type result[sizeof(type) / sizeof(lane_type)]; \
    for (int i = 0; i < (int)(sizeof result / sizeof result[0]); i++) \
        result[i] = (lane_type)(expression); \
    type vector; \
    memcpy(&vector, result, sizeof vector); \
    return vector

/* SIMDe rounds twice. */
static inline __m512 emulated_fmadd(__m512 a, __m512 b, __m512 c) {
    EMULATE(__m512, float, fmaf(a[i], b[i], c[i]));
}

static inline __m256 emulated_fmadd_256(__m256 a, __m256 b, __m256 c) {
    EMULATE(__m256, float, fmaf(a[i], b[i], c[i]));
}

static inline __m512 emulated_scalef(__m512 a, __m512 b) {
    EMULATE(__m512, float,
            isnan(b[i]) || (isinf(b[i]) && isnan(a[i])) ? exp2f(b[i])
                                                        : ldexpf(a[i], (int)floorf(lm_clampf(b[i], -999, 999))));
}

/* Bytes outside the mask are not touched. */
static inline __m512i emulated_maskz_load(emulated_mask mask, const void *from) {
    EMULATE(__m512i, uint8_t, mask >> i & 1 ? ((const uint8_t *)from)[i] : 0);
}

static inline void emulated_mask_store(void *to, emulated_mask mask, __m512i value) {
    for (int i = 0; i < 64; i++)
        if (mask >> i & 1)
            ((uint8_t *)to)[i] = ((const uint8_t *)&value)[i];
}

static inline __m512i emulated_bytes_to_ints(__m128i bytes) {
    EMULATE(__m512i, int32_t, ((const uint8_t *)&bytes)[i]);
}

static inline __m512i emulated_bytes_to_shorts(__m256i bytes) {
    EMULATE(__m512i, int16_t, ((const uint8_t *)&bytes)[i]);
}

static inline float emulated_flush(float value) {
    return fpclassify(value) == FP_SUBNORMAL ? copysignf(0, value) : value;
}

static inline __m512i emulated_to_bfloats(__m512 upper, __m512 lower) {
    EMULATE(__m512i, uint16_t, lm_float_to_bfloat(emulated_flush(i < 16 ? lower[i] : upper[i - 16])));
}

static inline float emulated_bfloat(const __m512 *pairs, int index) {
    uint16_t halves[32];
    memcpy(halves, pairs, sizeof halves);
    const uint32_t bits = (uint32_t)halves[index] << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return emulated_flush(value);
}

static inline __m512 emulated_dot_bfloats(__m512 sum, __m512 a, __m512 b) {
    EMULATE(__m512, float,
            fmaf(emulated_bfloat(&a, 2 * i), emulated_bfloat(&b, 2 * i),
                 fmaf(emulated_bfloat(&a, 2 * i + 1), emulated_bfloat(&b, 2 * i + 1), sum[i])));
}

/* SIMDe's sums overflow as signed integers, where the instruction's wrap. */
#define EMULATE_DOT(name, type, a_type, b_type) \
    static inline type name(type sum, type a, type b) { \
        enum { LANES_OF = sizeof sum / 4, COUNT = 4 / sizeof(a_type) }; \
        uint32_t sums[LANES_OF]; \
        a_type left[LANES_OF * COUNT]; \
        b_type right[LANES_OF * COUNT]; \
        memcpy(sums, &sum, sizeof sum); \
        memcpy(left, &a, sizeof a); \
        memcpy(right, &b, sizeof b); \
        for (int i = 0; i < LANES_OF; i++) \
            for (int k = 0; k < COUNT; k++) \
                sums[i] += (uint32_t)(left[i * COUNT + k] * right[i * COUNT + k]); \
        memcpy(&sum, sums, sizeof sum); \
        return sum; \
    }
EMULATE_DOT(emulated_dpbusd_512, __m512i, uint8_t, int8_t)
EMULATE_DOT(emulated_dpwssd_512, __m512i, int16_t, int16_t)
EMULATE_DOT(emulated_dpbusd_256, __m256i, uint8_t, int8_t)
EMULATE_DOT(emulated_dpwssd_256, __m256i, int16_t, int16_t)

#undef _mm256_fmadd_ps
#undef _mm512_fmadd_ps
#undef _mm512_dpbf16_ps
#undef _mm512_scalef_ps
#undef _mm512_maskz_loadu_epi8
#undef _mm512_mask_storeu_epi8
#undef _mm512_cvtepu8_epi32
#undef _mm512_cvtepu8_epi16
#undef _mm512_dpbusd_epi32
#undef _mm512_dpwssd_epi32
#define _mm512_scalef_ps emulated_scalef
#define _mm256_fmadd_ps emulated_fmadd_256
#define _mm512_fmadd_ps emulated_fmadd
#define _mm512_maskz_loadu_epi8 emulated_maskz_load
#define _mm512_mask_storeu_epi8 emulated_mask_store
#define _mm512_cvtepu8_epi32 emulated_bytes_to_ints
#define _mm512_cvtepu8_epi16 emulated_bytes_to_shorts
#define __m512bh __m512
#define _mm512_dpbf16_ps emulated_dot_bfloats
#define _mm512_cvtne2ps_pbh emulated_to_bfloats
#define _mm512_dpbusd_epi32 emulated_dpbusd_512
#define _mm512_dpwssd_epi32 emulated_dpwssd_512
#define _mm256_dpbusd_avx_epi32 emulated_dpbusd_256
#define _mm256_dpwssd_avx_epi32 emulated_dpwssd_256

/* AMX; see tiles.c. */
void _tile_loadconfig(const void *config);
void _tile_release(void);
void _tile_loadd(int index, const void *from, int64_t stride);
void _tile_stored(int index, void *to, int64_t stride);
void _tile_dpbusd(int sums, int a, int b);
void _tile_dpbf16ps(int sums, int a, int b);
