/* What Linux says about the machine while a model runs. Whatever it does not expose stays unknown. */
#pragma once

#include "report/report.h"

enum { LM_MAX_ENERGY_COUNTERS = 16 };

/* Sensors are read from /sys, or from the folder that LAMINA_SYSFS names. */
typedef struct lm_sensors {
    double start_us, start_cpu_us, sampled_us;
    double counter_uj[LM_MAX_ENERGY_COUNTERS]; /* their latest readings */
    double energy_uj, hottest_c, power_sum_w;
    int power_samples;
} lm_sensors;

void lm_sensors_start(lm_sensors *sensors);
/* Call between runs. Reads a few times a second. */
void lm_sensors_sample(lm_sensors *sensors);
/* Sets the report's load, temperature, power, memory, and energy for each of the `runs` since the start. */
void lm_sensors_stop(lm_sensors *sensors, double runs, lm_report *report);
