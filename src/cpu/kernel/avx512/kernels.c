/* AVX-512 with VNNI: Cascade Lake and later. */
#define ISA_NAME "avx512"

#include "cpu/kernel/avx512/primitives.h"
#include "cpu/kernel/levels.h"
#include "cpu/kernel/template/all.h"
#include "cpu/kernel/template/byte_depthwise.h"

typedef uint16_t vword __attribute__((vector_size(VECTOR)));

/* Looks up each 16-bit lane's low byte. The table is read as 128 pairs of entries. */
INLINE vword look_up_words(const __m512i quarter[4], vword index) {
    const __m512i pair = (__m512i)(index >> 1);
    const vword pairs = (vword)_mm512_mask_blend_epi16(_mm512_test_epi16_mask((__m512i)index, _mm512_set1_epi16(0x80)),
                                                       _mm512_permutex2var_epi16(quarter[0], pair, quarter[1]),
                                                       _mm512_permutex2var_epi16(quarter[2], pair, quarter[3]));
    return pairs >> (index << 3 & 8);
}

INLINE vfloat look_up(const __m512i quarter[4], vfloat bytes) {
    return (vfloat)((look_up_words(quarter, (vword)bytes) & 0xff) | look_up_words(quarter, (vword)bytes >> 8) << 8);
}

LOOKUP_KERNEL(look_up)

const lm_kernels lm_kernels_avx512 = {TEMPLATE_KERNELS(30, 60), .gemm_byte = GEMM_KERNEL(LM_STORE_BYTE, 120, gemm_byte),
                                      .byte_depthwise = byte_depthwise, .lookup = lookup};
