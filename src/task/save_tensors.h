/* Tensors as .npy files, under names that a model cannot steer. */
#pragma once

#include "base/map.h"
#include "graph/tensor.h"
#include "task/task.h"

/* A copy of `name`, with a number if `taken` has it. It joins `taken`. */
lamina_status lm_unique_file_name(lm_arena *arena, lm_map *taken, const char *name, const char **unique);

/* Writes each tensor's stored values to `folder`, or to `subfolder` in it, making them as needed. Replaces none of
 * `protected_files`. */
lamina_status lm_save_tensors(lm_arena *scratch, const char *folder, const char *subfolder, const lm_tensor *tensors,
                              int count, lm_strings protected_files);
