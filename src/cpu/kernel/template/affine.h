/* Dequantising, a product, a sum, a clamp and quantising in one pass, each with its own rounding. */
#pragma once

#include "cpu/kernel/template/convert.h"

typedef enum term_kind { TERM_ABSENT, TERM_REAL, TERM_BYTE } term_kind;

typedef struct affine_form {
    term_kind x, factor, addend;
    lm_storage result;
} affine_form;

typedef struct vterm {
    const char *data;
    int64_t step; /* between columns of floats */
    vint exponent_and_flip;
    vfloat biased_zero, scale;
} vterm;

typedef struct vaffine {
    vterm x, factor, addend;
    vfloat low, high, reciprocal, zero;
    vencoding to;
} vaffine;

static term_kind kind_of(const lm_term *term) {
    return !term->rows.data ? TERM_ABSENT : term->encoding.storage == LM_STORE_REAL ? TERM_REAL : TERM_BYTE;
}

INLINE vterm v_term(const lm_term *term, const vfloat *scalar) {
    return (vterm){term->is_scalar ? (const char *)scalar : term->rows.data, term->is_scalar ? 0 : 4,
                   (vint)v_splat(LM_ROUNDING_BIAS) | term->encoding.flip,
                   v_splat(LM_ROUNDING_BIAS + (float)term->encoding.zero), v_splat(term->encoding.scale)};
}

/* The chain of operations is longer than a processor looks ahead, so several vectors go through it in step. */
enum { MOST_IN_STEP = REGISTERS / 4 };

#define IN_STEP(values, expression) \
    LM_UNROLL \
    for (int64_t v = 0; v < vectors; v++) \
    (values)[v] = v_in_order(expression)

INLINE vfloat stored_term(term_kind kind, const vterm *term, int64_t column, int64_t count) {
    if (kind == TERM_REAL)
        return count < LANES ? v_load_part(term->data + column * term->step, 4 * count)
                             : v_load(term->data + column * term->step);
    const vfloat part = count < LANES ? v_load_part(term->data + column, count) : (vfloat){0};
    return (vfloat)((count < LANES ? v_load_bytes(&part) : v_load_bytes(term->data + column)) ^
                    term->exponent_and_flip);
}

INLINE void term_values(term_kind kind, const vterm *term, int64_t column, int64_t count, int vectors, vfloat *value) {
    IN_STEP(value, stored_term(kind, term, column + v * LANES, count));
    if (kind == TERM_BYTE) {
        IN_STEP(value, value[v] - term->biased_zero);
        IN_STEP(value, value[v] * term->scale);
    }
}

/* A product with the reciprocal, corrected by its remainder, is the correctly rounded quotient (Brisebarre, Muller and
 * Raina, 2004), and on most processors several times faster than dividing. */
INLINE void divide_by_scale(const vaffine *how, int vectors, vfloat *value) {
#if defined(__FMA__) || defined(__aarch64__)
    vfloat estimate[MOST_IN_STEP];
    IN_STEP(estimate, value[v] * how->reciprocal);
    IN_STEP(value, v_fma(-estimate[v], how->to.scale, value[v]));
    IN_STEP(value, v_fma(value[v], how->reciprocal, estimate[v]));
#else
    IN_STEP(value, value[v] / how->to.scale);
#endif
}

/* `count` values of each vector. */
INLINE void affine_values(affine_form form, const vaffine *how, int64_t column, int64_t count, int vectors,
                          vfloat *value) {
    vfloat addend[MOST_IN_STEP];
    term_values(form.x, &how->x, column, count, vectors, value);
    if (form.factor)
        IN_STEP(value, value[v] * stored_term(TERM_REAL, &how->factor, column + v * LANES, count));
    if (form.addend) {
        term_values(form.addend, &how->addend, column, count, vectors, addend);
        IN_STEP(value, value[v] + addend[v]);
    }
    if (form.result == LM_STORE_REAL) {
        IN_STEP(value, v_clamp(value[v], how->low, how->high));
        return;
    }
    IN_STEP(value, v_limit(value[v], how->low, how->high));
    divide_by_scale(how, vectors, value);
    IN_STEP(value, value[v] + LM_ROUNDING_BIAS);
}

INLINE void affine_pair(affine_form form, const vaffine *how, char *out, int64_t column, int64_t count) {
    vpair value = {0};
    affine_values(form, how, column, lm_min(count, LANES), 1, &value.first);
    if (count > LANES)
        affine_values(form, how, column + LANES, count - LANES, 1, &value.second);
    value = (vpair){value.first + how->zero, value.second + how->zero};
    store_pair(form.result, &how->to, out + column * lm_storage_bytes(form.result), value, count);
}

