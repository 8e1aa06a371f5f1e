#include "quant/gates.h"

#include "graph/decode.h"
#include "quant/simplify.h"

/* HardSwish's gate is x / 6 + 1 / 2. At -6, SiLU is within 0.015 of zero. */
static const float hard_slope = 1.0f / 6, hard_offset = 0.5f, sigmoid_shut = 6;

bool lm_gate_of(const lm_network *network, const lm_node *node, lm_gate *gate) {
    const lm_uses *uses = &network->uses;
    if (node->op == LM_OP_HARD_SWISH) { /* TFLite has no operator for its gate */
        *gate = (lm_gate){node->input[0], NULL, node->output[0]->producer, hard_offset / hard_slope};
        return network->graph->format != LM_FORMAT_TFLITE && lm_sole_reader(uses, gate->input);
    }
    for (int i = 0; i < (node->op == LM_OP_MUL ? 2 : 1) && lm_facts_of(network, node)->form.exists; i++) {
        lm_node *opener = (node->op == LM_OP_MUL ? node->input[i] : node->output[0])->producer;
        if (!opener || (opener->op != LM_OP_SIGMOID && opener->op != LM_OP_HARD_SIGMOID))
            continue;
        lm_tensor *x = opener->input[0];
        lm_node *product = lm_sole_reader(uses, opener->output[0]);
        *gate = (lm_gate){x, opener, product,
                          opener->op == LM_OP_SIGMOID
                              ? sigmoid_shut
                              : lm_attr_float(opener, "beta", 0.5f) / lm_attr_float(opener, "alpha", 0.2f)};
        if (product && product->op == LM_OP_MUL && !lm_has_clamp(product) &&
            (product->input[0] == x || product->input[1] == x) && lm_reader_count(uses, x) == 2 &&
            !uses->is_output[x->id] && gate->shut_below > 0)
            return true;
    }
    return false;
}

bool lm_gate_can_skip_rounding(const lm_network *network, const lm_gate *gate) {
    return !lm_is_integer_only(network) && network->facts[gate->input->id].layer;
}

void lm_gate_skip_rounding(lm_network *network, const lm_gate *gate) {
    network->facts[gate->input->id].is_unrounded = true;
    if (gate->opener)
        network->facts[gate->opener->output[0]->id].is_unrounded = true;
}

/* Appends a node whose result is like the gate's input. */
static lamina_status add_node(lm_network *network, const lm_gate *gate, const char *suffix, lm_op op,
                              lm_tensor *const *inputs, int count, lm_node **node) {
    lm_graph *graph = network->graph;
    lm_tensor *result;
    LM_TRY(lm_add_variant(graph, gate->input, suffix, &result));
    LM_TRY(lm_node_create(graph->arena, result->name, op, inputs, count, &result, 1, node));
    if (op == LM_OP_MUL && graph->format == LM_FORMAT_TFLITE) {
        (*node)->record = gate->product->record;
        (*node)->source_op = gate->product->source_op;
    }
    network->facts[result->id] = (lm_facts){.declared = network->facts[gate->input->id].declared,
                                            .varies = true,
                                            .form = lm_int8_form_of(graph->format, *node),
                                            .in_head = lm_facts_of(network, gate->product)->in_head};
    return lm_graph_add_node(graph, *node);
}

static lamina_status add_factors(lm_network *network, const lm_tensor *input, int channel_axis, const float *factors,
                                 lm_tensor **constant) {
    LM_TRY(lm_add_variant(network->graph, input, "factors", constant));
    lamina_shape *shape = &(*constant)->shape;
    for (int axis = 0; axis < shape->rank; axis++)
        shape->dim[axis] = axis == (channel_axis + shape->rank) % shape->rank ? shape->dim[axis] : 1;
    network->facts[(*constant)->id].declared = *shape;
    LM_ALLOCATED((*constant)->data =
                     lm_arena_copy(network->graph->arena, factors, (size_t)lm_shape_count(shape), sizeof *factors));
    return LAMINA_OK;
}

lamina_status lm_gate_unscale(lm_network *network, const lm_gate *gate, int channel_axis, const float *factors) {
    lm_graph *graph = network->graph;
    lm_tensor *constant;
    lm_node *unscale, *opener = gate->opener, *product = gate->product;
    LM_TRY(add_factors(network, gate->input, channel_axis, factors, &constant));
    LM_TRY(add_node(network, gate, "unscaled", LM_OP_MUL, (lm_tensor *[]){gate->input, constant}, 2, &unscale));
    if (opener) {
        opener->input[0] = unscale->output[0];
        return LAMINA_OK;
    }
    LM_TRY(add_node(network, gate, "gate", LM_OP_HARD_SIGMOID, unscale->output, 1, &opener));
    LM_TRY(lm_attr_set_float(opener, graph->arena, "alpha", hard_slope));
    product->op = LM_OP_MUL;
    product->source_op = lm_op_name(LM_OP_MUL);
    return lm_node_set_input(product, graph->arena, 1, opener->output[0]);
}

lamina_status lm_gate_scale_result(lm_network *network, const lm_gate *gate, int channel_axis, const float *factors) {
    lm_graph *graph = network->graph;
    lm_tensor *result = gate->product->output[0], *unscaled, *constant;
    lm_node *scale;
    LM_TRY(add_factors(network, result, channel_axis, factors, &constant));
    for (int64_t c = 0; c < lm_tensor_count(constant); c++)
        ((float *)constant->data)[c] = 1 / factors[c];
    LM_TRY(lm_add_variant(graph, result, "unscaled", &unscaled));
    network->facts[unscaled->id] = network->facts[result->id];
    network->facts[unscaled->id].is_unrounded = true;
    (gate->product->output[0] = unscaled)->producer = gate->product;
    LM_TRY(lm_node_create(graph->arena, constant->name, LM_OP_MUL, (lm_tensor *[]){unscaled, constant}, 2, &result, 1,
                          &scale));
    return lm_graph_add_node(graph, scale);
}
