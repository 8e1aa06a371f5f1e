/* Matrix products: a tile of sums stays in registers while rows' words are broadcast against a panel's vectors. */
#pragma once

#include "cpu/kernel/template/functions.h"
#include "cpu/kernel/template/requantise.h"

#ifndef TILE_SUMS
#define TILE_SUMS (REGISTERS * 3 / 4)
#endif
#ifndef UNROLLED_WORDS
#define UNROLLED_WORDS 4
#endif
#ifndef LEAST_WORDS /* that are multiplied at a time */
#define LEAST_WORDS 1
#endif

#ifndef PANEL_VECTORS
#define PANEL_VECTORS (REGISTERS > 16 ? 4 : 2)
#define MAX_VECTORS (REGISTERS > 16 ? 4 : 3)
#endif
#ifndef COLUMN_WORDS
#define COLUMN_WORDS(gemm) ((int64_t)(gemm)->taps * (gemm)->words)
#endif
#ifndef MULTIPLY_REALS
#define MULTIPLY_REALS v_accumulate
#endif
#ifndef WORDS_A_STEP
#define WORDS_A_STEP 1
#define MOST_AHEAD (LM_CACHE_LINE / UNROLLED_WORDS)
#endif

enum { MAX_TILE_ROWS = 8 }; /* each row takes a general register */

#define GEMM_KERNEL(storage, macs, function) \
    { \
        .name = ISA_NAME, .operand = (storage), .panel_vectors = PANEL_VECTORS, .max_vectors = MAX_VECTORS, \
        .tile_rows = TILE_SUMS / PANEL_VECTORS, .macs_per_cycle = (macs), .run = (function), \
        .turn_bytes = 4 * LEAST_WORDS, .word_multiple = LEAST_WORDS, .takes_swish = ENDS_WITH_SWISH \
    }

typedef struct gemm_panel {
    vbounds bounds;
    bool is_usual; /* sums end as whole vectors of bytes, with no bounds but a byte's own */
    const char *weights, *initial;
    const float *scale, *bias; /* NULL unless integer sums end here, and unless they end as reals */
    const int32_t *excess;     /* of the next row */
    lm_rows addend;            /* likewise */
    int64_t missing;           /* columns, of the last vector */
    int64_t words;             /* of all taps */
    /* Copies, which stores through a character pointer leave in place. */
    const int64_t *first_tap, *last_tap;
    int64_t run_bytes, out_stride;
    vfloat low, high;
    bool is_swish;
    /* The next panel's weights are fetched a little during each tile: `ahead_step` bytes at each step. */
    const char *ahead, *ahead_end;
    int64_t ahead_step;
} gemm_panel;

/* The step for a tile of that many `steps`, after which `ahead` stands at their end. */
INLINE int64_t next_ahead_step(gemm_panel *panel, int64_t steps) {
    const int64_t step = panel->ahead < panel->ahead_end ? panel->ahead_step : 0;
    panel->ahead += step * steps;
    return step;
}

#ifdef HAS_OWN_STREAM
/* Adds a full tile's products for as many of the words from `at` to `end` as it likes, and says where it stopped. */
INLINE int64_t gemm_stream(lm_storage operand, vfloat sum[MAX_TILE_ROWS][MAX_VECTORS], const char *const *row,
                           int64_t at, int64_t end, const char **weights);
#endif

#ifdef HAS_OWN_PRODUCTS
/* Adds the products of `count` words, from byte `at` of each row. */
INLINE void gemm_words(lm_storage operand, int rows, int vectors, int count, vfloat sum[MAX_TILE_ROWS][MAX_VECTORS],
                       const char *const *row, int64_t at, const char *weights);
/* To the order in which those take their sums, or back. */
INLINE void gemm_reorder(int rows, int vectors, vfloat sum[MAX_TILE_ROWS][MAX_VECTORS]);
#else
INLINE vfloat multiply_add(lm_storage operand, vfloat sum, vfloat a, vfloat b) {
#ifdef HAS_DOT_BYTES
    if (operand == LM_STORE_BYTE)
        return (vfloat)v_dot_bytes((vint)sum, (vint)a, (vint)b);
#endif
    return operand == LM_STORE_REAL ? MULTIPLY_REALS(sum, a, b) : (vfloat)v_dot_shorts((vint)sum, (vint)a, (vint)b);
}

