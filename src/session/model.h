#pragma once

#include <stdatomic.h>

#include "cpu/weights.h"
#include "session/session.h"

struct lamina_model {
    atomic_int references; /* the caller's, and one per session */
    lm_arena arena;
    const char *path; /* for messages; NULL when it came from memory */
    const lm_graph *source;
    lamina_port *inputs, *outputs;
    lm_weight_store weights;
};
