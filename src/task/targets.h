/* lamina targets: lists the targets, prints one's file, or fits one. */
#pragma once

#include "task/report_output.h"

typedef struct lm_targets_options {
    /* Operands: none; a target; or "fit", a target, and pairs of a model and its report or total. */
    lm_report_options report;
    bool measured;    /* the times come from a board and include the host's share */
    const char *data; /* a few words on where they come from */
} lm_targets_options;

lamina_status lm_task_targets(const lm_targets_options *options, lm_task_io *io);
