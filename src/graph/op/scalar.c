#include "graph/op/scalar.h"

#include "graph/functions.h"
#include "graph/op/family.h"

static const struct {
    lm_op op;
    float alpha, beta;
    const char *beta_name;
} defaults[] = {
    {LM_OP_CELU, .alpha = 1},
    {LM_OP_ELU, .alpha = 1},
    {LM_OP_HARD_SIGMOID, 0.2f, 0.5f, "beta"},
    {LM_OP_LEAKY_RELU, .alpha = 0.01f},
    {LM_OP_SELU, 1.67326319f, 1.05070102f, "gamma"},
    {LM_OP_SWISH, .alpha = 1},
    {LM_OP_THRESHOLDED_RELU, .alpha = 1},
};

lamina_status lm_formula_of(const lm_node *node, lm_formula *formula) {
    *formula = (lm_formula){.op = node->op, .is_unsigned = node->input[0]->type == LAMINA_UINT64};
    for (int i = 0; i < LM_COUNT(defaults); i++) {
        if (defaults[i].op == node->op) {
            formula->alpha = lm_attr_float(node, "alpha", defaults[i].alpha);
            formula->beta = defaults[i].beta_name ? lm_attr_float(node, defaults[i].beta_name, defaults[i].beta) : 0;
        }
    }
    if (node->op == LM_OP_GELU) {
        int approximate;
        LM_TRY(lm_choice_of(node, "approximate", (const char *const[]){"none", "tanh", NULL}, &approximate));
        formula->alpha = approximate;
    } else if (node->op == LM_OP_IS_INF) {
        formula->alpha = lm_attr_int(node, "detect_negative", 1) != 0;
        formula->beta = lm_attr_int(node, "detect_positive", 1) != 0;
    } else if (node->op == LM_OP_SHRINK) {
        formula->alpha = lm_attr_float(node, "bias", 0);
        formula->beta = lm_attr_float(node, "lambd", 0.5f);
    } else if (node->op == LM_OP_BIT_SHIFT) {
        int left;
        LM_TRY(lm_choice_of(node, "direction", (const char *const[]){"RIGHT", "LEFT", NULL}, &left));
        formula->alpha = left;
    } else if (node->op == LM_OP_MOD && !lm_attr_int(node, "fmod", 0)) {
        formula->op = LM_OP_FLOOR_MOD;
    }
    return LAMINA_OK;
}

static double unit_clamp(double x) {
    return x < 0 ? 0 : x > 1 ? 1 : x;
}

static double softplus(double x) {
    return (x > 0 ? x : 0) + lm_log1p(lm_exp(-fabs(x)));
}

static double gelu(double x, bool approximate) {
    const double step =
        approximate ? lm_tanh(M_2_SQRTPI * M_SQRT1_2 * (x + 0.044715 * x * x * x)) : lm_erf(x * M_SQRT1_2);
    return 0.5 * x * (1 + step);
}

static double floor_mod(double x, double y) {
    const double rest = fmod(x, y);
    if (rest == 0)
        return copysign(0, y);
    return (rest < 0) != (y < 0) ? rest + y : rest;
}

