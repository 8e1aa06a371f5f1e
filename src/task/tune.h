#pragma once

#include "task/report_output.h"

typedef struct lm_tune_options {
    lm_report_options report;
    lm_setting seconds;
} lm_tune_options;

/* Searches a model's kernel choices, remembers the winners, and reports each step before and after. */
lamina_status lm_task_tune(const lm_tune_options *options, const lm_task_io *io);
