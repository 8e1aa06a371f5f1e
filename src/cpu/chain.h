/* Element-wise nodes compiled to a list of kernel calls, which runs on one cached block at a time. The same chain
 * serves as a step of its own and as a convolution's epilogue. */
#pragma once

#include "cpu/nest.h"
#include "cpu/planner.h"

typedef struct lm_instruction lm_instruction;

typedef struct lm_chain {
    const lm_tensor **operands; /* the output, then what is read from memory */
    int operand_count;
    lm_instruction *code;
    int length;
    size_t scratch_bytes;
    bool has_bytes, has_only_bytes; /* among its instructions' results */
    int cycles;                     /* roughly, per eight elements */
} lm_chain;

/* The nodes pass lm_cpu_can_chain, and the last gives the output. `first_input`, unless NULL, becomes operand 1. */
lamina_status lm_chain_compile(lm_planner *planner, lm_node *const *nodes, int count, const lm_tensor *first_input,
                               lm_chain *chain);

/* `planes` are the operands'. `scratch` is aligned to a cache line. */
void lm_chain_run(const lm_chain *chain, const lm_kernels *kernels, const lm_plane *planes, int64_t rows,
                  int64_t columns, char *scratch);
