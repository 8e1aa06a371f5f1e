#include <math.h>

#include "pass/passes.h"

/* Each take_ function sets `*taken` when `node` has been changed to do its reader's work too. */

static lamina_status take_clamp(lm_graph *graph, lm_node *node, const lm_node *reader, bool *taken) {
    if ((reader->op != LM_OP_RELU && reader->op != LM_OP_CLIP) || lm_has_clamp(node) || lm_has_clamp(reader) ||
        reader->input[0] != node->output[0] || !lm_node_is(node, LM_OP_SUMS | LM_OP_ELEMENTWISE))
        return LAMINA_OK;
    float bound[2] = {reader->op == LM_OP_RELU ? 0 : -INFINITY, INFINITY};
    for (int i = 0; i < 2; i++) {
        const lm_tensor *given = lm_input(reader, i + 1);
        if (given && (!given->data || lm_tensor_count(given) != 1))
            return LAMINA_OK;
        bound[i] = given ? lm_tensor_real(given, 0) : bound[i];
    }
    *taken = bound[0] <= bound[1];
    return *taken ? lm_set_clamp(graph, node, bound[0], bound[1]) : LAMINA_OK;
}

/* Whether `constant` is finite and, broadcast over `output`, varies along the channel axis alone. */
static bool is_per_channel(const lm_tensor *constant, const lm_tensor *output, int channel_axis) {
    const int skipped = output->shape.rank - constant->shape.rank;
    if (!constant->data || skipped < 0)
        return false;
    for (int axis = 0; axis < constant->shape.rank; axis++)
        if (constant->shape.dim[axis] != 1 &&
            (axis + skipped != channel_axis || constant->shape.dim[axis] != output->shape.dim[channel_axis]))
            return false;
    for (int64_t i = 0; i < lm_tensor_count(constant); i++)
        if (!isfinite(lm_tensor_real(constant, i)))
            return false;
    return true;
}

static lamina_status scale_weights(lm_graph *graph, lm_node *node, const lm_window *window, const lm_tensor *factors) {
    const lm_tensor *old = node->input[1];
    LM_TRY(lm_add_twin(graph, old, NULL, &node->input[1]));
    LM_TRY(lm_tensor_alloc(node->input[1], graph->arena));
    const int64_t per_group = window->out_channels / window->groups, inputs = window->in_channels / window->groups;
    const int64_t tap_stride = window->weight_kernel[window->rank - 1];
    const int64_t taps = lm_tensor_count(old) / (window->out_channels * inputs);
    for (int64_t c = 0; c < window->out_channels; c++) {
        const float factor = lm_tensor_real(factors, c % lm_tensor_count(factors));
        const int64_t first = c / per_group * window->weight_group + c % per_group * window->weight_out;
        const float *from = (const float *)old->data + first;
        float *to = (float *)node->input[1]->data + first;
        for (int64_t i = 0; i < inputs; i++)
            for (int64_t t = 0, at = i * window->weight_in; t < taps; t++, at += tap_stride)
                to[at] = from[at] * factor;
    }
    return LAMINA_OK;
}

static lamina_status take_scale_or_shift(lm_graph *graph, lm_node *node, const lm_node *reader, bool *taken) {
    const bool scales = reader->op == LM_OP_MUL;
    if ((node->op != LM_OP_CONV && node->op != LM_OP_CONV_TRANSPOSE) || (!scales && reader->op != LM_OP_ADD) ||
        lm_has_clamp(node) || lm_is_integer_sum(node) || !lm_node_is_static(node) || !lm_tensor_count(node->input[1]))
        return LAMINA_OK;
    const lm_tensor *constant = reader->input[reader->input[0] == node->output[0]], *old_bias = lm_input(node, 2);
    lm_window window;
    LM_TRY(lm_window_of(node, &window));
    if (!is_per_channel(constant, node->output[0], window.channel_axis) || (old_bias && !old_bias->data) ||
        (scales && !(node->input[1]->data && lm_is_plain_float(node->input[1]))))
        return LAMINA_OK;
    lm_tensor *bias;
    LM_TRY(lm_graph_add_constant(graph, constant->name, LAMINA_FLOAT32, LM_SHAPE(window.out_channels), NULL, &bias));
    for (int64_t c = 0; c < window.out_channels; c++) {
        const float old = old_bias ? lm_tensor_real(old_bias, c) : 0;
        const float value = lm_tensor_real(constant, c % lm_tensor_count(constant));
        ((float *)bias->data)[c] = scales ? old * value : old + value;
    }
    LM_TRY(lm_node_set_input(node, graph->arena, 2, bias));
    for (int i = 0; i < reader->attr_count; i++) /* its clamp */
        LM_TRY(lm_attr_set(node, graph->arena, reader->attrs[i]));
    *taken = true;
    return scales ? scale_weights(graph, node, &window, constant) : LAMINA_OK;
}

