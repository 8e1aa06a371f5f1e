/* MatMul, Gemm and FullyConnected, as one batched product. Each takes a bias as input 2. */
#include "graph/op/sums.h"

/* One matrix of input 0 is rows by depth, and one of input 1 is depth by columns, unless it is transposed. */
typedef struct product {
    int64_t rows, depth, columns;
    bool left_transposed, right_transposed;
    int column_axis; /* of input 1, or -1 */
    float alpha, beta;
    lamina_shape left_batch, right_batch, batch, output;
} product;

static lamina_status mismatch(const lm_node *node) {
    return lm_invalid("shapes %s and %s cannot be multiplied", lm_shape_format(&node->input[0]->shape).text,
                      lm_shape_format(&node->input[1]->shape).text);
}

static lamina_status decode_matmul(const lm_node *node, product *p) {
    const lamina_shape *a = &node->input[0]->shape, *b = &node->input[1]->shape;
    if (a->rank < 1 || b->rank < 1 || a->dim[a->rank - 1] != b->dim[lm_max(b->rank - 2, 0)])
        return mismatch(node);
    p->rows = a->rank > 1 ? a->dim[a->rank - 2] : 1;
    p->depth = a->dim[a->rank - 1];
    p->columns = b->rank > 1 ? b->dim[b->rank - 1] : 1;
    p->column_axis = b->rank > 1 ? b->rank - 1 : -1;
    p->left_batch = *a;
    p->right_batch = *b;
    p->left_batch.rank = (int)lm_max(a->rank - 2, 0);
    p->right_batch.rank = (int)lm_max(b->rank - 2, 0);
    if (lm_broadcast(&p->left_batch, &p->right_batch, &p->batch) != LAMINA_OK)
        return mismatch(node);
    p->output = p->batch;
    if (a->rank > 1)
        p->output.dim[p->output.rank++] = p->rows;
    if (b->rank > 1)
        p->output.dim[p->output.rank++] = p->columns;
    return LAMINA_OK;
}

static lamina_status decode_gemm(const lm_node *node, product *p) {
    const lamina_shape *a = &node->input[0]->shape, *b = &node->input[1]->shape;
    p->left_transposed = a->rank > 1 && lm_attr_int(node, "transA", 0) != 0;
    p->right_transposed = lm_attr_int(node, "transB", 0) != 0;
    if (a->rank < 1 || b->rank != 2 || a->dim[a->rank - 1 - p->left_transposed] != b->dim[p->right_transposed])
        return mismatch(node);
    p->column_axis = !p->right_transposed;
    p->rows = a->rank > 1 ? a->dim[a->rank - 2 + p->left_transposed] : 1;
    p->depth = b->dim[p->right_transposed];
    p->columns = b->dim[p->column_axis];
    p->alpha = lm_attr_float(node, "alpha", 1);
    p->beta = lm_attr_float(node, "beta", 1);
    p->output = p->left_batch = *a;
    p->left_batch.rank = (int)lm_max(a->rank - 2, 0);
    p->batch = p->left_batch;
    p->output.dim[p->batch.rank] = p->rows;
    p->output.dim[a->rank - 1] = p->columns;
    return LAMINA_OK;
}

static lamina_status decode_fully_connected(const lm_node *node, product *p) {
    const lamina_shape *a = &node->input[0]->shape, *b = &node->input[1]->shape;
    if (b->rank != 2 || b->dim[1] == 0 || lm_shape_count(a) % b->dim[1])
        return mismatch(node);
    p->right_transposed = true;
    p->columns = b->dim[0];
    p->depth = b->dim[1];
    p->rows = lm_shape_count(a) / p->depth;
    p->output = LM_SHAPE(p->rows, p->columns);
    if (lm_attr_int(node, "keepdims", 0)) {
        if (a->rank < 1 || a->dim[a->rank - 1] != p->depth)
            return mismatch(node);
        p->output = *a;
        p->output.dim[a->rank - 1] = p->columns;
    }
    return LAMINA_OK;
}

