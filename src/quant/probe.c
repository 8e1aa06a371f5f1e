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

static lamina_status observe_samples(const lm_network *network, lm_probe_session *probe, int count, const char *stage,
                                     lm_observer *observe, void *context) {
    for (int sample = 0; sample < count; sample++) {
        const lamina_tensor *inputs;
        lm_network_progress(network, stage, sample, count);
        LM_TRY(network->samples->read(network->samples->context, sample, &inputs));
        LM_TRY(lm_probe_run(probe, inputs));
        for (int i = 0; i < probe->graph->output_count; i++)
            observe(context, probe->graph->outputs[i]->id, &probe->outputs[i]);
    }
    return LAMINA_OK;
}

lamina_status lm_network_observe(const lm_network *network, const bool *wanted, int count, const char *stage,
                                 lm_observer *observe, void *context) {
    lm_arena arena = {0};
    lm_probe_session probe = {0};
    lm_graph *graph;
    lamina_status status = lm_network_clone(network, &arena, &graph);
    if (status == LAMINA_OK)
        status = lm_choose_outputs(graph, wanted, graph->tensor_count);
    if (status == LAMINA_OK && graph->output_count)
        status = lm_probe_open(&probe, graph, network->session);
    if (status == LAMINA_OK && probe.session)
        status = observe_samples(network, &probe, count, stage, observe, context);
    lm_probe_close(&probe);
    lm_arena_free(&arena);
    return status;
}
