/* Integer helpers for sizes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LM_CACHE_LINE = 64 };

/* No tensor or allocation is larger, so sums and small multiples of sizes cannot overflow. */
#define LM_MAX_BYTES ((size_t)1 << 40)

static inline int64_t lm_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t lm_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t lm_clamp(int64_t value, int64_t low, int64_t high) {
    return lm_min(lm_max(value, low), high);
}

static inline int64_t lm_ceil_div(int64_t value, int64_t divisor) {
    return (value + divisor - 1) / divisor;
}

static inline int64_t lm_round_up(int64_t value, int64_t multiple) {
    return lm_ceil_div(value, multiple) * multiple;
}

static inline size_t lm_round_up_size(size_t value, size_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

/* For counts that are only reported or compared with a limit. */
static inline int64_t lm_saturating_mul(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

static inline int64_t lm_saturating_add(int64_t a, int64_t b) {
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}
