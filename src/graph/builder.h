/* Builds a graph in code, inferring each node as it is added. After a failure every call does nothing and gives NULL,
 * so the caller checks `status` once at the end. */
#pragma once

#include "graph/graph.h"

typedef struct lm_builder {
    lm_graph *graph;
    lamina_status status;
    const char *scope; /* nodes are named "scope/Operator_number", and so is each one's first output */
} lm_builder;

typedef struct lm_node_spec {
    lm_op op;
    lm_tensor *inputs[8]; /* up to the last that is not NULL */
    lm_attr attrs[12];    /* up to the first without a name */
    int output_count;     /* 0 stands for 1 */
} lm_node_spec;

#define LM_INTS(key, ...) \
    { \
        key, LM_ATTR_INTS, LM_COUNT(((int64_t[]){__VA_ARGS__})), .ints = (int64_t[]) { \
            __VA_ARGS__ \
        } \
    }
#define LM_FLOAT(key, value) \
    { \
        key, LM_ATTR_FLOATS, 1, .floats = (float[]) { \
            value \
        } \
    }
#define LM_STRING(key, literal) \
    { \
        key, LM_ATTR_STRINGS, 1, .strings = (const char *[]) { \
            literal \
        } \
    }

/* Keeps the first failure. True while there has been none. */
bool lm_build_check(lm_builder *builder, lamina_status status);

/* Zeroed memory in the graph's arena. */
void *lm_build_alloc(lm_builder *builder, int64_t count, size_t size);
void lm_build_scope(lm_builder *builder, const char *format, ...) LM_PRINTF(2, 3);

lm_tensor *lm_build_input(lm_builder *builder, const char *name, lamina_type type, lamina_shape shape);
/* Renames `tensor`. */
void lm_build_output(lm_builder *builder, const char *name, lm_tensor *tensor);
/* Copies `data`; with NULL the constant is zeros for the caller to fill. */
lm_tensor *lm_build_constant(lm_builder *builder, lamina_type type, lamina_shape shape, const void *data);

/* Returns the node's first output. LM_BUILD(builder, LM_OP_CONCAT, {a, b}, {LM_INTS("axis", 1)}) */
lm_tensor *lm_build_node(lm_builder *builder, const lm_node_spec *spec);
#define LM_BUILD(builder, kind, ...) lm_build_node(builder, &(lm_node_spec){.op = (kind), .inputs = __VA_ARGS__})

/* Another output of the node that made `first`. */
lm_tensor *lm_build_sibling(const lm_tensor *first, int output);
