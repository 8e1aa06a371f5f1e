/* A chain's instructions. Each makes one block of consecutive values from those of earlier instructions. */
#pragma once

#include "cpu/chain.h"

enum {
    LM_CHAIN_BLOCK = 1536,                        /* elements: a few registers of floats fit the first cache */
    LM_MAX_INSTRUCTIONS = 8 * LM_MAX_FUSED_PARTS, /* two loads and conversions, an operation, a clamp, a conversion */
};

typedef enum lm_opcode {
    LM_LOAD,   /* operand `a` */
    LM_SCALAR, /* `alpha` */
    LM_CONVERT,
    LM_FROM_HALVES,
    LM_TO_HALVES,
    LM_LOOKUP,
    LM_UNARY,
    LM_BINARY,
} lm_opcode;

struct lm_instruction {
    lm_opcode opcode;
    int a, b;
    int reg;      /* the block of scratch that the result may use */
    int repeated; /* the broadcast operand that alone decides the result, or 0 */
    int64_t size; /* of a result element */
    union {
        lm_unary unary;
        lm_binary binary;
        const uint8_t *table;
        struct {
            lm_encoding to, from;
        };
    };
    float alpha, beta;
};
