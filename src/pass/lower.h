/* From a source graph and its input shapes to the graph that a back end plans. */
#pragma once

#include "graph/graph.h"

typedef struct lm_lowering {
    lamina_fuse fuse;
    /* The back end's answers: whether it can run an element-wise node inside a fused group, and whether it can run such
     * nodes on a node's results as they appear. */
    bool (*can_chain)(const lm_node *node);
    bool (*can_lead)(const lm_node *node);
    lamina_type byte_type; /* that it would rather have for quantised tensors, if any */
} lm_lowering;

/* `inputs` give types and shapes. In the result:
 * - constants are folded, and every shape that does not depend on data is known;
 * - quantisation is carried by tensors, and operators that only move elements never change it;
 * - an LM_OP_FUSED node has one output and element-wise parts, after a first that may be one that `can_lead`;
 * - a node with "stands_for" does once what the file does that many times;
 * - integer results do not depend on `fuse`. */
lamina_status lm_lower(const lm_graph *source, const lamina_tensor *inputs, const lm_lowering *lowering,
                       lm_arena *arena, lm_graph **lowered);

/* Whether all its shapes are known before a run. */
bool lm_node_is_static(const lm_node *node);
