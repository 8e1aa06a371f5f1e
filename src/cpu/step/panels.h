/* Products of computed matrices, which are packed as they run into the panels that the gemm kernels take. */
#pragma once

#include "cpu/nest.h"
#include "cpu/planner.h"

/* Whether it is a MatMul of matrices that are both float32 or both 8-bit. */
bool lm_is_product_of_computed(const lm_node *node);

/* A stack of matrices, broadcast over the outer axes of `shape`. */
typedef struct lm_matrices {
    lm_view view;
    lamina_shape shape;
} lm_matrices;

/* An operand of a result of that shape. With `as_rows`, and when written, each row lies along memory. */
lamina_status lm_read_matrices(lm_planner *planner, const lm_tensor *tensor, bool as_rows, const lamina_shape *result,
                               lm_matrices *matrices);
lamina_status lm_write_matrices(lm_planner *planner, const lm_tensor *tensor, lm_matrices *matrices);

lm_plane lm_matrix_of(const lm_step_run *run, const lm_matrices *matrices, int64_t index);

static inline int64_t lm_panels_bytes(const lm_kernels *kernels, int64_t words, int64_t columns) {
    return 4 * words * lm_round_up(columns, kernels->lanes);
}

/* `matrix` has a row of 32-bit words for each step of the sums. The panels' spare columns are left as they are. */
void lm_pack_panels(const lm_kernels *kernels, const lm_gemm_kernel *gemm, char *panels, lm_plane matrix, int64_t words,
                    int64_t columns);

enum { LM_PRODUCT_ROWS = 3 * LM_LINE_GROUP };

/* `product` gives all but the taps. */
void lm_multiply_rows(const lm_gemm_kernel *gemm, lm_gemm product, lm_rows left, int64_t rows);
