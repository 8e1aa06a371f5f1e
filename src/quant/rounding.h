/* A layer's int8 weights and its bias. */
#pragma once

#include "quant/patches.h"

/* Sets the layer's int8 form so that, on the int8 model's input, it comes nearest to the float model's result. With no
 * `patches`, each weight is rounded by itself. */
lamina_status lm_round_layer(lm_weighted *layer, const lm_patches *patches, float input_scale, float output_scale,
                             lm_arena *scratch);

/* How many of a layer's features are fitted together. */
int lm_block_width(const lm_weighted *layer);
