/* The passes, in the order that lm_lower runs them, and the edits that they share. */
#pragma once

#include "graph/decode.h"
#include "graph/op.h"
#include "graph/uses.h"
#include "pass/lower.h"

/* Infers and folds in one sweep, bringing each node to its plainest form on the way. */
lamina_status lm_fold(lm_graph *graph);

/* The passes below get fresh `uses`. A node that they empty of outputs or leave unread is pruned after them. */
typedef lamina_status lm_pass(lm_graph *graph, const lm_uses *uses, const lm_lowering *lowering);

lm_pass lm_absorb_readers;             /* scales, shifts, clamps and quantisation go into the node that feeds them */
lm_pass lm_settle_encodings;           /* conversions that a node cannot make itself become nodes */
lm_pass lm_sink_functions;             /* a function of one tensor goes after the slices that are taken of it */
lm_pass lm_prefer_sign;                /* 8-bit tensors take the sign that the back end multiplies */
lm_pass lm_build_tables;               /* element-wise functions of one 8-bit tensor become lookups */
lm_pass lm_hoist_functions;            /* functions of one tensor go ahead of moves, where that saves a pass over it */
lm_pass lm_refine_reshapes;            /* axes that are merged only to be transposed stay apart */
lm_pass lm_nest_concats;               /* a Concat that extends an earlier one takes its result */
lm_pass lm_rewrite_patterns;           /* several nodes that spell one operator become it */
lm_pass lm_multiply_before_upsampling; /* a 1x1 convolution meets an upsampled tensor's pixels once each */
lm_pass lm_multiply_whole_blocks;      /* a thin transposed convolution becomes a 1x1 one and DepthToSpace */
lm_pass lm_group_elementwise;          /* LM_OP_FUSED */

/* Nodes that together mean what one node did. */
typedef struct lm_expansion {
    lm_node **nodes;
    int count;
} lm_expansion;

/* Each leaves the expansion empty when it does not apply to the node. */
typedef lamina_status lm_expander(lm_graph *graph, lm_node *node, lm_expansion *expansion);
lm_expander lm_expand_quantisation; /* constant scale inputs become the tensors' own quantisation */
lm_expander lm_expand_quantised_move;
lm_expander lm_expand_batch_normalization;
lm_expander lm_expand_group_normalization;
lm_expander lm_expand_constant_if;
lm_expander lm_expand_cast_like;
lm_expander lm_expand_sequence_item;
lm_expander lm_expand_einsum;
lm_expander lm_expand_packed_product;
lm_expander lm_expand_composite;

/* Each rewrites the node if it is the last of its pattern. */
typedef lamina_status lm_pattern(lm_graph *graph, lm_node *node);
lm_pattern lm_find_gated_activation; /* Swish, HardSwish, Gelu and Mish */
lm_pattern lm_find_layer_normalization;
lm_pattern lm_find_dynamic_quantisation;
lm_pattern lm_find_padded_window;
lm_pattern lm_find_dilation;
lm_pattern lm_find_focus;

/* A twin of constant integers that carries constant scales and zero points, or NULL if they do not fit it. */
lamina_status lm_quantised_constant(lm_graph *graph, const lm_tensor *stored, const lm_tensor *scale,
                                    const lm_tensor *zero, int axis, lm_tensor **twin);

/* ---- Edits ---- */

/* A tensor with the name and shape of `like`, and the type and quantisation of `encoding`, or float32 for NULL. */
lamina_status lm_add_twin(lm_graph *graph, const lm_tensor *like, const lm_tensor *encoding, lm_tensor **twin);

/* A node with one output, named after `named`. `b` may be NULL. */
lamina_status lm_make_node(lm_graph *graph, const lm_node *named, lm_op op, lm_tensor *a, lm_tensor *b,
                           lm_tensor *output, lm_node **node);

/* Turns a node into `op` on `a` and `b`, which may be NULL, with no attributes. */
lamina_status lm_become(lm_graph *graph, lm_node *node, lm_op op, lm_tensor *a, lm_tensor *b);

/* Makes `node` produce `tensor` as output `index`. */
void lm_set_output(lm_node *node, int index, lm_tensor *tensor);

/* `to` now stands for the source nodes that `from` stood for. */
lamina_status lm_move_origin(lm_graph *graph, lm_node *from, lm_node *to);

/* `node` gets the name, attributes and origin of `other`. */
lamina_status lm_take_place_of(lm_graph *graph, lm_node *node, lm_node *other);

lamina_status lm_set_clamp(lm_graph *graph, lm_node *node, float low, float high);

/* `pads` are the beginnings and then the ends of `rank` axes. */
lamina_status lm_set_pads(lm_graph *graph, lm_node *node, const int64_t *pads, int rank);

/* Whether it is an element-wise function of one computed tensor with one scale at most, and of nothing else. */
bool lm_is_unary(const lm_node *node);
/* Whether each of its results is an element of input 0. */
bool lm_moves_first_input_only(const lm_node *node);
bool lm_is_plain_float(const lm_tensor *tensor);
/* A sum whose two operands are quantised, and which is therefore exact. */
bool lm_is_integer_sum(const lm_node *node);
/* The tensor's producer if it is an `op`, else NULL. */
lm_node *lm_made_by(const lm_tensor *tensor, lm_op op);
