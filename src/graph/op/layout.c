/* Operators that join, reorder or repeat whole tensors. */
#include "graph/op/family.h"

static lamina_status join_axis_of(const lm_node *node, int *axis) {
    return lm_axis_of(node, 0, node->input[0]->shape.rank + (node->op == LM_OP_STACK), axis);
}

static lamina_status infer_join(lm_node *node) {
    const lamina_shape *first = &node->input[0]->shape;
    const bool stacks = node->op == LM_OP_STACK;
    int axis;
    LM_TRY(lm_require_same_types(node, 0));
    LM_TRY(join_axis_of(node, &axis));
    lamina_shape out = *first;
    for (int i = 1; i < node->input_count; i++) {
        lamina_shape others = node->input[i]->shape;
        if (!stacks && others.rank == first->rank) {
            out.dim[axis] = lm_saturating_add(out.dim[axis], others.dim[axis]);
            others.dim[axis] = first->dim[axis];
        }
        LM_REQUIRE(lm_shape_equal(&others, first), "shapes %s and %s cannot be joined along axis %d",
                   lm_shape_format(first).text, lm_shape_format(&node->input[i]->shape).text, axis);
    }
    if (stacks)
        LM_TRY(lm_insert_axis(&out, axis, node->input_count));
    node->output[0]->shape = out;
    return LAMINA_OK;
}

static lamina_status run_join(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    lm_tensor *y = node->output[0];
    int axis;
    LM_TRY(join_axis_of(node, &axis));
    const int64_t rows = lm_shape_product(&y->shape, 0, axis), width = lm_tensor_count(y) / rows;
    int64_t column = 0;
    for (int i = 0; i < node->input_count; i++) {
        const int64_t run = lm_tensor_count(node->input[i]) / rows;
        for (int64_t row = 0; run && row < rows; row++)
            lm_copy_elements(y, row * width + column, node->input[i], row * run, run);
        column += run;
    }
    return LAMINA_OK;
}

lamina_status lm_transpose_of(const lm_node *node, int perm[LAMINA_MAX_RANK]) {
    const lamina_shape *shape = &node->input[0]->shape;
    lm_int_list given;
    LM_TRY(lm_int_list_of_attr(node, "perm", LAMINA_MAX_RANK, &given));
    LM_REQUIRE(!given.count || given.count == shape->rank, "perm has %d values for shape %s", given.count,
               lm_shape_format(shape).text);
    LM_TRY(lm_resolve_axes(&given, shape->rank, NULL));
    for (int i = 0; i < shape->rank; i++)
        perm[i] = given.count ? (int)given.value[i] : shape->rank - 1 - i;
    return LAMINA_OK;
}

static lamina_status infer_transpose(lm_node *node) {
    const lamina_shape *in = &node->input[0]->shape;
    int perm[LAMINA_MAX_RANK] = {0};
    LM_TRY(lm_transpose_of(node, perm));
    node->output[0]->shape.rank = in->rank;
    for (int i = 0; i < in->rank; i++)
        node->output[0]->shape.dim[i] = in->dim[perm[i]];
    return LAMINA_OK;
}

static lamina_status run_transpose(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const lm_tensor *x = node->input[0];
    int perm[LAMINA_MAX_RANK] = {0};
    int64_t dense[LAMINA_MAX_RANK], stride[LAMINA_MAX_RANK];
    LM_TRY(lm_transpose_of(node, perm));
    lm_shape_strides(&x->shape, dense);
    for (int i = 0; i < x->shape.rank; i++)
        stride[i] = dense[perm[i]];
    lm_copy_box(node->output[0], x, 0, &node->output[0]->shape, stride);
    return LAMINA_OK;
}

static lamina_status infer_expand(lm_node *node) {
    lamina_shape asked;
    LM_TRY(lm_shape_from_tensor(node->input[1], &asked));
    return lm_broadcast(&node->input[0]->shape, &asked, &node->output[0]->shape);
}

static lamina_status run_expand(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    lm_tensor *y = node->output[0];
    int64_t stride[LAMINA_MAX_RANK];
    lm_broadcast_strides(&node->input[0]->shape, y->shape.rank, stride);
    lm_copy_box(y, node->input[0], 0, &y->shape, stride);
    return LAMINA_OK;
}

static const lm_op_entry entries[] = {
    {LM_OP_CONCAT, .row = {"Concat", LM_OP_MOVES, 1, LM_ANY_COUNT, 0, .infer = infer_join, run_join}},
    {LM_OP_EXPAND, .row = {"Expand", LM_OP_MOVES, 2, 2, 1U << 1, .infer = infer_expand, run_expand}},
    {LM_OP_STACK, .row = {"Stack", LM_OP_MOVES, 1, LM_ANY_COUNT, 0, .infer = infer_join, run_join}},
    {LM_OP_TRANSPOSE, .row = {"Transpose", LM_OP_MOVES, 1, 1, 0, .infer = infer_transpose, run_transpose}},
};

const lm_op_family lm_layout_ops = LM_FAMILY(entries);
