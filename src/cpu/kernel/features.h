/* What this processor and its operating system can run. */
#pragma once

#include <stdbool.h>

#if defined(__x86_64__)
bool lm_has_avx2(void);
bool lm_has_avxvnni(void);
bool lm_has_avx512(void);
bool lm_has_avx512vbmi(void);
/* Asks Linux for the process's permission to use tiles, too. */
bool lm_has_avx512bf16(void);
bool lm_has_zen5(void);
bool lm_has_amx(void);
#elif defined(__aarch64__)
bool lm_has_dotprod(void);
bool lm_has_i8mm(void);
/* Whether the cores that the process may use are of this kind, with none bigger among them. */
bool lm_is_cortex_a53(void);
bool lm_is_cortex_a55(void);
#endif
