#include "quant/stepper.h"

#include <stdlib.h>
#include <string.h>

lamina_status lm_stepper_open(lm_stepper *self, const lm_graph *graph, int samples, const lamina_options *options) {
    *self = (lm_stepper){.graph = graph, .options = options, .samples = samples};
    LM_NEW(&self->arena, self->last_reader, graph->tensor_count);
    LM_NEW(&self->arena, self->values, graph->tensor_count);
    for (int n = 0; n < graph->node_count; n++)
        for (int i = 0; i < graph->nodes[n]->input_count; i++)
            if (graph->nodes[n]->input[i])
                self->last_reader[graph->nodes[n]->input[i]->id] = n;
    return LAMINA_OK;
}

void lm_stepper_close(lm_stepper *self) {
    for (int id = 0; self->values && id < self->graph->tensor_count; id++)
        for (int sample = 0; self->values[id] && sample < self->samples; sample++)
            free(self->values[id][sample].data);
    lm_arena_free(&self->scratch);
    lm_arena_free(&self->arena);
    *self = (lm_stepper){0};
}

static lamina_status keep(lm_stepper *self, const lm_tensor *tensor, int sample, const lamina_tensor *value) {
    if (!self->values[tensor->id])
        LM_NEW(&self->arena, self->values[tensor->id], self->samples);
    lm_tensor copy = {
        .type = tensor->quant.count ? tensor->type : value->type, .shape = value->shape, .quant = tensor->quant};
    const size_t bytes = lm_tensor_bytes(&copy);
    LM_ALLOCATED(copy.data = malloc(bytes + 1));
    self->values[tensor->id][sample] = (lamina_tensor){copy.type, copy.shape, copy.data, bytes};
    if (copy.type != value->type)
        lm_tensor_from_reals(&copy, value->data);
    else if (bytes)
        memcpy(copy.data, value->data, bytes);
    return LAMINA_OK;
}

lamina_status lm_stepper_feed(lm_stepper *self, int sample, const lamina_tensor *inputs) {
    for (int i = 0; i < self->graph->input_count; i++)
        LM_TRY(keep(self, self->graph->inputs[i], sample, &inputs[i]));
    return LAMINA_OK;
}

lamina_status lm_stepper_resume(const lm_stepper *self, lm_graph *graph, const bool *wanted) {
    const int count = self->graph->tensor_count;
    bool *is_input;
    LM_NEW(graph->arena, is_input, count);
    for (int id = 0; id < count; id++)
        if (self->values[id])
            graph->tensors[id]->producer = NULL;
    LM_TRY(lm_choose_outputs(graph, wanted, count));
    graph->inputs = NULL;
    graph->input_count = 0;
    for (int n = 0; n < graph->node_count; n++)
        for (int i = 0; i < graph->nodes[n]->input_count; i++) {
            lm_tensor *input = graph->nodes[n]->input[i];
            if (!input || input->id >= count || !self->values[input->id] || is_input[input->id])
                continue;
            is_input[input->id] = true;
            input->type = self->values[input->id]->type;
            input->shape = LM_UNKNOWN_SHAPE;
            input->dim_name = NULL;
            input->default_dim = NULL;
            LM_TRY(lm_graph_add_input(graph, input));
        }
    return LAMINA_OK;
}

lamina_status lm_stepper_run(const lm_stepper *self, lm_probe_session *probe, int sample) {
    lamina_tensor *inputs;
    LM_NEW(probe->graph->arena, inputs, probe->graph->input_count);
    for (int i = 0; i < probe->graph->input_count; i++)
        inputs[i] = self->values[probe->graph->inputs[i]->id][sample];
    return lm_probe_run(probe, inputs);
}

/* The nodes from `done` to `end`, as a graph from what is kept to what will be needed. */
static lamina_status make_stretch(lm_stepper *self, int end, lm_graph **graph) {
    bool *wanted;
    LM_NEW(&self->scratch, wanted, self->graph->tensor_count);
    for (int n = self->done; n < end; n++)
        for (int i = 0; i < self->graph->nodes[n]->output_count; i++) {
            const lm_tensor *output = self->graph->nodes[n]->output[i];
            if (output)
                wanted[output->id] = self->last_reader[output->id] >= end;
        }
    LM_TRY(lm_graph_clone(self->graph, &self->scratch, graph));
    return lm_stepper_resume(self, *graph, wanted);
}

static lamina_status run_stretch(lm_stepper *self, int end, lm_probe_session *probe) {
    lm_graph *graph;
    LM_TRY(make_stretch(self, end, &graph));
    if (!graph->output_count)
        return LAMINA_OK;
    LM_TRY(lm_probe_open(probe, graph, self->options));
    for (int sample = 0; sample < self->samples; sample++) {
        LM_TRY(lm_stepper_run(self, probe, sample));
        for (int i = 0; i < graph->output_count; i++)
            LM_TRY(keep(self, graph->outputs[i], sample, &probe->outputs[i]));
        for (int i = 0; i < graph->input_count; i++)
            if (self->last_reader[graph->inputs[i]->id] < end) {
                free(self->values[graph->inputs[i]->id][sample].data);
                self->values[graph->inputs[i]->id][sample].data = NULL;
            }
    }
    return LAMINA_OK;
}

lm_node *lm_stepper_find(const lm_stepper *self, const lm_weighted *layer) {
    lm_node *const *node = self->graph->nodes + self->done;
    while (!lm_input(*node, 1) || (*node)->input[1]->id != layer->node->input[1]->id)
        node++;
    return *node;
}

lamina_status lm_stepper_advance(lm_stepper *self, const lm_node *node) {
    int end = self->done;
    while (self->graph->nodes[end] != node)
        end++;
    lm_probe_session probe = {0};
    lm_arena_reset(&self->scratch);
    const lamina_status status = run_stretch(self, end, &probe);
    lm_probe_close(&probe);
    self->done = end;
    return status;
}
