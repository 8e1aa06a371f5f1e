/* The least time that a step could take, from rates measured on this machine. */
#pragma once

#include "cpu/backend.h"

enum { LM_MEMORY_LEVELS = 3 };

/* Of one thread. All zero until measured. */
typedef struct lm_rates {
    double float_macs_per_us, integer_macs_per_us;
    double bytes_per_us[LM_MEMORY_LEVELS]; /* the nearest cache first */
} lm_rates;

/* Takes some tens of milliseconds. */
lamina_status lm_rates_measure(const lm_cpu *cpu, lm_rates *rates);

/* NaN while the rates, or the step's counts, are unknown. */
double lm_floor_us(const lm_rates *rates, const lamina_plan *plan, const lamina_step *step, int64_t weight_bytes);
