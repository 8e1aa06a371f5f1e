/* Operators with no fast path of their own that, once shapes and types are known, are common ones. */
#include <string.h>

#include "pass/writer.h"

enum { MAX_SPLIT_EXTENT = 4096 }; /* since each item of a sequence gets a list of all the parts */

lamina_status lm_expand_cast_like(lm_graph *graph, lm_node *node, lm_expansion *expansion) {
    if (node->op != LM_OP_CAST_LIKE || !node->input[1]->type)
        return LAMINA_OK;
    const lamina_type type = node->input[1]->type;
    LM_TRY(lm_become(graph, node, LM_OP_CAST, node->input[0], NULL));
    LM_PUSH(graph->arena, expansion->nodes, expansion->count, node);
    return lm_attr_set_int(node, graph->arena, "to", type);
}

/* An item of a sequence that was split from a tensor is a part of that tensor. */
lamina_status lm_expand_sequence_item(lm_graph *graph, lm_node *node, lm_expansion *expansion) {
    lm_node *source = node->op == LM_OP_SEQUENCE_AT ? lm_made_by(node->input[0], LM_OP_SPLIT_TO_SEQUENCE) : NULL, split;
    if (!source || !lm_shape_is_known(&source->input[0]->shape) || !node->input[1]->data ||
        lm_tensor_count(node->input[1]) != 1 || (lm_input(source, 1) && !source->input[1]->data))
        return LAMINA_OK;
    int axis;
    if (lm_resolve_axis(lm_attr_int(source, "axis", 0), source->input[0]->shape.rank, &axis) != LAMINA_OK ||
        source->input[0]->shape.dim[axis] > MAX_SPLIT_EXTENT)
        return LAMINA_OK;
    LM_TRY_IN(lm_sequence_split_of(source, graph->arena, &split), "node '%s' (SplitToSequence)", source->name);
    const int64_t position = lm_tensor_int(node->input[1], 0);
    if (position < -split.output_count || position >= split.output_count || node->output_count != 1)
        return LAMINA_OK;
    lm_tensor *sizes = lm_input(&split, 1), *item = node->output[0];
    if (sizes)
        LM_TRY(lm_graph_add_constant(graph, sizes->name, sizes->type, sizes->shape, sizes->data, &sizes));
    LM_TRY(lm_become(graph, node, split.op, split.input[0], sizes));
    LM_TRY(lm_take_place_of(graph, node, source));
    node->output = split.output;
    node->output_count = split.output_count;
    node->output[position < 0 ? position + split.output_count : position] = item;
    LM_PUSH(graph->arena, expansion->nodes, expansion->count, node);
    return LAMINA_OK;
}

lamina_status lm_expand_packed_product(lm_graph *graph, lm_node *node, lm_expansion *expansion) {
    enum { BIAS = 5 };
    if (node->op != LM_OP_PACKED_MATMUL)
        return LAMINA_OK;
    for (int i = 1; i < node->input_count; i++)
        if (node->input[i] && !node->input[i]->data)
            return LAMINA_OK;
    lm_tensor *weights, *bias = lm_input(node, BIAS);
    LM_TRY(lm_add_twin(graph, node->input[1], NULL, &weights));
    LM_TRY_IN(lm_unpack_weights(node, graph->arena, weights), "node '%s'", node->name);
    LM_TRY(lm_become(graph, node, LM_OP_FULLY_CONNECTED, node->input[0], weights));
    if (bias)
        LM_TRY(lm_node_set_input(node, graph->arena, 2, bias));
    LM_PUSH(graph->arena, expansion->nodes, expansion->count, node);
    return lm_attr_set_int(node, graph->arena, "keepdims", 1);
}

static lm_tensor *multiply(lm_node_writer *out, const lm_einsum_form *form) {
    const lamina_shape matrices[] = {LM_SHAPE(form->batch, form->rows, form->depth),
                                     form->batch == 1 ? LM_SHAPE(form->depth, form->columns)
                                                      : LM_SHAPE(form->batch, form->depth, form->columns)};
    lm_tensor *operands[2];
    for (int i = 0; i < 2; i++) {
        lamina_shape perm = {.rank = out->source->input[i]->shape.rank};
        memcpy(perm.dim, form->operand_order[i], sizeof perm.dim);
        operands[i] = lm_write_ints(out, lm_write(out, LM_OP_TRANSPOSE, out->source->input[i], NULL), "perm", perm);
        operands[i] = lm_write_list(out, LM_OP_RESHAPE, operands[i], matrices[i]);
    }
    return lm_write_list(out, LM_OP_RESHAPE, lm_write(out, LM_OP_MATMUL, operands[0], operands[1]), form->product);
}

lamina_status lm_expand_einsum(lm_graph *graph, lm_node *node, lm_expansion *expansion) {
    lm_einsum_form form;
    if (node->op != LM_OP_EINSUM || !lm_node_is_static(node) || !lm_is_plain_float(node->output[0]) ||
        !lm_einsum_form_of(node, &form) || !lm_tensor_count(node->input[0]) || !lm_tensor_count(node->output[0]))
        return LAMINA_OK;
    lm_node_writer out = {graph, node, expansion, LAMINA_OK};
    lm_tensor *unordered = node->input[0];
    if (node->input_count == 2) {
        unordered = multiply(&out, &form);
        LM_TRY(out.status);
        LM_TRY(lm_move_origin(graph, node, unordered->producer->input[0]->producer));
    }
    LM_TRY(lm_write_last(&out, LM_OP_TRANSPOSE, unordered, NULL));
    return lm_attr_set_ints(node, graph->arena, "perm", form.result_order, node->output[0]->shape.rank);
}
