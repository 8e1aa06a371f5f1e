#include <math.h>
#include <string.h>

#include "cpu/chain_code.h"

/* The instruction that gives a tensor's values, as stored or as reals. */
typedef struct known_value {
    const lm_tensor *tensor;
    bool is_real;
    int index;
} known_value;

typedef struct compiler {
    lm_planner *planner;
    lm_chain *chain;
    known_value known[LM_MAX_INSTRUCTIONS];
    int known_count;
} compiler;

static bool is_byte(const lm_tensor *tensor) {
    return tensor->type == LAMINA_INT8 || tensor->type == LAMINA_UINT8;
}

static bool is_scalar(const lm_tensor *tensor) {
    return tensor && tensor->data && lm_tensor_count(tensor) == 1;
}

static bool unary(lm_instruction *code, lm_unary op, float alpha, float beta) {
    *code = (lm_instruction){.opcode = LM_UNARY, .unary = op, .alpha = alpha, .beta = beta};
    return true;
}

static bool binary(lm_instruction *code, const lm_node *node, lm_binary op) {
    *code = (lm_instruction){.opcode = LM_BINARY, .binary = op};
    return node->input_count == 2;
}

static bool clip(lm_instruction *code, const lm_node *node) {
    const lm_tensor *low = lm_input(node, 1), *high = lm_input(node, 2);
    return (!low || is_scalar(low)) && (!high || is_scalar(high)) &&
           unary(code, LM_UNARY_CLAMP, low ? lm_tensor_real(low, 0) : -INFINITY,
                 high ? lm_tensor_real(high, 0) : INFINITY);
}

static bool power(lm_instruction *code, const lm_node *node) {
    const float exponent = is_scalar(node->input[1]) ? lm_tensor_real(node->input[1], 0) : NAN;
    return exponent == 2 ? unary(code, LM_UNARY_SQUARE, 0, 0) : exponent == 0.5f && unary(code, LM_UNARY_SQRT, 0, 0);
}

/* The kernel for an operator on real values; false where there is none. */
static bool find_operation(const lm_node *node, lm_instruction *code) {
    switch (node->op) {
    case LM_OP_ABS: return unary(code, LM_UNARY_ABS, 0, 0);
    case LM_OP_CLIP: return clip(code, node);
    case LM_OP_ERF: return unary(code, LM_UNARY_ERF, 0, 0);
    case LM_OP_EXP: return unary(code, LM_UNARY_EXP, 0, 0);
    case LM_OP_GELU:
        return unary(code, strcmp(lm_attr_string(node, "approximate", ""), "tanh") ? LM_UNARY_GELU : LM_UNARY_GELU_TANH,
                     0, 0);
    case LM_OP_HARD_SIGMOID:
        return unary(code, LM_UNARY_HARD_SIGMOID, lm_attr_float(node, "alpha", 0.2f),
                     lm_attr_float(node, "beta", 0.5f));
    case LM_OP_HARD_SWISH: return unary(code, LM_UNARY_HARD_SWISH, 0, 0);
    case LM_OP_LEAKY_RELU: return unary(code, LM_UNARY_LEAKY_RELU, lm_attr_float(node, "alpha", 0.01f), 0);
    case LM_OP_MISH: return unary(code, LM_UNARY_MISH, 0, 0);
    case LM_OP_NEG: return unary(code, LM_UNARY_NEG, 0, 0);
    case LM_OP_POW: return power(code, node);
    case LM_OP_RECIPROCAL: return unary(code, LM_UNARY_RECIPROCAL, 0, 0);
    case LM_OP_RELU: return unary(code, LM_UNARY_CLAMP, 0, INFINITY);
    case LM_OP_RSQRT: return unary(code, LM_UNARY_RSQRT, 0, 0);
    case LM_OP_SIGMOID: return unary(code, LM_UNARY_SIGMOID, 0, 0);
    case LM_OP_SQRT: return unary(code, LM_UNARY_SQRT, 0, 0);
    case LM_OP_SQUARE: return unary(code, LM_UNARY_SQUARE, 0, 0);
    case LM_OP_SWISH: return unary(code, LM_UNARY_SWISH, lm_attr_float(node, "alpha", 1), 0);
    case LM_OP_TANH: return unary(code, LM_UNARY_TANH, 0, 0);
    case LM_OP_ADD:
    case LM_OP_SUM: return binary(code, node, LM_BINARY_ADD);
    case LM_OP_DIV: return binary(code, node, LM_BINARY_DIV);
    case LM_OP_MAX: return binary(code, node, LM_BINARY_MAX);
    case LM_OP_MIN: return binary(code, node, LM_BINARY_MIN);
    case LM_OP_MUL: return binary(code, node, LM_BINARY_MUL);
    case LM_OP_PRELU: return binary(code, node, LM_BINARY_PRELU);
    case LM_OP_SQUARED_DIFFERENCE: return binary(code, node, LM_BINARY_SQUARED_DIFFERENCE);
    case LM_OP_SUB: return binary(code, node, LM_BINARY_SUB);
    default: return false;
    }
}

