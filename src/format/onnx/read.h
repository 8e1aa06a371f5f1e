/* What the parts of the ONNX reader share. */
#pragma once

#include "base/map.h"
#include "format/onnx/message.h"

typedef struct onnx_reader {
    lm_arena *arena;  /* the model's */
    lm_arena scratch; /* freed when the file is read */
    const onnx_model *model;
    lm_onnx_folders folders;
    lm_map operators;      /* by name */
    lm_map external_files; /* by real path */
    int opset;
    size_t node_count, densified_bytes;
} onnx_reader;

/* Sets the tensor's type, shape and data; the type stays unknown, and the data NULL, where Lamina has no such type.
 * Leaves the elements in the message's raw_data, which the tensor shares. */
lamina_status lm_onnx_read_tensor(onnx_reader *reader, onnx_tensor *message, lm_tensor *tensor);

/* Makes a tensor that was just read int8 or uint8, if it is of 4 bits. */
lamina_status lm_onnx_widen_nibbles(onnx_reader *reader, const onnx_tensor *message, lm_tensor *tensor, bool *widened);

/* The message of the same tensor with all its zeros. */
lamina_status lm_onnx_densify(onnx_reader *reader, const onnx_sparse_tensor *sparse, onnx_tensor **dense);

bool lm_onnx_declares_container(const onnx_value *value);
/* Sets the type and shape that an input or output declares. */
lamina_status lm_onnx_read_declaration(onnx_reader *reader, const onnx_value *value, lm_tensor *tensor);

/* Reads the bytes that the message locates in another file. `expected` is their count, or SIZE_MAX if not known. */
lamina_status lm_onnx_read_external(onnx_reader *reader, const onnx_tensor *message, size_t expected,
                                    ProtobufCBinaryData *bytes);

lamina_status lm_onnx_index_operators(onnx_reader *reader);

/* Gives a node that has its message's tensors and subgraphs an operator and attributes, in op_list.h's form, or else
 * the reason why it has none. Its inputs' producers have theirs already. */
lamina_status lm_onnx_read_operator(onnx_reader *reader, lm_graph *graph, lm_node *node, onnx_node_record *record);

/* The same for the operators that are another one in disguise: the QLinear family and those of com.microsoft. */
lamina_status lm_onnx_read_variant(lm_graph *graph, lm_node *node, onnx_node_record *record);

/* Makes the node's inputs `count` in number, the message's input i becoming input slot[i], or none for -1. */
lamina_status lm_onnx_arrange_inputs(lm_arena *arena, lm_node *node, onnx_node_record *record, const int *slot,
                                     int count);

/* Makes an attribute, if the node has it, a constant input. */
lamina_status lm_onnx_move_attribute(lm_graph *graph, lm_node *node, const onnx_moved_attribute *moved);

/* Renames the modes "bilinear" and "bicubic". */
lamina_status lm_onnx_read_old_grid_sample(lm_arena *arena, lm_node *node);
