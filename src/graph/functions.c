#include "graph/functions.h"

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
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

double lm_sinh(double x) {
    const double half = lm_exp(fabs(x) / 2); /* squared last, so that it overflows no sooner than the result */
    return copysign(-lm_expm1(-2 * fabs(x)) / 2 * half * half, x);
}

double lm_cosh(double x) {
    const double half = lm_exp(fabs(x) / 2);
    return (1 + lm_exp(-2 * fabs(x))) / 2 * half * half;
}

/* From here on 1 is nothing beside the square. */
static const double LARGE = 0x1p28;

double lm_asinh(double x) {
    const double size = fabs(x);
    return copysign(size > LARGE ? lm_log(size) + M_LN2 : lm_log1p(size + x * x / (1 + sqrt(1 + x * x))), x);
}

double lm_acosh(double x) {
    return x > LARGE ? lm_log(x) + M_LN2 : lm_log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1));
}

double lm_atanh(double x) {
    return copysign(lm_log1p(2 * fabs(x) / (1 - fabs(x))) / 2, x);
}

/* For x from 0 to 1: the angle is halved twice, which leaves a short series. */
static double atan_below_one(double x) {
    for (int halving = 0; halving < 2; halving++)
        x /= 1 + sqrt(1 + x * x);
    double sum = 0;
    for (int power = 23; power > 0; power -= 2)
        sum = 1.0 / power - sum * (x * x);
    return 4 * x * sum;
}

double lm_atan2(double y, double x) {
    const double rise = fabs(y), run = fabs(x);
    const double acute = rise == run  ? (rise ? M_PI_4 : 0)
                         : rise < run ? atan_below_one(rise / run)
                                      : M_PI_2 - atan_below_one(run / rise);
    return copysign(signbit(x) ? M_PI - acute : acute, y);
}

double lm_asin(double x) {
    return lm_atan2(x, sqrt((1 - x) * (1 + x)));
}

double lm_acos(double x) {
    return lm_atan2(sqrt((1 - x) * (1 + x)), x);
}

/* The sine of x and `quarters` quarter turns. */
static double turned_sine(double x, int quarters) {
    static const double QUARTER_TURN[] = {0x1.921fb54442d18p0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110};
    const double whole = rint(x * M_2_PI);
    for (int part = 0; part < 3 && whole; part++)
        x = fma(-whole, QUARTER_TURN[part], x);
    const int quadrant = (int)(((int64_t)whole + quarters) & 3), cosine = quadrant % 2;
    double sum = 1;
    for (int power = 19 - cosine; power > 1; power -= 2)
        sum = 1 - sum * (x * x) / (power * (power - 1));
    return (quadrant < 2 ? sum : -sum) * (cosine ? 1 : x);
}

double lm_sin(double x) {
    return fabs(x) <= 0x1p40 ? turned_sine(x, 0) : sin(x);
}

double lm_cos(double x) {
    return fabs(x) <= 0x1p40 ? turned_sine(x, 1) : cos(x);
}

static double whole_power(double x, int exponent) {
    double power = 1;
    for (int rest = abs(exponent); rest; rest >>= 1) {
        power *= rest & 1 ? x : 1;
        x *= x;
    }
    return exponent < 0 ? 1 / power : power;
}

double lm_pow(double x, double y) {
    const bool whole = y == floor(y);
    if (y == 0 || x == 1 || (x == -1 && isinf(y)))
        return 1;
    if (whole && fabs(y) <= 64)
        return whole_power(x, (int)y);
    if (x < 0 && !whole && !isinf(x))
        return NAN;
    const double size = y == 0.5 ? sqrt(fabs(x)) : lm_exp(y * lm_log(fabs(x)));
    return fabs(fmod(y, 2)) == 1 ? copysign(size, x) : size;
}
