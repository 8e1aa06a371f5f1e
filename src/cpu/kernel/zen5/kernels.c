/* Paired products, for cores whose two adders work beside two multipliers: Zen 5.
 *
 * a1 b1 + a2 b2 = (a1 + b2)(a2 + b1) - a1 a2 - b1 b2 (Winograd, 1968), where the last two terms belong to a row and to
 * a column alone. Two words thus cost two additions and one multiplication, and a third word, multiplied as usual,
 * keeps all four units busy: three words in the time of two. Floats are first scaled by powers of two to about 1, so
 * that neither side of a sum drowns the other. Shorts must leave room for their sums. */
#define ISA_NAME "zen5"
#define HAS_OWN_SUMS
#define PANEL_VECTORS 3
#define MAX_VECTORS 3
#define TILE_SUMS 18
#define COLUMN_WORDS(gemm) lm_paired_words((int64_t)(gemm)->taps *(gemm)->words)
#define WORDS_A_STEP 3
#define MOST_AHEAD (3 * (int64_t)LM_CACHE_LINE)

#include "cpu/kernel/avx512/primitives.h"
#include "cpu/kernel/levels.h"
#include "cpu/kernel/template/gemm.h"

/* One statement, or the compiler gathers the additions first and runs out of registers. */
INLINE vfloat add_three(lm_storage operand, vfloat sum, const vfloat a[3], vfloat b1, vfloat b2, vfloat b3) {
#ifdef EMULATED
    if (operand == LM_STORE_REAL)
        return v_fma(a[2], b3, v_fma(a[0] + b2, a[1] + b1, sum));
    const vint paired = v_dot_shorts((vint)sum, (vint)((vshort)a[0] + (vshort)b2), (vint)((vshort)a[1] + (vshort)b1));
    return (vfloat)v_dot_shorts(paired, (vint)a[2], (vint)b3);
#else
    vfloat left, right;
#define ADD_THREE(add, multiply_add) \
    __asm__ volatile(add " %7, %3, %1\n\t" add " %6, %4, %2\n\t" multiply_add " %8, %5, %0\n\t" multiply_add \
                         " %2, %1, %0" \
                     : "+v"(sum), "=&v"(left), "=&v"(right) \
                     : "v"(a[0]), "v"(a[1]), "v"(a[2]), "v"(b1), "v"(b2), "v"(b3))
    if (operand == LM_STORE_REAL)
        ADD_THREE("vaddps", "vfmadd231ps");
    else
        ADD_THREE("vpaddw", "vpdpwssd");
    return sum;
#endif
}

