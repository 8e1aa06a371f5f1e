/* The dense arithmetic that fitting weights needs. Matrices are row-major. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

float lm_dot(const float *a, const float *b, int64_t length);

/* products[i][j] is the dot product of row i of `a` and row j of `b`. Both have `size` rows, whose `length` is a
 * multiple of LM_ROW_MULTIPLE. */
enum { LM_ROW_MULTIPLE = 4 };
void lm_row_products(const float *a, const float *b, int size, int64_t length, float *products);

/* Replaces a symmetric matrix by its Cholesky factor L, with L's transpose above the diagonal. Pivots are raised to
 * `least_pivot`, which is what exact arithmetic would give at the least. */
void lm_cholesky(float *matrix, int size, float least_pivot);

/* Multiplies `vector` by the inverse of the matrix that has this factor. */
void lm_cholesky_solve(const float *factor, int size, float *vector);
