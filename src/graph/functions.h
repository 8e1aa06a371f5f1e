/* Elementary functions made of IEEE additions, multiplications and divisions alone, so that they give the same bits on
 * every machine, as lookup tables need. Infinities and NaN behave as in C. */
#pragma once

/* Each is good to about 1e-14 of its value. */
double lm_exp(double x);
double lm_expm1(double x);
double lm_log(double x);
double lm_log1p(double x);
double lm_sigmoid(double x);
double lm_tanh(double x);
double lm_erf(double x);

/* Each is within one unit in the last place. */
static inline float lm_expf(float x) {
    return (float)lm_exp(x);
}

static inline float lm_sigmoidf(float x) {
    return (float)lm_sigmoid(x);
}

static inline float lm_tanhf(float x) {
    return (float)lm_tanh(x);
}

static inline float lm_erff(float x) {
    return (float)lm_erf(x);
}
