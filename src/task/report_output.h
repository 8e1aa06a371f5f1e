/* How every verb that makes a report prints it. */
#pragma once

#include "report/write.h"
#include "task/task.h"

/* The start of such a verb's options. */
typedef struct lm_report_options {
    lm_task_options task;
    bool wide; /* text with nothing shortened */
} lm_report_options;

/* The writer that the options name, or else text. Call it before the work, so that a wrong name costs nothing. */
lamina_status lm_report_writer(const lm_report_options *options, const lm_writer **writer);

/* The width and colour that suit where the output goes. */
lm_style lm_report_style(const lm_report_options *options, const lm_task_io *io);

/* Finishes the report and writes it where the options say. */
lamina_status lm_report_output(lm_report *report, const lm_report_options *options, const lm_task_io *io);
