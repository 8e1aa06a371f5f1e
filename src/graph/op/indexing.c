/* Gathering and scattering by indices that are data, so each is checked as it is used. */
#include "graph/op/family.h"

lamina_status lm_checked_index(const lm_tensor *indices, int64_t at, int64_t extent, int64_t *index) {
    const int64_t given = lm_tensor_int(indices, at);
    LM_REQUIRE(given >= -extent && given < extent, "index %" PRId64 " is out of range for an extent of %" PRId64, given,
               extent);
    *index = given < 0 ? given + extent : given;
    return LAMINA_OK;
}

typedef enum transfer { REPLACE, ADD, MULTIPLY, KEEP_LARGER, KEEP_SMALLER, AVERAGE, GATHER } transfer;

static lamina_status transfer_of(const lm_node *node, transfer *kind) {
    int choice = GATHER;
    if (node->op == LM_OP_SCATTER_ELEMENTS || node->op == LM_OP_SCATTER_ND)
        LM_TRY(lm_choice_of(node, "reduction", (const char *const[]){"none", "add", "mul", "max", "min", "mean", NULL},
                            &choice));
    *kind = (transfer)choice;
    return LAMINA_OK;
}

static void combine(transfer kind, lm_tensor *y, int64_t at, const lm_tensor *updates, int64_t from) {
    const double old = lm_tensor_number(y, at), update = lm_tensor_number(updates, from);
    if (kind == KEEP_LARGER || kind == KEEP_SMALLER) {
        const int order = lm_compare_elements(updates, from, y, at);
        if (!isnan(old) && (isnan(update) || (kind == KEEP_LARGER ? order > 0 : order < 0)))
            lm_copy_elements(y, at, updates, from, 1);
    } else if (lm_type_is_float(y->type)) {
        lm_store_number(y, at, kind == MULTIPLY ? old * update : old + update);
    } else {
        const uint64_t a = (uint64_t)lm_tensor_int(y, at), b = (uint64_t)lm_tensor_int(updates, from);
        lm_store_int(y, at, (int64_t)(kind == MULTIPLY ? a * b : a + b));
    }
}

/* Moves `count` elements between where the indices point, `indexed`, and their place in the indices' order. */
static void move(const lm_node *node, transfer kind, int64_t indexed, int64_t ordered, int64_t count) {
    if (kind == GATHER)
        lm_copy_elements(node->output[0], ordered, node->input[0], indexed, count);
    else if (kind == REPLACE)
        lm_copy_elements(node->output[0], indexed, node->input[2], ordered, count);
    else
        for (int64_t i = 0; i < count; i++)
            combine(kind, node->output[0], indexed + i, node->input[2], ordered + i);
}

static lamina_status start_moving(const lm_node *node, transfer *kind) {
    LM_TRY(transfer_of(node, kind));
    if (*kind != GATHER && node->output[0]->data != node->input[0]->data)
        lm_copy_elements(node->output[0], 0, node->input[0], 0, lm_tensor_count(node->input[0]));
    return LAMINA_OK;
}

/* `selected` is the shape of what the indices point at. */
static lamina_status infer_transfer(lm_node *node, lamina_shape selected) {
    transfer kind;
    LM_TRY(transfer_of(node, &kind));
    LM_TRY(lm_require_integer(node->input[1]));
    LM_TRY(lm_require_type(lm_input(node, 2), node->input[0]->type));
    node->output[0]->shape = kind == GATHER ? selected : node->input[0]->shape;
    return lm_require_shape(lm_input(node, 2), selected);
}

/* The shape of the indices, once any that are to be spread over the updates have been. */
static const lamina_shape *reach_of(const lm_node *node) {
    return &node->input[lm_input(node, 2) && lm_attr_int(node, "spreads_indices", 0) ? 2 : 1]->shape;
}

