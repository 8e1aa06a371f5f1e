/* A progress bar, shown only on a terminal. */
#pragma once

#include <stdint.h>
#include <stdio.h>

typedef struct lm_progress {
    FILE *terminal; /* NULL: nothing is shown */
    const char *label;
    int64_t total;
    double start_us, drawn_us; /* `drawn_us` is 0 while no bar is on the screen */
} lm_progress;

lm_progress lm_progress_start(FILE *stream, const char *label, int64_t total);
/* Draws at most ten times a second, and nothing for work that ends at once. */
void lm_progress_update(lm_progress *progress, int64_t done);
/* Erases the bar: at the end, and before printing anything else. */
void lm_progress_clear(lm_progress *progress);