static lamina_status product_of(const lm_node *node, product *p) {
    *p = (product){.alpha = 1, .beta = 1};
    switch (node->op) {
    case LM_OP_GEMM: return decode_gemm(node, p);
    case LM_OP_FULLY_CONNECTED: return decode_fully_connected(node, p);
    default: return decode_matmul(node, p);
    }
}

static lamina_status infer_product(lm_node *node) {
    const lm_tensor *bias = lm_input(node, 2);
    product p;
    LM_TRY(lm_require_type(node->input[1], node->input[0]->type));
    LM_TRY(product_of(node, &p));
    if (bias && node->op == LM_OP_GEMM)
        LM_TRY(lm_require_broadcast_to(&bias->shape, &p.output));
    else
        LM_TRY(lm_require_count(bias, p.columns));
    node->output[0]->shape = p.output;
    return LAMINA_OK;
}

/* Whether the result is the sum plus a bias per column, as it is for all but some Gemms. */
static bool is_plain(const lm_node *node, const product *p) {
    const lm_tensor *bias = lm_input(node, 2);
    const bool bias_by_row =
        node->op == LM_OP_GEMM && bias && lm_shape_product(&bias->shape, 0, bias->shape.rank - 1) > 1;
    return p->alpha == 1 && (!bias || p->beta == 1) && !bias_by_row;
}

static lm_sums_kind kind_of(const lm_node *node) {
    product p;
    return product_of(node, &p) == LAMINA_OK && is_plain(node, &p) ? lm_sums_kind_of(node, p.column_axis)
                                                                   : LM_SUMS_REAL;
}

static bool sums_integers(const lm_node *node) {
    return kind_of(node) != LM_SUMS_REAL;
}

/* Where the operands of one row of the output lie. */
typedef struct row_operands {
    int64_t left, left_step, right;
} row_operands;

static row_operands operands_of_row(const product *p, int64_t output_row) {
    int64_t left_stride[LAMINA_MAX_RANK], right_stride[LAMINA_MAX_RANK], index[LAMINA_MAX_RANK];
    lm_broadcast_strides(&p->left_batch, p->batch.rank, left_stride);
    lm_broadcast_strides(&p->right_batch, p->batch.rank, right_stride);
    int64_t matrix = output_row / p->rows;
    for (int axis = p->batch.rank - 1; axis >= 0; matrix /= p->batch.dim[axis--])
        index[axis] = matrix % p->batch.dim[axis];
    const int64_t first = lm_offset(index, left_stride, p->batch.rank) * p->rows * p->depth;
    return (row_operands){.left = first + output_row % p->rows * (p->left_transposed ? 1 : p->depth),
                          .left_step = p->left_transposed ? p->rows : 1,
                          .right = lm_offset(index, right_stride, p->batch.rank) * p->depth * p->columns};
}

static int64_t bias_index(const lm_node *node, int64_t row, int64_t column) {
    if (node->op != LM_OP_GEMM)
        return column;
    const lamina_shape *shape = &node->output[0]->shape;
    int64_t stride[LAMINA_MAX_RANK];
    lm_broadcast_strides(&node->input[2]->shape, shape->rank, stride);
    int64_t index = column * stride[shape->rank - 1];
    for (int axis = shape->rank - 2; axis >= 0; row /= shape->dim[axis--])
        index += row % shape->dim[axis] * stride[axis];
    return index;
}

static void store_scaled(const lm_node *node, const product *p, int64_t row, int64_t column, double sum) {
    const lm_tensor *bias = lm_input(node, 2);
    const double addend = bias && p->beta != 0 ? p->beta * lm_number(bias, bias_index(node, row, column)) : 0;
    lm_set_number(node->output[0], row * p->columns + column, p->alpha * sum + addend);
}

