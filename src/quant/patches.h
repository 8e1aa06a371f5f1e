/* What a layer's input looks like under its weights, in the float model and in the int8 one, at a sample of places. */
#pragma once

#include "quant/weighted.h"

typedef struct lm_patches {
    const lm_weighted *layer;
    const lamina_tensor *real, *stored; /* the input of each sample, in the two models */
    const lm_quant *quant;
    int samples;
    int64_t available;     /* places, before any are chosen */
    int64_t count, length; /* of places; padded for lm_row_products */
    int64_t *end;          /* by sample: where its places end */
    int64_t *channel_step; /* by sample */
    int64_t *offsets;      /* by tap and place: the first channel's element, or -1 in the padding */
} lm_patches;

/* Chooses about `wanted` places, and fills in the members after `samples`. */
lamina_status lm_patches_choose(lm_patches *self, int64_t wanted, lm_arena *arena);

/* One feature at every place: `seen` by the int8 model, and how far the float model's is from that. Their means are
 * given, and if `centred` also subtracted. */
void lm_patches_gather(const lm_patches *self, int64_t group, int64_t feature, bool centred, float *seen, float *missed,
                       float *seen_mean, float *missed_mean);