static lamina_status infer_elements(lm_node *node) {
    const lamina_shape *data = &node->input[0]->shape, *indices = reach_of(node);
    int axis;
    LM_TRY(lm_axis_of(node, 0, data->rank, &axis));
    LM_TRY(lm_require_broadcast_to(&node->input[1]->shape, indices));
    LM_TRY(lm_require_rank(&(lm_tensor){.name = node->input[1]->name, .shape = *indices}, data->rank, data->rank));
    for (int i = 0; i < data->rank; i++)
        LM_REQUIRE(i == axis || indices->dim[i] <= data->dim[i], "indices of shape %s reach outside data of shape %s",
                   lm_shape_format(indices).text, lm_shape_format(data).text);
    return infer_transfer(node, *indices);
}

/* Whether whole slices of the data move together, as when the indices were expanded from a list. */
static bool indices_repeat_after(const lm_tensor *indices, const lamina_shape *data, int axis) {
    const int64_t run = lm_shape_product(&indices->shape, axis + 1, data->rank), count = lm_tensor_count(indices);
    const size_t size = lamina_type_size(indices->type);
    for (int64_t i = 0; i < count; i += run)
        if (memcmp(lm_element(indices, i), lm_element(indices, i + 1), (size_t)(run - 1) * size) != 0)
            return false;
    return run == lm_shape_product(data, axis + 1, data->rank);
}

static lamina_status move_elements(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const lamina_shape *data = &node->input[0]->shape, *reach = reach_of(node);
    transfer kind;
    int axis, outer = data->rank;
    LM_TRY(start_moving(node, &kind));
    LM_TRY(lm_axis_of(node, 0, data->rank, &axis));
    int64_t stride[LAMINA_MAX_RANK], index_stride[LAMINA_MAX_RANK], index[LAMINA_MAX_RANK] = {0};
    lm_shape_strides(data, stride);
    lm_broadcast_strides(&node->input[1]->shape, data->rank, index_stride);
    while (outer > axis + 1 && !index_stride[outer - 1] && reach->dim[outer - 1] == data->dim[outer - 1])
        outer--;
    if (lm_shape_equal(reach, &node->input[1]->shape) && indices_repeat_after(node->input[1], data, axis))
        outer = axis + 1;
    const int64_t run = lm_shape_product(data, outer, data->rank);
    for (int64_t i = 0, count = lm_shape_count(reach); i < count; i += run) {
        int64_t along;
        LM_TRY(lm_checked_index(node->input[1], lm_offset(index, index_stride, outer), data->dim[axis], &along));
        move(node, kind, lm_offset(index, stride, outer) + (along - index[axis]) * stride[axis], i, run);
        lm_next_index(reach->dim, outer, index);
    }
    return LAMINA_OK;
}

static lamina_status infer_tuples(lm_node *node) {
    const lamina_shape *data = &node->input[0]->shape, *indices = &node->input[1]->shape;
    const int64_t batch_axes = lm_attr_int(node, "batch_dims", 0);
    LM_REQUIRE(batch_axes >= 0 && batch_axes < lm_min(data->rank, indices->rank) &&
                   batch_axes + indices->dim[indices->rank - 1] <= data->rank &&
                   memcmp(data->dim, indices->dim, (size_t)batch_axes * sizeof *data->dim) == 0,
               "indices of shape %s do not fit data of shape %s", lm_shape_format(indices).text,
               lm_shape_format(data).text);
    lamina_shape selected = *indices;
    selected.rank--;
    for (int64_t axis = batch_axes + indices->dim[indices->rank - 1]; axis < data->rank; axis++)
        LM_TRY(lm_insert_axis(&selected, selected.rank, data->dim[axis]));
    return infer_transfer(node, selected);
}

