/* Exact byte products on vpmaddubsw, whose 16-bit sums would saturate on whole bytes.
 *
 * Both operands are split into a main part and a remainder. Main activations are clipped to the 128 values around the
 * zero point, and main weights so that no four which meet can overflow (LM_SPLIT_WEIGHT_SUM). Eight products then need
 * only one widening, which makes them half again as fast as on int16. In real networks a few values in a hundred have a
 * remainder, and those are multiplied one by one. Any input gives the exact sum; only the speed varies. */
#pragma once

#include <immintrin.h>

#include "cpu/kernel/template/vector.h"

enum {
    SPLIT_PANEL_VECTORS = 2,
    SPLIT_MAX_VECTORS = 3,
    SPLIT_TILE_SUMS = 10,
    SPLIT_MAX_ROWS = 5,
    MASK_WORDS = 64,
    STREAMS = 4
};

/* How far the bytes of one word lie outside the main part, on one side. */
typedef struct excess {
    int32_t bytes, word, row_at;
} excess;

/* A product's rows, side by side. */
typedef struct split_rows {
    const char *whole;
    char *main;
    int64_t stride, count;
    uint8_t least, greatest; /* of the activations that need no remainder */
    excess *above, *above_end, *below, *below_end;
} split_rows;

INLINE __m256i load(const void *from) {
    return _mm256_loadu_si256(from);
}

static const char *gather_rows(const lm_gemm *gemm, const char *const *row, const split_rows *rows, char *gathered) {
    bool in_place = gemm->taps == 1;
    for (int64_t r = 1; r < rows->count && in_place; r++)
        in_place = row[r] == row[0] + r * rows->stride;
    if (in_place)
        return row[0] + gemm->tap[0];
    const int64_t run = 4 * (int64_t)gemm->words, taps = gemm->taps, *tap = gemm->tap;
    char *to = gathered;
    for (int64_t r = 0; r < rows->count; r++)
        for (int64_t t = 0; t < taps; t++, to += run) {
            const char *from = row[r] + tap[t];
            for (int64_t at = 0; at < run; at += VECTOR)
                v_store(to + at, v_load(from + at));
        }
    return gathered;
}

/* Also sets a bit for each word that lies wholly in the main part. */
static void clip_rows(const split_rows *rows, uint8_t *is_plain) {
    const __m256i least = _mm256_set1_epi8((char)rows->least), span = _mm256_set1_epi8(INT8_MAX);
    const char *whole = rows->whole;
    char *main = rows->main;
    for (int64_t i = 0, end = lm_ceil_div(rows->count * rows->stride, VECTOR); i < end; i++) {
        const __m256i bytes = load(whole + i * VECTOR), clipped = _mm256_min_epu8(_mm256_subs_epu8(bytes, least), span);
        v_store(main + i * VECTOR, (vfloat)clipped);
        is_plain[i] = (uint8_t)_mm256_movemask_ps((__m256)_mm256_cmpeq_epi32(_mm256_add_epi8(clipped, least), bytes));
    }
}

/* Weights stay in memory operands, which cost no slot of their own. */
INLINE vint dot_eight(vint sum, vfloat first, vfloat second, const char *weights, int64_t word_bytes, __m256i ones) {
    vint low, high;
    __asm__("vpmaddubsw %5, %3, %1\n\tvpmaddubsw %6, %4, %2\n\tvpaddw %2, %1, %1\n\t"
            "vpmaddwd %7, %1, %1\n\tvpaddd %1, %0, %0"
            : "+x"(sum), "=&x"(low), "=&x"(high)
            : "x"(first), "x"(second), "m"(*(const __m256i *)weights), "m"(*(const __m256i *)(weights + word_bytes)),
              "x"(ones));
    return sum;
}

typedef struct split_panel {
    const char *weights, *ahead, *ahead_end;
    int64_t stride, out_stride;
    vint initial[SPLIT_MAX_VECTORS];
} split_panel;

