/* Places buffers in one arena so that those alive together do not overlap. */
#pragma once

#include "base/arena.h"

typedef struct lm_lifetime {
    size_t bytes;
    int first, last; /* steps, both included; `first` is -1 for a buffer that is never used */
    size_t offset;   /* the result, aligned to a cache line */
} lm_lifetime;

/* Sets each offset and the arena's size. `live_bytes`, unless NULL, receives the bytes in use during each step. */
lamina_status lm_plan_memory(lm_arena *scratch, lm_lifetime *buffers, int count, int step_count, size_t *arena_bytes,
                             int64_t *live_bytes);
