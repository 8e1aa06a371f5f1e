/* Which nodes a chain can hold, and the kernel call that each is. */
#include <math.h>
#include <string.h>

#include "cpu/chain_code.h"

static bool unary(lm_instruction *code, lm_unary op, float alpha, float beta) {
    *code = (lm_instruction){.opcode = LM_UNARY, .unary = op, .alpha = alpha, .beta = beta};
    return true;
}

static bool binary(lm_instruction *code, const lm_node *node, lm_binary op) {
    *code = (lm_instruction){LM_BINARY, {0, 1}, .binary = op};
    return node->input_count == 2;
}

static bool swapped(lm_instruction *code, const lm_node *node, lm_binary op) {
    *code = (lm_instruction){LM_BINARY, {1, 0}, .binary = op};
    return node->input_count == 2;
}

static bool clip(lm_instruction *code, const lm_node *node) {
    const lm_tensor *low = lm_input(node, 1), *high = lm_input(node, 2);
    return (!low || lm_is_scalar(low)) && (!high || lm_is_scalar(high)) &&
           unary(code, LM_UNARY_CLAMP, low ? lm_tensor_real(low, 0) : -INFINITY,
                 high ? lm_tensor_real(high, 0) : INFINITY);
}

static bool power(lm_instruction *code, const lm_node *node) {
    const float exponent = lm_is_scalar(node->input[1]) ? lm_tensor_real(node->input[1], 0) : NAN;
    if (exponent == 3)
        return unary(code, LM_UNARY_CUBE, 0, 0);
    return exponent == 2 ? unary(code, LM_UNARY_SQUARE, 0, 0) : exponent == 0.5f && unary(code, LM_UNARY_SQRT, 0, 0);
}

bool lm_find_operation(const lm_node *node, lm_instruction *code) {
    switch (node->op) {
    case LM_OP_ABS: return unary(code, LM_UNARY_ABS, 0, 0);
    case LM_OP_CLIP: return clip(code, node);
    case LM_OP_ELU: return unary(code, LM_UNARY_ELU, lm_attr_float(node, "alpha", 1), 1);
    case LM_OP_ERF: return unary(code, LM_UNARY_ERF, 0, 0);
    case LM_OP_EXP: return unary(code, LM_UNARY_EXP, 0, 0);
    case LM_OP_FLOOR: return unary(code, LM_UNARY_FLOOR, 0, 0);
    case LM_OP_GELU:
        return unary(code, strcmp(lm_attr_string(node, "approximate", ""), "tanh") ? LM_UNARY_GELU : LM_UNARY_GELU_TANH,
                     0, 0);
    case LM_OP_HARD_SIGMOID:
        return unary(code, LM_UNARY_HARD_SIGMOID, lm_attr_float(node, "alpha", 0.2f),
                     lm_attr_float(node, "beta", 0.5f));
    case LM_OP_HARD_SWISH: return unary(code, LM_UNARY_HARD_SWISH, 0, 0);
    case LM_OP_LEAKY_RELU: return unary(code, LM_UNARY_LEAKY_RELU, lm_attr_float(node, "alpha", 0.01f), 0);
    case LM_OP_LOG: return unary(code, LM_UNARY_LOG, 0, 0);
    case LM_OP_MISH: return unary(code, LM_UNARY_MISH, 0, 0);
    case LM_OP_NEG: return unary(code, LM_UNARY_NEG, 0, 0);
    case LM_OP_POW: return power(code, node);
    case LM_OP_RECIPROCAL: return unary(code, LM_UNARY_RECIPROCAL, 0, 0);
    case LM_OP_RELU: return unary(code, LM_UNARY_CLAMP, 0, INFINITY);
    case LM_OP_ROUND: return unary(code, LM_UNARY_ROUND, 0, 0);
    case LM_OP_RSQRT: return unary(code, LM_UNARY_RSQRT, 0, 0);
    case LM_OP_SELU:
        return unary(code, LM_UNARY_ELU, lm_attr_float(node, "alpha", 1.67326319f),
                     lm_attr_float(node, "gamma", 1.05070102f));
    case LM_OP_SIGMOID: return unary(code, LM_UNARY_SIGMOID, 0, 0);
    case LM_OP_SOFTPLUS: return unary(code, LM_UNARY_SOFTPLUS, 0, 0);
    case LM_OP_SQRT: return unary(code, LM_UNARY_SQRT, 0, 0);
    case LM_OP_SQUARE: return unary(code, LM_UNARY_SQUARE, 0, 0);
    case LM_OP_SWISH: return unary(code, LM_UNARY_SWISH, lm_attr_float(node, "alpha", 1), 0);
    case LM_OP_TANH: return unary(code, LM_UNARY_TANH, 0, 0);
    case LM_OP_ADD:
    case LM_OP_SUM: return binary(code, node, LM_BINARY_ADD);
    case LM_OP_DIV: return binary(code, node, LM_BINARY_DIV);
    case LM_OP_EQUAL: return binary(code, node, LM_BINARY_EQUAL);
    case LM_OP_GREATER: return swapped(code, node, LM_BINARY_LESS);
    case LM_OP_GREATER_OR_EQUAL: return swapped(code, node, LM_BINARY_LESS_OR_EQUAL);
    case LM_OP_LESS: return binary(code, node, LM_BINARY_LESS);
    case LM_OP_LESS_OR_EQUAL: return binary(code, node, LM_BINARY_LESS_OR_EQUAL);
    case LM_OP_MAX: return binary(code, node, LM_BINARY_MAX);
    case LM_OP_MIN: return binary(code, node, LM_BINARY_MIN);
    case LM_OP_MUL: return binary(code, node, LM_BINARY_MUL);
    case LM_OP_PRELU: return binary(code, node, LM_BINARY_PRELU);
    case LM_OP_SQUARED_DIFFERENCE: return binary(code, node, LM_BINARY_SQUARED_DIFFERENCE);
    case LM_OP_SUB: return binary(code, node, LM_BINARY_SUB);
    default: return false;
    }
}

static bool is_real(const lm_tensor *operand) {
    return operand->data ? operand->quant.count || operand->type == LAMINA_FLOAT32 : lm_has_kernel_encoding(operand);
}

bool lm_cpu_can_chain(const lm_node *node) {
    const lm_tensor *input = lm_input(node, 0), *output = lm_output_of(node, 0);
    if (!input || !output)
        return false;
    if (node->op == LM_OP_TABLE)
        return node->input[1]->data && lm_is_byte(output);
    if ((node->op == LM_OP_CONVERT || node->op == LM_OP_CAST) && output->type == LAMINA_FLOAT16)
        return input->type == LAMINA_FLOAT32 && !input->data;
    if (lm_is_alias(node))
        return lm_is_byte(input) && !input->data;
    if (node->op == LM_OP_CAST) /* a caller's true may be any byte */
        return (input->type == LAMINA_BOOL ? input->producer != NULL : lm_is_byte(input) && !input->quant.count) &&
               output->type == LAMINA_FLOAT32 && !input->data;
    if (node->op == LM_OP_WHERE)
        return lm_has_kernel_encoding(output) && is_real(node->input[1]) && is_real(node->input[2]) &&
               !(input->data && node->input[1]->data && node->input[2]->data);
    lm_instruction code = {0};
    if ((node->op != LM_OP_CONVERT && !lm_find_operation(node, &code)) ||
        !(lm_has_kernel_encoding(output) || output->type == LAMINA_BOOL))
        return false;
    return is_real(input) &&
           (code.opcode == LM_BINARY ? is_real(node->input[1]) && !(input->data && node->input[1]->data)
                                     : !input->data);
}
