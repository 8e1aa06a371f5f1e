#include "quant/weighted.h"

#include <math.h>

#include "graph/decode.h"

static bool describe_convolution(const lm_node *node, lm_weighted *layer) {
    lm_window window;
    if (!lm_shape_is_known(&node->output[0]->shape) || lm_window_of(node, &window) != LAMINA_OK)
        return false;
    layer->groups = window.groups;
    layer->outs = window.out_channels / window.groups;
    layer->ins = window.in_channels / window.groups;
    layer->taps = lm_tensor_count(node->input[1]) / (window.out_channels * layer->ins);
    layer->group_stride = window.weight_group;
    layer->out_stride = window.weight_out;
    layer->in_stride = window.weight_in;
    layer->tap_stride = window.weight_kernel[window.rank - 1];
    layer->channel_axis = window.channel_axis == 1 ? 1 : -1;
    layer->scale_axis = lm_weight_output_axis(node);
    return true;
}

static bool describe_product(const lm_node *node, lm_weighted *layer) {
    const lamina_shape *shape = &node->input[1]->shape;
    if (shape->rank != 2 || lm_attr_int(node, "transA", 0) || lm_attr_float(node, "alpha", 1) != 1 ||
        lm_attr_float(node, "beta", 1) != 1)
        return false;
    const bool by_output = node->op == LM_OP_FULLY_CONNECTED || lm_attr_int(node, "transB", 0);
    layer->groups = layer->taps = 1;
    layer->outs = shape->dim[!by_output];
    layer->ins = shape->dim[by_output];
    layer->out_stride = by_output ? layer->ins : 1;
    layer->in_stride = by_output ? 1 : layer->outs;
    layer->channel_axis = -1;
    layer->scale_axis = !by_output;
    return true;
}

static bool describe(const lm_node *node, lm_weighted *layer) {
    const bool convolves = node->op == LM_OP_CONV || node->op == LM_OP_CONV_TRANSPOSE;
    if (!convolves && node->op != LM_OP_GEMM && node->op != LM_OP_MATMUL && node->op != LM_OP_FULLY_CONNECTED)
        return false;
    const lm_tensor *weights = node->input[1], *bias = lm_input(node, 2);
    if (node->input[0]->type != LAMINA_FLOAT32 || !weights->data || weights->producer || !lm_tensor_count(weights) ||
        !(convolves ? describe_convolution : describe_product)(node, layer))
        return false;
    return !bias || (bias->data && lm_shape_product(&bias->shape, 0, bias->shape.rank - 1) == 1);
}

static lamina_status own_constant(lm_graph *graph, lm_node *node, int index, lamina_shape shape, float **values) {
    const lm_tensor *old = lm_input(node, index);
    const char *name = old ? old->name : lm_arena_printf(graph->arena, "%s/bias", node->name);
    lm_tensor *own;
    LM_ALLOCATED(name);
    LM_TRY(lm_graph_add_constant(graph, name, LAMINA_FLOAT32, shape, NULL, &own));
    *values = own->data;
    if (old)
        lm_tensor_to_reals(old, *values);
    for (int64_t i = 0; i < lm_tensor_count(own) && old; i++) {
        if (lm_tensor_count(old) == 1)
            (*values)[i] = (*values)[0];
        LM_REQUIRE(isfinite((*values)[i]), "'%s' holds a NaN or an infinity", name);
    }
    return lm_node_set_input(node, graph->arena, index, own);
}

lamina_status lm_weighted_adopt(lm_graph *graph, lm_node *node, const lm_node *inferred, bool per_tensor,
                                lm_weighted *layer) {
    const lm_int8_form form = lm_int8_form_of(graph->format, node);
    *layer = (lm_weighted){0};
    if (!form.exists || !describe(inferred, layer))
        return LAMINA_OK;
    const lamina_shape shape = node->input[1]->shape;
    const int64_t channels = lm_weighted_channels(layer);
    layer->node = node;
    layer->scale_count =
        form.per_channel && !per_tensor && shape.dim[layer->scale_axis] == channels ? (int)channels : 1;
    LM_TRY(own_constant(graph, node, 1, shape, &layer->weights));
    if (form.takes_bias)
        LM_TRY(own_constant(graph, node, 2, LM_SHAPE(channels), &layer->bias));
    LM_NEW(graph->arena, layer->stored, lm_shape_count(&shape));
    LM_NEW(graph->arena, layer->scales, layer->scale_count);
    LM_NEW(graph->arena, layer->fitted_bias, channels);
    LM_NEW(graph->arena, layer->lone_bias, channels);
    return lm_attr_int(node, "hybrid", 0) ? lm_attr_set_int(node, graph->arena, "hybrid", 0) : LAMINA_OK;
}

void lm_weighted_row(const lm_weighted *layer, int64_t channel, float *row) {
    const float *first = layer->weights + lm_weight_index(layer, channel, 0);
    for (int64_t in = 0; in < layer->ins; in++)
        for (int64_t tap = 0; tap < layer->taps; tap++)
            *row++ = first[in * layer->in_stride + tap * layer->tap_stride];
}

void lm_weighted_scale_output(lm_weighted *layer, int64_t channel, float factor, float shift) {
    for (int64_t feature = 0; feature < lm_weighted_depth(layer) && factor != 1; feature++)
        layer->weights[lm_weight_index(layer, channel, feature)] *= factor;
    if (layer->bias)
        layer->bias[channel] = layer->bias[channel] * factor + shift;
}

void lm_weighted_scale_inputs(lm_weighted *layer, const float *factors) {
    for (int64_t channel = 0; channel < lm_weighted_channels(layer); channel++)
        for (int64_t feature = 0; feature < lm_weighted_depth(layer); feature++)
            layer->weights[lm_weight_index(layer, channel, feature)] *=
                factors[channel / layer->outs * layer->ins + feature / layer->taps];
}
