#include "cpu/kernel/features.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    AVX_VNNI = 1 << 4, /* leaf 7.1, EAX */
    AVX512_BF16 = 1 << 5,
    AMX_BF16_TILE_INT8 = 1 << 22 | 1 << 24 | 1 << 25, /* leaf 7.0, EDX */
    REQUEST_PERMISSION = 0x1023,                      /* ARCH_REQ_XCOMP_PERM, from Linux 5.16 */
    TILE_DATA = 18,
    ZEN5_FAMILY = 0x1a,
};

/* Not every compiler has names for the newest features. */
static bool leaf_7_has(unsigned subleaf, unsigned eax_bits, unsigned edx_bits) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, subleaf, &eax, &ebx, &ecx, &edx) && (eax & eax_bits) == eax_bits &&
           (edx & edx_bits) == edx_bits;
}

bool lm_has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi");
}

bool lm_has_avxvnni(void) {
    return lm_has_avx2() && leaf_7_has(1, AVX_VNNI, 0);
}

bool lm_has_avx512(void) {
    return lm_has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512vnni");
}

bool lm_has_avx512vbmi(void) {
    return lm_has_avx512() && __builtin_cpu_supports("avx512vbmi");
}

bool lm_has_avx512bf16(void) {
    return lm_has_avx512() && leaf_7_has(1, AVX512_BF16, 0);
}

/* No feature bit tells how many adders there are. */
bool lm_has_zen5(void) {
    unsigned signature, ebx, ecx, edx;
    return lm_has_avx512vbmi() && __builtin_cpu_is("amd") && __get_cpuid(1, &signature, &ebx, &ecx, &edx) &&
           (signature >> 8 & 0xf) + (signature >> 20 & 0xff) >= ZEN5_FAMILY;
}

bool lm_has_amx(void) {
    return lm_has_avx512vbmi() && leaf_7_has(0, 0, AMX_BF16_TILE_INT8) && lm_has_avx512bf16() &&
           syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}
#elif defined(__aarch64__)
#include <sys/auxv.h>

#include "base/machine.h"

enum { DOT_PRODUCT = 1 << 20, INT8_MATRIX = 1 << 13 }; /* HWCAP_ASIMDDP, HWCAP2_I8MM */

bool lm_has_dotprod(void) {
    return getauxval(AT_HWCAP) & DOT_PRODUCT;
}

bool lm_has_i8mm(void) {
    return lm_has_dotprod() && getauxval(AT_HWCAP2) & INT8_MATRIX;
}

/* Linux answers for the main identification register, with that of the core on which the thread runs. */
static bool runs_only_on(unsigned long arm_part) {
    enum { MAKER_AND_PART = 0x7f00fff0, ARM = 0x41000000 };
    unsigned long identity = 0;
    cpu_set_t big;
    if (getauxval(AT_HWCAP) & HWCAP_CPUID)
        __asm__ volatile("mrs %0, midr_el1" : "=r"(identity));
    return (identity & MAKER_AND_PART) == (ARM | arm_part << 4) && !lm_big_cores(&big);
}

bool lm_is_cortex_a53(void) {
    return runs_only_on(0xd03);
}

bool lm_is_cortex_a55(void) {
    return lm_has_dotprod() && runs_only_on(0xd05);
}
#endif
