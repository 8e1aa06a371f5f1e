/* From attention's scores to its weights. Unlike the softmax of lines.h, it need not round alike everywhere. */
#pragma once

#include "cpu/kernel/template/lines.h"

/* The scores at byte `at` of a row, of which `bytes` count. */
INLINE vfloat biased_scores(int biases, const lm_scores *how, char *row, int64_t index, int64_t at, int64_t bytes) {
    vfloat value = v_load(row + at);
    LM_UNROLL
    for (int i = 0; i < biases; i++) {
        const char *from = how->bias[i].data + index * how->bias[i].stride + at;
        const vfloat bias = bytes < VECTOR ? v_load_part(from, bytes) : v_load(from);
        value = i ? value + bias : v_mul_add(value, v_splat(how->scale), bias);
    }
    return value;
}

/* Adds the biases, fills the row up with minus infinity, and gives its greatest value in each lane. */
INLINE vfloat peak_of_scores(int biases, const lm_scores *how, char *row, int64_t index, int64_t last, vint is_spare) {
    vfloat peak =
        v_select(is_spare, v_splat(-INFINITY), biased_scores(biases, how, row, index, last, 4 * how->length - last));
    v_store(row + last, peak);
    _Pragma("GCC unroll 2") for (int64_t at = 0; at < last; at += VECTOR) {
        const vfloat value = biased_scores(biases, how, row, index, at, VECTOR);
        if (biases)
            v_store(row + at, value);
        peak = v_max(value, peak);
    }
    return peak;
}

INLINE vfloat exponentiate_scores(char *row, int64_t last, float peak, float slope) {
    vfloat total = {0};
    _Pragma("GCC unroll 2") for (int64_t at = 0; at <= last; at += VECTOR) {
        const vfloat weight = v_quick_exp2_plus((v_load(row + at) - peak) * slope, 0);
        v_store(row + at, weight);
        total += weight;
    }
    return total;
}

/* Rows go LANES at a time, so that they share the work of joining their lanes. */
INLINE void weigh_rows(int biases, lm_scores how, lm_rows scores, int64_t rows) {
    const int64_t last = (how.length - 1) / LANES * VECTOR;
    const vint is_spare = v_load(lane_numbers) >= (float)((how.length - 1) % LANES + 1);
    const float slope = biases ? LOG2_E : LOG2_E * how.scale;
    vfloat held[LANES] = {0};
    for (int64_t top = 0; top < rows; top += LANES, scores.data += LANES * scores.stride) {
        const int64_t count = lm_min(LANES, rows - top);
        for (int64_t r = 0; r < count; r++)
            held[r] = peak_of_scores(biases, &how, scores.data + r * scores.stride, top + r, last, is_spare);
        const vfloat peaks = line_gather(PEAK, held);
        for (int64_t r = 0; r < count; r++)
            held[r] = exponentiate_scores(scores.data + r * scores.stride, last, peaks[r], slope);
        v_store(how.shares + top, 1 / line_gather(TOTAL, held));
    }
}

static void weigh_scores(const lm_scores *how, lm_rows scores, int64_t rows) {
    if (!how->bias[0].data)
        weigh_rows(0, *how, scores, rows);
    else if (!how->bias[1].data)
        weigh_rows(1, *how, scores, rows);
    else
        weigh_rows(2, *how, scores, rows);
}

static void scale_rows(lm_rows to, lm_rows from, const float *factors, int64_t rows, int64_t columns) {
    const int64_t last = (columns - 1) / LANES * VECTOR;
    for (int64_t r = 0; r < rows; r++, to.data += to.stride, from.data += from.stride) {
        const float factor = factors[r];
        for (int64_t at = 0; at < last; at += VECTOR)
            v_store(to.data + at, v_load(from.data + at) * factor);
        v_store_part(to.data + last, v_load(from.data + last) * factor, 4 * columns - last);
    }
}
