/* Functions of whole lines of floats. A group of LM_LINE_GROUP values is either a stretch of one line or the same place
 * in that many lines. Its size, the order of sums and every rounding are the same for all instruction sets. */
#pragma once

#include "cpu/kernel/template/functions.h"

enum { GROUP_VECTORS = LM_LINE_GROUP / LANES };

static const float lane_numbers[LM_LINE_GROUP] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

typedef struct vgroup {
    vfloat part[GROUP_VECTORS];
} vgroup;

#define EACH_PART(v) \
    LM_UNROLL \
    for (int64_t v = 0; v < GROUP_VECTORS; v++)

typedef struct line_walk {
    lm_line_function how;
    bool is_row;
    lm_rows to, from;
    int count; /* of rows */
} line_walk;

/* The first three find a greatest term, the next five a sum, and the last three nothing. */
typedef enum line_pass {
    PEAK,
    SIGNED_PEAK,
    FIRST_MATCH,
    TOTAL,
    SQUARES,
    TIES,
    LESSER_EXPONENTIALS,
    EXPONENTIALS,
    SHARES,
    LOG_SHARES,
    AFFINE
} line_pass;

/* For x up to 0, with the same roundings everywhere. */
INLINE vfloat v_exp2_exactly(vfloat x) {
    const vfloat bias = v_splat(LM_ROUNDING_BIAS + 127);
    x = v_max(v_splat(-127), x);
    const vfloat rounded = x + bias, fraction = x - (rounded - bias);
    vfloat sum = v_splat(exp2_fit[0]);
    LM_UNROLL
    for (int i = 1; i < LM_COUNT(exp2_fit); i++)
        sum = v_fma(sum, fraction, v_splat(exp2_fit[i]));
    return sum * (vfloat)((vuint)rounded << 23);
}

INLINE vfloat line_join(line_pass pass, vfloat held, vfloat term) {
    if (pass == SIGNED_PEAK) /* keeps a NaN */
        return (vfloat)((vint)v_max(term, held) | v_is_nan(term));
    return pass < TOTAL ? v_max(term, held) : held + term;
}

INLINE vfloat line_parameter(const line_walk *line, const float *values, int64_t at) {
    return line->is_row ? v_load(values + at) : v_splat(values[at]);
}

/* Of the elements `x`, of which the first is number `at` in its line. `a` and `b` come from earlier passes. */
INLINE vfloat line_term(line_pass pass, const line_walk *line, vfloat x, int64_t at, vfloat place, vfloat a, vfloat b) {
    const lm_line_function *how = &line->how;
    switch (pass) {
    case SIGNED_PEAK: return x * how->alpha;
    case FIRST_MATCH: return v_select((x * how->alpha == a) | v_is_nan(x), -place, v_splat(-INFINITY));
    case SQUARES: return (x - a) * (x - a);
    case TIES: return v_from_int(-(x == a));
    case LESSER_EXPONENTIALS: return v_select(x == a, (vfloat){0}, v_exp2_exactly((x - a) * (how->alpha * LOG2_E)));
    case EXPONENTIALS: return v_exp2_exactly((x - a) * (how->alpha * LOG2_E));
    case SHARES: return x * a;
    case LOG_SHARES: return (x - a) * how->alpha - b;
    case AFFINE: return (x - a) * b * line_parameter(line, how->scale, at) + line_parameter(line, how->bias, at);
    default: return x;
    }
}

INLINE vgroup line_load(const line_walk *line, lm_rows rows, int64_t at) {
    vgroup group;
    EACH_PART(v) group.part[v] = v_load(rows.data + at * (line->is_row ? 4 : rows.stride) + v * VECTOR);
    return group;
}

/* Places before `fresh` have been counted already. */
INLINE void line_visit(line_pass pass, const line_walk *line, vgroup x, int64_t at, int64_t fresh, vgroup a, vgroup b,
                       vgroup *held) {
    EACH_PART(v) {
        const vfloat place = (float)at + (line->is_row ? v_load(lane_numbers + v * LANES) : (vfloat){0});
        vfloat term = line_term(pass, line, x.part[v], line->is_row ? at + v * LANES : at, place, a.part[v], b.part[v]);
        if (pass >= EXPONENTIALS)
            v_store(line->to.data + at * (line->is_row ? 4 : line->to.stride) + v * VECTOR, term);
        if (pass >= TOTAL && fresh)
            term = v_select(place < (float)fresh, (vfloat){0}, term);
        held->part[v] = line_join(pass, held->part[v], term);
    }
}

