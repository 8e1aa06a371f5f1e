/* Operators that only move elements. Most become views; the rest become copies between views. */
#include <stdlib.h>

#include "cpu/nest.h"
#include "cpu/planner.h"

typedef struct copy_step {
    lm_nest nest;
    lm_view views[2];
    int64_t size;
} copy_step;

static void copy_planes(const void *work, const lm_step_run *run, const lm_plane *planes, int64_t rows,
                        int64_t columns) {
    (void)run;
    lm_copy_plane(planes[0], planes[1], rows, columns, ((const copy_step *)work)->size);
}

static void run_copy(const void *work, const lm_step_run *run) {
    lm_nest_run(&((const copy_step *)work)->nest, run, copy_planes, work);
}

lamina_status lm_plan_copy(lm_planner *planner, const lm_tensor *tensor, const lamina_shape *shape, const lm_view *to,
                           const lm_view *from) {
    copy_step *step;
    LM_NEW(planner->arena, step, 1);
    *step = (copy_step){.views = {*to, *from}, .size = (int64_t)lamina_type_size(tensor->type)};
    step->nest = lm_nest_make(shape, step->views, 2);
    const int column_axis = step->nest.extent.rank - 1;
    bool transposes = false;
    for (int axis = 0; axis < column_axis && !transposes && step->views[1].stride[column_axis] != step->size; axis++)
        if ((transposes = step->views[1].stride[axis] == step->size && step->nest.extent.dim[axis] > 1))
            lm_nest_use_as_rows(&step->nest, axis);
    const int64_t bytes = lm_shape_count(shape) * step->size;
    planner->record.result = tensor;
    planner->record.bytes_read = planner->record.bytes_written = bytes;
    LM_TRY(lm_plan_touch(planner, to));
    LM_TRY(lm_plan_touch(planner, from));
    return lm_plan_add(planner,
                       (lm_step){run_copy, step, .cycles = bytes / 8, .kernel = transposes ? "transpose" : "copy"});
}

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
static lamina_status reshape(lm_planner *planner, const lm_tensor *input, const lm_view *view,
                             const lm_tensor *output) {
    lm_view result;
    if (lm_view_reshape(&input->shape, view, &output->shape, &result))
        return lm_plan_set_view(planner, output, &result);
    /* The copy keeps channels last where it can, which is what a channel shuffle needs. */
    const lm_order order = lm_order_with_inner(output, matching_axis(input, view, &output->shape));
    result = lm_view_packed(output, &order, 0);
    const bool keeps_order = lm_view_reshape(&output->shape, &result, &input->shape, &result);
    LM_TRY(lm_plan_place(planner, output, keeps_order ? &order : NULL, &result));
    if (!lm_view_reshape(&output->shape, &result, &input->shape, &result)) { /* placed with gaps that get in the way */
        LM_TRY(lm_plan_temporary(planner, lm_tensor_bytes(output), &result));
        const lm_view dense = lm_view_dense(output, result.buffer);
        LM_TRY(lm_plan_set_view(planner, output, &dense));
        result = lm_view_dense(input, result.buffer);
    }
    return lm_plan_copy(planner, output, &input->shape, &result, view);
}

