#include <math.h>

#include "graph/decode.h"
#include "quant/network.h"
#include "quant/simplify.h"

/* Quantised weights alone are no obstacle: they become float again. */
static lamina_status refuse_if_quantised(const lm_graph *graph) {
    for (int n = 0; n < graph->node_count; n++) {
        const lm_node *node = graph->nodes[n];
        const lm_tensor *input = lm_input(node, 0);
        const bool in_integers =
            node->op == LM_OP_QLINEAR || node->op == LM_OP_CONV_INTEGER || node->op == LM_OP_MATMUL_INTEGER ||
            (lm_node_is(node, LM_OP_SUMS) && input &&
             (input->quant.count || (input->producer && input->producer->op == LM_OP_DEQUANTIZE_LINEAR)));
        LM_REQUIRE(!in_integers, "it is quantised already, at node '%s'; start from the float model", node->name);
    }
    return LAMINA_OK;
}

/* Gives the tensors the types and shapes that they have for the first sample. */
static lamina_status infer(lm_network *self, lm_graph **inferred) {
    lm_graph *graph = self->graph;
    const lamina_tensor *inputs;
    LM_TRY(lm_network_read(self, 0, 1, &inputs));
    LM_TRY(lm_graph_clone(graph, graph->arena, inferred));
    for (int i = 0; i < graph->input_count; i++)
        (*inferred)->inputs[i]->shape = inputs[i].shape;
    LM_TRY(lm_graph_infer(*inferred));
    /* No stage adds more than three tensors for a node. */
    LM_NEW(graph->arena, self->facts, graph->tensor_count + 3 * graph->node_count);
    for (int id = 0; id < graph->tensor_count; id++) {
        lm_tensor *tensor = graph->tensors[id];
        const lm_tensor *twin = (*inferred)->tensors[id];
        self->facts[id].declared = tensor->shape;
        tensor->shape = twin->shape;
        tensor->type = twin->type ? twin->type : tensor->type;
    }
    return LAMINA_OK;
}

static lamina_status mark_varying(lm_network *self) {
    bool *varies;
    LM_TRY(lm_find_varying(self->graph, self->graph->arena, &varies));
    for (int id = 0; id < self->graph->tensor_count; id++)
        self->facts[id].varies = varies[id];
    return LAMINA_OK;
}

/* The constant's value for a channel of the layer's result; NaN if it varies in any other way. */
static double channel_value(const lm_weighted *layer, const lm_tensor *constant, int64_t channel) {
    const int rank = layer->node->output[0]->shape.rank;
    const int axis = (layer->channel_axis + rank) % rank - (rank - constant->shape.rank);
    if (!constant->data || constant->shape.rank > rank)
        return NAN;
    const int64_t count = lm_tensor_count(constant);
    const bool by_channel = axis >= 0 && constant->shape.dim[axis] == count && count == lm_weighted_channels(layer);
    return count == 1 || by_channel ? lm_tensor_real(constant, channel % count) : NAN;
}

/* Whether `reader` multiplies a channel of the layer's result by a factor and adds a shift. */
static bool affine_of(const lm_weighted *layer, const lm_node *reader, int64_t channel, double *factor, double *shift) {
    lm_tensor *const *in = reader->input;
    *factor = *shift = NAN;
    if (reader->op == LM_OP_ADD || reader->op == LM_OP_MUL) {
        const double value = channel_value(layer, in[in[0] == layer->node->output[0]], channel);
        *factor = reader->op == LM_OP_MUL ? value : 1;
        *shift = reader->op == LM_OP_ADD ? value : 0;
    } else if (reader->op == LM_OP_BATCH_NORMALIZATION && (layer->channel_axis == 1 || in[0]->shape.rank == 2)) {
        for (int i = 1; i <= 4; i++)
            if (!in[i]->data || lm_tensor_count(in[i]) != lm_weighted_channels(layer))
                return false;
        const double variance = lm_tensor_real(in[4], channel) + (double)lm_attr_float(reader, "epsilon", 1e-5f);
        *factor = lm_tensor_real(in[1], channel) / sqrt(variance);
        *shift = lm_tensor_real(in[2], channel) - lm_tensor_real(in[3], channel) * *factor;
    }
    return isfinite(*factor) && isfinite(*shift) && (layer->bias || *shift == 0);
}

