#pragma once

#include <time.h>

/* Microseconds on a clock that never goes back. */
static inline double lm_now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec * 1e-3;
}
