/* Writes the nodes of an expansion. After a failure every call does nothing, as with lm_builder. */
#pragma once

#include "pass/passes.h"

typedef struct lm_node_writer {
    lm_graph *graph;
    lm_node *source;
    lm_expansion *expansion;
    lamina_status status;
} lm_node_writer;

/* The float32 result of `op`, which is shaped when the expansion is visited. `b` may be NULL. */
lm_tensor *lm_write(lm_node_writer *out, lm_op op, lm_tensor *a, lm_tensor *b);
/* Sets an attribute of the node that made `result`, and gives that back. */
lm_tensor *lm_write_ints(lm_node_writer *out, lm_tensor *result, const char *name, lamina_shape list);
/* Appends a constant input to the node that made `result`, and gives that back. */
lm_tensor *lm_write_input(lm_node_writer *out, lm_tensor *result, lamina_shape list);
lm_tensor *lm_write_scalar(lm_node_writer *out, float value);

/* `op` with a constant list as its second input. */
static inline lm_tensor *lm_write_list(lm_node_writer *out, lm_op op, lm_tensor *a, lamina_shape list) {
    return lm_write_input(out, lm_write(out, op, a, NULL), list);
}

/* The source node becomes the last of the expansion. Gives the first failure. */
lamina_status lm_write_last(lm_node_writer *out, lm_op op, lm_tensor *a, lm_tensor *b);
