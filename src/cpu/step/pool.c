/* Max and average pools, channels last. A window's rows are pooled into one padded row, and that along its length. */
#include "cpu/step/mean.h"

enum { ITEM, ROW, PIXEL };

typedef struct pool_axis {
    int64_t in, out, kernel, stride, dilation, pad_begin, pad_end;
} pool_axis;

typedef struct pool_step {
    pool_axis y, x;
    int64_t items, channels;
    lm_view input, output;
    lm_pooling down, across;
    lm_mean mean;
    bool averages, counts_padding;
    int64_t pixel_bytes, row_bytes; /* of the pooled row, which the mean's scratch follows */
} pool_step;

/* The taps of output `index` that lie from `first` up to `end`. */
static lm_range taps_within(const pool_axis *axis, int64_t index, int64_t first, int64_t end) {
    const int64_t start = index * axis->stride - axis->pad_begin;
    if (start >= first && start + (axis->kernel - 1) * axis->dilation < end)
        return (lm_range){0, axis->kernel};
    return (lm_range){lm_min(lm_ceil_div(lm_max(first - start, 0), axis->dilation), axis->kernel),
                      lm_min(lm_ceil_div(lm_max(end - start, 0), axis->dilation), axis->kernel)};
}

static int64_t counted_taps(const pool_step *step, const pool_axis *axis, int64_t index) {
    const lm_range taps = step->counts_padding ? taps_within(axis, index, -axis->pad_begin, axis->in + axis->pad_end)
                                               : taps_within(axis, index, 0, axis->in);
    return taps.end - taps.first;
}

/* Pixels whose windows count alike go together. */
static void average_across(const pool_step *step, const lm_step_run *run, lm_rows to, lm_rows from, int64_t height) {
    for (int64_t first = 0, end = 0; first < step->x.out; first = end) {
        const int64_t width = counted_taps(step, &step->x, first);
        while (end < step->x.out && counted_taps(step, &step->x, end) == width)
            end++;
        lm_mean_run(&step->mean, run->kernels, step->across, height * width,
                    (lm_rows){to.data + first * to.stride, to.stride},
                    (lm_rows){from.data + first * from.stride, from.stride}, end - first, step->channels,
                    run->scratch + step->row_bytes);
    }
}

static void run_pool(const void *work, const lm_step_run *run) {
    const pool_step *step = work;
    const int64_t *in = step->input.stride, *out = step->output.stride;
    const lm_rows inside = {run->scratch + step->x.pad_begin * step->pixel_bytes, step->pixel_bytes};
    const lm_rows windows = {run->scratch, step->x.stride * step->pixel_bytes};
    lm_pooling down = step->down;
    down.taps = 0; /* the pool of nothing is the padding */
    run->kernels->pool(&down, (lm_rows){run->scratch, 0}, windows, 1,
                       step->row_bytes / (down.op == LM_POOL_MAX_BYTES ? 1 : 4));
    for (lm_range rows = lm_share(run, step->items * step->y.out, 1); rows.first < rows.end; rows.first++) {
        const int64_t item = rows.first / step->y.out, y = rows.first % step->y.out;
        const lm_range taps = taps_within(&step->y, y, 0, step->y.in);
        const int64_t top =
            lm_clamp(y * step->y.stride - step->y.pad_begin + taps.first * step->y.dilation, 0, step->y.in - 1);
        const lm_rows from = {lm_view_data(run, &step->input) + item * in[ITEM] + top * in[ROW], in[PIXEL]};
        const lm_rows to = {lm_view_data(run, &step->output) + item * out[ITEM] + y * out[ROW], out[PIXEL]};
        down.taps = taps.end - taps.first;
        run->kernels->pool(&down, inside, from, step->x.in, step->channels);
        if (step->averages)
            average_across(step, run, to, windows, counted_taps(step, &step->y, y));
        else
            run->kernels->pool(&step->across, to, windows, step->x.out, step->channels);
    }
}