INLINE void gemm_word(lm_storage operand, int rows, int vectors, vfloat sum[MAX_TILE_ROWS][MAX_VECTORS],
                      const char *const *row, int64_t at, const char *weights) {
    vfloat weight[MAX_VECTORS];
    LM_UNROLL
    for (int v = 0; v < vectors; v++)
        weight[v] = v_load(weights + (int64_t)v * VECTOR);
    LM_UNROLL
    for (int r = 0; r < rows; r++) {
        const vfloat word = v_broadcast(row[r] + at);
        LM_UNROLL
        for (int v = 0; v < vectors; v++)
            sum[r][v] = multiply_add(operand, sum[r][v], word, weight[v]);
    }
}

INLINE void gemm_words(lm_storage operand, int rows, int vectors, int count, vfloat sum[MAX_TILE_ROWS][MAX_VECTORS],
                       const char *const *row, int64_t at, const char *weights) {
    LM_UNROLL
    for (int64_t k = 0; k < count; k++)
        gemm_word(operand, rows, vectors, sum, row, at + 4 * k, weights + k * vectors * VECTOR);
}

#define gemm_reorder(rows, vectors, sum) ((void)0)
#endif

INLINE void store_tile(bool is_real, bool is_swish, int rows, int vectors, const gemm_panel *panel,
                       vfloat sum[MAX_TILE_ROWS][MAX_VECTORS], lm_rows out) {
    const vfloat low = panel->low, high = panel->high;
    const int64_t last_bytes = VECTOR - 4 * panel->missing;
    vfloat last[MAX_TILE_ROWS];
    LM_UNROLL
    for (int r = 0; r < rows; r++) {
        LM_UNROLL
        for (int v = 0; v < vectors; v++) {
            const vfloat value = is_real ? v_end_reals(is_swish, sum[r][v], low, high) : sum[r][v];
            char *to = out.data + r * out.stride + (int64_t)v * VECTOR;
            if (HAS_MASKS && v == vectors - 1)
                v_store_part(to, value, last_bytes);
            else
                v_store(v < vectors - 1 || last_bytes == VECTOR ? to : (char *)&last[r], value);
        }
    }
    for (int r = 0; !HAS_MASKS && r < rows && last_bytes < VECTOR; r++)
        copy_short(out.data + r * out.stride + (vectors - 1) * (int64_t)VECTOR, &last[r], last_bytes);
}

INLINE void store_tile_as_reals(int rows, int vectors, const gemm_panel *panel, vfloat sum[MAX_TILE_ROWS][MAX_VECTORS],
                                lm_rows out) {
    if (ENDS_WITH_SWISH && panel->is_swish)
        store_tile(true, true, rows, vectors, panel, sum, out);
    else
        store_tile(true, false, rows, vectors, panel, sum, out);
}

INLINE void store_tile_as_bytes(int rows, int vectors, const vbounds bounds, int64_t missing, const float *scale,
                                vfloat sum[MAX_TILE_ROWS][MAX_VECTORS], lm_rows out) {
    const int together = QUAD / vectors;
    LM_UNROLL
    for (int top = 0; top < rows; top += together, out.data += together * out.stride) {
        const int count = rows - top < together ? rows - top : together;
        vint value[QUAD];
        LM_UNROLL
        for (int i = 0; i < QUAD; i++)
            value[i] = i < count * vectors ? v_requantise(&bounds, (vint)sum[top + i / vectors][i % vectors],
                                                          v_load(scale + (int64_t)(i % vectors) * LANES))
                                           : value[0];
        store_quad(&bounds, value, count, vectors, missing, out);
    }
}

INLINE void take_excess(int rows, int vectors, gemm_panel *panel, vfloat sum[MAX_TILE_ROWS][MAX_VECTORS]) {
    if (__builtin_expect(!panel->excess, 1))
        return;
    LM_UNROLL
    for (int r = 0; r < rows; r++) {
        LM_UNROLL
        for (int v = 0; v < vectors; v++)
            sum[r][v] = (vfloat)((vuint)sum[r][v] - (vuint)v_broadcast(panel->excess + r));
    }
    panel->excess += rows;
}

INLINE void scale_to_reals(int rows, int vectors, const gemm_panel *panel, vfloat sum[MAX_TILE_ROWS][MAX_VECTORS]) {
    LM_UNROLL
    for (int64_t v = 0; v < vectors; v++) {
        const vfloat scale = v_load(panel->scale + v * LANES), bias = v_load(panel->bias + v * LANES);
        LM_UNROLL
        for (int r = 0; r < rows; r++)
            sum[r][v] = v_from_int((vint)sum[r][v]) * scale + bias;
    }
}

