#include "task/layer_errors.h"

#include "base/map.h"
#include "graph/op.h"
#include "graph/uses.h"

typedef struct model_side {
    lm_uses uses;
    bool *varies, *probed; /* by tensor id */
} model_side;

static lamina_status describe_side(lm_arena *arena, const lm_graph *graph, model_side *side) {
    LM_NEW(arena, side->probed, graph->tensor_count);
    LM_TRY(lm_uses_find(graph, arena, &side->uses));
    return lm_find_varying(graph, arena, &side->varies);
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
static const lm_tensor *result_of(const lm_node *node, const model_side *side) {
    const lm_uses *uses = &side->uses;
    const lm_tensor *result = lm_output_of(node, 0);
    if (!result || !side->varies[result->id] || !gives_real_values(node))
        return NULL;
    const lm_node *quantiser = lm_sole_reader(uses, result);
    const lm_tensor *stored = quantiser && quantiser->op == LM_OP_QUANTIZE_LINEAR ? lm_output_of(quantiser, 0) : NULL;
    const lm_node *dequantiser = stored && lm_reader_count(uses, stored) ? lm_reader(uses, stored, 0) : NULL;
    return dequantiser && dequantiser->op == LM_OP_DEQUANTIZE_LINEAR && lm_output_of(dequantiser, 0)
               ? dequantiser->output[0]
               : result;
}

/* Whether only a SiLU or a HardSwish reads it. */
static bool feeds_gate(const lm_uses *uses, const lm_tensor *tensor) {
    const int readers = lm_reader_count(uses, tensor);
    const lm_op first = readers ? lm_reader(uses, tensor, 0)->op : LM_OP_UNSUPPORTED;
    return readers == 2
               ? (first == LM_OP_SIGMOID || first == LM_OP_HARD_SIGMOID) && lm_reader(uses, tensor, 1)->op == LM_OP_MUL
               : readers == 1 && first == LM_OP_HARD_SWISH;
}

static lamina_status pair_layers(lm_layer_errors *self, const lm_graph *graph, const lm_graph *reference,
                                 lm_graph *const *clones) {
    lm_arena *arena = &self->arena;
    model_side sides[2];
    LM_TRY(describe_side(arena, graph, &sides[0]));
    LM_TRY(describe_side(arena, reference, &sides[1]));
    lm_map by_output = {0}, by_name = {0};
    for (int n = 0; n < reference->node_count; n++) {
        lm_node *node = reference->nodes[n];
        if (result_of(node, &sides[1])) {
            LM_TRY(lm_map_put(&by_output, arena, node->output[0]->name, node));
            LM_TRY(lm_map_put(&by_name, arena, node->name, node));
        }
    }
    for (int n = 0; n < graph->node_count; n++) {
        const lm_node *node = graph->nodes[n], *twin = NULL;
        const lm_tensor *results[2] = {result_of(node, &sides[0])};
        if (results[0] && !(twin = lm_map_get(&by_output, node->output[0]->name)) &&
            (twin = lm_map_get(&by_name, node->name)))
            twin = twin->op == node->op ? twin : NULL;
        results[1] = twin ? result_of(twin, &sides[1]) : NULL;
        if (!twin || sides[0].probed[results[0]->id] || sides[1].probed[results[1]->id])
            continue;
        /* The quantiser clips where such an activation is flat, so only what it gives is judged. */
        if (self->rescaled && (feeds_gate(&sides[0].uses, results[0]) || feeds_gate(&sides[1].uses, results[1])))
            continue;
        LM_PUSH(arena, self->layers, self->count, (lm_layer_error){.node = node});
        for (int side = 0; side < 2; side++) {
            sides[side].probed[results[side]->id] = true;
            LM_TRY(lm_graph_add_output(clones[side], clones[side]->tensors[results[side]->id]));
        }
    }
    return LAMINA_OK;
}

lamina_status lm_layer_errors_open(lm_layer_errors *self, const lm_graph *graph, const lm_graph *reference,
                                   const lamina_options *options) {
    *self = (lm_layer_errors){.rescaled = lm_is_rescaled(graph) || lm_is_rescaled(reference)};
    lm_graph *clones[2];
    for (int side = 0; side < 2; side++) {
        LM_TRY(lm_graph_clone(side ? reference : graph, &self->arena, &clones[side]));
        clones[side]->outputs = NULL;
        clones[side]->output_count = 0;
    }
    LM_TRY(pair_layers(self, graph, reference, clones));
    for (int side = 0; side < 2 && self->count; side++) {
        LM_TRY(lm_graph_prune(clones[side]));
        LM_TRY(lm_probe_open(&self->probes[side], clones[side], options));
    }
    return LAMINA_OK;
}

void lm_layer_errors_close(lm_layer_errors *self) {
    for (int side = 0; side < 2; side++)
        lm_probe_close(&self->probes[side]);
    lm_arena_free(&self->scratch);
    lm_arena_free(&self->arena);
    *self = (lm_layer_errors){0};
}

static lamina_status add_pair(lm_layer_errors *self, lm_layer_error *layer, const lm_tensor pair[2]) {
    if (!self->rescaled) {
        lm_distance_add(&layer->distance, &pair[0], &pair[1]);
        return LAMINA_OK;
    }
    lm_arena_reset(&self->scratch);
    LM_TRY(lm_rescaled_distance_add(&layer->by_channel, &pair[0], &pair[1], &self->arena, &self->scratch));
    layer->distance = lm_rescaled_distance_of(&layer->by_channel);
    return LAMINA_OK;
}

lamina_status lm_layer_errors_add(lm_layer_errors *self, const lamina_tensor *inputs,
                                  const lamina_tensor *reference_inputs) {
    for (int side = 0; side < 2 && self->count; side++)
        LM_TRY(lm_probe_run(&self->probes[side], side ? reference_inputs : inputs));
    for (int i = 0; i < self->count; i++) {
        lm_tensor pair[2];
        bool real[2];
        for (int side = 0; side < 2; side++) {
            pair[side] = lm_tensor_with_data(self->probes[side].graph->outputs[i], &self->probes[side].outputs[i]);
            real[side] = lm_type_is_float(pair[side].type) || pair[side].quant.count;
        }
        if (real[0] && real[1] && lm_shape_equal(&pair[0].shape, &pair[1].shape))
            LM_TRY(add_pair(self, &self->layers[i], pair));
    }
    return LAMINA_OK;
}
