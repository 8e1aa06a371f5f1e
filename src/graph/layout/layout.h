/* What planning is on any device: where each tensor lies, what each step stands for, and how long buffers live. */
#pragma once

#include "graph/decode.h"
#include "graph/layout/record.h"
#include "graph/layout/view.h"
#include "graph/memory_plan.h"
#include "graph/uses.h"

typedef struct lm_layout lm_layout;

/* Adds the device's step that copies `shape` between two views of `tensor`'s type. */
typedef lamina_status lm_copier(lm_layout *layout, const lm_tensor *tensor, const lamina_shape *shape,
                                const lm_view *to, const lm_view *from);

/* Buffers are numbered: the graph's inputs, its outputs, then constants and parts of the arena as they are needed. */
struct lm_layout {
    lm_graph *graph;
    lm_copier *copy;
    lm_uses uses;
    lm_view **views;      /* by tensor id */
    lm_lifetime *buffers; /* of 0 bytes outside the arena */
    char **base;          /* by buffer: a constant's data */
    int buffer_count;
    lm_step_record *records;
    int step_count;
    lm_step_record record; /* of the step being built */
    int *touched, touched_count;
};

/* Everything is allocated in the graph's arena. */
lamina_status lm_layout_begin(lm_layout *layout, lm_graph *graph, lm_copier *copy);
/* Copies each output that was not written in its place. */
lamina_status lm_layout_outputs(lm_layout *layout);

lamina_status lm_layout_buffer(lm_layout *layout, size_t bytes, char *data, int *buffer);
lamina_status lm_layout_set_view(lm_layout *layout, const lm_tensor *tensor, const lm_view *view);
/* Where the tensor is now, without reading it. */
lamina_status lm_layout_peek(lm_layout *layout, const lm_tensor *tensor, lm_view *view);
/* The view that the tensor has, or else gets: inside its final place if it can run along the innermost axis of `order`
 * there, and otherwise packed in that order. With a NULL `order` it is dense. */
lamina_status lm_layout_place(lm_layout *layout, const lm_tensor *tensor, const lm_order *order, lm_view *view);
/* For a writer that takes any layout: places the tensor in the graph's output if it ends up there, however that runs.
 */
lamina_status lm_layout_place_in_output(lm_layout *layout, const lm_tensor *tensor, const lm_order *order);

/* ---- The step being built ---- */

/* It stands for `node`. */
lamina_status lm_layout_take(lm_layout *layout, const lm_node *node);
/* It uses the view's buffer. */
lamina_status lm_layout_touch(lm_layout *layout, const lm_view *view);
/* It reads the tensor at `view`. */
lamina_status lm_layout_read(lm_layout *layout, const lm_tensor *tensor, const lm_view *view);
/* It writes the tensor, which is placed for that. */
lamina_status lm_layout_write(lm_layout *layout, const lm_tensor *tensor, const lm_order *order, lm_view *view);
/* It has memory of its own. */
lamina_status lm_layout_temporary(lm_layout *layout, size_t bytes, lm_view *view);
/* It is complete. A NULL `precision` is its result's type. */
lamina_status lm_layout_add_step(lm_layout *layout, const char *kernel, const char *precision);
/* It is a copy of `shape` between two views, and is complete. */
lamina_status lm_layout_copy(lm_layout *layout, const lm_tensor *tensor, const lamina_shape *shape, const lm_view *to,
                             const lm_view *from);
/* It is dropped, since `node` needed none; the node is shown with the step before. */
lamina_status lm_layout_note_view(lm_layout *layout, const lm_node *node);

/* ---- Moves ---- */

/* Plans a node that only moves elements, as views or copies, and sets `*planned`. Any other is left alone. */
lamina_status lm_layout_move(lm_layout *layout, const lm_node *node, bool *planned);
/* Whether it plans the node. */
bool lm_is_move(const lm_node *node);

/* The part of a Concat's or a Stack's output, at `whole`, that holds input `index`. */
lm_view lm_joined_part(const lm_node *node, const lm_view *whole, int index);
/* The tensor of which `piece` is the run along `axis` that begins at `start`, or NULL. */
lm_tensor *lm_whole_of(const lm_tensor *piece, int axis, int64_t start);
/* Whether the node is a Concat or a Stack that only moves stored values. */
bool lm_can_join(const lm_node *node);
/* Whether the node's output is its input's bytes in the same order. */
bool lm_is_reshape(const lm_node *node);
