#include "quant/rescaled.h"

#include <math.h>
#include <string.h>

static const char key[] = "lamina.equalised", value[] = "true";

lamina_status lm_mark_rescaled(lm_graph *graph) {
    return lm_graph_set_metadata(graph, key, value, strlen(value));
}

bool lm_is_rescaled(const lm_graph *graph) {
    return lm_graph_metadata(graph, key);
}

static void add_products(lm_channel_products *sums, const lamina_shape *shape, int axis, const float *own,
                         const float *reference) {
    const int64_t run = lm_shape_product(shape, axis + 1, shape->rank);
    for (int64_t outer = lm_shape_product(shape, 0, axis); outer > 0; outer--)
        for (lm_channel_products *sum = sums; sum < sums + shape->dim[axis]; sum++)
            for (int64_t i = 0; i < run; i++) {
                const double a = *own++, b = *reference++;
                *sum = (lm_channel_products){sum->own + a * a, sum->mixed + a * b, sum->reference + b * b};
            }
}

lamina_status lm_rescaled_distance_add(lm_rescaled_distance *self, const lm_tensor *tensor, const lm_tensor *reference,
                                       lm_arena *arena, lm_arena *scratch) {
    const lamina_shape *shape = &reference->shape;
    const bool first = !self->plain.count;
    float *own, *wanted;
    lm_distance_add(&self->plain, tensor, reference);
    LM_NEW(scratch, own, lm_shape_count(shape));
    LM_NEW(scratch, wanted, lm_shape_count(shape));
    lm_tensor_to_reals(tensor, own);
    lm_tensor_to_reals(reference, wanted);
    for (int last = 0; last < 2; last++) {
        const int axis = last ? shape->rank - 1 : 1;
        const int64_t channels = shape->rank > 1 ? shape->dim[axis] : 0;
        if (first)
            LM_NEW(arena, self->sums[last], self->channels[last] = channels);
        if (channels != self->channels[last]) /* an axis whose extent changes is not the channels' */
            self->channels[last] = 0;
        if (self->channels[last])
            add_products(self->sums[last], shape, axis, own, wanted);
    }
    return LAMINA_OK;
}

/* Each channel's multiple is fitted by least squares, which uses up one of its values. */
lm_distance lm_rescaled_distance_of(const lm_rescaled_distance *self) {
    lm_distance least = self->plain;
    for (int last = 0; last < 2 && isfinite(self->plain.squared_error); last++) {
        const int64_t channels = self->channels[last], spare = least.count - channels;
        if (!channels)
            continue;
        if (!spare)
            return (lm_distance){0};
        double error = 0;
        for (const lm_channel_products *sum = self->sums[last]; sum < self->sums[last] + channels; sum++)
            error += sum->reference - (sum->mixed > 0 ? sum->mixed * sum->mixed / sum->own : 0);
        least.squared_error = fmin(least.squared_error, fabs(error) * (double)least.count / (double)spare);
    }
    return least;
}
