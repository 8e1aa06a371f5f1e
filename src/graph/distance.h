/* How far a tensor is from a reference, gathered one pair at a time. */
#pragma once

#include "graph/tensor.h"

/* Relative L2 error of real values, with the reference's RMS taken as at least 1e-3. */
typedef struct lm_distance {
    double squared_error, squared_reference;
    int64_t count;
} lm_distance;

/* The tensors have as many elements as each other. A NaN or an infinity in one alone makes the distance infinite. */
void lm_distance_add(lm_distance *self, const lm_tensor *tensor, const lm_tensor *reference);
double lm_distance_value(const lm_distance *self);