INLINE void split_tile(int rows, int vectors, split_panel *panel, const char *main, char *out) {
    const __m256i ones = _mm256_set1_epi16(1);
    const int64_t stride = panel->stride, word_bytes = (int64_t)vectors * VECTOR;
    const char *weights = panel->weights, *ahead = panel->ahead, *end = main + stride;
    const int64_t ahead_step = ahead < panel->ahead_end ? LM_CACHE_LINE : 0;
    vint sum[SPLIT_MAX_ROWS][SPLIT_MAX_VECTORS];
    LM_UNROLL
    for (int r = 0; r < rows; r++) {
        LM_UNROLL
        for (int v = 0; v < vectors; v++)
            sum[r][v] = panel->initial[v];
    }
    do {
        __builtin_prefetch(ahead, 0, 2);
        LM_UNROLL
        for (int r = 0; r < rows; r++) {
            const vfloat first = v_broadcast(main + r * stride), second = v_broadcast(main + r * stride + 4);
            LM_UNROLL
            for (int v = 0; v < vectors; v++)
                sum[r][v] = dot_eight(sum[r][v], first, second, weights + (int64_t)v * VECTOR, word_bytes, ones);
        }
        ahead += ahead_step;
        weights += 2 * word_bytes;
    } while ((main += 8) < end);
    panel->ahead = ahead;
    const int64_t out_stride = panel->out_stride;
    LM_UNROLL
    for (int r = 0; r < rows; r++) {
        LM_UNROLL
        for (int v = 0; v < vectors; v++)
            v_store(out + r * out_stride + (int64_t)v * VECTOR, (vfloat)sum[r][v]);
    }
}

INLINE void split_tiles(int vectors, split_panel *panel, const char *main, int64_t rows, char *out) {
    const int most = (int)lm_min(SPLIT_TILE_SUMS / vectors, SPLIT_MAX_ROWS);
    for (; rows >= most; rows -= most, main += most * panel->stride, out += most * panel->out_stride)
        split_tile(most, vectors, panel, main, out);
    for (; rows >= 2; rows -= 2, main += 2 * panel->stride, out += 2 * panel->out_stride)
        split_tile(2, vectors, panel, main, out);
    if (rows)
        split_tile(1, vectors, panel, main, out);
}

INLINE void add_products(char *sums, __m256i activations, __m256i weights, __m256i sign) {
    const __m256i products = _mm256_madd_epi16(_mm256_maddubs_epi16(activations, weights), sign);
    v_store(sums, (vfloat)_mm256_add_epi32(products, load(sums)));
}

static void add_weight_remainders(const lm_gemm *gemm, const split_rows *rows) {
    const int64_t stride = rows->stride, out_stride = gemm->out.stride, count = rows->count;
    for (const lm_remainder *next = gemm->split.remainders; next < gemm->split.remainders_end; next++) {
        const __m256i weights = load(next->weights);
        const char *word = rows->whole + 4 * (int64_t)next->word;
        char *sums = gemm->out.data + 4 * (int64_t)next->column;
        _Pragma("GCC unroll 4") for (int64_t r = 0; r < count; r++, word += stride, sums += out_stride)
            add_products(sums, (__m256i)v_broadcast(word), weights, _mm256_set1_epi16(1));
    }
}

static void list_excesses(split_rows *rows, const uint8_t *is_plain, int64_t out_stride) {
    const __m128i least = _mm_set1_epi8((char)rows->least), greatest = _mm_set1_epi8((char)rows->greatest);
    const int64_t words = rows->stride / 4, total = rows->count * words;
    const double rows_per_word = 1.0 / (double)words;
    const char *whole = rows->whole;
    excess *above = rows->above, *below = rows->below;
    for (int64_t first = 0; first < total; first += MASK_WORDS) {
        uint64_t plain;
        memcpy(&plain, is_plain + first / 8, sizeof plain);
        if (total - first < MASK_WORDS)
            plain |= ~UINT64_C(0) << (total - first);
        for (uint64_t left = ~plain; left; left &= left - 1) {
            const int64_t index = first + __builtin_ctzll(left), row = (int64_t)(((double)index + 0.5) * rows_per_word);
            const __m128i bytes = _mm_loadu_si32(whole + 4 * index);
            const int32_t over = _mm_cvtsi128_si32(_mm_subs_epu8(bytes, greatest));
            const int32_t under = _mm_cvtsi128_si32(_mm_subs_epu8(least, bytes) & _mm_cvtsi32_si128(-1));
            *above = (excess){over, (int32_t)(index - row * words), (int32_t)(row * out_stride)};
            *below = (excess){under, (int32_t)(index - row * words), (int32_t)(row * out_stride)};
            above += over != 0;
            below += under != 0;
        }
    }
    memset(above, 0, STREAMS * sizeof *above);
    memset(below, 0, STREAMS * sizeof *below);
    rows->above_end = above;
    rows->below_end = below;
}

