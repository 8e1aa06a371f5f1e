/* A tensor's values in bins whose width grows with their size, so that one pass needs no range beforehand; and the
 * range that does the least harm to them. */
#pragma once

#include "base/status.h"

enum { LM_BINS_PER_OCTAVE = 32, LM_OCTAVES = 48, LM_BINS = LM_OCTAVES * LM_BINS_PER_OCTAVE };
enum { LM_POSITIVE, LM_NEGATIVE, LM_SIDES };

/* Bin 0 holds what is as good as zero. All zero has seen nothing. */
typedef struct lm_histogram {
    int64_t count[LM_SIDES][LM_BINS];
    float reach[LM_SIDES]; /* the largest magnitude */
} lm_histogram;

/* Leaves out NaNs and infinities. */
void lm_histogram_add(lm_histogram *self, const float *values, int64_t count);

/* The magnitude in the middle of a bin. */
float lm_bin_centre(int bin);

/* The squared error that quantising causes in what is computed from some tensors. All zero counts nothing. */
typedef struct lm_range_costs {
    double clipping[LM_SIDES][LM_BINS]; /* if the range ends in this bin */
    double rounding[LM_BINS];           /* of this bin's values, for each squared unit that they move */
    float reach[LM_SIDES];
} lm_range_costs;

/* `response` is what each bin's centre becomes. Errors count in proportion to its size, and clipping `caution` times.
 */
void lm_range_costs_add(lm_range_costs *self, const lm_histogram *histogram, const float *response, double caution);

void lm_least_costly_range(const lm_range_costs *self, bool symmetric, float *low, float *high);
