/* Operators that only move elements. Most become views; the rest become copies between views. */
#include "graph/layout/layout.h"

/* The axis of `to` that holds the elements which lie side by side in `view`. */
static int matching_axis(const lm_tensor *from, const lm_view *view, const lamina_shape *to) {
    const lm_order order = lm_order_of(from, view);
    const int64_t distance = lm_shape_product(&from->shape, lm_order_inner(from, &order) + 1, from->shape.rank);
    int axis = to->rank - 1;
    while (axis > 0 && lm_shape_product(to, axis, to->rank) <= distance)
        axis--;
    return axis;
}

/* `input` gives only a type and a shape. */
static lamina_status reshape(lm_layout *layout, const lm_tensor *input, const lm_view *view, const lm_tensor *output) {
    lm_view result;
    if (lm_view_reshape(&input->shape, view, &output->shape, &result))
        return lm_layout_set_view(layout, output, &result);
    /* The copy keeps channels last where it can, which is what a channel shuffle needs. */
    const lm_order order = lm_order_with_inner(output, matching_axis(input, view, &output->shape));
    result = lm_view_packed(output, &order, 0);
    const bool keeps_order = lm_view_reshape(&output->shape, &result, &input->shape, &result);
    LM_TRY(lm_layout_place(layout, output, keeps_order ? &order : NULL, &result));
    if (!lm_view_reshape(&output->shape, &result, &input->shape, &result)) { /* placed with gaps that get in the way */
        LM_TRY(lm_layout_temporary(layout, lm_tensor_bytes(output), &result));
        const lm_view dense = lm_view_dense(output, result.buffer);
        LM_TRY(lm_layout_set_view(layout, output, &dense));
        result = lm_view_dense(input, result.buffer);
    }
    return lm_layout_copy(layout, output, &input->shape, &result, view);
}

static lamina_status transpose(lm_layout *layout, const lm_node *node, const lm_view *view) {
    int perm[LAMINA_MAX_RANK];
    LM_TRY(lm_transpose_of(node, perm));
    lm_view result = *view;
    for (int axis = 0; axis < node->output[0]->shape.rank; axis++)
        result.stride[axis] = view->stride[perm[axis]];
    return lm_layout_set_view(layout, node->output[0], &result);
}

static bool is_sliced(const lm_node *node) {
    const lm_op_row *row = lm_op_row_of(node->op);
    lm_slice slice;
    for (int i = 0; i < node->output_count; i++)
        if (!row->slice || (node->output[i] &&
                            !(lm_tensor_same_encoding(node->input[0], node->output[i]) && row->slice(node, i, &slice))))
            return false;
    return true;
}

static lamina_status slice_output(lm_layout *layout, const lm_node *node, int index, lm_view view) {
    lm_slice slice;
    lm_op_row_of(node->op)->slice(node, index, &slice);
    for (int axis = 0; axis < slice.extent.rank; axis++) {
        view.offset += slice.start[axis] * view.stride[axis];
        view.stride[axis] *= slice.extent.dim[axis] > 1 ? slice.step[axis] : 0;
    }
    return reshape(layout, &(lm_tensor){.type = node->input[0]->type, .shape = slice.extent}, &view,
                   node->output[index]);
}

static lamina_status plan_alias(lm_layout *layout, const lm_node *node) {
    const lm_tensor *input = node->input[0], *output = node->output[0];
    lm_view view;
    LM_TRY(lm_layout_peek(layout, input, &view));
    if (is_sliced(node)) {
        for (int i = 0; i < node->output_count; i++)
            if (node->output[i])
                LM_TRY(slice_output(layout, node, i, view));
        return LAMINA_OK;
    }
    if (node->op == LM_OP_TRANSPOSE)
        return transpose(layout, node, &view);
    if (node->op != LM_OP_EXPAND)
        return reshape(layout, input, &view, output);
    view = lm_view_broadcast(&input->shape, &view, &output->shape);
    return lm_layout_set_view(layout, output, &view);
}