INLINE void gemm_sums(lm_storage operand, int rows, int vectors, gemm_panel *panel, const char *const *first_row,
                      vfloat sum[MAX_TILE_ROWS][MAX_VECTORS]) {
    const int64_t third = 4 * lm_paired_third(panel->words), word_bytes = (int64_t)vectors * VECTOR;
    const int64_t weight_third = third / 4 * word_bytes, ahead_step = next_ahead_step(panel, third / 4);
    const char *row[MAX_TILE_ROWS], *weights = panel->weights, *terms = weights + 3 * weight_third;
    const char *ahead = panel->ahead - ahead_step * (third / 4);
    LM_UNROLL
    for (int r = 0; r < rows; r++) {
        row[r] = first_row[r];
        const vfloat term = v_broadcast(row[r] + 3 * third);
        LM_UNROLL
        for (int v = 0; v < vectors; v++) {
            const vfloat other = v_load(terms + (int64_t)v * VECTOR);
            sum[r][v] = operand == LM_STORE_REAL ? term + other : (vfloat)((vuint)term + (vuint)other);
        }
    }
    int64_t at = 0;
    do {
        vfloat b[3][MAX_VECTORS];
        __builtin_prefetch(ahead, 0, 2);
        if (ahead_step > LM_CACHE_LINE) {
            __builtin_prefetch(ahead + LM_CACHE_LINE, 0, 2);
            __builtin_prefetch(ahead + 2 * (int64_t)LM_CACHE_LINE, 0, 2);
        }
        LM_UNROLL
        for (int i = 0; i < 3 * vectors; i++)
            b[i / vectors][i % vectors] =
                v_load(weights + i / vectors * weight_third + (int64_t)(i % vectors) * VECTOR);
        int64_t second = at + third, last = at + 2 * third;
        __asm__("" : "+r"(second), "+r"(last)); /* three offsets, where the compiler would keep three pointers a row */
        LM_UNROLL
        for (int r = 0; r < rows; r++) {
            const vfloat a[] = {v_broadcast(row[r] + at), v_broadcast(row[r] + second), v_broadcast(row[r] + last)};
            LM_UNROLL
            for (int v = 0; v < vectors; v++)
                sum[r][v] = add_three(operand, sum[r][v], a, b[0][v], b[1][v], b[2][v]);
        }
        weights += word_bytes;
        ahead += ahead_step;
    } while ((at += 4) < third);
    LM_UNROLL
    for (int v = 0; v < vectors; v++) {
        const vfloat scale = v_load(terms + word_bytes + (int64_t)v * VECTOR);
        const vfloat initial = v_load(panel->initial + (int64_t)v * VECTOR);
        LM_UNROLL
        for (int r = 0; r < rows; r++)
            sum[r][v] = operand == LM_STORE_REAL
                            ? v_fma(sum[r][v] * v_broadcast(row[r] + 3 * third + 4), scale, initial)
                            : (vfloat)((vuint)sum[r][v] + (vuint)initial);
    }
}

/* A row that could not be scaled, multiplied word by word. Its addend must have outlasted the first attempt. */
static void multiply_unpaired(const lm_gemm *gemm, const float *row, int index) {
    char *out = gemm->out.data + index * gemm->out.stride;
    const lm_gemm_kernel shape = {.panel_vectors = PANEL_VECTORS, .max_vectors = MAX_VECTORS};
    const int64_t words = (int64_t)gemm->taps * gemm->words, all = lm_paired_words(words);
    for (int64_t first = 0, width; first < gemm->columns; first += width) {
        width = lm_panel_columns(&shape, LANES, (int)(gemm->columns - first));
        for (int64_t column = first; column < first + width; column += LANES) {
            const float *weights = (const float *)gemm->weights + first * all + column - first;
            const vfloat scale = v_load(weights + (all - 1) * width);
            vfloat sum = gemm->initial ? v_load((const float *)gemm->initial + column) : (vfloat){0};
            for (int64_t k = 0; k < words; k++)
                sum = v_fma(v_splat(row[k]), v_load(weights + k * width) * scale, sum);
            if (gemm->addend.data)
                sum += v_load(gemm->addend.data + index * gemm->addend.stride + 4 * column);
            v_store_part(out + 4 * column,
                         v_end_reals(gemm->finish.is_swish, sum, v_splat(gemm->finish.low), v_splat(gemm->finish.high)),
                         4 * lm_min(gemm->columns - column, LANES));
        }
    }
}

static void paired_float(const lm_gemm *gemm, const char *const *row, int rows) {
    gemm_panels(LM_STORE_REAL, gemm, row, rows);
    for (int r = 0; gemm->has_unpaired_rows && r < rows; r++)
        if (isnan(((const float *)row[r])[lm_paired_words((int64_t)gemm->taps * gemm->words) - 1]))
            multiply_unpaired(gemm, (const float *)row[r], r);
}

/* ---- Readying rows, a few at a time ---- */

enum { GROUP = 8, MOST_ROWS = 64, CACHED_BYTES = 16 << 10 };

typedef enum fold { FOLD_GREATEST, FOLD_FLOAT_SUM, FOLD_INTEGER_SUM } fold;

