#include "vision/recipe.h"

#include <string.h>

#include "vision/evidence.h"
#include "vision/ultralytics.h"

#define PREPROCESS_KEY "lamina.preprocess"
#define DECODE_KEY "lamina.decode"
#define LABELS_KEY "lamina.labels"

static const char *const given = "as given", *const recorded = "recorded in the file";
static const char *const ultralytics = "from Ultralytics' metadata", *const metadata = "from the model's metadata";

/* What is known of the model before the user has a say. */
typedef struct sources {
    const char *path;
    const lm_graph *first, *last;
    lm_ultralytics exporter;
    lm_decoder head;
    const char *head_why;
} sources;

static const char *text_of(const lm_graph *graph, const char *key) {
    const lm_metadata *entry = lm_graph_metadata(graph, key);
    return entry ? (const char *)entry->value.data : NULL;
}

/* A fault in the file is not wrong usage. */
static lamina_status in_metadata(lamina_status status, const char *key) {
    LM_TRY_IN(status == LAMINA_ERROR_ARGUMENT ? LAMINA_ERROR_INVALID : status, "metadata '%s'", key);
    return LAMINA_OK;
}

static bool has_task(const sources *known, const char *task) {
    return known->exporter.task && strcmp(known->exporter.task, task) == 0;
}

static const lm_tensor *image_input(const lm_graph *graph) {
    lm_image_axes axes;
    for (int i = 0; i < graph->input_count; i++)
        if (lm_image_axes_of(&graph->inputs[i]->shape, &axes))
            return graph->inputs[i];
    return NULL;
}

static lamina_status set_from_metadata(const lm_graph *graph, const char *key, const char *setting,
                                       lm_preprocess *preprocess) {
    const char *value = text_of(graph, key);
    return value ? in_metadata(lm_preprocess_set(preprocess, setting, value), key) : LAMINA_OK;
}

static lamina_status find_preprocess(const sources *known, lm_recipe *recipe) {
    lm_preprocess *preprocess = &recipe->preprocess;
    const char *record = text_of(known->first, PREPROCESS_KEY);
    recipe->preprocess_why = recorded;
    if (record)
        return in_metadata(lm_preprocess_parse(preprocess, record), PREPROCESS_KEY);
    const lm_tensor *input = image_input(known->first);
    const char *preset = input ? lm_find_input_preset(known->first, input, &recipe->preprocess_why) : NULL;
    if (known->exporter.present || lm_decoding_is_yolo(known->head.kind)) {
        recipe->preprocess_why = known->exporter.present ? ultralytics : known->head_why;
        LM_TRY(lm_preprocess_parse(preprocess,
                                   has_task(known, "classify") ? "unit resize=crop filter=antialias" : "yolo"));
        preprocess->size = known->exporter.size ? known->exporter.size : preprocess->size;
        /* An input that takes pixels as they are does the dividing itself. */
        const bool divides =
            preset && strcmp(preset, "raw") == 0 && !(input->quant.count && input->quant.scale[0] < 0.5f);
        return divides ? lm_preprocess_set(preprocess, "std", "1") : LAMINA_OK;
    }
    /* TFLite's normalisation does not apply to a uint8 input, which its own libraries fill with pixels. */
    if (text_of(known->first, "input_std") && !(input && input->type == LAMINA_UINT8)) {
        recipe->preprocess_why = metadata;
        LM_TRY(set_from_metadata(known->first, "input_colour", "colour", preprocess));
        LM_TRY(set_from_metadata(known->first, "input_mean", "mean", preprocess));
        return set_from_metadata(known->first, "input_std", "std", preprocess);
    }
    if (!preset && recipe->random_weights) {
        recipe->preprocess_why = "any will do for random weights";
        preset = "unit";
    }
    return preset ? lm_preprocess_parse(preprocess, preset) : LAMINA_OK;
}

/* PyTorch's transforms state both as shares of 255. Taken as they stand, they give plausible nonsense. */
static lamina_status check_scale(const lm_preprocess *preprocess) {
    const float *mean = preprocess->mean, *std = preprocess->std;
    for (int c = 0; c < LM_RGB; c++)
        if (!(mean[c] > 0 && mean[c] < 1 && std[c] < 1))
            return LAMINA_OK;
    return lm_fail(LAMINA_ERROR_ARGUMENT,
                   "the mean and std apply to pixels of 0..255, not 0..1; give --mean %g,%g,%g --std %g,%g,%g",
                   255.0 * mean[0], 255.0 * mean[1], 255.0 * mean[2], 255.0 * std[0], 255.0 * std[1], 255.0 * std[2]);
}

