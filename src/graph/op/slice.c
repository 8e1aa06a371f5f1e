/* Operators whose outputs are parts of input 0. */
#include "graph/op/family.h"

lm_slice lm_slab_of(const lamina_shape *shape, int axis, int64_t start, int64_t extent) {
    lm_slice slice = {.extent = *shape};
    for (int i = 0; i < shape->rank; i++)
        slice.step[i] = 1;
    if (axis >= 0) {
        slice.start[axis] = start;
        slice.extent.dim[axis] = extent;
    }
    return slice;
}

void lm_copy_slice(lm_tensor *y, const lm_tensor *x, const lm_slice *slice) {
    int64_t stride[LAMINA_MAX_RANK];
    lm_shape_strides(&x->shape, stride);
    const int64_t first = lm_offset(slice->start, stride, x->shape.rank);
    for (int i = 0; i < x->shape.rank; i++)
        stride[i] *= slice->step[i];
    lm_copy_box(y, x, first, &slice->extent, stride);
}

/* Bounds are clamped in 64 bits. A step that is never taken becomes 1, so that every step is less than its extent. */
void lm_narrow_axis(lm_slice *slice, int64_t axis, int64_t start, int64_t end, int64_t step) {
    const int64_t size = slice->extent.dim[axis];
    const bool back = step < 0;
    start = lm_clamp(start < 0 ? start + size : start, 0, size - back);
    end = lm_clamp(end < 0 ? end + size : end, -(int64_t)back, size - back);
    step = lm_clamp(step, -size - 1, size + 1);
    const int64_t count = lm_ceil_div(lm_max(back ? start - end : end - start, 0), back ? -step : step);
    slice->start[axis] = count ? start : 0;
    slice->step[axis] = count > 1 ? step : 1;
    slice->extent.dim[axis] = count;
}

static lamina_status decode_slice(const lm_node *node, lm_slice *slice) {
    const lamina_shape *shape = &node->input[0]->shape;
    lm_int_list starts, ends, axes, steps;
    LM_TRY(lm_int_list_of(node->input[1], shape->rank, &starts));
    LM_TRY(lm_int_list_of(node->input[2], shape->rank, &ends));
    LM_TRY(lm_int_list_of(lm_input(node, 3), shape->rank, &axes));
    LM_TRY(lm_int_list_of(lm_input(node, 4), shape->rank, &steps));
    LM_REQUIRE(ends.count == starts.count && (!axes.count || axes.count == starts.count) &&
                   (!steps.count || steps.count == starts.count),
               "it has %d starts, %d ends, %d axes and %d steps", starts.count, ends.count, axes.count, steps.count);
    LM_TRY(lm_resolve_axes(&axes, shape->rank, NULL));
    *slice = lm_slab_of(shape, -1, 0, 0);
    for (int i = 0; i < starts.count; i++) {
        const int64_t step = steps.count ? steps.value[i] : 1;
        LM_REQUIRE(step != 0, "a step is 0");
        /* As in ONNX Runtime, the largest integer leaves the end open in either direction. */
        const bool is_open = step < 0 && (ends.value[i] == INT32_MAX || ends.value[i] == INT64_MAX);
        lm_narrow_axis(slice, axes.count ? axes.value[i] : i, starts.value[i], is_open ? INT64_MIN : ends.value[i],
                       step);
    }
    return LAMINA_OK;
}

static lamina_status infer_slice(lm_node *node) {
    lm_slice slice;
    LM_TRY(decode_slice(node, &slice));
    node->output[0]->shape = slice.extent;
    return LAMINA_OK;
}

static lamina_status run_slice(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    lm_slice slice;
    LM_TRY(decode_slice(node, &slice));
    lm_copy_slice(node->output[0], node->input[0], &slice);
    return LAMINA_OK;
}

static bool slice_of_slice(const lm_node *node, int output, lm_slice *slice) {
    return output == 0 && decode_slice(node, slice) == LAMINA_OK;
}

static const lm_tensor *sizes_of(const lm_node *node) {
    const lm_tensor *sizes = lm_input(node, 1);
    return sizes && lm_tensor_count(sizes) ? sizes : NULL;
}

/* What the other sizes leave of the axis. */
static int64_t remaining_extent(const lm_node *node, int axis, int part) {
    int64_t rest = node->input[0]->shape.dim[axis];
    for (int i = 0; i < node->output_count && rest >= 0; i++) {
        const int64_t size = i == part ? 0 : lm_tensor_int(sizes_of(node), i);
        rest = size < 0 ? -1 : rest - size;
    }
    return rest;
}

/* For Split and Unstack. Without sizes the parts are equal, except that the last may be short. */
static int64_t part_extent(const lm_node *node, int axis, int part) {
    if (sizes_of(node)) {
        const int64_t given = lm_tensor_int(sizes_of(node), part);
        return given == -1 ? remaining_extent(node, axis, part) : given;
    }
    const int64_t size = node->input[0]->shape.dim[axis], share = lm_ceil_div(size, node->output_count);
    return lm_clamp(size - part * share, 0, share);
}

