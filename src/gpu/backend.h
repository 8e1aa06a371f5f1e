/* The GPU back end: generates a kernel for each lowered node of a run with static shapes, and replays them. */
#pragma once

#include "gpu/device.h"
#include "graph/choices.h"
#include "graph/layout/record.h"

/* What a session's plans have in common. */
typedef struct lm_gpu {
    lm_device *device;
    bool uses_halves; /* for weights, and for tensors that stay on the device */
    lm_choices *choices;
} lm_gpu;

/* Why a lowered node cannot run here, or NULL if it can. */
const char *lm_gpu_refusal(const lm_node *node);

/* The answers that lm_lowering asks for. */
bool lm_gpu_can_chain(const lm_node *node);
bool lm_gpu_can_lead(const lm_node *node);

/* What the segments of one plan know of a tensor that passes between them. */
typedef struct lm_gpu_link {
    lm_device_memory memory; /* set by the first that has it on the device */
    bool is_for_host;        /* the segment that makes it must download it */
} lm_gpu_link;

typedef struct lm_gpu_segment lm_gpu_segment;

/* Plans `graph`, of which no node is refused, in its arena. `links` go by tensor id. Even on failure, leaves NULL or a
 * segment to free. */
lamina_status lm_gpu_plan(const lm_gpu *gpu, lm_graph *graph, lm_gpu_link *links, lm_gpu_segment **segment);
void lm_gpu_segment_free(lm_gpu_segment *segment);

size_t lm_gpu_arena_bytes(const lm_gpu_segment *segment);
/* Uploads, kernels, then downloads. */
lm_step_record *lm_gpu_records(const lm_gpu_segment *segment, int *count);

/* `inputs` and `outputs` are dense, on the host, in the graph's order. With `timed`, sets each record's time. */
lamina_status lm_gpu_run(lm_gpu_segment *segment, void *const *inputs, void *const *outputs, bool timed);

typedef struct lm_gpu_search {
    double end_us; /* on the clock of lm_now_us */
    void (*progress)(void *context);
    void *context;
    int tried, wrong; /* tilings: those that were timed, and those thrown out for their results */
    bool is_complete;
} lm_gpu_search;

/* Searches the tilings of segments that were planned while the choices were searching, and sets those choices. */
lamina_status lm_gpu_tune(lm_gpu_segment *const *segments, int count, lm_gpu_search *search);
