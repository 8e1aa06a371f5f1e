/* Disjoint sets of the numbers from 0. */
#pragma once

#include "base/arena.h"

static inline lamina_status lm_sets_create(lm_arena *arena, int count, int **parent) {
    LM_NEW(arena, *parent, count);
    for (int id = 0; id < count; id++)
        (*parent)[id] = id;
    return LAMINA_OK;
}

/* The id that stands for the set. */
static inline int lm_set_of(int *parent, int id) {
    while (parent[id] != id)
        id = parent[id] = parent[parent[id]];
    return id;
}

/* The id that stood for `kept`'s set stands for the union. */
static inline void lm_sets_join(int *parent, int kept, int other) {
    const int root = lm_set_of(parent, kept);
    parent[lm_set_of(parent, other)] = root;
}
