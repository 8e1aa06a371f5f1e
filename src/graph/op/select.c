/* Operators that pick, order or accumulate elements by their values. */
#include <stdlib.h>

#include "graph/op/family.h"

/* ---- TopK ---- */

/* Unsigned keys in the order of the values, a NaN being the largest. */
static uint64_t order_key(const lm_tensor *tensor, int64_t index) {
    const uint64_t sign = (uint64_t)1 << 63;
    if (!lm_type_is_float(tensor->type))
        return (uint64_t)lm_tensor_int(tensor, index) ^ (tensor->type == LAMINA_UINT64 ? 0 : sign);
    const double value = lm_number(tensor, index) + 0.0; /* so that the two zeros are equal */
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? UINT64_MAX : bits & sign ? ~bits : bits | sign;
}

int lm_compare_elements(const lm_tensor *a, int64_t a_index, const lm_tensor *b, int64_t b_index) {
    const uint64_t left = order_key(a, a_index), right = order_key(b, b_index);
    return (left > right) - (left < right);
}

typedef struct ranked {
    uint64_t key; /* the least comes first */
    int64_t index;
} ranked;

static bool comes_after(ranked a, ranked b) {
    return a.key != b.key ? a.key > b.key : a.index > b.index;
}

/* Puts `item` at `place` in a heap whose root is the one that comes last. */
static void settle(ranked *heap, int64_t count, int64_t place, ranked item) {
    while (2 * place + 1 < count) {
        const int64_t left = 2 * place + 1;
        const int64_t later = left + (left + 1 < count && comes_after(heap[left + 1], heap[left]));
        if (!comes_after(heap[later], item))
            break;
        heap[place] = heap[later];
        place = later;
    }
    heap[place] = item;
}

static lamina_status infer_top_k(lm_node *node) {
    lamina_shape shape = node->input[0]->shape;
    int axis;
    LM_TRY(lm_axis_of(node, -1, shape.rank, &axis));
    LM_TRY(lm_require_count(node->input[1], 1));
    const int64_t k = lm_tensor_int(node->input[1], 0);
    LM_REQUIRE(k >= 0 && k <= shape.dim[axis], "%" PRId64 " of %" PRId64 " elements are asked for", k, shape.dim[axis]);
    shape.dim[axis] = k;
    lm_set_output_shape(node, 0, shape);
    lm_set_output_shape(node, 1, shape);
    return LAMINA_OK;
}

/* Leaves the first `k` in order in `best`. Most elements of a long line cost one comparison. */
static void rank_line(const lm_tensor *x, const lm_lines *lines, int64_t line, uint64_t flip, int64_t k, ranked *best) {
    const int64_t first = lm_line_element(lines, line, 0);
    for (int64_t i = k - 1; i >= 0; i--)
        settle(best, k, i, (ranked){order_key(x, first + i * lines->step) ^ flip, i});
    for (int64_t i = k; i < lines->length; i++) {
        const uint64_t key = order_key(x, first + i * lines->step) ^ flip;
        if (key < best[0].key)
            settle(best, k, 0, (ranked){key, i});
    }
    for (int64_t last = k - 1; last > 0; last--) {
        const ranked moved = best[last];
        best[last] = best[0];
        settle(best, last, 0, moved);
    }
}

static lamina_status top_k(const lm_node *node, const lm_evaluator *evaluator) {
    const lm_tensor *x = node->input[0];
    lm_tensor *values = node->output[0], *indices = lm_output_of(node, 1);
    int axis;
    LM_TRY(lm_axis_of(node, -1, x->shape.rank, &axis));
    const lm_lines in = lm_lines_along(&x->shape, axis), out = lm_lines_along(&values->shape, axis);
    const uint64_t flip = lm_attr_int(node, "largest", 1) ? UINT64_MAX : 0;
    ranked *best;
    LM_NEW(evaluator->scratch, best, out.length);
    for (int64_t line = 0; line < in.count; line++) {
        rank_line(x, &in, line, flip, out.length, best);
        for (int64_t i = 0; i < out.length; i++) {
            const int64_t at = lm_line_element(&out, line, i);
            lm_copy_elements(values, at, x, lm_line_element(&in, line, best[i].index), 1);
            if (indices)
                lm_store_int(indices, at, best[i].index);
        }
    }
    return LAMINA_OK;
}

/* ---- Along an axis ---- */

