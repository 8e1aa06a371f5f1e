/* What the reader keeps of a file so that the writer can put it back. */
#pragma once

#include "format/tflite/flatbuffer.h"
#include "format/tflite/schema.h"
#include "graph/graph.h"

typedef struct lm_tflite_tensor {
    lm_flat_table table;
    lm_tensor as_read;       /* shows what an edit has changed */
    lm_bytes stored;         /* its buffer, which may be sparse or packed */
    const char *unsupported; /* why no operator can use it, or NULL */
} lm_tflite_tensor;

/* One of the file's inputs of an operator. */
typedef struct lm_tflite_operand {
    int node_input; /* where it stands among the node's inputs; -1 if it became an attribute or another constant */
    int tensor_id;
} lm_tflite_operand;

typedef struct lm_tflite_operator {
    lm_flat_table table, options;
    int options_type;
    int code, version;
    const char *custom_name;
    lm_bytes custom_options;
    lm_tflite_operand *operands;
    int operand_count;
} lm_tflite_operator;

/* The record of every subgraph of a file. */
typedef struct lm_tflite_model {
    lm_flat buffer;
    lm_flat_table table;
    lm_flat_vector buffers;
    lm_graph **subgraphs;
    int subgraph_count;
    /* Metadata that has no named buffer: the appended files, and then the keys derived from TFLITE_METADATA. */
    const lm_metadata *implied;
    int file_count, derived_count;
} lm_tflite_model;

/* A type that Lamina lacks is LAMINA_TYPE_UNKNOWN. */
lamina_type lm_tflite_type(int code);
int lm_tflite_type_code(lamina_type type);

/* The segments or the indices of one level of a sparse tensor. */
lm_flat_vector lm_tflite_sparse_list(lm_flat_table table, int field);

/* The least version of an operator whose input an edit has made int8; otherwise 0. */
int lm_tflite_edited_version(const lm_node *node);