INLINE void add_addend(int rows, int vectors, gemm_panel *panel, vfloat sum[MAX_TILE_ROWS][MAX_VECTORS]) {
    if (__builtin_expect(!panel->addend.data, 1))
        return;
    LM_UNROLL
    for (int r = 0; r < rows; r++, panel->addend.data += panel->addend.stride) {
        LM_UNROLL
        for (int v = 0; v < vectors; v++)
            sum[r][v] += v_load(panel->addend.data + (int64_t)v * VECTOR);
    }
}

#ifdef HAS_OWN_SUMS
INLINE void gemm_sums(lm_storage operand, int rows, int vectors, gemm_panel *panel, const char *const *first_row,
                      vfloat sum[MAX_TILE_ROWS][MAX_VECTORS]);
#else
INLINE void gemm_sums(lm_storage operand, int rows, int vectors, gemm_panel *panel, const char *const *first_row,
                      vfloat sum[MAX_TILE_ROWS][MAX_VECTORS]) {
    const char *row[MAX_TILE_ROWS], *weights = panel->weights, *ahead = panel->ahead;
    const int64_t word_bytes = (int64_t)vectors * VECTOR,
                  ahead_step = UNROLLED_WORDS * next_ahead_step(panel, panel->words);
    LM_UNROLL
    for (int r = 0; r < rows + rows % LEAST_WORDS; r++) { /* kernels that pair words pair rows too */
        row[r] = first_row[r < rows ? r : r - 1];
        LM_UNROLL
        for (int v = 0; v < vectors; v++)
            sum[r][v] = v_load(panel->initial + (int64_t)v * VECTOR);
    }
    if (operand != LM_STORE_REAL)
        take_excess(rows, vectors, panel, sum);
    gemm_reorder(rows, vectors, sum);
#ifdef __aarch64__
    LM_UNROLL
    for (int r = 0; r < rows; r++)
        __asm__("" : "+r"(row[r])); /* or gcc fetches some from the stack in the loop */
#endif
    const int64_t *tap = panel->first_tap, *last_tap = panel->last_tap, run_bytes = panel->run_bytes;
    do {
        int64_t at = *tap;
        const int64_t end = at + run_bytes;
        if (run_bytes < 4)
            __builtin_unreachable();
#ifdef HAS_OWN_STREAM
        if (rows * vectors == TILE_SUMS && vectors == PANEL_VECTORS)
            at = gemm_stream(operand, sum, row, at, end, &weights);
#endif
        for (; at < end - 4 * (int64_t)(UNROLLED_WORDS - 1); at += 4 * (int64_t)UNROLLED_WORDS, ahead += ahead_step) {
            if (vectors > 1) /* or the loads set the pace already */
                __builtin_prefetch(ahead, 0, 2);
            gemm_words(operand, rows, vectors, UNROLLED_WORDS, sum, row, at, weights);
            weights += UNROLLED_WORDS * word_bytes;
        }
        for (; UNROLLED_WORDS > LEAST_WORDS && at < end;
             at += 4 * (int64_t)LEAST_WORDS, weights += LEAST_WORDS * word_bytes)
            gemm_words(operand, rows, vectors, LEAST_WORDS, sum, row, at, weights);
    } while (tap++ < last_tap);
    gemm_reorder(rows, vectors, sum);
}
#endif

INLINE void gemm_tile(lm_storage operand, int rows, int vectors, gemm_panel *panel, const char *const *row, char *out) {
    vfloat sum[MAX_TILE_ROWS][MAX_VECTORS];
    gemm_sums(operand, rows, vectors, panel, row, sum);
    const lm_rows to = {out, panel->out_stride};
    if (operand == LM_STORE_REAL) {
        add_addend(rows, vectors, panel, sum);
        store_tile_as_reals(rows, vectors, panel, sum, to);
    } else if (operand == LM_STORE_BYTE && __builtin_expect(panel->is_usual, 1)) {
        const vbounds plain = {.biased_zero = panel->bounds.biased_zero, .is_plain = true};
        store_tile_as_bytes(rows, vectors, plain, 0, panel->scale, sum, to);
    } else if (operand == LM_STORE_BYTE && panel->bias) {
        scale_to_reals(rows, vectors, panel, sum);
        store_tile_as_reals(rows, vectors, panel, sum, to);
    } else if (panel->scale) {
        store_tile_as_bytes(rows, vectors, panel->bounds, panel->missing, panel->scale, sum, to);
    } else {
        store_tile(false, false, rows, vectors, panel, sum, to);
    }
}

