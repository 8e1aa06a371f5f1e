/* MatMul of two computed operands, as in attention. Each thread packs the right matrices that its rows meet. */
#include <string.h>

#include "cpu/planner.h"
#include "cpu/step/panels.h"
#include "graph/rounding.h"

enum { OUT, LEFT, RIGHT, OPERANDS, LONGEST_EXACT_SUM = INT32_MAX / (UINT8_MAX * UINT8_MAX), LARGEST_SIDE = 1 << 24 };

typedef struct matmul_step {
    lm_view views[OPERANDS]; /* in the output's axes */
    lamina_shape shape;
    int64_t rows, depth, columns, words;
    bool is_integer;
    lm_encoding left, right;
    lm_finish finish;
    size_t shorts_at, spare_at; /* in scratch, after the panels */
} matmul_step;

static lm_plane matrix_of(const matmul_step *step, const lm_step_run *run, int operand, int64_t index) {
    const lm_view *view = &step->views[operand];
    const int row_axis = step->shape.rank - 2;
    lm_plane matrix = {lm_view_data(run, view), view->stride[row_axis], view->stride[row_axis + 1]};
    for (int axis = row_axis - 1; axis >= 0; index /= step->shape.dim[axis--])
        matrix.data += index % step->shape.dim[axis] * view->stride[axis];
    return matrix;
}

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
    lm_copy_plane((lm_plane){bytes.data, bytes.stride, 1}, lm_plane_flipped(matrix[RIGHT]), step->columns, step->depth,
                  1);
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
    for (lm_range rows = lm_share(run, lm_shape_count(&step->shape) / step->columns, 1); rows.first < rows.end;) {
        const int64_t top = rows.first % step->rows, count = lm_min(step->rows - top, rows.end - rows.first);
        lm_plane matrix[OPERANDS];
        for (int i = 0; i < OPERANDS; i++)
            matrix[i] = lm_plane_at(matrix_of(step, run, i, rows.first / step->rows), i == RIGHT ? 0 : top, 0);
        (step->is_integer ? multiply_integers : multiply_reals)(step, run, matrix, count);
        rows.first += count;
    }
}

static bool has_kernel(const lm_node *node) {
    if (node->op != LM_OP_MATMUL || lm_input(node, 2))
        return false;
    const lm_tensor *left = node->input[0], *right = node->input[1], *output = node->output[0];
    if (left->shape.rank < 2 || right->shape.rank < 2 || !lm_has_kernel_encoding(left) ||
        !lm_has_kernel_encoding(right) || !lm_has_kernel_encoding(output) || left->quant.count != right->quant.count ||
        output->quant.count > left->quant.count)
        return false;
    const int64_t *side = &right->shape.dim[right->shape.rank - 2];
    return side[0] > 0 && side[0] <= (left->quant.count ? LONGEST_EXACT_SUM : LARGEST_SIDE) && side[1] <= LARGEST_SIDE;
}

/* Where a Transpose follows and keeps the rows whole, as when heads are joined, the result is made in its order. */
static lamina_status order_of_result(const lm_planner *planner, const lm_tensor *output, lm_order *order) {
    const lm_node *reader = lm_sole_reader(&planner->layout.uses, output);
    if (reader && reader->op == LM_OP_TRANSPOSE)
        LM_TRY(lm_transpose_of(reader, order->axis));
    if (order->axis[output->shape.rank - 1] != output->shape.rank - 1)
        *order = lm_order_with_inner(output, -1);
    return LAMINA_OK;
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
    if (!(*planned = has_kernel(node)))
        return LAMINA_OK;
    const lm_tensor *left = node->input[0], *output = node->output[0];
    const int64_t *side = &output->shape.dim[output->shape.rank - 2], depth = left->shape.dim[left->shape.rank - 1];
    matmul_step *step;
    LM_NEW(planner->arena, step, 1);
    *step = (matmul_step){.shape = output->shape,
                          side[0],
                          depth,
                          side[1],
                          left->quant.count ? (depth + 1) / 2 : depth,
                          left->quant.count,
                          .finish = lm_finish_of(node)};
    for (int i = LEFT; i <= RIGHT; i++) {
        const lm_tensor *operand = node->input[i - LEFT];
        LM_TRY(lm_plan_read(planner, operand, i == LEFT ? operand->shape.rank - 1 : LM_ANY_LAYOUT, &step->views[i]));
        step->views[i] = lm_view_broadcast(&operand->shape, &step->views[i], &output->shape);
    }
    lm_order order = lm_order_with_inner(output, -1);
    LM_TRY(order_of_result(planner, output, &order));
    LM_TRY(lm_plan_write(planner, output, &order, &step->views[OUT]));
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
