/* What the parts of the ONNX writer share. */
#pragma once

#include "base/map.h"
#include "format/onnx/message.h"

/* The oldest opset for new nodes: the first with per-axis quantisation. */
enum { LM_ONNX_BUILT_OPSET = 13 };

typedef struct onnx_writer {
    lm_arena *arena;
    lm_map tensor_names, node_names; /* those taken, in any graph of the model */
    int serial;
    int opset, source_opset;
    bool keeps_overrides; /* initializers that were listed as inputs stay so */
    bool uses_own_domain;
} onnx_writer;

typedef struct written_tensor {
    char *name;
    char *real_name; /* of its dequantised twin, once there is one */
    bool defined;
} written_tensor;

typedef struct graph_writer {
    onnx_writer *model;
    lm_arena *arena;
    onnx_graph *message;
    written_tensor *tensors; /* by id */
} graph_writer;

/* `wanted`, or the like of it if that is among `taken`. */
lamina_status lm_onnx_claim_name(onnx_writer *writer, lm_map *taken, const char *wanted, char **name);

/* The name of a tensor that a node reads, "" for NULL. A constant is written when it is first read. */
lamina_status lm_onnx_use_tensor(graph_writer *writer, const lm_tensor *tensor, char **name);
lamina_status lm_onnx_define_tensor(graph_writer *writer, const lm_tensor *tensor, char **name);
/* Writes a constant that is not one of the graph's. */
lamina_status lm_onnx_add_constant(graph_writer *writer, const lm_tensor *constant, char **name);
lamina_status lm_onnx_tensor_message(lm_arena *arena, const lm_tensor *constant, onnx_tensor **message);

/* The graph's last `capture_count` inputs are not declared: they are the outer tensors named in `captures`. */
lamina_status lm_onnx_write_graph(onnx_writer *model, const lm_graph *graph, char *const *captures, int capture_count,
                                  onnx_graph **message);
lamina_status lm_onnx_write_node(graph_writer *writer, const lm_node *node);

/* The oldest opset that the node can be written in; 0 for one that is as it was read. */
int lm_onnx_opset_needed(const lm_node *node);
