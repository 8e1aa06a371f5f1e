/* A model as a toolchain sees it: constants folded, quantisation nodes gone, each operation measured up. */
#pragma once

#include "graph/graph.h"
#include "npu/target.h"
#include "report/report.h"

typedef struct lm_operation lm_operation;
typedef struct lm_npu_step lm_npu_step;
typedef struct lm_memo lm_memo;

/* Any tensor, seen as images. Counts are doubles, so that their products cannot overflow. */
typedef struct lm_extent {
    double batch, rows, columns, channels;
} lm_extent;

static inline double lm_pixels(lm_extent extent) {
    return extent.batch * extent.rows * extent.columns;
}

static inline double lm_elements(lm_extent extent) {
    return lm_pixels(extent) * extent.channels;
}

static inline double lm_padded(double count, double multiple) {
    return ceil(count / multiple) * multiple;
}

/* A tensor that depends on the model's inputs. */
typedef struct lm_value lm_value;
struct lm_value {
    const lm_tensor *tensor;
    lm_extent extent;
    lm_precision precision;
    lm_operation *producer;     /* NULL for an input */
    lm_operation *reader;       /* the last */
    int reader_count;           /* being an output counts */
    const lm_tensor *as_output; /* the output of the model that it is, or NULL */
    bool for_host, for_npu;     /* who reads it */

    /* Set by the fuser. */
    lm_npu_step *writer;
    lm_value *within;      /* the value whose memory it is a part or a view of, or NULL */
    lm_value *reformatted; /* its twin in the NPU's layout, once there is one */

    /* Of a value that is within no other. */
    bool plain;  /* it has the host's layout */
    bool pinned; /* it must be in external memory */
    bool on_chip;
    int first_step, last_step;
};

/* The loops of an operation. Each output sums `inputs` channels over a kernel. */
typedef struct lm_loops {
    lm_extent output;
    double groups, inputs;
    double kernel[2], stride[2], dilation[2]; /* rows, then columns */
    bool transposed;
} lm_loops;

struct lm_operation {
    lm_traits traits;
    lm_loops loops;
    const lm_node *node;     /* in the inferred graph */
    const lm_node **sources; /* that node, and the ones that vanished into it */
    int source_count;
    int index; /* of its node */
    lm_value **inputs, **outputs;
    const lm_tensor **read; /* each input as the node names it, after any nodes that vanished */
    int input_count, output_count;
    double macs, ops;
    double weights;               /* elements of its constant operand */
    const lm_tensor *weight_data; /* that operand as stored, or NULL */
    bool has_bias, has_clamp;
    bool costed; /* false if its shapes or its meaning are not known */

    /* Set by the partitioner. */
    bool on_host;
    const char *reason;
    const lm_rule *rule; /* that it broke; NULL for an operator that the target lacks */
    const lm_condition *unmet;
    const lm_operation *root; /* of one that was dragged along */
    int segment;              /* segments run in order, on the host and the NPU by turns */

    lm_operation *lead; /* set by the fuser: the first of its group */
};

/* Changes to suppose, so that a fixed model can be estimated without being made. All zero is the model as it is. */
typedef struct lm_supposition {
    bool quantised;       /* to int8, as the target wants it */
    const bool *cut_off;  /* by node index: these are left to the host */
    const bool *replaced; /* by node index: these become operators of the same size that the target takes */
    lm_memo *memos;       /* from an earlier plan of the same graph and target, to save time */
} lm_supposition;

typedef struct lm_npu_network {
    lm_arena *arena;
    const lm_target *target;
    const lm_graph *graph;
    lm_supposition supposed;
    lm_operation *operations;
    int operation_count;
    int npu_segments;
    double crossing_bytes;
    lm_npu_step **steps; /* in the order that they run */
    int step_count;
    double peak_bytes; /* of the tensors that are alive at once on the NPU */
} lm_npu_network;

double lm_precision_bytes(lm_precision precision);

static inline double lm_weight_size(lm_precision precision) {
    return precision == LM_IN_HYBRID || precision == LM_IN_INT16 ? 1 : lm_precision_bytes(precision);
}

static inline double lm_value_bytes(const lm_value *value) {
    return lm_elements(value->extent) * lm_precision_bytes(value->precision);
}

static inline lm_precision lm_precision_of(const lm_operation *operation) {
    return (lm_precision)operation->traits.of[LM_HAS_PRECISION];
}

/* Fills in the operations of the network's graph, which is inferred. */
lamina_status lm_npu_build(lm_npu_network *network);

lm_extent lm_extent_of(const lamina_shape *shape, bool channels_last);
/* Sets the loops, counts and traits that follow from the node's shapes and attributes. */
void lm_operation_measure(lm_operation *operation, const lm_node *node, bool channels_last);

/* Decides where each operation runs, and why. */
lamina_status lm_npu_partition(lm_npu_network *network);
