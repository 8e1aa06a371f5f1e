#include "graph/rounding.h"

/* Without branches, so that a loop of it vectorises. A subnormal is its fraction after 2^-14, less that. */
static inline float widen_half(uint32_t half) {
    const uint32_t exponent = half & 0x7c00U, is_small = -(uint32_t)(exponent == 0),
                   is_special = -(uint32_t)(exponent == 0x7c00U);
    const uint32_t bits = ((half & 0x7fffU) << 13) + (112U << 23) + (is_special & 112U << 23) + (is_small & 1U << 23);
    return copysignf(lm_from_bits(bits) - lm_from_bits(is_small & 113U << 23), lm_from_bits(half << 16));
}

float lm_half_to_float(uint16_t half) {
    return widen_half(half);
}

void lm_halves_to_floats(const uint16_t *restrict halves, float *restrict floats, int64_t count) {
    enum { LANES = 8 };
    for (; count >= LANES; count -= LANES, halves += LANES, floats += LANES)
        for (int i = 0; i < LANES; i++)
            floats[i] = widen_half(halves[i]);
    for (int i = 0; i < count; i++)
        floats[i] = widen_half(halves[i]);
}

uint16_t lm_float_to_half(float value) {
    const uint32_t bits = lm_bits_of(value), sign = bits >> 16 & 0x8000U, magnitude = bits & 0x7fffffffU;
    if (isnan(value))
        return (uint16_t)(sign | 0x7e00U);
    if (fabsf(value) >= 65520.0f)
        return (uint16_t)(sign | 0x7c00U);
    if (fabsf(value) < 0x1p-14f)
        return (uint16_t)(sign | (uint32_t)(fabsf(value) * 0x1p24f + LM_ROUNDING_BIAS - LM_ROUNDING_BIAS));
    const uint32_t to_even = 0xfffU + (magnitude >> 13 & 1U);
    return (uint16_t)(sign | (magnitude - (112U << 23) + to_even) >> 13);
}

uint16_t lm_float_to_bfloat(float value) {
    const uint32_t bits = lm_bits_of(value);
    return (uint16_t)((isnan(value) ? bits | 1U << 22 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

void lm_split_float(float value, uint16_t *high, uint16_t *low) {
    const uint32_t half_step = fabsf(value) < 0x1p127f ? 0x8000 : 0; /* the largest floats must not round up */
    const uint32_t bits = isfinite(value) ? (lm_bits_of(value) + half_step) & 0xffff0000 : 0;
    *high = (uint16_t)(bits >> 16);
    *low = lm_float_to_bfloat(value - lm_from_bits(bits));
}
