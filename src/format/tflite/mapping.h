/* Turning one of the file's operators into a node. A rule that returns LAMINA_ERROR_UNSUPPORTED leaves the node as
 * LM_OP_UNSUPPORTED, with the message as its reason. */
#pragma once

#include "format/tflite/reader.h"

typedef struct lm_tflite_mapping {
    lm_tflite_reader *reader;
    lm_arena *arena;
    lm_graph *graph;
    lm_node *node;         /* starts with the file's inputs */
    lm_flat_table options; /* absent unless of the operator's own kind */
    lm_bytes custom_options;
} lm_tflite_mapping;

typedef lamina_status lm_tflite_rule(const lm_tflite_mapping *m);

typedef struct lm_tflite_row {
    const char *name;
    lm_op op;
    int inputs; /* how many cannot be omitted */
    int options_type;
    lm_tflite_rule *rule; /* NULL if the inputs mean the same in the graph */
} lm_tflite_row;

/* NULL for a code or a name that is not known. */
const lm_tflite_row *lm_tflite_builtin(int code);
const lm_tflite_row *lm_tflite_custom(const char *name);

/* The node's inputs become the given list. */
#define LM_SET_INPUTS(m, ...) \
    lm_tflite_set_inputs(m, (lm_tensor *[]){__VA_ARGS__}, LM_COUNT(((lm_tensor *[]){__VA_ARGS__})))
lamina_status lm_tflite_set_inputs(const lm_tflite_mapping *m, lm_tensor *const *inputs, int count);

/* A constant that the file does not have, named after the node and its `role`. NULL data gives zeros. */
lamina_status lm_tflite_constant(const lm_tflite_mapping *m, const char *role, lamina_type type, lamina_shape shape,
                                 const void *data, lm_tensor **tensor);
lamina_status lm_tflite_int_constant(const lm_tflite_mapping *m, const char *role, const int64_t *values, int count,
                                     lm_tensor **tensor);

typedef struct lm_tflite_ints {
    int count;
    int64_t value[2 * LAMINA_MAX_RANK];
} lm_tflite_ints;

/* The values of an input that has to be constant; `role` names it in the reason. */
lamina_status lm_tflite_input_ints(const lm_tflite_mapping *m, int input, const char *role, lm_tflite_ints *ints);

lamina_status lm_tflite_set_int(const lm_tflite_mapping *m, const char *name, int64_t value);
/* Sets "axis" from a constant input. */
lamina_status lm_tflite_axis_input(const lm_tflite_mapping *m, int input);
lamina_status lm_tflite_channels_last(const lm_tflite_mapping *m);
/* From a code of the schema's ActivationFunctionType. */
lamina_status lm_tflite_activation(const lm_tflite_mapping *m, int code);

/* map_window.c */
lm_tflite_rule lm_map_conv, lm_map_conv_3d, lm_map_depthwise, lm_map_transposed_conv, lm_map_transposed_conv_3d,
    lm_map_pool, lm_map_fully_connected, lm_map_batch_matmul, lm_map_resize_bilinear, lm_map_resize_nearest,
    lm_map_biased_transposed_conv, lm_map_custom_pool;

/* map_shape.c */
lm_tflite_rule lm_map_reshape, lm_map_squeeze, lm_map_transpose, lm_map_concat, lm_map_pack, lm_map_split,
    lm_map_split_v, lm_map_strided_slice, lm_map_reverse, lm_map_pad, lm_map_mirror_pad, lm_map_blocks, lm_map_gather,
    lm_map_swapped, lm_map_scatter, lm_map_one_hot, lm_map_zeros_like, lm_map_select;
