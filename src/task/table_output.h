/* How a verb whose result is one table prints it. */
#pragma once

#include "report/write/grid.h"
#include "task/task.h"

bool lm_is_table_format(const char *format);

/* Writes it as "text", "markdown" or "csv", where the options say. */
lamina_status lm_table_output(const lm_grid *grid, const char *format, const lm_task_options *options,
                              const lm_task_io *io);
