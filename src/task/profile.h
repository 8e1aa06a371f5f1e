#pragma once

#include "task/measure.h"
#include "task/report_output.h"

typedef struct lm_profile_options {
    lm_report_options report;
    int streams;
    lm_setting least_seconds, most_seconds, warmup_seconds; /* bounds on the time spent */
    lm_setting delay_seconds, runs_per_second;              /* pacing */
    bool total_only;                                        /* no runs with per-layer timers */
    const char *layers_file, *layers_format;                /* a second copy of the report */
} lm_profile_options;

/* Measures a model, layer by layer. */
lamina_status lm_task_profile(const lm_profile_options *options, const lm_task_io *io);
