/* Transcendental functions of vectors, good to a few parts in ten million. */
#pragma once

#include "cpu/kernel/template/vector.h"

#define LOG2_E 1.44269504f

INLINE vfloat v_abs(vfloat x) {
    return (vfloat)((vint)x & INT32_MAX);
}

INLINE vfloat v_with_sign_of(vfloat magnitude, vfloat x) {
    return (vfloat)((vint)magnitude | ((vint)x & INT32_MIN));
}

/* The highest coefficient comes first. */
INLINE vfloat v_polynomial(vfloat x, const float *coefficient, int count) {
    vfloat sum = v_splat(coefficient[0]);
    LM_UNROLL
    for (int i = 1; i < count; i++)
        sum = v_mul_add(sum, x, v_splat(coefficient[i]));
    return sum;
}

/* The minimax polynomial for 2^x from -1/2 to 1/2. */
static const float exp2_fit[] = {0.00132647271f, 0.00967151286f, 0.0555073375f, 0.240222421f, 0.693146978f, 1};

/* 2^x + addend. The ends of the range give exactly 0 and infinity. */
INLINE vfloat v_exp2_plus(vfloat x, float addend) {
#if defined(__AVX512DQ__) && !defined(EMULATED)
    const vfloat fraction = _mm512_reduce_ps(x, _MM_FROUND_TO_NEAREST_INT); /* 0 for an infinity */
    return _mm512_scalef_ps(v_polynomial(fraction, exp2_fit, LM_COUNT(exp2_fit)), x - fraction) +
           (addend ? addend : -0.0f);
#else
    const vfloat bias = v_splat(LM_ROUNDING_BIAS + 127); /* leaves a float's exponent field in the low bits */
    x = v_clamp(x, v_splat(-127), v_splat(128));
    const vfloat rounded = x + bias;
    return v_mul_add(v_polynomial(x - (rounded - bias), exp2_fit, LM_COUNT(exp2_fit)), (vfloat)((vuint)rounded << 23),
                     v_splat(addend));
#endif
}

/* The same, a little less exactly where that is faster. */
INLINE vfloat v_quick_exp2_plus(vfloat x, float addend) {
#ifdef HAS_QUICK_EXP2
    return v_quick_exp2(x) + (addend ? addend : -0.0f);
#else
    return v_exp2_plus(x, addend);
#endif
}

INLINE vfloat v_exp(vfloat x) {
    return v_exp2_plus(x * LOG2_E, 0);
}

/* log((1 + s) / (1 - s)) for s up to 1/3 in size, with the same roundings everywhere. */
INLINE vfloat v_log_ratio(vfloat s) {
    vfloat sum = v_splat(2.0f / 15);
    LM_UNROLL
    for (int odd = 13; odd > 0; odd -= 2)
        sum = v_fma(sum, s * s, v_splat(2 / (float)odd));
    return sum * s;
}

INLINE vfloat v_log(vfloat x) {
    const vint power = (vint)((vuint)x - (vuint)v_splat(0.70710678f)) >> 23;
    const vfloat rest = (vfloat)((vuint)x - ((vuint)power << 23));
    const vfloat ordinary = v_from_int(power) * 0.693147181f + v_log_ratio((rest - 1) / (rest + 1));
    return v_select((x > 0) & (x < INFINITY), ordinary,
                    v_select(x == 0, v_splat(-INFINITY), v_select(x < 0, v_splat(NAN), x)));
}

/* For x of 0 or more. */
INLINE vfloat v_log1p(vfloat x) {
    return v_select(x < 1, v_log_ratio(x / (2 + x)), v_log(1 + x));
}

INLINE vfloat v_softplus(vfloat x) {
    const vfloat small = v_exp(-v_abs(x));
    return v_max(x, (vfloat){0}) + v_log_ratio(small / (2 + small));
}

/* exp(x) - 1 */
INLINE vfloat v_expm1(vfloat x) {
    static const float series[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1};
    return v_select(v_abs(x) < 0.25f, x * v_polynomial(x, series, LM_COUNT(series)), v_exp(x) - 1);
}

/* Ties go to even. Floats from 2^23 up are whole already. */
INLINE vfloat v_round(vfloat x) {
    return v_select(v_abs(x) < 0x1p23f, v_with_sign_of(v_abs(x) + 0x1p23f - 0x1p23f, x), x);
}

/* numerator * sigmoid(slope * x) */
INLINE vfloat v_times_sigmoid(vfloat numerator, vfloat x, float slope) {
    return numerator / v_quick_exp2_plus(x * (-LOG2_E * slope), 1);
}

/* On AVX2 a pass of its own is as fast. */
enum { ENDS_WITH_SWISH = LANES == 16 };

/* How a kernel's real results end. */
INLINE vfloat v_end_reals(bool is_swish, vfloat value, vfloat low, vfloat high) {
    return is_swish ? v_times_sigmoid(value, value, 1) : v_clamp(value, low, high);
}

INLINE vfloat v_tanh(vfloat x) {
    static const float series[] = {-17.0f / 315, 2.0f / 15, -1.0f / 3, 1};
    const vfloat large = v_times_sigmoid(v_splat(2), x, 2) - 1;
    return v_select(v_abs(x) < 0.2f, x * v_polynomial(x * x, series, LM_COUNT(series)), large);
}

/* tanh(log(1 + e)) is n / (n + 2) for n = e (e + 2), and past 20 it is 1. */
INLINE vfloat v_mish(vfloat x) {
    const vfloat e = v_exp(v_min(v_splat(20), x)), n = e * (e + 2);
    return x * (n / (n + 2));
}

/* 1 - erf(size), by formula 7.1.26 of Abramowitz and Stegun. */
INLINE vfloat v_erf_tail(vfloat size) {
    static const float fit[] = {1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f};
    const vfloat t = 1 / v_mul_add(size, v_splat(0.3275911f), v_splat(1));
    return t * v_polynomial(t, fit, LM_COUNT(fit)) * v_exp2_plus(size * size * -LOG2_E, 0);
}

INLINE vfloat v_erf(vfloat x) {
    static const float series[] = {-1.12837917f / 42, 1.12837917f / 10, -1.12837917f / 3, 1.12837917f};
    return v_select(v_abs(x) < 0.25f, x * v_polynomial(x * x, series, LM_COUNT(series)),
                    v_with_sign_of(1 - v_erf_tail(v_abs(x)), x));
}

#ifndef HAS_NORMAL_TAIL
INLINE vfloat v_normal_tail(vfloat size) {
    return 0.5f * v_erf_tail(size * 0.707106781f);
}
#endif

INLINE vfloat v_gelu(vfloat x) {
    const vfloat tail = v_normal_tail(v_abs(x));
    return x * v_select(x < 0, tail, 1 - tail);
}
