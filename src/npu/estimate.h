/* A planned network as a report, and what to change about it. */
#pragma once

#include "npu/steps.h"

/* Adds a layer for each step, in order, with the totals, the calibration and how the file was taken. */
lamina_status lm_report_add_network(lm_report *report, const lm_npu_network *network);

/* Adds findings to such a report. Each saving comes from estimating the network again with the fix supposed. */
lamina_status lm_report_advise(lm_report *report, const lm_npu_network *network);

/* The time of the network with a change supposed. Resets `scratch`. */
lamina_status lm_npu_suppose(const lm_npu_network *network, lm_supposition supposed, lm_arena *scratch,
                             lm_npu_time *time);

/* A change that saves less than this share of the time is not worth making. */
#define LM_LEAST_GAIN 0.02

/* The end of a network, left to the host. */
typedef struct lm_tail {
    const bool *nodes; /* by index; NULL if no cut helps */
    const lm_tensor **boundary;
    int boundary_count;
    lm_npu_time time; /* of the head and the tail together */
} lm_tail;

/* The fastest cut that either saves time or takes fall-backs out of the head. */
lamina_status lm_find_tail(const lm_npu_network *network, lm_arena *scratch, lm_tail *tail);
