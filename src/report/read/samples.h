/* For tools that record every run: gathers each layer's times, to be summed up at the end. */
#pragma once

#include "base/map.h"
#include "report/report.h"

typedef struct lm_series {
    double *times_us;
    int count;
    int layer, run;
} lm_series;

/* All zero but for the report. */
typedef struct lm_samples {
    lm_report *report;
    lm_map by_key;
    lm_series **series;
    int series_count;
    lm_series totals;
    int run; /* how many have ended */
} lm_samples;

/* Adds to the time that the layer with this key took in the current run. `*fresh` is the layer, still to be described,
 * if it is new, and otherwise NULL. */
lamina_status lm_samples_add(lm_samples *self, const char *key, double time_us, lm_layer **fresh);
lamina_status lm_samples_end_run(lm_samples *self, double total_us);

/* Sets the layers' and the report's times to the medians. */
lamina_status lm_samples_finish(lm_samples *self);
