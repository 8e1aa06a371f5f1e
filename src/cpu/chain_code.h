/* A chain's instructions. Each makes one block of values from those of earlier instructions. */
#pragma once

#include "cpu/chain.h"

enum {
    LM_CHAIN_BLOCK = 1536,                         /* elements: a few registers of floats fit the first cache */
    LM_MAX_INSTRUCTIONS = 11 * LM_MAX_FUSED_PARTS, /* three loads, conversions and operations, a clamp, a conversion */
};

typedef enum lm_opcode {
    LM_LOAD,   /* `operand` */
    LM_SCALAR, /* `alpha` */
    LM_CONVERT,
    LM_FROM_HALVES,
    LM_TO_HALVES,
    LM_AFFINE,
    LM_LOOKUP,
    LM_UNARY,
    LM_BINARY,
} lm_opcode;

/* The places in an instruction's `in`. */
enum { LM_FIRST, LM_SECOND, LM_ADDEND, LM_MOST_ARGUMENTS };

struct lm_instruction {
    lm_opcode opcode;
    int in[LM_MOST_ARGUMENTS]; /* instructions are numbered from 1, and 0 is none */
    int reg;                   /* the block of scratch that the result may use */
    int repeated;              /* the broadcast operand that alone decides the result, or 0 */
    int64_t size;              /* of a result element */
    union {
        int operand;
        lm_unary unary;
        lm_binary binary;
        const uint8_t *table;
        struct {
            lm_encoding to, from;
        };
        lm_affine affine; /* without its rows */
    };
    float alpha, beta;
};

static inline lm_instruction *lm_instruction_at(const lm_chain *chain, int number) {
    return &chain->code[number - 1];
}

static inline bool lm_is_scalar(const lm_tensor *tensor) {
    return tensor && tensor->data && lm_tensor_count(tensor) == 1;
}

/* The kernel for an operator on real values; false where there is none. A binary one reads inputs `in`. */
bool lm_find_operation(const lm_node *node, lm_instruction *code);

/* Merges neighbouring instructions, and gives each result a register. */
void lm_chain_finish(lm_chain *chain);
