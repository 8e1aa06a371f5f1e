/* Steps through the float model and the int8 one side by side, so that each layer is fitted to the input that it will
 * really get, with the errors of all the layers before it. */
#include "quant/network.h"
#include "quant/rounding.h"
#include "quant/stepper.h"

/* The samples that are held at once do not grow with their number. */
enum { MOST_SAMPLES = 24, HELD_BYTES = 600 << 20, HELD_TENSORS = 3 };
enum { PLACES_PER_FEATURE = 32, FEWEST_PLACES = 2048, MOST_PLACES = 4096 };
enum { REAL, INT8, MODELS };

typedef struct fitter {
    lm_network *network;
    lm_arena arena, scratch;
    lm_graph *graphs[MODELS];
    lm_stepper steppers[MODELS];
} fitter;

static int samples_to_hold(const lm_network *network) {
    size_t largest = 1;
    for (int i = 0; i < network->layer_count; i++) {
        const lm_node *node = network->layers[i].node;
        if (lm_facts_of(network, node)->form.exists)
            largest = (size_t)lm_max((int64_t)largest, (int64_t)lm_max((int64_t)lm_tensor_bytes(node->input[0]),
                                                                       (int64_t)lm_tensor_bytes(node->output[0])));
    }
    return (int)lm_clamp((int64_t)(HELD_BYTES / HELD_TENSORS / largest), 1,
                         lm_min(MOST_SAMPLES, network->samples->count));
}

static lamina_status start(fitter *self, const bool *is_int8) {
    const lm_network *network = self->network;
    const int held = samples_to_hold(network);
    LM_TRY(lm_network_clone(network, &self->arena, &self->graphs[REAL]));
    LM_TRY(lm_network_emit(network, is_int8, NULL, &self->arena, &self->graphs[INT8]));
    for (int model = 0; model < MODELS; model++)
        LM_TRY(lm_stepper_open(&self->steppers[model], self->graphs[model], held, network->session));
    for (int sample = 0; sample < held; sample++) {
        const lamina_tensor *inputs;
        LM_TRY(lm_network_read(network, sample, held, &inputs));
        for (int model = 0; model < MODELS; model++)
            LM_TRY(lm_stepper_feed(&self->steppers[model], sample, inputs));
    }
    return LAMINA_OK;
}

static lamina_status fit_layer(fitter *self, lm_weighted *layer) {
    lm_node *nodes[MODELS];
    for (int model = 0; model < MODELS; model++) {
        nodes[model] = lm_stepper_find(&self->steppers[model], layer);
        LM_TRY(lm_stepper_advance(&self->steppers[model], nodes[model]));
    }
    lm_patches patches = {layer, self->steppers[REAL].values[nodes[REAL]->input[0]->id],
                          self->steppers[INT8].values[nodes[INT8]->input[0]->id], &nodes[INT8]->input[0]->quant,
                          .samples = self->steppers[REAL].samples};
    lm_arena_reset(&self->scratch);
    if (layer->node->op != LM_OP_CONV_TRANSPOSE)
        LM_TRY(lm_patches_choose(&patches,
                                 lm_clamp(PLACES_PER_FEATURE * lm_block_width(layer), FEWEST_PLACES, MOST_PLACES),
                                 &self->scratch));
    LM_TRY(lm_round_layer(layer, patches.count ? &patches : NULL, patches.quant->scale[0],
                          lm_facts_of(self->network, layer->node)->encoding.scale, &self->scratch));
    lm_emit_bias(layer, layer->fitted_bias, nodes[INT8]);
    return LAMINA_OK;
}

lamina_status lm_network_fit(lm_network *network, const bool *is_int8) {
    fitter self = {.network = network};
    lamina_status status = start(&self, is_int8);
    for (int i = 0; i < network->layer_count && status == LAMINA_OK; i++) {
        lm_network_progress(network, "rounding", i, network->layer_count);
        if (is_int8[network->layers[i].node->output[0]->id])
            status = fit_layer(&self, &network->layers[i]);
    }
    for (int model = 0; model < MODELS; model++)
        lm_stepper_close(&self.steppers[model]);
    lm_arena_free(&self.scratch);
    lm_arena_free(&self.arena);
    return status;
}
