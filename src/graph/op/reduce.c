/* Operators that span some axes: reductions, global pools, ArgMax and Softmax. */
#include "graph/functions.h"
#include "graph/op/sums.h"

static bool is_global_pool(const lm_node *node) {
    return node->op == LM_OP_GLOBAL_AVERAGE_POOL || node->op == LM_OP_GLOBAL_MAX_POOL ||
           node->op == LM_OP_GLOBAL_LP_POOL;
}

lamina_status lm_reduced_axes(const lm_node *node, unsigned *axes) {
    const int rank = node->input[0]->shape.rank;
    const unsigned all = (1U << rank) - 1;
    int axis;
    if (is_global_pool(node)) {
        LM_TRY(lm_channel_axis_of(node, &axis));
        *axes = all & ~1U & ~(1U << axis);
    } else if (node->op == LM_OP_SOFTMAX || node->op == LM_OP_LOG_SOFTMAX) {
        LM_TRY(lm_axis_of(node, -1, rank, &axis));
        *axes = lm_attr_int(node, "flatten", 0) ? all >> axis << axis : 1U << axis;
    } else if (node->op == LM_OP_ARGMAX || node->op == LM_OP_ARGMIN) {
        LM_TRY(lm_axis_of(node, 0, rank, &axis));
        *axes = 1U << axis;
    } else {
        lm_int_list list;
        LM_TRY(lm_int_list_of(lm_input(node, 1), LM_COUNT(list.value), &list));
        LM_TRY(lm_axes_mask(&list, rank, axes));
        if (!list.count && !lm_attr_int(node, "noop_with_empty_axes", 0))
            *axes = all;
    }
    return LAMINA_OK;
}

/* The elements that go into one result: `first` plus each offset. */
typedef struct span {
    int64_t first, count;
    const int64_t *offset;
} span;

typedef void span_function(const lm_node *node, const span *over, int64_t result);

static lamina_status for_each_span(const lm_node *node, const lm_evaluator *evaluator, span_function *function) {
    unsigned axes;
    LM_TRY(lm_reduced_axes(node, &axes));
    lamina_shape kept = node->input[0]->shape, spanned = kept;
    int64_t stride[LAMINA_MAX_RANK], index[LAMINA_MAX_RANK] = {0}, *offset;
    lm_shape_strides(&kept, stride);
    for (int axis = 0; axis < kept.rank; axis++)
        (axes >> axis & 1U ? &kept : &spanned)->dim[axis] = 1;
    span over = {.count = lm_shape_count(&spanned)};
    LM_NEW(evaluator->scratch, offset, over.count);
    for (int64_t i = 0; i < over.count; i++, lm_next_index(spanned.dim, spanned.rank, index))
        offset[i] = lm_offset(index, stride, spanned.rank);
    over.offset = offset;
    int64_t result = 0;
    do {
        over.first = lm_offset(index, stride, kept.rank);
        function(node, &over, result++);
    } while (lm_next_index(kept.dim, kept.rank, index));
    return LAMINA_OK;
}

static double number_at(const lm_tensor *x, const span *over, int64_t i) {
    return lm_number(x, over->first + over->offset[i]);
}

/* Integers are compared as such, since a double cannot tell large ones apart. A NaN beats every number. */
static bool beats(const lm_tensor *x, int64_t challenger, int64_t holder, bool largest) {
    const double a = lm_number(x, challenger), b = lm_number(x, holder);
    if (a == b && !lm_type_is_float(x->type)) {
        const int64_t lead = (int64_t)((uint64_t)lm_tensor_int(x, challenger) - (uint64_t)lm_tensor_int(x, holder));
        return largest ? lead > 0 : lead < 0;
    }
    return (largest ? a > b : a < b) || (isnan(a) && !isnan(b));
}

/* The place of the extreme within a span that is not empty. */
static int64_t find_extreme(const lm_tensor *x, const span *over, bool largest, bool last) {
    int64_t best = 0;
    for (int64_t i = 1; i < over->count; i++) {
        const int64_t next = over->first + over->offset[i], held = over->first + over->offset[best];
        if (last ? !beats(x, held, next, largest) : beats(x, next, held, largest))
            best = i;
    }
    return best;
}

static void reduce_to_extreme(const lm_node *node, const span *over, int64_t result) {
    const lm_tensor *x = node->input[0];
    lm_tensor *y = node->output[0];
    const bool largest = node->op != LM_OP_REDUCE_MIN;
    if (over->count)
        lm_copy_elements(y, result, x, over->first + over->offset[find_extreme(x, over, largest, false)], 1);
    else if (lm_type_is_float(y->type))
        lm_store_number(y, result, largest ? -INFINITY : INFINITY);
    else
        lm_store_int(y, result, largest ? lm_type_min(y->type) : y->type == LAMINA_UINT64 ? -1 : lm_type_max(y->type));
}

