/* Dot products of signed bytes: Cortex-A55, A75 and later. */
#define ISA_NAME "dotprod"
#define HAS_DOT_BYTES

#include "cpu/kernel/neon/lane_products.h"

#include "cpu/kernel/levels.h"
#include "cpu/kernel/template/byte_depthwise.h"

void lm_add_dotprod(lm_kernels *kernels) {
    kernels->gemm_byte = (lm_gemm_kernel)GEMM_KERNEL(LM_STORE_BYTE, 24, gemm_byte);
    kernels->gemm_byte.flip = 0x80;
    kernels->byte_depthwise = byte_depthwise;
}
