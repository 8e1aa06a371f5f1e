/* Cast(ConvInteger(q, weights, zero, weights' zero)) * (scale * weights' scale), where q, scale and zero come from
 * DynamicQuantizeLinear(x), is a hybrid sum on x. So is the same with MatMulInteger. */
#include "pass/passes.h"

/* Gives the weights' scales, which must lie along the channel axis of the sums. */
static const lm_tensor *weight_scales_of(const lm_node *sum, const lm_node *quantise, const lm_node *scales) {
    const lm_tensor *input_scale = lm_output_of(quantise, 1), *output = sum->output[0];
    const lm_tensor *found = scales->input[scales->input[0] == input_scale];
    if (scales->input[scales->input[0] != input_scale] != input_scale || !found->data || lm_has_clamp(scales))
        return NULL;
    const int from_end = sum->op == LM_OP_CONV_INTEGER ? output->shape.rank - 1 : 1;
    const bool by_channel =
        found->shape.rank >= from_end && found->shape.dim[found->shape.rank - from_end] == lm_tensor_count(found);
    return found->shape.rank <= output->shape.rank && (lm_tensor_count(found) == 1 || by_channel) ? found : NULL;
}

/* Early quantisers add a bias to the sums as Reshape(Cast(Floor(bias / scales))). Gives that bias, or NULL. It is then
 * added unrounded, which differs by less than one unit of the sum. */
static lm_tensor *bias_in_units(const lm_node *add, const lm_node *scales) {
    static const lm_op steps[] = {LM_OP_RESHAPE, LM_OP_CAST, LM_OP_FLOOR, LM_OP_DIV};
    const lm_node *step = NULL;
    for (int i = 0; i < LM_COUNT(steps); i++)
        if (!(step = lm_made_by(step ? step->input[0] : add->input[1], steps[i])) || lm_has_clamp(step))
            return NULL;
    const lm_node *unit = lm_made_by(step->input[1], LM_OP_MUL);
    const lamina_shape *sums = &add->input[0]->shape, *added = &add->input[1]->shape;
    lm_tensor *bias = step->input[0];
    const bool is_by_channel = sums->rank > 2 && added->rank == sums->rank && added->dim[1] == sums->dim[1] &&
                               lm_shape_count(added) == sums->dim[1] && lm_tensor_count(bias) == sums->dim[1];
    const bool has_same_unit = unit && unit->input[0] == scales->input[0] && unit->input[1] == scales->input[1] &&
                               lm_tensor_count(unit->output[0]) == 1;
    return is_by_channel && has_same_unit && bias->data && lm_is_plain_float(bias) ? bias : NULL;
}

static lamina_status rewrite(lm_graph *graph, lm_node *node, lm_node *cast, lm_node *scales) {
    lm_node *add = lm_made_by(cast->input[0], LM_OP_ADD);
    lm_tensor *bias = add && lm_made_by(add->input[0], LM_OP_CONV_INTEGER) ? bias_in_units(add, scales) : NULL;
    const lm_tensor *sums = bias ? add->input[0] : cast->input[0];
    const bool is_conv = lm_made_by(sums, LM_OP_CONV_INTEGER);
    lm_node *sum = lm_made_by(sums, is_conv ? LM_OP_CONV_INTEGER : LM_OP_MATMUL_INTEGER);
    lm_node *quantise = sum ? lm_made_by(sum->input[0], LM_OP_DYNAMIC_QUANTIZE_LINEAR) : NULL;
    if (!quantise || sum->input[0] != quantise->output[0] || !lm_input(sum, 2) ||
        sum->input[2] != lm_output_of(quantise, 2) || !lm_is_plain_float(quantise->input[0]) || !sum->input[1]->data ||
        (!is_conv && sum->input[1]->shape.rank != 2))
        return LAMINA_OK;
    const lm_tensor *weight_scales = weight_scales_of(sum, quantise, scales);
    lm_tensor *weights = NULL;
    if (weight_scales) {
        lm_tensor flat = *weight_scales;
        flat.shape = LM_SHAPE(lm_tensor_count(&flat));
        LM_TRY(lm_quantised_constant(graph, sum->input[1], &flat, lm_input(sum, 3), !is_conv, &weights));
    }
    if (!weights)
        return LAMINA_OK;
    LM_TRY(lm_become(graph, node, is_conv ? LM_OP_CONV : LM_OP_MATMUL, quantise->input[0], weights));
    LM_TRY(lm_take_place_of(graph, node, sum));
    if (bias) {
        LM_TRY(lm_node_set_input(node, graph->arena, 2, bias));
        LM_TRY(lm_move_origin(graph, add, node));
    }
    lm_node *const parts[] = {quantise, cast, scales};
    for (int i = 0; i < LM_COUNT(parts); i++)
        LM_TRY(lm_move_origin(graph, parts[i], node));
    return lm_attr_set_int(node, graph->arena, "hybrid", LM_HYBRID_WHOLE);
}

lamina_status lm_find_dynamic_quantisation(lm_graph *graph, lm_node *node) {
    for (int side = 0; side < 2 && node->op == LM_OP_MUL && !lm_has_clamp(node); side++) {
        lm_node *cast = lm_made_by(node->input[side], LM_OP_CAST), *scales = lm_made_by(node->input[!side], LM_OP_MUL);
        if (cast && scales && lm_is_plain_float(cast->output[0]) && lm_is_plain_float(node->output[0]))
            LM_TRY(rewrite(graph, node, cast, scales));
    }
    return LAMINA_OK;
}
