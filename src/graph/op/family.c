#include "graph/op/family.h"

lamina_type lm_gives_bool(const lm_node *node, int output) {
    (void)node, (void)output;
    return LAMINA_BOOL;
}

lamina_type lm_gives_int64(const lm_node *node, int output) {
    (void)output;
    return lm_attr_int(node, "index_type", LAMINA_INT64) == LAMINA_INT32 ? LAMINA_INT32 : LAMINA_INT64;
}

lamina_type lm_gives_float32(const lm_node *node, int output) {
    (void)node, (void)output;
    return LAMINA_FLOAT32;
}

lamina_type lm_gives_values_and_indices(const lm_node *node, int output) {
    return output ? lm_gives_int64(node, output) : node->input[0]->type;
}

lamina_type lm_type_of_attr(const lm_node *node, const char *name, lamina_type fallback) {
    const int64_t type = lm_attr_int(node, name, LAMINA_TYPE_UNKNOWN);
    return type > LAMINA_TYPE_UNKNOWN && type < LAMINA_TYPE_COUNT ? (lamina_type)type : fallback;
}

lamina_status lm_require_type(const lm_tensor *tensor, lamina_type type) {
    LM_REQUIRE(!tensor || tensor->type == type, "'%s' is %s, where %s is needed", tensor->name,
               lamina_type_name(tensor->type), lamina_type_name(type));
    return LAMINA_OK;
}

lamina_status lm_require_integer(const lm_tensor *tensor) {
    LM_REQUIRE(!tensor || !(lm_type_is_float(tensor->type) || tensor->type == LAMINA_BOOL),
               "'%s' is %s, where integers are needed", tensor->name, lamina_type_name(tensor->type));
    return LAMINA_OK;
}

lamina_status lm_require_float(const lm_tensor *tensor) {
    LM_REQUIRE(!tensor || lm_type_is_float(tensor->type), "'%s' is %s, where real numbers are needed", tensor->name,
               lamina_type_name(tensor->type));
    return LAMINA_OK;
}

lamina_status lm_require_rank(const lm_tensor *tensor, int low, int high) {
    if (!tensor || (tensor->shape.rank >= low && tensor->shape.rank <= high))
        return LAMINA_OK;
    const lm_shape_text shape = lm_shape_format(&tensor->shape);
    if (low == high)
        return lm_invalid("'%s' has shape %s, where rank %d is needed", tensor->name, shape.text, low);
    return lm_invalid("'%s' has shape %s, where rank %d to %d is needed", tensor->name, shape.text, low, high);
}

lamina_status lm_require_count(const lm_tensor *tensor, int64_t count) {
    LM_REQUIRE(!tensor || lm_tensor_count(tensor) == count, "'%s' has shape %s, where its size must be %" PRId64,
               tensor->name, lm_shape_format(&tensor->shape).text, count);
    return LAMINA_OK;
}

lamina_status lm_require_shape(const lm_tensor *tensor, lamina_shape shape) {
    LM_REQUIRE(!tensor || lm_shape_equal(&tensor->shape, &shape), "'%s' has shape %s, where %s is needed", tensor->name,
               lm_shape_format(&tensor->shape).text, lm_shape_format(&shape).text);
    return LAMINA_OK;
}

lamina_status lm_require_reals(const lm_tensor *tensor) {
    if (tensor && tensor->type != LAMINA_FLOAT32)
        return lm_unsupported("'%s' is %s, which is not supported here", tensor->name, lamina_type_name(tensor->type));
    return LAMINA_OK;
}

lamina_status lm_require_real_inputs(const lm_node *node, int count) {
    for (int i = 0; i < count; i++)
        LM_TRY(lm_require_reals(lm_input(node, i)));
    return LAMINA_OK;
}

lamina_status lm_require_same_types(const lm_node *node, int first) {
    for (int i = first; i < node->input_count; i++) {
        LM_REQUIRE(node->input[i], "input %d is missing", i);
        LM_TRY(lm_require_type(node->input[i], node->input[first]->type));
    }
    return LAMINA_OK;
}

bool lm_is_per_tensor(const lm_tensor *tensor) {
    return tensor->quant.count == 1 && lamina_type_size(tensor->type) <= 2;
}

