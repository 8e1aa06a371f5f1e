/* A convolution or matrix product with constant weights, seen alike in every layout: each output channel sums `ins`
 * channels of its group over `taps` places. */
#pragma once

#include "format/int8.h"

typedef struct lm_weighted {
    lm_node *node;                   /* in the network's graph */
    int64_t groups, outs, ins, taps; /* `outs` and `ins` are a group's */
    int64_t group_stride, out_stride, in_stride, tap_stride;
    int channel_axis;      /* of the input and the output; -1 for the last */
    float *weights, *bias; /* its own; `bias` is NULL where the format has no place for one */
    bool decodes;          /* it takes the expectation of a softmax, and so belongs to the head */
    bool stays_float;

    /* The int8 form, which emitted graphs point into. */
    int8_t *stored;
    float *scales;
    int scale_count, scale_axis;
    float *fitted_bias; /* for the int8 inputs that it will meet */
    float *lone_bias;   /* for float inputs */
} lm_weighted;

/* Describes `node`, whose inferred twin is `inferred`, and gives it weights and a bias of its own. Leaves `layer->node`
 * NULL if it is not such a layer. */
lamina_status lm_weighted_adopt(lm_graph *graph, lm_node *node, const lm_node *inferred, bool per_tensor,
                                lm_weighted *layer);

static inline int64_t lm_weighted_channels(const lm_weighted *layer) {
    return layer->groups * layer->outs;
}

static inline int64_t lm_weighted_depth(const lm_weighted *layer) {
    return layer->ins * layer->taps;
}

/* Where a channel's weight lies. Features count the taps of one input channel, then those of the next. */
static inline int64_t lm_weight_index(const lm_weighted *layer, int64_t channel, int64_t feature) {
    return channel / layer->outs * layer->group_stride + channel % layer->outs * layer->out_stride +
           feature / layer->taps * layer->in_stride + feature % layer->taps * layer->tap_stride;
}

/* Copies a channel's weights, by feature. */
void lm_weighted_row(const lm_weighted *layer, int64_t channel, float *row);

/* Makes an output channel `factor` times as large, and then adds `shift`. */
void lm_weighted_scale_output(lm_weighted *layer, int64_t channel, float factor, float shift);
/* Multiplies each input channel's weights by its factor. */
void lm_weighted_scale_inputs(lm_weighted *layer, const float *factors);
