/* MaxPool, AveragePool and LpPool. The global pools are reductions. */
#include "graph/op/sums.h"
#include "graph/op/window.h"

static lamina_status infer_pool(lm_node *node) {
    lm_window window;
    if (node->op != LM_OP_MAX_POOL)
        LM_TRY(lm_require_float(node->input[0]));
    LM_TRY(lm_window_of(node, &window));
    node->output[0]->shape = lm_window_output_shape(&window);
    if (node->op == LM_OP_MAX_POOL && lm_output_of(node, 1))
        node->output[1]->shape = node->output[0]->shape;
    return LAMINA_OK;
}

/* The input pixels under one window. */
typedef struct footprint {
    int64_t *pixel;
    int64_t count, padded_count;
} footprint;

/* How many of an axis's taps, of which the first is at `start`, lie before `end`. */
static int64_t taps_before(const lm_window *window, int axis, int64_t start, int64_t end) {
    return lm_min(lm_ceil_div(lm_max(end - start, 0), window->dilation[axis]), window->kernel[axis]);
}

static void find_footprint(const lm_window *window, const int64_t *out, footprint *under) {
    int64_t first[LM_MAX_SPATIAL], inside[LM_MAX_SPATIAL], padded[LM_MAX_SPATIAL], tap[LM_MAX_SPATIAL] = {0};
    for (int i = 0; i < window->rank; i++) {
        const int64_t start = out[i] * window->stride[i] - window->pad_begin[i];
        const int64_t skipped = taps_before(window, i, start, 0);
        first[i] = start + skipped * window->dilation[i];
        inside[i] = taps_before(window, i, start, window->in[i]) - skipped;
        padded[i] = taps_before(window, i, start, window->in[i] + window->pad_end[i]);
    }
    under->count = lm_window_volume(window, inside);
    under->padded_count = lm_window_volume(window, padded);
    for (int64_t n = 0; n < under->count; n++, lm_next_index(inside, window->rank, tap)) {
        under->pixel[n] = 0;
        for (int i = 0; i < window->rank; i++)
            under->pixel[n] = under->pixel[n] * window->in[i] + first[i] + tap[i] * window->dilation[i];
    }
}

/* One window of one channel. */
typedef struct pooling {
    const lm_node *node;
    lm_window window;
    footprint under;
    int64_t first, step; /* of the channel's pixels in the input */
    bool counts_padding, column_major;
} pooling;

static int64_t column_major_pixel(const lm_window *window, int64_t pixel) {
    int64_t flipped = 0;
    for (int i = window->rank - 1; i >= 0; pixel /= window->in[i--])
        flipped = flipped * window->in[i] + pixel % window->in[i];
    return flipped;
}

static void pool_max(const pooling *pool, int64_t index) {
    const lm_tensor *x = pool->node->input[0];
    lm_tensor *y = pool->node->output[0], *indices = lm_output_of(pool->node, 1);
    double most = lm_type_is_float(x->type) ? -INFINITY : (double)lm_type_min(x->type);
    int64_t best = -1;
    for (int64_t n = 0; n < pool->under.count; n++) {
        const double value = lm_number(x, pool->first + pool->under.pixel[n] * pool->step);
        if (value > most || (best < 0 && value == most)) {
            most = value;
            best = pool->under.pixel[n];
        }
    }
    lm_set_number(y, index, most);
    if (indices && best >= 0 && pool->column_major)
        best = column_major_pixel(&pool->window, best);
    if (indices)
        lm_store_int(indices, index, best < 0 ? -1 : pool->first + best * pool->step);
}

static void pool_average(const pooling *pool, int64_t index) {
    const lm_tensor *x = pool->node->input[0];
    const int64_t count = pool->counts_padding ? pool->under.padded_count : pool->under.count;
    const double zero = x->quant.count ? x->quant.zero[0] : 0;
    double sum = 0;
    for (int64_t n = 0; n < pool->under.count; n++)
        sum += lm_number(x, pool->first + pool->under.pixel[n] * pool->step) - zero;
    if (x->quant.count)
        lm_store_integer_mean(pool->node, index, sum, count);
    else
        lm_set_number(pool->node->output[0], index, sum / (double)lm_max(count, 1));
}

static void pool_norm(const pooling *pool, int64_t index) {
    const double power = (double)lm_attr_int(pool->node, "p", 2);
    double sum = 0;
    for (int64_t n = 0; n < pool->under.count; n++)
        sum += pow(fabs(lm_number(pool->node->input[0], pool->first + pool->under.pixel[n] * pool->step)), power);
    lm_set_number(pool->node->output[0], index, pow(sum, 1 / power));
}

static lamina_status run_pool(const lm_node *node, const lm_evaluator *evaluator) {
    pooling pool = {.node = node,
                    .counts_padding = lm_attr_int(node, "count_include_pad", 0) != 0,
                    .column_major = lm_attr_int(node, "storage_order", 0) != 0};
    const lm_window *window = &pool.window;
    LM_TRY(lm_window_of(node, &pool.window));
    LM_NEW(evaluator->scratch, pool.under.pixel,
           lm_min(lm_window_volume(window, window->kernel), lm_window_volume(window, window->in)));
    const lm_image_strides from = lm_image_strides_of(window, node->input[0]);
    const lm_image_strides to = lm_image_strides_of(window, node->output[0]);
    int64_t out[LM_MAX_SPATIAL] = {0}, first = 0;
    void (*const reduce)(const pooling *, int64_t) = node->op == LM_OP_MAX_POOL  ? pool_max
                                                     : node->op == LM_OP_LP_POOL ? pool_norm
                                                                                 : pool_average;
    pool.step = from.pixel;
    do {
        find_footprint(window, out, &pool.under);
        for (int64_t item = 0; item < window->batch; item++) {
            for (int64_t c = 0; c < window->in_channels; c++) {
                pool.first = item * from.item + c * from.channel;
                reduce(&pool, first + item * to.item + c * to.channel);
            }
        }
        first += to.pixel;
    } while (lm_next_index(window->out, window->rank, out));
    return LAMINA_OK;
}

static lm_cost cost_of_pool(const lm_node *node) {
    lm_window window;
    if (lm_window_of(node, &window) != LAMINA_OK)
        return (lm_cost){0};
    return (lm_cost){.ops =
                         lm_saturating_mul(lm_tensor_count(node->output[0]), lm_window_volume(&window, window.kernel))};
}

static const lm_op_entry entries[] = {
    {LM_OP_AVERAGE_POOL, .row = {"AveragePool", LM_OP_REAL, 1, 1, 0, .infer = infer_pool, run_pool, cost_of_pool},
     .takes_stored = lm_mean_is_integer},
    {LM_OP_LP_POOL, .row = {"LpPool", LM_OP_REAL, 1, 1, 0, infer_pool, run_pool, cost_of_pool}},
    {LM_OP_MAX_POOL, .row = {"MaxPool", LM_OP_MOVES, 1, 1, 0, .infer = infer_pool, run_pool, cost_of_pool},
     .type = lm_gives_values_and_indices},
};

const lm_op_family lm_pool_ops = LM_FAMILY(entries);
