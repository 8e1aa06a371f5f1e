/* Results are compared where they are computed, before they are joined, so that boxes cannot hide scores. */
#include <math.h>

#include "graph/distance.h"
#include "quant/probe.h"

typedef struct assessor {
    const lm_network *network;
    lm_arena arena, scratch;
    int samples;
    bool *is_result;         /* by tensor id */
    lamina_tensor **inputs;  /* by sample */
    lamina_tensor **results; /* of the float model, by sample */
} assessor;

/* What follows an operator that picks by value, such as a suppression, cannot be compared element by element. */
static bool is_comparable(const lm_network *network, const lm_tensor *tensor) {
    return tensor->type == LAMINA_FLOAT32 && lm_shape_is_known(&tensor->shape) &&
           (!tensor->producer || tensor->producer->op != LM_OP_DETECTION_POST_PROCESS) &&
           network->facts[tensor->id].varies;
}

static lamina_status find_results(assessor *self) {
    const lm_network *network = self->network;
    const lm_graph *graph = network->graph;
    bool *marks;
    LM_ALLOCATED(marks =
                     lm_arena_copy(&self->arena, network->uses.is_output, (size_t)graph->tensor_count, sizeof *marks));
    for (int n = graph->node_count - 1; n >= 0; n--) {
        const lm_node *node = graph->nodes[n];
        for (int i = 0; i < node->output_count; i++) {
            const lm_tensor *output = node->output[i];
            if (!output || !marks[output->id] ||
                (is_comparable(network, output) && !lm_joins(node) && !lm_only_moves(network, node)))
                continue;
            marks[output->id] = false;
            for (int k = 0; k < node->input_count; k++)
                if (node->input[k] && node->input[k]->producer && network->facts[node->input[k]->id].varies)
                    marks[node->input[k]->id] = true;
        }
    }
    self->is_result = marks;
    return LAMINA_OK;
}

static lamina_status copy_tensors(lm_arena *arena, const lamina_tensor *tensors, int count, lamina_tensor **copies) {
    LM_ALLOCATED(*copies = lm_arena_copy(arena, tensors, (size_t)count, sizeof *tensors));
    for (int i = 0; i < count; i++)
        LM_ALLOCATED((*copies)[i].data = lm_arena_copy(arena, tensors[i].data, tensors[i].bytes, 1));
    return LAMINA_OK;
}

static lamina_status record_float_results(assessor *self, lm_probe_session *probe) {
    const lm_network *network = self->network;
    lm_graph *graph;
    LM_TRY(find_results(self));
    LM_TRY(lm_network_clone(network, &self->arena, &graph));
    LM_TRY(lm_choose_outputs(graph, self->is_result, graph->tensor_count));
    LM_TRY(lm_probe_open(probe, graph, network->session));
    LM_NEW(&self->arena, self->inputs, self->samples);
    LM_NEW(&self->arena, self->results, self->samples);
    for (int sample = 0; sample < self->samples; sample++) {
        const lamina_tensor *inputs;
        LM_TRY(network->samples->read(network->samples->context,
                                      (int)((int64_t)sample * network->samples->count / self->samples), &inputs));
        LM_TRY(copy_tensors(&self->arena, inputs, graph->input_count, &self->inputs[sample]));
        LM_TRY(lm_probe_run(probe, inputs));
        LM_TRY(copy_tensors(&self->arena, probe->outputs, graph->output_count, &self->results[sample]));
    }
    return LAMINA_OK;
}

static lamina_status assess(assessor *self, const lm_weighted *layer, lm_probe_session *probe, double *damage) {
    const lm_network *network = self->network;
    bool *is_int8;
    lm_graph *graph;
    lm_distance *distances;
    lm_arena_reset(&self->scratch);
    LM_TRY(lm_network_assign(network, layer, &self->scratch, &is_int8));
    LM_TRY(lm_network_emit(network, is_int8, layer, &self->scratch, &graph));
    LM_TRY(lm_choose_outputs(graph, self->is_result, network->graph->tensor_count));
    LM_NEW(&self->scratch, distances, graph->output_count);
    LM_TRY(lm_probe_open(probe, graph, network->session));
    for (int sample = 0; sample < self->samples; sample++) {
        LM_TRY(lm_probe_run(probe, self->inputs[sample]));
        for (int i = 0; i < graph->output_count; i++) {
            const lm_tensor *port = graph->outputs[i];
            const lm_tensor got = lm_tensor_with_data(port, &probe->outputs[i]);
            const lm_tensor wanted = lm_tensor_with_data(network->graph->tensors[port->id], &self->results[sample][i]);
            if (lm_shape_equal(&got.shape, &wanted.shape))
                lm_distance_add(&distances[i], &got, &wanted);
        }
    }
    double squares = 0;
    for (int i = 0; i < graph->output_count; i++)
        squares += distances[i].count ? pow(lm_distance_value(&distances[i]), 2) : 0;
    *damage = sqrt(squares / (double)lm_max(graph->output_count, 1));
    return LAMINA_OK;
}

lamina_status lm_network_damage(const lm_network *network, const bool *is_int8, int count, double *damage) {
    assessor self = {.network = network, .samples = (int)lm_min(count, network->samples->count)};
    lm_probe_session probe = {0};
    lamina_status status = record_float_results(&self, &probe);
    for (int i = 0; i < network->layer_count && status == LAMINA_OK; i++) {
        lm_probe_close(&probe);
        lm_network_progress(network, "ranking layers", i, network->layer_count);
        damage[i] = NAN;
        if (is_int8[network->layers[i].node->output[0]->id])
            status = assess(&self, &network->layers[i], &probe, &damage[i]);
    }
    lm_probe_close(&probe);
    lm_arena_free(&self.scratch);
    lm_arena_free(&self.arena);
    return status;
}
