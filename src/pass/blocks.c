/* A transposed convolution whose windows just touch gives each input pixel a block of outputs. With few channels, as in
 * a segmenter's last layer, a whole block fits the vectors that one of its pixels would take: so it becomes a 1x1
 * convolution and DepthToSpace. */
#include <string.h>

#include "pass/passes.h"

enum { MOST_CHANNELS = 8 };

static bool makes_blocks(const lm_node *node, lm_window *window) {
    const lm_tensor *weights = lm_input(node, 1), *bias = lm_input(node, 2);
    if (node->op != LM_OP_CONV_TRANSPOSE || !lm_node_is_static(node) || !weights->data || !lm_tensor_count(weights) ||
        (weights->quant.count > 1 && weights->quant.axis != lm_weight_output_axis(node)) ||
        (bias && (!bias->data || bias->shape.rank != 1)) || node->output[0]->quant.count > 1 ||
        lm_window_of(node, window) != LAMINA_OK || window->rank != 2)
        return false;
    const int64_t side = window->stride[0];
    for (int i = 0; i < 2; i++)
        if (window->kernel[i] != side || window->stride[i] != side || window->dilation[i] != 1 ||
            window->pad_begin[i] || window->out[i] != side * window->in[i])
            return false;
    return side > 1 && window->groups == 1 && window->out_channels <= MOST_CHANNELS;
}

static void *repeated(lm_arena *arena, const void *data, size_t bytes, int64_t times) {
    char *copies = lm_arena_alloc_raw(arena, (size_t)times, bytes);
    for (int64_t i = 0; copies && i < times; i++)
        memcpy(copies + (size_t)i * bytes, data, bytes);
    return copies;
}

/* A twin of weights or a bias, without data, that has `times` the output channels along its first axis. */
static lamina_status add_wider(lm_graph *graph, const lm_tensor *old, lamina_shape shape, int64_t times,
                               lm_tensor **wider) {
    LM_TRY(lm_add_twin(graph, old, old, wider));
    (*wider)->shape = shape;
    lm_quant *quant = &(*wider)->quant;
    if (quant->count <= 1)
        return LAMINA_OK;
    LM_ALLOCATED(quant->scale = repeated(graph->arena, quant->scale, (size_t)quant->count * sizeof(float), times));
    LM_ALLOCATED(quant->zero = repeated(graph->arena, quant->zero, (size_t)quant->count * sizeof(int32_t), times));
    quant->count *= (int)times;
    quant->axis = 0;
    return LAMINA_OK;
}

/* The new outputs are in the order row, column, channel. */
static lamina_status widen_constants(lm_graph *graph, const lm_node *old, const lm_window *window, lm_node *conv) {
    const lm_tensor *weights = old->input[1], *bias = lm_input(old, 2);
    const int64_t side = window->stride[0], pixels = side * side, outputs = pixels * window->out_channels;
    const int64_t size = (int64_t)lamina_type_size(weights->type);
    lm_tensor *wider;
    LM_TRY(add_wider(graph, weights, LM_SHAPE(outputs, 1, 1, window->in_channels), pixels, &wider));
    LM_TRY(lm_tensor_alloc(wider, graph->arena));
    char *to = wider->data;
    for (int64_t out = 0; out < outputs; out++) {
        const int64_t pixel = out / window->out_channels;
        const int64_t first = out % window->out_channels * window->weight_out +
                              pixel / side * window->weight_kernel[0] + pixel % side * window->weight_kernel[1];
        for (int64_t in = 0; in < window->in_channels; in++, to += size)
            memcpy(to, (const char *)weights->data + (first + in * window->weight_in) * size, (size_t)size);
    }
    LM_TRY(lm_node_set_input(conv, graph->arena, 1, wider));
    if (!bias)
        return LAMINA_OK;
    LM_TRY(add_wider(graph, bias, LM_SHAPE(pixels * bias->shape.dim[0]), pixels, &wider));
    LM_ALLOCATED(wider->data = repeated(graph->arena, bias->data, lm_tensor_bytes(bias), pixels));
    return lm_node_set_input(conv, graph->arena, 2, wider);
}

/* Adds the convolution, and makes the node the DepthToSpace. */
static lamina_status take_apart(lm_graph *graph, lm_node *node, const lm_window *window) {
    lm_tensor *deep;
    lm_node *conv;
    LM_TRY(lm_add_twin(graph, node->input[0], node->output[0], &deep));
    deep->name = node->output[0]->name;
    deep->shape.dim[window->channel_axis] = window->out_channels * window->stride[0] * window->stride[1];
    LM_TRY(lm_make_node(graph, node, LM_OP_CONV, node->input[0], NULL, deep, &conv));
    LM_TRY(widen_constants(graph, node, window, conv));
    LM_TRY(lm_take_place_of(graph, conv, node));
    LM_TRY(lm_attr_set_string(conv, graph->arena, "weight_layout", "OHWI"));
    LM_TRY(lm_attr_set_ints(conv, graph->arena, "kernel_shape", (int64_t[]){1, 1}, 2));
    LM_TRY(lm_attr_set_ints(conv, graph->arena, "strides", (int64_t[]){1, 1}, 2));
    LM_TRY(lm_set_pads(graph, conv, (int64_t[4]){0}, 2));
    LM_TRY(lm_graph_add_node(graph, conv));
    LM_TRY(lm_become(graph, node, LM_OP_DEPTH_TO_SPACE, deep, NULL));
    LM_TRY(lm_attr_set_int(node, graph->arena, "channel_axis", window->channel_axis));
    return lm_attr_set_int(node, graph->arena, "blocksize", window->stride[0]);
}

lamina_status lm_multiply_whole_blocks(lm_graph *graph, const lm_uses *uses, const lm_lowering *lowering) {
    (void)uses;
    if (lowering->fuse == LAMINA_FUSE_NONE)
        return LAMINA_OK;
    const lm_graph before = *graph;
    graph->nodes = NULL;
    graph->node_count = 0;
    for (int n = 0; n < before.node_count; n++) {
        lm_window window;
        if (makes_blocks(before.nodes[n], &window))
            LM_TRY(take_apart(graph, before.nodes[n], &window));
        LM_TRY(lm_graph_add_node(graph, before.nodes[n]));
    }
    return LAMINA_OK;
}