/* For float64 and plain integers, which float operands cannot hold. */
static void multiply_wide(const lm_node *node, const product *p) {
    const lm_tensor *a = node->input[0], *b = node->input[1], *bias = lm_input(node, 2);
    const bool exact = !lm_type_is_float(a->type) && is_plain(node, p);
    for (int64_t i = 0; i < lm_shape_count(&p->output); i++) {
        const int64_t row = i / p->columns, column = i % p->columns;
        const row_operands at = operands_of_row(p, row);
        double sum = 0;
        uint64_t wrapped = bias ? (uint64_t)lm_tensor_int(bias, bias_index(node, row, column)) : 0;
        for (int64_t k = 0; k < p->depth; k++) {
            const int64_t left = at.left + k * at.left_step;
            const int64_t right = at.right + (p->right_transposed ? column * p->depth + k : k * p->columns + column);
            if (exact)
                wrapped += (uint64_t)lm_tensor_int(a, left) * (uint64_t)lm_tensor_int(b, right);
            else
                sum += lm_number(a, left) * lm_number(b, right);
        }
        if (exact)
            lm_store_int(node->output[0], i, (int64_t)wrapped);
        else
            store_scaled(node, p, row, column, sum);
    }
}

static void sum_row(const product *p, const float *row, const float *weights, double *totals) {
    memset(totals, 0, (size_t)p->columns * sizeof *totals);
    if (!p->right_transposed) {
        for (int64_t k = 0; k < p->depth; k++)
            lm_sums_add(totals, row[k], weights + k * p->columns, p->columns);
        return;
    }
    for (int64_t column = 0; column < p->columns; column++) {
        double sum = 0;
        for (int64_t k = 0; k < p->depth; k++)
            sum += (double)row[k] * weights[column * p->depth + k];
        totals[column] = sum;
    }
}

static lamina_status run_product(const lm_node *node, const lm_evaluator *evaluator) {
    product p;
    LM_TRY(product_of(node, &p));
    const lm_sums_kind kind = kind_of(node);
    if (kind == LM_SUMS_REAL && node->input[0]->type != LAMINA_FLOAT32) {
        multiply_wide(node, &p);
        return LAMINA_OK;
    }
    lm_sums sums;
    float *operands;
    double *totals;
    LM_TRY(lm_sums_begin(node, kind, p.depth, evaluator->scratch, &sums));
    LM_NEW(evaluator->scratch, operands, p.depth);
    LM_NEW(evaluator->scratch, totals, p.columns);
    const bool plain = is_plain(node, &p);
    for (int64_t row = 0; row < lm_shape_count(&p.batch) * p.rows; row++) {
        const row_operands at = operands_of_row(&p, row);
        for (int64_t k = 0; k < p.depth; k++)
            operands[k] = sums.input[at.left + k * at.left_step];
        lm_sums_begin_item(&sums, operands, p.depth);
        sum_row(&p, operands, sums.weights + at.right, totals);
        for (int64_t column = 0; column < p.columns; column++) {
            if (plain)
                lm_sums_store(&sums, row * p.columns + column, column, totals[column]);
            else
                store_scaled(node, &p, row, column, totals[column]);
        }
    }
    return LAMINA_OK;
}

static lm_cost cost_of_product(const lm_node *node) {
    product p;
    if (product_of(node, &p) != LAMINA_OK)
        return (lm_cost){0};
    return lm_sums_cost(node, lm_saturating_mul(lm_shape_count(&p.output), p.depth));
}

#define PRODUCT(op, name) \
    { \
        op, .row = {name, LM_OP_SUMS, 2, 3, 0, .infer = infer_product, run_product, cost_of_product}, \
            .takes_stored = sums_integers \
    }

static const lm_op_entry entries[] = {
    PRODUCT(LM_OP_FULLY_CONNECTED, "FullyConnected"),
    PRODUCT(LM_OP_GEMM, "Gemm"),
    PRODUCT(LM_OP_MATMUL, "MatMul"),
};

const lm_op_family lm_matrix_ops = LM_FAMILY(entries);
