/* Byte permutations: Ice Lake, Zen 4 and later. */
#include "cpu/kernel/avx512/primitives.h"
#include "cpu/kernel/levels.h"

INLINE vfloat look_up(const __m512i quarter[4], vfloat given) {
    const __m512i bytes = (__m512i)given;
    return (vfloat)_mm512_mask_blend_epi8(_mm512_movepi8_mask(bytes),
                                          _mm512_permutex2var_epi8(quarter[0], bytes, quarter[1]),
                                          _mm512_permutex2var_epi8(quarter[2], bytes, quarter[3]));
}

LOOKUP_KERNEL(look_up)

void lm_add_avx512vbmi(lm_kernels *kernels) {
    kernels->lookup = lookup;
}
