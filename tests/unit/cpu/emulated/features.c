/* Linked in place of the engine's own: every emulated instruction set is there. */
#include "cpu/kernel/features.h"

bool lm_has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi");
}

/* It amends the AVX2 table, which is not emulated. */
bool lm_has_avxvnni(void) {
    return lm_has_avx2();
}

bool lm_has_avx512(void) {
    return true;
}

bool lm_has_avx512vbmi(void) {
    return true;
}

bool lm_has_avx512bf16(void) {
    return true;
}

bool lm_has_zen5(void) {
    return true;
}

bool lm_has_amx(void) {
    return true;
}
