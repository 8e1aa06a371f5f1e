#include "cpu/step/panels.h"

enum { LONGEST_EXACT_SUM = INT32_MAX / (UINT8_MAX * UINT8_MAX), LARGEST_SIDE = 1 << 24 };

bool lm_is_product_of_computed(const lm_node *node) {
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

lamina_status lm_read_matrices(lm_planner *planner, const lm_tensor *tensor, bool as_rows, const lamina_shape *result,
                               lm_matrices *matrices) {
    LM_TRY(lm_plan_read(planner, tensor, as_rows ? tensor->shape.rank - 1 : LM_ANY_LAYOUT, &matrices->view));
    *matrices = (lm_matrices){lm_view_broadcast(&tensor->shape, &matrices->view, result), *result};
    return LAMINA_OK;
}

/* Where a Transpose follows and keeps the rows whole, as when heads are joined, the result is made in its order. */
lamina_status lm_write_matrices(lm_planner *planner, const lm_tensor *tensor, lm_matrices *matrices) {
    const lm_node *reader = lm_sole_reader(&planner->layout.uses, tensor);
    lm_order order = lm_order_with_inner(tensor, -1);
    if (reader && reader->op == LM_OP_TRANSPOSE)
        LM_TRY(lm_transpose_of(reader, order.axis));
    if (order.axis[tensor->shape.rank - 1] != tensor->shape.rank - 1)
        order = lm_order_with_inner(tensor, -1);
    matrices->shape = tensor->shape;
    return lm_plan_write(planner, tensor, &order, &matrices->view);
}

lm_plane lm_matrix_of(const lm_step_run *run, const lm_matrices *matrices, int64_t index) {
    const lm_view *view = &matrices->view;
    const int row_axis = matrices->shape.rank - 2;
    lm_plane matrix = {lm_view_data(run, view), view->stride[row_axis], view->stride[row_axis + 1]};
    for (int axis = row_axis - 1; axis >= 0; index /= matrices->shape.dim[axis--])
        matrix.data += index % matrices->shape.dim[axis] * view->stride[axis];
    return matrix;
}

void lm_pack_panels(const lm_kernels *kernels, const lm_gemm_kernel *gemm, char *panels, lm_plane matrix, int64_t words,
                    int64_t columns) {
    for (int64_t first = 0, width; first < columns; first += width) {
        width = lm_panel_columns(gemm, kernels->lanes, (int)(columns - first));
        lm_plane from = lm_plane_at(matrix, 0, first);
        for (int64_t turn = gemm->turn_bytes, at = 0; at < 4; at += turn, from.data += turn)
            lm_move_plane(kernels, (lm_plane){panels + 4 * words * first + at * width, 4 * width, turn}, from, words,
                          lm_min(width, columns - first), turn);
    }
}

void lm_multiply_rows(const lm_gemm_kernel *gemm, lm_gemm product, lm_rows left, int64_t rows) {
    const int64_t tap = 0;
    product.tap = &tap;
    product.taps = 1;
    for (int64_t top = 0; top < rows; top += LM_PRODUCT_ROWS) {
        const char *row[LM_PRODUCT_ROWS];
        const int count = (int)lm_min(LM_PRODUCT_ROWS, rows - top);
        for (int i = 0; i < count; i++)
            row[i] = left.data + (top + i) * left.stride;
        gemm->run(&product, row, count);
        product.out.data += count * product.out.stride;
    }
}
