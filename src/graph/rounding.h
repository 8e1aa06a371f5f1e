/* Every rounding rule, defined once. The fast kernels match these bit for bit. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t lm_bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float lm_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Adding this to a float under 2^22 rounds it to an integer, ties to even, and leaves that in the low bits. */
#define LM_ROUNDING_BIAS 0x1.8p23f

/* A NaN gives `low`. */
static inline float lm_clampf(float value, float low, float high) {
    value = value > low ? value : low;
    return value < high ? value : high;
}

/* An exact integer sum to a stored value, with one rounding. */
static inline int32_t lm_requantize(float sum, float scale, int32_t zero, int32_t low, int32_t high) {
    const float biased = fmaf(sum, scale, LM_ROUNDING_BIAS + (float)zero);
    const float clamped = lm_clampf(biased, LM_ROUNDING_BIAS + (float)low, LM_ROUNDING_BIAS + (float)high);
    return (int32_t)(clamped - LM_ROUNDING_BIAS);
}

/* The scale that lm_requantize takes for a sum of input times weight. */
static inline float lm_sum_scale(float input_scale, float weight_scale, float output_scale) {
    return input_scale * weight_scale / output_scale;
}

/* A real value to a stored one of up to 16 bits. */
static inline int32_t lm_quantize(float real, float scale, int32_t zero, int32_t low, int32_t high) {
    const float steps = lm_clampf(real / scale, (float)(low - zero), (float)(high - zero));
    return (int32_t)(steps + LM_ROUNDING_BIAS - LM_ROUNDING_BIAS) + zero;
}

static inline float lm_dequantize(int64_t stored, float scale, int32_t zero) {
    return (float)(stored - zero) * scale;
}

/* The uint8 scale and zero point for values from `low` to `high`, as found while a model runs. */
static inline void lm_dynamic_range(float low, float high, float *scale, int32_t *zero) {
    low = low < 0 ? low : 0;
    high = high > 0 ? high : 0;
    *scale = (high - low) / 255 > 0 ? (high - low) / 255 : 1;
    *zero = lm_quantize(-low, *scale, 0, 0, 255);
}

/* Two bfloat16 whose sum is `value` to 16 bits. An infinity or NaN lies in the low part alone, so that of the products
 * high x high, high x low and low x high just one meets it. */
void lm_split_float(float value, uint16_t *high, uint16_t *low);
uint16_t lm_float_to_bfloat(float value);

float lm_half_to_float(uint16_t half);
void lm_halves_to_floats(const uint16_t *restrict halves, float *restrict floats, int64_t count);
uint16_t lm_float_to_half(float value);
