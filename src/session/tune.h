/* The search for the fastest answers to a back end's questions (graph/choices.h), and the memory of them. */
#pragma once

#include "session/plan.h"

/* Leaves the winners in the runtime's choices. Sets all of `result`, in `arena`, but its path. */
lamina_status lm_tune(lm_runtime *runtime, const lm_graph *graph, const lamina_tensor *inputs,
                      const lamina_tuning *tuning, lm_arena *arena, lamina_tuned *result);

/* Adds the choices remembered for this model, machine and runtime, if there are any and they are whole. */
void lm_choices_recall(lm_runtime *runtime, const lm_graph *graph);
/* `*path`, in `arena`, is the file that holds them. */
lamina_status lm_choices_remember(const lm_runtime *runtime, const lm_graph *graph, lm_arena *arena, const char **path);
