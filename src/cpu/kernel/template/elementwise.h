#pragma once

#include "cpu/kernel/template/functions.h"

INLINE vfloat apply_unary(lm_unary op, float alpha, float beta, vfloat x) {
    const vfloat zero = {0}, one = v_splat(1);
    switch (op) {
    case LM_UNARY_ABS: return v_abs(x);
    case LM_UNARY_CLAMP: return v_clamp(x, v_splat(alpha), v_splat(beta));
    case LM_UNARY_CUBE: return x * x * x;
    case LM_UNARY_ELU: return beta * v_select(x > 0, x, alpha * v_expm1(x));
    case LM_UNARY_ERF: return v_erf(x);
    case LM_UNARY_EXP: return v_exp(x);
    case LM_UNARY_FLOOR: return v_select(v_round(x) > x, v_round(x) - 1, v_round(x));
    case LM_UNARY_GELU: return v_gelu(x);
    case LM_UNARY_GELU_TANH: return v_times_sigmoid(x, v_mul_add(x * x, x * 0.044715f, x), 1.59576912f);
    case LM_UNARY_HARD_SIGMOID: return v_clamp(x * alpha + beta, zero, one);
    case LM_UNARY_HARD_SWISH: return x * v_clamp(x * (1.0f / 6) + 0.5f, zero, one);
    case LM_UNARY_LEAKY_RELU: return v_select(x < 0, x * alpha, x);
    case LM_UNARY_LOG: return v_log(x);
    case LM_UNARY_MISH: return v_mish(x);
    case LM_UNARY_NEG: return -x;
    case LM_UNARY_RECIPROCAL: return 1 / x;
    case LM_UNARY_ROUND: return v_round(x);
    case LM_UNARY_RSQRT: return 1 / v_sqrt(x);
    case LM_UNARY_SIGMOID: return v_times_sigmoid(one, x, 1);
    case LM_UNARY_SOFTPLUS: return v_softplus(x);
    case LM_UNARY_SQRT: return v_sqrt(x);
    case LM_UNARY_SQUARE: return x * x;
    case LM_UNARY_SWISH: return v_times_sigmoid(x, x, alpha);
    case LM_UNARY_TANH: return v_tanh(x);
    }
    return x;
}

/* A ragged end is covered twice, since partial vectors are slow to load. It is read before it can be overwritten. */
INLINE void unary_loop(lm_unary op, float alpha, float beta, float *to, const float *from, int64_t count) {
    const int64_t end = lm_max(count - LANES, 0);
    const vfloat last = count < LANES ? v_load_part(from, 4 * count) : v_load(from + end);
    _Pragma("GCC unroll 2") for (int64_t i = 0; i < end; i += LANES)
        v_store(to + i, apply_unary(op, alpha, beta, v_load(from + i)));
    const vfloat result = apply_unary(op, alpha, beta, last);
    if (count < LANES)
        v_store_part(to, result, 4 * count);
    else
        v_store(to + end, result);
}

static void unary(lm_unary op, float alpha, float beta, lm_rows to, lm_rows from, int64_t rows, int64_t columns) {
#define UNARY(name) \
    case name: \
        for (; rows > 0; rows--, to.data += to.stride, from.data += from.stride) \
            unary_loop(name, alpha, beta, (float *)to.data, (const float *)from.data, columns); \
        break
    switch (op) {
        UNARY(LM_UNARY_ABS);
        UNARY(LM_UNARY_CLAMP);
        UNARY(LM_UNARY_CUBE);
        UNARY(LM_UNARY_ELU);
        UNARY(LM_UNARY_ERF);
        UNARY(LM_UNARY_EXP);
        UNARY(LM_UNARY_FLOOR);
        UNARY(LM_UNARY_GELU);
        UNARY(LM_UNARY_GELU_TANH);
        UNARY(LM_UNARY_HARD_SIGMOID);
        UNARY(LM_UNARY_HARD_SWISH);
        UNARY(LM_UNARY_LEAKY_RELU);
        UNARY(LM_UNARY_LOG);
        UNARY(LM_UNARY_MISH);
        UNARY(LM_UNARY_NEG);
        UNARY(LM_UNARY_RECIPROCAL);
        UNARY(LM_UNARY_ROUND);
        UNARY(LM_UNARY_RSQRT);
        UNARY(LM_UNARY_SIGMOID);
        UNARY(LM_UNARY_SOFTPLUS);
        UNARY(LM_UNARY_SQRT);
        UNARY(LM_UNARY_SQUARE);
        UNARY(LM_UNARY_SWISH);
        UNARY(LM_UNARY_TANH);
    }
#undef UNARY
}

