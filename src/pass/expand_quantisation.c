/* Moves quantisation from operators' inputs onto tensors. A Cast to the same type joins a tensor of plain integers to
 * its quantised twin; it costs nothing, and a pair of them cancels. */
#include <math.h>

#include "pass/passes.h"

static lamina_status append(lm_graph *graph, lm_expansion *expansion, const lm_node *named, lm_op op, lm_tensor *input,
                            lm_tensor *output) {
    lm_node *node;
    LM_TRY(lm_make_node(graph, named, op, input, NULL, output, &node));
    if (op == LM_OP_CAST)
        LM_TRY(lm_attr_set_int(node, graph->arena, "to", output->type));
    LM_PUSH(graph->arena, expansion->nodes, expansion->count, node);
    return LAMINA_OK;
}

/* Whether constant `scale` and `zero` inputs describe `stored`; one of -1 for `axis` allows a single scale only. */
static bool describes(const lm_tensor *stored, const lm_tensor *scale, const lm_tensor *zero, int axis) {
    const size_t size = lamina_type_size(stored->type);
    if (!scale || !scale->data || !lm_is_plain_float(scale) || scale->shape.rank > 1 || stored->quant.count ||
        lm_type_is_float(stored->type) || size == 0 || size > (stored->data ? 4 : 2))
        return false;
    const int64_t count = lm_tensor_count(scale);
    if (zero && (!zero->data || (lm_tensor_count(zero) != count && lm_tensor_count(zero) != 1)))
        return false;
    for (int64_t i = 0; i < count; i++)
        if (!(lm_tensor_real(scale, i) > 0) || isinf(lm_tensor_real(scale, i)))
            return false;
    return count == 1 ||
           (count > 1 && stored->data && axis >= 0 && axis < stored->shape.rank && stored->shape.dim[axis] == count);
}

static lamina_status add_quantised_twin(lm_graph *graph, const lm_tensor *stored, const lm_tensor *scale,
                                        const lm_tensor *zero, int axis, lm_tensor **twin) {
    const int count = (int)lm_tensor_count(scale);
    int32_t *zeros;
    LM_NEW(graph->arena, zeros, count);
    for (int i = 0; zero && i < count; i++)
        zeros[i] = (int32_t)lm_tensor_int(zero, i % lm_tensor_count(zero));
    LM_TRY(lm_add_twin(graph, stored, stored, twin));
    (*twin)->quant = (lm_quant){.count = count, .axis = count > 1 ? axis : 0, .scale = scale->data, .zero = zeros};
    return LAMINA_OK;
}

lamina_status lm_quantised_constant(lm_graph *graph, const lm_tensor *stored, const lm_tensor *scale,
                                    const lm_tensor *zero, int axis, lm_tensor **twin) {
    *twin = NULL;
    if (!describes(stored, scale, zero, axis))
        return LAMINA_OK;
    LM_TRY(add_quantised_twin(graph, stored, scale, zero, axis, twin));
    (*twin)->data = stored->data;
    return LAMINA_OK;
}

/* Replaces `*tensor`, which is read, by its quantised twin. */
static lamina_status read_quantised(lm_graph *graph, lm_expansion *expansion, const lm_node *node, lm_tensor **tensor,
                                    int scale_input, int axis) {
    lm_tensor *stored = *tensor;
    LM_TRY(add_quantised_twin(graph, stored, node->input[scale_input], lm_input(node, scale_input + 1), axis, tensor));
    (*tensor)->data = stored->data;
    return stored->data ? LAMINA_OK : append(graph, expansion, node, LM_OP_CAST, stored, *tensor);
}

/* Appends `worker`, made to write the quantised twin of its output. */
static lamina_status write_quantised(lm_graph *graph, lm_expansion *expansion, lm_node *worker, const lm_tensor *scale,
                                     const lm_tensor *zero) {
    lm_tensor *stored = worker->output[0], *twin;
    LM_TRY(add_quantised_twin(graph, stored, scale, zero, 0, &twin));
    lm_set_output(worker, 0, twin);
    LM_PUSH(graph->arena, expansion->nodes, expansion->count, worker);
    return append(graph, expansion, worker, LM_OP_CAST, twin, stored);
}

