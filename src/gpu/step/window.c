/* Depthwise convolutions and pools, and what they share with other convolutions. */
#include <stdlib.h>

#include "gpu/kernel/sources.h"
#include "gpu/planner.h"

enum { Y, X, MOST_UNROLLED_TAPS = 49, MOST_UNROLLED_LOADS = 100 };

bool lm_gpu_window_of(const lm_node *node, lm_window *window) {
    enum { LARGEST = 1 << 14 };
    if (lm_window_of(node, window) != LAMINA_OK || window->rank > 2)
        return false;
    if (window->rank == 1) {
        window->in[X] = window->out[X] = window->kernel[X] = window->stride[X] = window->dilation[X] = 1;
        window->pad_begin[X] = window->pad_end[X] = window->weight_kernel[X] = 0;
    }
    for (int axis = Y; axis <= X; axis++)
        if (lm_max(window->kernel[axis], lm_max(window->stride[axis], window->dilation[axis])) > LARGEST ||
            lm_max(llabs(window->pad_begin[axis]), llabs(window->pad_end[axis])) > LARGEST)
            return false;
    return true;
}

static void define_axis(lm_gpu_planner *planner, const char *name, int axis, int64_t value) {
    lm_gpu_print(planner, "#define %s_%c (%d)\n", name, "YX"[axis], (int)value);
}

void lm_gpu_define_window(lm_gpu_planner *planner, const lm_window *window, const lm_placed *input) {
    for (int axis = Y; axis <= X; axis++) {
        define_axis(planner, "IN", axis, window->in[axis]);
        define_axis(planner, "OUT", axis, window->out[axis]);
        define_axis(planner, "KERNEL", axis, window->kernel[axis]);
        define_axis(planner, "STRIDE", axis, window->stride[axis]);
        define_axis(planner, "DILATION", axis, window->dilation[axis]);
        define_axis(planner, "PAD", axis, window->pad_begin[axis]);
        define_axis(planner, "STEP", axis,
                    axis < window->rank ? lm_placed_stride(input, window->first_spatial_axis + axis) : 0);
    }
}

lamina_status lm_gpu_weights(lm_gpu_planner *planner, const lm_tensor *weights, const lm_window *window, float factor) {
    const int64_t ins = window->in_channels / window->groups, outs = window->out_channels / window->groups;
    const int64_t padded = lm_round_up(outs, 4), taps = window->kernel[Y] * window->kernel[X];
    const int64_t rows = window->groups * taps * ins;
    float *reals, *packed;
    LM_NEW(&planner->scratch, reals, lm_tensor_count(weights));
    LM_NEW(&planner->scratch, packed, rows * padded);
    lm_tensor_to_reals(weights, reals);
    for (int64_t row = 0; row < rows; row++) {
        const int64_t tap = row / ins % taps;
        const float *from = reals + row / ins / taps * window->weight_group + row % ins * window->weight_in +
                            tap / window->kernel[X] * window->weight_kernel[Y] +
                            tap % window->kernel[X] * window->weight_kernel[X];
        for (int64_t out = 0; out < outs; out++)
            packed[row * padded + out] = factor * from[out * window->weight_out];
    }
    lm_tensor stored = {.type = LAMINA_FLOAT32, .shape = LM_SHAPE(rows, padded), .data = packed};
    if (planner->segment->gpu->uses_halves) {
        stored.type = LAMINA_FLOAT16;
        LM_TRY(lm_tensor_alloc(&stored, &planner->scratch));
        lm_tensor_from_reals(&stored, packed);
    }
    lm_gpu_define(planner, "PADDED_N", padded);
    return lm_gpu_table(planner, "weights", stored.type, stored.data, rows * padded);
}

lamina_status lm_gpu_end_window(lm_gpu_planner *planner, const lm_window *window, lm_ending *ending) {
    const lm_tensor *output = ending->node->output[0], *bias = lm_input(ending->leader, 2);
    const lm_order order = lm_order_with_inner(output, window->channel_axis);
    ending->space = lm_space_of(&output->shape, NULL, window->channel_axis);
    if (bias) {
        LM_TRY(lm_gpu_read(planner, bias, &ending->shift));
        ending->shift.shape = output->shape;
        ending->shift.view = (lm_view){.buffer = ending->shift.view.buffer};
        ending->shift.view.stride[window->channel_axis] = sizeof(float);
    }
    return lm_gpu_write(planner, output, &order, &ending->output);
}

