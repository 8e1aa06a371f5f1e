/* Means of rows, in float or as exact integer sums, for average pools and reductions. */
#pragma once

#include "cpu/planner.h"

typedef struct lm_mean {
    float input_scale;
    lm_finish finish; /* with no scales */
} lm_mean;

enum { LM_MEAN_BLOCK = 1024, LM_MEAN_SCRATCH_BYTES = 2 * 4 * LM_MEAN_BLOCK };

/* A maximum or a sum of the tensor's stored values, with no taps yet. */
lm_pooling lm_pooling_of(const lm_tensor *tensor, bool is_maximum);

/* For adding up what `sum` gives. */
static inline lm_pooling lm_sum_of_sums(lm_pooling sum) {
    sum.op = sum.op == LM_POOL_SUM ? LM_POOL_SUM : LM_POOL_SUM_INTS;
    return sum;
}

/* False unless the node's input and output are both float32, or both 8-bit with sums of `most_taps` that fit. */
bool lm_mean_of(const lm_node *node, int64_t most_taps, lm_mean *mean);

/* Stores the sums that `sum` describes, divided by `count`. */
void lm_mean_run(const lm_mean *mean, const lm_kernels *kernels, lm_pooling sum, int64_t count, lm_rows to,
                 lm_rows from, int64_t rows, int64_t columns, char *scratch);
