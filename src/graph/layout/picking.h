/* Operators whose output picks input indices axis by axis: nearest Resize, Pad, Tile and Gather by constants. */
#pragma once

#include "graph/graph.h"

/* Output index i on an axis is input index source[axis][i], the fill for -1, or i where there is no list. */
typedef struct lm_picking {
    lamina_shape shape; /* the output's, in the input's axes */
    int64_t *source[LAMINA_MAX_RANK];
    void *fill; /* one stored value */
} lm_picking;

/* Leaves `*found` false if the node is not of this kind. */
lamina_status lm_picking_of(const lm_node *node, lm_arena *arena, lm_picking *pick, bool *found);
