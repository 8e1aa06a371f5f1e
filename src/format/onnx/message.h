/* The file's messages, and the records that tie the graph to them. */
#pragma once

#include <string.h>

#include "format/onnx/onnx.h"
#include "schema.pb-c.h"

typedef Lm__OnnxAttribute onnx_attribute;
typedef Lm__OnnxEntry onnx_entry;
typedef Lm__OnnxFunction onnx_function;
typedef Lm__OnnxGraph onnx_graph;
typedef Lm__OnnxModel onnx_model;
typedef Lm__OnnxNode onnx_node;
typedef Lm__OnnxOpset onnx_opset;
typedef Lm__OnnxSparseTensor onnx_sparse_tensor;
typedef Lm__OnnxTensor onnx_tensor;
typedef Lm__OnnxValue onnx_value;

/* For the one operator of the built-in networks that ONNX lacks. */
#define LM_ONNX_OWN_DOMAIN "lamina"
#define LM_ONNX_RUNTIME_DOMAIN "com.microsoft"

enum onnx_attribute_type {
    ONNX_FLOAT = 1,
    ONNX_INT = 2,
    ONNX_STRING = 3,
    ONNX_TENSOR = 4,
    ONNX_GRAPH = 5,
    ONNX_FLOATS = 6,
    ONNX_INTS = 7,
    ONNX_STRINGS = 8,
};

typedef struct onnx_graph_record {
    const onnx_model *model;
    const onnx_graph *graph;
    int opset;
} onnx_graph_record;

typedef struct onnx_tensor_record {
    const onnx_value *declared;     /* as an input, an output or an intermediate value */
    const onnx_tensor *initializer; /* with its elements in raw_data, if Lamina has their type */
    const char *unsupported;        /* what it is, if Lamina cannot hold it */
    bool widened;                   /* from 4 bits to 8, which suits DequantizeLinear alone */
    bool listed_as_input, used;
} onnx_tensor_record;

typedef struct onnx_node_record {
    const onnx_node *message;
    lm_op op;        /* that the node was read as */
    const int *slot; /* the node's input for each of the message's, or -1; NULL when they are the same */
    int form_ends;   /* the first opset in which the message would be invalid or mean something else; 0: none */
} onnx_node_record;

/* Points `pointer` at a new, empty message, as in LM_NEW_MESSAGE(arena, node, node). */
#define LM_NEW_MESSAGE(arena, pointer, kind) \
    do { \
        LM_NEW(arena, pointer, 1); \
        lm__onnx_##kind##__init(pointer); \
    } while (0)

/* An attribute of old opsets that is an input from `since` on. */
typedef struct onnx_moved_attribute {
    lm_op op;
    const char *name;
    int input, since;
    bool scalar;
} onnx_moved_attribute;

/* The first of the operator's moved attributes after `previous`, which may be NULL; NULL when there is no more. */
const onnx_moved_attribute *lm_onnx_next_moved(lm_op op, const onnx_moved_attribute *previous);

/* Whether the ONNX operator of this one's name exists. */
bool lm_onnx_has_operator(lm_op op);
/* Whether `name` is one of the attributes that op_list.h adds to ONNX's. */
bool lm_onnx_is_own_attribute(const char *name);

/* The operator's attribute that names an element type, or NULL. */
const char *lm_onnx_type_attribute(lm_op op);
bool lm_onnx_is_among(const char *name, const char *const *names, int count);
/* NULL when absent. */
onnx_attribute *lm_onnx_find_attribute(onnx_attribute *const *attributes, size_t count, const char *name);

/* The tensor itself if it is a constant, the value of the Constant node that makes it, or NULL. */
const lm_tensor *lm_onnx_constant_of(const lm_tensor *tensor);

/* LAMINA_TYPE_UNKNOWN for an element type that Lamina does not have. */
lamina_type lm_onnx_type(int64_t code);
int lm_onnx_type_code(lamina_type type);
const char *lm_onnx_type_name(int64_t code);

lamina_status lm_onnx_unpack(lm_arena *arena, lm_bytes content, onnx_model **model);
lamina_status lm_onnx_pack(lm_arena *arena, const onnx_model *model, lm_bytes *content);

/* Replaces every call of one of the model's own functions by its body. The file's size bounds the growth. */
lamina_status lm_onnx_inline_functions(lm_arena *arena, onnx_model *model, size_t file_bytes);

static inline bool lm_onnx_same(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

static inline bool lm_onnx_is_standard(const char *domain) {
    return !*domain || lm_onnx_same(domain, "ai.onnx");
}

static inline lamina_status lm_onnx_too_deep(void) {
    return lm_fail(LAMINA_ERROR_LIMIT, "subgraphs are nested past the limit of %d deep", LM_MAX_GRAPH_DEPTH);
}

static inline lamina_status lm_onnx_too_many_nodes(void) {
    return lm_fail(LAMINA_ERROR_LIMIT, "more nodes than the limit of %d", LM_MAX_NODES);
}
