#include "task/calibration_set.h"

#include <math.h>

#include "task/input_files.h"

/* One example in four is held out, up to a number that judges a model well enough. */
enum { HELD_OUT_ONE_IN = 4, MOST_HELD_OUT = 200 };

typedef struct vetter {
    lm_calibration_set *set;
    lm_strings *files; /* by the model's input */
    const char **paths;
    int next;
    lm_examples usable;
} vetter;

static lamina_status read_sample(void *context, int index, const lamina_tensor **inputs) {
    lm_calibration_set *self = context;
    *inputs = self->model->head.inputs;
    return lm_predictor_read(self->model, self->learnt.paths[index]);
}

static void show_progress(void *context, const char *stage, int done, int total) {
    lm_calibration_set *self = context;
    if (done == 0) {
        lm_progress_clear(&self->progress);
        self->progress = lm_progress_start(self->io->err, stage, total);
    }
    lm_progress_update(&self->progress, done);
}

static lamina_status load(void *context, const char *path) {
    (void)path;
    vetter *self = context;
    lm_model_inputs *model = &self->set->model->head;
    LM_NEW(&model->arena, self->paths, model->graph->input_count);
    for (int i = 0; i < model->graph->input_count; i++)
        self->paths[i] = self->files[i].items[self->next];
    self->next++;
    LM_TRY(lm_predictor_read(self->set->model, self->paths));
    for (int i = 0; i < model->graph->input_count; i++) {
        const lm_tensor input = lm_tensor_with_data(model->graph->inputs[i], &model->inputs[i]);
        const int64_t count = lm_has_extension(self->paths[i], ".npy") ? lm_tensor_count(&input) : 0;
        for (int64_t k = 0; k < count; k++)
            LM_REQUIRE(isfinite(lm_tensor_number(&input, k)), "%s: it holds a NaN or an infinity", self->paths[i]);
    }
    return LAMINA_OK;
}

static lamina_status accept(void *context, const char *path) {
    (void)path;
    vetter *self = context;
    LM_PUSH(&self->set->model->head.arena, self->usable.paths, self->usable.count, self->paths);
    return LAMINA_OK;
}

static lamina_status list_files(lm_model_inputs *model, lm_strings folders, lm_strings *files) {
    const char **paths;
    LM_NEW(&model->arena, paths, model->graph->input_count);
    LM_TRY(lm_model_inputs_assign(model, folders, paths));
    for (int i = 0; i < model->graph->input_count; i++) {
        if (!paths[i])
            return lm_fail(LAMINA_ERROR_ARGUMENT, "%s: input '%s' needs examples too; give them with --calib NAME=DIR",
                           model->path, model->graph->inputs[i]->name);
        LM_TRY(lm_list_inputs(&model->arena, paths[i], &files[i]));
        LM_TRY(lm_check_not_among(model->options->output, files[i]));
        LM_REQUIRE(files[i].count == files[0].count, "%s holds %d files and %s holds %d, but they must go together",
                   paths[0], files[0].count, paths[i], files[i].count);
    }
    return LAMINA_OK;
}

/* Those held out are spread evenly, since a folder is often sorted by class or by time. */
static lamina_status share_out(lm_calibration_set *self, lm_examples usable) {
    const int64_t held_out = lm_min(usable.count / HELD_OUT_ONE_IN, MOST_HELD_OUT);
    for (int64_t i = 0; i < usable.count; i++) {
        lm_examples *part = (i + 1) * held_out / usable.count > self->checked.count ? &self->checked : &self->learnt;
        LM_PUSH(&self->model->head.arena, part->paths, part->count, usable.paths[i]);
    }
    if (!held_out) {
        self->checked = self->learnt;
        lm_task_note(self->io,
                     "too few examples to hold any out, so the check flatters the result; 32 or more are best");
    }
    self->samples = (lm_quant_samples){self->learnt.count, read_sample, show_progress, self};
    return LAMINA_OK;
}

lamina_status lm_calibration_set_open(lm_calibration_set *self, lm_predictor *model, lm_strings folders,
                                      const lm_task_io *io) {
    *self = (lm_calibration_set){.model = model, .io = io};
    vetter found = {.set = self};
    LM_NEW(&model->head.arena, found.files, model->head.graph->input_count);
    LM_TRY(list_files(&model->head, folders, found.files));
    LM_TRY(lm_predictor_expect(model, found.files[0]));
    const lm_visitor visitor = {"reading", load, accept, &found};
    LM_TRY(lm_visit_inputs(found.files[0], &visitor, io, &model->head.arena, &self->skipped));
    LM_TRY(share_out(self, found.usable));
    lm_strings learnt = {0};
    for (int i = 0; i < self->learnt.count; i++)
        LM_PUSH(&model->head.arena, learnt.items, learnt.count, self->learnt.paths[i][0]);
    return lm_predictor_expect(model, learnt);
}