INLINE vfloat fold_two(fold op, vfloat a, vfloat b) {
    return op == FOLD_GREATEST    ? (vfloat)_mm512_max_epi32((__m512i)a, (__m512i)b)
           : op == FOLD_FLOAT_SUM ? a + b
                                  : (vfloat)((vuint)a + (vuint)b);
}

/* Lane i of the result folds all of vector i. */
INLINE vfloat fold_each(fold op, vfloat value[GROUP]) {
    LM_UNROLL
    for (int count = GROUP; count; count /= 2) {
        LM_UNROLL
        for (int i = 0; i < count; i += 2) {
            const vfloat a = value[i], b = value[i + (count > 1)];
            value[i / 2] = fold_two(op, v_even_lanes(a, b), v_odd_lanes(a, b));
        }
    }
    return value[0];
}

/* Folds the magnitudes of each row's first `bytes`, or their products with those that follow. */
INLINE vfloat fold_rows(fold op, const char *const row[GROUP], int64_t bytes) {
    vfloat folded[GROUP];
    LM_UNROLL
    for (int r = 0; r < GROUP; r++)
        folded[r] = (vfloat){0};
    for (int64_t at = 0; at < bytes; at += VECTOR) {
        const __mmask64 part = first_bytes(lm_min(bytes - at, VECTOR));
        int64_t other = at + bytes;
        __asm__("" : "+r"(other));
        LM_UNROLL
        for (int r = 0; r < GROUP; r++) {
            const vfloat a = (vfloat)_mm512_maskz_loadu_epi8(part, row[r] + at);
            const vfloat b = op == FOLD_GREATEST ? a : (vfloat)_mm512_maskz_loadu_epi8(part, row[r] + other);
            folded[r] = op == FOLD_GREATEST    ? fold_two(op, folded[r], (vfloat)((vint)a & INT32_MAX))
                        : op == FOLD_FLOAT_SUM ? v_fma(a, b, folded[r])
                                               : (vfloat)v_dot_shorts((vint)folded[r], (vint)a, (vint)b);
        }
    }
    return fold_each(op, folded);
}

/* A short group repeats its last row. */
INLINE vfloat fold_group(fold op, const char *const *row, int count, int64_t bytes) {
    const char *group[GROUP];
    LM_UNROLL
    for (int r = 0; r < GROUP; r++)
        group[r] = row[count >= GROUP ? r : lm_min(r, count - 1)];
    return fold_rows(op, group, bytes);
}

/* The factors that bring each row's greatest magnitude to between 2 and 4, and those that undo that: a NaN where it
 * cannot be done. */
INLINE void find_scales(lm_gemm *gemm, const char *const *row, int rows, int64_t bytes, float *scale, float *undo) {
    enum { EXPONENT = 0x7f800000, GREATEST = (127 + 100) << 23 };
    vint any_unpaired = {0};
    for (int r = 0; r < rows; r += GROUP) {
        const vint exponent = (vint)fold_group(FOLD_GREATEST, row + r, rows - r, bytes) & EXPONENT;
        const vint is_unpaired = exponent > (gemm->has_unpaired_weights ? -1 : GREATEST);
        const vfloat factor = v_select(is_unpaired | (exponent == 0), v_splat(1), (vfloat)(EXPONENT - exponent));
        const vfloat inverse = v_select(is_unpaired, v_splat(NAN), (vfloat)exponent * 0.5f);
        memcpy(scale + r, &factor, GROUP * sizeof *scale);
        memcpy(undo + r, &inverse, GROUP * sizeof *undo);
        any_unpaired |= is_unpaired;
    }
    gemm->has_unpaired_rows |= _mm512_test_epi32_mask((__m512i)any_unpaired, (__m512i)any_unpaired) != 0;
}

