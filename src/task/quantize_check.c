#include "task/quantize_check.h"

#include <math.h>

#include "base/map.h"
#include "task/json.h"
#include "task/scorecard.h"

/* An output of all zeros has an error of 1. Agreement shows a collapse only once there are enough classes or boxes. */
static const double collapsed_error = 0.9, collapsed_agreement = 0.2, noticeable_error = 0.1;
enum { ENOUGH_PREDICTIONS = 8 };

/* An input that has become 8-bit takes the float model's, rounded. */
lamina_status lm_trial_run(lm_trial *trial, lm_calibration_set *set, int example) {
    lm_predictor *self = &trial->predictor, *reference = set->model;
    LM_TRY(lm_predictor_run(reference, set->checked.paths[example]));
    lm_model_inputs_clear(&self->head);
    self->head.placement = reference->head.placement;
    for (int i = 0; i < self->head.graph->input_count; i++) {
        lamina_tensor *input = &self->head.inputs[i];
        const lm_tensor *port = self->head.graph->inputs[i];
        *input = reference->head.inputs[i];
        if (input->type == port->type)
            continue;
        lm_tensor rounded = {.type = port->type, .shape = input->shape, .quant = port->quant};
        LM_TRY(lm_tensor_alloc(&rounded, &self->head.data));
        lm_tensor_from_reals(&rounded, input->data);
        *input = (lamina_tensor){rounded.type, rounded.shape, rounded.data, lm_tensor_bytes(&rounded)};
    }
    return lm_predictor_run_inputs(self);
}

static uint64_t hash_outputs(const lm_predictor *predictor) {
    uint64_t hash = 0;
    for (int i = 0; i < predictor->output_count; i++)
        hash = lm_hash(hash, predictor->outputs[i].data, lm_tensor_bytes(&predictor->outputs[i]));
    return hash;
}

/* `frozen`: it gave the same for every example, and the float model did not. */
static lamina_status judge(lm_trial *self, const lm_agreement *agreement, const lm_predictor *reference, bool frozen) {
    const lm_predictor *own = &self->predictor;
    double error = 0;
    for (int i = 0; i < own->output_count; i++)
        if (lm_type_is_float(reference->outputs[i].type))
            error = fmax(error, lm_distance_value(&agreement->outputs[i]));
    const int64_t predictions = agreement->classes.count + agreement->boxes.theirs;
    const double share = fmax(lm_json_number_at(self->agreement, "top1"), lm_json_number_at(self->agreement, "f1"));
    self->loss = predictions ? 1 - share : error;
    /* Where rows are sorted by score, a small change moves many, so the error says little. */
    const bool sorted = own->recipe.decoder.kind == LM_DECODE_SSD || own->recipe.decoder.kind == LM_DECODE_BOXES;
    if (own->warning && !own->recipe.random_weights)
        self->collapse = own->warning;
    else if (frozen && error >= noticeable_error)
        self->collapse = "it gives the same for every input";
    else if (predictions >= ENOUGH_PREDICTIONS && share < collapsed_agreement && !own->recipe.random_weights)
        LM_ALLOCATED(self->collapse = lm_arena_printf(
                         &self->arena, "it agrees with the float model on %.0f%% of the predictions", 100 * share));
    else if (error >= collapsed_error && !sorted)
        LM_ALLOCATED(self->collapse = lm_arena_printf(&self->arena, "an output has a relative error of %.3g", error));
    return LAMINA_OK;
}

lamina_status lm_trial_check(lm_trial *self, lm_calibration_set *set) {
    lm_predictor *own = &self->predictor, *reference = set->model;
    const lm_task_options *options = reference->head.options;
    lm_agreement agreement = {0};
    uint64_t first[2] = {0};
    bool varies[2] = {false};
    LM_TRY_IN(lm_predictor_open_content(own, options->output, self->content, options), "reading the result back");
    for (int i = 0; i < set->checked.count; i++) {
        set->samples.progress(set, "checking", i, set->checked.count);
        LM_TRY(lm_trial_run(self, set, i));
        LM_TRY(lm_agreement_add(&agreement, &self->arena, own, reference, &options->vision));
        for (int side = 0; side < 2; side++) {
            const uint64_t hash = hash_outputs(side ? reference : own);
            first[side] = i ? first[side] : hash;
            varies[side] |= hash != first[side];
        }
    }
    LM_ALLOCATED(self->agreement = json_object());
    LM_TRY(lm_agreement_json(&agreement, own, reference, self->agreement));
    return judge(self, &agreement, reference, varies[1] && !varies[0]);
}

void lm_trial_close(lm_trial *self) {
    json_decref(self->agreement);
    lm_predictor_close(&self->predictor);
    lm_arena_free(&self->arena);
    *self = (lm_trial){0};
}