static lamina_status transpose(lm_planner *planner, const lm_node *node, const lm_view *view) {
    int perm[LAMINA_MAX_RANK];
    LM_TRY(lm_transpose_of(node, perm));
    lm_view result = *view;
    for (int axis = 0; axis < node->output[0]->shape.rank; axis++)
        result.stride[axis] = view->stride[perm[axis]];
    return lm_plan_set_view(planner, node->output[0], &result);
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

static lamina_status slice_output(lm_planner *planner, const lm_node *node, int index, lm_view view) {
    lm_slice slice;
    lm_op_row_of(node->op)->slice(node, index, &slice);
    for (int axis = 0; axis < slice.extent.rank; axis++) {
        view.offset += slice.start[axis] * view.stride[axis];
        view.stride[axis] *= slice.extent.dim[axis] > 1 ? slice.step[axis] : 0;
    }
    return reshape(planner, &(lm_tensor){.type = node->input[0]->type, .shape = slice.extent}, &view,
                   node->output[index]);
}

lamina_status lm_plan_alias(lm_planner *planner, const lm_node *node, bool *planned) {
    if (!lm_input(node, 0) || node->op == LM_OP_FUSED)
        return LAMINA_OK;
    const lm_tensor *input = node->input[0], *output = node->output[0];
    const bool moves = input->quant.count <= 1 && !lm_has_clamp(node);
    const bool same = moves && lm_tensor_same_encoding(input, output);
    const bool sliced = moves && is_sliced(node);
    *planned = sliced || lm_is_reshape(node) || (same && (node->op == LM_OP_TRANSPOSE || node->op == LM_OP_EXPAND));
    if (!*planned)
        return LAMINA_OK;
    lm_view view;
    LM_TRY(lm_plan_peek(planner, input, &view));
    if (sliced) {
        for (int i = 0; i < node->output_count; i++)
            if (node->output[i])
                LM_TRY(slice_output(planner, node, i, view));
        return LAMINA_OK;
    }
    if (node->op == LM_OP_TRANSPOSE)
        return transpose(planner, node, &view);
    if (node->op != LM_OP_EXPAND)
        return reshape(planner, input, &view, output);
    view = lm_view_broadcast(&input->shape, &view, &output->shape);
    return lm_plan_set_view(planner, output, &view);
}

lamina_status lm_plan_blocks(lm_planner *planner, const lm_node *node, bool *planned) {
    if (node->op != LM_OP_DEPTH_TO_SPACE && node->op != LM_OP_SPACE_TO_DEPTH)
        return LAMINA_OK;
    const lm_tensor *input = node->input[0], *output = node->output[0];
    if (!(*planned = input->quant.count <= 1 && lm_tensor_same_encoding(input, output) && !lm_has_clamp(node)))
        return LAMINA_OK;
    lamina_shape split, box;
    int perm[LAMINA_MAX_RANK];
    lm_view from, to;
    LM_TRY(lm_blocks_of(node, &split, perm));
    LM_TRY(lm_plan_peek(planner, input, &from));
    const lm_order order = lm_order_of(input, &from);
    LM_TRY(lm_plan_place(planner, output, &order, &to));
    lm_view_reshape(&input->shape, &from, &split, &from); /* splitting axes never fails */
    const lm_view unmoved = from;
    box = split;
    for (int axis = 0; axis < box.rank; axis++) {
        box.dim[axis] = split.dim[perm[axis]];
        from.stride[axis] = unmoved.stride[perm[axis]];
    }
    lm_view_reshape(&output->shape, &to, &box, &to);
    return lm_plan_copy(planner, output, &box, &to, &from);
}

bool lm_can_join(const lm_node *node) {
    if ((node->op != LM_OP_CONCAT && node->op != LM_OP_STACK) || lm_has_clamp(node) || node->output[0]->quant.count > 1)
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (!lm_tensor_same_encoding(node->input[i], node->output[0]) || !lm_tensor_count(node->input[i]))
            return false;
    return true;
}

lamina_status lm_plan_concat(lm_planner *planner, const lm_node *node, bool *planned) {
    enum { MAX_COPIES = 256 }; /* past this the reference's one step is better */
    if (!lm_can_join(node) || node->input_count > MAX_COPIES)
        return LAMINA_OK;
    const lm_tensor *output = node->output[0];
    lm_view whole, from;
    LM_TRY(lm_plan_peek(planner, node->input[0], &from));
    const lm_order order = lm_order_of(node->input[0], &from);
    LM_TRY(lm_plan_place(planner, output, node->op == LM_OP_CONCAT ? &order : NULL, &whole));
    for (int i = 0; i < node->input_count; i++) {
        const lm_tensor *input = node->input[i];
        const lm_view part = lm_joined_part(node, &whole, i);
        LM_TRY(lm_plan_peek(planner, input, &from));
        if (lm_view_equal(input, &from, &part))
            continue;
        if (!planner->record.node_count)
            LM_TRY(lm_plan_take(planner, node));
        LM_TRY(lm_plan_copy(planner, input, &input->shape, &part, &from));
    }
    *planned = true;
    return LAMINA_OK;
}