static lamina_status expand_quantize(lm_graph *graph, lm_node *node, lm_expansion *expansion) {
    const lm_tensor *scale = node->input[1], *zero = lm_input(node, 2);
    if (!lm_is_plain_float(node->input[0]) || !describes(node->output[0], scale, zero, -1))
        return LAMINA_OK;
    LM_TRY(lm_become(graph, node, LM_OP_CONVERT, node->input[0], NULL));
    return write_quantised(graph, expansion, node, scale, zero);
}

static lamina_status expand_dequantize(lm_graph *graph, lm_node *node, lm_expansion *expansion) {
    lm_tensor *input = node->input[0];
    const int64_t axis = lm_attr_int(node, "axis", 1);
    const int resolved = (int)lm_clamp(axis < 0 ? axis + input->shape.rank : axis, -1, LAMINA_MAX_RANK);
    if (lm_attr_int(node, "block_size", 0) || !lm_is_plain_float(node->output[0]) ||
        !describes(input, node->input[1], lm_input(node, 2), resolved))
        return LAMINA_OK;
    LM_TRY(read_quantised(graph, expansion, node, &input, 1, resolved));
    LM_TRY(lm_become(graph, node, LM_OP_CONVERT, input, NULL));
    LM_PUSH(graph->arena, expansion->nodes, expansion->count, node);
    return LAMINA_OK;
}

/* The axis along which operand `index` of a QLinear node may have a scale per index, or -1. */
static int channel_axis_of(const lm_node *node, lm_op op, int index) {
    if (index != 1)
        return -1;
    if (op == LM_OP_CONV || (op == LM_OP_GEMM && lm_attr_int(node, "transB", 0)))
        return 0;
    return op == LM_OP_MATMUL || op == LM_OP_GEMM ? node->input[3]->shape.rank - 1 : -1;
}

static lamina_status expand_qlinear(lm_graph *graph, lm_node *node, lm_expansion *expansion) {
    const lm_op op = (lm_op)lm_attr_int(node, "op", LM_OP_UNSUPPORTED);
    const int count = node->input_count / 3;
    const lm_tensor *scale = lm_input(node, 3 * count), *zero = lm_input(node, 3 * count + 1);
    if (!describes(node->output[0], scale, zero, -1))
        return LAMINA_OK;
    for (int i = 0; i < count; i++) {
        lm_tensor *const *triple = &node->input[3 * (size_t)i];
        if (triple[0] && triple[1] && !describes(triple[0], triple[1], triple[2], channel_axis_of(node, op, i)))
            return LAMINA_OK;
    }
    lm_tensor **operands;
    LM_NEW(graph->arena, operands, count);
    for (int i = 0; i < count; i++) {
        operands[i] = lm_input(node, 3 * i);
        if (operands[i] && lm_input(node, 3 * i + 1))
            LM_TRY(read_quantised(graph, expansion, node, &operands[i], 3 * i + 1, channel_axis_of(node, op, i)));
    }
    node->op = op;
    node->input = operands;
    node->input_count = count;
    return write_quantised(graph, expansion, node, scale, zero);
}

lamina_status lm_expand_quantisation(lm_graph *graph, lm_node *node, lm_expansion *expansion) {
    switch (node->op) {
    case LM_OP_QUANTIZE_LINEAR: return expand_quantize(graph, node, expansion);
    case LM_OP_DEQUANTIZE_LINEAR: return expand_dequantize(graph, node, expansion);
    case LM_OP_QLINEAR: return expand_qlinear(graph, node, expansion);
    default: return LAMINA_OK;
    }
}

/* Elements are moved as they are stored and converted afterwards, where a reader can often absorb the conversion. */
lamina_status lm_expand_quantised_move(lm_graph *graph, lm_node *node, lm_expansion *expansion) {
    if (!lm_moves_first_input_only(node) || node->input[0]->quant.count != 1 || lm_has_clamp(node))
        return LAMINA_OK;
    for (int i = 0; i < node->output_count; i++) {
        lm_tensor *wanted = node->output[i], *moved;
        if (!wanted || lm_tensor_same_encoding(wanted, node->input[0]))
            continue;
        if (!expansion->count)
            LM_PUSH(graph->arena, expansion->nodes, expansion->count, node);
        LM_TRY(lm_add_twin(graph, wanted, node->input[0], &moved));
        lm_set_output(node, i, moved);
        LM_TRY(append(graph, expansion, node, LM_OP_CONVERT, moved, wanted));
    }
    return LAMINA_OK;
}
