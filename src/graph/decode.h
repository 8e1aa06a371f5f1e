/* Operators' attributes and constant inputs, decoded and checked once for their references, the passes and the back
 * ends. Each function takes a node whose input shapes are known. */
#pragma once

#include "graph/graph.h"

enum { LM_MAX_SPATIAL = 3 };

/* A convolution, transposed convolution or pool. Spatial arrays hold `rank` entries. */
typedef struct lm_window {
    int rank;
    int channel_axis, first_spatial_axis; /* of the input and the output */
    int64_t batch, in_channels, out_channels, groups;
    int64_t in[LM_MAX_SPATIAL], out[LM_MAX_SPATIAL], kernel[LM_MAX_SPATIAL];
    int64_t stride[LM_MAX_SPATIAL], dilation[LM_MAX_SPATIAL];
    int64_t pad_begin[LM_MAX_SPATIAL], pad_end[LM_MAX_SPATIAL]; /* with auto_pad resolved */
    /* Element strides in the weights: per group, per output and input channel within a group, and per kernel axis. */
    int64_t weight_group, weight_out, weight_in, weight_kernel[LM_MAX_SPATIAL];
} lm_window;

lamina_status lm_window_of(const lm_node *node, lm_window *window);
/* The axis of a convolution's weights along which the output channel changes. */
int lm_weight_output_axis(const lm_node *node);

/* Values of "hybrid": the input's range is found for each batch item or matrix row, or once for all of it. */
typedef enum lm_hybrid { LM_HYBRID_BY_ITEM = 1, LM_HYBRID_WHOLE } lm_hybrid;

/* Whether it is a Cast that keeps the stored values, and at most gives them another scale. */
static inline bool lm_is_alias(const lm_node *node) {
    return node->op == LM_OP_CAST && node->input[0]->type == node->output[0]->type;
}

bool lm_has_clamp(const lm_node *node);
/* The bounds of "clamp_min" and "clamp_max"; infinite where absent. */
void lm_clamp_of(const lm_node *node, float *low, float *high);
/* The same as stored values of the quantised first output, within its type's range. */
void lm_stored_clamp_of(const lm_node *node, int32_t *low, int32_t *high);

/* A bias element in units of `sum_scale`. An int32 bias at that scale, or with no scale, is taken as it stands. */
int64_t lm_integer_bias(const lm_tensor *bias, int64_t channel, float sum_scale);

/* The ordinary operator that a QLinear, ConvInteger or MatMulInteger node amounts to, on copies of its tensors that
 * carry the scales and zero points. One whose value is not known yet is taken as 1 or 0. */
lamina_status lm_inner_node_of(const lm_node *node, lm_arena *arena, lm_node *inner);

/* Gives `weights` the float32 values, output by input, of a PackedMatMul whose weights have data. */
lamina_status lm_unpack_weights(const lm_node *node, lm_arena *arena, lm_tensor *weights);

/* The Split or Unstack, with its outputs omitted, that gives the items of a SplitToSequence whose sizes have data. */
lamina_status lm_sequence_split_of(const lm_node *node, lm_arena *arena, lm_node *split);

/* An Einsum that reorders one tensor's axes, or is one batched product of two. */
typedef struct lm_einsum_form {
    int64_t operand_order[2][LAMINA_MAX_RANK]; /* to batch, rows, depth; and to batch, depth, columns */
    int64_t batch, rows, depth, columns;
    lamina_shape product;                  /* its axes in the order batch, rows, columns */
    int64_t result_order[LAMINA_MAX_RANK]; /* of the product's axes, or of the one tensor's */
} lm_einsum_form;

/* Of an inferred node. False for any other equation. */
bool lm_einsum_form_of(const lm_node *node, lm_einsum_form *form);

/* A possibly negative axis, as an index below `rank`. */
lamina_status lm_resolve_axis(int64_t axis, int rank, int *resolved);

/* Output axis i is input axis perm[i]. */
lamina_status lm_transpose_of(const lm_node *node, int perm[LAMINA_MAX_RANK]);

/* DepthToSpace and SpaceToDepth are a transpose between reshapes: of the input as shape `split`, by `perm`. */
lamina_status lm_blocks_of(const lm_node *node, lamina_shape *split, int perm[LAMINA_MAX_RANK]);

/* The axes that a reduction, a global pool, a softmax or an ArgMax spans, one bit each. */
lamina_status lm_reduced_axes(const lm_node *node, unsigned *axes);

typedef enum lm_pad_mode { LM_PAD_CONSTANT, LM_PAD_REFLECT, LM_PAD_SYMMETRIC, LM_PAD_EDGE, LM_PAD_WRAP } lm_pad_mode;

/* A negative amount crops. The fill is input 2, or else a real zero. */
typedef struct lm_pad {
    lm_pad_mode mode;
    int64_t begin[LAMINA_MAX_RANK], end[LAMINA_MAX_RANK];
} lm_pad;

lamina_status lm_pad_of(const lm_node *node, lm_pad *pad);
/* Of an inferred node: the input index of each output index on the padded axes, or -1 for the fill, put in `stored`. */
lamina_status lm_pad_sources(const lm_node *node, lm_arena *arena, int64_t *source[LAMINA_MAX_RANK], void *stored);

/* Resizing along one axis: output i is the sum over t of weight[i * taps + t] times input index[i * taps + t]. The
 * reference applies the axes from the last to the first, summing in float32 in tap order. Nearest has one tap of 1. */
typedef struct lm_resize_axis {
    int taps;
    int64_t *index;
    float *weight;
} lm_resize_axis;

/* Of an inferred node. Unsupported where some output is not such a sum, as with an extrapolation value. */
lamina_status lm_resize_axis_of(const lm_node *node, int axis, lm_arena *arena, lm_resize_axis *resize);