static void reduce_to_index(const lm_node *node, const span *over, int64_t result) {
    const bool last = lm_attr_int(node, "select_last_index", 0) != 0;
    lm_store_int(node->output[0], result, find_extreme(node->input[0], over, node->op == LM_OP_ARGMAX, last));
}

/* Subtracting this keeps exponentials in range. */
static double finite_peak(const lm_tensor *x, const span *over) {
    double peak = -INFINITY;
    for (int64_t i = 0; i < over->count; i++)
        peak = number_at(x, over, i) > peak ? number_at(x, over, i) : peak;
    return isinf(peak) ? 0 : peak;
}

/* The peak's own term of 1 is kept out of the sum, where it would swallow the others. */
static double log_sum_of_exponentials(const lm_tensor *x, const span *over, double peak, double beta) {
    double peaks = 0, rest = 0;
    for (int64_t i = 0; i < over->count; i++) {
        if (number_at(x, over, i) == peak)
            peaks++;
        else
            rest += lm_exp(beta * (number_at(x, over, i) - peak));
    }
    return peaks > 0 ? lm_log1p(peaks - 1 + rest) : lm_log(rest);
}

static double reduce_reals(lm_op op, const lm_tensor *x, const span *over) {
    if (op == LM_OP_REDUCE_LOG_SUM_EXP) {
        const double peak = finite_peak(x, over);
        return peak + log_sum_of_exponentials(x, over, peak, 1);
    }
    double total = op == LM_OP_REDUCE_PROD;
    for (int64_t i = 0; i < over->count; i++) {
        const double value = number_at(x, over, i);
        switch (op) {
        case LM_OP_REDUCE_PROD: total *= value; break;
        case LM_OP_REDUCE_L1: total += fabs(value); break;
        case LM_OP_REDUCE_L2:
        case LM_OP_REDUCE_SUM_SQUARE: total += value * value; break;
        default: total += value;
        }
    }
    switch (op) {
    case LM_OP_REDUCE_L2: return sqrt(total);
    case LM_OP_REDUCE_LOG_SUM: return lm_log(total);
    case LM_OP_REDUCE_MEAN:
    case LM_OP_GLOBAL_AVERAGE_POOL: return total / (double)lm_max(over->count, 1);
    default: return total;
    }
}

static int64_t reduce_integers(lm_op op, const lm_tensor *x, const span *over) {
    uint64_t total = op == LM_OP_REDUCE_PROD;
    for (int64_t i = 0; i < over->count; i++) {
        const uint64_t value = (uint64_t)lm_tensor_int(x, over->first + over->offset[i]);
        switch (op) {
        case LM_OP_REDUCE_PROD: total *= value; break;
        case LM_OP_REDUCE_L1: total += number_at(x, over, i) < 0 ? 0 - value : value; break;
        case LM_OP_REDUCE_SUM_SQUARE: total += value * value; break;
        default: total += value;
        }
    }
    return (int64_t)total;
}

static void reduce_to_number(const lm_node *node, const span *over, int64_t result) {
    const lm_tensor *x = node->input[0];
    const lm_op op = node->op;
    const bool stays_whole =
        op == LM_OP_REDUCE_SUM || op == LM_OP_REDUCE_PROD || op == LM_OP_REDUCE_L1 || op == LM_OP_REDUCE_SUM_SQUARE;
    if (x->quant.count) {
        const double zeros = (double)over->count * x->quant.zero[0];
        lm_store_integer_mean(node, result, reduce_reals(LM_OP_REDUCE_SUM, x, over) - zeros, over->count);
    } else if (stays_whole && !lm_type_is_float(x->type)) {
        lm_store_int(node->output[0], result, reduce_integers(op, x, over));
    } else {
        lm_set_number(node->output[0], result, reduce_reals(op, x, over));
    }
}

static void reduce_to_norm(const lm_node *node, const span *over, int64_t result) {
    const double power = (double)lm_attr_int(node, "p", 2);
    double peak = 0, sum = 0; /* dividing by the peak keeps high powers in range */
    for (int64_t i = 0; i < over->count; i++)
        peak = fmax(peak, fabs(number_at(node->input[0], over, i)));
    const double unit = peak > 0 && isfinite(peak) ? peak : 1;
    for (int64_t i = 0; i < over->count; i++)
        sum += lm_pow(fabs(number_at(node->input[0], over, i)) / unit, power);
    lm_set_number(node->output[0], result, unit * lm_pow(sum, 1 / power));
}

static void normalize_exponentials(const lm_node *node, const span *over, int64_t result) {
    (void)result;
    const lm_tensor *x = node->input[0];
    const double beta = lm_attr_float(node, "beta", 1), peak = finite_peak(x, over);
    const double log_sum = log_sum_of_exponentials(x, over, peak, beta);
    for (int64_t i = 0; i < over->count; i++) {
        const double log_share = beta * (number_at(x, over, i) - peak) - log_sum;
        lm_set_number(node->output[0], over->first + over->offset[i],
                      node->op == LM_OP_SOFTMAX ? lm_exp(log_share) : log_share);
    }
}

