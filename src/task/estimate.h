/* lamina estimate: a model's predicted time on one NPU, or on all of them. */
#pragma once

#include "npu/steps.h"
#include "task/model_inputs.h"
#include "task/report_output.h"

typedef struct lm_estimate_options {
    lm_report_options report; /* operand: the model */
    const char *target;       /* a name, a file or "all" */
    bool require_npu;
} lm_estimate_options;

lamina_status lm_task_estimate(const lm_estimate_options *options, lm_task_io *io);

/* Plans an open model on a target, in the model's arena. Notes any free dimension that it has to choose. */
lamina_status lm_model_inputs_plan(lm_model_inputs *model, const lm_target *target, const lm_task_io *io,
                                   lm_npu_network *network);
