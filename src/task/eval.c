#include "task/eval.h"

#include <float.h>
#include <math.h>

#include "task/eval_text.h"
#include "task/input_files.h"
#include "task/json.h"
#include "task/layer_errors.h"
#include "task/scorecard.h"

enum { TEXT, JSON };
static const char *const formats[] = {[TEXT] = "text", [JSON] = "json", NULL};

/* Keeping every layer's result is slow, and a few photos show where two models part. */
enum { LAYER_PHOTOS = 3 };

typedef struct contender {
    lm_predictor predictor;
    lm_truth truth; /* in its own numbering of classes */
    lm_accuracy accuracy;
} contender;

typedef struct evaluator {
    const lm_eval_options *options;
    const lm_task_io *io;
    int format;
    lm_arena arena;
    lm_strings files, skipped;
    int used;
    contender models[2]; /* the model, and the one that it is held against */
    int model_count;
    lm_agreement agreement;
    lm_layer_errors layers;
    json_t *document;
} evaluator;

static lamina_status load(void *context, const char *path) {
    evaluator *self = context;
    for (int i = 0; i < self->model_count; i++)
        LM_TRY(lm_predictor_run(&self->models[i].predictor, &path));
    return LAMINA_OK;
}

/* After the first run, which shows how many classes the model has. */
static lamina_status find_truth(evaluator *self, contender *model) {
    const lm_eval_options *options = self->options;
    const lm_recipe *recipe = &model->predictor.recipe;
    if (recipe->decoder.kind == LM_DECODE_TENSORS)
        return LAMINA_OK;
    lm_predictions predictions;
    LM_TRY(lm_predictor_decode(&model->predictor, (lm_selection){.score = 1, .top = 1}, 0, &predictions));
    const lm_photo_set set = {options->data,   self->files.items,   self->files.count,
                              &recipe->labels, predictions.classes, lm_decoding_is_yolo(recipe->decoder.kind)};
    LM_TRY(recipe->decoder.kind == LM_DECODE_CLASSES
               ? lm_truth_of_classes(&self->arena, &set, &model->truth)
               : lm_truth_of_boxes(&self->arena, &set, options->annotations, &model->truth));
    LM_REQUIRE(model->truth.source || options->against, "%s: %s. With no labels, --against compares two models",
               options->data, model->truth.lack);
    return LAMINA_OK;
}

/* Every layer's result is held at once, which a large model may have no room for. The rest is still worth having. */
static lamina_status compare_layers(evaluator *self, const lm_predictor *own, const lm_predictor *other) {
    const lamina_status status = lm_layer_errors_add(&self->layers, own->head.inputs, other->head.inputs);
    if (status != LAMINA_ERROR_LIMIT && status != LAMINA_ERROR_MEMORY) {
        LM_TRY_IN(status, "comparing layers");
        return LAMINA_OK;
    }
    lm_task_note(self->io, "the layers are not compared: %s", lamina_last_error());
    lm_layer_errors_close(&self->layers);
    return LAMINA_OK;
}

static lamina_status use(void *context, const char *path) {
    evaluator *self = context;
    const lm_vision_options *vision = &self->options->common.vision;
    for (contender *model = self->models; model < self->models + self->model_count; model++) {
        if (!self->used)
            LM_TRY(find_truth(self, model));
        if (model->truth.source)
            LM_TRY(lm_accuracy_add(&model->accuracy, &self->arena, &model->predictor,
                                   lm_map_get(&model->truth.answers, path), vision));
    }
    lm_predictor *own = &self->models[0].predictor, *other = &self->models[1].predictor;
    if (self->options->against)
        LM_TRY(lm_agreement_add(&self->agreement, &self->arena, own, other, vision));
    if (self->options->against && self->used < LAYER_PHOTOS)
        LM_TRY(compare_layers(self, own, other));
    self->used++;
    return LAMINA_OK;
}

/* JSON has no infinity, and null means unknown. */
static json_t *json_layer(const lm_layer_error *layer) {
    if (!layer)
        return json_null();
    return json_pack("{sososf}", "name", lm_json_text(layer->node->name), "op", lm_json_text(layer->node->source_op),
                     "error", fmin(lm_distance_value(&layer->distance), FLT_MAX));
}

static lamina_status add_layers(const evaluator *self, json_t *agreement) {
    const double tolerance = lm_setting_or(self->options->tolerance, 1e-3);
    const lm_layer_error *first = NULL, *steepest = NULL;
    double worst = 0, rise = tolerance;
    json_t *list = json_array();
    LM_TRY(lm_json_set(agreement, "layers", list));
    for (int i = 0; i < self->layers.count; i++) {
        const lm_layer_error *layer = &self->layers.layers[i];
        const double error = lm_distance_value(&layer->distance);
        if (isnan(error))
            continue;
        first = !first && error > tolerance ? layer : first;
        steepest = error - worst > rise ? layer : steepest;
        rise = fmax(rise, error - worst);
        worst = fmax(worst, error);
        LM_TRY(lm_json_append(list, json_layer(layer)));
    }
    LM_TRY(lm_json_set(agreement, "equalised", json_boolean(self->layers.rescaled)));
    LM_TRY(lm_json_set(agreement, "tolerance", json_real(tolerance)));
    LM_TRY(lm_json_set(agreement, "parts_at", json_layer(first)));
    return lm_json_set(agreement, "steepest_rise", json_layer(steepest));
}

