/* Where a tensor's elements lie. Physical layout exists only here: transposes, slices, most reshapes and most
 * concatenations change a view and move nothing. */
#pragma once

#include "graph/op.h"

/* In bytes. The stride of an axis of extent 1 means nothing. */
typedef struct lm_view {
    int buffer;
    int64_t offset;
    int64_t stride[LAMINA_MAX_RANK];
} lm_view;

/* Axes from the outermost in memory to the innermost. */
typedef struct lm_order {
    int axis[LAMINA_MAX_RANK];
} lm_order;

/* The tensor's own order, except that `inner` comes last unless it is negative. */
lm_order lm_order_with_inner(const lm_tensor *tensor, int inner);
lm_order lm_order_of(const lm_tensor *tensor, const lm_view *view);
/* The innermost axis of an extent above 1, or -1. */
int lm_order_inner(const lm_tensor *tensor, const lm_order *order);

/* With no gaps, in that order. */
lm_view lm_view_packed(const lm_tensor *tensor, const lm_order *order, int buffer);
lm_view lm_view_dense(const lm_tensor *tensor, int buffer);

bool lm_view_equal(const lm_tensor *tensor, const lm_view *a, const lm_view *b);
bool lm_view_is_dense(const lm_tensor *tensor, const lm_view *view);
/* Whether neighbours along `axis` are neighbours in memory. True for a negative axis. */
bool lm_view_runs_along(const lm_tensor *tensor, const lm_view *view, int axis);

/* The same elements, in the same order, as shape `to`. False when no strides can say that. */
bool lm_view_reshape(const lamina_shape *from, const lm_view *view, const lamina_shape *to, lm_view *reshaped);
/* The view as an operand broadcast to `to`. */
lm_view lm_view_broadcast(const lamina_shape *from, const lm_view *view, const lamina_shape *to);
