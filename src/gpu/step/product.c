/* Convolutions and products with constant weights; see kernel/product.cl. */
#include <math.h>

#include "gpu/kernel/sources.h"
#include "gpu/planner.h"

enum { Y, X };

/* ---- Costs, in issue slots: a warp's load costs four for each cache line or shared row that it touches ---- */

static bool has_taps(const lm_problem *problem) {
    return problem->window.kernel[Y] * problem->window.kernel[X] > 1;
}

static void add_direct_loop(const lm_problem *problem, const lm_device_facts *facts, const lm_tiling *tiling,
                            lm_work *work) {
    const double steps = (double)lm_ceil_div(problem->k, tiling->vector * tiling->slices);
    const double rows_in_warp = fmax(1, (double)facts->warp / tiling->across);
    const double left = problem->is_planar ? 4.0 * tiling->vector : 4 * rows_in_warp;
    const double right = 4 * fmax(1, fmin(tiling->across, facts->warp) / 8) * fmax(1, rows_in_warp / tiling->down);
    work->issues += steps * (tiling->vector * tiling->columns * (tiling->rows + right / 4) +
                             tiling->rows * (left + 6 * has_taps(problem)) + 4 + 8 * has_taps(problem));
    work->waits += steps / 2;
    work->registers += 2 * (tiling->rows * tiling->vector + tiling->columns);
}

static bool add_staged_loop(const lm_problem *problem, const lm_device_facts *facts, const lm_tiling *tiling,
                            lm_work *work) {
    enum { MOST_FETCHES = 8, FETCH = 24, BARRIERS = 30 };
    const bool uses_blocks = tiling->rows >= LM_TENSOR_BLOCK;
    const int tile_m = tiling->down * tiling->rows, tile_n = tiling->across * tiling->columns;
    const int lefts = (int)lm_ceil_div(tile_m * tiling->depth / tiling->vector, work->threads);
    const int rights = (int)lm_ceil_div(tile_n * tiling->depth / 4, work->threads);
    const int margin = uses_blocks ? LM_TENSOR_BLOCK : 4; /* and the least of K that a slice takes */
    if (tiling->depth < tiling->slices * margin || tiling->depth >= 2 * problem->k + LM_TENSOR_BLOCK ||
        lefts > MOST_FETCHES || rights > MOST_FETCHES)
        return false;
    const double sums = tiling->rows * tiling->columns, sides = tiling->rows + tiling->columns;
    const double each_k = uses_blocks ? (sums / 8 + 2 * sides) / LM_TENSOR_BLOCK : sums + 1.5 * sides;
    const double tiles = (double)lm_ceil_div(problem->k, tiling->depth);
    const double staging = lefts * (FETCH + 14 * has_taps(problem)) + rights * FETCH + BARRIERS;
    work->issues += tiles * (each_k * tiling->depth / tiling->slices + staging) * (facts->has_shared_memory ? 1 : 1.5);
    work->waits += tiles;
    work->registers +=
        lefts * (tiling->vector + 2) + rights * 4 + (uses_blocks ? tiling->rows / 2 + 8 : 4 * tiling->rows);
    const int elements = tile_m * (tiling->depth + margin) + tiling->depth * (tile_n + margin);
    work->shared_bytes = (int)lm_max(work->shared_bytes, elements * (uses_blocks ? 2 : 4));
    return true;
}

