/* Seeded random numbers that are the same on every machine (SplitMix64). */
#pragma once

#include <stdint.h>

typedef struct lm_random {
    uint64_t state;
} lm_random;

static inline uint64_t lm_random_bits(lm_random *random) {
    uint64_t bits = random->state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

/* From `low` to `high`, both included. */
static inline int lm_random_int(lm_random *random, int low, int high) {
    return (int)(low + (int64_t)(lm_random_bits(random) % (uint64_t)((int64_t)high - low + 1)));
}

static inline float lm_random_float(lm_random *random, float low, float high) {
    return low + (high - low) * ((float)(lm_random_bits(random) >> 40) * 0x1p-24f);
}
