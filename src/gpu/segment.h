/* A planned segment, as the planner, the runner and the tuner see it. */
#pragma once

#include "base/map.h"
#include "gpu/backend.h"
#include "gpu/tiling.h"
#include "graph/layout/layout.h"

/* In elements of its buffer. */
typedef struct lm_operand {
    const char *name;
    int buffer;
    lamina_type stored; /* float32, float16 or int32 */
    int64_t at, end;    /* element 0, and past the last that it reaches */
} lm_operand;

/* One kernel. Layers with equal text are equal in all but their data. */
typedef struct lm_gpu_step {
    const lm_family *family;
    lm_problem problem;
    const char *text;     /* see kernel/common.cl */
    lm_operand *operands; /* the output is last */
    int operand_count;
    uint64_t choice; /* its key among the choices, or 0 */
    int tiling;
} lm_gpu_step;

typedef struct lm_transfer {
    int port; /* among the graph's inputs, or its outputs */
    lm_device_memory memory;
} lm_transfer;

struct lm_gpu_segment {
    const lm_gpu *gpu;
    lm_layout layout;
    lm_gpu_step *steps; /* one for each of the layout's records */
    lm_launch *launches;
    lm_sequence *sequence;
    double *times_us;
    lm_transfer *uploads, *downloads;
    int upload_count, download_count;
    lm_step_record *records;
    size_t arena_bytes;
    lm_device_memory *owned;
    lm_program **programs;
    int owned_count, program_count;
};

/* Gives the planned steps memory and programs, and records them. */
lamina_status lm_gpu_prepare(lm_gpu_segment *segment, lm_gpu_link *links, lm_arena *scratch);

/* Builds the step's program for the number of a tiling that suits it, and sets the launch's program and size. */
lamina_status lm_gpu_build(lm_device *device, const lm_gpu_step *step, int number, lm_program *program,
                           lm_launch *launch);
