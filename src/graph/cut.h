/* A graph as two that run one after the other. */
#pragma once

#include "graph/graph.h"

/* Gives two clones of `graph`. The head has its inputs, and computes the tensors `at` and whatever else the tail needs
 * of the nodes that lead to them; those are its outputs, `at` first. The tail has the graph's outputs, and its inputs
 * are outputs or inputs of the head, by the same names. What depends on constants alone is kept wherever it is used. */
lamina_status lm_graph_cut(const lm_graph *graph, const lm_tensor *const *at, int count, lm_arena *arena,
                           lm_graph **head, lm_graph **tail);
