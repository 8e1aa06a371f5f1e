/* Operators that make a pattern. */
#include "graph/op/family.h"

static const lm_tensor *fill_value_of(const lm_node *node) {
    static const float zero = 0;
    static const lm_tensor fallback = {.name = "value", .type = LAMINA_FLOAT32, .data = (void *)&zero};
    const lm_attr *attr = lm_attr_find(node, "value", LM_ATTR_TENSOR);
    return attr && attr->tensor ? attr->tensor : &fallback;
}

static lamina_type fill_type(const lm_node *node, int output) {
    (void)output;
    return fill_value_of(node)->type;
}

static lamina_status infer_constant_of_shape(lm_node *node) {
    LM_TRY(lm_require_count(fill_value_of(node), 1));
    return lm_shape_from_tensor(node->input[0], &node->output[0]->shape);
}

static lamina_status constant_of_shape(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    lm_fill(node->output[0], lm_element(fill_value_of(node), 0));
    return LAMINA_OK;
}

/* Unsigned, because the distance between two int64 values may not fit in one. */
static int64_t integer_steps(int64_t start, int64_t limit, int64_t delta) {
    if (delta > 0 ? limit <= start : limit >= start)
        return 0;
    const uint64_t distance = delta > 0 ? (uint64_t)limit - (uint64_t)start : (uint64_t)start - (uint64_t)limit;
    const uint64_t steps = (distance - 1) / (delta > 0 ? (uint64_t)delta : -(uint64_t)delta) + 1;
    return steps < INT64_MAX ? (int64_t)steps : INT64_MAX;
}

static lamina_status infer_range(lm_node *node) {
    const lm_tensor *start = node->input[0], *limit = node->input[1], *delta = node->input[2];
    LM_TRY(lm_require_same_types(node, 0));
    for (int i = 0; i < 3; i++)
        LM_TRY(lm_require_count(node->input[i], 1));
    LM_REQUIRE(lm_tensor_number(delta, 0) != 0, "the step is zero");
    int64_t count;
    if (lm_type_is_float(start->type)) {
        double distance = lm_tensor_number(limit, 0) - lm_tensor_number(start, 0);
        count = (int64_t)fmin(fmax(ceil(distance / lm_tensor_number(delta, 0)), 0), 0x1p62);
    } else {
        count = integer_steps(lm_tensor_int(start, 0), lm_tensor_int(limit, 0), lm_tensor_int(delta, 0));
    }
    node->output[0]->shape = LM_SHAPE(count);
    return LAMINA_OK;
}

static lamina_status range(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const lm_tensor *start = node->input[0], *delta = node->input[2];
    lm_tensor *y = node->output[0];
    for (int64_t i = 0; i < y->shape.dim[0]; i++) {
        if (lm_type_is_float(y->type))
            lm_store_number(y, i, lm_tensor_number(start, 0) + (double)i * lm_tensor_number(delta, 0));
        else
            lm_store_int(y, i, (int64_t)(lm_tensor_int(start, 0) + (uint64_t)i * lm_tensor_int(delta, 0)));
    }
    return LAMINA_OK;
}

static lamina_type one_hot_type(const lm_node *node, int output) {
    (void)output;
    return node->input[2]->type;
}

static lamina_status infer_one_hot(lm_node *node) {
    int axis;
    LM_TRY(lm_require_count(node->input[1], 1));
    LM_TRY(lm_require_count(node->input[2], 2));
    LM_TRY(lm_axis_of(node, -1, node->input[0]->shape.rank + 1, &axis));
    const int64_t depth = lm_tensor_int(node->input[1], 0);
    LM_REQUIRE(depth >= 0, "the depth is negative");
    node->output[0]->shape = node->input[0]->shape;
    return lm_insert_axis(&node->output[0]->shape, axis, depth);
}

static lamina_status one_hot(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const lm_tensor *indices = node->input[0], *values = node->input[2];
    lm_tensor *y = node->output[0];
    int axis;
    LM_TRY(lm_axis_of(node, -1, y->shape.rank, &axis));
    const lm_lines lines = lm_lines_along(&y->shape, axis);
    const int64_t lowest = lm_attr_int(node, "wrap", 1) ? -lines.length : 0;
    lm_fill(y, lm_element(values, 0));
    for (int64_t line = 0; line < lines.count; line++) {
        const int64_t hot = lm_tensor_int(indices, line);
        if (hot >= lowest && hot < lines.length)
            lm_copy_elements(y, lm_line_element(&lines, line, hot < 0 ? hot + lines.length : hot), values, 1, 1);
    }
    return LAMINA_OK;
}

static lamina_status infer_trilu(lm_node *node) {
    LM_TRY(lm_require_rank(node->input[0], 2, LAMINA_MAX_RANK));
    LM_TRY(lm_require_count(lm_input(node, 1), 1));
    return lm_infer_same_shape(node);
}

static lamina_status trilu(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    lm_tensor *y = node->output[0];
    const int64_t height = y->shape.dim[y->shape.rank - 2], width = y->shape.dim[y->shape.rank - 1];
    const int64_t diagonal = lm_input(node, 1) ? lm_clamp(lm_tensor_int(node->input[1], 0), -height, width) : 0;
    const bool upper = lm_attr_int(node, "upper", 1) != 0;
    memset(y->data, 0, lm_tensor_bytes(y));
    for (int64_t row = 0; row < lm_tensor_count(y) / width; row++) {
        const int64_t edge = lm_clamp(row % height + diagonal + !upper, 0, width);
        const int64_t first = row * width + (upper ? edge : 0);
        lm_copy_elements(y, first, node->input[0], first, upper ? width - edge : edge);
    }
    return LAMINA_OK;
}

static lamina_type eye_type(const lm_node *node, int output) {
    (void)output;
    return lm_type_of_attr(node, "dtype", node->input[0]->type);
}

static lamina_status infer_eye(lm_node *node) {
    LM_TRY(lm_require_rank(node->input[0], 2, 2));
    return lm_infer_same_shape(node);
}

static lamina_status eye(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    lm_tensor *y = node->output[0];
    const int64_t width = y->shape.dim[1], diagonal = lm_attr_int(node, "k", 0);
    for (int64_t i = 0, count = lm_tensor_count(y); i < count; i++)
        lm_store_int(y, i, i % width - i / width == diagonal);
    return LAMINA_OK;
}

static const lm_op_entry entries[] = {
    {LM_OP_CONSTANT_OF_SHAPE,
     .row = {"ConstantOfShape", 0, 1, 1, 1 << 0, infer_constant_of_shape, constant_of_shape, lm_no_cost},
     .type = fill_type},
    {LM_OP_RANGE, .row = {"Range", LM_OP_REAL, 3, 3, 0x7, infer_range, range}},
    {LM_OP_ONE_HOT, .row = {"OneHot", 0, 3, 3, 1 << 1, infer_one_hot, one_hot, lm_no_cost}, .type = one_hot_type},
    {LM_OP_EYE_LIKE, .row = {"EyeLike", 0, 1, 1, 0, infer_eye, eye, lm_no_cost}, .type = eye_type},
    {LM_OP_TRILU, .row = {"Trilu", LM_OP_REAL, 1, 2, 0, infer_trilu, trilu, lm_no_cost}},
};

const lm_op_family lm_generate_ops = LM_FAMILY(entries);
