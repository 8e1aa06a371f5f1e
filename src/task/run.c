#include "task/run.h"

#include <string.h>

#include "task/input_files.h"
#include "task/json.h"
#include "task/predictor.h"
#include "task/run_results.h"
#include "task/save_tensors.h"
#include "vision/draw.h"

enum { TEXT, JSON, PNG };
static const char *const formats[] = {[TEXT] = "text", [JSON] = "json", [PNG] = "png", NULL};

typedef struct runner {
    const lm_run_options *options;
    const lm_task_io *io;
    int format;
    FILE *stream;
    lm_arena arena;
    lm_predictor predictor;
    lm_strings files, skipped; /* for a model with several inputs, `files` is the first one's alone */
    const char **paths;        /* one for each input */
    lm_map folders;            /* those made for saved tensors */
    bool photos;
    json_t *document, *results;
} runner;

static bool is_photo(const char *path) {
    return !lm_has_extension(path, ".npy");
}

/* A model with one input runs once for each file. One with several runs once, on a file for each. */
static lamina_status list_files(runner *self) {
    lm_model_inputs *model = &self->predictor.head;
    const lm_strings all = self->options->common.operands, operands = {all.items + 1, all.count - 1};
    const int inputs = model->graph->input_count;
    LM_NEW(&self->arena, self->paths, inputs);
    if (inputs != 1) {
        LM_TRY(lm_model_inputs_assign(model, operands, self->paths));
        self->files = (lm_strings){self->paths, 1};
    }
    for (int i = 0; i < inputs && inputs != 1; i++) {
        if (!self->paths[i])
            return lm_fail(LAMINA_ERROR_ARGUMENT, "%s: input '%s' has no file; give each input as NAME=FILE",
                           model->path, model->graph->inputs[i]->name);
        self->photos |= is_photo(self->paths[i]);
    }
    for (int i = 0; i < operands.count && inputs == 1; i++) {
        const char *path;
        lm_model_inputs_named(model, operands.items[i], &path);
        LM_TRY(lm_list_inputs(&self->arena, path, &self->files));
    }
    for (int i = 0; i < self->files.count; i++)
        self->photos |= is_photo(self->files.items[i]);
    return LAMINA_OK;
}

static lamina_status load(void *context, const char *path) {
    runner *self = context;
    self->paths[0] = path;
    return lm_predictor_run(&self->predictor, self->paths);
}

/* With several files, each has a folder of its own. */
static lamina_status save(runner *self, const char *path) {
    const lm_run_options *options = self->options;
    lm_model_inputs *head = &self->predictor.head;
    if (!options->save_tensors && !options->save_inputs)
        return LAMINA_OK;
    const lm_strings read = {self->paths, head->graph->input_count};
    const char *own = NULL;
    if (self->files.count > 1) {
        const char *name = basename(path), *dot = strrchr(name, '.');
        LM_ALLOCATED(name = lm_arena_substring(&head->data, name, dot ? (size_t)(dot - name) : strlen(name)));
        LM_TRY(lm_unique_file_name(&self->arena, &self->folders, name, &own));
    }
    if (options->save_tensors)
        LM_TRY(lm_save_tensors(&head->data, options->save_tensors, own, self->predictor.outputs,
                               self->predictor.output_count, read));
    if (!options->save_inputs)
        return LAMINA_OK;
    lm_tensor *inputs;
    LM_NEW(&head->data, inputs, head->graph->input_count);
    for (int i = 0; i < head->graph->input_count; i++)
        inputs[i] = lm_tensor_with_data(head->graph->inputs[i], &head->inputs[i]);
    return lm_save_tensors(&head->data, options->save_inputs, own, inputs, head->graph->input_count, read);
}

static lamina_status draw(runner *self, const char *path, const lm_predictions *predictions) {
    const lm_recipe *recipe = &self->predictor.recipe;
    lm_image photo;
    LM_TRY(lm_image_read(&self->arena, path, 0, &photo));
    lm_draw_predictions(&photo, predictions, &recipe->labels, lm_decoding_gives_boxes(recipe->decoder.kind));
    return lm_image_write_png(&photo, self->stream);
}

