#include "quant/stepper.h"

#include <stdlib.h>
#include <string.h>

#include "quant/probe.h"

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

/* The nodes from `done` to `end`, as a graph from what is kept to what will be needed. */
static lamina_status make_stretch(lm_stepper *self, int end, lm_graph **made) {
    LM_TRY(lm_graph_clone(self->graph, &self->scratch, made));
    lm_graph *graph = *made;
    bool *wanted;
    LM_NEW(&self->scratch, wanted, graph->tensor_count);
    graph->nodes += self->done;
    graph->node_count = end - self->done;
    graph->inputs = NULL;
    graph->input_count = 0;
    for (int n = 0; n < graph->node_count; n++) {
        const lm_node *node = graph->nodes[n];
        for (int i = 0; i < node->input_count; i++) {
            lm_tensor *input = node->input[i];
            if (!input || !self->values[input->id] || wanted[input->id])
                continue;
            wanted[input->id] = true;
            input->producer = NULL;
            input->type = self->values[input->id]->type;
            input->shape = LM_UNKNOWN_SHAPE;
            input->dim_name = NULL;
            input->default_dim = NULL;
            LM_TRY(lm_graph_add_input(graph, input));
        }
        for (int i = 0; i < node->output_count; i++)
            if (node->output[i])
                wanted[node->output[i]->id] = self->last_reader[node->output[i]->id] >= end;
    }
    for (int i = 0; i < graph->input_count; i++)
        wanted[graph->inputs[i]->id] = false;
    return lm_choose_outputs(graph, wanted, graph->tensor_count);
}

static lamina_status run_stretch(lm_stepper *self, int end, lm_probe_session *probe) {
    lm_graph *graph;
    lamina_tensor *inputs;
    LM_TRY(make_stretch(self, end, &graph));
    LM_NEW(&self->scratch, inputs, graph->input_count);
    if (graph->output_count)
        LM_TRY(lm_probe_open(probe, graph, self->options));
    for (int sample = 0; sample < self->samples; sample++) {
        for (int i = 0; i < graph->input_count; i++)
            inputs[i] = self->values[graph->inputs[i]->id][sample];
        if (graph->output_count)
            LM_TRY(lm_probe_run(probe, inputs));
        for (int i = 0; i < graph->output_count; i++)
            LM_TRY(keep(self, graph->outputs[i], sample, &probe->outputs[i]));
        for (int i = 0; i < graph->input_count; i++)
            if (self->last_reader[graph->inputs[i]->id] < end) {
                free(inputs[i].data);
                self->values[graph->inputs[i]->id][sample].data = NULL;
            }
    }
    return LAMINA_OK;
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
