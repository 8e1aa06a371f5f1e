/* lamina cut: a model as a head and a tail, each a file of its own. */
#pragma once

#include "task/task.h"

typedef struct lm_cut_options {
    lm_task_options common; /* operand: the model; `output` is the head's file */
    lm_strings outputs;     /* names of tensors or of nodes, with commas between */
    const char *target;     /* in place of `outputs`: cut where this target says */
    const char *tail;       /* NULL: the head's file with ".tail" before its extension */
} lm_cut_options;

lamina_status lm_task_cut(const lm_cut_options *options, lm_task_io *io);
