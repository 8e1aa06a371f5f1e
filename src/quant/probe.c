#include "quant/probe.h"

#include "session/session.h"

lamina_status lm_probe_open(lm_probe_session *self, const lm_graph *graph, const lamina_options *options) {
    *self = (lm_probe_session){.graph = graph};
    LM_NEW(graph->arena, self->outputs, graph->output_count);
    LM_TRY(lm_model_wrap(graph, &self->model));
    return lamina_session_create(self->model, options, &self->session);
}

lamina_status lm_probe_run(lm_probe_session *self, const lamina_tensor *inputs) {
    for (int i = 0; i < self->graph->output_count; i++)
        self->outputs[i].data = NULL;
    return lamina_session_run(self->session, inputs, self->outputs);
}

void lm_probe_close(lm_probe_session *self) {
    lamina_session_free(self->session);
    lamina_model_free(self->model);
    *self = (lm_probe_session){0};
}

lamina_status lm_choose_outputs(lm_graph *graph, const bool *wanted, int id_count) {
    graph->outputs = NULL;
    graph->output_count = 0;
    for (int id = 0; id < id_count; id++)
        if (wanted[id])
            LM_TRY(lm_graph_add_output(graph, graph->tensors[id]));
    return lm_graph_prune(graph);
}

static bool is_turned(const lm_network *network, const lm_tensor *tensor) {
    return network->graph->format != LM_FORMAT_TFLITE && tensor->shape.rank == 4 && tensor->producer;
}

int lm_observed_axis(const lm_network *network, const lm_tensor *tensor, int axis) {
    return !is_turned(network, tensor) ? axis : axis == 1 ? -1 : 2;
}

/* Appends the transpose that puts an image's channels last, which is how the engine holds them. */
static lamina_status turn(lm_graph *graph, lm_tensor **image) {
    lm_tensor *turned;
    lm_node *node;
    LM_TRY(lm_graph_add_tensor(graph, (*image)->name, (*image)->type, LM_UNKNOWN_SHAPE, &turned));
    LM_TRY(lm_node_create(graph->arena, turned->name, LM_OP_TRANSPOSE, image, 1, &turned, 1, &node));
    LM_TRY(lm_attr_set_ints(node, graph->arena, "perm", (int64_t[]){0, 2, 3, 1}, 4));
    *image = turned;
    return lm_graph_add_node(graph, node);
}

typedef struct observation {
    const char *stage;
    lm_observer *observe;
    void *context;
    lm_arena arena;
    lm_probe_session probe;
} observation;

static lamina_status observe_samples(observation *self, const lm_network *network, const bool *wanted) {
    const int count = network->samples->count;
    lm_graph *graph;
    int *ids;
    LM_TRY(lm_network_clone(network, &self->arena, &graph));
    LM_TRY(lm_choose_outputs(graph, wanted, graph->tensor_count));
    if (!graph->output_count)
        return LAMINA_OK;
    LM_NEW(&self->arena, ids, graph->output_count);
    for (int i = 0; i < graph->output_count; i++) {
        ids[i] = graph->outputs[i]->id;
        if (is_turned(network, network->graph->tensors[ids[i]]))
            LM_TRY(turn(graph, &graph->outputs[i]));
    }
    LM_TRY(lm_probe_open(&self->probe, graph, network->session));
    for (int sample = 0; sample < count; sample++) {
        const lamina_tensor *inputs;
        lm_network_progress(network, self->stage, sample, count);
        LM_TRY(lm_network_read(network, sample, count, &inputs));
        LM_TRY(lm_probe_run(&self->probe, inputs));
        for (int i = 0; i < graph->output_count; i++)
            self->observe(self->context, ids[i], &self->probe.outputs[i]);
    }
    return LAMINA_OK;
}

lamina_status lm_network_observe(const lm_network *network, const bool *wanted, const char *stage, lm_observer *observe,
                                 void *context) {
    observation self = {stage, observe, .context = context};
    const lamina_status status = observe_samples(&self, network, wanted);
    lm_probe_close(&self.probe);
    lm_arena_free(&self.arena);
    return status;
}
