#include "quant/linear.h"

#include <math.h>
#include <string.h>

#include "base/size.h"

typedef float lanes __attribute__((vector_size(LM_ROW_MULTIPLE * sizeof(float))));

static lanes load(const float *from) {
    lanes loaded;
    memcpy(&loaded, from, sizeof loaded);
    return loaded;
}

static float total(lanes sums) {
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

float lm_dot(const float *a, const float *b, int64_t length) {
    lanes even = {0}, odd = {0};
    int64_t i = 0;
    for (; i + 2 * LM_ROW_MULTIPLE <= length; i += 2 * LM_ROW_MULTIPLE) {
        even += load(a + i) * load(b + i);
        odd += load(a + i + LM_ROW_MULTIPLE) * load(b + i + LM_ROW_MULTIPLE);
    }
    float sum = total(even + odd);
    for (; i < length; i++)
        sum += a[i] * b[i];
    return sum;
}

enum { TILE = 3 };

static void multiply_tile(const float *const *a, const float *const *b, int64_t length, float products[TILE][TILE]) {
    lanes sums[TILE][TILE] = {0};
    for (int64_t k = 0; k < length; k += LM_ROW_MULTIPLE) {
#pragma GCC unroll 3
        for (int i = 0; i < TILE; i++) {
#pragma GCC unroll 3
            for (int j = 0; j < TILE; j++)
                sums[i][j] += load(a[i] + k) * load(b[j] + k);
        }
    }
#pragma GCC unroll 9 /* NOLINT(readability-misleading-indentation) */
    for (int i = 0; i < TILE * TILE; i++)
        products[i / TILE][i % TILE] = total(sums[i / TILE][i % TILE]);
}

void lm_row_products(const float *a, const float *b, int size, int64_t length, float *products) {
    for (int top = 0; top < size; top += TILE)
        for (int left = 0; left < (a == b ? top + 1 : size); left += TILE) {
            const float *rows[TILE], *columns[TILE];
            float tile[TILE][TILE];
            for (int i = 0; i < TILE; i++) {
                rows[i] = a + lm_min(top + i, size - 1) * length;
                columns[i] = b + lm_min(left + i, size - 1) * length;
            }
            multiply_tile(rows, columns, length, tile);
            for (int i = 0; i < TILE && top + i < size; i++)
                for (int j = 0; j < TILE && left + j < size; j++) {
                    products[(top + i) * size + left + j] = tile[i][j];
                    if (a == b)
                        products[(left + j) * size + top + i] = tile[i][j];
                }
        }
}

void lm_cholesky(float *matrix, int size, float least_pivot) {
    for (int i = 0; i < size; i++) {
        float *row = matrix + i * size;
        for (int j = 0; j < i; j++)
            matrix[j * size + i] = row[j] = (row[j] - lm_dot(row, matrix + j * size, j)) / matrix[j * size + j];
        row[i] = sqrtf(fmaxf(row[i] - lm_dot(row, row, i), least_pivot));
    }
}

void lm_cholesky_solve(const float *factor, int size, float *vector) {
    for (int i = 0; i < size; i++)
        vector[i] = (vector[i] - lm_dot(factor + i * size, vector, i)) / factor[i * size + i];
    for (int i = size - 1; i >= 0; i--) {
        const float *diagonal = factor + i * size + i;
        vector[i] = (vector[i] - lm_dot(diagonal + 1, vector + i + 1, size - 1 - i)) / *diagonal;
    }
}
