/* Chooses where a tensor is written by looking ahead to where it ends up, so that nothing need copy it there. */
#include "graph/layout/layout.h"

enum { MAX_LOOK_AHEAD = 8, MAX_SEARCHED = 64 };

typedef struct place {
    bool found;
    lm_view view;
} place;

bool lm_is_reshape(const lm_node *node) {
    if (node->op == LM_OP_CAST)
        return lm_is_alias(node);
    return lm_node_is(node, LM_OP_RESHAPES) && node->output_count == 1 &&
           lm_tensor_same_encoding(node->input[0], node->output[0]) && !lm_has_clamp(node);
}

static int joined_axis(const lm_node *node) {
    const int64_t axis = lm_attr_int(node, "axis", 0);
    return (int)(axis < 0 ? axis + node->output[0]->shape.rank : axis);
}

lm_view lm_joined_part(const lm_node *node, const lm_view *whole, int index) {
    const int axis = joined_axis(node);
    lm_view part = *whole;
    if (node->op == LM_OP_STACK) {
        part.offset += index * whole->stride[axis];
        for (int a = axis; a < node->output[0]->shape.rank - 1; a++)
            part.stride[a] = whole->stride[a + 1];
    } else {
        for (int i = 0; i < index; i++)
            part.offset += node->input[i]->shape.dim[axis] * whole->stride[axis];
    }
    return part;
}

static lamina_status find_place(lm_layout *layout, const lm_tensor *tensor, const lm_order *order, int depth,
                                place *result);

static lamina_status allocate(lm_layout *layout, const lm_tensor *tensor, const lm_order *order, lm_view *view) {
    int buffer;
    LM_TRY(lm_layout_buffer(layout, lm_tensor_bytes(tensor) + 1, NULL, &buffer));
    *view = lm_view_packed(tensor, order, buffer);
    return LAMINA_OK;
}

/* A concatenation takes its layout from the first of its inputs to be written. */
static lamina_status place_in_concat(lm_layout *layout, const lm_node *concat, const lm_tensor *tensor,
                                     const lm_order *order, int depth, place *result) {
    const lm_tensor *whole = concat->output[0];
    if (!layout->views[whole->id]) {
        place outer = {0};
        LM_TRY(find_place(layout, whole, order, depth + 1, &outer));
        if (!outer.found) /* where it is found but runs another way, each input is copied, which the whole would be too
                           */
            LM_TRY(allocate(layout, whole, order, &outer.view));
        LM_TRY(lm_layout_set_view(layout, whole, &outer.view));
    }
    int index = 0;
    while (concat->input[index] != tensor)
        index++;
    *result = (place){true, lm_joined_part(concat, layout->views[whole->id], index)};
    return LAMINA_OK;
}

static lamina_status place_through_reshape(lm_layout *layout, const lm_node *node, const lm_order *order, int depth,
                                           place *result) {
    const lm_tensor *input = node->input[0], *output = node->output[0];
    lm_view view = lm_view_packed(input, order, 0);
    if (!lm_view_reshape(&input->shape, &view, &output->shape, &view)) {
        /* A writer needs only its innermost axis, so the others can take the order that the reshape wants. */
        if (order->axis[input->shape.rank - 1] != input->shape.rank - 1)
            return LAMINA_OK;
        view = lm_view_dense(output, 0);
    }
    const lm_order after = lm_order_of(output, &view);
    LM_TRY(find_place(layout, output, &after, depth + 1, result));
    result->found = result->found && lm_view_reshape(&output->shape, &result->view, &input->shape, &result->view);
    return LAMINA_OK;
}

static lamina_status place_through_transpose(lm_layout *layout, const lm_node *node, const lm_order *order, int depth,
                                             place *result) {
    int perm[LAMINA_MAX_RANK];
    LM_TRY(lm_transpose_of(node, perm));
    const int rank = node->output[0]->shape.rank;
    lm_order after = {0};
    for (int i = 0; i < rank; i++)
        for (int axis = 0; axis < rank; axis++)
            if (perm[axis] == order->axis[i])
                after.axis[i] = axis;
    LM_TRY(find_place(layout, node->output[0], &after, depth + 1, result));
    const lm_view transposed = result->view;
    for (int axis = 0; axis < rank; axis++)
        result->view.stride[perm[axis]] = transposed.stride[axis];
    return LAMINA_OK;
}

static lamina_status find_place(lm_layout *layout, const lm_tensor *tensor, const lm_order *order, int depth,
                                place *result) {
    const lm_graph *graph = layout->graph;
    for (int i = 0; i < graph->output_count && i < MAX_SEARCHED && !result->found; i++)
        if (graph->outputs[i] == tensor)
            *result = (place){true, lm_view_dense(tensor, graph->input_count + i)};
    if (result->found || depth > MAX_LOOK_AHEAD || !lm_tensor_count(tensor))
        return LAMINA_OK;
    for (int i = 0; i < lm_reader_count(&layout->uses, tensor); i++) {
        const lm_node *reader = lm_reader(&layout->uses, tensor, i);
        if (reader->op == LM_OP_CONCAT && reader->input_count <= MAX_SEARCHED && lm_can_join(reader))
            return place_in_concat(layout, reader, tensor, order, depth, result);
    }
    const lm_node *reader = lm_sole_reader(&layout->uses, tensor);
    if (!reader || reader->input[0] != tensor)
        return LAMINA_OK;
    if (lm_is_reshape(reader))
        return place_through_reshape(layout, reader, order, depth, result);
    if (reader->op == LM_OP_TRANSPOSE && lm_tensor_same_encoding(tensor, reader->output[0]))
        return place_through_transpose(layout, reader, order, depth, result);
    return LAMINA_OK;
}

lamina_status lm_layout_place(lm_layout *layout, const lm_tensor *tensor, const lm_order *order, lm_view *view) {
    if (layout->views[tensor->id]) {
        *view = *layout->views[tensor->id];
        return LAMINA_OK;
    }
    const lm_order wanted = order ? *order : lm_order_with_inner(tensor, -1);
    place final = {0};
    LM_TRY(find_place(layout, tensor, &wanted, 0, &final));
    *view = final.view;
    /* The very last axis counts even at an extent of 1: a step that writes channels last relies on it. */
    const int inner = tensor->shape.rank ? wanted.axis[tensor->shape.rank - 1] : -1;
    const bool fits = order ? lm_view_runs_along(tensor, view, inner) : lm_view_is_dense(tensor, view);
    if (!final.found || !fits)
        LM_TRY(allocate(layout, tensor, &wanted, view));
    return lm_layout_set_view(layout, tensor, view);
}

lamina_status lm_layout_place_in_output(lm_layout *layout, const lm_tensor *tensor, const lm_order *order) {
    place final = {0};
    if (!layout->views[tensor->id] && lm_reader_count(&layout->uses, tensor) + layout->uses.is_output[tensor->id] == 1)
        LM_TRY(find_place(layout, tensor, order, 0, &final));
    const bool is_output = final.found && final.view.buffer < layout->graph->input_count + layout->graph->output_count;
    return is_output ? lm_layout_set_view(layout, tensor, &final.view) : LAMINA_OK;
}
