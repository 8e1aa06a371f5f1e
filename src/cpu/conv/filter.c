/* A layer's constants, one output channel at a time. */
#include <math.h>
#include <stdlib.h>

#include "cpu/conv/conv.h"
#include "graph/rounding.h"

enum { SPLIT_SAMPLES = 16 };

static int quant_index(const lm_conv_problem *problem, int64_t channel) {
    return problem->node->input[1]->quant.count > 1 ? (int)channel : 0;
}

static int32_t zero_as_unsigned(const lm_conv_problem *problem, int64_t channel, int *flip) {
    const lm_tensor *weights = problem->node->input[1];
    *flip = weights->type == LAMINA_INT8 ? 0x80 : 0;
    return weights->quant.zero[quant_index(problem, channel)] + *flip;
}

/* Inlined, so that a step of 1 is seen. */
static inline __attribute__((always_inline)) void read_run(const lm_conv_problem *problem, int64_t channel, int64_t at,
                                                           int64_t step, int64_t count, float *restrict to) {
    const lm_tensor *weights = problem->node->input[1];
    if (weights->type == LAMINA_FLOAT32) {
        const float *values = (const float *)weights->data + at;
        for (int64_t i = 0; i < count; i++)
            to[i] = values[i * step];
    } else if (problem->arithmetic == LM_CONV_FLOAT) {
        for (int64_t i = 0; i < count; i++)
            to[i] = lm_tensor_real(weights, at + i * step);
    } else {
        int flip;
        const int32_t zero = zero_as_unsigned(problem, channel, &flip);
        const uint8_t *bytes = (const uint8_t *)weights->data + at;
        for (int64_t i = 0; i < count; i++)
            to[i] = (float)((bytes[i * step] ^ flip) - zero);
    }
}

static int64_t filter_start(const lm_conv_problem *problem, int64_t channel) {
    return problem->weight_first + channel / problem->out_channels * problem->weight_group +
           channel % problem->out_channels * problem->weight_out;
}

/* Whether a filter's taps lie in order, that many elements apart. */
static bool has_taps_apart(const lm_conv_problem *problem, int64_t step) {
    return (problem->x.kernel == 1 || problem->x.weight_stride == step) &&
           (problem->y.kernel == 1 || problem->y.weight_stride == problem->x.kernel * step);
}

static bool is_by_tap(const lm_conv_problem *problem) {
    return (problem->in_channels == 1 || problem->weight_in == 1) && has_taps_apart(problem, problem->in_channels);
}

static bool is_by_channel(const lm_conv_problem *problem) {
    return problem->weight_in == problem->y.kernel * problem->x.kernel && has_taps_apart(problem, 1);
}

void lm_conv_read_filter(const lm_conv_problem *problem, int64_t channel, float *filter) {
    enum { PIECE = 2048 };
    const int64_t first = filter_start(problem, channel), taps = problem->y.kernel * problem->x.kernel,
                  inputs = problem->in_channels;
    if (is_by_tap(problem)) {
        read_run(problem, channel, first, 1, taps * inputs, filter);
    } else if (is_by_channel(problem) && taps <= PIECE / 4) {
        float piece[PIECE];
        for (int64_t done = 0, count; done < inputs; done += count) {
            count = lm_min(inputs - done, PIECE / taps / 4 * 4);
            read_run(problem, channel, first + done * taps, 1, count * taps, piece);
            lm_copy_plane((lm_plane){(char *)(filter + done), 4 * inputs, 4}, (lm_plane){(char *)piece, 4, 4 * taps},
                          taps, count, 4);
        }
    } else {
        for (int64_t y = 0; y < problem->y.kernel; y++)
            for (int64_t x = 0; x < problem->x.kernel; x++, filter += inputs)
                read_run(problem, channel, first + y * problem->y.weight_stride + x * problem->x.weight_stride,
                         problem->weight_in, inputs, filter);
    }
}

/* Of an output channel's integer weights, less their zero point. The least and the greatest take in 0. */
typedef struct filter_totals {
    int64_t sum, positive, least, greatest;
} filter_totals;

static inline __attribute__((always_inline)) void
add_to_totals(filter_totals *totals, const uint8_t *bytes, int64_t step, int64_t count, uint8_t flip, int32_t zero) {
    enum { PIECE = 256 }; /* whose sums fit 16 bits */
    const uint8_t centre = (uint8_t)lm_clamp(zero, 0, UINT8_MAX);
    uint8_t least = UINT8_MAX, greatest = 0;
    for (int64_t first = 0; first < count; first += PIECE) {
        const int64_t end = lm_min(first + PIECE, count);
        uint16_t sum = 0, raised = 0;
        for (int64_t i = first; i < end; i++) {
            const uint8_t value = bytes[i * step] ^ flip;
            sum = (uint16_t)(sum + value);
            raised = (uint16_t)(raised + (value > centre ? value : centre));
            least = value < least ? value : least;
            greatest = value > greatest ? value : greatest;
        }
        totals->sum += sum - (end - first) * zero;
        totals->positive += raised - (end - first) * lm_min(zero, UINT8_MAX);
    }
    totals->least = lm_min(totals->least, least - zero);
    totals->greatest = lm_max(totals->greatest, greatest - zero);
}

static filter_totals totals_of(const lm_conv_problem *problem, int64_t channel) {
    const uint8_t *bytes = (const uint8_t *)problem->node->input[1]->data + filter_start(problem, channel);
    filter_totals totals = {0};
    int flip;
    const int32_t zero = zero_as_unsigned(problem, channel, &flip);
    if (is_by_tap(problem) || is_by_channel(problem))
        add_to_totals(&totals, bytes, 1, lm_conv_depth(problem), (uint8_t)flip, zero);
    else
        for (int64_t y = 0; y < problem->y.kernel; y++)
            for (int64_t x = 0; x < problem->x.kernel; x++)
                add_to_totals(&totals, bytes + y * problem->y.weight_stride + x * problem->x.weight_stride,
                              problem->weight_in, problem->in_channels, (uint8_t)flip, zero);
    return totals;
}

