/* Softmax(Q K * scale + biases) V in float, a block of queries at a time, so that the scores never leave the cache. */
#include <math.h>

#include "cpu/step/attention.h"
#include "cpu/step/panels.h"

typedef struct attention_step {
    lm_matrices queries, keys, values, biases[LM_MAX_SCORE_BIASES], out;
    int bias_count;
    int64_t heads, rows, depth, length, width; /* the last two are the columns of the keys and of the values */
    float scale;
    int64_t score_stride, sum_stride;
    size_t values_at, scores_at, sums_at; /* in scratch, after the keys */
} attention_step;

static lm_rows rows_from(lm_plane matrix, int64_t top) {
    return (lm_rows){lm_plane_at(matrix, top, 0).data, matrix.row};
}

static void multiply(const lm_kernels *kernels, lm_rows to, lm_rows left, const char *panels, int64_t rows,
                     int64_t depth, int64_t columns) {
    const lm_gemm product = {.words = (int)depth,
                             .weights = panels,
                             .columns = (int)columns,
                             .finish = {.low = -INFINITY, .high = INFINITY},
                             .out = to};
    lm_multiply_rows(&kernels->gemm_float, product, left, rows);
}

static void attend(const attention_step *step, const lm_step_run *run, int64_t head, lm_range rows) {
    const lm_kernels *kernels = run->kernels;
    char *keys = run->scratch, *values = run->scratch + step->values_at;
    lm_pack_panels(kernels, &kernels->gemm_float, keys, lm_matrix_of(run, &step->keys, head), step->depth,
                   step->length);
    lm_pack_panels(kernels, &kernels->gemm_float, values, lm_matrix_of(run, &step->values, head), step->length,
                   step->width);
    const lm_plane queries = lm_matrix_of(run, &step->queries, head), out = lm_matrix_of(run, &step->out, head);
    const lm_rows scores = {run->scratch + step->scores_at, step->score_stride};
    const lm_rows sums = {run->scratch + step->sums_at, step->sum_stride};
    float shares[LM_PRODUCT_ROWS];
    lm_scores how = {.length = step->length, .scale = step->scale, .shares = shares};
    for (int64_t top = rows.first, count; top < rows.end; top += count) {
        const int64_t left = rows.end - top;
        count = left <= LM_PRODUCT_ROWS ? left : lm_min(LM_PRODUCT_ROWS, lm_round_up(left / 2, LM_LINE_GROUP));
        for (int i = 0; i < step->bias_count; i++)
            how.bias[i] = rows_from(lm_matrix_of(run, &step->biases[i], head), top);
        multiply(kernels, scores, rows_from(queries, top), keys, count, step->depth, step->length);
        kernels->weigh_scores(&how, scores, count);
        multiply(kernels, sums, scores, values, count, step->length, step->width);
        kernels->scale_rows(rows_from(out, top), sums, shares, count, step->width);
    }
}

static void run_attention(const void *work, const lm_step_run *run) {
    const attention_step *step = work;
    for (lm_range all = lm_share(run, step->heads * step->rows, 1); all.first < all.end;) {
        const int64_t top = all.first % step->rows, count = lm_min(step->rows - top, all.end - all.first);
        attend(step, run, all.first / step->rows, (lm_range){top, top + count});
        all.first += count;
    }
}

static size_t lay_out_scratch(const lm_kernels *kernels, attention_step *step) {
    step->score_stride = lm_spread(4 * step->length);
    step->sum_stride = lm_round_up(4 * step->width, LM_CACHE_LINE);
    step->values_at = lm_round_up_size((size_t)lm_panels_bytes(kernels, step->depth, step->length), LM_CACHE_LINE);
    step->scores_at =
        lm_round_up_size(step->values_at + (size_t)lm_panels_bytes(kernels, step->length, step->width), LM_CACHE_LINE);
    step->sums_at = step->scores_at + (size_t)(LM_PRODUCT_ROWS * step->score_stride);
    return step->sums_at + (size_t)(LM_PRODUCT_ROWS * step->sum_stride);
}

static lamina_status connect(lm_planner *planner, const lm_node *node, const lm_attention *found,
                             attention_step *step) {
    const lamina_shape *scores = &found->product->output[0]->shape;
    LM_TRY(lm_read_matrices(planner, found->queries, true, scores, &step->queries));
    LM_TRY(lm_read_matrices(planner, found->keys, false, scores, &step->keys));
    LM_TRY(lm_read_matrices(planner, node->input[1], false, &node->output[0]->shape, &step->values));
    for (int i = 0; i < found->bias_count; i++)
        LM_TRY(lm_read_matrices(planner, found->biases[i], true, found->biased_shapes[i], &step->biases[i]));
    return lm_write_matrices(planner, node->output[0], &step->out);
}

lamina_status lm_plan_attention(lm_planner *planner, const lm_node *node, bool *planned) {
    lm_attention found;
    if (!(*planned = lm_find_attention(planner, node, &found)))
        return LAMINA_OK;
    planner->layout.record.node_count = 0; /* the last product goes last */
    for (int i = found.node_count - 1; i >= 0; i--)
        LM_TRY(lm_layout_take(&planner->layout, found.nodes[i]));
    LM_TRY(lm_layout_take(&planner->layout, node));
    const lamina_shape *out = &node->output[0]->shape, *keys = &found.keys->shape;
    attention_step *step;
    LM_NEW(planner->arena, step, 1);
    *step = (attention_step){.bias_count = found.bias_count,
                             .heads = lm_shape_product(out, 0, out->rank - 2),
                             .rows = out->dim[out->rank - 2],
                             .depth = keys->dim[keys->rank - 2],
                             .length = keys->dim[keys->rank - 1],
                             .width = out->dim[out->rank - 1],
                             .scale = found.scale};
    LM_TRY(connect(planner, node, &found, step));
    const int64_t macs = lm_saturating_mul(lm_tensor_count(node->input[0]), step->depth + step->width);
    return lm_plan_add(
        planner, (lm_step){run_attention, step, lay_out_scratch(planner->kernels, step), macs / 16, "attention", NULL});
}
