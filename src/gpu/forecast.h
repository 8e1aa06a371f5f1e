/* What the timings so far say of a tiling that has not been tried. It is a Bayesian linear regression of the logarithm
 * of its time, relative to its layer's untuned time, on that of its modelled cost and on each knob's value. One serves
 * all the layers of a family, so what the cost model has wrong about a device is learnt once. */
#pragma once

#include "gpu/tiling.h"

enum { LM_FEATURES = 1 + LM_KNOBS * LM_KNOB_VALUES };

typedef struct lm_forecast {
    const lm_family *family;
    double mean[LM_FEATURES], covariance[LM_FEATURES][LM_FEATURES];
} lm_forecast;

/* The features of a change of tiling that are not zero. */
typedef struct lm_change {
    int count, feature[1 + 2 * LM_KNOBS];
    double value[1 + 2 * LM_KNOBS];
} lm_change;

/* It starts by trusting the cost model. */
void lm_forecast_begin(lm_forecast *forecast, const lm_family *family);
lm_change lm_change_of(const lm_family *family, int from, int to, double cost_ratio);
/* A ratio of times that the change may well reach: one deviation better than expected. */
double lm_forecast_hope(const lm_forecast *forecast, const lm_change *change);
void lm_forecast_learn(lm_forecast *forecast, const lm_change *change, double time_ratio);