void lm_store_int(lm_tensor *tensor, int64_t index, int64_t value) {
    switch (tensor->type) {
    case LAMINA_FLOAT32: ((float *)tensor->data)[index] = (float)value; break;
    case LAMINA_FLOAT16: ((uint16_t *)tensor->data)[index] = lm_float_to_half((float)value); break;
    case LAMINA_FLOAT64: ((double *)tensor->data)[index] = (double)value; break;
    case LAMINA_BOOL: ((uint8_t *)tensor->data)[index] = value != 0; break;
    case LAMINA_INT8:
    case LAMINA_UINT8: ((uint8_t *)tensor->data)[index] = (uint8_t)value; break;
    case LAMINA_INT16:
    case LAMINA_UINT16: ((uint16_t *)tensor->data)[index] = (uint16_t)value; break;
    case LAMINA_INT32:
    case LAMINA_UINT32: ((uint32_t *)tensor->data)[index] = (uint32_t)value; break;
    default: ((int64_t *)tensor->data)[index] = value;
    }
}

void lm_store_number(lm_tensor *tensor, int64_t index, double value) {
    const lm_tensor number = {.type = LAMINA_FLOAT64, .data = &value};
    if (tensor->type == LAMINA_FLOAT32)
        ((float *)tensor->data)[index] = (float)value;
    else if (tensor->type == LAMINA_FLOAT16)
        ((uint16_t *)tensor->data)[index] = lm_float_to_half((float)value);
    else if (tensor->type == LAMINA_FLOAT64)
        ((double *)tensor->data)[index] = value;
    else if (tensor->type == LAMINA_UINT64 && value >= 0x1p63)
        ((uint64_t *)tensor->data)[index] = value < 0x1p64 ? (uint64_t)value : UINT64_MAX;
    else
        lm_store_int(tensor, index, tensor->type == LAMINA_BOOL ? value != 0 : lm_tensor_int(&number, 0));
}

void lm_store_real(lm_tensor *tensor, int64_t index, double real) {
    lm_tensor element = {.type = tensor->type, .quant = tensor->quant, .data = lm_element(tensor, index)};
    if (tensor->quant.count)
        lm_tensor_from_reals(&element, &(float){(float)real});
    else
        lm_store_number(tensor, index, real);
}

bool lm_keeps_encoding(const lm_node *node) {
    return node->input[0]->quant.count <= 1 && lm_tensor_same_encoding(node->input[0], node->output[0]) &&
           !lm_has_clamp(node);
}

lamina_status lm_int_list_of(const lm_tensor *tensor, int limit, lm_int_list *list) {
    *list = (lm_int_list){0};
    if (!tensor || !lm_tensor_count(tensor))
        return LAMINA_OK;
    LM_TRY(lm_require_integer(tensor));
    LM_REQUIRE(tensor->data, "the values of '%s' are not known yet", tensor->name);
    LM_REQUIRE(lm_tensor_count(tensor) <= limit, "'%s' has %" PRId64 " values, where at most %d fit", tensor->name,
               lm_tensor_count(tensor), limit);
    list->count = (int)lm_tensor_count(tensor);
    for (int i = 0; i < list->count; i++)
        list->value[i] = lm_tensor_int(tensor, i);
    return LAMINA_OK;
}

lamina_status lm_int_list_of_attr(const lm_node *node, const char *name, int limit, lm_int_list *list) {
    const lm_attr *attr = lm_attr_find(node, name, LM_ATTR_INTS);
    if (!attr)
        return lm_int_list_of(NULL, limit, list);
    const lm_tensor values = {
        .name = name, .type = LAMINA_INT64, .shape = LM_SHAPE(attr->count), .data = (void *)attr->ints};
    return lm_int_list_of(&values, limit, list);
}

lamina_status lm_resolve_axes(lm_int_list *axes, int rank, unsigned *mask) {
    unsigned seen = 0;
    for (int i = 0; i < axes->count; i++) {
        int axis;
        LM_TRY(lm_resolve_axis(axes->value[i], rank, &axis));
        LM_REQUIRE(!(seen >> axis & 1U), "axis %d is given twice", axis);
        seen |= 1U << axis;
        axes->value[i] = axis;
    }
    if (mask)
        *mask = seen;
    return LAMINA_OK;
}

lamina_status lm_axes_mask(const lm_int_list *axes, int rank, unsigned *mask) {
    *mask = 0;
    for (int i = 0, axis; i < axes->count; i++) {
        LM_TRY(lm_resolve_axis(axes->value[i], rank, &axis));
        *mask |= 1U << axis;
    }
    return LAMINA_OK;
}

lamina_status lm_axis_of(const lm_node *node, int64_t fallback, int rank, int *axis) {
    return lm_resolve_axis(lm_attr_int(node, "axis", fallback), rank, axis);
}

lamina_status lm_channel_axis_of(const lm_node *node, int *axis) {
    const int64_t given = lm_attr_int(node, "channel_axis", 1);
    LM_TRY(lm_require_rank(node->input[0], 2, LAMINA_MAX_RANK));
    const int last = node->input[0]->shape.rank - 1;
    LM_REQUIRE(given == 1 || given == -1 || given == last, "channel_axis %" PRId64 " is neither 1 nor the last", given);
    *axis = given == 1 ? 1 : last;
    return LAMINA_OK;
}

