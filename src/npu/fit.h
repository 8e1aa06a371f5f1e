/* Fits a target's coefficients to networks whose times are known. */
#pragma once

#include "npu/steps.h"

/* The rows of a report and the steps of an estimate that stand for one group: its product, or all the rest. */
typedef struct lm_cell {
    double reference_us, weight;
    double us; /* by the present coefficients */
    bool is_product;
} lm_cell;

typedef struct lm_observation {
    lm_npu_network network;
    double total_us; /* NaN if only rows are known */
    double host_us;  /* NaN unless the host's share was measured apart */
    lm_cell *cells;  /* two for each operation; NULL without rows */
    int matched;     /* cells that have both a reference and an estimate */
    /* Set by the fit. */
    double fitted_us, left_out_us;
} lm_observation;

/* Takes the times from a report of the observation's network, matching rows by the names of nodes or tensors. */
lamina_status lm_observe_report(lm_observation *self, const lm_report *report);

/* Sets the target's coefficients and its errors. Each left-out error comes from fitting again without those data. */
lamina_status lm_target_fit(lm_arena *arena, lm_target *target, lm_observation *observations, int count);