INLINE vgroup line_walk_along(line_pass pass, const line_walk *line, vgroup a, vgroup b) {
    const lm_rows from = pass == SHARES ? line->to : line->from;
    const int64_t length = line->how.length, step = line->is_row ? LM_LINE_GROUP : 1, last_at = length - step;
    const vgroup last = line_load(line, from, last_at); /* before it is overwritten */
    vgroup held;
    EACH_PART(v) held.part[v] = v_splat(pass < TOTAL ? -INFINITY : 0);
    int64_t at = 0;
    for (; at < last_at; at += step)
        line_visit(pass, line, line_load(line, from, at), at, 0, a, b, &held);
    line_visit(pass, line, last, last_at, line->is_row ? at : 0, a, b, &held);
    return held;
}

/* Joins the lanes that are `half` apart: those of `a` where a lane's number lacks that bit, and else those of `b`. */
#define OWN(i, half) ((i) & (half) ? LANES + (i) : (i))
#define OTHER(i, half) ((i) & (half) ? LANES + (i) - (half) : (i) + (half))
#define FOUR(F, i, half) F(i, half), F((i) + 1, half), F((i) + 2, half), F((i) + 3, half)
#if LANES == 16
#define EVERY(F, half) FOUR(F, 0, half), FOUR(F, 4, half), FOUR(F, 8, half), FOUR(F, 12, half)
#elif LANES == 8
#define EVERY(F, half) FOUR(F, 0, half), FOUR(F, 4, half)
#else
#define EVERY(F, half) FOUR(F, 0, half)
#endif
#define FOLD(half) \
    LM_UNROLL \
    for (int r = 0; r < (half); r++) \
    row[r] = line_join(pass, __builtin_shufflevector(row[r], row[r + (half)], EVERY(OWN, half)), \
                       __builtin_shufflevector(row[r], row[r + (half)], EVERY(OTHER, half)))

/* Lane r of the result joins the lanes of `rows[r]`, by halves. */
INLINE vfloat line_gather(line_pass pass, const vfloat *rows) {
    vfloat row[LANES];
    LM_UNROLL
    for (int r = 0; r < LANES; r++)
        row[r] = rows[r];
#if LANES > 8
    FOLD(8);
#endif
#if LANES > 4
    FOLD(4);
#endif
    FOLD(2);
    FOLD(1);
    return row[0];
}
#undef FOLD
#undef EVERY
#undef FOUR
#undef OTHER
#undef OWN

/* One pass over a group of lines. `a`, `b` and the result have a value for each line. */
INLINE vgroup line_sweep(line_pass pass, const line_walk *lines, vgroup a, vgroup b) {
    if (!lines->is_row)
        return line_walk_along(pass, lines, a, b);
    float each_a[LM_LINE_GROUP], each_b[LM_LINE_GROUP];
    vfloat rows[LM_LINE_GROUP];
    memcpy(each_a, &a, sizeof a);
    memcpy(each_b, &b, sizeof b);
    line_walk line = *lines;
    for (int r = 0; r < lines->count; r++, line.to.data += line.to.stride, line.from.data += line.from.stride) {
        EACH_PART(v) {
            a.part[v] = v_splat(each_a[r]);
            b.part[v] = v_splat(each_b[r]);
        }
        vgroup held = line_walk_along(pass, &line, a, b);
        LM_UNROLL
        for (int half = GROUP_VECTORS / 2; half; half /= 2)
            for (int v = 0; v < half; v++)
                held.part[v] = line_join(pass, held.part[v], held.part[v + half]);
        rows[r] = held.part[0];
    }
    for (int r = lines->count; r < LM_LINE_GROUP; r++)
        rows[r] = (vfloat){0};
    EACH_PART(v) a.part[v] = line_gather(pass, rows + v * LANES);
    return a;
}

