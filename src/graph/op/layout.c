/* Operators that join, reorder or repeat whole tensors. */
#include "graph/op/family.h"

static lamina_status join_axis_of(const lm_node *node, int *axis) {
    return lm_axis_of(node, 0, node->input[0]->shape.rank + (node->op == LM_OP_STACK), axis);
}

/* The first input that has elements, or else the very first. */
static int leading_input(const lm_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (lm_tensor_count(node->input[i]))
            return i;
    return 0;
}

/* As in ONNX Runtime, Concat leaves out an empty input that does not fit the others, such as a loop starts from. */
static lamina_status infer_join(lm_node *node) {
    const bool stacks = node->op == LM_OP_STACK;
    int axis;
    LM_TRY(lm_require_same_types(node, 0));
    LM_TRY(join_axis_of(node, &axis));
    const lamina_shape *first = &node->input[leading_input(node)]->shape;
    lamina_shape out = *first;
    int64_t total = 0;
    for (int i = 0; i < node->input_count; i++) {
        const lamina_shape *given = &node->input[i]->shape;
        lamina_shape others = *given;
        if (!stacks)
            others.dim[axis] = first->dim[axis];
        const bool fits = lm_shape_equal(&others, first);
        LM_REQUIRE(fits || (!stacks && given->rank == first->rank && !lm_shape_count(given)),
                   "shapes %s and %s cannot be joined along axis %d", lm_shape_format(first).text,
                   lm_shape_format(given).text, axis);
        total = lm_saturating_add(total, fits && !stacks ? given->dim[axis] : 0);
    }
    if (!stacks)
        out.dim[axis] = total;
    else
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