bool lm_cpu_can_chain(const lm_node *node) {
    const lm_tensor *input = lm_input(node, 0), *output = lm_output_of(node, 0);
    if (!input || !output)
        return false;
    if (node->op == LM_OP_TABLE)
        return node->input[1]->data && is_byte(output);
    if ((node->op == LM_OP_CONVERT || node->op == LM_OP_CAST) && output->type == LAMINA_FLOAT16)
        return input->type == LAMINA_FLOAT32 && !input->data;
    if (lm_is_alias(node))
        return is_byte(input) && !input->data;
    if (node->op == LM_OP_CAST)
        return is_byte(input) && !input->quant.count && output->type == LAMINA_FLOAT32 && !input->data;
    lm_instruction code = {0};
    if ((node->op != LM_OP_CONVERT && !find_operation(node, &code)) || !lm_has_kernel_encoding(output))
        return false;
    for (int i = 0; i < (code.opcode == LM_BINARY ? 2 : 1); i++) {
        const lm_tensor *operand = node->input[i];
        if (operand->data ? !operand->quant.count && operand->type != LAMINA_FLOAT32 : !lm_has_kernel_encoding(operand))
            return false;
    }
    return !input->data || (code.opcode == LM_BINARY && !node->input[1]->data);
}

static lamina_status emit(compiler *state, lm_instruction code, int *index) {
    *index = state->chain->length + 1;
    code.size = code.size ? code.size : (int64_t)sizeof(float);
    LM_PUSH(state->planner->arena, state->chain->code, state->chain->length, code);
    return LAMINA_OK;
}

static void remember(compiler *state, const lm_tensor *tensor, bool is_real, int index) {
    state->known[state->known_count++] = (known_value){tensor, is_real || tensor->type == LAMINA_FLOAT32, index};
}

static lamina_status load(compiler *state, const lm_tensor *tensor, int *index) {
    lm_chain *chain = state->chain;
    const lm_instruction code = {LM_LOAD, .operand = chain->operand_count,
                                 .size = (int64_t)lamina_type_size(tensor->type)};
    LM_PUSH(state->planner->arena, chain->operands, chain->operand_count, tensor);
    return emit(state, code, index);
}

static lamina_status load_constant(compiler *state, const lm_tensor *tensor, int *index) {
    if (is_scalar(tensor))
        return emit(state, (lm_instruction){LM_SCALAR, .alpha = lm_tensor_real(tensor, 0)}, index);
    if (tensor->type == LAMINA_FLOAT32)
        return load(state, tensor, index);
    lm_tensor *reals;
    LM_NEW(state->planner->arena, reals, 1);
    *reals = (lm_tensor){.name = tensor->name, .type = LAMINA_FLOAT32, .shape = tensor->shape};
    LM_TRY(lm_tensor_alloc(reals, state->planner->arena));
    lm_tensor_to_reals(tensor, reals->data);
    return load(state, reals, index);
}

