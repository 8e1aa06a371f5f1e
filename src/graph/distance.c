#include "graph/distance.h"

#include <math.h>

enum { CHUNK = 1024, LANES = 8 };

/* Up to CHUNK real values from `first` on; float32 ones are read where they lie. */
static const float *reals_of(const lm_tensor *tensor, int64_t first, int64_t count, float *buffer) {
    if (tensor->type == LAMINA_FLOAT32)
        return (const float *)tensor->data + first;
    for (int64_t i = 0; i < count; i++)
        buffer[i] = lm_tensor_real(tensor, first + i);
    return buffer;
}

/* A whole chunk, in float lanes that vectorise. False, with nothing added, if a sum is not finite. */
static bool add_quickly(lm_distance *self, const float *got, const float *wanted) {
    float errors[LANES] = {0}, references[LANES] = {0};
    for (int first = 0; first < CHUNK; first += LANES)
#pragma GCC unroll 8
        for (int lane = 0; lane < LANES; lane++) {
            const float error = got[first + lane] - wanted[first + lane];
            errors[lane] += error * error;
            references[lane] += wanted[first + lane] * wanted[first + lane];
        }
    double squared_error = 0, squared_reference = 0;
    for (int lane = 0; lane < LANES; lane++) {
        squared_error += errors[lane];
        squared_reference += references[lane];
    }
    if (!isfinite(squared_error + squared_reference))
        return false;
    self->squared_error += squared_error;
    self->squared_reference += squared_reference;
    return true;
}

static void add_carefully(lm_distance *self, const float *got, const float *wanted, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const double error = (double)got[i] - wanted[i];
        if (isfinite(error)) {
            self->squared_error += error * error;
            self->squared_reference += (double)wanted[i] * wanted[i];
        } else if (got[i] != wanted[i] && !(isnan(got[i]) && isnan(wanted[i]))) {
            self->squared_error = INFINITY;
        }
    }
}

void lm_distance_add(lm_distance *self, const lm_tensor *tensor, const lm_tensor *reference) {
    const int64_t total = lm_tensor_count(reference);
    for (int64_t first = 0; first < total; first += CHUNK) {
        float buffers[2][CHUNK];
        const int64_t count = lm_min(total - first, CHUNK);
        const float *got = reals_of(tensor, first, count, buffers[0]),
                    *wanted = reals_of(reference, first, count, buffers[1]);
        if (count < CHUNK || !add_quickly(self, got, wanted))
            add_carefully(self, got, wanted, count);
    }
    self->count += total;
}

double lm_distance_value(const lm_distance *self) {
    return sqrt(self->squared_error / fmax(self->squared_reference, 1e-6 * (double)self->count));
}
