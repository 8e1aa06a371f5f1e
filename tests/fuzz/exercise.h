/* Takes any model through planning and one run, on inputs made up for it. */
#pragma once

#include "base/file.h"

/* Plans, and runs unless the plan has more than `max_ops` operations. `digest` receives a hash of the outputs. */
lamina_status exercise_inputs(lamina_model *model, const lamina_options *options, const lamina_tensor *inputs,
                              int64_t max_ops, uint64_t *digest);

/* Loads the model, writes it back into memory, and does the same. */
lamina_status exercise_model(lm_bytes content, const lamina_options *options, int64_t max_ops, uint64_t *digest);
