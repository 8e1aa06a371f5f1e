/* Operators whose scales and zero points arrive as inputs. Each runs an ordinary operator on stand-in tensors. */
#include "graph/op/family.h"

/* Where an operand may have a scale for each index, or -1. */
static int scaled_axis(const lm_node *inner, int input, int rank) {
    if (input == 1 && (inner->op == LM_OP_CONV || inner->op == LM_OP_CONV_TRANSPOSE))
        return inner->op == LM_OP_CONV ? 0 : 1;
    if (input == 1 && inner->op == LM_OP_GEMM)
        return lm_attr_int(inner, "transB", 0) ? 0 : 1;
    if (input < 2 && inner->op == LM_OP_MATMUL)
        return rank - 2 + input;
    return -1;
}

/* An omitted scale is 1 and an omitted zero point 0; so are those whose values are not known yet. */
static lamina_status quant_from(const lm_tensor *scales, const lm_tensor *zeros, int axis, lm_arena *arena,
                                lm_tensor *tensor) {
    const lm_tensor *given[] = {scales, zeros};
    int64_t count = 1, size[2] = {0};
    for (int i = 0; i < 2; i++) {
        if (!given[i] || !lm_shape_is_known(&given[i]->shape))
            continue;
        const int64_t pairs = lm_tensor_count(given[i]);
        const bool fits = axis >= 0 && axis < tensor->shape.rank && pairs == tensor->shape.dim[axis];
        if (pairs != 1 && !(fits && pairs > 0 && pairs <= INT32_MAX))
            return lm_unsupported("'%s' of shape %s is not one value for each channel of '%s'", given[i]->name,
                                  lm_shape_format(&given[i]->shape).text, tensor->name);
        count = lm_max(count, pairs);
        size[i] = given[i]->data ? pairs : 0;
    }
    LM_TRY(lm_require_integer(tensor));
    LM_TRY(lm_require_type(zeros, tensor->type));
    float *scale;
    int32_t *zero;
    LM_NEW(arena, scale, count);
    LM_NEW(arena, zero, count);
    for (int64_t i = 0; i < count; i++) {
        scale[i] = size[0] ? lm_tensor_real(scales, i % size[0]) : 1;
        zero[i] = size[1] ? (int32_t)lm_tensor_int(zeros, i % size[1]) : 0;
    }
    tensor->quant = (lm_quant){(int)count, count > 1 ? axis : 0, scale, zero};
    return LAMINA_OK;
}

/* The same node under another operator, with room for `inputs` stand-ins and one for its output. */
static lamina_status start_inner(const lm_node *node, lm_op op, int inputs, lm_arena *arena, lm_node *inner) {
    *inner = *node;
    inner->op = op;
    inner->source_op = lm_op_name(op);
    inner->input_count = inputs;
    inner->output_count = 1;
    LM_NEW(arena, inner->input, inputs);
    LM_NEW(arena, inner->output, 1);
    LM_ALLOCATED(inner->output[0] = lm_arena_copy(arena, node->output[0], 1, sizeof(lm_tensor)));
    return LAMINA_OK;
}

static lamina_status stand_in(lm_node *inner, int input, const lm_tensor *stored, const lm_tensor *scales,
                              const lm_tensor *zeros, lm_arena *arena) {
    LM_ALLOCATED(inner->input[input] = lm_arena_copy(arena, stored, 1, sizeof *stored));
    return quant_from(scales, zeros, scaled_axis(inner, input, stored->shape.rank), arena, inner->input[input]);
}