static lamina_status add_accuracy(contender *model, json_t *description) {
    const bool labelled = model->truth.source;
    LM_TRY(lm_json_set(description, "truth", lm_json_text(model->truth.source)));
    return lm_json_set(description, "accuracy",
                       labelled ? lm_accuracy_json(&model->accuracy, model->predictor.recipe.decoder.kind)
                                : json_null());
}

static lamina_status make_document(evaluator *self) {
    lm_predictor *own = &self->models[0].predictor, *other = &self->models[1].predictor;
    const bool photos = lm_is_photo(self->files.items[0]);
    LM_ALLOCATED(self->document = lm_predictor_describe(own, photos));
    LM_TRY(lm_json_set(self->document, "data", lm_json_text(self->options->data)));
    LM_TRY(lm_json_set(self->document, "photos", json_integer(self->used)));
    LM_TRY(lm_json_set(self->document, "skipped", lm_json_texts(self->skipped)));
    LM_TRY(add_accuracy(&self->models[0], self->document));
    if (!self->options->against)
        return LAMINA_OK;
    json_t *against = lm_predictor_describe(other, photos);
    LM_TRY(lm_json_set(self->document, "against", against));
    LM_TRY(add_accuracy(&self->models[1], against));
    json_t *agreement = json_object();
    LM_TRY(lm_json_set(self->document, "agreement", agreement));
    LM_TRY(lm_agreement_json(&self->agreement, own, other, agreement));
    return add_layers(self, agreement);
}

static lamina_status write_results(FILE *stream, void *context) {
    evaluator *self = context;
    const lm_visitor visitor = {"eval", load, use, self};
    LM_TRY(lm_visit_inputs(self->files, &visitor, self->io, &self->arena, &self->skipped));
    LM_TRY(make_document(self));
    if (self->format == JSON)
        return lm_json_print(stream, self->document);
    lm_print_evaluation(stream, self->document);
    return LAMINA_OK;
}

/* A model that Lamina wrote records its preprocessing, and the one it came from may say nothing. */
static void borrow_recipe(lm_predictor *self, const lm_predictor *other) {
    lm_recipe *recipe = &self->recipe;
    const bool same_input = lm_tensor_same_encoding(self->head.graph->inputs[0], other->head.graph->inputs[0]);
    if (recipe->preprocess.stated || !other->recipe.preprocess.stated ||
        (lm_preprocess_is_raw(&other->recipe.preprocess) && !same_input))
        return;
    recipe->preprocess = other->recipe.preprocess;
    recipe->preprocess_why = "as for the other model";
    if (recipe->decoder.kind == LM_DECODE_TENSORS && other->recipe.decoder.kind != LM_DECODE_SSD &&
        self->output_count == other->output_count) {
        recipe->decoder = other->recipe.decoder;
        recipe->decoder_why = recipe->preprocess_why;
    }
}

static lamina_status open_model(evaluator *self, const char *path, const char *then) {
    lm_predictor *predictor = &self->models[self->model_count++].predictor;
    LM_TRY(lm_predictor_open(predictor, path, then, &self->options->common, self->io));
    if (predictor->head.graph->input_count != 1)
        return lm_unsupported("%s: eval feeds one input, and the model has %d", path,
                              predictor->head.graph->input_count);
    return LAMINA_OK;
}

static lamina_status evaluate(evaluator *self) {
    const lm_eval_options *options = self->options;
    lm_predictor *own = &self->models[0].predictor, *other = &self->models[1].predictor;
    if (!options->data)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "name a folder of photos with --data DIR");
    LM_TRY(lm_task_format(&options->common, formats, &self->format));
    LM_TRY(open_model(self, options->common.operands.items[0], options->then));
    LM_TRY(lm_list_inputs(&self->arena, options->data, &self->files));
    if (options->against) {
        LM_TRY(open_model(self, options->against, NULL));
        borrow_recipe(own, other);
        borrow_recipe(other, own);
        LM_TRY_IN(lm_layer_errors_open(&self->layers, own->head.graph, other->head.graph, &options->common.session),
                  "comparing layers");
    } else if (own->recipe.decoder.kind == LM_DECODE_TENSORS) {
        return lm_fail(LAMINA_ERROR_ARGUMENT,
                       "%s: it gives no classes or boxes to judge; see --decode, --then and --against", own->head.path);
    }
    const char *others[] = {options->then, options->against, options->annotations, options->common.vision.labels};
    LM_TRY(lm_check_not_among(options->common.output, (lm_strings){others, LM_COUNT(others)}));
    LM_TRY(lm_check_not_among(options->common.output, self->files));
    LM_TRY(lm_predictor_expect(own, self->files));
    other->head.queue = own->head.queue;
    LM_TRY(lm_task_write(&options->common, self->io, write_results, self));
    return lm_check_skipped(self->files, self->skipped);
}

lamina_status lm_task_eval(const lm_eval_options *options, lm_task_io *io) {
    evaluator self = {.options = options, .io = io};
    const lamina_status status = evaluate(&self);
    json_decref(self.document);
    lm_layer_errors_close(&self.layers);
    for (int i = 0; i < self.model_count; i++)
        lm_predictor_close(&self.models[i].predictor);
    lm_arena_free(&self.arena);
    return status;
}
