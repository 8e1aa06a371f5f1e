/* What a step's builder may ask of the plan being made. It gets views of what it reads and writes, then adds the step.
 */
#pragma once

#include "cpu/backend.h"
#include "cpu/step.h"
#include "graph/decode.h"
#include "graph/memory_plan.h"
#include "graph/uses.h"

/* Buffers are numbered: the graph's inputs, its outputs, then constants and parts of the arena as they are needed. */
struct lm_cpu_segment {
    const lm_cpu *cpu;
    const lm_graph *graph;
    lm_step *steps;
    lm_step_record *records;
    int step_count;
    lm_lifetime *buffers; /* of 0 bytes outside the arena */
    char **base;
    int buffer_count;
    size_t tensor_bytes, scratch_bytes; /* the arena holds the tensors, then each thread's scratch */
};

typedef struct lm_planner {
    const lm_cpu *cpu;
    const lm_kernels *kernels;
    lm_graph *graph;
    lm_arena *arena;  /* lives as long as the plan */
    lm_arena scratch; /* is reset after each node */
    lm_uses uses;
    int next_node;         /* the first that no step has taken */
    lm_view **views;       /* by tensor id */
    lm_view **rearranged;  /* a copy in another layout that an earlier reader needed */
    lm_step_record record; /* of the step being built */
    int *touched, touched_count;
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
lamina_status lm_plan_peek(lm_planner *planner, const lm_tensor *tensor, lm_view *view);
/* The step reads the tensor. If its layout does not meet `need`, a step that copies it comes first. */
lamina_status lm_plan_read(lm_planner *planner, const lm_tensor *tensor, int need, lm_view *view);
/* The step writes the tensor. The view runs along the innermost axis of `order` and may have gaps further out, since
 * the tensor may lie inside a concatenation or an output. With a NULL `order` it is dense. */
lamina_status lm_plan_write(lm_planner *planner, const lm_tensor *tensor, const lm_order *order, lm_view *view);
/* The step's own memory, which its threads share. */
lamina_status lm_plan_temporary(lm_planner *planner, size_t bytes, lm_view *view);
/* The step stands for `node`. The node that a builder is called with is taken for it. */
lamina_status lm_plan_take(lm_planner *planner, const lm_node *node);
lamina_status lm_plan_add(lm_planner *planner, lm_step step);

/* Adds a step that copies `shape` between two views, standing for whatever has been taken. */
lamina_status lm_plan_copy(lm_planner *planner, const lm_tensor *tensor, const lamina_shape *shape, const lm_view *to,
                           const lm_view *from);

/* A builder either plans the node and sets `*planned`, or leaves the plan untouched. The node's tensors are not empty.
 */
typedef lamina_status lm_step_builder(lm_planner *planner, const lm_node *node, bool *planned);

lm_step_builder lm_plan_alias, lm_plan_concat, lm_plan_elementwise, lm_plan_conv, lm_plan_pool, lm_plan_reduce,
    lm_plan_lines, lm_plan_pick, lm_plan_resize, lm_plan_matmul, lm_plan_recurrent, lm_plan_blocks, lm_plan_reference;

/* ---- For the planner's own files ---- */

lamina_status lm_plan_buffer(lm_planner *planner, size_t bytes, char *data, int *buffer);
lamina_status lm_plan_set_view(lm_planner *planner, const lm_tensor *tensor, const lm_view *view);
lamina_status lm_plan_touch(lm_planner *planner, const lm_view *view);
/* The view that the tensor has, or else gets: inside its final place if it can run along the innermost axis of `order`
 * there, and otherwise packed in that order. */
lamina_status lm_plan_place(lm_planner *planner, const lm_tensor *tensor, const lm_order *order, lm_view *view);
/* The part of a Concat's or a Stack's output, at `whole`, that holds input `index`. */
lm_view lm_joined_part(const lm_node *node, const lm_view *whole, int index);
/* Whether the node is a Concat or a Stack that only moves stored values. */
bool lm_can_join(const lm_node *node);
/* Whether the node's output is its input's bytes in the same order. */
bool lm_is_reshape(const lm_node *node);

/* How kernels see a float32 or 8-bit tensor. Plain integers have a scale of 1. */
lm_encoding lm_encoding_of(const lm_tensor *tensor);
/* The encoding and bounds of a node's output. */
lm_finish lm_finish_of(const lm_node *node);
/* Whether it is float32, or 8-bit with one scale. */
bool lm_has_kernel_encoding(const lm_tensor *tensor);

/* Runs a step that has no `run`. */
lamina_status lm_run_reference(const void *work, const lm_step_run *run, lm_arena *scratch);
