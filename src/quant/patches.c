#include "quant/patches.h"

#include <math.h>

#include "base/random.h"
#include "graph/decode.h"
#include "quant/linear.h"

/* A product's rows are the items of a batch of images of one pixel. */
static lamina_status window_for(const lm_weighted *layer, const lamina_shape *shape, lm_window *window) {
    if (layer->node->op != LM_OP_CONV) {
        *window = (lm_window){.batch = lm_shape_count(shape) / layer->ins, .in_channels = layer->ins};
        return LAMINA_OK;
    }
    lm_node node = *layer->node;
    lm_tensor input = *node.input[0];
    input.shape = *shape;
    node.input = (lm_tensor *[]){&input, node.input[1]};
    node.input_count = 2;
    return lm_window_of(&node, window);
}

static int64_t product(const int64_t *extents, int count) {
    int64_t result = 1;
    for (int i = 0; i < count; i++)
        result *= extents[i];
    return result;
}

static int64_t offset_of(const lm_window *window, bool channels_last, int64_t place, int64_t tap) {
    int64_t offset = 0, step = channels_last ? window->in_channels : 1;
    for (int axis = window->rank - 1; axis >= 0; axis--) {
        const int64_t at = place % window->out[axis] * window->stride[axis] +
                           tap % window->kernel[axis] * window->dilation[axis] - window->pad_begin[axis];
        if (at < 0 || at >= window->in[axis])
            return -1;
        offset += at * step;
        step *= window->in[axis];
        place /= window->out[axis];
        tap /= window->kernel[axis];
    }
    return offset + place * step * (channels_last ? 1 : window->in_channels);
}

lamina_status lm_patches_choose(lm_patches *self, int64_t wanted, lm_arena *arena) {
    const lm_weighted *layer = self->layer;
    const int64_t quota = lm_ceil_div(wanted, self->samples);
    lm_window *windows;
    LM_NEW(arena, windows, self->samples);
    LM_NEW(arena, self->end, self->samples);
    LM_NEW(arena, self->channel_step, self->samples);
    self->count = 0;
    for (int sample = 0; sample < self->samples; sample++) {
        lm_window *window = &windows[sample];
        LM_TRY(window_for(layer, &self->real[sample].shape, window));
        const bool alike = lm_shape_equal(&self->real[sample].shape, &self->stored[sample].shape);
        self->end[sample] = self->count +=
            alike ? lm_min(quota, window->batch * product(window->out, window->rank)) : 0;
        self->channel_step[sample] = layer->channel_axis < 0 ? 1 : product(window->in, window->rank);
    }
    self->length = lm_round_up(self->count, LM_ROW_MULTIPLE);
    LM_NEW(arena, self->offsets, self->count * layer->taps);
    lm_random random = {0};
    for (int64_t sample = 0, first = 0; sample < self->samples; first = self->end[sample++]) {
        const lm_window *window = &windows[sample];
        const int64_t places = window->batch * product(window->out, window->rank), taken = self->end[sample] - first;
        self->available += places;
        for (int64_t i = 0; i < taken; i++) { /* one from each of `taken` equal stretches */
            const int64_t from = i * places / taken, span = (i + 1) * places / taken - from;
            const int64_t place = from + (int64_t)(lm_random_bits(&random) % (uint64_t)span);
            for (int64_t tap = 0; tap < layer->taps; tap++)
                self->offsets[tap * self->count + first + i] = offset_of(window, layer->channel_axis < 0, place, tap);
        }
    }
    return LAMINA_OK;
}

static float take_mean(float *values, int64_t count, bool subtract) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += values[i];
    const float mean = (float)(sum / (double)count);
    for (int64_t i = 0; i < count && subtract; i++)
        values[i] -= mean;
    return mean;
}

void lm_patches_gather(const lm_patches *self, int64_t group, int64_t feature, bool centred, float *seen, float *missed,
                       float *seen_mean, float *missed_mean) {
    const int64_t channel = group * self->layer->ins + feature / self->layer->taps;
    const int64_t *offsets = self->offsets + feature % self->layer->taps * self->count;
    const float scale = self->quant->scale[0];
    const int32_t zero = self->quant->zero[0];
    for (int64_t sample = 0, i = 0; sample < self->samples; sample++) {
        const float *real = (const float *)self->real[sample].data + channel * self->channel_step[sample];
        const int8_t *stored = (const int8_t *)self->stored[sample].data + channel * self->channel_step[sample];
        for (; i < self->end[sample]; i++) {
            seen[i] = offsets[i] < 0 ? 0 : (float)(stored[offsets[i]] - zero) * scale;
            missed[i] = offsets[i] < 0 || !isfinite(real[offsets[i]]) ? 0 : real[offsets[i]] - seen[i];
        }
    }
    *seen_mean = take_mean(seen, self->count, centred);
    *missed_mean = take_mean(missed, self->count, centred);
}
