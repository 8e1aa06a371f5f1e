/* Checks and times one tiling of one step, on data of its own. */
#pragma once

#include "gpu/segment.h"

/* All zero but the device and `elements` is a bench that is not set up. */
typedef struct lm_bench {
    lm_device *device;
    int64_t elements; /* that any operand reaches */
    lm_device_memory floats, halves, output;
    void *host;
} lm_bench;

lamina_status lm_bench_open(lm_bench *bench, lm_arena *arena);
void lm_bench_close(lm_bench *bench);

/* Points the launch of a segment's step at random inputs and a spare output. Constants stay. */
lamina_status lm_bench_launch(const lm_bench *bench, const lm_gpu_segment *segment, int step, lm_arena *arena,
                              lm_launch *launch);

/* Runs it once. `result` holds the whole of its output's buffer, until the next run. */
lamina_status lm_bench_run(lm_bench *bench, const lm_gpu_step *step, const lm_launch *launch, lm_tensor *result);
/* Whether they differ by no more than the order of their sums explains, and leave the same elements alone. */
bool lm_results_agree(const lm_tensor *result, const lm_tensor *expected);

/* The least of a few timings, in a row as a plan has them. It stops early on one far slower than `rival_us`. */
lamina_status lm_bench_time(const lm_bench *bench, const lm_launch *launch, double rival_us, double *time_us);