static lamina_status unwrap_qlinear(const lm_node *node, lm_arena *arena, lm_node *inner) {
    const int64_t op = lm_attr_int(node, "op", LM_OP_UNSUPPORTED);
    const unsigned flags = op > 0 && op < LM_OP_COUNT ? lm_op_row_of((lm_op)op)->flags : 0;
    LM_REQUIRE((flags & (LM_OP_REAL | LM_OP_DYNAMIC)) == LM_OP_REAL, "it names no operator on real values");
    const int operands = node->input_count / 3;
    LM_TRY(start_inner(node, (lm_op)op, operands, arena, inner));
    for (int i = 0; i < operands; i++) {
        lm_tensor *const *triple = node->input + 3 * (ptrdiff_t)i;
        inner->input[i] = triple[0];
        if (triple[0] && triple[1])
            LM_TRY(stand_in(inner, i, triple[0], triple[1], triple[2], arena));
    }
    const lm_tensor *scale = lm_input(node, 3 * operands), *zero = lm_input(node, 3 * operands + 1);
    return scale ? quant_from(scale, zero, -1, arena, inner->output[0]) : LAMINA_OK;
}

/* With all scales 1, the stored result is the sum itself. */
static lamina_status unwrap_integer(const lm_node *node, lm_arena *arena, lm_node *inner) {
    LM_TRY(start_inner(node, node->op == LM_OP_CONV_INTEGER ? LM_OP_CONV : LM_OP_MATMUL, 2, arena, inner));
    for (int i = 0; i < 2; i++) {
        LM_REQUIRE(lamina_type_size(node->input[i]->type) == 1, "'%s' is not of 8 bits", node->input[i]->name);
        LM_TRY(stand_in(inner, i, node->input[i], NULL, lm_input(node, 2 + i), arena));
    }
    return quant_from(NULL, NULL, -1, arena, inner->output[0]);
}

lamina_status lm_inner_node_of(const lm_node *node, lm_arena *arena, lm_node *inner) {
    return (node->op == LM_OP_QLINEAR ? unwrap_qlinear : unwrap_integer)(node, arena, inner);
}

static lamina_type qlinear_type(const lm_node *node, int output) {
    (void)output;
    const int scale = node->input_count / 3 * 3;
    if (!lm_input(node, scale))
        return LAMINA_FLOAT32;
    return node->input[lm_input(node, scale + 1) ? scale + 1 : 0]->type;
}

static lamina_type gives_int32(const lm_node *node, int output) {
    (void)node, (void)output;
    return LAMINA_INT32;
}

static lamina_status infer_inner(lm_node *node, lm_arena *arena) {
    lm_node inner;
    LM_TRY(lm_inner_node_of(node, arena, &inner));
    LM_TRY(lm_node_infer(&inner));
    node->output[0]->shape = inner.output[0]->shape;
    return lm_require_type(inner.output[0], node->output[0]->type);
}

static lamina_status infer(lm_node *node) {
    lm_arena arena = {0};
    const lamina_status status = infer_inner(node, &arena);
    lm_arena_free(&arena);
    return status;
}

static lamina_status evaluate(const lm_node *node, const lm_evaluator *evaluator) {
    lm_node inner;
    LM_TRY(lm_inner_node_of(node, evaluator->scratch, &inner));
    return lm_node_evaluate(&inner, evaluator);
}

static lm_cost cost(const lm_node *node) {
    lm_arena arena = {0};
    lm_node inner;
    const lm_cost found = lm_inner_node_of(node, &arena, &inner) == LAMINA_OK ? lm_node_cost(&inner) : (lm_cost){0};
    lm_arena_free(&arena);
    return found;
}

static const lm_op_entry entries[] = {
    {LM_OP_QLINEAR, .row = {"QLinear", 0, 1, LM_ANY_COUNT, 0, infer, evaluate, cost}, .type = qlinear_type},
    {LM_OP_CONV_INTEGER, .row = {"ConvInteger", 0, 2, 4, 0, infer, evaluate, cost}, .type = gives_int32},
    {LM_OP_MATMUL_INTEGER, .row = {"MatMulInteger", 0, 2, 4, 0, infer, evaluate, cost}, .type = gives_int32},
};

const lm_op_family lm_qlinear_ops = LM_FAMILY(entries);