/* Text is printed as it comes, and beside a picture too; JSON is gathered. */
static lamina_status report(runner *self, json_t *result) {
    FILE *text = self->format == TEXT                                  ? self->stream
                 : self->format == PNG && self->options->common.output ? self->io->out
                                                                       : NULL;
    if (!self->document) {
        LM_ALLOCATED(self->document = lm_predictor_describe(&self->predictor, self->photos));
        if (text)
            lm_print_description(text, self->document);
    }
    if (text)
        lm_print_result(text, result);
    return self->format == JSON ? lm_json_append(self->results, json_incref(result)) : LAMINA_OK;
}

/* The items to decode: a photo is one, however many copies the model takes. */
static int64_t batch_of(const runner *self, const char *path) {
    const lamina_shape *input = &self->predictor.head.inputs[0].shape;
    const bool batched =
        !is_photo(path) && input->rank == 4 && self->predictor.recipe.decoder.kind != LM_DECODE_TENSORS;
    return batched ? input->dim[0] : 1;
}

static lamina_status use(void *context, const char *path) {
    runner *self = context;
    lm_predictor *predictor = &self->predictor;
    const lm_selection selection = lm_recipe_selection(&predictor->recipe, &self->options->common.vision);
    LM_TRY(save(self, path));
    for (int64_t item = 0, batch = batch_of(self, path); item < batch; item++) {
        lm_predictions predictions;
        LM_TRY(lm_predictor_decode(predictor, selection, item, &predictions));
        /* A quantised softmax leaves most classes at exactly 0, and those are in no order. */
        while (!self->options->common.vision.top && predictions.count > 1 &&
               predictions.items[predictions.count - 1].score == 0)
            predictions.count--;
        json_t *result = lm_json_result(predictor, path, is_photo(path), batch > 1 ? item : -1, &predictions);
        const lamina_status status = result ? report(self, result) : lm_out_of_memory();
        json_decref(result);
        LM_TRY(status);
        if (self->format == PNG)
            LM_TRY(draw(self, path, &predictions));
    }
    return LAMINA_OK;
}

static lamina_status write_results(FILE *stream, void *context) {
    runner *self = context;
    self->stream = stream;
    const lm_visitor visitor = {"run", load, use, self};
    LM_TRY(lm_visit_inputs(self->files, &visitor, self->io, &self->arena, &self->skipped));
    if (self->format != JSON)
        return LAMINA_OK;
    if (!self->document) /* an empty batch */
        LM_ALLOCATED(self->document = lm_predictor_describe(&self->predictor, self->photos));
    LM_TRY(lm_json_set(self->document, "results", json_incref(self->results)));
    LM_TRY(lm_json_set(self->document, "skipped", lm_json_texts(self->skipped)));
    return lm_json_print(stream, self->document);
}

static lamina_status check_picture(const runner *self) {
    if (self->files.count != 1 || !is_photo(self->files.items[0]))
        return lm_fail(LAMINA_ERROR_ARGUMENT, "a picture is drawn over one photo; give one, or write text or JSON");
    if (self->predictor.recipe.decoder.kind == LM_DECODE_TENSORS)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "%s: there are no classes or boxes to draw; see --decode",
                       self->predictor.head.path);
    return LAMINA_OK;
}

static lamina_status run(runner *self) {
    const lm_run_options *options = self->options;
    LM_TRY(lm_task_format(&options->common, formats, &self->format));
    LM_TRY(lm_predictor_open(&self->predictor, options->common.operands.items[0], options->then, &options->common,
                             self->io));
    LM_TRY(list_files(self));
    if (self->format == PNG)
        LM_TRY(check_picture(self));
    LM_TRY(lm_check_not_among(options->common.output, self->files));
    LM_TRY(lm_check_not_among(options->common.output,
                              (lm_strings){(const char *[]){options->then, options->common.vision.labels}, 2}));
    LM_ALLOCATED(self->results = json_array());
    LM_TRY(lm_task_write(&options->common, self->io, write_results, self));
    return lm_check_skipped(self->files, self->skipped);
}

lamina_status lm_task_run(const lm_run_options *options, lm_task_io *io) {
    runner self = {.options = options, .io = io};
    const lamina_status status = run(&self);
    json_decref(self.document);
    json_decref(self.results);
    lm_predictor_close(&self.predictor);
    lm_arena_free(&self.arena);
    return status;
}
