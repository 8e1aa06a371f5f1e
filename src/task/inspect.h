#pragma once

#include "task/report_output.h"

/* Describes a model and its plan without running it. One that cannot run is described node by node, and then fails. */
lamina_status lm_task_inspect(const lm_report_options *options, const lm_task_io *io);