static lamina_status hardmax(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const lm_tensor *x = node->input[0];
    int axis;
    LM_TRY(lm_axis_of(node, -1, x->shape.rank, &axis));
    lm_lines lines = lm_lines_along(&x->shape, axis);
    if (lm_attr_int(node, "flatten", 0))
        lines = (lm_lines){lines.count / lines.step, lines.length * lines.step, 1};
    memset(node->output[0]->data, 0, lm_tensor_bytes(node->output[0]));
    for (int64_t line = 0; line < lines.count; line++) {
        int64_t best = lm_line_element(&lines, line, 0);
        for (int64_t i = 1, at = best + lines.step; i < lines.length; i++, at += lines.step)
            best = lm_compare_elements(x, at, x, best) > 0 ? at : best;
        lm_store_int(node->output[0], best, 1);
    }
    return LAMINA_OK;
}

static lamina_status infer_cumulative(lm_node *node) {
    LM_TRY(lm_require_count(node->input[1], 1));
    return lm_infer_same_shape(node);
}

static lamina_status cumulative_sum(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const lm_tensor *x = node->input[0];
    lm_tensor *y = node->output[0];
    int axis;
    LM_TRY(lm_resolve_axis(lm_tensor_int(node->input[1], 0), x->shape.rank, &axis));
    const lm_lines lines = lm_lines_along(&x->shape, axis);
    const bool reverse = lm_attr_int(node, "reverse", 0), exclusive = lm_attr_int(node, "exclusive", 0);
    for (int64_t line = 0; line < lines.count; line++) {
        double real = 0;
        uint64_t whole = 0;
        for (int64_t i = 0; i < lines.length; i++) {
            const int64_t at = lm_line_element(&lines, line, reverse ? lines.length - 1 - i : i);
            if (lm_type_is_float(x->type)) {
                lm_store_number(y, at, exclusive ? real : real + lm_number(x, at));
                real += lm_number(x, at);
            } else {
                lm_store_int(y, at, (int64_t)(exclusive ? whole : whole + (uint64_t)lm_tensor_int(x, at)));
                whole += (uint64_t)lm_tensor_int(x, at);
            }
        }
    }
    return LAMINA_OK;
}

/* ---- Outputs whose size depends on data ---- */

/* Lists the elements that are not zero. */
static lamina_status find_nonzero(const lm_tensor *x, lm_arena *arena, int64_t **places, int64_t *count) {
    const int64_t size = lm_tensor_count(x);
    LM_ALLOCATED(*places = lm_arena_alloc_raw(arena, (size_t)size, sizeof **places));
    *count = 0;
    for (int64_t i = 0, found = 0; i < size; i++) {
        (*places)[found] = i;
        *count = found += x->type == LAMINA_BOOL ? ((const uint8_t *)x->data)[i] != 0 : lm_number(x, i) != 0;
    }
    return LAMINA_OK;
}

static lamina_status nonzero(const lm_node *node, const lm_evaluator *evaluator) {
    const lamina_shape *shape = &node->input[0]->shape;
    int64_t *places, count, stride[LAMINA_MAX_RANK];
    LM_TRY(find_nonzero(node->input[0], evaluator->scratch, &places, &count));
    const bool transposed = lm_attr_int(node, "transposed", 0);
    LM_TRY(lm_make_output(node, 0, LAMINA_INT64,
                          transposed ? LM_SHAPE(count, shape->rank) : LM_SHAPE(shape->rank, count), evaluator));
    lm_shape_strides(shape, stride);
    int64_t *coordinates = node->output[0]->data;
    for (int axis = 0; axis < shape->rank; axis++)
        for (int64_t i = 0; i < count; i++)
            coordinates[transposed ? i * shape->rank + axis : axis * count + i] =
                shape->rank == 1 ? places[i] : places[i] / stride[axis] % shape->dim[axis];
    return LAMINA_OK;
}

/* Input 0 as slices across "axis"; without that attribute it is flattened. */
typedef struct slices {
    lm_tensor tensor;
    int axis;
    lm_lines lines;
} slices;

static lamina_status slices_of(const lm_node *node, slices *x) {
    x->tensor = *node->input[0];
    if (!lm_attr_find(node, "axis", LM_ATTR_INTS))
        x->tensor.shape = LM_SHAPE(lm_tensor_count(node->input[0]));
    LM_TRY(lm_axis_of(node, 0, x->tensor.shape.rank, &x->axis));
    x->lines = lm_lines_along(&x->tensor.shape, x->axis);
    return LAMINA_OK;
}

