#include <math.h>

#include "cpu/chain_code.h"

#define EACH_INSTRUCTION(code, chain) \
    for (lm_instruction * (code) = (chain)->code; (code) < (chain)->code + (chain)->length; (code)++)

static void find_repeats(lm_chain *chain) {
    EACH_INSTRUCTION(code, chain) {
        if (code->opcode == LM_LOAD &&
            lm_tensor_count(chain->operands[code->operand]) < lm_tensor_count(chain->operands[0]))
            code->repeated = code->operand;
        else if (code->opcode == LM_CONVERT)
            code->repeated = lm_instruction_at(chain, code->in[LM_FIRST])->repeated;
    }
}

static bool is_dequantising(const lm_instruction *code) {
    return code->opcode == LM_CONVERT && code->to.storage == LM_STORE_REAL && !code->repeated;
}

static bool is_quantising(const lm_instruction *code) {
    return code->opcode == LM_CONVERT && code->from.storage == LM_STORE_REAL && !code->repeated &&
           lm_affine_can_store(code->to);
}

/* Whether instruction `number` is an affine one that has not clamped or quantised yet, and has one reader. */
static bool is_open(const lm_chain *chain, const int *readers, int number) {
    const lm_instruction *code = lm_instruction_at(chain, number);
    return code->opcode == LM_AFFINE && readers[number] == 1 && code->size == 4 && code->affine.low == -INFINITY &&
           code->affine.high == INFINITY;
}

static bool is_open_product(const lm_chain *chain, const int *readers, int number) {
    return is_open(chain, readers, number) && !lm_instruction_at(chain, number)->in[LM_ADDEND];
}

/* Makes `term` read instruction `number`, or the bytes that it dequantises. Gives the one that is read. */
static int take_term(const lm_chain *chain, int number, lm_term *term) {
    const lm_instruction *code = lm_instruction_at(chain, number);
    *term = (lm_term){.is_scalar = code->opcode == LM_SCALAR};
    if (!is_dequantising(code))
        return number;
    term->encoding = code->from;
    return code->in[LM_FIRST];
}

static lm_instruction identity_of(const lm_chain *chain, int number) {
    lm_instruction code = {LM_AFFINE, .size = 4, .affine = {.low = -INFINITY, .high = INFINITY}};
    code.in[LM_FIRST] = take_term(chain, number, &code.affine.x);
    return code;
}

/* The first term is never a scalar, and is the better of the two to merge with. */
static lm_instruction affine_of(const lm_chain *chain, const int *readers, const lm_instruction *binary) {
    const bool adds = binary->binary == LM_BINARY_ADD;
    const lm_instruction *first = lm_instruction_at(chain, binary->in[LM_FIRST]);
    const bool swaps =
        first->opcode == LM_SCALAR || (adds ? is_open_product(chain, readers, binary->in[LM_SECOND])
                                            : is_dequantising(lm_instruction_at(chain, binary->in[LM_SECOND])));
    const int x = binary->in[swaps], other = binary->in[!swaps];
    lm_instruction code =
        adds && is_open_product(chain, readers, x) ? *lm_instruction_at(chain, x) : identity_of(chain, x);
    if (adds) {
        code.in[LM_ADDEND] = take_term(chain, other, &code.affine.addend);
    } else {
        code.in[LM_SECOND] = other;
        code.affine.factor.is_scalar = lm_instruction_at(chain, other)->opcode == LM_SCALAR;
    }
    return code;
}

static void count_readers(const lm_chain *chain, int *readers) {
    for (int number = chain->length; number > 0; number--)
        for (int i = 0; i < LM_MOST_ARGUMENTS && (readers[number] || number == chain->length); i++)
            readers[lm_instruction_at(chain, number)->in[i]]++;
    readers[chain->length] = 1;
}

/* The instructions that are merged into later ones are left unread. */
static void merge_affine(lm_chain *chain) {
    int readers[LM_MAX_INSTRUCTIONS + 1] = {0};
    count_readers(chain, readers);
    EACH_INSTRUCTION(code, chain) {
        const lm_instruction old = *code;
        const int first = old.in[LM_FIRST];
        if (old.opcode == LM_BINARY && (old.binary == LM_BINARY_ADD || old.binary == LM_BINARY_MUL)) {
            *code = affine_of(chain, readers, &old);
        } else if (old.opcode == LM_UNARY && old.unary == LM_UNARY_CLAMP && is_open(chain, readers, first)) {
            *code = *lm_instruction_at(chain, first);
            code->affine.low = old.alpha;
            code->affine.high = old.beta;
        } else if (is_quantising(&old)) {
            const lm_instruction *source = lm_instruction_at(chain, first);
            *code = source->opcode == LM_AFFINE && readers[first] == 1 ? *source : identity_of(chain, first);
            code->affine.to = old.to;
            code->size = 1;
        }
    }
}

static void drop_unread(lm_chain *chain) {
    int readers[LM_MAX_INSTRUCTIONS + 1] = {0}, renumbered[LM_MAX_INSTRUCTIONS + 1] = {0}, kept = 0;
    count_readers(chain, readers);
    for (int number = 1; number <= chain->length; number++) {
        if (!readers[number])
            continue;
        lm_instruction *code = &chain->code[kept];
        *code = *lm_instruction_at(chain, number);
        for (int i = 0; i < LM_MOST_ARGUMENTS; i++)
            code->in[i] = renumbered[code->in[i]];
        renumbered[number] = ++kept;
    }
    chain->length = kept;
}

/* Gives each result the first register that holds nothing still needed. One that may repeat has its own. */
static void assign_registers(lm_chain *chain) {
    int last_use[LM_MAX_INSTRUCTIONS + 1] = {0}, busy_until[LM_MAX_INSTRUCTIONS] = {0}, registers = 0;
    for (int number = 1; number <= chain->length; number++)
        for (int i = 0; i < LM_MOST_ARGUMENTS; i++)
            last_use[lm_instruction_at(chain, number)->in[i]] = number;
    for (int number = 1; number <= chain->length; number++) {
        lm_instruction *code = lm_instruction_at(chain, number);
        if (code->opcode == LM_SCALAR)
            continue;
        /* What may change an encoding may go over its input's end twice. */
        const bool in_place = code->opcode < LM_CONVERT || code->opcode > LM_AFFINE;
        while (code->reg < registers && (code->repeated || busy_until[code->reg] >= number + in_place))
            code->reg++;
        registers += code->reg == registers;
        busy_until[code->reg] = code->repeated ? chain->length + 1 : last_use[number];
        chain->cycles += code->opcode == LM_UNARY || code->opcode == LM_AFFINE ? 2 : 1;
    }
    chain->scratch_bytes = (size_t)registers * LM_CHAIN_BLOCK * sizeof(float);
}

void lm_chain_finish(lm_chain *chain) {
    find_repeats(chain);
    merge_affine(chain);
    drop_unread(chain);
    assign_registers(chain);
    chain->has_only_bytes = true;
    EACH_INSTRUCTION(code, chain) {
        chain->has_bytes |= code->size == 1;
        chain->has_only_bytes &= code->size == 1 || code->opcode == LM_SCALAR;
    }
}
