#include "task/predictor.h"

#include <string.h>

#include "base/text.h"
#include "task/json.h"
#include "vision/evidence.h"

static const lm_model_inputs *last_of(const lm_predictor *self) {
    return self->tail.model ? &self->tail : &self->head;
}

static int index_of(lm_tensor *const *tensors, int count, const char *name) {
    for (int i = 0; i < count; i++)
        if (strcmp(tensors[i]->name, name) == 0)
            return i;
    return -1;
}

/* Each input of the tail is the head's output, or else its input, of the same name. */
static lamina_status feed_tail(lm_predictor *self) {
    const lm_graph *head = self->head.graph, *tail = self->tail.graph;
    for (int i = 0; i < tail->input_count; i++) {
        const lm_tensor *port = tail->inputs[i];
        const int output = index_of(head->outputs, head->output_count, port->name);
        const int input = index_of(head->inputs, head->input_count, port->name);
        LM_REQUIRE(output >= 0 || input >= 0, "%s: it needs '%s', which %s does not give", self->tail.path, port->name,
                   self->head.path);
        LM_REQUIRE(lm_tensor_same_encoding(port, output >= 0 ? head->outputs[output] : head->inputs[input]),
                   "%s: it takes '%s' in another type or quantisation than %s gives", self->tail.path, port->name,
                   self->head.path);
        self->tail.inputs[i] = output >= 0 ? self->head.outputs[output] : self->head.inputs[input];
    }
    return LAMINA_OK;
}

static lamina_status open_models(lm_predictor *self, const char *path, lm_bytes content, const char *tail,
                                 const lm_task_options *options) {
    *self = (lm_predictor){.tail_options = {.session = options->session}};
    LM_TRY(lm_model_inputs_open_content(&self->head, path, content, options));
    LM_TRY(lm_model_inputs_start(&self->head));
    if (tail) {
        LM_TRY(lm_model_inputs_open(&self->tail, tail, &self->tail_options));
        LM_TRY(feed_tail(self));
        LM_TRY(lm_model_inputs_start(&self->tail));
    }
    lm_arena *arena = &self->head.arena;
    const lm_model_inputs *last = last_of(self);
    self->output_count = last->graph->output_count;
    LM_NEW(arena, self->outputs, self->output_count);
    LM_TRY(lm_model_inputs_recipe(&self->head, last->graph, &self->recipe));
    lm_collapse collapse;
    LM_TRY(lm_find_collapsed_scores(arena, last->graph, &collapse));
    self->warning =
        self->recipe.random_weights ? "the weights are random, so the predictions mean nothing" : collapse.text;
    return LAMINA_OK;
}

lamina_status lm_predictor_open(lm_predictor *self, const char *path, const char *tail, const lm_task_options *options,
                                const lm_task_io *io) {
    LM_TRY(open_models(self, path, (lm_bytes){0}, tail, options));
    if (self->warning)
        lm_task_note(io, "%s: %s", last_of(self)->path, self->warning);
    return LAMINA_OK;
}

lamina_status lm_predictor_open_content(lm_predictor *self, const char *path, lm_bytes content,
                                        const lm_task_options *options) {
    return open_models(self, path, content, NULL, options);
}

void lm_predictor_close(lm_predictor *self) {
    lm_model_inputs_close(&self->tail);
    lm_model_inputs_close(&self->head);
    lm_photo_queue_close(&self->queue);
}

lamina_status lm_predictor_expect(lm_predictor *self, lm_strings files) {
    lm_photo_queue_close(&self->queue);
    LM_TRY(lm_photo_queue_open(&self->queue, files, self->head.options->session.threads));
    self->head.queue = &self->queue;
    return LAMINA_OK;
}

lamina_status lm_predictor_read(lm_predictor *self, const char *const *paths) {
    lm_model_inputs_clear(&self->head);
    for (int i = 0; i < self->head.graph->input_count; i++)
        LM_TRY(lm_model_inputs_read(&self->head, i, paths[i], &self->recipe));
    return LAMINA_OK;
}

lamina_status lm_predictor_run(lm_predictor *self, const char *const *paths) {
    LM_TRY(lm_predictor_read(self, paths));
    return lm_predictor_run_inputs(self);
}

lamina_status lm_predictor_run_inputs(lm_predictor *self) {
    LM_TRY(lm_model_inputs_run(&self->head));
    if (self->tail.model) {
        LM_TRY(feed_tail(self));
        LM_TRY(lm_model_inputs_run(&self->tail));
    }
    const lm_model_inputs *last = last_of(self);
    for (int i = 0; i < self->output_count; i++)
        self->outputs[i] = lm_tensor_with_data(last->graph->outputs[i], &last->outputs[i]);
    return LAMINA_OK;
}

lamina_status lm_predictor_decode(lm_predictor *self, lm_selection selection, int64_t item,
                                  lm_predictions *predictions) {
    LM_TRY_IN(lm_decode(&self->recipe.decoder, selection, self->outputs, item, &self->head.placement, &self->head.data,
                        predictions),
              "%s", last_of(self)->path);
    if (!self->labels_fit)
        LM_TRY(lm_recipe_fit_labels(&self->recipe, predictions->classes));
    self->labels_fit = true;
    return LAMINA_OK;
}

static json_t *choice(const char *settings, const char *why) {
    return json_pack("{ssss}", "settings", settings, "why", why);
}

json_t *lm_predictor_describe(const lm_predictor *self, bool photos) {
    const lm_recipe *recipe = &self->recipe;
    const bool named = recipe->decoder.kind != LM_DECODE_TENSORS;
    return json_pack(
        "{so so so so so so}", "model", lm_json_text(self->head.path), "then", lm_json_text(self->tail.path),
        "preprocess",
        photos ? choice(lm_preprocess_format(&recipe->preprocess).text, recipe->preprocess_why) : json_null(), "decode",
        choice(lm_decoder_format(&recipe->decoder).text, recipe->decoder_why), "labels",
        named ? json_pack("{siss}", "count", recipe->labels.count, "why", recipe->labels_why) : json_null(), "warning",
        lm_json_text(self->warning));
}

void lm_print_description(FILE *stream, const json_t *description) {
    static const char *const keys[] = {"model", "then", "preprocess", "decode", "labels"};
    for (int i = 0; i < LM_COUNT(keys); i++) {
        const json_t *value = json_object_get(description, keys[i]), *count = json_object_get(value, "count");
        if (json_is_null(value))
            continue;
        fprintf(stream, "%-12s", keys[i]);
        if (count && !json_integer_value(count))
            fputs("by index", stream);
        else if (count)
            fprintf(stream, "%" JSON_INTEGER_FORMAT " names", json_integer_value(count));
        else
            lm_text_write(stream,
                          json_is_string(value) ? json_string_value(value) : lm_json_string_at(value, "settings"));
        if (json_is_object(value))
            fprintf(stream, " (%s)", lm_json_string_at(value, "why"));
        fputc('\n', stream);
    }
}
