/* Edits that leave a clone fit to be written in its own format, which the engine's passes need not. */
#pragma once

#include "graph/graph.h"

/* Computes in float32 what was float16. Inputs and outputs keep their types. */
lamina_status lm_widen_halves(lm_graph *graph);

/* Evaluates what depends on constants alone, unless that would make the file much larger. */
lamina_status lm_fold_constants(lm_graph *graph);

/* Drops copies, and products with scalars that come to 1. Shapes are known. */
lamina_status lm_drop_identities(lm_graph *graph);

/* Appends a conversion, named after its result. */
lamina_status lm_add_conversion(lm_graph *graph, lm_tensor *from, lm_tensor *to);

/* A float32 tensor with the shape of `like`, and its name followed by `suffix`. */
lamina_status lm_add_variant(lm_graph *graph, const lm_tensor *like, const char *suffix, lm_tensor **variant);
