/* Matrices in the form that the gemm kernels take their weights in. */
#pragma once

#include "cpu/nest.h"

static inline int64_t lm_panels_bytes(const lm_kernels *kernels, int64_t words, int64_t columns) {
    return 4 * words * lm_round_up(columns, kernels->lanes);
}

/* `matrix` has a row of 32-bit words for each step of the sums. The panels' spare columns are left as they are. */
static inline void lm_pack_panels(const lm_kernels *kernels, const lm_gemm_kernel *gemm, char *panels, lm_plane matrix,
                                  int64_t words, int64_t columns) {
    for (int64_t first = 0, width; first < columns; first += width) {
        width = lm_panel_columns(gemm, kernels->lanes, (int)(columns - first));
        lm_plane from = lm_plane_at(matrix, 0, first);
        for (int64_t turn = gemm->turn_bytes, at = 0; at < 4; at += turn, from.data += turn)
            lm_copy_plane((lm_plane){panels + 4 * words * first + at * width, 4 * width, turn}, from, words,
                          lm_min(width, columns - first), turn);
    }
}

enum { LM_PRODUCT_ROWS = 48 };

/* `product` gives all but the taps. */
static inline void lm_multiply_rows(const lm_gemm_kernel *gemm, lm_gemm product, lm_rows left, int64_t rows) {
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
