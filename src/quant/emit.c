/* Gives the tensors of int8 nodes their encodings, and adds a conversion wherever a reader wants another. */
#include <math.h>

#include "quant/network.h"
#include "quant/simplify.h"

/* By the id that a tensor has in the network. */
typedef struct versions {
    lm_tensor *made; /* as its producer gives it */
    lm_tensor *real, *int8;
    bool is_passed_on; /* in float, from one int8 node to the next */
} versions;

typedef struct emitter {
    const lm_network *network;
    const bool *is_int8;
    const lm_weighted *only;
    lm_graph *graph;
    versions *of;
} emitter;

static lamina_status encode(emitter *self, lm_tensor *tensor, lamina_type type, lm_affine encoding) {
    tensor->type = type;
    return lm_tensor_set_quant(tensor, self->graph->arena, encoding.scale,
                               encoding.zero - (type == LAMINA_UINT8 ? INT8_MIN : 0));
}

static bool has_encoding(const lm_tensor *tensor, lm_affine encoding) {
    return tensor && tensor->type == LAMINA_INT8 && tensor->quant.scale[0] == encoding.scale &&
           tensor->quant.zero[0] == encoding.zero;
}

static lamina_status as_int8(emitter *self, lm_tensor **tensor, lm_affine encoding) {
    versions *known = &self->of[(*tensor)->id];
    if (has_encoding(known->made, encoding))
        known->int8 = known->made;
    if (!has_encoding(known->int8, encoding)) {
        LM_TRY(lm_add_variant(self->graph, *tensor, known->made->quant.count ? "rescaled" : "int8", &known->int8));
        LM_TRY(encode(self, known->int8, LAMINA_INT8, encoding));
        LM_TRY(lm_add_conversion(self->graph, known->made, known->int8));
    }
    *tensor = known->int8;
    return LAMINA_OK;
}

static lamina_status as_real(emitter *self, lm_tensor **tensor) {
    versions *known = &self->of[(*tensor)->id];
    if (!known->made->quant.count)
        known->real = known->made;
    if (!known->real) {
        LM_TRY(lm_add_variant(self->graph, *tensor, "float", &known->real));
        LM_TRY(lm_add_conversion(self->graph, known->made, known->real));
    }
    *tensor = known->real;
    return LAMINA_OK;
}

/* With no `shared` encoding, the constant gets that of its own range. */
static lamina_status constant_as_int8(emitter *self, lm_tensor **constant, const lm_affine *shared) {
    const float *values = (*constant)->data;
    float low = 0, high = 0;
    for (int64_t i = 0; i < lm_tensor_count(*constant); i++) {
        low = fminf(low, values[i]);
        high = fmaxf(high, values[i]);
    }
    LM_TRY(lm_add_variant(self->graph, *constant, "int8", constant));
    LM_TRY(encode(self, *constant, LAMINA_INT8,
                  shared ? *shared : lm_affine_of(low, high, self->network->rules.symmetric)));
    LM_TRY(lm_tensor_alloc(*constant, self->graph->arena));
    lm_tensor_from_reals(*constant, values);
    return LAMINA_OK;
}

static lamina_status connect_inputs(emitter *self, const lm_node *original, lm_node *node, bool is_int8) {
    const lm_facts *facts = lm_facts_of(self->network, original);
    const lm_affine *shared = facts->form.keeps_encoding ? &facts->encoding : NULL;
    for (int i = 0; i < node->input_count; i++) {
        lm_tensor **input = &node->input[i];
        if (!*input || original->input[i]->type != LAMINA_FLOAT32)
            continue;
        const int id = (*input)->id;
        if (self->of[id].is_passed_on || lm_node_is(node, LM_OP_READS_SHAPE))
            *input = self->of[id].made;
        else if (!is_int8 || !lm_is_operand(self->network, original, i) ||
                 self->network->facts[original->input[0]->id].is_unrounded)
            LM_TRY(as_real(self, input));
        else if ((*input)->data)
            LM_TRY(constant_as_int8(self, input, shared));
        else
            LM_TRY(as_int8(self, input, shared ? *shared : self->network->facts[id].encoding));
    }
    return LAMINA_OK;
}

void lm_emit_bias(const lm_weighted *layer, const float *bias, lm_node *node) {
    if (!layer->bias)
        return;
    float *scales = (float *)node->input[2]->quant.scale;
    int32_t *stored = node->input[2]->data;
    for (int i = 0; i < layer->scale_count; i++)
        scales[i] = node->input[0]->quant.scale[0] * layer->scales[i];
    for (int64_t c = 0; c < lm_weighted_channels(layer); c++)
        stored[c] = (int32_t)fmin(fmax(rint((double)bias[c] / scales[c % layer->scale_count]), -INT32_MAX), INT32_MAX);
}