INLINE void gemm_rows(lm_storage operand, int vectors, gemm_panel *panel, const char *const *row, int rows, char *out) {
    const int most = TILE_SUMS / vectors < MAX_TILE_ROWS ? TILE_SUMS / vectors : MAX_TILE_ROWS;
    while (rows) {
        /* A thin tile waits on its own sums, so the last two share their rows evenly. */
        const int height = rows <= most ? rows : rows < 2 * most ? (rows + 1) / 2 : most;
#define TILE_OF(count) \
    if ((count) <= most && height == (count)) \
    gemm_tile(operand, count, vectors, panel, row, out)
        TILE_OF(8);
        TILE_OF(7);
        TILE_OF(6);
        TILE_OF(5);
        TILE_OF(4);
        TILE_OF(3);
        TILE_OF(2);
        TILE_OF(1);
#undef TILE_OF
        row += height;
        rows -= height;
        out += height * panel->out_stride;
    }
}

INLINE void gemm_panels(lm_storage operand, const lm_gemm *gemm, const char *const *row, int rows) {
    static const vfloat zeros[MAX_VECTORS];
    const lm_gemm_kernel shape = {.panel_vectors = PANEL_VECTORS, .max_vectors = MAX_VECTORS};
    const int64_t words = (int64_t)gemm->taps * gemm->words, column_bytes = 4 * COLUMN_WORDS(gemm);
    const int tiles = (rows + TILE_SUMS / PANEL_VECTORS - 1) / (TILE_SUMS / PANEL_VECTORS);
    const float *scale = operand == LM_STORE_REAL ? NULL : gemm->finish.scale;
    gemm_panel panel;
    panel.first_tap = gemm->tap;
    panel.last_tap = gemm->tap + gemm->taps - 1;
    panel.run_bytes = 4 * (int64_t)gemm->words;
    panel.out_stride = gemm->out.stride;
    panel.low = v_splat(gemm->finish.low);
    panel.high = v_splat(gemm->finish.high);
    panel.is_swish = gemm->finish.is_swish;
    panel.words = words;
    panel.ahead_step = lm_clamp(WORDS_A_STEP * PANEL_VECTORS * VECTOR / tiles + 1, 4, MOST_AHEAD);
    const bool to_bytes = scale && gemm->finish.to.storage == LM_STORE_BYTE;
    panel.bounds = to_bytes ? v_bounds(&gemm->finish) : (vbounds){0};
    lm_upcoming *upcoming = gemm->upcoming;
    panel.ahead = upcoming ? upcoming->next : NULL;
    panel.ahead_end = upcoming ? upcoming->end : NULL;
    if (upcoming)
        panel.ahead_step = lm_min(MOST_AHEAD, WORDS_A_STEP * LM_CACHE_LINE / 2);
    for (int64_t column = 0; column < gemm->columns;) {
        const int width = lm_panel_columns(&shape, LANES, (int)(gemm->columns - column));
        panel.weights = gemm->weights + column * column_bytes;
        panel.initial = gemm->initial ? (const char *)gemm->initial + 4 * column : (const char *)zeros;
        panel.scale = scale ? scale + column : NULL;
        panel.bias = scale && !to_bytes ? gemm->finish.bias + column : NULL;
        panel.excess = gemm->excess;
        panel.addend = (lm_rows){gemm->addend.data ? gemm->addend.data + 4 * column : NULL, gemm->addend.stride};
        panel.missing = lm_max(0, column + width - gemm->columns);
        panel.is_usual = panel.bounds.is_plain && !panel.missing;
        if (!upcoming) {
            panel.ahead = panel.weights + width * column_bytes;
            panel.ahead_end = panel.ahead + width * column_bytes;
        }
        char *out = gemm->out.data + (to_bytes ? 1 : 4) * column;
        if (width == LANES)
            gemm_rows(operand, 1, &panel, row, rows, out);
        else if (width == 2 * LANES)
            gemm_rows(operand, 2, &panel, row, rows, out);
        else if (MAX_VECTORS > 2 && width == 3 * LANES)
            gemm_rows(operand, 3, &panel, row, rows, out);
        else if (MAX_VECTORS > 3)
            gemm_rows(operand, MAX_VECTORS, &panel, row, rows, out);
        column += width;
    }
    if (upcoming)
        upcoming->next = panel.ahead;
}

static inline void gemm_float(const lm_gemm *gemm, const char *const *row, int rows) {
    gemm_panels(LM_STORE_REAL, gemm, row, rows);
}

static inline void gemm_short(const lm_gemm *gemm, const char *const *row, int rows) {
    gemm_panels(LM_STORE_CENTRED_SHORT, gemm, row, rows);
}

#ifdef HAS_DOT_BYTES
static inline void gemm_byte(const lm_gemm *gemm, const char *const *row, int rows) {
    gemm_panels(LM_STORE_BYTE, gemm, row, rows);
}
#endif
