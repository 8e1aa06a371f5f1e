/* The graph type. A source graph has one node per node of its file and never changes; passes work on a clone. */
#pragma once

#include "base/file.h"
#include "graph/op_list.h"
#include "graph/tensor.h"

enum { LM_MAX_NODES = 1000000, LM_MAX_GRAPH_DEPTH = 16, LM_MAX_FUSED_PARTS = 24 };
#define LM_MAX_MODEL_BYTES ((size_t)2 << 30)

typedef struct lm_graph lm_graph;

typedef enum lm_attr_kind { LM_ATTR_INTS, LM_ATTR_FLOATS, LM_ATTR_STRINGS, LM_ATTR_TENSOR, LM_ATTR_GRAPH } lm_attr_kind;

/* A single number or string is a list of one. */
typedef struct lm_attr {
    const char *name;
    lm_attr_kind kind;
    int count;
    union {
        const int64_t *ints;
        const float *floats;
        const char *const *strings;
        const lm_tensor *tensor;
        const lm_graph *graph;
    };
} lm_attr;

struct lm_node {
    const char *name;
    lm_op op;
    const char *source_op;   /* the file's own name for the operator */
    const char *unsupported; /* for LM_OP_UNSUPPORTED: why */
    lm_tensor **input;       /* an omitted optional input or output is NULL */
    lm_tensor **output;
    int input_count, output_count;
    lm_attr *attrs;
    int attr_count;
    const lm_node **origin; /* in a clone: the source nodes that this one stands for */
    int origin_count;
    lm_node **parts; /* for LM_OP_FUSED: its members, in order */
    int part_count;
    const void *record; /* the file's own record, for its format's writer; NULL on a node that was built */
};

/* Text, or a file that travels with the model. `value` has a zero byte after its end. */
typedef struct lm_metadata {
    const char *key;
    lm_bytes value;
} lm_metadata;

typedef enum lm_format { LM_FORMAT_BUILT, LM_FORMAT_ONNX, LM_FORMAT_TFLITE } lm_format;

/* Nodes are in execution order, and each tensor has at most one producer. A subgraph is closed: what it uses of outer
 * graphs arrives as inputs. A graph input is never a constant. */
struct lm_graph {
    lm_arena *arena; /* holds the graph and all that it points to; the caller owns it */
    const char *name;
    lm_format format;
    const char *producer;  /* the tool that wrote the file, or NULL */
    const char *signature; /* the key under which a TFLite file offers the graph, or NULL */
    int opset;             /* of an ONNX file, else 0 */
    lm_node **nodes;
    lm_tensor **tensors, **inputs, **outputs;
    int node_count, tensor_count, input_count, output_count;
    lm_metadata *metadata;
    int metadata_count;
    const void *record; /* the file's own record, for its format's writer */
};

/* Names given to these functions are kept, not copied: they are literals or live in the graph's arena. */
lamina_status lm_graph_create(lm_arena *arena, const char *name, lm_graph **graph);
lamina_status lm_graph_add_tensor(lm_graph *graph, const char *name, lamina_type type, lamina_shape shape,
                                  lm_tensor **tensor);
/* Copies `data`; with NULL the constant is zeros for the caller to fill. */
lamina_status lm_graph_add_constant(lm_graph *graph, const char *name, lamina_type type, lamina_shape shape,
                                    const void *data, lm_tensor **tensor);
lamina_status lm_graph_add_input(lm_graph *graph, lm_tensor *tensor);
lamina_status lm_graph_add_output(lm_graph *graph, lm_tensor *tensor);

/* A node that is in no graph's order yet. Copies both lists and becomes the producer of its outputs. */
lamina_status lm_node_create(lm_arena *arena, const char *name, lm_op op, lm_tensor *const *inputs, int input_count,
                             lm_tensor *const *outputs, int output_count, lm_node **node);
lamina_status lm_graph_add_node(lm_graph *graph, lm_node *node);

/* A copy whose nodes and tensors may be changed. It shares constants' data, names and subgraphs with `source`, which
 * must outlive it. Tensors keep their ids, and each node's origin is its twin in `source`, or that twin's origin. */
lamina_status lm_graph_clone(const lm_graph *source, lm_arena *arena, lm_graph **clone);

/* Drops the nodes that no output needs. */
lamina_status lm_graph_prune(lm_graph *graph);

/* NULL when absent. */
lm_tensor *lm_graph_find_tensor(const lm_graph *graph, const char *name);
const lm_metadata *lm_graph_metadata(const lm_graph *graph, const char *key);
/* Adds or replaces; copies `value`. */
lamina_status lm_graph_set_metadata(lm_graph *graph, const char *key, const void *value, size_t size);

/* NULL when omitted or past the end. */
static inline lm_tensor *lm_input(const lm_node *node, int index) {
    return index < node->input_count ? node->input[index] : NULL;
}

static inline lm_tensor *lm_output_of(const lm_node *node, int index) {
    return index < node->output_count ? node->output[index] : NULL;
}

/* Sets input `index`, lengthening the list with omitted inputs if need be. */
lamina_status lm_node_set_input(lm_node *node, lm_arena *arena, int index, lm_tensor *tensor);

/* An attribute of another kind counts as absent. */
const lm_attr *lm_attr_find(const lm_node *node, const char *name, lm_attr_kind kind);
int64_t lm_attr_int(const lm_node *node, const char *name, int64_t fallback);
float lm_attr_float(const lm_node *node, const char *name, float fallback);
const char *lm_attr_string(const lm_node *node, const char *name, const char *fallback);

/* These add or replace. lm_attr_set keeps the attribute's pointer; the others copy numbers. */
lamina_status lm_attr_set(lm_node *node, lm_arena *arena, lm_attr attr);
lamina_status lm_attr_set_ints(lm_node *node, lm_arena *arena, const char *name, const int64_t *values, int count);
lamina_status lm_attr_set_int(lm_node *node, lm_arena *arena, const char *name, int64_t value);
lamina_status lm_attr_set_float(lm_node *node, lm_arena *arena, const char *name, float value);
lamina_status lm_attr_set_string(lm_node *node, lm_arena *arena, const char *name, const char *value);