static bool work_of(const lm_problem *problem, const lm_device_facts *facts, const lm_tiling *tiling, lm_work *work) {
    enum { FEWEST_THREADS = 32, MOST_THREADS = 256 };
    const bool uses_blocks = tiling->rows >= LM_TENSOR_BLOCK;
    const int tile_m = tiling->down * tiling->rows, tile_n = tiling->across * tiling->columns;
    const int threads = tiling->across * tiling->down * tiling->slices * (uses_blocks ? 32 : 1);
    if (threads < FEWEST_THREADS || threads > MOST_THREADS || (tiling->slices - 1) * tiling->vector >= problem->k)
        return false;
    if (uses_blocks ? !facts->has_tensor_cores || !problem->has_halves || tiling->vector < 4 ||
                          tiling->columns < LM_TENSOR_BLOCK || !tiling->depth
                    : tiling->columns > LM_TENSOR_BLOCK)
        return false;
    const int sums = tiling->rows * tiling->columns / (uses_blocks ? 32 : 1);
    const bool shares_sums = uses_blocks || tiling->slices > 1;
    *work = (lm_work){
        .groups = problem->groups * lm_ceil_div(problem->m, tile_m) * lm_ceil_div(problem->n, tile_n),
        .threads = threads,
        .shared_bytes = shares_sums * 4 * tiling->slices * tile_m * (tile_n + 8 * uses_blocks),
        /* The taps of a window mostly meet in the nearest cache. */
        .bytes = (problem->has_halves ? 2 : 4) *
                 ((double)problem->k * (tile_n + tile_m / (has_taps(problem) ? 3.0 : 1.0)) + tile_m * tile_n),
        .registers = 24 + sums,
        .issues = 30 + (double)sums * (problem->finish_cost + 4) / tiling->slices + shares_sums * (30 + 8.0 * sums),
        .waits = 1,
    };
    if (tiling->depth)
        return add_staged_loop(problem, facts, tiling, work);
    add_direct_loop(problem, facts, tiling, work);
    return true;
}

static const lm_family family = {"product",
                                 lm_source_product,
                                 {{4, 2, 1},
                                  {1, 2, 4, 8, 16, 32, 64},
                                  {4, 8, 16, 32, 64},
                                  {1, 2, 4, 8, 16, 32},
                                  {1, 2, 4, 8, 16, 32, 64},
                                  {1, 2, 4, 8, 16, 32},
                                  {0, 16, 32, 64, 128}},
                                 work_of};

/* ---- Planning ---- */

static bool is_convolution(const lm_node *node) {
    return node->op == LM_OP_CONV || node->op == LM_OP_CONV_TRANSPOSE;
}

static bool takes(const lm_node *node) {
    const bool is_matrix = node->op == LM_OP_GEMM || node->op == LM_OP_MATMUL || node->op == LM_OP_FULLY_CONNECTED;
    if (!(is_matrix || is_convolution(node)) || !node->input[1]->data)
        return false;
    return is_matrix ? node->input[1]->shape.rank == 2
                     : lm_gpu_window_of(node, &(lm_window){0}) && (!lm_input(node, 2) || node->input[2]->data);
}

/* Each row is an image of one pixel. */
static void make_pointwise(lm_window *window) {
    window->rank = 0;
    for (int axis = Y; axis <= X; axis++)
        window->in[axis] = window->out[axis] = window->kernel[axis] = window->stride[axis] = window->dilation[axis] = 1;
}

static void describe_convolution(const lm_node *node, lm_window *window, const lm_placed *input, lm_space *items) {
    lm_gpu_window_of(node, window);
    *items = (lm_space){input->shape, {0}, 1, .inner = window->channel_axis};
    for (int axis = Y; axis <= X; axis++)
        if (window->kernel[axis] > 1 || window->stride[axis] > 1 || window->pad_begin[axis] ||
            window->in[axis] != window->out[axis])
            return;
    *items = lm_space_of(&input->shape, NULL, window->channel_axis);
    make_pointwise(window);
}

/* Where no strides can say it, a step that copies it comes ahead of the one being built. */
static lamina_status as_rows(lm_layout *layout, const lm_tensor *tensor, int64_t length, lm_placed *input) {
    const lm_placed given = *input;
    input->shape = LM_SHAPE(lm_tensor_count(tensor) / length, length);
    if (lm_view_reshape(&given.shape, &given.view, &input->shape, &input->view))
        return LAMINA_OK;
    const lm_step_record suspended = layout->record;
    lm_view dense;
    layout->record = (lm_step_record){0};
    LM_TRY(lm_layout_temporary(layout, lm_tensor_bytes(tensor), &dense));
    dense = lm_view_dense(tensor, dense.buffer);
    LM_TRY(lm_layout_copy(layout, tensor, &given.shape, &dense, &given.view));
    layout->record = suspended;
    lm_view_reshape(&given.shape, &dense, &input->shape, &input->view);
    return lm_layout_touch(layout, &dense);
}

