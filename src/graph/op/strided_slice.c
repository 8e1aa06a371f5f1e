/* Slices as TensorFlow states them. */
#include "graph/op/family.h"

typedef struct sliced {
    lm_slice box;
    lamina_shape shape; /* with axes added and dropped */
} sliced;

typedef struct bounds {
    lm_int_list begin, end, step;
} bounds;

static bool has_bit(const lm_node *node, const char *mask, int bit) {
    return (uint64_t)lm_attr_int(node, mask, 0) >> bit & 1U;
}

static lamina_status keep_axis(sliced *result, int axis) {
    return lm_insert_axis(&result->shape, result->shape.rank, result->box.extent.dim[axis]);
}

/* Applies entry `i` of the bounds to `axis`. */
static lamina_status slice_axis(const lm_node *node, const bounds *given, int i, int axis, sliced *result) {
    const int64_t size = result->box.extent.dim[axis], step = given->step.value[i];
    const int64_t first = step > 0 ? 0 : INT64_MAX, last = step > 0 ? INT64_MAX : INT64_MIN;
    const int64_t begin = has_bit(node, "begin_mask", i) ? first : given->begin.value[i];
    const int64_t start = begin < 0 ? begin + size : begin;
    LM_REQUIRE(step != 0, "a stride is 0");
    if (has_bit(node, "shrink_axis_mask", i)) {
        LM_REQUIRE(start >= 0 && start < size, "index %" PRId64 " is outside an axis of %" PRId64, begin, size);
        lm_narrow_axis(&result->box, axis, start, start + 1, 1);
        return LAMINA_OK;
    }
    const int64_t offset = lm_attr_int(node, "relative_end", 0) ? lm_clamp(start, 0, size) : 0;
    const int64_t end = has_bit(node, "end_mask", i) ? last : lm_saturating_add(given->end.value[i], offset);
    lm_narrow_axis(&result->box, axis, begin, end, step);
    return keep_axis(result, axis);
}

/* An entry is an ellipsis, a new axis, or bounds for the next axis. Axes that no entry reaches stay whole. */
static lamina_status decode_strided(const lm_node *node, bounds *given, sliced *result) {
    const int rank = node->input[0]->shape.rank, count = given->begin.count;
    LM_TRY(lm_require_count(node->input[3], count));
    LM_TRY(lm_int_list_of(node->input[3], count, &given->step));
    int named = 0, axis = 0;
    for (int i = 0; i < count; i++)
        named += !has_bit(node, "ellipsis_mask", i) && !has_bit(node, "new_axis_mask", i);
    LM_REQUIRE(named <= rank, "it slices %d axes of shape %s", named, lm_shape_format(&node->input[0]->shape).text);
    for (int i = 0, unnamed = rank - named; i < count; i++) {
        if (has_bit(node, "ellipsis_mask", i)) {
            for (; unnamed; unnamed--)
                LM_TRY(keep_axis(result, axis++));
        } else if (has_bit(node, "new_axis_mask", i)) {
            LM_TRY(lm_insert_axis(&result->shape, result->shape.rank, 1));
        } else {
            LM_TRY(slice_axis(node, given, i, axis++, result));
        }
    }
    while (axis < rank)
        LM_TRY(keep_axis(result, axis++));
    return LAMINA_OK;
}

/* A size of -1 takes the rest of its axis. */
static lamina_status decode_sized(const lm_node *node, const bounds *given, sliced *result) {
    const lamina_shape *shape = &node->input[0]->shape;
    LM_TRY(lm_require_count(node->input[1], shape->rank));
    for (int axis = 0; axis < shape->rank; axis++) {
        const int64_t begin = given->begin.value[axis], size = given->end.value[axis];
        LM_REQUIRE(begin >= 0 && size >= -1 && lm_max(size, 0) <= shape->dim[axis] - begin,
                   "%" PRId64 " elements from %" PRId64 " do not fit axis %d of shape %s", size, begin, axis,
                   lm_shape_format(shape).text);
        lm_narrow_axis(&result->box, axis, begin, size < 0 ? INT64_MAX : begin + size, 1);
    }
    result->shape = result->box.extent;
    return LAMINA_OK;
}

static lamina_status decode(const lm_node *node, sliced *result) {
    bounds given;
    LM_TRY(lm_int_list_of(node->input[1], LM_COUNT(given.begin.value), &given.begin));
    LM_TRY(lm_require_count(node->input[2], given.begin.count));
    LM_TRY(lm_int_list_of(node->input[2], given.begin.count, &given.end));
    *result = (sliced){.box = lm_slab_of(&node->input[0]->shape, -1, 0, 0)};
    return node->op == LM_OP_SIZED_SLICE ? decode_sized(node, &given, result) : decode_strided(node, &given, result);
}

static lamina_status infer(lm_node *node) {
    sliced result;
    LM_TRY(decode(node, &result));
    node->output[0]->shape = result.shape;
    return LAMINA_OK;
}

static lamina_status run(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    sliced result;
    LM_TRY(decode(node, &result));
    lm_copy_slice(node->output[0], node->input[0], &result.box);
    return LAMINA_OK;
}

static bool box_of(const lm_node *node, int output, lm_slice *slice) {
    sliced result;
    if (output || decode(node, &result) != LAMINA_OK)
        return false;
    *slice = result.box;
    return true;
}

static lamina_status infer_update(lm_node *node) {
    const lamina_shape *whole = &node->input[0]->shape, *part = &node->input[1]->shape;
    LM_TRY(lm_require_type(node->input[1], node->input[0]->type));
    LM_TRY(lm_require_rank(node->input[1], whole->rank, whole->rank));
    LM_TRY(lm_require_integer(node->input[2]));
    LM_TRY(lm_require_count(node->input[2], whole->rank));
    for (int axis = 0; axis < whole->rank; axis++)
        LM_REQUIRE(part->dim[axis] <= whole->dim[axis], "an update of shape %s does not fit shape %s",
                   lm_shape_format(part).text, lm_shape_format(whole).text);
    return lm_infer_same_shape(node);
}

static lamina_status update(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const lm_tensor *part = node->input[1];
    lm_tensor *y = node->output[0];
    const int rank = y->shape.rank;
    int64_t stride[LAMINA_MAX_RANK], index[LAMINA_MAX_RANK] = {0}, first = 0;
    lm_shape_strides(&y->shape, stride);
    for (int axis = 0; axis < rank; axis++)
        first +=
            lm_clamp(lm_tensor_int(node->input[2], axis), 0, y->shape.dim[axis] - part->shape.dim[axis]) * stride[axis];
    lm_copy_elements(y, 0, node->input[0], 0, lm_tensor_count(y));
    for (int64_t i = 0, count = lm_tensor_count(part); i < count; i++, lm_next_index(part->shape.dim, rank, index))
        lm_copy_elements(y, first + lm_offset(index, stride, rank), part, i, 1);
    return LAMINA_OK;
}

static const lm_op_entry entries[] = {
    {LM_OP_UPDATE_SLICE, .row = {"UpdateSlice", LM_OP_MOVES, 3, 3, .infer = infer_update, update}},
    {LM_OP_STRIDED_SLICE, .row = {"StridedSlice", LM_OP_MOVES, 4, 4, ~1U, infer, run, .slice = box_of}},
    {LM_OP_SIZED_SLICE, .row = {"SizedSlice", LM_OP_MOVES, 3, 3, ~1U, infer, run, .slice = box_of}},
};

const lm_op_family lm_strided_slice_ops = LM_FAMILY(entries);