static inline double on_reals(lm_op op, double x, double y, double alpha, double beta) {
    switch (op) {
    case LM_OP_ABS: return fabs(x);
    case LM_OP_ACOS: return lm_acos(x);
    case LM_OP_ACOSH: return lm_acosh(x);
    case LM_OP_ASIN: return lm_asin(x);
    case LM_OP_ASINH: return lm_asinh(x);
    case LM_OP_ATAN: return lm_atan2(x, 1);
    case LM_OP_ATANH: return lm_atanh(x);
    case LM_OP_CEIL: return ceil(x);
    case LM_OP_CELU: return x > 0 ? x : alpha * lm_expm1(x / alpha);
    case LM_OP_COS: return lm_cos(x);
    case LM_OP_COSH: return lm_cosh(x);
    case LM_OP_ELU: return x > 0 ? x : alpha * lm_expm1(x);
    case LM_OP_ERF: return lm_erf(x);
    case LM_OP_EXP: return lm_exp(x);
    case LM_OP_EXPM1: return lm_expm1(x);
    case LM_OP_FLOOR: return floor(x);
    case LM_OP_GELU: return gelu(x, alpha != 0);
    case LM_OP_HARD_SIGMOID: return unit_clamp(alpha * x + beta);
    case LM_OP_HARD_SWISH: return x * unit_clamp(x / 6 + 0.5);
    case LM_OP_IS_INF: return x == -INFINITY ? alpha : x == INFINITY ? beta : 0;
    case LM_OP_IS_NAN: return isnan(x) != 0;
    case LM_OP_LEAKY_RELU: return x < 0 ? alpha * x : x;
    case LM_OP_LOG: return lm_log(x);
    case LM_OP_LOG1P: return lm_log1p(x);
    case LM_OP_MISH: return x * lm_tanh(softplus(x));
    case LM_OP_NEG: return -x;
    case LM_OP_RECIPROCAL: return 1 / x;
    case LM_OP_RELU: return x < 0 ? 0 : x;
    case LM_OP_ROUND: return rint(x);
    case LM_OP_RSQRT: return 1 / sqrt(x);
    case LM_OP_SELU: return beta * (x > 0 ? x : alpha * lm_expm1(x));
    case LM_OP_SHRINK: return x < -beta ? x + alpha : x > beta ? x - alpha : 0;
    case LM_OP_SIGMOID: return lm_sigmoid(x);
    case LM_OP_SIGN: return x > 0 ? 1 : x < 0 ? -1 : x;
    case LM_OP_SIN: return lm_sin(x);
    case LM_OP_SINH: return lm_sinh(x);
    case LM_OP_SOFTPLUS: return softplus(x);
    case LM_OP_SOFTSIGN: return x / (1 + fabs(x));
    case LM_OP_SQRT: return sqrt(x);
    case LM_OP_SQUARE: return x * x;
    case LM_OP_SWISH: return x * lm_sigmoid(alpha * x);
    case LM_OP_TAN: return lm_sin(x) / lm_cos(x);
    case LM_OP_TANH: return lm_tanh(x);
    case LM_OP_THRESHOLDED_RELU: return x > alpha ? x : 0;

    case LM_OP_ADD: return x + y;
    case LM_OP_ATAN2: return lm_atan2(x, y);
    case LM_OP_DIV: return x / y;
    case LM_OP_EQUAL: return x == y;
    case LM_OP_NOT_EQUAL: return x != y;
    case LM_OP_FLOOR_DIV: return floor(x / y);
    case LM_OP_FLOOR_MOD: return floor_mod(x, y);
    case LM_OP_GREATER: return x > y;
    case LM_OP_GREATER_OR_EQUAL: return x >= y;
    case LM_OP_LESS: return x < y;
    case LM_OP_LESS_OR_EQUAL: return x <= y;
    case LM_OP_MAX: return x < y || isnan(y) ? y : x;
    case LM_OP_MIN: return x > y || isnan(y) ? y : x;
    case LM_OP_MOD: return fmod(x, y);
    case LM_OP_MUL: return x * y;
    case LM_OP_POW: return y == 2 ? x * x : lm_pow(x, y);
    case LM_OP_PRELU: return x < 0 ? x * y : x;
    case LM_OP_SQUARED_DIFFERENCE: return (x - y) * (x - y);
    case LM_OP_SUB: return x - y;
    default: return x;
    }
}

void lm_formula_on_reals(const lm_formula *formula, double *x, const double *y, int count) {
    const lm_formula f = *formula;
    for (int i = 0; i < count; i++)
        x[i] = on_reals(f.op, x[i], y[i], f.alpha, f.beta);
}

/* Integers are held unsigned, where wrapping is defined. */
static bool is_less(uint64_t x, uint64_t y, bool is_unsigned) {
    return is_unsigned ? x < y : (int64_t)x < (int64_t)y;
}

