/* The built-in networks. Their weights are seeded random numbers, so their timings are real and their predictions are
 * not; the metadata "weights" says "random". */
#pragma once

#include "graph/graph.h"

/* Whether `path` starts with "zoo:". */
bool lm_zoo_is_name(const char *path);

/* Each name in turn, such as "zoo:mobilenet_v2"; NULL past the last. */
const char *lm_zoo_name(int index);

/* An unknown name is LAMINA_ERROR_ARGUMENT, with a message that lists the known ones. */
lamina_status lm_zoo_build(lm_arena *arena, const char *path, lm_graph **graph);