static lamina_status choose_preprocess(lm_arena *arena, const sources *known, const lm_vision_options *options,
                                       lm_recipe *recipe) {
    lm_preprocess *preprocess = &recipe->preprocess, own = lm_preprocess_default();
    const char *text = options->preprocess ? options->preprocess : "";
    LM_TRY_IN(lm_preprocess_parse(&own, text), "--preprocess");
    /* A preset stands alone, so it also gets past metadata that is at fault. */
    const bool preset = own.stated && text[strcspn(text, " =")] != '=';
    *preprocess = lm_preprocess_default();
    if (!preset)
        LM_TRY_IN(find_preprocess(known, recipe), "%s", known->path);
    const bool found = preprocess->stated;
    const lm_settings_text before = lm_preprocess_format(preprocess);
    LM_TRY(lm_preprocess_parse(preprocess, text));
    const char *const flags[][2] = {
        {"resize", options->resize}, {"colour", options->colour}, {"mean", options->mean}, {"std", options->std}};
    for (int i = 0; i < LM_COUNT(flags); i++)
        if (flags[i][1])
            LM_TRY(lm_preprocess_set(preprocess, flags[i][0], flags[i][1]));
    if (*text || options->mean || options->std)
        LM_TRY(check_scale(preprocess));
    if (!found)
        recipe->preprocess_why = preprocess->stated ? given : NULL;
    else if (strcmp(before.text, lm_preprocess_format(preprocess).text) != 0)
        LM_ALLOCATED(recipe->preprocess_why = lm_arena_printf(arena, "%s, changed as given", recipe->preprocess_why));
    return LAMINA_OK;
}

static lamina_status choose_labels(lm_arena *arena, const sources *known, const char *file, lm_recipe *recipe) {
    const lm_metadata *record = lm_graph_metadata(known->last, LABELS_KEY);
    const lm_metadata *lines = record ? record : lm_graph_metadata(known->last, "labels");
    lines = lines ? lines : lm_graph_metadata(known->first, "labels");
    recipe->labels_file = file;
    recipe->labels_why = file ? given : record ? recorded : metadata;
    recipe->labels = record ? (lm_labels){0} : known->exporter.labels;
    if (file)
        return lm_labels_read(arena, file, &recipe->labels);
    if (!recipe->labels.count && lines && lm_labels_parse(arena, lines->value, &recipe->labels) == LAMINA_ERROR_MEMORY)
        return LAMINA_ERROR_MEMORY;
    if (!recipe->labels.count)
        recipe->labels_why = "the model has none; see --labels";
    return LAMINA_OK;
}

/* Ultralytics' metadata names the task even where the graph is not one that lm_find_head knows. */
static void decoder_for_task(const sources *known, lm_recipe *recipe) {
    const lm_graph *graph = known->last;
    const int classes = known->exporter.labels.count;
    if (!has_task(known, "detect") && !has_task(known, "segment") && !has_task(known, "pose"))
        return;
    int matrices = 0, output = 0;
    for (int i = 0; i < graph->output_count; i++)
        if (graph->outputs[i]->shape.rank == 3) {
            matrices++;
            output = i;
        }
    if (matrices != 1)
        return;
    const lamina_shape *shape = &graph->outputs[output]->shape;
    const bool finished = known->exporter.finished ||
                          (!lm_decoding_is_yolo(known->head.kind) && has_task(known, "detect") && shape->dim[2] == 6);
    const bool plain = has_task(known, "detect");
    if (finished || (known->head.kind == LM_DECODE_TENSORS && (!plain || shape->dim[1] == 4 + classes))) {
        recipe->decoder =
            (lm_decoder){.kind = finished ? LM_DECODE_BOXES : LM_DECODE_YOLOV8, .classes = classes, .output = output};
        recipe->decoder_why = ultralytics;
    }
}

static lamina_status find_decoder(const sources *known, lm_recipe *recipe) {
    const lm_graph *graph = known->last;
    const char *record = text_of(graph, DECODE_KEY), *usual = recipe->preprocess.decode;
    recipe->decoder_why = recorded;
    if (record)
        return in_metadata(lm_decoder_parse(&recipe->decoder, record), DECODE_KEY);
    recipe->decoder = known->head;
    recipe->decoder_why = known->head_why;
    decoder_for_task(known, recipe);
    if (recipe->decoder_why)
        return LAMINA_OK;
    const bool vector = graph->output_count == 1 && lm_is_score_vector(graph->outputs[0]);
    const bool matrix = graph->output_count == 1 && graph->outputs[0]->shape.rank == 3;
    recipe->decoder_why = "no known head ends the graph; see --decode";
    if (vector && recipe->labels.count) {
        recipe->decoder.kind = LM_DECODE_CLASSES;
        recipe->decoder_why = "there are labels and one vector of scores";
    } else if (usual && (strcmp(usual, "classes") == 0 ? vector : matrix)) {
        recipe->decoder_why = "goes with the preset";
        return lm_decoder_parse(&recipe->decoder, usual);
    }
    return LAMINA_OK;
}