float lm_conv_weight_scale(const lm_conv_problem *problem, int64_t channel) {
    return problem->node->input[1]->quant.scale[quant_index(problem, channel)];
}

static bool has_integer_bias(const lm_conv_problem *problem) {
    const lm_tensor *bias = lm_input(problem->node, 2);
    return bias && problem->arithmetic == LM_CONV_INTEGER &&
           (problem->node->output[0]->quant.count || !lm_type_is_float(bias->type));
}

/* Quantisers give a dead channel tiny weights and a bias at the end of int32. Its output is one value whatever the sum,
 * so a bias that leaves room for the sum will do if it gives that value too. */
static int64_t bias_with_room(const lm_conv_problem *problem, int64_t channel, int64_t bias) {
    const int64_t reach = lm_conv_depth(problem) * UINT8_MAX * UINT8_MAX, room = INT32_MAX - reach;
    const lm_tensor *output = problem->node->output[0];
    if (llabs(bias) <= room || room <= reach || !output->quant.count)
        return bias;
    const float scale = lm_sum_scale(problem->node->input[0]->quant.scale[0], lm_conv_weight_scale(problem, channel),
                                     output->quant.scale[0]);
    const int32_t zero = lm_encoding_of(output).zero, sign = bias < 0 ? -1 : 1;
    const int32_t farthest = lm_requantize((float)(bias + sign * reach), scale, zero, 0, UINT8_MAX);
    return lm_requantize((float)(sign * (room - reach)), scale, zero, 0, UINT8_MAX) == farthest ? sign * room : bias;
}

int64_t lm_conv_integer_bias(const lm_conv_problem *problem, int64_t channel) {
    const lm_tensor *bias = lm_input(problem->node, 2);
    if (!has_integer_bias(problem))
        return 0;
    const float sum_scale = problem->node->input[0]->quant.scale[0] * lm_conv_weight_scale(problem, channel);
    const int64_t exact = lm_integer_bias(bias, channel % lm_tensor_count(bias), sum_scale);
    return lm_clamp(bias_with_room(problem, channel, exact), -(INT64_C(1) << 40), INT64_C(1) << 40);
}

float lm_conv_float_bias(const lm_conv_problem *problem, int64_t channel) {
    const lm_tensor *bias = lm_input(problem->node, 2);
    return bias && !has_integer_bias(problem) ? lm_tensor_real(bias, channel % lm_tensor_count(bias)) : 0;
}

/* Runs of four that one 16-bit sum of a split product could not hold. */
static int64_t count_overflows(const float *filter, int64_t depth) {
    int64_t count = 0;
    for (const float *w = filter; w + 4 <= filter + depth; w += 4)
        count += fabsf(w[0]) + fabsf(w[1]) + fabsf(w[2]) + fabsf(w[3]) + fabsf(w[0] + w[1] + w[2] + w[3]) >
                 2 * LM_SPLIT_WEIGHT_SUM;
    return count;
}

lamina_status lm_conv_bounds_of(const lm_conv_problem *problem, lm_arena *arena, lm_conv_bounds *bounds) {
    const lm_encoding input = lm_encoding_of(problem->node->input[0]),
                      output = lm_encoding_of(problem->node->output[0]);
    /* A hybrid layer's zero point could be anywhere. */
    const int64_t below = problem->arithmetic == LM_CONV_HYBRID ? UINT8_MAX : input.zero,
                  above = UINT8_MAX - input.zero;
    *bounds = (lm_conv_bounds){0};
    LM_NEW(arena, bounds->weight_sum, problem->groups * problem->out_channels);
    for (int64_t channel = 0; channel < problem->groups * problem->out_channels; channel++) {
        const filter_totals totals = totals_of(problem, channel);
        const int64_t positive = totals.positive, negative = positive - totals.sum;
        const int64_t high = positive * above + negative * below, low = -(positive * below + negative * above);
        const int64_t bias = lm_conv_integer_bias(problem, channel), biased = lm_max(high + bias, -(low + bias));
        const float scale = lm_sum_scale(input.scale, lm_conv_weight_scale(problem, channel), output.scale);
        bounds->weight_sum[channel] = (int32_t)totals.sum;
        bounds->least_weight = lm_min(bounds->least_weight, totals.least);
        bounds->greatest_weight = lm_max(bounds->greatest_weight, totals.greatest);
        bounds->sum = lm_max(bounds->sum, lm_max(high, -low));
        bounds->biased_sum = lm_max(bounds->biased_sum, biased);
        bounds->steps = isfinite(scale) ? fmax(bounds->steps, fabs((double)biased * scale)) : INFINITY;
    }
    return LAMINA_OK;
}

lamina_status lm_conv_split_share(const lm_conv_problem *problem, lm_arena *scratch, double *share) {
    const int64_t depth = lm_conv_depth(problem), samples = lm_min(problem->out_channels, SPLIT_SAMPLES);
    float *filter;
    LM_NEW(scratch, filter, depth);
    *share = 0;
    for (int64_t i = 0; i < samples; i++) {
        lm_conv_read_filter(problem, i * problem->groups * problem->out_channels / samples, filter);
        *share += (double)count_overflows(filter, depth) / (double)(depth * samples);
    }
    return LAMINA_OK;
}
