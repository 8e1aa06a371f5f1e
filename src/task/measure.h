/* Timing a started model whose inputs are filled. */
#pragma once

#include "report/report.h"
#include "task/model_inputs.h"

/* A phase goes on until it has both its runs and its time, or passes `most_us`. */
typedef struct lm_phase {
    int runs;
    double least_us, most_us;
} lm_phase;

typedef struct lm_schedule {
    lm_phase warmup, timed;
    double delay_us;  /* a pause after each run */
    double period_us; /* from the start of one run to the start of the next, in place of the pause */
    bool layers;      /* whether to time each step too */
} lm_schedule;

/* Adds the plan's layers and their times, the latency, and what the sensors saw. Runs with the per-step timers on
 * alternate with the runs that give the total, so that both meet the same machine. */
lamina_status lm_measure_latency(lm_model_inputs *model, const lm_schedule *schedule, const lm_task_io *io,
                                 lm_report *report);

/* Sets the report's frame rates from `runs` requests, `streams` of them in flight at a time. */
lamina_status lm_measure_throughput(lm_model_inputs *model, int streams, int runs, lm_report *report);

/* Times turning a decoded photo into the first input, and the latest outputs into predictions, as far as the model says
 * how. The photo is the first input's among `files`, or else a blank camera frame. */
lamina_status lm_measure_processing(lm_model_inputs *model, lm_strings files, lm_report *report);
