#include <string.h>

#include "cpu/kernel/kernels.h"

extern const lm_kernels lm_kernels_portable;

static bool always(void) {
    return true;
}

#if defined(__x86_64__)
extern const lm_kernels lm_kernels_avx2;

static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi");
}
#endif

static const struct {
    const lm_kernels *kernels;
    bool (*is_available)(void);
} levels[] = {
    {&lm_kernels_portable, always},
#if defined(__x86_64__)
    {&lm_kernels_avx2, has_avx2},
#endif
};

const char *lm_isa_name(int index) {
    return index < LM_COUNT(levels) ? levels[index].kernels->name : NULL;
}

lamina_status lm_kernels_select(const char *cap, const lm_kernels **kernels) {
    for (int i = 0; i < LM_COUNT(levels); i++) {
        if (levels[i].is_available())
            *kernels = levels[i].kernels;
        if (cap && strcmp(cap, lm_isa_name(i)) == 0)
            return LAMINA_OK;
    }
    if (!cap)
        return LAMINA_OK;
    lm_error_set("unknown instruction set '%s'; choose from reference", cap);
    for (int i = 0; i < LM_COUNT(levels); i++)
        lm_error_append(", %s", lm_isa_name(i));
    return LAMINA_ERROR_ARGUMENT;
}
