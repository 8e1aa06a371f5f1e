#include "gpu/forecast.h"

#include <math.h>

/* Variances, of logarithms. */
static const double of_model = 0.25, of_knob = 0.03, of_timing = 0.03;

void lm_forecast_begin(lm_forecast *forecast, const lm_family *family) {
    *forecast = (lm_forecast){.family = family, .mean = {1}};
    for (int i = 0; i < LM_FEATURES; i++)
        forecast->covariance[i][i] = i ? of_knob : of_model;
}

lm_change lm_change_of(const lm_family *family, int from, int to, double cost_ratio) {
    lm_change change = {.count = 1, .value = {log(cost_ratio)}};
    int places[2][LM_KNOBS];
    lm_tiling_of(family, from, places[0]);
    lm_tiling_of(family, to, places[1]);
    for (int knob = 0; knob < LM_KNOBS; knob++)
        for (int side = 0; side < 2 && places[0][knob] != places[1][knob]; side++) {
            change.feature[change.count] = 1 + knob * LM_KNOB_VALUES + places[side][knob];
            change.value[change.count++] = side ? 1 : -1;
        }
    return change;
}

static double dot(const lm_change *change, const double *vector) {
    double sum = 0;
    for (int i = 0; i < change->count; i++)
        sum += change->value[i] * vector[change->feature[i]];
    return sum;
}

double lm_forecast_hope(const lm_forecast *forecast, const lm_change *change) {
    double variance = 0;
    for (int i = 0; i < change->count; i++)
        variance += change->value[i] * dot(change, forecast->covariance[change->feature[i]]);
    return exp(dot(change, forecast->mean) - sqrt(fmax(variance, 0)));
}

/* How much worse a hopeless tiling is says little about the good ones. */
void lm_forecast_learn(lm_forecast *forecast, const lm_change *change, double time_ratio) {
    enum { HOPELESS = 3 };
    double gain[LM_FEATURES];
    for (int i = 0; i < LM_FEATURES; i++)
        gain[i] = dot(change, forecast->covariance[i]);
    const double variance = of_timing + dot(change, gain);
    const double surprise = log(fmin(time_ratio, HOPELESS)) - dot(change, forecast->mean);
    for (int i = 0; i < LM_FEATURES; i++) {
        forecast->mean[i] += gain[i] * surprise / variance;
        for (int j = 0; j < LM_FEATURES; j++)
            forecast->covariance[i][j] -= gain[i] * gain[j] / variance;
    }
}
