/* The float model as the quantiser works on it, and the stages of that work in their order. */
#pragma once

#include "graph/op.h"
#include "graph/uses.h"
#include "quant/rules.h"
#include "quant/weighted.h"

/* real = scale * (int8 - zero) */
typedef struct lm_affine {
    float scale;
    int32_t zero;
} lm_affine;

/* What is known of a tensor, and of the node whose first output it is. */
typedef struct lm_facts {
    lamina_shape declared; /* the file's shape; the tensor has the first sample's */
    bool varies;           /* with the values of the model's inputs */
    lm_weighted *layer;
    lm_int8_form form;
    bool in_head;
    bool is_unrounded;   /* it lies between a layer and the end of its activation, and stays in float */
    float ignored_below; /* if set, values further below zero than this make no difference */
    lm_affine encoding;
} lm_facts;

typedef struct lm_network {
    lm_graph *graph; /* an edited clone of the source, which computes the same in float32 */
    lm_uses uses;
    lm_facts *facts; /* by tensor id */
    lm_weighted *layers;
    int layer_count;
    bool integer_head;
    lm_quant_rules rules;
    const lm_quant_samples *samples;
    const lamina_options *session;
} lm_network;

/* Widens float16, folds constants and normalisations, and finds the layers. Sets all but the last three members. */
lamina_status lm_network_prepare(lm_network *self, const lm_graph *source, lm_arena *arena);

/* Rescales channels between layers so that each fills its tensor's range. */
lamina_status lm_network_equalise(lm_network *network);

/* Gives every tensor that can be int8 its encoding, and settles `integer_head`. */
lamina_status lm_network_calibrate(lm_network *network);

/* Chooses the nodes that run in int8: `is_int8` is by the id of a node's first output. With `only`, that layer alone.
 */
lamina_status lm_network_assign(const lm_network *self, const lm_weighted *only, lm_arena *arena, bool **is_int8);

/* Rounds the weights of each layer in turn, fitting them to what the int8 layers before it give. */
lamina_status lm_network_fit(lm_network *network, const bool *is_int8);

/* A graph that can be run or written, in which tensors keep their ids. It points into the layers. */
lamina_status lm_network_emit(const lm_network *network, const bool *is_int8, const lm_weighted *only, lm_arena *arena,
                              lm_graph **graph);
/* Brings an emitted node up to date with its layer's scales, and with `bias`. */
void lm_emit_bias(const lm_weighted *layer, const float *bias, lm_node *node);

/* For each int8 layer, the relative error of the model's results when it alone is int8, over `count` samples. */
lamina_status lm_network_damage(const lm_network *network, const bool *is_int8, int count, double *damage);

/* ---- Shared by the stages ---- */

/* A clone of the graph with the file's own shapes. */
lamina_status lm_network_clone(const lm_network *self, lm_arena *arena, lm_graph **clone);

/* Of the node's first output; nothing is known of a node without one. */
const lm_facts *lm_facts_of(const lm_network *self, const lm_node *node);

/* Whether the node computes with input `index`, which is then int8 if the node is. Weights and sizes are not operands.
 */
bool lm_is_operand(const lm_network *self, const lm_node *node, int index);

/* Whether float arithmetic between int8 nodes is to be avoided. */
bool lm_is_integer_only(const lm_network *self);

/* Whether the node gives some of the values of input 0, and no others but zeros. */
bool lm_only_moves(const lm_network *self, const lm_node *node);

static inline bool lm_joins(const lm_node *node) {
    return node->op == LM_OP_CONCAT || node->op == LM_OP_STACK;
}

/* The encoding whose steps span `low` to `high`, and zero. */
lm_affine lm_affine_of(float low, float high, bool symmetric);

/* The inputs of one of `count` samples that are spread over all. */
lamina_status lm_network_read(const lm_network *self, int index, int count, const lamina_tensor **inputs);

void lm_network_progress(const lm_network *self, const char *stage, int done, int total);
