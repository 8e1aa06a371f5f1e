/* The time that a frame takes before and after the model. */
#include "base/clock.h"
#include "task/measure.h"

enum { REPEATS = 10, FRAME_WIDTH = 640, FRAME_HEIGHT = 480 };

typedef struct frame {
    lm_model_inputs *model;
    lm_recipe recipe;
    lm_image photo;
    lm_tensor input, *outputs;
    lm_placement placement;
} frame;

static lamina_status preprocess(frame *self, lm_arena *scratch) {
    return lm_photo_to_tensor(&self->recipe.preprocess, &self->photo, scratch, &self->input, &self->placement);
}

static lamina_status postprocess(frame *self, lm_arena *scratch) {
    lm_predictions predictions;
    return lm_decode(&self->recipe.decoder, lm_recipe_selection(&self->recipe, &self->model->options->vision),
                     self->outputs, 0, &self->placement, scratch, &predictions);
}

/* A stage that the model cannot take leaves its timing unknown. The first run warms up. */
static void time_stage(lamina_status (*stage)(frame *self, lm_arena *scratch), frame *self, lm_timing *timing) {
    double times_us[1 + REPEATS];
    lm_arena scratch = {0};
    lamina_status status = LAMINA_OK;
    for (int i = 0; i <= REPEATS && status == LAMINA_OK; i++) {
        lm_arena_reset(&scratch);
        const double start_us = lm_now_us();
        status = stage(self, &scratch);
        times_us[i] = lm_now_us() - start_us;
    }
    lm_arena_free(&scratch);
    *timing = lm_timing_of(times_us + 1, status == LAMINA_OK ? REPEATS : 0);
}

static lamina_status find_photo(frame *self, lm_strings files, lm_arena *arena) {
    const char **paths;
    LM_NEW(arena, paths, self->model->graph->input_count);
    LM_TRY(lm_model_inputs_assign(self->model, files, paths));
    if (paths[0] && lm_is_photo(paths[0]))
        return lm_image_read(arena, paths[0], lm_least_photo_side(&self->recipe.preprocess, &self->input.shape),
                             &self->photo);
    self->photo = (lm_image){
        .width = FRAME_WIDTH, .height = FRAME_HEIGHT, .full_width = FRAME_WIDTH, .full_height = FRAME_HEIGHT};
    LM_NEW(arena, self->photo.pixels, FRAME_WIDTH * FRAME_HEIGHT * LM_RGB);
    return LAMINA_OK;
}

lamina_status lm_measure_processing(lm_model_inputs *model, lm_strings files, lm_report *report) {
    const lm_graph *graph = model->graph;
    frame self = {.model = model};
    lm_image_axes axes;
    if (!graph->input_count || !lm_image_axes_of(&model->inputs[0].shape, &axes))
        return LAMINA_OK;
    const lamina_status understood = lm_model_inputs_recipe(model, graph, &self.recipe);
    if (understood != LAMINA_OK)
        return understood == LAMINA_ERROR_ARGUMENT ? understood : LAMINA_OK;
    self.input = lm_tensor_with_data(graph->inputs[0], &model->inputs[0]);
    self.placement = lm_placement_of_shape(&self.input.shape);
    LM_TRY(lm_tensor_alloc(&self.input, report->arena));
    LM_TRY(find_photo(&self, files, report->arena));
    if (self.recipe.preprocess.stated)
        time_stage(preprocess, &self, &report->preprocess);
    LM_NEW(report->arena, self.outputs, graph->output_count);
    for (int i = 0; i < graph->output_count; i++)
        self.outputs[i] = lm_tensor_with_data(graph->outputs[i], &model->outputs[i]);
    if (self.recipe.decoder.kind != LM_DECODE_TENSORS)
        time_stage(postprocess, &self, &report->postprocess);
    return LAMINA_OK;
}