static bool absorb_reader(const lm_uses *uses, lm_weighted *layer) {
    lm_node *node = layer->node, *reader = lm_sole_reader(uses, node->output[0]);
    double factor, shift;
    if (!reader || lm_has_clamp(node) || lm_has_clamp(reader) || node->output[0]->shape.rank < 1)
        return false;
    for (int64_t channel = 0; channel < lm_weighted_channels(layer); channel++)
        if (!affine_of(layer, reader, channel, &factor, &shift))
            return false;
    for (int64_t channel = 0; channel < lm_weighted_channels(layer); channel++) {
        affine_of(layer, reader, channel, &factor, &shift);
        lm_weighted_scale_output(layer, channel, (float)factor, (float)shift);
    }
    (node->output[0] = reader->output[0])->producer = node;
    reader->output_count = 0;
    return true;
}

static lamina_status find_layers(lm_network *self, const lm_graph *inferred) {
    lm_graph *graph = self->graph;
    LM_TRY(lm_uses_find(graph, graph->arena, &self->uses));
    LM_NEW(graph->arena, self->layers, graph->node_count);
    for (int n = 0; n < graph->node_count; n++) {
        lm_node *node = graph->nodes[n];
        lm_weighted *layer = &self->layers[self->layer_count];
        if (!lm_facts_of(self, node)->varies)
            continue;
        LM_TRY(lm_weighted_adopt(graph, node, inferred->tensors[node->output[0]->id]->producer, self->rules.per_tensor,
                                 layer));
        if (!layer->node)
            continue;
        while (absorb_reader(&self->uses, layer))
            continue;
        self->facts[node->output[0]->id].layer = layer;
        self->layer_count++;
    }
    for (int id = inferred->tensor_count; id < graph->tensor_count; id++)
        self->facts[id].declared = graph->tensors[id]->shape;
    LM_REQUIRE(self->layer_count, "it has no convolution or matrix product with constant weights to quantise");
    LM_TRY(lm_graph_prune(graph));
    return lm_uses_find(graph, graph->arena, &self->uses);
}

static bool has_finite_values(const lm_tensor *constant) {
    for (int64_t i = 0; i < lm_tensor_count(constant); i++)
        if (!isfinite(lm_tensor_real(constant, i)))
            return false;
    return true;
}

static bool can_be_int8(const lm_network *self, const lm_node *node) {
    const lm_facts *facts = lm_facts_of(self, node);
    if (!facts->varies || !lm_is_operand(self, node, 0) ||
        (lm_node_is(node, LM_OP_SUMS) && !facts->layer && node->op != LM_OP_MATMUL))
        return false;
    for (int i = 0; i < node->output_count; i++)
        if (!node->output[i] || node->output[i]->type != LAMINA_FLOAT32 || !lm_shape_is_known(&node->output[i]->shape))
            return false;
    for (int i = 0; i < node->input_count; i++)
        if (lm_is_operand(self, node, i) && !self->facts[node->input[i]->id].varies &&
            !(node->input[i]->data && has_finite_values(node->input[i])))
            return false;
    return true;
}

static bool follows_softmax(const lm_network *self, const lm_node *node) {
    do
        node = node->input[0]->producer;
    while (lm_only_moves(self, node));
    return node && node->op == LM_OP_SOFTMAX;
}

static void classify_nodes(lm_network *self) {
    const lm_graph *graph = self->graph;
    for (int n = 0; n < graph->node_count; n++) {
        const lm_node *node = graph->nodes[n];
        if (!can_be_int8(self, node))
            continue;
        lm_facts *facts = &self->facts[node->output[0]->id];
        facts->form = lm_int8_form_of(graph->format, node);
        if (facts->layer)
            facts->layer->decodes = lm_weighted_channels(facts->layer) == 1 && follows_softmax(self, node);
    }
    for (int n = graph->node_count - 1; n >= 0; n--) {
        const lm_node *node = graph->nodes[n];
        const lm_facts *facts = lm_facts_of(self, node);
        bool in_head = !facts->layer || facts->layer->decodes;
        for (int i = 0; i < node->output_count; i++)
            for (int k = 0; node->output[i] && k < lm_reader_count(&self->uses, node->output[i]); k++)
                in_head &= lm_facts_of(self, lm_reader(&self->uses, node->output[i], k))->in_head;
        if (lm_output_of(node, 0))
            self->facts[node->output[0]->id].in_head = in_head;
    }
}

lamina_status lm_network_prepare(lm_network *self, const lm_graph *source, lm_arena *arena) {
    lm_graph *inferred;
    LM_TRY(lm_graph_clone(source, arena, &self->graph));
    LM_TRY(lm_graph_prune(self->graph));
    LM_TRY(lm_fold_constants(self->graph));
    LM_TRY(refuse_if_quantised(self->graph));
    LM_TRY(lm_widen_halves(self->graph));
    LM_TRY(infer(self, &inferred));
    LM_TRY(lm_drop_identities(self->graph));
    LM_TRY(mark_varying(self));
    LM_TRY(find_layers(self, inferred));
    classify_nodes(self);
    return LAMINA_OK;
}
