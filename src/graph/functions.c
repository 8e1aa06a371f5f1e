#include "graph/functions.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

/* ln 2 in two parts; the first has few enough bits that its product with an exponent is exact. */
static const double LN2_HIGH = 0x1.62e42feep-1, LN2_LOW = 0x1.a39ef35793c76p-33;

/* Taylor's series of e^x - 1, for |x| up to ln 2 / 2. The odd and even terms are summed side by side for speed. */
static double expm1_near_zero(double x) {
    const double s = x * x;
    const double odd = 1 + s * (1. / 6 + s * (1. / 120 + s * (1. / 5040 + s * (1. / 362880 + s * (1. / 39916800)))));
    const double even =
        1. / 2 + s * (1. / 24 + s * (1. / 720 + s * (1. / 40320 + s * (1. / 3628800 + s * (1. / 479001600)))));
    return x * odd + s * even;
}

static double power_of_two(int exponent) {
    const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

double lm_exp(double x) {
    if (!(fabs(x) < 750))
        return x < 0 ? 0 : x * INFINITY;
    const double doublings = x * M_LOG2E + 0x1.8p52 - 0x1.8p52;
    const double rest = x - doublings * LN2_HIGH - doublings * LN2_LOW;
    const int half = (int)doublings / 2; /* two factors reach the subnormals and infinity */
    return (1 + expm1_near_zero(rest)) * power_of_two(half) * power_of_two((int)doublings - half);
}

double lm_expm1(double x) {
    return fabs(x) < M_LN2 / 2 ? expm1_near_zero(x) : lm_exp(x) - 1;
}

/* ln(1 + x) as 2 atanh(x / (2 + x)), for 1 + x within a factor of sqrt 2 of 1. */
static double log1p_near_zero(double x) {
    const double ratio = x / (2 + x);
    double sum = 0;
    for (int power = 21; power > 0; power -= 2)
        sum = sum * (ratio * ratio) + 1.0 / power;
    return 2 * ratio * sum;
}

double lm_log(double x) {
    if (!(x > 0 && x < INFINITY))
        return x == 0 ? -INFINITY : x < 0 ? NAN : x;
    int exponent;
    double fraction = frexp(x, &exponent);
    if (fraction < M_SQRT1_2) {
        fraction *= 2;
        exponent--;
    }
    return exponent * M_LN2 + log1p_near_zero(fraction - 1);
}

double lm_log1p(double x) {
    return fabs(x) < 0.25 ? log1p_near_zero(x) : lm_log(1 + x);
}

double lm_sigmoid(double x) {
    return 1 / (1 + lm_exp(-x));
}

double lm_tanh(double x) {
    const double fall = lm_expm1(-2 * fabs(x));
    return copysign(fall / (2 + fall), x);
}

/* The series 2/sqrt(pi) e^(-x^2) (x + 2x^3/3 + 4x^5/15 + ...), whose terms never cancel. */
double lm_erf(double x) {
    if (fabs(x) > 5.5)
        return copysign(1, x);
    double sum = x, term = x;
    for (int odd = 3; fabs(term) > 0x1p-50 * fabs(sum); odd += 2) {
        term *= 2 * x * x / odd;
        sum += term;
    }
    return M_2_SQRTPI * lm_exp(-x * x) * sum;
}