static uint64_t quotient(uint64_t x, uint64_t y, bool is_unsigned) {
    if (y == 0)
        return 0;
    if (is_unsigned)
        return x / y;
    return (int64_t)y == -1 ? 0 - x : (uint64_t)((int64_t)x / (int64_t)y);
}

static uint64_t floor_quotient(uint64_t x, uint64_t y, bool is_unsigned) {
    const uint64_t toward_zero = quotient(x, y, is_unsigned);
    return toward_zero - (y && toward_zero * y != x && is_less(x ^ y, 0, is_unsigned));
}

static uint64_t power(uint64_t base, uint64_t exponent, bool is_unsigned) {
    uint64_t result = 1;
    if (is_less(exponent, 0, is_unsigned) && base != 1 && (int64_t)base != -1)
        return 0;
    for (; exponent; exponent >>= 1, base *= base)
        result *= exponent & 1 ? base : 1;
    return result;
}

/* A count that is negative or too large shifts every bit out. */
static uint64_t shifted(uint64_t x, uint64_t count, bool left, bool negative) {
    if (left)
        return count < 64 ? x << count : 0;
    const uint64_t fill = negative ? UINT64_MAX : 0;
    return count < 64 ? ((x ^ fill) >> count) ^ fill : fill;
}

static uint64_t on_integers(const lm_formula *formula, uint64_t x, uint64_t y) {
    const bool is_unsigned = formula->is_unsigned;
    const bool negative = is_less(x, 0, is_unsigned), less = is_less(x, y, is_unsigned);
    switch (formula->op) {
    case LM_OP_ABS: return negative ? 0 - x : x;
    case LM_OP_BITWISE_NOT: return ~x;
    case LM_OP_NEG: return 0 - x;
    case LM_OP_NOT: return !x;
    case LM_OP_RELU: return negative ? 0 : x;
    case LM_OP_SIGN: return negative ? UINT64_MAX : x != 0;
    case LM_OP_SQUARE: return x * x;

    case LM_OP_ADD: return x + y;
    case LM_OP_AND: return x && y;
    case LM_OP_BIT_SHIFT: return shifted(x, y, formula->alpha != 0, negative);
    case LM_OP_BITWISE_AND: return x & y;
    case LM_OP_BITWISE_OR: return x | y;
    case LM_OP_BITWISE_XOR: return x ^ y;
    case LM_OP_DIV: return quotient(x, y, is_unsigned);
    case LM_OP_EQUAL: return x == y;
    case LM_OP_NOT_EQUAL: return x != y;
    case LM_OP_FLOOR_DIV: return floor_quotient(x, y, is_unsigned);
    case LM_OP_FLOOR_MOD: return y ? x - floor_quotient(x, y, is_unsigned) * y : 0;
    case LM_OP_GREATER: return !less && x != y;
    case LM_OP_GREATER_OR_EQUAL: return !less;
    case LM_OP_LESS: return less;
    case LM_OP_LESS_OR_EQUAL: return less || x == y;
    case LM_OP_MAX: return less ? y : x;
    case LM_OP_MIN: return less ? x : y;
    case LM_OP_MOD: return y ? x - quotient(x, y, is_unsigned) * y : 0;
    case LM_OP_MUL: return x * y;
    case LM_OP_OR: return x || y;
    case LM_OP_POW: return power(x, y, is_unsigned);
    case LM_OP_PRELU: return negative ? x * y : x;
    case LM_OP_SQUARED_DIFFERENCE: return (x - y) * (x - y);
    case LM_OP_SUB: return x - y;
    case LM_OP_XOR: return x != y;
    default: return x;
    }
}

void lm_formula_on_integers(const lm_formula *formula, int64_t *x, const int64_t *y, int count) {
    for (int i = 0; i < count; i++)
        x[i] = (int64_t)on_integers(formula, (uint64_t)x[i], (uint64_t)y[i]);
}
