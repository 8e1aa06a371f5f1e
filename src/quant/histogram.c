#include "quant/histogram.h"

#include <math.h>

#include "base/size.h"
#include "graph/rounding.h"

/* A bin is a float's exponent and the first bits of its fraction. The bins span 2^-24 to 2^24. */
enum { DROPPED_BITS = 18, FIRST_BIN = (127 - LM_OCTAVES / 2) * LM_BINS_PER_OCTAVE, INFINITE_BITS = 0x7f800000 };
enum { PREFIXES = 1 << (31 - DROPPED_BITS), LANES = 16 };
enum { SEARCHED_BINS = 8 * LM_BINS_PER_OCTAVE };

static int bin_of(uint32_t magnitude) {
    return (int)lm_clamp((int64_t)(magnitude >> DROPPED_BITS) - FIRST_BIN, 0, LM_BINS - 1);
}

float lm_bin_centre(int bin) {
    return bin ? lm_from_bits((uint32_t)(bin + FIRST_BIN) << DROPPED_BITS | 1U << (DROPPED_BITS - 1)) : 0;
}

static void add_one(lm_histogram *self, float value) {
    const uint32_t bits = lm_bits_of(value), magnitude = bits & INT32_MAX;
    if (magnitude >= INFINITE_BITS)
        return;
    self->count[bits >> 31][bin_of(magnitude)]++;
    self->reach[bits >> 31] = lm_from_bits((uint32_t)lm_max(magnitude, lm_bits_of(self->reach[bits >> 31])));
}

/* Tallies finite values by their leading bits, which takes no test, and only then sorts the tallies into bins. */
static void add_many(lm_histogram *self, const float *values, int64_t count) {
    uint32_t tally[2 * PREFIXES] = {0};
    float low[LANES] = {0}, high[LANES] = {0};
    for (const float *next = values; next < values + count; next += LANES) {
        for (int i = 0; i < LANES; i++) {
            low[i] = next[i] < low[i] ? next[i] : low[i];
            high[i] = next[i] > high[i] ? next[i] : high[i];
        }
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++)
            tally[lm_bits_of(next[i]) >> DROPPED_BITS]++;
    }
    bool finite = true;
    for (int i = 0; i < LANES; i++)
        finite &= isfinite(high[i]) && isfinite(low[i]);
    for (int64_t i = 0; i < count && !finite; i++)
        add_one(self, values[i]);
    for (int i = 0; i < LANES && finite; i++) {
        self->reach[LM_NEGATIVE] = fmaxf(self->reach[LM_NEGATIVE], fabsf(low[i]));
        self->reach[LM_POSITIVE] = fmaxf(self->reach[LM_POSITIVE], high[i]);
    }
    for (int side = 0; side < LM_SIDES && finite; side++)
        for (uint32_t prefix = 0; prefix < INFINITE_BITS >> DROPPED_BITS; prefix++)
            self->count[side][bin_of(prefix << DROPPED_BITS)] += tally[side * PREFIXES + prefix];
}

void lm_histogram_add(lm_histogram *self, const float *values, int64_t count) {
    while (count >= 4 * PREFIXES) {
        const int64_t taken = lm_min(count, INT32_MAX) / LANES * LANES;
        add_many(self, values, taken);
        values += taken;
        count -= taken;
    }
    for (int64_t i = 0; i < count; i++)
        add_one(self, values[i]);
}

/* Over bins that lie far enough apart for float32 to show it. */
static double slope_at(const float *response, int bin) {
    const int below = (int)lm_max(bin - 1, 0), above = (int)lm_min(bin + 1, LM_BINS - 1);
    const double slope = ((double)response[above] - response[below]) / (lm_bin_centre(above) - lm_bin_centre(below));
    return isfinite(slope) ? slope : 0;
}

void lm_range_costs_add(lm_range_costs *self, const lm_histogram *histogram, const float *response, double caution) {
    double energy = 0;
    for (int side = 0; side < LM_SIDES; side++) {
        self->reach[side] = fmaxf(self->reach[side], histogram->reach[side]);
        for (int bin = 0; bin < LM_BINS; bin++)
            if (histogram->count[side][bin] && isfinite(response[side * LM_BINS + bin]))
                energy += (double)histogram->count[side][bin] * pow(response[side * LM_BINS + bin], 2);
    }
    for (int side = 0; side < LM_SIDES && energy > 0; side++, response += LM_BINS) {
        double beyond = 0, sum = 0, squares = 0; /* of the values past the bin */
        for (int bin = LM_BINS - 1; bin >= 0; bin--) {
            const double value = response[bin], share = (double)histogram->count[side][bin] / energy;
            if (beyond > 0)
                self->clipping[side][bin] += caution * (squares - 2 * value * sum + value * value * beyond);
            if (share == 0 || !isfinite(value))
                continue;
            self->rounding[bin] += share * pow(slope_at(response, bin), 2);
            beyond += share;
            sum += share * value;
            squares += share * value * value;
        }
    }
}

/* The ends that are tried, from the whole reach inwards, and last of all zero. */
static int candidate(const lm_range_costs *self, int side, int index, float *end) {
    const int bin = index < SEARCHED_BINS ? (int)lm_max(bin_of(lm_bits_of(self->reach[side])) - index, 0) : 0;
    *end = index ? lm_bin_centre(bin) : self->reach[side];
    return bin;
}

void lm_least_costly_range(const lm_range_costs *self, bool symmetric, float *low, float *high) {
    /* Rounding moves a value by step / sqrt(12) on average, unless it is nearer than that to zero. */
    double moved[LM_BINS + 1] = {0}, larger[LM_BINS + 1] = {0}, best = INFINITY;
    for (int bin = 0; bin < LM_BINS; bin++) {
        moved[bin + 1] = moved[bin] + self->rounding[bin] * pow(lm_bin_centre(bin), 2);
        larger[LM_BINS - 1 - bin] = larger[LM_BINS - bin] + self->rounding[LM_BINS - 1 - bin];
    }
    *low = -self->reach[LM_NEGATIVE];
    *high = self->reach[LM_POSITIVE];
    for (int up = 0; up <= SEARCHED_BINS; up++)
        for (int down = 0; down <= SEARCHED_BINS; down++) {
            float top, bottom;
            const double clipping = self->clipping[LM_POSITIVE][candidate(self, LM_POSITIVE, up, &top)] +
                                    self->clipping[LM_NEGATIVE][candidate(self, LM_NEGATIVE, down, &bottom)];
            const float error = (symmetric ? 2 * fmaxf(top, bottom) : top + bottom) / (UINT8_MAX * sqrtf(12));
            const int bin = (int)lm_max(bin_of(lm_bits_of(error)), 1);
            const double cost = clipping + moved[bin] + (double)error * error * larger[bin];
            if (cost < best && error > 0) {
                best = cost;
                *low = -bottom;
                *high = top;
            }
        }
}
