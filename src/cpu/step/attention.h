/* The nodes that spell attention, which is found from its last product. */
#pragma once

#include "cpu/planner.h"

enum { LM_MAX_ATTENTION_NODES = 12 };

typedef struct lm_attention {
    const lm_node *nodes[LM_MAX_ATTENTION_NODES]; /* all but the last product, last first; only it sees their results */
    int node_count;
    const lm_node *product; /* of the queries and the keys */
    const lm_tensor *queries, *keys, *biases[LM_MAX_SCORE_BIASES];
    const lamina_shape *biased_shapes[LM_MAX_SCORE_BIASES]; /* of the scores as each bias meets them */
    int bias_count;
    float scale; /* positive */
} lm_attention;

bool lm_find_attention(const lm_planner *planner, const lm_node *last, lm_attention *found);
