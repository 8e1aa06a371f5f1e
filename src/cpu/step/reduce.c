/* Sums and means over axes other than the innermost, such as a global pool with channels last. */
#include "cpu/step/mean.h"
#include "cpu/step/span.h"

enum { PIECES = 8, LEAST_PIECE = 16 };

typedef struct reduce_step {
    lm_nest nest;
    lm_view views[2], partial_sums;
    lm_pooling sum;
    lm_mean mean;
    int64_t divisor;
} reduce_step;

static void reduce_planes(const void *work, const lm_step_run *run, const lm_plane *planes, int64_t rows,
                          int64_t columns) {
    const reduce_step *step = work;
    lm_mean_run(&step->mean, run->kernels, step->sum, step->divisor, (lm_rows){planes[0].data, planes[0].row},
                (lm_rows){planes[1].data, planes[1].row}, rows, columns, run->scratch);
}

static void run_reduce(const void *work, const lm_step_run *run) {
    lm_nest_run(&((const reduce_step *)work)->nest, run, reduce_planes, work);
}

/* One image is summed in pieces, so that each thread reads the rows that it has just written. Their number is fixed, so
 * that floats do not vary with the threads. */
static void run_pieces(const void *work, const lm_step_run *run) {
    const reduce_step *step = work;
    const int64_t channels = step->nest.extent.dim[1];
    char *partial_sums = lm_view_data(run, &step->partial_sums);
    lm_pooling sum = step->sum;
    for (lm_range pieces = lm_share(run, PIECES, 1); pieces.first < pieces.end; pieces.first++) {
        const int64_t first = step->sum.taps * pieces.first / PIECES;
        sum.taps = step->sum.taps * (pieces.first + 1) / PIECES - first;
        run->kernels->pool(&sum, (lm_rows){partial_sums + pieces.first * 4 * channels, 0},
                           (lm_rows){lm_view_data(run, &step->views[1]) + first * sum.step, 0}, 1, channels);
    }
    if (run->threads > 1)
        lm_team_barrier(run->team);
    sum = lm_sum_of_sums(sum);
    sum.taps = PIECES;
    sum.step = 4 * channels;
    if (run->thread == 0)
        lm_mean_run(&step->mean, run->kernels, sum, step->divisor, (lm_rows){lm_view_data(run, &step->views[0]), 0},
                    (lm_rows){partial_sums, 0}, 1, channels, run->scratch);
}

lamina_status lm_plan_reduce(lm_planner *planner, const lm_node *node, bool *planned) {
    const bool divides =
        node->op == LM_OP_GLOBAL_AVERAGE_POOL || node->op == LM_OP_AVERAGE_POOL || node->op == LM_OP_REDUCE_MEAN;
    lm_span span;
    lm_mean mean;
    if (!(divides || (node->op == LM_OP_REDUCE_SUM && !node->input[0]->quant.count)) || !lm_span_of(node, &span) ||
        !lm_mean_of(node, span.length, &mean))
        return LAMINA_OK;
    const lm_tensor *input = node->input[0];
    lm_pooling sum = lm_pooling_of(input, false);
    lm_view view;
    LM_TRY(lm_plan_peek(planner, input, &view));
    const int inner = lm_span_inner(&span, &view);
    /* Floats that run along their lines are better summed that way. */
    *planned = lm_span_stride(&span, &input->shape, &view, &sum.step) &&
               (input->quant.count || (inner >= 0 && lm_view_runs_along(input, &view, inner)));
    if (!*planned)
        return LAMINA_OK;
    reduce_step *step;
    LM_NEW(planner->arena, step, 1);
    sum.taps = span.length;
    *step = (reduce_step){.sum = sum, .mean = mean, .divisor = divides ? span.length : 1};
    LM_TRY(lm_plan_read(planner, input, inner, &step->views[1]));
    LM_TRY(lm_span_write(planner, &span, node->output[0], inner, &step->views[0]));
    lm_span_stride(&span, &input->shape, &step->views[1], &step->sum.step);
    step->nest = lm_nest_make(&span.places, step->views, 2);
    const int64_t channels = step->nest.extent.dim[1];
    const bool has_pieces = lm_shape_count(&span.places) == channels && step->nest.extent.rank == 2 &&
                            span.length >= PIECES * (int64_t)LEAST_PIECE;
    if (has_pieces)
        LM_TRY(lm_layout_temporary(&planner->layout, (size_t)(4 * channels * PIECES), &step->partial_sums));
    return lm_plan_add(planner, (lm_step){has_pieces ? run_pieces : run_reduce, step, LM_MEAN_SCRATCH_BYTES,
                                          lm_tensor_count(input) / 8, "reduce", NULL});
}
