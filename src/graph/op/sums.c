#include "graph/op/sums.h"

lm_sums_kind lm_sums_kind_of(const lm_node *node, int channel_axis) {
    const lm_tensor *x = node->input[0], *w = node->input[1], *y = node->output[0];
    const bool by_channel = w->quant.count > 1 && w->quant.axis == channel_axis && lamina_type_size(w->type) <= 2;
    if (!(lm_is_per_tensor(w) || by_channel) || y->quant.count > 1)
        return LM_SUMS_REAL;
    if (lm_is_per_tensor(x))
        return LM_SUMS_INTEGER;
    return lm_type_is_float(x->type) && lm_attr_int(node, "hybrid", 0) ? LM_SUMS_HYBRID : LM_SUMS_REAL;
}

static lamina_status operands_of(const lm_tensor *tensor, lm_arena *arena, const float **operands) {
    if (tensor->type == LAMINA_FLOAT32) {
        *operands = tensor->data;
        return LAMINA_OK;
    }
    float *values, *ones;
    LM_NEW(arena, values, lm_tensor_count(tensor));
    LM_NEW(arena, ones, tensor->quant.count);
    for (int i = 0; i < tensor->quant.count; i++)
        ones[i] = 1;
    lm_tensor unscaled = *tensor;
    unscaled.quant.scale = ones;
    lm_tensor_to_reals(&unscaled, values);
    *operands = values;
    return LAMINA_OK;
}

static void quantise_by_range(lm_sums *sums, float *operands, int64_t count) {
    float low = 0, high = 0;
    for (int64_t i = 0; i < count; i++) {
        low = operands[i] < low ? operands[i] : low;
        high = operands[i] > high ? operands[i] : high;
    }
    int32_t zero;
    lm_dynamic_range(low, high, &sums->input_scale, &zero);
    for (int64_t i = 0; i < count; i++)
        operands[i] = (float)(lm_quantize(operands[i], sums->input_scale, zero, 0, 255) - zero);
}

lamina_status lm_sums_begin(const lm_node *node, lm_sums_kind kind, int64_t depth, lm_arena *arena, lm_sums *sums) {
    const lm_tensor *x = node->input[0], *w = node->input[1];
    *sums = (lm_sums){.kind = kind, .bias = lm_input(node, 2), .output = node->output[0], .weight_quant = &w->quant};
    const int product_bits = 8 * (int)(lamina_type_size(w->type) + (x->quant.count ? lamina_type_size(x->type) : 1));
    if (kind != LM_SUMS_REAL && depth >> (53 - product_bits))
        return lm_fail(LAMINA_ERROR_LIMIT, "a sum of %" PRId64 " products is too long to be exact", depth);
    if (kind == LM_SUMS_INTEGER)
        sums->input_scale = x->quant.scale[0];
    lm_clamp_of(node, &sums->low, &sums->high);
    if (lm_is_per_tensor(sums->output))
        lm_stored_clamp_of(node, &sums->stored_low, &sums->stored_high);
    LM_TRY(operands_of(x, arena, &sums->input));
    sums->by_item = kind == LM_SUMS_HYBRID && lm_attr_int(node, "hybrid", 0) != LM_HYBRID_WHOLE;
    if (kind == LM_SUMS_HYBRID && !sums->by_item) {
        float *whole;
        LM_ALLOCATED(whole = lm_arena_copy(arena, sums->input, (size_t)lm_tensor_count(x), sizeof *whole));
        quantise_by_range(sums, whole, lm_tensor_count(x));
        sums->input = whole;
    }
    return operands_of(w, arena, &sums->weights);
}

void lm_sums_begin_item(lm_sums *sums, float *operands, int64_t count) {
    if (sums->by_item)
        quantise_by_range(sums, operands, count);
}

static float real_bias(const lm_tensor *bias, int64_t channel) {
    return lm_tensor_real(bias, lm_tensor_count(bias) > 1 ? channel : 0);
}

void lm_sums_store(const lm_sums *sums, int64_t index, int64_t channel, double sum) {
    lm_tensor *y = sums->output;
    const lm_tensor *bias = sums->bias;
    if (sums->kind == LM_SUMS_REAL) {
        lm_set_number(y, index, bias ? sum + real_bias(bias, channel) : sum);
        return;
    }
    const float weight_scale = sums->weight_quant->scale[channel % sums->weight_quant->count];
    const float scale = sums->input_scale * weight_scale;
    const bool exact = sums->kind == LM_SUMS_INTEGER;
    const bool bias_in_sum = exact && bias && (y->quant.count || !lm_type_is_float(bias->type));
    const int64_t total = (int64_t)sum + (bias_in_sum ? lm_integer_bias(bias, channel, scale) : 0);
    if (exact && lm_is_per_tensor(y)) {
        const float ratio = lm_sum_scale(sums->input_scale, weight_scale, y->quant.scale[0]);
        lm_store_int(y, index,
                     lm_requantize((float)total, ratio, y->quant.zero[0], sums->stored_low, sums->stored_high));
    } else if (exact && y->quant.count) {
        /* A 32-bit output has more digits than a float; at the sum's own scale it is the sum. */
        const double real = fmin(fmax((double)total * scale, sums->low), sums->high);
        const double stored = rint(real / y->quant.scale[0]) + y->quant.zero[0];
        lm_store_number(y, index, fmin(fmax(stored, (double)lm_type_min(y->type)), (double)lm_type_max(y->type)));
    } else {
        const float real = (float)total * scale + (bias && !bias_in_sum ? real_bias(bias, channel) : -0.0f);
        lm_store_real(y, index, lm_bound(real, sums->low, sums->high));
    }
}

lm_cost lm_sums_cost(const lm_node *node, int64_t macs) {
    const int64_t additions = lm_input(node, 2) ? lm_tensor_count(node->output[0]) : 0;
    return (lm_cost){macs, lm_saturating_add(lm_saturating_mul(macs, 2), additions)};
}

bool lm_mean_is_integer(const lm_node *node) {
    return lm_is_per_tensor(node->input[0]) && lm_is_per_tensor(node->output[0]);
}

void lm_store_integer_mean(const lm_node *node, int64_t index, double sum, int64_t count) {
    lm_tensor *y = node->output[0];
    const float scale = lm_sum_scale(node->input[0]->quant.scale[0], 1.0f / (float)lm_max(count, 1), y->quant.scale[0]);
    int32_t low, high;
    lm_stored_clamp_of(node, &low, &high);
    lm_store_int(y, index, lm_requantize((float)sum, scale, y->quant.zero[0], low, high));
}