static lamina_status connect_weights(emitter *self, const lm_weighted *layer, lm_node *node) {
    lm_tensor *weights = node->input[1], *bias = layer->bias ? node->input[2] : NULL;
    const int count = layer->scale_count;
    int32_t *zeros;
    float *bias_scales;
    LM_NEW(self->graph->arena, zeros, count);
    LM_NEW(self->graph->arena, bias_scales, count);
    weights->type = LAMINA_INT8;
    weights->data = layer->stored;
    weights->quant = (lm_quant){count, count > 1 ? layer->scale_axis : 0, layer->scales, zeros};
    if (!bias)
        return LAMINA_OK;
    bias->type = LAMINA_INT32;
    bias->quant = (lm_quant){count, 0, bias_scales, zeros};
    LM_TRY(lm_tensor_alloc(bias, self->graph->arena));
    lm_emit_bias(layer, self->only ? layer->lone_bias : layer->fitted_bias, node);
    return LAMINA_OK;
}

/* ONNX's engines take a sum with its activation as one operator, and a matrix product straight to float. */
static bool gives_real_result(emitter *self, const lm_node *original) {
    const lm_network *network = self->network;
    const lm_tensor *result = original->output[0];
    const lm_node *reader = lm_sole_reader(&network->uses, result);
    if (network->facts[result->id].is_unrounded)
        return self->of[result->id].is_passed_on = true;
    if (network->graph->format == LM_FORMAT_TFLITE || !(lm_node_is(original, LM_OP_SUMS) || original->op == LM_OP_ADD))
        return false;
    if (reader && (reader->op == LM_OP_RELU || reader->op == LM_OP_CLIP) && self->is_int8[reader->output[0]->id])
        return self->of[result->id].is_passed_on = true;
    bool real = (original->op == LM_OP_GEMM || original->op == LM_OP_MATMUL) && !network->integer_head;
    for (int k = 0; k < lm_reader_count(&network->uses, result); k++) {
        const lm_tensor *next = lm_output_of(lm_reader(&network->uses, result, k), 0);
        real &= !next || !self->is_int8[next->id];
    }
    return real;
}

static lamina_type port_type(const emitter *self) {
    const lm_quant_ports ports = self->only ? LM_PORTS_FLOAT : self->network->rules.ports;
    return ports == LM_PORTS_INT8 ? LAMINA_INT8 : ports == LM_PORTS_UINT8 ? LAMINA_UINT8 : LAMINA_FLOAT32;
}

static lamina_status encode_port(emitter *self, lm_tensor *port) {
    const bool stays = port->type != LAMINA_FLOAT32 || port_type(self) == LAMINA_FLOAT32;
    return stays ? LAMINA_OK : encode(self, port, port_type(self), self->network->facts[port->id].encoding);
}

/* Appends the node. An output of the graph keeps its name and id, so the node may have to make a variant of it. */
static lamina_status connect_outputs(emitter *self, lm_node *node, lamina_type type) {
    LM_TRY(lm_graph_add_node(self->graph, node));
    for (int i = 0; i < node->output_count; i++) {
        lm_tensor *tensor = node->output[i], *made = tensor;
        if (!tensor || tensor->type != LAMINA_FLOAT32)
            continue;
        if (self->network->uses.is_output[tensor->id] && type != port_type(self)) {
            LM_TRY(lm_add_variant(self->graph, tensor, lamina_type_name(type), &made));
            (node->output[i] = self->of[tensor->id].made = made)->producer = node;
            LM_TRY(encode_port(self, tensor));
            LM_TRY(lm_add_conversion(self->graph, made, tensor));
        }
        if (type == LAMINA_INT8)
            LM_TRY(encode(self, made, type, self->network->facts[tensor->id].encoding));
    }
    return LAMINA_OK;
}

lamina_status lm_network_emit(const lm_network *network, const bool *is_int8, const lm_weighted *only, lm_arena *arena,
                              lm_graph **graph) {
    LM_TRY(lm_network_clone(network, arena, graph));
    emitter self = {network, is_int8, only, .graph = *graph};
    const lm_graph before = **graph;
    LM_NEW(arena, self.of, before.tensor_count);
    for (int id = 0; id < before.tensor_count; id++)
        self.of[id].made = before.tensors[id];
    for (int i = 0; i < before.input_count; i++)
        LM_TRY(encode_port(&self, before.inputs[i]));
    self.graph->nodes = NULL;
    self.graph->node_count = 0;
    for (int n = 0; n < before.node_count; n++) {
        const lm_node *original = network->graph->nodes[n];
        const lm_facts *facts = lm_facts_of(network, original);
        const bool int8 = facts->form.exists && is_int8[original->output[0]->id];
        LM_TRY(connect_inputs(&self, original, before.nodes[n], int8));
        if (int8 && facts->layer)
            LM_TRY(connect_weights(&self, facts->layer, before.nodes[n]));
        LM_TRY(connect_outputs(&self, before.nodes[n],
                               int8 && !gives_real_result(&self, original) ? LAMINA_INT8 : LAMINA_FLOAT32));
    }
    return LAMINA_OK;
}
