/* Products of floats rounded to bfloat16, two to a word: Cooper Lake, Zen 4 and later. */
#define ISA_NAME "avx512bf16"
#define MULTIPLY_REALS(sum, a, b) ((vfloat)_mm512_dpbf16_ps(sum, (__m512bh)(a), (__m512bh)(b)))

#include "cpu/kernel/avx512/primitives.h"
#include "cpu/kernel/levels.h"
#include "cpu/kernel/template/gemm.h"

static int64_t halved_words(int64_t words) {
    return (words + 1) / 2;
}

/* Goes across the rows first, as they may be short. */
static void round_rows(lm_gemm *gemm, const char **row, int rows, lm_rows to) {
    enum { GROUP = 16 };
    const int64_t run = 4 * (int64_t)gemm->words, taps = gemm->taps;
    for (int top = 0; top < rows; top += GROUP) {
        const int end = (int)lm_min(top + GROUP, rows);
        for (int64_t t = 0; t < taps; t++)
            for (int64_t at = 0; at < run; at += 2 * (int64_t)VECTOR) {
                const int64_t from = gemm->tap[t] + at, bytes = lm_min(run - at, 2 * (int64_t)VECTOR);
                const int64_t written = bytes / 2 + (t == taps - 1 && at + bytes == run ? taps * run / 2 % 4 : 0);
                char *out = to.data + top * to.stride + (t * run + at) / 2;
                for (int r = top; r < end; r++, out += to.stride) {
                    const vfloat first = v_load_masked(row[r] + from, lm_min(bytes, VECTOR));
                    const vfloat second = v_load_masked(row[r] + from + VECTOR, bytes - VECTOR);
                    v_store_masked(out, (vfloat)_mm512_cvtne2ps_pbh(second, first), lm_min(written, VECTOR));
                    if (written > VECTOR)
                        memset(out + VECTOR, 0, 2);
                }
            }
    }
    for (int r = 0; r < rows; r++)
        row[r] = to.data + r * to.stride;
}

static void multiply_rounded(const lm_gemm *gemm, const char *const *row, int rows) {
    const int64_t tap = 0;
    lm_gemm joined = *gemm;
    joined.tap = &tap;
    joined.taps = 1;
    joined.words = (int)halved_words((int64_t)gemm->taps * gemm->words);
    gemm_float(&joined, row, rows);
}

void lm_add_avx512bf16(lm_kernels *kernels) {
    kernels->rounded_float = (lm_gemm_kernel)GEMM_KERNEL(LM_STORE_REAL, 28, multiply_rounded);
    kernels->rounded_float.prepare = round_rows;
    kernels->rounded_float.prepared_words = halved_words;
}
