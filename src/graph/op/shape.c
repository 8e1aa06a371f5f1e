/* Operators that change a shape and not the elements, or that report one; and Constant. */
#include "graph/op/family.h"

static lamina_status infer_reshape(lm_node *node) {
    const lamina_shape *in = &node->input[0]->shape;
    lamina_shape asked;
    LM_TRY(lm_shape_from_tensor(node->input[1], &asked));
    lamina_shape out = asked;
    int free_axis = -1;
    int64_t known = 1;
    bool valid = true;
    for (int axis = 0; axis < out.rank; axis++) {
        if (out.dim[axis] == 0 && !lm_attr_int(node, "allowzero", 0))
            out.dim[axis] = axis < in->rank ? in->dim[axis] : INT64_MIN;
        if (out.dim[axis] == -1 && free_axis < 0) {
            free_axis = axis;
        } else {
            valid &= out.dim[axis] >= 0;
            known = lm_saturating_mul(known, out.dim[axis]);
        }
    }
    const int64_t count = lm_shape_count(in);
    valid = valid && (free_axis < 0 ? known == count : known > 0 && count % known == 0);
    LM_REQUIRE(valid, "shape %s cannot become %s", lm_shape_format(in).text, lm_shape_format(&asked).text);
    if (free_axis >= 0)
        out.dim[free_axis] = count / known;
    node->output[0]->shape = out;
    return LAMINA_OK;
}

static lamina_status infer_flatten(lm_node *node) {
    const lamina_shape *in = &node->input[0]->shape;
    int axis = in->rank;
    if (lm_attr_int(node, "axis", 1) != in->rank)
        LM_TRY(lm_axis_of(node, 1, in->rank, &axis));
    node->output[0]->shape = LM_SHAPE(lm_shape_product(in, 0, axis), lm_shape_product(in, axis, in->rank));
    return LAMINA_OK;
}

static lamina_status infer_squeeze(lm_node *node) {
    const lamina_shape *in = &node->input[0]->shape;
    lamina_shape out = *in;
    lm_int_list axes;
    unsigned chosen;
    LM_TRY(lm_int_list_of(lm_input(node, 1), LM_COUNT(axes.value), &axes));
    LM_TRY(lm_axes_mask(&axes, in->rank, &chosen));
    for (int axis = in->rank - 1; axis >= 0; axis--) {
        if (axes.count ? !(chosen >> axis & 1U) : in->dim[axis] != 1)
            continue;
        LM_REQUIRE(in->dim[axis] == 1, "axis %d of shape %s is not 1", axis, lm_shape_format(in).text);
        lm_remove_axis(&out, axis);
    }
    node->output[0]->shape = out;
    return LAMINA_OK;
}

static lamina_status infer_unsqueeze(lm_node *node) {
    lamina_shape out = node->input[0]->shape;
    lm_int_list axes;
    unsigned chosen;
    LM_TRY(lm_int_list_of(node->input[1], LM_COUNT(axes.value), &axes));
    const int rank = out.rank + axes.count;
    LM_TRY(lm_resolve_axes(&axes, rank, &chosen));
    for (int axis = 0; axis < rank; axis++)
        if (chosen >> axis & 1U)
            LM_TRY(lm_insert_axis(&out, axis, 1));
    node->output[0]->shape = out;
    return LAMINA_OK;
}

static lamina_status run_copy(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    if (node->output[0]->data != node->input[0]->data)
        lm_copy_elements(node->output[0], 0, node->input[0], 0, lm_tensor_count(node->output[0]));
    return LAMINA_OK;
}

static int64_t shape_bound(const lm_node *node, const char *name, int64_t fallback) {
    const int64_t rank = node->input[0]->shape.rank, bound = lm_attr_int(node, name, fallback);
    return lm_clamp(bound < 0 ? bound + rank : bound, 0, rank);
}

static lamina_status infer_shape(lm_node *node) {
    const int64_t count = shape_bound(node, "end", LAMINA_MAX_RANK) - shape_bound(node, "start", 0);
    node->output[0]->shape = LM_SHAPE(lm_max(count, 0));
    return LAMINA_OK;
}