static lamina_status describe_matrix(lm_gpu_planner *planner, const lm_node *node, lm_window *window, lm_placed *input,
                                     lm_space *items) {
    const bool by_output = node->op == LM_OP_FULLY_CONNECTED || lm_attr_int(node, "transB", 0);
    const int64_t ins = node->input[1]->shape.dim[by_output], outs = node->input[1]->shape.dim[!by_output];
    *window = (lm_window){.in_channels = ins,
                          .out_channels = outs,
                          .groups = 1,
                          .weight_out = by_output ? ins : 1,
                          .weight_in = by_output ? 1 : outs};
    make_pointwise(window);
    if (node->op == LM_OP_FULLY_CONNECTED)
        LM_TRY(as_rows(&planner->layout, node->input[0], ins, input));
    *items = lm_space_of(&input->shape, NULL, lm_attr_int(node, "transA", 0) ? 0 : input->shape.rank - 1);
    return LAMINA_OK;
}

static lamina_status end_matrix(lm_gpu_planner *planner, lm_ending *ending) {
    const lm_tensor *output = ending->node->output[0], *bias = lm_input(ending->leader, 2);
    const lm_order order = lm_order_with_inner(output, -1);
    ending->space = lm_space_of(&output->shape, NULL, output->shape.rank - 1);
    ending->shift_factor = lm_attr_float(ending->leader, "beta", 1);
    if (bias)
        LM_TRY(lm_gpu_read_broadcast(planner, bias, &output->shape, &ending->shift));
    return lm_gpu_write(planner, output, &order, &ending->output);
}

static bool is_padded(const lm_node *node, const lm_window *window) {
    for (int axis = Y; axis <= X; axis++) {
        const int64_t last = (window->out[axis] - 1) * window->stride[axis] - window->pad_begin[axis] +
                             (window->kernel[axis] - 1) * window->dilation[axis];
        if (window->pad_begin[axis] > 0 || last >= window->in[axis])
            return true;
    }
    return node->op == LM_OP_CONV_TRANSPOSE;
}

static lamina_status plan(lm_gpu_planner *planner, const lm_node *leader, lm_ending *ending) {
    lm_problem problem = {0};
    lm_window *window = &problem.window;
    lm_placed input;
    lm_space items;
    LM_TRY(lm_gpu_read(planner, leader->input[0], &input));
    if (is_convolution(leader))
        describe_convolution(leader, window, &input, &items);
    else
        LM_TRY(describe_matrix(planner, leader, window, &input, &items));
    LM_TRY(lm_gpu_operand(planner, "input", &input, &items));
    LM_TRY(lm_gpu_weights(planner, leader->input[1], window, lm_attr_float(leader, "alpha", 1)));
    LM_TRY(is_convolution(leader) ? lm_gpu_end_window(planner, window, ending) : end_matrix(planner, ending));
    const int64_t channels = window->in_channels / window->groups;
    problem.groups = window->groups;
    problem.m = lm_space_rows(&ending->space);
    problem.n = window->out_channels / window->groups;
    problem.k = channels * window->kernel[Y] * window->kernel[X];
    problem.widest = lm_widest_vector(channels);
    problem.is_planar = lm_placed_stride(&input, items.inner) != 1;
    problem.has_halves = planner->segment->gpu->uses_halves && lm_gpu_stored_type(planner, &input) == LAMINA_FLOAT16 &&
                         lm_placed_alignment(&input, items.inner) == 4;
    lm_gpu_define_window(planner, window, &input);
    lm_gpu_define(planner, "GROUPS", window->groups);
    lm_gpu_define(planner, "CHANNELS", channels);
    lm_gpu_define(planner, "IS_TRANSPOSED", leader->op == LM_OP_CONV_TRANSPOSE);
    lm_gpu_define(planner, "IS_PADDED", is_padded(leader, window));
    lm_gpu_print(planner, "#define WIDTH %d\n", lm_widest_vector(problem.n));
    return lm_gpu_add_step(planner, &family, &problem, ending);
}

const lm_gpu_builder lm_gpu_product = {takes, plan};