static lamina_status past_rank_limit(int64_t rank) {
    return lm_fail(LAMINA_ERROR_LIMIT, "rank %" PRId64 " is past the limit of %d", rank, LAMINA_MAX_RANK);
}

lamina_status lm_shape_from_tensor(const lm_tensor *tensor, lamina_shape *shape) {
    if (lm_tensor_count(tensor) > LAMINA_MAX_RANK)
        return past_rank_limit(lm_tensor_count(tensor));
    lm_int_list extents;
    LM_TRY(lm_int_list_of(tensor, LAMINA_MAX_RANK, &extents));
    shape->rank = extents.count;
    memcpy(shape->dim, extents.value, sizeof shape->dim);
    return LAMINA_OK;
}

lamina_status lm_choice_of(const lm_node *node, const char *name, const char *const *choices, int *choice) {
    const char *value = lm_attr_string(node, name, choices[0]);
    for (*choice = 0; choices[*choice]; ++*choice)
        if (strcmp(value, choices[*choice]) == 0)
            return LAMINA_OK;
    return lm_unsupported("%s '%s' is not supported", name, value);
}

lamina_status lm_infer_same_shape(lm_node *node) {
    node->output[0]->shape = node->input[0]->shape;
    return LAMINA_OK;
}

void lm_set_output_shape(lm_node *node, int output, lamina_shape shape) {
    if (lm_output_of(node, output))
        node->output[output]->shape = shape;
}

lamina_status lm_make_output(const lm_node *node, int output, lamina_type type, lamina_shape shape,
                             const lm_evaluator *evaluator) {
    lm_tensor *tensor = lm_output_of(node, output);
    if (!tensor)
        return LAMINA_OK;
    tensor->type = type;
    tensor->shape = shape;
    return lm_tensor_alloc(tensor, evaluator->results);
}

lm_cost lm_no_cost(const lm_node *node) {
    (void)node;
    return (lm_cost){0};
}

lm_cost lm_cost_per_input(const lm_node *node) {
    return (lm_cost){.ops = lm_tensor_count(node->input[0])};
}

lm_cost lm_cost_of_macs(int64_t sums, int64_t depth) {
    const int64_t macs = lm_saturating_mul(sums, depth);
    return (lm_cost){macs, lm_saturating_mul(macs, 2)};
}

lamina_status lm_insert_axis(lamina_shape *shape, int axis, int64_t extent) {
    if (shape->rank == LAMINA_MAX_RANK)
        return past_rank_limit(shape->rank + 1);
    for (int i = shape->rank++; i > axis; i--)
        shape->dim[i] = shape->dim[i - 1];
    shape->dim[axis] = extent;
    return LAMINA_OK;
}

void lm_remove_axis(lamina_shape *shape, int axis) {
    shape->rank--;
    for (int i = axis; i < shape->rank; i++)
        shape->dim[i] = shape->dim[i + 1];
}

/* The extent `back` axes before the last. */
static int64_t trailing_extent(const lamina_shape *shape, int back) {
    return back < shape->rank ? shape->dim[shape->rank - 1 - back] : 1;
}

lamina_status lm_broadcast(const lamina_shape *a, const lamina_shape *b, lamina_shape *result) {
    lamina_shape both = {.rank = (int)lm_max(a->rank, b->rank)};
    for (int back = 0; back < both.rank; back++) {
        const int64_t left = trailing_extent(a, back), right = trailing_extent(b, back);
        LM_REQUIRE(left == right || left == 1 || right == 1, "shapes %s and %s do not broadcast",
                   lm_shape_format(a).text, lm_shape_format(b).text);
        both.dim[both.rank - 1 - back] = left == 1 ? right : left;
    }
    *result = both;
    return LAMINA_OK;
}

lamina_status lm_require_broadcast_to(const lamina_shape *shape, const lamina_shape *target) {
    lamina_shape both;
    LM_TRY(lm_broadcast(shape, target, &both));
    LM_REQUIRE(lm_shape_equal(&both, target), "shape %s does not broadcast to %s", lm_shape_format(shape).text,
               lm_shape_format(target).text);
    return LAMINA_OK;
}

void lm_broadcast_strides(const lamina_shape *shape, int rank, int64_t stride[LAMINA_MAX_RANK]) {
    int64_t dense = 1;
    for (int back = 0; back < rank; back++) {
        const int64_t extent = trailing_extent(shape, back);
        stride[rank - 1 - back] = extent == 1 ? 0 : dense;
        dense *= extent;
    }
}
