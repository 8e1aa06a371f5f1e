/* An instruction set has either a whole table, or a function that amends the table of the one below it. */
#pragma once

#include "cpu/kernel/kernels.h"

extern const lm_kernels lm_kernels_portable, lm_kernels_avx2, lm_kernels_avx512;

void lm_add_avxvnni(lm_kernels *kernels);
void lm_add_avx512vbmi(lm_kernels *kernels);
void lm_add_avx512_narrow(lm_kernels *kernels);
void lm_add_avx512bf16(lm_kernels *kernels);
void lm_add_zen5(lm_kernels *kernels);
void lm_add_amx(lm_kernels *kernels);
void lm_add_neon(lm_kernels *kernels);
void lm_add_dotprod(lm_kernels *kernels);
void lm_add_i8mm(lm_kernels *kernels);
void lm_add_cortex_a53(lm_kernels *kernels);
void lm_add_cortex_a55(lm_kernels *kernels);
