/* Activations of the form x * gate(x), such as SiLU and HardSwish. They do not commute with a factor, but they pass one
 * on if the gate alone is shown the unscaled values, which takes one more multiplication. */
#pragma once

#include "quant/network.h"

typedef struct lm_gate {
    lm_tensor *input;
    lm_node *opener;  /* the gate; NULL if `product` is the whole activation */
    lm_node *product; /* gives the result */
    float shut_below; /* how far below zero the gate has all but closed */
} lm_gate;

/* Whether the node is part of such an activation, which alone reads its input. */
bool lm_gate_of(const lm_network *network, const lm_node *node, lm_gate *gate);

/* Whether it may take its layer's sums as they are, and so round once where it would round two or three times. */
bool lm_gate_can_skip_rounding(const lm_network *network, const lm_gate *gate);
void lm_gate_skip_rounding(lm_network *network, const lm_gate *gate);

/* These take a factor for each channel, and append nodes to the graph's order. The first goes before the activation,
 * and multiplies what the gate sees. The second goes after one that skips rounding, and divides its result. */
lamina_status lm_gate_unscale(lm_network *network, const lm_gate *gate, int channel_axis, const float *factors);
lamina_status lm_gate_scale_result(lm_network *network, const lm_gate *gate, int channel_axis, const float *factors);
