#include "task/layer_errors.h"

#include "base/map.h"
#include "graph/op.h"
#include "session/session.h"
#include "task/model_inputs.h"

/* By tensor id. */
typedef struct tensor_use {
    const lm_node *reader; /* the last one */
    int readers;
    bool varies, probed;
} tensor_use;

static lamina_status find_uses(lm_arena *arena, const lm_graph *graph, tensor_use **found) {
    tensor_use *uses;
    LM_NEW(arena, uses, graph->tensor_count);
    for (int i = 0; i < graph->input_count; i++)
        uses[graph->inputs[i]->id].varies = true;
    for (int n = 0; n < graph->node_count; n++) {
        const lm_node *node = graph->nodes[n];
        bool varies = false;
        for (int i = 0; i < node->input_count; i++)
            if (node->input[i]) {
                tensor_use *use = &uses[node->input[i]->id];
                varies |= use->varies && !lm_node_is(node, LM_OP_READS_SHAPE);
                use->reader = node;
                use->readers++;
            }
        for (int i = 0; i < node->output_count; i++)
            if (node->output[i])
                uses[node->output[i]->id].varies = varies;
    }
    *found = uses;
    return LAMINA_OK;
}

/* Integers whose scale is another tensor cannot be compared as they stand. */
static bool gives_real_values(const lm_node *node) {
    switch (node->op) {
    case LM_OP_QUANTIZE_LINEAR:
    case LM_OP_DYNAMIC_QUANTIZE_LINEAR:
    case LM_OP_CONV_INTEGER:
    case LM_OP_MATMUL_INTEGER:
    case LM_OP_QLINEAR: return false;
    default: return true;
    }
}

/* The node's result as the next layer sees it; NULL if it is not one to compare. */
static const lm_tensor *result_of(const lm_node *node, const tensor_use *uses) {
    const lm_tensor *result = lm_output_of(node, 0);
    if (!result || !uses[result->id].varies || !gives_real_values(node))
        return NULL;
    const lm_node *quantiser = uses[result->id].readers == 1 ? uses[result->id].reader : NULL;
    const lm_tensor *stored = quantiser && quantiser->op == LM_OP_QUANTIZE_LINEAR ? lm_output_of(quantiser, 0) : NULL;
    const lm_node *dequantiser = stored ? uses[stored->id].reader : NULL;
    return dequantiser && dequantiser->op == LM_OP_DEQUANTIZE_LINEAR && lm_output_of(dequantiser, 0)
               ? dequantiser->output[0]
               : result;
}

static lamina_status pair_layers(lm_layer_errors *self, const lm_graph *graph, const lm_graph *reference) {
    lm_arena *arena = &self->arena;
    tensor_use *uses[2];
    LM_TRY(find_uses(arena, graph, &uses[0]));
    LM_TRY(find_uses(arena, reference, &uses[1]));
    lm_map by_output = {0}, by_name = {0};
    for (int n = 0; n < reference->node_count; n++) {
        lm_node *node = reference->nodes[n];
        if (result_of(node, uses[1])) {
            LM_TRY(lm_map_put(&by_output, arena, node->output[0]->name, node));
            LM_TRY(lm_map_put(&by_name, arena, node->name, node));
        }
    }
    for (int n = 0; n < graph->node_count; n++) {
        const lm_node *node = graph->nodes[n], *twin = NULL;
        const lm_tensor *results[2] = {result_of(node, uses[0])};
        if (results[0] && !(twin = lm_map_get(&by_output, node->output[0]->name)) &&
            (twin = lm_map_get(&by_name, node->name)))
            twin = twin->op == node->op ? twin : NULL;
        results[1] = twin ? result_of(twin, uses[1]) : NULL;
        if (!twin || uses[0][results[0]->id].probed || uses[1][results[1]->id].probed)
            continue;
        LM_PUSH(arena, self->layers, self->count, (lm_layer_error){.node = node});
        for (int side = 0; side < 2; side++) {
            lm_graph *clone = self->probes[side].graph;
            uses[side][results[side]->id].probed = true;
            LM_TRY(lm_graph_add_output(clone, clone->tensors[results[side]->id]));
        }
    }
    return LAMINA_OK;
}

lamina_status lm_layer_errors_open(lm_layer_errors *self, const lm_graph *graph, const lm_graph *reference,
                                   const lamina_options *options) {
    *self = (lm_layer_errors){0};
    for (int side = 0; side < 2; side++) {
        LM_TRY(lm_graph_clone(side ? reference : graph, &self->arena, &self->probes[side].graph));
        self->probes[side].graph->outputs = NULL;
        self->probes[side].graph->output_count = 0;
    }
    LM_TRY(pair_layers(self, graph, reference));
    for (struct lm_probe *probe = self->probes; probe < self->probes + 2 && self->count; probe++) {
        LM_NEW(&self->arena, probe->outputs, self->count);
        LM_TRY(lm_graph_prune(probe->graph));
        LM_TRY(lm_model_wrap(probe->graph, &probe->model));
        LM_TRY(lamina_session_create(probe->model, options, &probe->session));
    }
    return LAMINA_OK;
}

void lm_layer_errors_close(lm_layer_errors *self) {
    for (int side = 0; side < 2; side++) {
        lamina_session_free(self->probes[side].session);
        lamina_model_free(self->probes[side].model);
    }
    lm_arena_free(&self->arena);
    *self = (lm_layer_errors){0};
}

lamina_status lm_layer_errors_add(lm_layer_errors *self, const lamina_tensor *inputs,
                                  const lamina_tensor *reference_inputs) {
    for (int side = 0; side < 2 && self->count; side++) {
        for (int i = 0; i < self->count; i++)
            self->probes[side].outputs[i].data = NULL;
        LM_TRY(lamina_session_run(self->probes[side].session, side ? reference_inputs : inputs,
                                  self->probes[side].outputs));
    }
    for (int i = 0; i < self->count; i++) {
        lm_tensor pair[2];
        bool real[2];
        for (int side = 0; side < 2; side++) {
            pair[side] = lm_tensor_with_data(self->probes[side].graph->outputs[i], &self->probes[side].outputs[i]);
            real[side] = lm_type_is_float(pair[side].type) || pair[side].quant.count;
        }
        if (real[0] && real[1] && lm_shape_equal(&pair[0].shape, &pair[1].shape))
            lm_distance_add(&self->layers[i].distance, &pair[0], &pair[1]);
    }
    return LAMINA_OK;
}