static bool work_of(const lm_problem *problem, const lm_device_facts *facts, const lm_tiling *tiling, lm_work *work) {
    (void)facts;
    const lm_window *window = &problem->window;
    const int tile[] = {tiling->rows, tiling->columns}, pixels = tile[Y] * tile[X];
    int64_t loads = 1, threads = window->batch * problem->n / tiling->vector;
    for (int axis = Y; axis <= X; axis++) {
        if (tile[axis] > 1 && (window->dilation[axis] > 1 || problem->k > MOST_UNROLLED_TAPS ||
                               tile[axis] > window->out[axis] || window->stride[axis] > window->kernel[axis]))
            return false;
        loads *= (tile[axis] - 1) * window->stride[axis] + window->kernel[axis];
        threads *= lm_ceil_div(window->out[axis], tile[axis]);
    }
    const int64_t load_cost = 4 + 3 * tiling->vector;
    *work = (lm_work){
        .groups = lm_ceil_div(threads, tiling->across),
        .threads = tiling->across,
        .bytes = 4.0 * tiling->across * tiling->vector * (pixels + (double)loads / 2),
        .registers = 24 + tiling->vector * (pixels + (int)lm_min(problem->k, pixels > 1 ? 25 : 4)),
        .issues = (double)(30 + (loads + problem->k) * load_cost +
                           pixels * tiling->vector * (problem->k + problem->finish_cost)),
        .waits = 1 + (double)loads / 12,
    };
    return loads <= MOST_UNROLLED_LOADS || pixels == 1;
}

static const lm_family family = {
    "window", lm_source_window, {{4, 2, 1}, {1, 2, 4}, {1, 2, 4, 8}, {128, 256, 64, 32}, {1}, {1}}, work_of};

static bool takes(const lm_node *node) {
    lm_window window;
    if (node->op == LM_OP_MAX_POOL || node->op == LM_OP_AVERAGE_POOL)
        return lm_gpu_window_of(node, &window);
    return node->op == LM_OP_CONV && lm_gpu_product.takes(node) && lm_gpu_window_of(node, &window) &&
           window.groups == window.in_channels && window.groups == window.out_channels;
}

static lamina_status plan(lm_gpu_planner *planner, const lm_node *leader, lm_ending *ending) {
    lm_problem problem = {.groups = 1};
    const lm_window *window = &problem.window;
    lm_gpu_window_of(leader, &problem.window);
    lm_placed input;
    LM_TRY(lm_gpu_read(planner, leader->input[0], &input));
    LM_TRY(lm_gpu_operand(planner, "input", &input, &(lm_space){input.shape, {0}, 1, .inner = window->channel_axis}));
    if (leader->op == LM_OP_CONV) {
        lm_window side_by_side = *window; /* the groups, as the outputs of one */
        side_by_side.groups = side_by_side.in_channels = 1;
        side_by_side.weight_out = window->weight_group;
        LM_TRY(lm_gpu_weights(planner, leader->input[1], &side_by_side, 1));
    }
    LM_TRY(lm_gpu_end_window(planner, window, ending));
    problem.m = lm_space_rows(&ending->space);
    problem.n = window->in_channels;
    problem.k = window->kernel[Y] * window->kernel[X];
    problem.widest = lm_widest_vector(problem.n);
    const bool counts_padding = lm_attr_int(leader, "count_include_pad", 0);
    for (int axis = Y; axis <= X; axis++) {
        define_axis(planner, "COUNTED_FROM", axis, counts_padding ? -window->pad_begin[axis] : 0);
        define_axis(planner, "COUNTED_TO", axis, window->in[axis] + (counts_padding ? window->pad_end[axis] : 0));
    }
    lm_gpu_define_window(planner, window, &input);
    lm_gpu_define(planner, "ITEMS", window->batch);
    lm_gpu_define(planner, "IS_SMALL", problem.k <= MOST_UNROLLED_TAPS);
    lm_gpu_define(planner, "HAS_WEIGHTS", leader->op == LM_OP_CONV);
    lm_gpu_define(planner, "TAKES_MAXIMUM", leader->op == LM_OP_MAX_POOL);
    lm_gpu_define(planner, "AVERAGES", leader->op == LM_OP_AVERAGE_POOL);
    lm_gpu_print(planner, "#define WIDTH VECTOR\n");
    return lm_gpu_add_step(planner, &family, &problem, ending);
}

const lm_gpu_builder lm_gpu_window = {takes, plan};
