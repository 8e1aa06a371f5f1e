/* With x the float model's input and y the int8 model's, a channel's weights w become the v that minimises
 * E (w.x - v.y)^2 + ridge |v - w|^2. They are then rounded one by one, each rounding error being passed on to the
 * weights whose inputs resemble its own, and the bias takes what is left of the mean. Features are treated in blocks.
 */
#include "quant/rounding.h"

#include <math.h>

#include "graph/rounding.h"
#include "quant/linear.h"

enum { WIDEST_BLOCK = 288, FEWEST_PLACES_TO_REFIT = 8192 };

typedef struct rounder {
    lm_weighted *layer;
    const lm_patches *patches;
    float input_scale;
    int64_t depth;
    int width;
    float *targets;                              /* v, by channel and feature */
    float *importance, *seen_mean, *missed_mean; /* by group and feature */
    float *factors; /* of each block's covariance, which starts at `width` times the index of its first feature */
    float *seen, *missed, *cross, *vector;
} rounder;

int lm_block_width(const lm_weighted *layer) {
    const int64_t depth = lm_weighted_depth(layer), blocks = lm_ceil_div(depth, WIDEST_BLOCK);
    const int64_t width = lm_ceil_div(depth, blocks);
    return (int)(layer->taps < WIDEST_BLOCK ? lm_round_up(width, layer->taps) : width);
}

/* On the small maps of late layers, the regression would learn the samples themselves, so there v stays w. Nor does the
 * bias take the input's mean error: it would put a constant in the place of lost signal, and from layer to layer that
 * shrinks the results, on EfficientNet by half. */
static bool makes_up_for_input(const lm_patches *patches) {
    return patches && patches->available >= FEWEST_PLACES_TO_REFIT;
}

static void fit_block(rounder *self, int64_t group, int64_t first, int size) {
    const lm_patches *patches = self->patches;
    const int64_t at = group * self->depth + first, length = patches->length;
    float *factor = self->factors + at * self->width;
    for (int i = 0; i < size; i++)
        lm_patches_gather(patches, group, first + i, self->layer->bias, self->seen + i * length,
                          self->missed + i * length, &self->seen_mean[at + i], &self->missed_mean[at + i]);
    lm_row_products(self->seen, self->seen, size, length, factor);
    /* The ridge grows as places become few, and lets no input count for less than its own rounding noise. */
    float trace = 0;
    for (int i = 0; i < size; i++)
        trace += factor[i * size + i];
    const float noise = self->input_scale * self->input_scale / 12 * (float)patches->count;
    const float ridge = trace / (float)size * (1e-3f + 0.1f * (float)size / (float)patches->count) + noise;
    for (int i = 0; i < size; i++)
        self->importance[at + i] = factor[i * size + i] += ridge;
    lm_cholesky(factor, size, ridge);
    if (!makes_up_for_input(patches))
        return;
    lm_row_products(self->seen, self->missed, size, length, self->cross);
    for (int64_t out = 0; out < self->layer->outs; out++) {
        float *target = self->targets + (group * self->layer->outs + out) * self->depth + first;
        for (int i = 0; i < size; i++)
            self->vector[i] = lm_dot(self->cross + i * size, target, size);
        lm_cholesky_solve(factor, size, self->vector);
        for (int i = 0; i < size; i++)
            target[i] += self->vector[i];
    }
}

/* The scale for channels `first` to `end` - 1: that of their largest weight, or less where clipping costs less than the
 * finer steps save. Compensation hides much of the rounding error, so clipping counts several times. */
static float least_costly_scale(const rounder *self, int64_t first, int64_t end) {
    const double caution = 4;
    float largest = 0, best = 0;
    for (int64_t i = first * self->depth; i < end * self->depth; i++)
        largest = fmaxf(largest, fabsf(self->targets[i]));
    double least = INFINITY;
    for (int trial = 0; trial < (self->patches ? 64 : 1); trial++) {
        const float bound = largest * exp2f((float)-trial / 8);
        double clipping = 0, total = 0;
        for (int64_t channel = first; channel < end; channel++) {
            const float *importance = self->importance + channel / self->layer->outs * self->depth;
            for (int64_t i = 0; i < self->depth; i++) {
                const double excess = fabsf(self->targets[channel * self->depth + i]) - bound;
                clipping += excess > 0 ? caution * importance[i] * excess * excess : 0;
                total += importance[i];
            }
        }
        const double cost = clipping + total * pow(bound / INT8_MAX, 2) / 12;
        if (cost >= least)
            break;
        least = cost;
        best = bound;
    }
    return best / INT8_MAX;
}