INLINE void line_give(const line_walk *line, vgroup result, float factor) {
    EACH_PART(v) result.part[v] *= factor;
    if (!line->is_row || (line->to.stride == 4 && line->count == LM_LINE_GROUP))
        memcpy(line->to.data, &result, sizeof result);
    else
        for (int64_t r = 0; r < line->count; r++)
            memcpy(line->to.data + r * line->to.stride, (const char *)&result + 4 * r, 4);
}

INLINE void line_apply(const line_walk *line) {
    const float alpha = line->how.alpha, length = (float)line->how.length;
    vgroup a = {0}, b = {0};
    switch (line->how.op) {
    case LM_LINE_SUM: line_give(line, line_sweep(TOTAL, line, a, b), alpha); break;
    case LM_LINE_EXTREME:
    case LM_LINE_EXTREME_PLACE:
        a = line_sweep(SIGNED_PEAK, line, a, b);
        if (line->how.op == LM_LINE_EXTREME)
            line_give(line, a, alpha);
        else
            line_give(line, line_sweep(FIRST_MATCH, line, a, b), -1);
        break;
    case LM_LINE_SOFTMAX:
        a = line_sweep(EXPONENTIALS, line, line_sweep(PEAK, line, a, b), b);
        EACH_PART(v) a.part[v] = 1 / a.part[v];
        line_sweep(SHARES, line, a, b);
        break;
    case LM_LINE_LOG_SOFTMAX:
        a = line_sweep(PEAK, line, a, b);
        b = line_sweep(LESSER_EXPONENTIALS, line, a, b); /* summed apart from the peak's 1, which would swallow them */
        const vgroup ties = line_sweep(TIES, line, a, b);
        EACH_PART(v) b.part[v] = v_log1p(b.part[v] + (ties.part[v] - 1));
        line_sweep(LOG_SHARES, line, a, b);
        break;
    case LM_LINE_NORMALISE:
        a = line_sweep(TOTAL, line, a, b);
        EACH_PART(v) a.part[v] /= length;
        b = line_sweep(SQUARES, line, a, b);
        EACH_PART(v) b.part[v] = 1 / v_sqrt(b.part[v] / length + alpha);
        line_sweep(AFFINE, line, a, b);
        break;
    }
}

static void along_rows(const lm_line_function *how, lm_rows to, lm_rows from, int64_t rows) {
    for (line_walk line = {*how, true, to, from, 0}; rows > 0; rows -= line.count) {
        line.count = (int)lm_min(rows, LM_LINE_GROUP);
        for (int64_t r = 0; r < LM_LINE_GROUP && from.stride > 4 * how->length; r++) /* gaps hide the next rows */
            __builtin_prefetch(line.from.data + (LM_LINE_GROUP + r) * from.stride);
        if (how->op == LM_LINE_SOFTMAX && how->length == LM_LINE_GROUP) /* YOLO's box distributions */
            line_apply(&(line_walk){
                {LM_LINE_SOFTMAX, LM_LINE_GROUP, how->alpha, NULL, NULL}, true, line.to, line.from, line.count});
        else
            line_apply(&line);
        line.to.data += line.count * to.stride;
        line.from.data += line.count * from.stride;
    }
}

static void down_columns(const lm_line_function *how, lm_rows to, lm_rows from, int64_t columns) {
    for (line_walk line = {*how, false, to, from, 0}; columns > 0; columns -= LM_LINE_GROUP) {
        line_apply(&line);
        line.to.data += sizeof(vgroup);
        line.from.data += sizeof(vgroup);
    }
}

static void greatest_bytes(uint8_t flip, uint8_t *peaks, uint8_t *places, lm_rows from, int64_t rows, int64_t columns) {
    for (int64_t at = 0; at < columns; at += VECTOR) {
        const int64_t bytes = columns - at;
        vbyte peak = {0}, place = {0}, number = {0};
        const char *next = from.data + at;
        for (int64_t r = 0; r < rows; r++, number += 1, next += from.stride) {
            const vbyte value = (vbyte)(bytes < VECTOR ? v_load_part(next, bytes) : v_load(next)) ^ flip;
            const vbyte greatest = v_clamp_bytes(value, peak, ~(vbyte){0});
            place = (vbyte)v_select((vint)(greatest == peak), (vfloat)place, (vfloat)number);
            peak = greatest;
        }
        v_store(peaks + at, (vfloat)peak);
        v_store(places + at, (vfloat)place);
    }
}

#undef EACH_PART