static lamina_status output_slices(const lm_node *node, const slices *x, const int64_t *chosen, int64_t count,
                                   const lm_evaluator *evaluator) {
    lamina_shape shape = x->tensor.shape;
    shape.dim[x->axis] = count;
    LM_TRY(lm_make_output(node, 0, x->tensor.type, shape, evaluator));
    const int64_t run = x->lines.step;
    for (int64_t line = 0; count && line < x->lines.count; line += run)
        for (int64_t i = 0; i < count; i++)
            lm_copy_elements(node->output[0], line * count + i * run, &x->tensor,
                             lm_line_element(&x->lines, line, chosen[i]), run);
    return LAMINA_OK;
}

static lamina_status compress(const lm_node *node, const lm_evaluator *evaluator) {
    slices x;
    int64_t *chosen, count;
    LM_TRY(slices_of(node, &x));
    LM_TRY(find_nonzero(node->input[1], evaluator->scratch, &chosen, &count));
    LM_REQUIRE(!count || chosen[count - 1] < x.lines.length, "the condition is longer than the data");
    return output_slices(node, &x, chosen, count, evaluator);
}

static int compare_slices(const slices *x, int64_t a, int64_t b) {
    int order = 0;
    for (int64_t line = 0; line < x->lines.count && !order; line++)
        order = lm_compare_elements(&x->tensor, lm_line_element(&x->lines, line, a), &x->tensor,
                                    lm_line_element(&x->lines, line, b));
    return order;
}

static int by_value_then_place(const void *left, const void *right, void *x) {
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    const int order = compare_slices(x, a, b);
    return order ? order : (a > b) - (a < b);
}

static lamina_status output_list(const lm_node *node, int output, const int64_t *values, int64_t count,
                                 const lm_evaluator *evaluator) {
    LM_TRY(lm_make_output(node, output, LAMINA_INT64, LM_SHAPE(count), evaluator));
    if (lm_output_of(node, output))
        memcpy(node->output[output]->data, values, (size_t)count * sizeof *values);
    return LAMINA_OK;
}

static lamina_status unique(const lm_node *node, const lm_evaluator *evaluator) {
    slices x;
    LM_TRY(slices_of(node, &x));
    const int64_t size = x.lines.length;
    int64_t *order, count = 0;
    LM_NEW(evaluator->scratch, order, 5 * size);
    int64_t *earliest = order + size, *firsts = earliest + size, *inverse = firsts + size, *counts = inverse + size;
    for (int64_t i = 0; i < size; i++)
        order[i] = i;
    qsort_r(order, (size_t)size, sizeof *order, by_value_then_place, &x);
    for (int64_t i = 0; i < size; i++)
        earliest[order[i]] = i && !compare_slices(&x, order[i - 1], order[i]) ? earliest[order[i - 1]] : order[i];
    const bool sorted = lm_attr_int(node, "sorted", 1);
    for (int64_t i = 0; i < size; i++) {
        const int64_t place = sorted ? order[i] : i;
        if (earliest[place] == place)
            firsts[count++] = place;
        inverse[place] = earliest[place] == place ? count - 1 : inverse[earliest[place]];
        counts[inverse[place]]++;
    }
    LM_TRY(output_slices(node, &x, firsts, count, evaluator));
    LM_TRY(output_list(node, 1, firsts, count, evaluator));
    LM_TRY(output_list(node, 2, inverse, size, evaluator));
    return output_list(node, 3, counts, count, evaluator);
}

static const lm_op_entry entries[] = {
    {LM_OP_TOPK, .row = {"TopK", LM_OP_MOVES, 2, 2, 1 << 1, infer_top_k, top_k, lm_cost_per_input},
     .type = lm_gives_values_and_indices},
    {LM_OP_HARDMAX, .row = {"Hardmax", LM_OP_REAL, 1, 1, 0, lm_infer_same_shape, hardmax}},
    {LM_OP_CUMSUM, .row = {"CumSum", LM_OP_REAL, 2, 2, 0, infer_cumulative, cumulative_sum}},
    {LM_OP_NONZERO, .row = {"NonZero", LM_OP_REAL | LM_OP_DYNAMIC, 1, 1, .reference = nonzero, lm_cost_per_input},
     .type = lm_gives_int64},
    {LM_OP_COMPRESS, .row = {"Compress", LM_OP_DYNAMIC, 2, 2, .reference = compress, lm_no_cost},
     .type = lm_gives_values_and_indices},
    {LM_OP_UNIQUE, .row = {"Unique", LM_OP_DYNAMIC, 1, 1, .reference = unique, lm_cost_per_input},
     .type = lm_gives_values_and_indices},
};

const lm_op_family lm_select_ops = LM_FAMILY(entries);
