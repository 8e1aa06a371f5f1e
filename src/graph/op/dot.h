#pragma once

#include <stdint.h>

/* Sums in lanes, which the compiler makes vector code of, and which give the same result on every machine. */
static inline float lm_dot(const float *a, const float *b, int64_t count) {
    enum { LANES = 4, STRIDE = 2 * LANES };
    float even[LANES] = {0}, odd[LANES] = {0}, sum = 0;
    int64_t done = 0;
    for (; done + STRIDE <= count; done += STRIDE) {
        for (int i = 0; i < LANES; i++)
            even[i] += a[done + i] * b[done + i];
        for (int i = 0; i < LANES; i++)
            odd[i] += a[done + LANES + i] * b[done + LANES + i];
    }
    for (; done < count; done++)
        sum += a[done] * b[done];
    for (int i = 0; i < LANES; i++)
        sum += even[i] + odd[i];
    return sum;
}