static lamina_status plan_blocks(lm_layout *layout, const lm_node *node) {
    const lm_tensor *input = node->input[0], *output = node->output[0];
    lamina_shape split, box;
    int perm[LAMINA_MAX_RANK];
    lm_view from, to;
    LM_TRY(lm_blocks_of(node, &split, perm));
    LM_TRY(lm_layout_peek(layout, input, &from));
    const lm_order order = lm_order_of(input, &from);
    LM_TRY(lm_layout_place(layout, output, &order, &to));
    lm_view_reshape(&input->shape, &from, &split, &from); /* splitting axes never fails */
    const lm_view unmoved = from;
    box = split;
    for (int axis = 0; axis < box.rank; axis++) {
        box.dim[axis] = split.dim[perm[axis]];
        from.stride[axis] = unmoved.stride[perm[axis]];
    }
    lm_view_reshape(&output->shape, &to, &box, &to);
    return lm_layout_copy(layout, output, &box, &to, &from);
}

bool lm_can_join(const lm_node *node) {
    if ((node->op != LM_OP_CONCAT && node->op != LM_OP_STACK) || lm_has_clamp(node) || node->output[0]->quant.count > 1)
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (!lm_tensor_same_encoding(node->input[i], node->output[0]) || !lm_tensor_count(node->input[i]))
            return false;
    return true;
}

static lamina_status plan_concat(lm_layout *layout, const lm_node *node) {
    const lm_tensor *output = node->output[0];
    lm_view whole, from;
    LM_TRY(lm_layout_peek(layout, node->input[0], &from));
    const lm_order order = lm_order_of(node->input[0], &from);
    LM_TRY(lm_layout_place(layout, output, node->op == LM_OP_CONCAT ? &order : NULL, &whole));
    for (int i = 0; i < node->input_count; i++) {
        const lm_tensor *input = node->input[i];
        const lm_view part = lm_joined_part(node, &whole, i);
        LM_TRY(lm_layout_peek(layout, input, &from));
        if (lm_view_equal(input, &from, &part))
            continue;
        if (!layout->record.node_count)
            LM_TRY(lm_layout_take(layout, node));
        LM_TRY(lm_layout_copy(layout, input, &input->shape, &part, &from));
    }
    return LAMINA_OK;
}

static bool moves_blocks(const lm_node *node) {
    return node->op == LM_OP_DEPTH_TO_SPACE || node->op == LM_OP_SPACE_TO_DEPTH;
}

bool lm_is_move(const lm_node *node) {
    enum { MAX_COPIES = 256 }; /* past this the reference's one step is better */
    if (!lm_input(node, 0) || node->op == LM_OP_FUSED)
        return false;
    if (lm_can_join(node))
        return node->input_count <= MAX_COPIES;
    const bool moves = node->input[0]->quant.count <= 1 && !lm_has_clamp(node);
    const bool same = moves && lm_tensor_same_encoding(node->input[0], node->output[0]);
    return (moves && is_sliced(node)) || lm_is_reshape(node) ||
           (same && (node->op == LM_OP_TRANSPOSE || node->op == LM_OP_EXPAND || moves_blocks(node)));
}

lamina_status lm_layout_move(lm_layout *layout, const lm_node *node, bool *planned) {
    if (!(*planned = lm_is_move(node)))
        return LAMINA_OK;
    return (lm_can_join(node) ? plan_concat : moves_blocks(node) ? plan_blocks : plan_alias)(layout, node);
}

lm_tensor *lm_whole_of(const lm_tensor *piece, int axis, int64_t start) {
    const lm_node *node = piece->producer;
    if (!node || !lm_op_row_of(node->op)->slice || !lm_tensor_same_encoding(piece, node->input[0]))
        return NULL;
    int index = 0;
    while (node->output[index] != piece)
        index++;
    lm_slice slice;
    lm_tensor *whole = node->input[0];
    if (!lm_op_row_of(node->op)->slice(node, index, &slice) || !lm_shape_equal(&slice.extent, &piece->shape))
        return NULL;
    for (int a = 0; a < whole->shape.rank; a++)
        if (slice.step[a] != 1 || slice.start[a] != (a == axis ? start : 0) ||
            (a != axis && slice.extent.dim[a] != whole->shape.dim[a]))
            return NULL;
    return whole;
}