static lamina_status run_shape(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const int64_t *extents = node->input[0]->shape.dim + shape_bound(node, "start", 0);
    for (int64_t i = 0; i < lm_tensor_count(node->output[0]); i++)
        lm_store_int(node->output[0], i, extents[i]);
    return LAMINA_OK;
}

static lamina_status infer_size(lm_node *node) {
    node->output[0]->shape = (lamina_shape){0};
    return LAMINA_OK;
}

static lamina_status run_size(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    lm_store_int(node->output[0], 0, lm_tensor_count(node->input[0]));
    return LAMINA_OK;
}

static const lm_tensor *value_of(const lm_node *node) {
    const lm_attr *attr = lm_attr_find(node, "value", LM_ATTR_TENSOR);
    return attr ? attr->tensor : NULL;
}

static lamina_type type_of_constant(const lm_node *node, int output) {
    (void)output;
    return value_of(node) ? value_of(node)->type : LAMINA_TYPE_UNKNOWN;
}

static lamina_status infer_constant(lm_node *node) {
    const lm_tensor *value = value_of(node);
    LM_REQUIRE(value && value->data && value->type != LAMINA_TYPE_UNKNOWN, "it has no value");
    node->output[0]->shape = value->shape;
    return LAMINA_OK;
}

static lamina_status run_constant(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const lm_tensor *value = value_of(node);
    if (value && node->output[0]->data != value->data)
        lm_copy_elements(node->output[0], 0, value, 0, lm_tensor_count(value));
    return LAMINA_OK;
}

enum { RESHAPES = LM_OP_MOVES | LM_OP_RESHAPES };

static lamina_status infer_broadcast_shapes(lm_node *node) {
    node->output[0]->shape = LM_SHAPE(lm_max(lm_tensor_count(node->input[0]), lm_tensor_count(node->input[1])));
    return LAMINA_OK;
}

static lamina_status run_broadcast_shapes(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    lamina_shape a, b;
    LM_TRY(lm_shape_from_tensor(node->input[0], &a));
    LM_TRY(lm_shape_from_tensor(node->input[1], &b));
    LM_TRY(lm_broadcast(&a, &b, &a));
    for (int axis = 0; axis < a.rank; axis++)
        lm_store_int(node->output[0], axis, a.dim[axis]);
    return LAMINA_OK;
}

static const lm_op_entry entries[] = {
    {LM_OP_BROADCAST_SHAPES,
     .row = {"BroadcastShapes", 0, 2, 2, 0, infer_broadcast_shapes, run_broadcast_shapes, lm_no_cost}},
    {LM_OP_FLATTEN, .row = {"Flatten", RESHAPES, 1, 1, 0, .infer = infer_flatten, run_copy}},
    {LM_OP_IDENTITY, .row = {"Identity", RESHAPES, 1, 1, 0, .infer = lm_infer_same_shape, run_copy}},
    {LM_OP_RESHAPE, .row = {"Reshape", RESHAPES, 2, 2, 1U << 1, .infer = infer_reshape, run_copy}},
    {LM_OP_SQUEEZE, .row = {"Squeeze", RESHAPES, 1, 2, 1U << 1, .infer = infer_squeeze, run_copy}},
    {LM_OP_UNSQUEEZE, .row = {"Unsqueeze", RESHAPES, 2, 2, 1U << 1, .infer = infer_unsqueeze, run_copy}},
    {LM_OP_SHAPE, .row = {"Shape", LM_OP_READS_SHAPE, 1, 1, 0, .infer = infer_shape, run_shape, lm_no_cost},
     .type = lm_gives_int64},
    {LM_OP_SIZE, .row = {"Size", LM_OP_READS_SHAPE, 1, 1, 0, .infer = infer_size, run_size, lm_no_cost},
     .type = lm_gives_int64},
    {LM_OP_CONSTANT, .row = {"Constant", 0, 0, 0, 0, .infer = infer_constant, run_constant, lm_no_cost},
     .type = type_of_constant},
};

const lm_op_family lm_shape_ops = LM_FAMILY(entries);