/* The bias must fit in 32 bits with room for the sum, and engines refuse a vanishing ratio of scales. */
static void choose_scales(rounder *self, float output_scale) {
    lm_weighted *layer = self->layer;
    const int64_t span = lm_weighted_channels(layer) / layer->scale_count;
    for (int i = 0; i < layer->scale_count; i++) {
        float scale =
            fmaxf(least_costly_scale(self, i * span, (i + 1) * span), output_scale / self->input_scale * 0x1p-24f);
        for (int64_t channel = i * span; channel < (i + 1) * span && layer->bias; channel++)
            scale = fmaxf(scale, fabsf(layer->bias[channel]) / self->input_scale * 0x1p-29f);
        layer->scales[i] = scale;
    }
}

/* The error is the length of the transposed factor times the weights' errors, whose element k depends on those from k
 * on. So going backwards, each weight can cancel what the later ones left. `values` become the stored ones. */
static void round_block(const float *factor, int size, float scale, float *values, float *errors) {
    for (int k = size - 1; k >= 0; k--) {
        const float *diagonal = factor ? factor + k * size + k : NULL;
        const float owed = diagonal ? lm_dot(diagonal + 1, errors + k + 1, size - 1 - k) / *diagonal : 0;
        const float stored = (float)lm_quantize(values[k] + owed, scale, 0, -INT8_MAX, INT8_MAX);
        errors[k] = values[k] - stored * scale;
        values[k] = stored;
    }
}

static void round_channel(rounder *self, int64_t channel) {
    lm_weighted *layer = self->layer;
    const int64_t at = channel / layer->outs * self->depth;
    const float scale = layer->scales[channel % layer->scale_count];
    float *values = self->targets + channel * self->depth;
    for (int64_t first = 0; first < self->depth; first += self->width)
        round_block(self->patches ? self->factors + (at + first) * self->width : NULL,
                    (int)lm_min(self->width, self->depth - first), scale, values + first, self->vector);
    const bool makes_up = makes_up_for_input(self->patches);
    double fitted = layer->bias ? layer->bias[channel] : 0, lone = fitted;
    for (int64_t i = 0; i < self->depth; i++) {
        const int64_t index = lm_weight_index(layer, channel, i);
        const double weight = layer->weights[index], error = weight - (double)values[i] * scale;
        layer->stored[index] = (int8_t)values[i];
        fitted += error * self->seen_mean[at + i] + (makes_up ? weight * self->missed_mean[at + i] : 0);
        lone += error * (self->seen_mean[at + i] + self->missed_mean[at + i]);
    }
    layer->fitted_bias[channel] = (float)fitted;
    layer->lone_bias[channel] = (float)lone;
}

lamina_status lm_round_layer(lm_weighted *layer, const lm_patches *patches, float input_scale, float output_scale,
                             lm_arena *scratch) {
    rounder self = {layer, patches, input_scale, lm_weighted_depth(layer), .width = lm_block_width(layer)};
    const int64_t channels = lm_weighted_channels(layer), features = layer->groups * self.depth;
    LM_NEW(scratch, self.targets, channels * self.depth);
    LM_NEW(scratch, self.importance, features);
    LM_NEW(scratch, self.seen_mean, features);
    LM_NEW(scratch, self.missed_mean, features);
    LM_NEW(scratch, self.vector, self.width);
    for (int64_t channel = 0; channel < channels; channel++)
        lm_weighted_row(layer, channel, self.targets + channel * self.depth);
    if (patches) {
        LM_NEW(scratch, self.factors, features * self.width);
        LM_NEW(scratch, self.seen, self.width * patches->length);
        LM_NEW(scratch, self.missed, self.width * patches->length);
        LM_NEW(scratch, self.cross, self.width * self.width);
    }
    for (int64_t group = 0; group < layer->groups && patches; group++)
        for (int64_t first = 0; first < self.depth; first += self.width)
            fit_block(&self, group, first, (int)lm_min(self.width, self.depth - first));
    choose_scales(&self, output_scale);
    for (int64_t channel = 0; channel < channels; channel++)
        round_channel(&self, channel);
    return LAMINA_OK;
}