INLINE vfloat apply_binary(lm_binary op, vfloat a, vfloat b) {
    switch (op) {
    case LM_BINARY_ADD: return a + b;
    case LM_BINARY_DIV: return a / b;
    case LM_BINARY_EQUAL: return v_from_int(-(a == b));
    case LM_BINARY_LESS: return v_from_int(-(a < b));
    case LM_BINARY_LESS_OR_EQUAL: return v_from_int(-(a <= b));
    case LM_BINARY_KEPT_IF: return v_select(b != 0, a, v_splat(-0.0f));
    case LM_BINARY_KEPT_UNLESS: return v_select(b != 0, v_splat(-0.0f), a);
    case LM_BINARY_MAX: return v_select(v_is_nan(a), a, v_max(a, b));
    case LM_BINARY_MIN: return v_select(v_is_nan(a), a, v_min(a, b));
    case LM_BINARY_MUL: return a * b;
    case LM_BINARY_PRELU: return v_select(a < 0, a * b, a);
    case LM_BINARY_SQUARED_DIFFERENCE: return (a - b) * (a - b);
    case LM_BINARY_SUB: return a - b;
    }
    return a;
}

/* Its end is covered as unary_loop's is. A `step` is 4, or 0 along a scalar's vector. */
INLINE void binary_loop(lm_binary op, char *to, const char *a, int64_t a_step, const char *b, int64_t b_step,
                        int64_t count) {
    if (count < LANES) {
        v_store_part(to, apply_binary(op, v_load_part(a, 4 * count), v_load_part(b, 4 * count)), 4 * count);
        return;
    }
    const int64_t end = count - LANES;
    const vfloat last = apply_binary(op, v_load(a + end * a_step), v_load(b + end * b_step));
    for (int64_t i = 0; i < end; i += LANES)
        v_store(to + 4 * i, apply_binary(op, v_load(a + i * a_step), v_load(b + i * b_step)));
    v_store(to + 4 * end, last);
}

static void binary(lm_binary op, lm_rows to, lm_floats a, lm_floats b, int64_t rows, int64_t columns) {
    const vfloat scalars[] = {v_broadcast(a.rows.data), v_broadcast(b.rows.data)};
    const char *left = a.is_scalar ? (const char *)&scalars[0] : a.rows.data;
    const char *right = b.is_scalar ? (const char *)&scalars[1] : b.rows.data;
#define BINARY(name) \
    case name: \
        for (; rows > 0; rows--, to.data += to.stride, left += a.rows.stride, right += b.rows.stride) \
            binary_loop(name, to.data, left, a.is_scalar ? 0 : 4, right, b.is_scalar ? 0 : 4, columns); \
        break
    switch (op) {
        BINARY(LM_BINARY_ADD);
        BINARY(LM_BINARY_DIV);
        BINARY(LM_BINARY_EQUAL);
        BINARY(LM_BINARY_LESS);
        BINARY(LM_BINARY_LESS_OR_EQUAL);
        BINARY(LM_BINARY_KEPT_IF);
        BINARY(LM_BINARY_KEPT_UNLESS);
        BINARY(LM_BINARY_MAX);
        BINARY(LM_BINARY_MIN);
        BINARY(LM_BINARY_MUL);
        BINARY(LM_BINARY_PRELU);
        BINARY(LM_BINARY_SQUARED_DIFFERENCE);
        BINARY(LM_BINARY_SUB);
    }
#undef BINARY
}
