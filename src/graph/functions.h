/* Elementary functions made of IEEE additions, multiplications, divisions and roots alone, so that they give the same
 * bits on every machine, as lookup tables need. Infinities and NaN behave as in C. */
#pragma once

/* Each is good to about 1e-14 of its value. */
double lm_exp(double x);
double lm_expm1(double x);
double lm_log(double x);
double lm_log1p(double x);
double lm_sigmoid(double x);
double lm_tanh(double x);
double lm_erf(double x);
double lm_sinh(double x);
double lm_cosh(double x);
double lm_asinh(double x);
double lm_acosh(double x);
double lm_atanh(double x);
double lm_asin(double x);
double lm_acos(double x);
double lm_atan2(double y, double x);
/* An angle past 2^40 is left to the C library. */
double lm_sin(double x);
double lm_cos(double x);
/* Good to about 1e-13, and exact where a small whole exponent gives a result that a double holds. */
double lm_pow(double x, double y);

/* Each is within one unit in the last place. */

static inline float lm_sigmoidf(float x) {
    return (float)lm_sigmoid(x);
}

static inline float lm_tanhf(float x) {
    return (float)lm_tanh(x);
}
