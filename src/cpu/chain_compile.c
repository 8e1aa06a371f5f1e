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
    if (lm_is_scalar(tensor))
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
    } else if (is_real && lamina_type_size(tensor->type) == 1) {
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

static lamina_status compile_choice(compiler *state, const lm_node *node, int condition, int *result) {
    lm_instruction sum = {LM_BINARY, .binary = LM_BINARY_ADD};
    for (int i = 0; i < 2; i++) {
        lm_instruction kept = {LM_BINARY, {0, condition}, .binary = i ? LM_BINARY_KEPT_UNLESS : LM_BINARY_KEPT_IF};
        LM_TRY(value_of(state, node->input[1 + i], true, &kept.in[LM_FIRST]));
        LM_TRY(emit(state, kept, &sum.in[i]));
    }
    return emit(state, sum, result);
}

static lamina_status compile_node(compiler *state, const lm_node *node, int *result) {
    const lm_tensor *output = node->output[0];
    LM_TRY(value_of(state, node->input[0], node->op != LM_OP_TABLE && !lm_is_alias(node), result));
    if (lm_is_alias(node))
        return LAMINA_OK;
    if (node->op == LM_OP_TABLE)
        return emit(state, lookup(node->input[1]->data, *result), result);
    lm_instruction code;
    if (lm_find_operation(node, &code)) {
        for (int i = 0; i < (code.opcode == LM_BINARY ? 2 : 1); i++)
            LM_TRY(value_of(state, node->input[code.in[i]], true, &code.in[i]));
        LM_TRY(emit(state, code, result));
    } else if (node->op == LM_OP_WHERE) {
        LM_TRY(compile_choice(state, node, *result, result));
    }
    if (output->type == LAMINA_BOOL)
        remember(state, output, true, *result);
    if (lm_has_clamp(node)) {
        code = (lm_instruction){LM_UNARY, {*result}, .unary = LM_UNARY_CLAMP};
        lm_clamp_of(node, &code.alpha, &code.beta);
        LM_TRY(emit(state, code, result));
    }
    if (output->type == LAMINA_FLOAT16)
        LM_TRY(emit(state, (lm_instruction){LM_TO_HALVES, {*result}, .size = 2}, result));
    if (lamina_type_size(output->type) == 1)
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
        LM_TRY(value_of(&state, first_input, !lm_is_byte(first_input), &result));
    for (int i = 0; i < count; i++) {
        LM_TRY(compile_node(&state, nodes[i], &result));
        remember(&state, nodes[i]->output[0], false, result);
    }
    chain->length = result; /* a Cast of a comparison gives an earlier value, and leaves what follows that unread */
    lm_chain_finish(chain);
    return LAMINA_OK;
}