static lamina_status move_by_tuples(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const lamina_shape *data = &node->input[0]->shape;
    const lm_tensor *indices = node->input[1];
    const int batch_axes = (int)lm_attr_int(node, "batch_dims", 0), last = indices->shape.rank - 1;
    const int length = (int)indices->shape.dim[last];
    const int64_t run = lm_shape_product(data, batch_axes + length, data->rank);
    const int64_t per_item = lm_shape_product(&indices->shape, batch_axes, last);
    transfer kind;
    LM_TRY(start_moving(node, &kind));
    for (int64_t tuple = 0, count = lm_shape_product(&indices->shape, 0, last); tuple < count; tuple++) {
        int64_t slice = batch_axes ? tuple / per_item : 0;
        for (int i = 0; i < length; i++) {
            int64_t along;
            LM_TRY(lm_checked_index(indices, tuple * length + i, data->dim[batch_axes + i], &along));
            slice = slice * data->dim[batch_axes + i] + along;
        }
        move(node, kind, slice * run, tuple * run, run);
    }
    return LAMINA_OK;
}

/* A Gather in which each item of the leading axes, the batch, has indices of its own. */
static lamina_status batch_gather_axes(const lm_node *node, int *batch_axes, int *axis) {
    const lamina_shape *data = &node->input[0]->shape, *indices = &node->input[1]->shape;
    const int64_t given = lm_attr_int(node, "batch_dims", 0), count = given < 0 ? given + indices->rank : given;
    LM_TRY(lm_axis_of(node, 0, data->rank, axis));
    LM_REQUIRE(count >= 0 && count <= lm_min(*axis, indices->rank) &&
                   memcmp(data->dim, indices->dim, (size_t)count * sizeof *data->dim) == 0,
               "shapes %s and %s do not share %" PRId64 " batch axes", lm_shape_format(data).text,
               lm_shape_format(indices).text, given);
    *batch_axes = (int)count;
    return LAMINA_OK;
}

static lamina_status infer_batch_gather(lm_node *node) {
    const lamina_shape *indices = &node->input[1]->shape;
    lamina_shape selected = node->input[0]->shape;
    int batch_axes, axis;
    LM_TRY(batch_gather_axes(node, &batch_axes, &axis));
    lm_remove_axis(&selected, axis);
    for (int i = batch_axes; i < indices->rank; i++)
        LM_TRY(lm_insert_axis(&selected, axis++, indices->dim[i]));
    return infer_transfer(node, selected);
}

static lamina_status batch_gather(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const lamina_shape *data = &node->input[0]->shape;
    const lm_tensor *indices = node->input[1];
    int batch_axes, axis;
    LM_TRY(batch_gather_axes(node, &batch_axes, &axis));
    const int64_t run = lm_shape_product(data, axis + 1, data->rank),
                  per_item = lm_shape_product(data, batch_axes, axis);
    const int64_t count = lm_shape_product(&indices->shape, batch_axes, indices->shape.rank);
    for (int64_t outer = 0; outer < lm_shape_product(data, 0, axis); outer++)
        for (int64_t i = 0; i < count; i++) {
            int64_t along;
            LM_TRY(lm_checked_index(indices, outer / per_item * count + i, data->dim[axis], &along));
            move(node, GATHER, (outer * data->dim[axis] + along) * run, (outer * count + i) * run, run);
        }
    return LAMINA_OK;
}

static lamina_status move_any(const lm_node *node, const lm_evaluator *evaluator) {
    return (node->op == LM_OP_SCATTER_ND ? move_by_tuples : move_elements)(node, evaluator);
}

/* Sums, in float64, what lands on each element: the values, or with `counting` a 1 for each. */
static lamina_status scatter_sums(const lm_node *node, bool counting, const lm_evaluator *evaluator, lm_tensor *sums) {
    lm_tensor wide[3];
    for (int i = 0; i < 3; i++) {
        const lm_tensor *given = node->input[i == 1 ? 2 : 0];
        wide[i] = (lm_tensor){.type = LAMINA_FLOAT64, .shape = given->shape};
        LM_TRY(lm_tensor_alloc(&wide[i], evaluator->scratch));
        for (int64_t n = 0, count = lm_tensor_count(given); n < count; n++)
            lm_store_number(&wide[i], n, counting ? 1 : lm_number(given, n));
    }
    *sums = wide[2];
    lm_node adder = *node;
    adder.input = (lm_tensor *[]){&wide[0], node->input[1], &wide[1]};
    adder.output = &sums;
    return move_any(&adder, evaluator);
}