static lamina_status infer_parts(lm_node *node) {
    const lamina_shape *in = &node->input[0]->shape;
    int axis;
    LM_TRY(lm_axis_of(node, 0, in->rank, &axis));
    LM_TRY(lm_require_integer(sizes_of(node)));
    LM_TRY(lm_require_count(sizes_of(node), node->output_count));
    LM_REQUIRE(node->op == LM_OP_SPLIT || in->dim[axis] == node->output_count,
               "axis %d of shape %s does not give %d outputs", axis, lm_shape_format(in).text, node->output_count);
    int64_t total = 0;
    for (int i = 0; i < node->output_count; i++) {
        const int64_t extent = part_extent(node, axis, i);
        LM_REQUIRE(extent >= 0, "a part has the size %" PRId64, extent);
        total = lm_saturating_add(total, extent);
        if (!node->output[i])
            continue;
        node->output[i]->shape = lm_slab_of(in, axis, 0, extent).extent;
        if (node->op == LM_OP_UNSTACK)
            lm_remove_axis(&node->output[i]->shape, axis);
    }
    LM_REQUIRE(total == in->dim[axis], "the parts add up to %" PRId64 " along axis %d of shape %s", total, axis,
               lm_shape_format(in).text);
    return LAMINA_OK;
}

static lamina_status run_parts(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const lm_tensor *x = node->input[0];
    int axis;
    LM_TRY(lm_axis_of(node, 0, x->shape.rank, &axis));
    int64_t start = 0;
    for (int i = 0; i < node->output_count; i++) {
        const lm_slice slice = lm_slab_of(&x->shape, axis, start, part_extent(node, axis, i));
        if (node->output[i])
            lm_copy_slice(node->output[i], x, &slice);
        start += slice.extent.dim[axis];
    }
    return LAMINA_OK;
}

static bool slice_of_part(const lm_node *node, int output, lm_slice *slice) {
    const lamina_shape *shape = &node->input[0]->shape;
    int axis;
    if ((sizes_of(node) && !sizes_of(node)->data) || lm_axis_of(node, 0, shape->rank, &axis) != LAMINA_OK)
        return false;
    int64_t start = 0;
    for (int i = 0; i < output; i++)
        start += part_extent(node, axis, i);
    *slice = lm_slab_of(shape, axis, start, part_extent(node, axis, output));
    return true;
}

static lamina_status infer_gather(lm_node *node) {
    const lamina_shape *indices = &node->input[1]->shape;
    lamina_shape out = node->input[0]->shape;
    int axis;
    LM_TRY(lm_require_integer(node->input[1]));
    LM_TRY(lm_axis_of(node, 0, out.rank, &axis));
    lm_remove_axis(&out, axis);
    for (int i = 0; i < indices->rank; i++)
        LM_TRY(lm_insert_axis(&out, axis + i, indices->dim[i]));
    node->output[0]->shape = out;
    return LAMINA_OK;
}

static lamina_status run_gather(const lm_node *node, const lm_evaluator *evaluator) {
    const lm_tensor *x = node->input[0];
    const int64_t count = lm_tensor_count(node->input[1]);
    int axis;
    int64_t *source[LAMINA_MAX_RANK] = {0};
    LM_TRY(lm_axis_of(node, 0, x->shape.rank, &axis));
    LM_NEW(evaluator->scratch, source[axis], count);
    for (int64_t i = 0; i < count; i++)
        LM_TRY(lm_checked_index(node->input[1], i, x->shape.dim[axis], &source[axis][i]));
    lm_tensor flat = *node->output[0];
    flat.shape = lm_slab_of(&x->shape, axis, 0, count).extent;
    lm_copy_indexed(&flat, x, source, NULL);
    return LAMINA_OK;
}

static bool slice_of_gather(const lm_node *node, int output, lm_slice *slice) {
    const lamina_shape *shape = &node->input[0]->shape;
    int axis;
    int64_t index;
    if (output || !node->input[1]->data || lm_tensor_count(node->input[1]) != 1 ||
        lm_axis_of(node, 0, shape->rank, &axis) != LAMINA_OK ||
        lm_checked_index(node->input[1], 0, shape->dim[axis], &index) != LAMINA_OK)
        return false;
    *slice = lm_slab_of(shape, axis, index, 1);
    return true;
}

static const lm_op_entry entries[] = {
    {LM_OP_GATHER,
     .row = {"Gather", LM_OP_MOVES, 2, 2, 0, .infer = infer_gather, run_gather, .slice = slice_of_gather}},
    {LM_OP_SLICE, .row = {"Slice", LM_OP_MOVES, 3, 5, ~1U, .infer = infer_slice, run_slice, .slice = slice_of_slice}},
    {LM_OP_SPLIT, .row = {"Split", LM_OP_MOVES, 1, 2, 1U << 1, .infer = infer_parts, run_parts, .slice = slice_of_part},
     .may_omit_output = true},
    {LM_OP_UNSTACK, .row = {"Unstack", LM_OP_MOVES, 1, 1, 0, .infer = infer_parts, run_parts, .slice = slice_of_part},
     .may_omit_output = true},
};

const lm_op_family lm_slice_ops = LM_FAMILY(entries);
