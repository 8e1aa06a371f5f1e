/* Quantising and dequantising with scales that arrive as inputs. */
#include "graph/op/family.h"

/* Input 0 as outer x extent x inner, where `block` neighbours along the middle axis share a scale. */
typedef struct scale_layout {
    int64_t outer, extent, inner, block;
    int64_t outer_step, inner_step; /* through the scales; the middle axis steps by the larger of 1 and a whole row */
} scale_layout;

static lamina_status scale_layout_of(const lm_node *node, scale_layout *layout) {
    const lamina_shape *shape = &node->input[0]->shape;
    const lm_tensor *scale = node->input[1];
    const int64_t block = lm_attr_int(node, "block_size", 0);
    LM_REQUIRE(lm_type_is_float(scale->type), "the scale is %s", lamina_type_name(scale->type));
    LM_TRY(lm_require_count(lm_input(node, 2), lm_tensor_count(scale)));
    *layout = (scale_layout){.outer = 1, .extent = 1, .inner = lm_shape_count(shape), .block = 1};
    if (lm_tensor_count(scale) == 1)
        return LAMINA_OK;
    int axis;
    LM_TRY(lm_axis_of(node, 1, shape->rank, &axis));
    layout->outer = lm_shape_product(shape, 0, axis);
    layout->extent = shape->dim[axis];
    layout->inner = lm_shape_product(shape, axis + 1, shape->rank);
    if (block <= 0)
        return lm_require_count(scale, layout->extent);
    lamina_shape blocks = *shape;
    layout->block = lm_min(block, lm_max(layout->extent, 1));
    blocks.dim[axis] = lm_ceil_div(layout->extent, layout->block);
    layout->inner_step = 1;
    layout->outer_step = blocks.dim[axis] * layout->inner;
    return lm_require_shape(scale, blocks);
}

/* Converts `count` elements from `first` on, all with one scale. */
typedef void converter(const lm_node *node, int64_t first, int64_t count, float scale, int32_t zero);

static lamina_status convert_runs(const lm_node *node, converter *convert) {
    scale_layout layout;
    LM_TRY(scale_layout_of(node, &layout));
    const lm_tensor *scales = node->input[1], *zeros = lm_input(node, 2);
    const int64_t run = layout.inner_step ? 1 : layout.inner, middle_step = layout.inner_step ? layout.inner : 1;
    for (int64_t row = 0; row < layout.outer * layout.extent; row++) {
        int64_t pair = row / layout.extent * layout.outer_step + row % layout.extent / layout.block * middle_step;
        for (int64_t i = 0; i < layout.inner; i += run, pair++)
            convert(node, row * layout.inner + i, run, lm_tensor_real(scales, pair),
                    zeros ? (int32_t)lm_tensor_int(zeros, pair) : 0);
    }
    return LAMINA_OK;
}

static lamina_type quantised_type(const lm_node *node, int output) {
    (void)output;
    return lm_input(node, 2) ? node->input[2]->type : lm_type_of_attr(node, "output_dtype", LAMINA_UINT8);
}

static lamina_status infer_quantize(lm_node *node) {
    scale_layout layout;
    LM_TRY(scale_layout_of(node, &layout));
    LM_TRY(lm_require_integer(node->output[0]));
    if (lamina_type_size(node->output[0]->type) > 2)
        return lm_unsupported("quantising to %s is not supported", lamina_type_name(node->output[0]->type));
    return lm_infer_same_shape(node);
}

static float rounded_to_half(float value) {
    return lm_half_to_float(lm_float_to_half(value));
}

static void quantize_run(const lm_node *node, int64_t first, int64_t count, float scale, int32_t zero) {
    const lm_tensor *x = node->input[0];
    lm_tensor *y = node->output[0];
    const int32_t low = (int32_t)lm_type_min(y->type), high = (int32_t)lm_type_max(y->type);
    const lm_tensor *scales = lm_input(node, 1);
    const bool divides_halves = scales && scales->type == LAMINA_FLOAT16;
    if (x->type == LAMINA_FLOAT32 && lamina_type_size(y->type) == 1 && !divides_halves) {
        const float *reals = x->data;
        uint8_t *stored = y->data;
        for (int64_t i = first; i < first + count; i++)
            stored[i] = (uint8_t)lm_quantize(reals[i], scale, zero, low, high);
        return;
    }
    for (int64_t i = first; i < first + count; i++) {
        const float steps = lm_tensor_real(x, i) / scale;
        lm_store_int(y, i, lm_quantize(divides_halves ? rounded_to_half(steps) : steps, 1, zero, low, high));
    }
}

static lamina_status quantize(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    return convert_runs(node, quantize_run);
}

static lamina_type dequantised_type(const lm_node *node, int output) {
    (void)output;
    return lm_type_of_attr(node, "output_dtype", node->input[1]->type);
}

static lamina_status infer_dequantize(lm_node *node) {
    scale_layout layout;
    LM_TRY(scale_layout_of(node, &layout));
    LM_TRY(lm_require_integer(node->input[0]));
    LM_TRY(lm_require_type(lm_input(node, 2), node->input[0]->type));
    LM_REQUIRE(lamina_type_size(node->input[0]->type) <= 4 && lm_type_is_float(node->output[0]->type),
               "%s cannot be dequantised to %s", lamina_type_name(node->input[0]->type),
               lamina_type_name(node->output[0]->type));
    return lm_infer_same_shape(node);
}

static void dequantize_run(const lm_node *node, int64_t first, int64_t count, float scale, int32_t zero) {
    for (int64_t i = first; i < first + count; i++)
        lm_store_number(node->output[0], i, lm_dequantize(lm_tensor_int(node->input[0], i), scale, zero));
}

static lamina_status dequantize(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    return convert_runs(node, dequantize_run);
}

static lamina_type dynamic_type(const lm_node *node, int output) {
    (void)node;
    return output == 1 ? LAMINA_FLOAT32 : LAMINA_UINT8;
}

static lamina_status infer_dynamic(lm_node *node) {
    LM_TRY(lm_require_reals(node->input[0]));
    for (int i = 1; i < 3; i++)
        lm_set_output_shape(node, i, (lamina_shape){0});
    return lm_infer_same_shape(node);
}

static lamina_status quantize_dynamically(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const float *reals = node->input[0]->data;
    const int64_t count = lm_tensor_count(node->input[0]);
    float low = 0, high = 0, scale;
    int32_t zero;
    for (int64_t i = 0; i < count; i++) {
        low = reals[i] < low ? reals[i] : low;
        high = reals[i] > high ? reals[i] : high;
    }
    lm_dynamic_range(low, high, &scale, &zero);
    quantize_run(node, 0, count, scale, zero);
    if (lm_output_of(node, 1))
        lm_store_number(node->output[1], 0, scale);
    if (lm_output_of(node, 2))
        lm_store_int(node->output[2], 0, zero);
    return LAMINA_OK;
}

static const lm_op_entry entries[] = {
    {LM_OP_QUANTIZE_LINEAR, .row = {"QuantizeLinear", 0, 2, 3, 0, infer_quantize, quantize}, .type = quantised_type},
    {LM_OP_DEQUANTIZE_LINEAR, .row = {"DequantizeLinear", 0, 2, 3, 0, infer_dequantize, dequantize},
     .type = dequantised_type},
    {LM_OP_DYNAMIC_QUANTIZE_LINEAR, .row = {"DynamicQuantizeLinear", 0, 1, 1, 0, infer_dynamic, quantize_dynamically},
     .type = dynamic_type},
};

const lm_op_family lm_quantize_ops = LM_FAMILY(entries);
