/* Integer products on 256-bit VNNI: Alder Lake and later. */
#define ISA_NAME "avxvnni"
#define HAS_DOT_BYTES

#include "cpu/kernel/avx2/primitives.h"
#include "cpu/kernel/levels.h"

INLINE vint v_dot_shorts(vint sum, vint a, vint b) {
    return (vint)_mm256_dpwssd_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b);
}

INLINE vint v_dot_bytes(vint sum, vint unsigned_bytes, vint signed_bytes) {
    return (vint)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)unsigned_bytes, (__m256i)signed_bytes);
}

#include "cpu/kernel/template/byte_depthwise.h"
#include "cpu/kernel/template/gemm.h"

void lm_add_avxvnni(lm_kernels *kernels) {
    kernels->gemm_short = (lm_gemm_kernel)GEMM_KERNEL(LM_STORE_CENTRED_SHORT, 30, gemm_short);
    kernels->gemm_byte = (lm_gemm_kernel)GEMM_KERNEL(LM_STORE_BYTE, 60, gemm_byte);
    kernels->gemm_split.run = NULL;
    kernels->byte_depthwise = byte_depthwise;
}
