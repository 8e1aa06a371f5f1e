#include "task/run.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "task/input_files.h"
#include "task/json.h"
#include "task/predictor.h"
#include "task/run_results.h"
#include "task/save_tensors.h"
#include "vision/draw.h"

enum { TEXT, JSON, PNG, JPEG };
static const char *const formats[] = {[TEXT] = "text", [JSON] = "json", [PNG] = "png", [JPEG] = "jpg", NULL};

typedef struct runner {
    const lm_run_options *options;
    const lm_task_io *io;
    int format;
    FILE *stream;
    lm_arena arena;
    lm_predictor predictor;
    lm_strings files, skipped; /* for a model with several inputs, `files` is the first one's alone */
    const char **paths;        /* one for each input */
    lm_map names;              /* under which files have been saved */
    bool photos;
    json_t *document, *results;
} runner;

static bool gives_picture(const runner *self) {
    return self->format == PNG || self->format == JPEG;
}

/* A model with one input runs once for each file. One with several runs once, on a file for each. */
static lamina_status list_files(runner *self) {
    lm_model_inputs *model = &self->predictor.head;
    const lm_strings operands = lm_task_inputs(&self->options->common);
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
        self->photos |= lm_is_photo(self->paths[i]);
    }
    for (int i = 0; i < operands.count && inputs == 1; i++) {
        const char *path;
        lm_model_inputs_named(model, operands.items[i], &path);
        LM_TRY(lm_list_inputs(&self->arena, path, &self->files));
    }
    for (int i = 0; i < self->files.count; i++)
        self->photos |= lm_is_photo(self->files.items[i]);
    return LAMINA_OK;
}

static lamina_status load(void *context, const char *path) {
    runner *self = context;
    self->paths[0] = path;
    return lm_predictor_run(&self->predictor, self->paths);
}

/* What is saved for a file goes by its name, less the extension. */
static lamina_status name_for(runner *self, const char *path, const char **name) {
    const char *whole = basename(path), *dot = *whole == '.' ? NULL : strrchr(whole, '.');
    LM_ALLOCATED(*name = lm_arena_substring(&self->predictor.head.data, whole,
                                            dot ? (size_t)(dot - whole) : strlen(whole)));
    return lm_unique_file_name(&self->arena, &self->names, *name, name);
}

static lamina_status save_tensors(runner *self, const char *subfolder) {
    const lm_run_options *options = self->options;
    lm_model_inputs *head = &self->predictor.head;
    const lm_strings read = {self->paths, head->graph->input_count};
    if (options->save_tensors)
        LM_TRY(lm_save_tensors(&head->data, options->save_tensors, subfolder, self->predictor.outputs,
                               self->predictor.output_count, read));
    if (!options->save_inputs)
        return LAMINA_OK;
    lm_tensor *inputs;
    LM_NEW(&head->data, inputs, head->graph->input_count);
    for (int i = 0; i < head->graph->input_count; i++)
        inputs[i] = lm_tensor_with_data(head->graph->inputs[i], &head->inputs[i]);
    return lm_save_tensors(&head->data, options->save_inputs, subfolder, inputs, head->graph->input_count, read);
}

static lamina_status draw(runner *self, const char *path, const char *name, const lm_predictions *predictions) {
    const lm_recipe *recipe = &self->predictor.recipe;
    lm_arena *scratch = &self->predictor.head.data;
    lm_image photo;
    LM_TRY(lm_image_read(scratch, path, 0, &photo));
    lm_draw_predictions(&photo, predictions, &recipe->labels, lm_decoding_gives_boxes(recipe->decoder.kind));
    if (gives_picture(self))
        LM_TRY((self->format == PNG ? lm_image_write_png : lm_image_write_jpeg)(&photo, self->stream));
    if (!self->options->save_pictures)
        return LAMINA_OK;
    const char *file;
    lm_output output;
    LM_ALLOCATED(file = lm_arena_printf(scratch, "%s/%s.jpg", self->options->save_pictures, name));
    LM_TRY(lm_check_not_among(file, (lm_strings){self->paths, self->predictor.head.graph->input_count}));
    LM_TRY(lm_output_open(&output, file));
    return lm_output_close(&output, lm_image_write_jpeg(&photo, output.stream));
}