/* A product with constant weights takes a bias; a layer normalisation takes that, or a scale in place of 1. */
static lamina_status take_row_operand(lm_graph *graph, lm_node *node, const lm_node *reader, bool *taken) {
    const bool normalises = node->op == LM_OP_LAYER_NORMALIZATION, scales = reader->op == LM_OP_MUL;
    if ((!normalises && node->op != LM_OP_MATMUL) || (reader->op != LM_OP_ADD && !(normalises && scales)) ||
        lm_input(node, 2) || !node->input[1]->data || lm_has_clamp(node) || lm_has_clamp(reader) ||
        lm_is_integer_sum(node) || !lm_node_is_static(node))
        return LAMINA_OK;
    const lm_tensor *output = node->output[0], *second = node->input[1];
    lm_tensor *constant = reader->input[reader->input[0] == output];
    const int last = output->shape.rank - 1;
    const int64_t axis = lm_attr_int(node, "axis", -1);
    const bool has_room = normalises ? (axis == -1 || axis == last) &&
                                           (!scales || (lm_tensor_count(second) == 1 && lm_tensor_real(second, 0) == 1))
                                     : second->shape.rank == 2;
    *taken = has_room && lm_is_plain_float(constant) && lm_is_plain_float(reader->output[0]) &&
             is_per_channel(constant, output, last) && lm_tensor_count(constant) == output->shape.dim[last];
    return *taken ? lm_node_set_input(node, graph->arena, scales ? 1 : 2, constant) : LAMINA_OK;
}

static bool can_quantise(const lm_node *node, const lm_node *reader) {
    const bool joins = node->op == LM_OP_CONCAT || node->op == LM_OP_PAD;
    if (reader->op != LM_OP_CONVERT || reader->output[0]->quant.count != 1 || lm_has_clamp(reader))
        return false;
    return joins || (!lm_node_is(node, LM_OP_MOVES | LM_OP_DYNAMIC) && lm_input(node, 0) &&
                     (node->input[0]->quant.count || lm_node_is(node, LM_OP_ELEMENTWISE)));
}

static lamina_status take_reader(lm_graph *graph, lm_node *node, const lm_node *reader, lamina_fuse fuse, bool *taken) {
    *taken = can_quantise(node, reader);
    /* A clamp would keep an integer sum from its own quantisation, and so change its rounding. */
    if (!*taken && (fuse != LAMINA_FUSE_NONE || lm_is_integer_sum(node)))
        LM_TRY(take_clamp(graph, node, reader, taken));
    if (!*taken && fuse != LAMINA_FUSE_NONE)
        LM_TRY(take_scale_or_shift(graph, node, reader, taken));
    if (!*taken && fuse != LAMINA_FUSE_NONE)
        LM_TRY(take_row_operand(graph, node, reader, taken));
    return LAMINA_OK;
}

lamina_status lm_absorb_readers(lm_graph *graph, const lm_uses *uses, const lm_lowering *lowering) {
    for (int n = 0; n < graph->node_count; n++) {
        lm_node *node = graph->nodes[n];
        while (node->output_count == 1 && lm_node_is(node, LM_OP_REAL) && lm_is_plain_float(node->output[0])) {
            lm_node *reader = lm_sole_reader(uses, node->output[0]);
            bool taken = false;
            if (reader)
                LM_TRY(take_reader(graph, node, reader, lowering->fuse, &taken));
            if (!taken)
                break;
            lm_set_output(node, 0, reader->output[0]);
            LM_TRY(lm_move_origin(graph, reader, node));
            reader->output_count = 0;
        }
    }
    return LAMINA_OK;
}
