/* What a step's builder may ask of the plan being made. It gets views of what it reads and writes, then adds the step.
 */
#pragma once

#include "cpu/backend.h"
#include "cpu/step.h"
#include "graph/layout/layout.h"

struct lm_cpu_segment {
    const lm_cpu *cpu;
    lm_layout layout;
    lm_step *steps;                     /* one for each of the layout's records */
    size_t tensor_bytes, scratch_bytes; /* the arena holds the tensors, then each thread's scratch */
};

typedef struct lm_planner {
    lm_layout layout; /* first, so that lm_plan_copy can find the rest */
    const lm_cpu *cpu;
    const lm_kernels *kernels;
    lm_graph *graph;
    lm_arena *arena;      /* lives as long as the plan */
    lm_arena scratch;     /* is reset after each node */
    int next_node;        /* the first that no step has taken */
    lm_view **rearranged; /* a copy in another layout that an earlier reader needed */
    bool *is_deferred;    /* by the id of a node's output: the step of a later node will take it */
    lm_cpu_segment *segment;
} lm_planner;

/* Which of `count` variants of the node's step to build in the matter of `topic`: 0, unless `lamina tune` found another
 * faster. A node may have several topics, which are tuned in turn. */
static inline int lm_plan_variant(const lm_planner *planner, const lm_node *node, const char *topic, int count) {
    return lm_choose(planner->cpu->choices, node, topic, count);
}

/* A need is one of these, or an axis that must run along memory. */
enum { LM_ANY_LAYOUT = -1, LM_DENSE = -2 };

/* Where the tensor is now, without reading it. */
static inline lamina_status lm_plan_peek(lm_planner *planner, const lm_tensor *tensor, lm_view *view) {
    return lm_layout_peek(&planner->layout, tensor, view);
}

/* The step reads the tensor. If its layout does not meet `need`, a step that copies it comes first. */
lamina_status lm_plan_read(lm_planner *planner, const lm_tensor *tensor, int need, lm_view *view);
/* The step writes the tensor. The view runs along the innermost axis of `order` and may have gaps further out, since
 * the tensor may lie inside a concatenation or an output. With a NULL `order` it is dense. */
static inline lamina_status lm_plan_write(lm_planner *planner, const lm_tensor *tensor, const lm_order *order,
                                          lm_view *view) {
    return lm_layout_write(&planner->layout, tensor, order, view);
}

/* Completes the step. The node that a builder is called with has been taken for it. */
lamina_status lm_plan_add(lm_planner *planner, lm_step step);

lm_copier lm_plan_copy;

/* A builder either plans the node and sets `*planned`, or leaves the plan untouched. The node's tensors are not empty.
 */
typedef lamina_status lm_step_builder(lm_planner *planner, const lm_node *node, bool *planned);

/* Before anything is planned, these defer the earlier nodes that the step of `node` will take. */
void lm_defer_joined_parts(lm_planner *planner, const lm_node *node);
void lm_defer_attention(lm_planner *planner, const lm_node *node);

lm_step_builder lm_plan_joined, lm_plan_elementwise, lm_plan_conv, lm_plan_pool, lm_plan_reduce, lm_plan_lines,
    lm_plan_pick, lm_plan_resize, lm_plan_attention, lm_plan_matmul, lm_plan_recurrent, lm_plan_reference;

/* ---- For the planner's own files ---- */

extern const lm_encoding lm_reals;
/* How kernels see a float32 or 8-bit tensor. Plain integers have a scale of 1. */
lm_encoding lm_encoding_of(const lm_tensor *tensor);
/* The encoding and bounds of a node's output. */
lm_finish lm_finish_of(const lm_node *node);
/* Whether it is float32, or 8-bit with one scale. */
bool lm_has_kernel_encoding(const lm_tensor *tensor);

/* Runs a step that has no `run`. */
lamina_status lm_run_reference(const void *work, const lm_step_run *run, lm_arena *scratch);
