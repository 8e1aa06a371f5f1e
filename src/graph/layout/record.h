#pragma once

#include "graph/graph.h"

/* What one step stands for. */
typedef struct lm_step_record {
    const lm_node **nodes; /* lowered nodes, which may be LM_OP_FUSED; none for a change of layout */
    int node_count;
    const lm_node **views; /* nodes that cost nothing, shown with the nearest step */
    int view_count;
    const lm_tensor *result;
    const char *kernel, *precision;
    const char *transfer; /* "Upload" or "Download" where it is one, else NULL */
    const char *reason;   /* of a fall-back, or of a transfer that one needs */
    bool is_on_gpu;
    int64_t bytes_read, bytes_written, weight_bytes, live_bytes;
    double time_us;
} lm_step_record;
