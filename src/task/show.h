/* The verbs that read reports. */
#pragma once

#include "task/report_output.h"

typedef struct lm_show_options {
    lm_report_options report;
    const char *model;      /* whose nodes give the layers shapes and counts */
    lm_setting clock_mhz;   /* turns cycles into times */
    const char *fail_above; /* for compare: the percentage, such as "5%", by which the second may be slower */
} lm_show_options;

lamina_status lm_task_show(const lm_show_options *options, lm_task_io *io);

/* Compares two reports, or the first two series of one. */
lamina_status lm_task_compare(const lm_show_options *options, lm_task_io *io);
