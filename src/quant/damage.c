/* Results are compared where they are computed, before they are joined, so that boxes cannot hide scores. */
#include <math.h>

#include "graph/distance.h"
#include "quant/stepper.h"

typedef struct assessor {
    const lm_network *network;
    lm_arena arena, scratch;
    int samples;
    lm_stepper stepper;  /* through the float model, so that no trial repeats what comes before its layer */
    bool *is_result;     /* by tensor id */
    lm_tensor **results; /* of the float model, by tensor id and sample */
    int result_count;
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

static lamina_status record_float_results(assessor *self, lm_probe_session *probe) {
    const lm_network *network = self->network;
    lm_graph *whole, *graph;
    LM_TRY(find_results(self));
    LM_TRY(lm_network_clone(network, &self->arena, &whole));
    LM_TRY(lm_stepper_open(&self->stepper, whole, self->samples, network->session));
    LM_TRY(lm_network_clone(network, &self->arena, &graph));
    LM_TRY(lm_choose_outputs(graph, self->is_result, graph->tensor_count));
    LM_TRY(lm_probe_open(probe, graph, network->session));
    LM_NEW(&self->arena, self->results, graph->tensor_count);
    self->result_count = graph->output_count;
    for (int sample = 0; sample < self->samples; sample++) {
        const lamina_tensor *inputs;
        LM_TRY(lm_network_read(network, sample, self->samples, &inputs));
        LM_TRY(lm_stepper_feed(&self->stepper, sample, inputs));
        LM_TRY(lm_probe_run(probe, inputs));
        for (int i = 0; i < graph->output_count; i++) {
            lm_tensor **results = &self->results[graph->outputs[i]->id];
            if (!*results)
                LM_NEW(&self->arena, *results, self->samples);
            lm_tensor *result = *results + sample;
            *result = lm_tensor_with_data(graph->outputs[i], &probe->outputs[i]);
            LM_ALLOCATED(result->data = lm_arena_copy(&self->arena, result->data, lm_tensor_bytes(result), 1));
        }
    }
    return LAMINA_OK;
}

/* The model from `layer` on, with that alone in int8, as far as the results that it can change. */
static lamina_status make_trial(assessor *self, const lm_weighted *layer, lm_graph **graph) {
    const lm_network *network = self->network;
    bool *is_int8, *changes;
    LM_NEW(&self->scratch, changes, network->graph->tensor_count);
    changes[layer->node->input[1]->id] = true;
    lm_mark_dependents(network->graph, changes);
    for (int id = 0; id < network->graph->tensor_count; id++)
        changes[id] &= self->is_result[id];
    LM_TRY(lm_stepper_advance(&self->stepper, lm_stepper_find(&self->stepper, layer)));
    LM_TRY(lm_network_assign(network, layer, &self->scratch, &is_int8));
    LM_TRY(lm_network_emit(network, is_int8, layer, &self->scratch, graph));
    return lm_stepper_resume(&self->stepper, *graph, changes);
}

static lamina_status assess(assessor *self, const lm_weighted *layer, lm_probe_session *probe, double *damage) {
    lm_graph *graph;
    lm_distance *distances;
    lm_arena_reset(&self->scratch);
    LM_TRY(make_trial(self, layer, &graph));
    LM_NEW(&self->scratch, distances, graph->output_count);
    if (graph->output_count)
        LM_TRY(lm_probe_open(probe, graph, self->network->session));
    for (int sample = 0; sample < self->samples && graph->output_count; sample++) {
        LM_TRY(lm_stepper_run(&self->stepper, probe, sample));
        for (int i = 0; i < graph->output_count; i++) {
            const lm_tensor got = lm_tensor_with_data(graph->outputs[i], &probe->outputs[i]);
            const lm_tensor *wanted = &self->results[graph->outputs[i]->id][sample];
            if (lm_shape_equal(&got.shape, &wanted->shape))
                lm_distance_add(&distances[i], &got, wanted);
        }
    }
    double squares = 0;
    for (int i = 0; i < graph->output_count; i++)
        squares += distances[i].count ? pow(lm_distance_value(&distances[i]), 2) : 0;
    *damage = sqrt(squares / (double)lm_max(self->result_count, 1));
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
    lm_stepper_close(&self.stepper);
    lm_arena_free(&self.scratch);
    lm_arena_free(&self.arena);
    return status;
}
