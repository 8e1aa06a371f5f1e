/* A step: one piece of work that all of a team's threads enter together. */
#pragma once

#include "base/team.h"
#include "cpu/kernel/kernels.h"
#include "graph/layout/view.h"

/* One thread's part in a run. */
typedef struct lm_step_run {
    const lm_kernels *kernels;
    char *const *base;     /* by buffer */
    char *scratch;         /* this thread's own, aligned to a cache line */
    size_t scratch_stride; /* to the next thread's */
    int thread, threads;
    lm_team *team;
} lm_step_run;

static inline char *lm_view_data(const lm_step_run *run, const lm_view *view) {
    return run->base[view->buffer] + view->offset;
}

/* An odd number of cache lines, so that things this far apart spread over the cache's sets. */
static inline int64_t lm_spread(int64_t bytes) {
    return lm_round_up(bytes, LM_CACHE_LINE) | LM_CACHE_LINE;
}

typedef struct lm_range {
    int64_t first, end;
} lm_range;

/* This thread's share of `count` items, in whole `unit`s but for the last. */
static inline lm_range lm_share(const lm_step_run *run, int64_t count, int64_t unit) {
    const int64_t units = lm_ceil_div(count, unit);
    return (lm_range){lm_min(count, units * run->thread / run->threads * unit),
                      lm_min(count, units * (run->thread + 1) / run->threads * unit)};
}

typedef struct lm_step {
    /* Does this thread's share. NULL: the node's reference runs, on one thread. */
    void (*run)(const void *work, const lm_step_run *run);
    const void *work;
    size_t scratch_bytes; /* per thread */
    int64_t cycles;       /* a rough cost on one thread; a cheap step is not shared out */
    const char *kernel;
    const char *precision; /* NULL: the output's type */
} lm_step;
