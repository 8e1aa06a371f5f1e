/* What many operators decode alike. The rest of decode.h lives with each operator. */
#include "graph/decode.h"

#include <inttypes.h>

#include "graph/rounding.h"

void lm_clamp_of(const lm_node *node, float *low, float *high) {
    *low = fmaxf(lm_attr_float(node, "clamp_min", -INFINITY), -INFINITY); /* a NaN is no bound */
    *high = fminf(lm_attr_float(node, "clamp_max", INFINITY), INFINITY);
}

bool lm_has_clamp(const lm_node *node) {
    float low, high;
    lm_clamp_of(node, &low, &high);
    return low > -INFINITY || high < INFINITY;
}

void lm_stored_clamp_of(const lm_node *node, int32_t *low, int32_t *high) {
    const lm_tensor *output = node->output[0];
    const int32_t least = (int32_t)lm_type_min(output->type), most = (int32_t)lm_type_max(output->type);
    float real_low, real_high;
    lm_clamp_of(node, &real_low, &real_high);
    *low = lm_quantize(real_low, output->quant.scale[0], output->quant.zero[0], least, most);
    *high = lm_quantize(real_high, output->quant.scale[0], output->quant.zero[0], least, most);
}

int64_t lm_integer_bias(const lm_tensor *bias, int64_t channel, float sum_scale) {
    const double limit = 0x1p61; /* leaves room for any sum of products */
    if (!bias)
        return 0;
    const lm_quant *quant = &bias->quant;
    const int64_t index = lm_tensor_count(bias) > 1 ? channel : 0, pair = quant->count > 1 ? index % quant->count : 0;
    if (bias->type == LAMINA_INT32 && !quant->count)
        return ((const int32_t *)bias->data)[index];
    double units = lm_tensor_number(bias, index);
    if (quant->count) {
        /* Exporters multiply the two scales in double precision, so theirs may be a rounding away from ours. */
        const double ratio = (double)quant->scale[pair] / sum_scale;
        units = (units - quant->zero[pair]) * (fabs(ratio - 1) <= 0x1p-21 ? 1 : ratio);
    } else if (lm_type_is_float(bias->type)) {
        units /= sum_scale;
    }
    return isnan(units) ? 0 : (int64_t)rint(fmin(fmax(units, -limit), limit));
}

lamina_status lm_resolve_axis(int64_t axis, int rank, int *resolved) {
    LM_REQUIRE(axis >= -rank && axis < rank, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    *resolved = (int)(axis < 0 ? axis + rank : axis);
    return LAMINA_OK;
}
