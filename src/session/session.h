/* What the tools need of the engine beyond the public API. */
#pragma once

#include "graph/graph.h"

const lm_graph *lm_model_source(const lamina_model *model);

/* A model of a graph that the caller keeps alive, and unchanged, until the model and its sessions are freed. */
lamina_status lm_model_wrap(const lm_graph *graph, lamina_model **model);
