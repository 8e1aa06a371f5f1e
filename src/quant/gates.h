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

/* Multiplies what the gate sees by a factor for each channel. New nodes are appended to the graph's order. */
lamina_status lm_gate_unscale(lm_network *network, const lm_gate *gate, int channel_axis, const float *factors);
