/* lamina eval: accuracy on labelled photos, and agreement with another model. */
#pragma once

#include "task/task.h"

typedef struct lm_eval_options {
    lm_task_options common;  /* operand: the model */
    const char *data;        /* a folder of photos */
    const char *annotations; /* COCO JSON for them */
    const char *then;        /* a second model that takes the first one's outputs */
    const char *against;     /* a model to compare with; labels are then not needed */
    lm_setting tolerance;    /* the relative error at which two layers part */
} lm_eval_options;

lamina_status lm_task_eval(const lm_eval_options *options, lm_task_io *io);