/* Text is printed as it comes, and beside a picture too; JSON is gathered. */
static lamina_status report(runner *self, json_t *result) {
    FILE *text = self->format == TEXT                                  ? self->stream
                 : gives_picture(self) && self->options->common.output ? self->io->out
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
        !lm_is_photo(path) && input->rank == 4 && self->predictor.recipe.decoder.kind != LM_DECODE_TENSORS;
    return batched ? input->dim[0] : 1;
}

static lamina_status use(void *context, const char *path) {
    runner *self = context;
    lm_predictor *predictor = &self->predictor;
    const lm_selection selection = lm_recipe_selection(&predictor->recipe, &self->options->common.vision);
    const char *name;
    LM_TRY(name_for(self, path, &name));
    LM_TRY(save_tensors(self, self->files.count > 1 ? name : NULL));
    for (int64_t item = 0, batch = batch_of(self, path); item < batch; item++) {
        lm_predictions predictions;
        LM_TRY(lm_predictor_decode(predictor, selection, item, &predictions));
        /* A quantised softmax leaves most classes at exactly 0, and those are in no order. */
        while (!self->options->common.vision.top && predictions.count > 1 &&
               predictions.items[predictions.count - 1].score == 0)
            predictions.count--;
        json_t *result = lm_json_result(predictor, path, lm_is_photo(path), batch > 1 ? item : -1, &predictions);
        const lamina_status status = result ? report(self, result) : lm_out_of_memory();
        json_decref(result);
        LM_TRY(status);
        if (lm_is_photo(path) && (gives_picture(self) || self->options->save_pictures))
            LM_TRY(draw(self, path, name, &predictions));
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

/* Pictures take their photos' names, so a folder that holds one of those is refused. */
static lamina_status make_picture_folder(runner *self) {
    char *given, folder[PATH_MAX], file[PATH_MAX];
    LM_ALLOCATED(given = lm_arena_printf(&self->arena, "%s/", self->options->save_pictures));
    LM_TRY(lm_make_folders(given, ACCESSPERMS));
    if (!realpath(given, folder))
        return lm_fail(LAMINA_ERROR_IO, "%s: %m", given);
    for (int i = 0; i < self->files.count; i++) {
        char *slash = realpath(self->files.items[i], file) ? strrchr(file, '/') : NULL;
        if (!slash)
            continue;
        slash[slash == file] = '\0';
        if (strcmp(folder, file) == 0)
            return lm_fail(LAMINA_ERROR_ARGUMENT, "%s holds the input %s; save the pictures in another folder", given,
                           self->files.items[i]);
    }
    return LAMINA_OK;
}

static lamina_status prepare_pictures(runner *self) {
    if (!gives_picture(self) && !self->options->save_pictures)
        return LAMINA_OK;
    if (gives_picture(self) && (self->files.count != 1 || !lm_is_photo(self->files.items[0])))
        return lm_fail(LAMINA_ERROR_ARGUMENT, "a picture is drawn over one photo; --save-pictures DIR draws over many");
    if (gives_picture(self) && !self->options->common.output && isatty(fileno(self->io->out)))
        return lm_fail(LAMINA_ERROR_ARGUMENT, "a picture cannot go to a terminal; name its file with -o");
    if (self->predictor.recipe.decoder.kind == LM_DECODE_TENSORS)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "%s: there are no classes or boxes to draw; see --decode",
                       self->predictor.head.path);
    return self->options->save_pictures ? make_picture_folder(self) : LAMINA_OK;
}

static lamina_status run(runner *self) {
    const lm_run_options *options = self->options;
    LM_TRY(lm_task_format(&options->common, formats, &self->format));
    LM_TRY(lm_predictor_open(&self->predictor, options->common.operands.items[0], options->then, &options->common,
                             self->io));
    LM_TRY(list_files(self));
    LM_TRY(prepare_pictures(self));
    LM_TRY(lm_check_not_among(options->common.output, self->files));
    LM_TRY(lm_check_not_among(options->common.output,
                              (lm_strings){(const char *[]){options->then, options->common.vision.labels}, 2}));
    LM_ALLOCATED(self->results = json_array());
    LM_TRY(lm_predictor_expect(&self->predictor, self->files));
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
