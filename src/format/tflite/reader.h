/* What the parts of the TFLite reader share. */
#pragma once

#include "format/tflite/records.h"

/* A subgraph with all that it calls. */
typedef struct lm_tflite_extent {
    int depth; /* 0 until it has been read */
    int64_t nodes;
} lm_tflite_extent;

typedef struct lm_tflite_reader {
    lm_arena *arena;
    lm_tflite_model *model;
    lm_tflite_extent *extents;
    int callers[LM_MAX_GRAPH_DEPTH + 1], depth; /* the subgraphs being read */
    size_t allowance;
} lm_tflite_reader;

/* Tables can share their contents, so a small file can describe a vast model. Charges for `bytes` of memory or work,
 * which keeps both in proportion to the file. */
lamina_status lm_tflite_charge(lm_tflite_reader *reader, size_t bytes);

lamina_status lm_tflite_buffer(lm_tflite_reader *reader, int index, lm_bytes *content);
/* Reads a subgraph on first use. */
lamina_status lm_tflite_subgraph(lm_tflite_reader *reader, int index, const lm_graph **graph);

/* Adds a tensor to `graph`. One that is `computed`, a graph input or an operator's output, takes no data. */
lamina_status lm_tflite_read_tensor(lm_tflite_reader *reader, lm_graph *graph, lm_flat_table table, bool computed);
/* Called for every tensor narrower than 32 bits; a wider one is an index or a bias unless its operator says otherwise.
 */
lamina_status lm_tflite_read_quant(lm_tflite_reader *reader, lm_tensor *tensor);
/* Scatters `values` into the tensor's zeroed data. */
lamina_status lm_tflite_densify(lm_tflite_reader *reader, lm_flat_table sparsity, lm_bytes values, lm_tensor *tensor);

/* Gives a node that has the file's inputs and outputs its operator and attributes, or the reason why it has none. */
lamina_status lm_tflite_map(lm_tflite_reader *reader, lm_graph *graph, lm_node *node);

lamina_status lm_tflite_read_metadata(lm_tflite_reader *reader, lm_graph *graph);
