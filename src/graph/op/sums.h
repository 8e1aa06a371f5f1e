/* The arithmetic of LM_OP_SUMS, for convolutions and matrix products alike. Operands become floats: real values, or
 * stored values less their zero points. Products are summed in double precision, which for the latter is exact. */
#pragma once

#include "graph/op/family.h"

typedef enum lm_sums_kind { LM_SUMS_REAL, LM_SUMS_INTEGER, LM_SUMS_HYBRID } lm_sums_kind;

/* `channel_axis` is the axis of input 1 that may have a scale per index. */
lm_sums_kind lm_sums_kind_of(const lm_node *node, int channel_axis);

typedef struct lm_sums {
    lm_sums_kind kind;
    const lm_tensor *bias;
    lm_tensor *output;
    const float *input, *weights; /* in the tensors' own order */
    const lm_quant *weight_quant;
    bool by_item; /* of a hybrid node's range */
    float input_scale;
    float low, high;
    int32_t stored_low, stored_high;
} lm_sums;

/* `depth` is the most products in a sum. */
lamina_status lm_sums_begin(const lm_node *node, lm_sums_kind kind, int64_t depth, lm_arena *arena, lm_sums *sums);

/* Starts on a batch item or a row, given a copy of its operands, which a hybrid node quantises in place. */
void lm_sums_begin_item(lm_sums *sums, float *operands, int64_t count);

/* Adds a channel's bias to its sum, and stores the result as output element `index`. */
void lm_sums_store(const lm_sums *sums, int64_t index, int64_t channel, double sum);

/* totals += operand * weights. Blocks of four let the compiler use vectors. */
static inline void lm_sums_add(double *restrict totals, double operand, const float *restrict weights, int64_t count) {
    int64_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int lane = 0; lane < 4; lane++)
            totals[i + lane] += operand * weights[i + lane];
    for (; i < count; i++)
        totals[i] += operand * weights[i];
}

/* With an addition per output element if the node has a bias. */
lm_cost lm_sums_cost(const lm_node *node, int64_t macs);

/* Whether an average of input 0 is an exact sum with one rounding. */
bool lm_mean_is_integer(const lm_node *node);
/* For such a node: stores the mean of `count` values as output element `index`, given their sum less zero points. */
void lm_store_integer_mean(const lm_node *node, int64_t index, double sum, int64_t count);