static lamina_status infer_reduce(lm_node *node) {
    unsigned axes;
    LM_TRY(lm_reduced_axes(node, &axes));
    lamina_shape shape = node->input[0]->shape;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        if (!(axes >> axis & 1U))
            continue;
        shape.dim[axis] = 1;
        if (!lm_attr_int(node, "keepdims", 1))
            lm_remove_axis(&shape, axis);
    }
    node->output[0]->shape = shape;
    return LAMINA_OK;
}

static lamina_status infer_index(lm_node *node) {
    const lm_tensor *x = node->input[0];
    LM_TRY(infer_reduce(node));
    LM_REQUIRE(lm_tensor_count(x) || !lm_tensor_count(node->output[0]), "the axis is empty in shape %s",
               lm_shape_format(&x->shape).text);
    return LAMINA_OK;
}

static lamina_status infer_softmax(lm_node *node) {
    unsigned axes;
    LM_TRY(lm_require_float(node->input[0]));
    LM_TRY(lm_reduced_axes(node, &axes));
    return lm_infer_same_shape(node);
}

static lamina_status run_spans(const lm_node *node, const lm_evaluator *evaluator) {
    switch (node->op) {
    case LM_OP_REDUCE_MAX:
    case LM_OP_REDUCE_MIN:
    case LM_OP_GLOBAL_MAX_POOL: return for_each_span(node, evaluator, reduce_to_extreme);
    case LM_OP_GLOBAL_LP_POOL: return for_each_span(node, evaluator, reduce_to_norm);
    case LM_OP_ARGMAX:
    case LM_OP_ARGMIN: return for_each_span(node, evaluator, reduce_to_index);
    case LM_OP_SOFTMAX:
    case LM_OP_LOG_SOFTMAX: return for_each_span(node, evaluator, normalize_exponentials);
    default: return for_each_span(node, evaluator, reduce_to_number);
    }
}

/* A comparison, a subtraction, an exponential, an addition and a division. */
static lm_cost cost_of_softmax(const lm_node *node) {
    return (lm_cost){.ops = 5 * lm_tensor_count(node->input[0])};
}

#define REDUCTION(name) \
    { name, LM_OP_REAL, 1, 2, 1U << 1, .infer = infer_reduce, run_spans, lm_cost_per_input }
#define SPANNING(name, flags, rule, cost) \
    { name, flags, 1, 1, 0, .infer = rule, run_spans, cost }

static const lm_op_entry entries[] = {
    {LM_OP_REDUCE_L1, .row = REDUCTION("ReduceL1")},
    {LM_OP_REDUCE_L2, .row = REDUCTION("ReduceL2")},
    {LM_OP_REDUCE_LOG_SUM, .row = REDUCTION("ReduceLogSum")},
    {LM_OP_REDUCE_LOG_SUM_EXP, .row = REDUCTION("ReduceLogSumExp")},
    {LM_OP_REDUCE_MAX, .row = REDUCTION("ReduceMax")},
    {LM_OP_REDUCE_MEAN, .row = REDUCTION("ReduceMean"), .takes_stored = lm_mean_is_integer},
    {LM_OP_REDUCE_MIN, .row = REDUCTION("ReduceMin")},
    {LM_OP_REDUCE_PROD, .row = REDUCTION("ReduceProd")},
    {LM_OP_REDUCE_SUM, .row = REDUCTION("ReduceSum")},
    {LM_OP_REDUCE_SUM_SQUARE, .row = REDUCTION("ReduceSumSquare")},
    {LM_OP_GLOBAL_AVERAGE_POOL, .row = SPANNING("GlobalAveragePool", LM_OP_REAL, infer_reduce, lm_cost_per_input),
     .takes_stored = lm_mean_is_integer},
    {LM_OP_GLOBAL_LP_POOL, .row = SPANNING("GlobalLpPool", LM_OP_REAL, infer_reduce, lm_cost_per_input)},
    {LM_OP_GLOBAL_MAX_POOL, .row = SPANNING("GlobalMaxPool", LM_OP_MOVES, infer_reduce, lm_cost_per_input)},
    {LM_OP_ARGMAX, .row = SPANNING("ArgMax", LM_OP_REAL, infer_index, lm_cost_per_input), .type = lm_gives_int64},
    {LM_OP_ARGMIN, .row = SPANNING("ArgMin", LM_OP_REAL, infer_index, lm_cost_per_input), .type = lm_gives_int64},
    {LM_OP_SOFTMAX, .row = SPANNING("Softmax", LM_OP_REAL, infer_softmax, cost_of_softmax)},
    {LM_OP_LOG_SOFTMAX, .row = SPANNING("LogSoftmax", LM_OP_REAL, infer_softmax, cost_of_softmax)},
};

const lm_op_family lm_reduce_ops = LM_FAMILY(entries);
