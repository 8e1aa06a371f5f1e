/* Who reads each tensor, as of the moment it was found. */
#pragma once

#include "graph/graph.h"

typedef struct lm_uses {
    int *first;       /* by tensor id, into `reader`; one more entry ends the last tensor's */
    lm_node **reader; /* in execution order, once per input that names the tensor */
    bool *is_output;
} lm_uses;

lamina_status lm_uses_find(const lm_graph *graph, lm_arena *arena, lm_uses *uses);

/* Given marks by tensor id, also marks whatever is computed from the values, not just the shapes, of those tensors. */
void lm_mark_dependents(const lm_graph *graph, bool *marks);
/* What depends on the values of the graph's inputs. */
lamina_status lm_find_varying(const lm_graph *graph, lm_arena *arena, bool **varies);

static inline int lm_reader_count(const lm_uses *uses, const lm_tensor *tensor) {
    return uses->first[tensor->id + 1] - uses->first[tensor->id];
}

static inline lm_node *lm_reader(const lm_uses *uses, const lm_tensor *tensor, int index) {
    return uses->reader[uses->first[tensor->id] + index];
}

/* The node that has the only use of `tensor`, or NULL. Being a graph output counts as a use. */
static inline lm_node *lm_sole_reader(const lm_uses *uses, const lm_tensor *tensor) {
    return lm_reader_count(uses, tensor) == 1 && !uses->is_output[tensor->id] ? lm_reader(uses, tensor, 0) : NULL;
}