/* A ragged end is covered twice, and is read before the row's results can overwrite it. */
INLINE void affine_reals(affine_form form, const vaffine *how, float *out, int64_t columns) {
    vfloat last, value[2];
    if (columns < LANES) {
        affine_values(form, how, 0, columns, 1, &last);
        v_store_part(out, last, 4 * columns);
        return;
    }
    affine_values(form, how, columns - LANES, LANES, 1, &last);
    int64_t at = 0;
    for (; at + PAIR < columns; at += PAIR) {
        affine_values(form, how, at, LANES, 2, value);
        v_store(out + at, value[0]);
        v_store(out + at + LANES, value[1]);
    }
    if (at + LANES < columns) {
        affine_values(form, how, at, LANES, 1, value);
        v_store(out + at, value[0]);
    }
    v_store(out + columns - LANES, last);
}

/* Whole vectors of bytes. */
INLINE void affine_quads(affine_form form, const vaffine *how, char *out, int64_t column, int vectors) {
    vfloat level[MOST_IN_STEP];
    affine_values(form, how, column, LANES, vectors, level);
    IN_STEP(level, (vfloat)((vint)level[v] - (vint)(LM_ROUNDING_BIAS - how->zero)));
    LM_UNROLL
    for (int64_t v = 0; v < vectors; v += 4) {
        const vbyte quad = v_saturate_quad((vint)level[v], (vint)level[v + 1], (vint)level[v + 2], (vint)level[v + 3]);
        v_store(out + column + v * LANES, (vfloat)(v_order_quad(quad) ^ how->to.flip));
    }
}

#undef IN_STEP

/* `scalars` are the factor's and the addend's. Limiting a real to the ends of the stored range changes no result. */
INLINE vaffine v_affine(const lm_affine *how, const vfloat scalars[2]) {
    const lm_encoding *to = &how->to;
    const float least = (float)-to->zero * to->scale, most = (float)(UINT8_MAX - to->zero) * to->scale;
    const bool is_real = to->storage == LM_STORE_REAL;
    return (vaffine){v_term(&how->x, NULL),
                     v_term(&how->factor, &scalars[0]),
                     v_term(&how->addend, &scalars[1]),
                     v_splat(is_real ? how->low : lm_clampf(how->low, least, most)),
                     v_splat(is_real ? how->high : lm_clampf(how->high, least, most)),
                     v_splat(is_real ? 1 : 1 / to->scale),
                     v_splat((float)to->zero),
                     v_encoding(to, 0, UINT8_MAX)};
}

INLINE void affine_rows(affine_form form, const lm_affine *given, lm_rows to, int64_t rows, int64_t columns) {
    const vfloat scalars[] = {v_splat(given->factor.is_scalar ? *(const float *)given->factor.rows.data : 0),
                              v_splat(given->addend.is_scalar ? *(const float *)given->addend.rows.data : 0)};
    vaffine how = v_affine(given, scalars);
    const int64_t quads = form.result == LM_STORE_BYTE ? columns / VECTOR * VECTOR : 0;
#define STEP(column, count) affine_pair(form, &how, to.data, quads + (column), count)
    for (; rows > 0; rows--, to.data += to.stride) {
        int64_t at = 0;
        for (; at + MOST_IN_STEP * (int64_t)LANES <= quads; at += MOST_IN_STEP * (int64_t)LANES)
            affine_quads(form, &how, to.data, at, MOST_IN_STEP);
        if (MOST_IN_STEP > 4 && at < quads)
            affine_quads(form, &how, to.data, at, 4);
        if (form.result == LM_STORE_REAL)
            affine_reals(form, &how, (float *)to.data, columns);
        else if (quads < columns)
            ACROSS_ROW(columns - quads, STEP);
        how.x.data += given->x.rows.stride;
        if (form.factor)
            how.factor.data += given->factor.rows.stride;
        if (form.addend)
            how.addend.data += given->addend.rows.stride;
    }
#undef STEP
}

/* The forms that networks use get loops of their own. */
static void affine(const lm_affine *how, lm_rows to, int64_t rows, int64_t columns) {
    const affine_form form = {kind_of(&how->x), kind_of(&how->factor), kind_of(&how->addend), how->to.storage};
#define FORM(X, FACTOR, ADDEND, RESULT) \
    if (form.x == TERM_##X && form.factor == TERM_##FACTOR && form.addend == TERM_##ADDEND && \
        form.result == LM_STORE_##RESULT) { \
        affine_rows((affine_form){TERM_##X, TERM_##FACTOR, TERM_##ADDEND, LM_STORE_##RESULT}, how, to, rows, columns); \
        return; \
    }
    FORM(BYTE, ABSENT, BYTE, BYTE)
    FORM(BYTE, REAL, ABSENT, BYTE)
    FORM(BYTE, REAL, REAL, BYTE)
    FORM(REAL, ABSENT, ABSENT, BYTE)
    FORM(REAL, ABSENT, ABSENT, CENTRED_SHORT)
    FORM(REAL, ABSENT, REAL, REAL)
    FORM(REAL, REAL, ABSENT, REAL)
    FORM(REAL, REAL, REAL, REAL)
#undef FORM
    affine_rows(form, how, to, rows, columns);
}
