/* lamina run: photos, folders or .npy files in; classes, boxes or tensors out. */
#pragma once

#include "task/task.h"

typedef struct lm_run_options {
    lm_task_options common;                 /* operands: the model, then its inputs */
    const char *then;                       /* a second model that takes the first one's outputs */
    const char *save_tensors, *save_inputs; /* folders for .npy files */
    const char *save_pictures;              /* a folder for the photos with their predictions */
} lm_run_options;

lamina_status lm_task_run(const lm_run_options *options, lm_task_io *io);
