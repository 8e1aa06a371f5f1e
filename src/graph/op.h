/* One table row per operator: its shape rule, its plain reference and its cost. The reference folds constants, runs
 * rare operators, builds lookup tables and is the oracle for every fast kernel. */
#pragma once

#include "graph/graph.h"

enum lm_op_flags {
    /* Defined on real values. Quantised and float16 inputs reach the rule and the reference as float32, and the result
     * is clamped, then stored as the output's quantisation says (lm_quantize). So Dequantize, op, Quantize means
     * exactly what the op means on the quantised tensors. LM_OP_SUMS and LM_OP_MOVES refine this. */
    LM_OP_REAL = 1 << 0,
    /* Sums products of input 0 and input 1. When both are quantised the sum is exact, in integers, on values less their
     * zero points; it includes a bias in units of their scales' product (lm_integer_bias) and is rounded once: by
     * lm_requantize, or for a float output as (float)sum * (input scale * weight scale). */
    LM_OP_SUMS = 1 << 1,
    /* Only selects or moves elements, so stored values pass through when input and output have the same encoding. */
    LM_OP_MOVES = 1 << 2,
    /* Each output element depends on the same element of each broadcast input. */
    LM_OP_ELEMENTWISE = 1 << 3,
    /* The output is input 0's elements in the same order. */
    LM_OP_RESHAPES = 1 << 4,
    /* Output shapes depend on data. There is no shape rule; the reference sets types and shapes and allocates. */
    LM_OP_DYNAMIC = 1 << 5,
    /* Needs its input's shape and not its data. */
    LM_OP_READS_SHAPE = 1 << 6,
};

/* What a reference may use while it runs. */
typedef struct lm_evaluator lm_evaluator;
struct lm_evaluator {
    lm_arena *scratch; /* the caller may reset it after each node */
    lm_arena *results; /* for outputs that have no data yet */
    /* Runs a subgraph, leaving its outputs' data in `results`. NULL: lm_interpret. */
    lamina_status (*run_subgraph)(const lm_evaluator *self, const lm_graph *graph, const lm_tensor *inputs,
                                  lm_tensor *outputs);
    void *context;
};

typedef struct lm_cost {
    int64_t macs; /* multiply-accumulates */
    int64_t ops;  /* arithmetic operations, a MAC counting as two */
} lm_cost;

/* A strided box of input 0, in input axes. The output holds its elements in order, in a shape of its own. */
typedef struct lm_slice {
    int64_t start[LAMINA_MAX_RANK], step[LAMINA_MAX_RANK];
    lamina_shape extent;
} lm_slice;

typedef struct lm_op_row {
    const char *name;
    unsigned flags;
    int min_inputs, max_inputs; /* the first `min_inputs` cannot be omitted */
    unsigned shape_inputs;      /* bit i: the shape rule reads input i's data */
    /* Checks everything that the reference relies on, and sets each output's type and shape. */
    lamina_status (*infer)(lm_node *node);
    lamina_status (*reference)(const lm_node *node, const lm_evaluator *evaluator);
    lm_cost (*cost)(const lm_node *node); /* NULL: an operation per output element, or none for LM_OP_MOVES */
    /* Set on operators whose outputs are slices. False if this node's is not one. */
    bool (*slice)(const lm_node *node, int output, lm_slice *slice);
} lm_op_row;

const lm_op_row *lm_op_row_of(lm_op op);
const char *lm_op_name(lm_op op);
/* Whether the node's operator has any of `flags`. */
bool lm_node_is(const lm_node *node, unsigned flags);

/* Sets the outputs' types and shapes; a quantised output, and that of LM_OP_CONVERT, keeps its type. Leaves them with
 * rank -1 when an input's shape or a value that the rule needs is not known yet. Errors name the node. */
lamina_status lm_node_infer(lm_node *node);

/* Runs the reference of an inferred node whose inputs have data. Outputs without data get it from `results`. */
lamina_status lm_node_evaluate(const lm_node *node, const lm_evaluator *evaluator);

/* Of an inferred node whose shapes are known. */
lm_cost lm_node_cost(const lm_node *node);

/* Runs a graph node by node on references alone. `inputs` need type, shape and data; `outputs` receive them. */
lamina_status lm_interpret(const lm_evaluator *evaluator, const lm_graph *graph, const lm_tensor *inputs,
                           lm_tensor *outputs);

/* Fails with a list of every LM_OP_UNSUPPORTED node that the outputs need, subgraphs included. */
lamina_status lm_graph_check_supported(const lm_graph *graph);

/* Infers every node of a clone whose input shapes are known. A node with constant inputs is evaluated, and its outputs
 * get data, if its result is small enough to be shape arithmetic; nodes stay in place. */
lamina_status lm_graph_infer(lm_graph *graph);
