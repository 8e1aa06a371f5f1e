/* An operator that spans neighbouring axes, seen as a line of evenly spaced elements at each place on the others. */
#pragma once

#include "cpu/nest.h"
#include "cpu/planner.h"

typedef struct lm_span {
    int first, end; /* axes */
    int64_t length;
    lamina_shape places; /* the input's shape with 1 for the spanned axes */
} lm_span;

/* False where the spanned axes of an extent above 1 are not neighbours, or there are none. */
bool lm_span_of(const lm_node *node, lm_span *span);

/* The distance between a line's elements in a view of the input's shape; false where it is uneven. */
bool lm_span_stride(const lm_span *span, const lamina_shape *shape, const lm_view *view, int64_t *stride);

/* Writes an output of one value a line, as a view of `places`. It runs along `inner`, an axis of those, or is dense if
 * that is negative. */
lamina_status lm_span_write(lm_planner *planner, const lm_span *span, const lm_tensor *output, int inner,
                            lm_view *view);

/* The axis of `places` with the least stride in `view`, or -1. */
int lm_span_inner(const lm_span *span, const lm_view *view);