static lamina_status scatter(const lm_node *node, const lm_evaluator *evaluator) {
    transfer kind;
    LM_TRY(transfer_of(node, &kind));
    if (kind != AVERAGE)
        return move_any(node, evaluator);
    lm_tensor sums, counts, *y = node->output[0];
    LM_TRY(scatter_sums(node, false, evaluator, &sums));
    LM_TRY(scatter_sums(node, true, evaluator, &counts));
    LM_TRY(start_moving(node, &kind));
    for (int64_t i = 0, count = lm_tensor_count(y); i < count; i++) {
        const double mean = lm_number(&sums, i) / lm_number(&counts, i);
        if (lm_number(&counts, i) > 1)
            lm_store_number(y, i, lm_type_is_float(y->type) ? mean : floor(mean));
    }
    return LAMINA_OK;
}

static lamina_status infer_unpool(lm_node *node) {
    const lm_tensor *x = node->input[0];
    lamina_shape *shape = &node->output[0]->shape;
    LM_TRY(lm_require_rank(x, 3, LAMINA_MAX_RANK));
    LM_TRY(lm_require_integer(node->input[1]));
    LM_TRY(lm_require_shape(node->input[1], x->shape));
    if (lm_input(node, 2))
        return lm_shape_from_tensor(node->input[2], shape);
    const int rank = x->shape.rank - 2;
    lm_int_list kernel, strides, pads;
    LM_TRY(lm_int_list_of_attr(node, "kernel_shape", rank, &kernel));
    LM_TRY(lm_int_list_of_attr(node, "strides", rank, &strides));
    LM_TRY(lm_int_list_of_attr(node, "pads", 2 * rank, &pads));
    *shape = x->shape;
    for (int i = 0; i < rank; i++) {
        const int64_t stride = strides.count ? strides.value[i] : 1, before = pads.value[i],
                      after = pads.value[rank + i];
        LM_REQUIRE(lm_min(kernel.value[i], stride) > 0 && lm_min(before, after) >= 0 &&
                       lm_max(lm_max(kernel.value[i], stride), lm_max(before, after)) <= INT16_MAX,
                   "a kernel size, stride or pad is out of range");
        shape->dim[2 + i] = lm_max((x->shape.dim[2 + i] - 1) * stride + kernel.value[i] - before - after, 0);
    }
    return LAMINA_OK;
}

static lamina_status unpool(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    lm_tensor *y = node->output[0];
    const int64_t size = lm_tensor_count(y);
    memset(y->data, 0, lm_tensor_bytes(y));
    for (int64_t i = 0, count = lm_tensor_count(node->input[0]); i < count; i++) {
        int64_t at;
        LM_TRY(lm_checked_index(node->input[1], i, size, &at));
        lm_copy_elements(y, at, node->input[0], i, 1);
    }
    return LAMINA_OK;
}

static const lm_op_entry entries[] = {
    {LM_OP_BATCH_GATHER, .row = {"BatchGather", LM_OP_MOVES, 2, 2, 0, infer_batch_gather, batch_gather}},
    {LM_OP_GATHER_ELEMENTS, .row = {"GatherElements", LM_OP_MOVES, 2, 2, 0, infer_elements, move_elements}},
    {LM_OP_GATHER_ND, .row = {"GatherND", LM_OP_MOVES, 2, 2, 0, infer_tuples, move_by_tuples}},
    {LM_OP_SCATTER_ELEMENTS, .row = {"ScatterElements", LM_OP_REAL, 3, 3, 0, infer_elements, scatter}},
    {LM_OP_SCATTER_ND, .row = {"ScatterND", LM_OP_REAL, 3, 3, 0, infer_tuples, scatter}},
    {LM_OP_MAX_UNPOOL, .row = {"MaxUnpool", LM_OP_REAL, 2, 3, 1 << 2, infer_unpool, unpool, lm_no_cost}},
};

const lm_op_family lm_indexing_ops = LM_FAMILY(entries);