static pool_axis axis_of(const lm_window *window, int i) {
    if (i < 0)
        return (pool_axis){1, 1, 1, 1, 1, 0, 0};
    return (pool_axis){window->in[i],       window->out[i],       window->kernel[i], window->stride[i],
                       window->dilation[i], window->pad_begin[i], window->pad_end[i]};
}

static int64_t padded_extent(const pool_axis *axis) {
    return lm_max(axis->pad_begin + axis->in, (axis->out - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1);
}

static bool is_ordinary(const pool_axis *axis) {
    return axis->pad_begin >= 0 && axis->pad_end >= 0 && padded_extent(axis) <= 4 * axis->in + 256;
}

static void to_image(const lm_window *window, lm_view *view) {
    const lm_view given = *view;
    view->stride[ROW] = window->rank > 1 ? given.stride[window->first_spatial_axis] : 0;
    view->stride[PIXEL] = given.stride[window->first_spatial_axis + window->rank - 1];
}

static bool describe_maximum(const lm_node *node, pool_step *step) {
    const lm_tensor *input = node->input[0], *output = node->output[0];
    const bool is_float = input->type == LAMINA_FLOAT32;
    const bool is_byte = lm_is_byte(input) && input->quant.count <= 1;
    if (lm_output_of(node, 1) || !lm_tensor_same_encoding(input, output) ||
        !(is_float || (is_byte && !lm_has_clamp(node))))
        return false;
    step->down = step->across = lm_pooling_of(input, true);
    lm_clamp_of(node, &step->across.low, &step->across.high);
    return true;
}

static bool describe_average(const lm_node *node, pool_step *step) {
    step->averages = true;
    step->counts_padding = lm_attr_int(node, "count_include_pad", 0) != 0;
    if (!lm_mean_of(node, step->y.kernel * step->x.kernel, &step->mean))
        return false;
    step->down = lm_pooling_of(node->input[0], false);
    step->across = lm_sum_of_sums(step->down);
    return true;
}

lamina_status lm_plan_pool(lm_planner *planner, const lm_node *node, bool *planned) {
    if (node->op != LM_OP_MAX_POOL && node->op != LM_OP_AVERAGE_POOL)
        return LAMINA_OK;
    lm_window window;
    LM_TRY(lm_window_of(node, &window));
    pool_step *step;
    LM_NEW(planner->arena, step, 1);
    *step = (pool_step){axis_of(&window, window.rank - 2), axis_of(&window, window.rank - 1), window.batch,
                        .channels = window.in_channels};
    *planned = window.rank <= 2 && is_ordinary(&step->y) && is_ordinary(&step->x) &&
               (node->op == LM_OP_MAX_POOL ? describe_maximum : describe_average)(node, step);
    if (!*planned)
        return LAMINA_OK;
    const lm_order order = lm_order_with_inner(node->output[0], window.channel_axis);
    LM_TRY(lm_plan_read(planner, node->input[0], window.channel_axis, &step->input));
    LM_TRY(lm_plan_write(planner, node->output[0], &order, &step->output));
    to_image(&window, &step->input);
    to_image(&window, &step->output);
    step->pixel_bytes = step->channels * (step->down.op == LM_POOL_MAX_BYTES ? 1 : 4);
    step->row_bytes = lm_round_up(padded_extent(&step->x) * step->pixel_bytes, LM_CACHE_LINE);
    step->down.step = step->y.dilation * step->input.stride[ROW];
    step->across.step = step->x.dilation * step->pixel_bytes;
    step->across.taps = step->x.kernel;
    const int64_t loads = step->items * step->y.out * (step->y.kernel * step->x.in + step->x.kernel * step->x.out);
    return lm_plan_add(planner, (lm_step){run_pool, step, (size_t)step->row_bytes + LM_MEAN_SCRATCH_BYTES,
                                          loads * step->pixel_bytes / 32, "pool", NULL});
}
