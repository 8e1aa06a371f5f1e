#include "graph/rounding.h"

#include <string.h>

static float from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

float lm_half_to_float(uint16_t half) {
    const uint32_t exponent = half >> 10 & 0x1fU, fraction = half & 0x3ffU;
    const float magnitude = exponent == 0 ? (float)fraction * 0x1p-24f
                                          : from_bits((exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13);
    return half & 0x8000U ? -magnitude : magnitude;
}

uint16_t lm_float_to_half(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint32_t sign = bits >> 16 & 0x8000U, magnitude = bits & 0x7fffffffU;
    if (isnan(value))
        return (uint16_t)(sign | 0x7e00U);
    if (fabsf(value) >= 65520.0f)
        return (uint16_t)(sign | 0x7c00U);
    if (fabsf(value) < 0x1p-14f)
        return (uint16_t)(sign | (uint32_t)(fabsf(value) * 0x1p24f + LM_ROUNDING_BIAS - LM_ROUNDING_BIAS));
    const uint32_t to_even = 0xfffU + (magnitude >> 13 & 1U);
    return (uint16_t)(sign | (magnitude - (112U << 23) + to_even) >> 13);
}

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

uint16_t lm_float_to_bfloat(float value) {
    const uint32_t bits = bits_of(value);
    return (uint16_t)((isnan(value) ? bits | 1U << 22 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

void lm_split_float(float value, uint16_t *high, uint16_t *low) {
    const uint32_t half_step = fabsf(value) < 0x1p127f ? 0x8000 : 0; /* the largest floats must not round up */
    const uint32_t bits = isfinite(value) ? (bits_of(value) + half_step) & 0xffff0000 : 0;
    float rounded;
    memcpy(&rounded, &bits, sizeof rounded);
    *high = (uint16_t)(bits >> 16);
    *low = lm_float_to_bfloat(value - rounded);
}
