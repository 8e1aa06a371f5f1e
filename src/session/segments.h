/* The part of a plan whose shapes are known beforehand, as segments that are each on one device. */
#pragma once

#include "cpu/backend.h"
#include "gpu/backend.h"

typedef struct lm_segment {
    const lm_graph *graph;
    lm_cpu_segment *cpu; /* one of the two is set */
    lm_gpu_segment *gpu;
    void **inputs, **outputs;
} lm_segment;

typedef struct lm_segments {
    const lm_graph *graph;
    lm_segment *items;
    int count;
    void **host;              /* by tensor id, for those that pass between segments; NULL without a GPU */
    lm_step_record **records; /* of them all, in order */
    int record_count;
    size_t cpu_bytes, gpu_bytes; /* of working memory */
} lm_segments;

/* In the graph's arena. Without a `gpu` there is one segment. Free them whether or not this succeeds. */
lamina_status lm_segments_plan(const lm_cpu *cpu, const lm_gpu *gpu, lm_graph *graph, lm_segments *segments);
void lm_segments_free(lm_segments *segments);

/* `memory` has the whole graph's inputs and outputs, and an arena of `cpu_bytes`. */
lamina_status lm_segments_run(const lm_segments *segments, const lm_cpu_memory *memory, bool timed);
