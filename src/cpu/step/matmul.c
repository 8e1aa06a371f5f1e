/* MatMul of two computed operands. Each thread packs the right matrices that its rows meet. */
#include <string.h>

#include "cpu/step/panels.h"
#include "graph/rounding.h"

enum { OUT, LEFT, RIGHT, OPERANDS };

typedef struct matmul_step {
    lm_matrices operands[OPERANDS];
    int64_t rows, depth, columns, words;
    bool is_integer;
    lm_encoding left, right;
    lm_finish finish;
    size_t shorts_at, spare_at; /* in scratch, after the panels */
} matmul_step;

static void multiply_reals(const matmul_step *step, const lm_step_run *run, const lm_plane *matrix, int64_t rows) {
    const lm_gemm_kernel *gemm = &run->kernels->gemm_float;
    lm_pack_panels(run->kernels, gemm, run->scratch, matrix[RIGHT], step->words, step->columns);
    lm_multiply_rows(gemm,
                     (lm_gemm){.words = (int)step->words,
                               .weights = run->scratch,
                               .columns = (int)step->columns,
                               .finish = {.low = step->finish.low, .high = step->finish.high},
                               .out = {matrix[OUT].data, matrix[OUT].row}},
                     (lm_rows){matrix[LEFT].data, matrix[LEFT].row}, rows);
}

static void centre(const lm_kernels *kernels, const lm_encoding *encoding, lm_rows to, lm_rows from, int64_t rows,
                   int64_t columns) {
    lm_encoding centred = *encoding;
    centred.storage = LM_STORE_CENTRED_SHORT;
    kernels->convert(&centred, to, encoding, from, rows, columns);
}

static void multiply_integers(const matmul_step *step, const lm_step_run *run, const lm_plane *matrix, int64_t rows) {
    const lm_kernels *kernels = run->kernels;
    const lm_rows shorts = {run->scratch + step->shorts_at, 4 * step->words};
    const lm_rows bytes = {run->scratch + step->spare_at, step->depth}, sums = {bytes.data, 4 * step->columns};
    if (step->depth % 2)
        memset(shorts.data, 0, (size_t)(step->columns * shorts.stride));
    lm_move_plane(kernels, (lm_plane){bytes.data, bytes.stride, 1}, lm_plane_flipped(matrix[RIGHT]), step->columns,
                  step->depth, 1);
    centre(kernels, &step->right, shorts, bytes, step->columns, step->depth);
    lm_pack_panels(kernels, &kernels->gemm_short, run->scratch, (lm_plane){shorts.data, 4, shorts.stride}, step->words,
                   step->columns);
    const lm_gemm product = {
        .words = (int)step->words, .weights = run->scratch, .columns = (int)step->columns, .out = sums};
    for (int64_t top = 0; top < rows; top += LM_PRODUCT_ROWS) {
        const int64_t count = lm_min(LM_PRODUCT_ROWS, rows - top);
        centre(kernels, &step->left, shorts, (lm_rows){lm_plane_at(matrix[LEFT], top, 0).data, matrix[LEFT].row}, count,
               step->depth);
        lm_multiply_rows(&kernels->gemm_short, product, shorts, count);
        kernels->finish(&step->finish, (lm_rows){lm_plane_at(matrix[OUT], top, 0).data, matrix[OUT].row}, sums, count,
                        step->columns);
    }
}

static void run_matmul(const void *work, const lm_step_run *run) {
    const matmul_step *step = work;
    for (lm_range rows = lm_share(run, lm_shape_count(&step->operands[OUT].shape) / step->columns, 1);
         rows.first < rows.end;) {
        const int64_t top = rows.first % step->rows, count = lm_min(step->rows - top, rows.end - rows.first);
        lm_plane matrix[OPERANDS];
        for (int i = 0; i < OPERANDS; i++)
            matrix[i] =
                lm_plane_at(lm_matrix_of(run, &step->operands[i], rows.first / step->rows), i == RIGHT ? 0 : top, 0);
        (step->is_integer ? multiply_integers : multiply_reals)(step, run, matrix, count);
        rows.first += count;
    }
}

static lamina_status prepare_integers(lm_planner *planner, const lm_node *node, matmul_step *step) {
    const int64_t padded = lm_round_up(step->columns, planner->kernels->lanes);
    float *scale, *bias;
    LM_NEW(planner->arena, scale, padded);
    LM_NEW(planner->arena, bias, padded);
    step->left = lm_encoding_of(node->input[0]);
    step->right = lm_encoding_of(node->input[1]);
    for (int64_t i = 0; i < padded; i++)
        scale[i] = lm_sum_scale(step->left.scale, step->right.scale, step->finish.to.scale);
    step->finish.scale = scale;
    step->finish.bias = bias;
    return LAMINA_OK;
}

lamina_status lm_plan_matmul(lm_planner *planner, const lm_node *node, bool *planned) {
    if (!(*planned = lm_is_product_of_computed(node)))
        return LAMINA_OK;
    const lm_tensor *left = node->input[0], *output = node->output[0];
    const int64_t *side = &output->shape.dim[output->shape.rank - 2], depth = left->shape.dim[left->shape.rank - 1];
    matmul_step *step;
    LM_NEW(planner->arena, step, 1);
    *step = (matmul_step){.rows = side[0],
                          .depth = depth,
                          .columns = side[1],
                          .words = left->quant.count ? (depth + 1) / 2 : depth,
                          .is_integer = left->quant.count,
                          .finish = lm_finish_of(node)};
    for (int i = LEFT; i <= RIGHT; i++)
        LM_TRY(lm_read_matrices(planner, node->input[i - LEFT], i == LEFT, &output->shape, &step->operands[i]));
    LM_TRY(lm_write_matrices(planner, output, &step->operands[OUT]));
    size_t scratch = (size_t)lm_panels_bytes(planner->kernels, step->words, step->columns);
    if (step->is_integer) {
        LM_TRY(prepare_integers(planner, node, step));
        step->shorts_at = scratch;
        step->spare_at = scratch + (size_t)(4 * step->words * lm_max(step->columns, LM_PRODUCT_ROWS));
        scratch = step->spare_at + (size_t)(step->columns * lm_max(depth, 4 * (int64_t)LM_PRODUCT_ROWS));
    }
    return lm_plan_add(planner,
                       (lm_step){run_matmul, step, scratch, lm_saturating_mul(lm_tensor_count(output), depth) / 16,
                                 "matmul", step->is_integer ? "int8" : NULL});
}