/* Writes whole vectors, the last of them filled up with zeros. Goes across the rows first, as they may be short. */
INLINE void copy_rows(lm_rows to, const char *const *row, int rows, int64_t skip, int64_t bytes, const float *scale) {
    for (int64_t at = 0; at < bytes; at += VECTOR) {
        const __mmask64 part = first_bytes(lm_min(bytes - at, VECTOR));
        char *out = to.data + at;
        _Pragma("GCC unroll 4") for (int r = 0; r < rows; r++, out += to.stride) {
            const vfloat value = (vfloat)_mm512_maskz_loadu_epi8(part, row[r] + (skip + at));
            if (scale)
                v_store(out, value * v_broadcast(scale + r));
            else
                _mm512_mask_storeu_epi8(out, part, (__m512i)value);
        }
    }
}

/* Each stage takes all the rows, since one group's stages would only wait for each other. */
INLINE void pair_some(lm_storage operand, lm_gemm *gemm, const char **row, int rows, lm_rows to) {
    const int64_t words = (int64_t)gemm->taps * gemm->words, third = 4 * lm_paired_third(words),
                  run = 4 * (int64_t)gemm->words;
    const bool is_real = operand == LM_STORE_REAL;
    if (gemm->taps > 1 || gemm->tap[0] || (!is_real && row[0] != to.data)) {
        for (int64_t t = 0; t < gemm->taps; t++)
            copy_rows((lm_rows){to.data + t * run, to.stride}, row, rows, gemm->tap[t], run, NULL);
        for (int r = 0; r < rows; r++)
            row[r] = to.data + r * to.stride;
    }
    float scale[MOST_ROWS], undo[MOST_ROWS], term[MOST_ROWS];
    if (is_real) { /* products of values that are not yet scaled might leave the range of floats */
        find_scales(gemm, row, rows, 4 * words, scale, undo);
        copy_rows(to, row, rows, 0, 4 * words, scale);
        for (int r = 0; r < rows; r++)
            row[r] = to.data + r * to.stride;
    }
    for (int r = 0; r < rows; r += GROUP) {
        const vfloat sums = fold_group(is_real ? FOLD_FLOAT_SUM : FOLD_INTEGER_SUM, row + r, rows - r, third);
        const vfloat negated = is_real ? -sums : (vfloat)(0 - (vuint)sums);
        memcpy(term + r, &negated, GROUP * sizeof *term);
    }
    for (int r = 0; r < rows; r++, to.data += to.stride) {
        if (is_real) {
            memset(to.data + 4 * words, 0, 8);
            memcpy(to.data + 3 * third + 4, undo + r, 4);
        }
        memcpy(to.data + 3 * third, term + r, 4);
    }
}

INLINE void pair_rows(lm_storage operand, lm_gemm *gemm, const char **row, int rows, lm_rows to) {
    const int most = GROUP * (int)lm_clamp(CACHED_BYTES / GROUP / to.stride, 1, MOST_ROWS / GROUP);
    for (int top = 0; top < rows; top += most)
        pair_some(operand, gemm, row + top, (int)lm_min(rows - top, most),
                  (lm_rows){to.data + top * to.stride, to.stride});
}

static void pair_floats(lm_gemm *gemm, const char **row, int rows, lm_rows to) {
    pair_rows(LM_STORE_REAL, gemm, row, rows, to);
}

static void pair_shorts(lm_gemm *gemm, const char **row, int rows, lm_rows to) {
    pair_rows(LM_STORE_CENTRED_SHORT, gemm, row, rows, to);
}

/* The rates are 42 and 84 on a core of its own. While the core's other thread is busy, the extra instructions make
 * these kernels slower than plain ones, so the rates given lie between, and only deep, wide layers are paired. */
void lm_add_zen5(lm_kernels *kernels) {
    kernels->paired_float = (lm_gemm_kernel)GEMM_KERNEL(LM_STORE_REAL, 34, paired_float);
    kernels->paired_float.prepare = pair_floats;
    kernels->paired_short = (lm_gemm_kernel)GEMM_KERNEL(LM_STORE_CENTRED_SHORT, 72, gemm_short);
    kernels->paired_short.prepare = pair_shorts;
    kernels->paired_float.prepared_words = kernels->paired_short.prepared_words = lm_paired_words;
}
