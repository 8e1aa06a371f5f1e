#pragma once

#include "task/measure.h"
#include "task/report_output.h"

typedef struct lm_remote_options {
    lm_strings hosts;            /* each "[USER@]HOST"; with none, this machine is measured */
    const char *delegate;        /* a TFLite delegate on the hosts, whose own benchmark_model then measures */
    const char *benchmark_model; /* where they keep that, if in no usual place */
    lm_strings flags;            /* the other options, spelt for the program that runs there */
} lm_remote_options;

typedef struct lm_profile_options {
    lm_report_options report;
    int streams;
    lm_setting least_seconds, most_seconds, warmup_seconds; /* bounds on the time spent */
    lm_setting delay_seconds, runs_per_second;              /* pacing */
    bool total_only;                                        /* no runs with per-layer timers */
    const char *layers_file, *layers_format;                /* a second copy of the report */
    lm_remote_options remote;
} lm_profile_options;

/* Measures a model, layer by layer. */
lamina_status lm_task_profile(const lm_profile_options *options, const lm_task_io *io);

/* Writes the report, and its second copy if the options ask for one. */
lamina_status lm_profile_output(lm_report *report, const lm_profile_options *options, const lm_task_io *io);
