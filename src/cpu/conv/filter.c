/* A layer's constants, one output channel at a time. */
#include <math.h>
#include <stdlib.h>

#include "cpu/conv/conv.h"
#include "graph/rounding.h"

static int quant_index(const lm_conv_problem *problem, int64_t channel) {
    return problem->node->input[1]->quant.count > 1 ? (int)channel : 0;
}

static void read_run(const lm_conv_problem *problem, int64_t channel, int64_t at, float *to) {
    const lm_tensor *weights = problem->node->input[1];
    const int64_t count = problem->in_channels, step = problem->weight_in;
    if (weights->type == LAMINA_FLOAT32) {
        for (int64_t i = 0; i < count; i++)
            to[i] = ((const float *)weights->data)[at + i * step];
    } else if (problem->arithmetic == LM_CONV_FLOAT) {
        for (int64_t i = 0; i < count; i++)
            to[i] = lm_tensor_real(weights, at + i * step);
    } else {
        const int flip = weights->type == LAMINA_INT8 ? 0x80 : 0;
        const float zero = (float)weights->quant.zero[quant_index(problem, channel)] + (float)flip;
        for (int64_t i = 0; i < count; i++)
            to[i] = (float)(((const uint8_t *)weights->data)[at + i * step] ^ flip) - zero;
    }
}

void lm_conv_read_filter(const lm_conv_problem *problem, int64_t channel, float *filter) {
    const int64_t first = problem->weight_first + channel / problem->out_channels * problem->weight_group +
                          channel % problem->out_channels * problem->weight_out;
    for (int64_t y = 0; y < problem->y.kernel; y++)
        for (int64_t x = 0; x < problem->x.kernel; x++, filter += problem->in_channels)
            read_run(problem, channel, first + y * problem->y.weight_stride + x * problem->x.weight_stride, filter);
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

lamina_status lm_conv_bounds_of(const lm_conv_problem *problem, lm_arena *scratch, lm_conv_bounds *bounds) {
    const int64_t depth = lm_conv_depth(problem);
    const lm_encoding input = lm_encoding_of(problem->node->input[0]),
                      output = lm_encoding_of(problem->node->output[0]);
    /* A hybrid layer's zero point could be anywhere. */
    const int64_t below = problem->arithmetic == LM_CONV_HYBRID ? UINT8_MAX : input.zero,
                  above = UINT8_MAX - input.zero;
    float *filter;
    LM_NEW(scratch, filter, depth);
    *bounds = (lm_conv_bounds){0};
    for (int64_t channel = 0; channel < problem->groups * problem->out_channels; channel++) {
        lm_conv_read_filter(problem, channel, filter);
        int64_t total = 0, magnitude = 0, least = 0, greatest = 0;
        for (int64_t i = 0; i < depth; i++) {
            const int64_t weight = (int64_t)filter[i];
            total += weight;
            magnitude += llabs(weight);
            least = lm_min(least, weight);
            greatest = lm_max(greatest, weight);
        }
        const int64_t positive = (magnitude + total) / 2, negative = magnitude - positive;
        const int64_t high = positive * above + negative * below, low = -(positive * below + negative * above);
        const int64_t bias = lm_conv_integer_bias(problem, channel), biased = lm_max(high + bias, -(low + bias));
        const float scale = lm_sum_scale(input.scale, lm_conv_weight_scale(problem, channel), output.scale);
        *bounds = (lm_conv_bounds){lm_min(bounds->least_weight, least),
                                   lm_max(bounds->greatest_weight, greatest),
                                   lm_max(bounds->sum, lm_max(high, -low)),
                                   lm_max(bounds->biased_sum, biased),
                                   isfinite(scale) ? fmax(bounds->steps, fabs((double)biased * scale)) : INFINITY,
                                   bounds->split_share + (double)count_overflows(filter, depth) /
                                                             (double)(depth * problem->groups * problem->out_channels)};
    }
    return LAMINA_OK;
}
