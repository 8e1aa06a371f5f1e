/* Which channels of which tensors must be scaled alike for the network to compute the same. */
#pragma once

#include "quant/network.h"

/* Channels that share a factor. It starts at the layers that make them, and ends at those that read them. */
typedef struct lm_strand {
    bool barred; /* something else makes or reads one of them */
    bool gated;  /* it passes a gated activation */
    bool mixed;  /* a layer sums it with others under one weight scale, and so pays for the factor in precision */
    bool wanted, settled;
    float share;  /* the most that one of them takes of its tensor's range */
    float factor; /* what they are divided by, once settled */
    double gain;  /* what noise of unit power at one place adds to its readers' results, as a share of their power */
} lm_strand;

typedef struct lm_channel_span {
    int first, count; /* no count: the tensor's channels are not followed */
    int axis;         /* 1, or -1 for the last */
} lm_channel_span;

typedef struct lm_channels {
    lm_channel_span *of; /* by tensor id */
    int *parent;
    lm_strand *strands;
    int count;
} lm_channels;

lamina_status lm_channels_find(const lm_network *network, lm_arena *arena, lm_channels *channels);

lm_strand *lm_strand_of(const lm_channels *channels, const lm_tensor *tensor, int64_t channel);
