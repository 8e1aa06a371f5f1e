#include <pthread.h>
#include <string.h>

#include "cpu/kernel/features.h"
#include "cpu/kernel/levels.h"

static const struct {
    const char *name;
    bool (*is_available)(void); /* NULL: always */
    const lm_kernels *whole;
    void (*amend)(lm_kernels *kernels);
} levels[] = {
    {"portable", NULL, .whole = &lm_kernels_portable},
#if defined(__x86_64__)
    {"avx2", lm_has_avx2, .whole = &lm_kernels_avx2},
    {"avxvnni", lm_has_avxvnni, .amend = lm_add_avxvnni},
    {"avx512", lm_has_avx512, .whole = &lm_kernels_avx512, .amend = lm_add_avx512_narrow},
    {"avx512vbmi", lm_has_avx512vbmi, .amend = lm_add_avx512vbmi},
    {"avx512bf16", lm_has_avx512bf16, .amend = lm_add_avx512bf16},
    {"zen5", lm_has_zen5, .amend = lm_add_zen5},
    {"amx", lm_has_amx, .amend = lm_add_amx},
#elif defined(__aarch64__)
    {"neon", NULL, .amend = lm_add_neon},
    {"cortex-a53", lm_is_cortex_a53, .amend = lm_add_cortex_a53},
    {"dotprod", lm_has_dotprod, .amend = lm_add_dotprod},
    {"cortex-a55", lm_is_cortex_a55, .amend = lm_add_cortex_a55},
    {"i8mm", lm_has_i8mm, .amend = lm_add_i8mm},
#endif
};

/* The best table up to each level. A level is looked at only when wanted, as asking for tiles changes the process. */
static const lm_kernels *best_up_to(int top) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static lm_kernels best[LM_COUNT(levels)];
    static int known;
    pthread_mutex_lock(&lock);
    for (; known <= top; known++) {
        const bool is_available = !levels[known].is_available || levels[known].is_available();
        best[known] = is_available && levels[known].whole ? *levels[known].whole : best[known - 1];
        if (is_available && levels[known].amend) {
            levels[known].amend(&best[known]);
            best[known].name = levels[known].name;
        }
    }
    pthread_mutex_unlock(&lock);
    return &best[top];
}

const char *lm_isa_name(int index) {
    return index < LM_COUNT(levels) ? levels[index].name : NULL;
}

lamina_status lm_kernels_select(const char *cap, const lm_kernels **kernels) {
    for (int i = 0; i < LM_COUNT(levels); i++)
        if (cap ? strcmp(cap, levels[i].name) == 0 : i == LM_COUNT(levels) - 1) {
            *kernels = best_up_to(i);
            return LAMINA_OK;
        }
    lm_error_set("unknown instruction set '%s'; choose from reference", cap);
    for (int i = 0; i < LM_COUNT(levels); i++)
        lm_error_append(", %s", levels[i].name);
    return LAMINA_ERROR_ARGUMENT;
}
