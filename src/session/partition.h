/* Shares a lowered graph with static shapes between the GPU and the CPU, with as few changes of device as it can. */
#pragma once

#include "graph/graph.h"
#include "pass/lower.h"

/* Lowers for either device, so that each can take what is fused for it. */
lm_lowering lm_lowering_for_gpu(lamina_fuse fuse);

/* Its inputs and outputs are the tensors that it shares with other stages and the caller, each once. */
typedef struct lm_stage {
    lm_graph graph;
    bool is_on_gpu;
} lm_stage;

typedef struct lm_partition {
    lm_stage *stages;
    int count;
    /* By tensor id: why the node that makes it is on the CPU, or else why one that reads it is, or NULL. */
    const char **reasons;
} lm_partition;

/* In the graph's arena. */
lamina_status lm_partition_graph(const lm_graph *graph, lm_partition *partition);