/* Neighbours in the list share a row, and each would wait for the last one's store. So its quarters are walked
 * together, and their entries are read ahead of the stores, which a guarded processor does not let loads overtake. */
INLINE void add_excesses(int vectors, const char *weights, const excess *list, const excess *end, int16_t sign,
                         char *out) {
    const int64_t quarter = (end - list + STREAMS - 1) / STREAMS;
    const __m256i signs = _mm256_set1_epi16(sign);
    for (const excess *next = list; next < list + quarter; next++) {
        __m256i activations[STREAMS];
        int64_t word[STREAMS], row_at[STREAMS];
        LM_UNROLL
        for (int64_t i = 0; i < STREAMS; i++) {
            activations[i] = _mm256_set1_epi32(next[i * quarter].bytes);
            word[i] = (int64_t)next[i * quarter].word * vectors * VECTOR;
            row_at[i] = next[i * quarter].row_at;
        }
        LM_UNROLL
        for (int i = 0; i < STREAMS; i++) {
            LM_UNROLL
            for (int64_t at = 0; at < (int64_t)vectors * VECTOR; at += VECTOR)
                add_products(out + row_at[i] + at, activations[i], load(weights + word[i] + at), signs);
        }
    }
}

/* The activations' remainders are added while the panel is in the first cache. */
INLINE void multiply_panel(int vectors, const lm_gemm *gemm, const split_rows *rows, int64_t column) {
    const int64_t bytes = (int64_t)vectors * LANES * rows->stride;
    const char *weights = gemm->weights + column * rows->stride;
    split_panel panel = {weights, weights + bytes, weights + 2 * bytes, rows->stride, gemm->out.stride, {{0}}};
    LM_UNROLL
    for (int64_t v = 0; v < vectors; v++)
        panel.initial[v] = (vint)((vuint)v_load((const int32_t *)gemm->initial + column + v * LANES) +
                                  (vuint)v_load(gemm->split.main_sums + column + v * LANES) * rows->least);
    char *out = gemm->out.data + 4 * column;
    split_tiles(vectors, &panel, rows->main, rows->count, out);
    add_excesses(vectors, weights, rows->above, rows->above_end, 1, out);
    add_excesses(vectors, weights, rows->below, rows->below_end, -1, out);
}

static __attribute__((noinline)) void multiply_panels(const lm_gemm *gemm, const split_rows *rows) {
    const lm_gemm_kernel shape = {.panel_vectors = SPLIT_PANEL_VECTORS, .max_vectors = SPLIT_MAX_VECTORS};
    for (int column = 0, width; column < gemm->columns; column += width) {
        width = lm_panel_columns(&shape, LANES, gemm->columns - column);
        if (width == LANES)
            multiply_panel(1, gemm, rows, column);
        else if (width == 2 * LANES)
            multiply_panel(2, gemm, rows, column);
        else
            multiply_panel(3, gemm, rows, column);
    }
}

static void gemm_split(const lm_gemm *gemm, const char *const *row, int count) {
    const int64_t stride = 4 * (int64_t)gemm->taps * gemm->words, part = lm_split_part_bytes(count * stride);
    const uint8_t least = (uint8_t)lm_clamp(gemm->split.zero - 64, 0, 128);
    char *scratch = gemm->split.scratch;
    uint8_t *is_plain = (uint8_t *)scratch + 2 * part;
    split_rows rows = {.main = scratch,
                       .stride = stride,
                       .count = count,
                       .least = least,
                       .greatest = least + INT8_MAX,
                       .above = (excess *)(scratch + 3 * part),
                       .below = (excess *)(scratch + 6 * part)};
    rows.whole = gather_rows(gemm, row, &rows, scratch + part);
    clip_rows(&rows, is_plain);
    list_excesses(&rows, is_plain, gemm->out.stride);
    multiply_panels(gemm, &rows);
    add_weight_remainders(gemm, &rows);
}