static lamina_status value_of(compiler *state, const lm_tensor *tensor, bool is_real, int *index) {
    for (int i = 0; i < state->known_count; i++)
        if (state->known[i].tensor == tensor && state->known[i].is_real == is_real) {
            *index = state->known[i].index;
            return LAMINA_OK;
        }
    if (tensor->data && is_real) {
        LM_TRY(load_constant(state, tensor, index));
    } else if (is_real && is_byte(tensor)) {
        LM_TRY(value_of(state, tensor, false, index));
        LM_TRY(emit(state, (lm_instruction){LM_CONVERT, {*index}, .from = lm_encoding_of(tensor)}, index));
    } else if (is_real && tensor->type == LAMINA_FLOAT16) {
        LM_TRY(value_of(state, tensor, false, index));
        LM_TRY(emit(state, (lm_instruction){LM_FROM_HALVES, .in = {*index}}, index));
    } else {
        LM_TRY(load(state, tensor, index));
    }
    remember(state, tensor, is_real, *index);
    return LAMINA_OK;
}

/* A table that only turns uint8 into int8, or back, is cheaper as a change of encoding. */
static lm_instruction lookup(const uint8_t *table, int input) {
    for (int i = 0; i < 256; i++)
        if (table[i] != (i ^ table[0]))
            return (lm_instruction){LM_LOOKUP, {input}, .size = 1, .table = table};
    return (lm_instruction){LM_CONVERT, {input}, .size = 1, .to = {LM_STORE_BYTE, table[0]}, .from = {LM_STORE_BYTE}};
}

static lamina_status compile_node(compiler *state, const lm_node *node, int *result) {
    const lm_tensor *output = node->output[0];
    LM_TRY(value_of(state, node->input[0], node->op != LM_OP_TABLE && !lm_is_alias(node), result));
    if (lm_is_alias(node))
        return LAMINA_OK;
    if (node->op == LM_OP_TABLE)
        return emit(state, lookup(node->input[1]->data, *result), result);
    lm_instruction code;
    if (find_operation(node, &code)) {
        code.in[LM_FIRST] = *result;
        if (code.opcode == LM_BINARY)
            LM_TRY(value_of(state, node->input[1], true, &code.in[LM_SECOND]));
        LM_TRY(emit(state, code, result));
    }
    if (lm_has_clamp(node)) {
        code = (lm_instruction){LM_UNARY, {*result}, .unary = LM_UNARY_CLAMP};
        lm_clamp_of(node, &code.alpha, &code.beta);
        LM_TRY(emit(state, code, result));
    }
    if (output->type == LAMINA_FLOAT16)
        LM_TRY(emit(state, (lm_instruction){LM_TO_HALVES, {*result}, .size = 2}, result));
    if (is_byte(output))
        LM_TRY(emit(state, (lm_instruction){LM_CONVERT, {*result}, .size = 1, .to = lm_encoding_of(output)}, result));
    return LAMINA_OK;
}

lamina_status lm_chain_compile(lm_planner *planner, lm_node *const *nodes, int count, const lm_tensor *first_input,
                               lm_chain *chain) {
    compiler state = {.planner = planner, .chain = chain};
    *chain = (lm_chain){0};
    int result = 0;
    LM_PUSH(planner->arena, chain->operands, chain->operand_count, nodes[count - 1]->output[0]);
    if (first_input)
        LM_TRY(value_of(&state, first_input, !is_byte(first_input), &result));
    for (int i = 0; i < count; i++) {
        LM_TRY(compile_node(&state, nodes[i], &result));
        remember(&state, nodes[i]->output[0], false, result);
    }
    lm_chain_finish(chain);
    return LAMINA_OK;
}