static lamina_status choose_decoder(const sources *known, const char *text, lm_recipe *recipe) {
    lm_decoder *decoder = &recipe->decoder;
    const lamina_status status = find_decoder(known, recipe),
                        fault = text ? LAMINA_ERROR_ARGUMENT : LAMINA_ERROR_INVALID;
    if (!text)
        LM_TRY_IN(status, "%s", known->path);
    if (text) {
        LM_TRY_IN(lm_decoder_parse(decoder, text), "--decode");
        recipe->decoder_why = given;
    }
    if (decoder->kind == LM_DECODE_SSD && !lm_find_ssd_outputs(known->last, decoder))
        return lm_fail(fault, "%s: decoding as ssd needs the outputs of a DetectionPostProcess", known->path);
    if (decoder->kind != LM_DECODE_TENSORS && decoder->output >= known->last->output_count)
        return lm_fail(fault, "%s: there is no output %d to decode", known->path, decoder->output);
    return LAMINA_OK;
}

lamina_status lm_recipe_of(lm_arena *arena, const char *path, const lm_graph *first, const lm_graph *last,
                           const lm_vision_options *options, lm_recipe *recipe) {
    const char *weights = text_of(first, "weights");
    *recipe = (lm_recipe){.random_weights = weights && strcmp(weights, "random") == 0};
    sources known = {.path = path, .first = first, .last = last};
    LM_TRY(lm_ultralytics_of(arena, first, &known.exporter));
    LM_TRY(lm_find_head(arena, last, &known.head, &known.head_why));
    LM_TRY(choose_preprocess(arena, &known, options, recipe));
    const lm_tensor *input = image_input(first);
    lm_image_axes axes;
    if (input && lm_image_axes_of(&input->shape, &axes) && input->shape.dim[axes.channel] == 1)
        recipe->preprocess.colour = LM_COLOUR_GREY;
    LM_TRY(choose_labels(arena, &known, options->labels, recipe));
    return choose_decoder(&known, options->decode, recipe);
}

lamina_status lm_recipe_check_photos(const lm_recipe *recipe) {
    if (recipe->preprocess.stated)
        return LAMINA_OK;
    lm_error_set(
        "nothing in the model says how to prepare a photo. Give --mean and --std, or --preprocess with one of:");
    lm_error_append_presets();
    return LAMINA_ERROR_ARGUMENT;
}

lamina_status lm_recipe_fit_labels(lm_recipe *recipe, int classes) {
    const lm_decoding kind = recipe->decoder.kind;
    lm_labels *labels = &recipe->labels;
    if (!labels->count && lm_decoding_is_yolo(kind) && !recipe->random_weights && classes == lm_coco_labels().count) {
        *labels = lm_coco_labels();
        recipe->labels_why = "assumed to be COCO's: the model has 80 classes and names none; see --labels";
    }
    if (!classes || !labels->count || lm_labels_fit(labels, classes))
        return LAMINA_OK;
    LM_REQUIRE(!recipe->labels_file, "%s: %d names, but the model has %d classes", recipe->labels_file, labels->count,
               classes);
    *labels = (lm_labels){0};
    recipe->labels_why = "the model's own differ in number from its classes; see --labels";
    return LAMINA_OK;
}

lm_selection lm_recipe_selection(const lm_recipe *recipe, const lm_vision_options *options) {
    const lm_decoding kind = recipe->decoder.kind;
    const int top = kind == LM_DECODE_CLASSES ? 5 : 300;
    return (lm_selection){.score = (float)lm_setting_or(options->score, kind == LM_DECODE_SSD ? 0.5 : 0.25),
                          .iou = (float)lm_setting_or(options->iou, 0.45),
                          .top = options->top ? options->top : top};
}

static lamina_status record_labels(const lm_labels *labels, lm_graph *graph) {
    size_t size = 0;
    for (int i = 0; i < labels->count; i++)
        size += (labels->names[i] ? strlen(labels->names[i]) : 0) + 1;
    char *text;
    LM_NEW(graph->arena, text, size + 1);
    char *end = text;
    for (int i = 0; i < labels->count; i++)
        end = stpcpy(stpcpy(end, labels->names[i] ? labels->names[i] : ""), "\n");
    return lm_graph_set_metadata(graph, LABELS_KEY, text, size);
}

lamina_status lm_recipe_record(const lm_recipe *recipe, lm_graph *graph) {
    const lm_settings_text preprocess = lm_preprocess_format(&recipe->preprocess),
                           decoder = lm_decoder_format(&recipe->decoder);
    if (recipe->preprocess.stated)
        LM_TRY(lm_graph_set_metadata(graph, PREPROCESS_KEY, preprocess.text, strlen(preprocess.text)));
    if (recipe->labels_file)
        LM_TRY(record_labels(&recipe->labels, graph));
    return lm_graph_set_metadata(graph, DECODE_KEY, decoder.text, strlen(decoder.text));
}
