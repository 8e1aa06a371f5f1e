#include "task/quantize.h"

#include <libgen.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "format/format.h"
#include "quant/network.h"
#include "report/text.h"
#include "task/estimate.h"
#include "task/json.h"
#include "task/measure.h"
#include "task/quantize_check.h"
#include "task/quantize_text.h"

enum { TEXT, JSON };
static const char *const formats[] = {[TEXT] = "text", [JSON] = "json", NULL};

/* Ranking runs the model once for each layer and example. It takes more care when it decides what stays in float. */
enum { RANKED_ON = 2, RANKED_TO_CHOOSE_ON = 8 };

typedef struct ranked_layer {
    lm_weighted *layer;
    double damage;
} ranked_layer;

typedef struct quantizer {
    const lm_quantize_options *options;
    lm_task_io *io;
    lm_arena arena;
    lm_target *target; /* or NULL */
    lm_predictor model;
    lm_calibration_set set;
    lm_network network;
    ranked_layer *ranking; /* the layers that the rules let be int8, worst first */
    int ranked;
    lm_trial result;
    bool *is_int8; /* of the result */
    int floated;   /* how many of the ranking it leaves in float */
    json_t *document;
} quantizer;

static bool has_8_bit_ports(const lm_quant_rules *rules) {
    return rules->ports == LM_PORTS_INT8 || rules->ports == LM_PORTS_UINT8;
}

static lamina_status check_output(quantizer *self) {
    const lm_task_options *common = &self->options->common;
    const lm_graph *graph = self->model.head.graph;
    char *folder = lm_arena_string(&self->arena, common->output);
    LM_ALLOCATED(folder);
    LM_TRY(lm_check_model_output(common, graph, common->output));
    LM_TRY(lm_check_not_among(common->output, (lm_strings){(const char *[]){common->vision.labels}, 1}));
    if (has_8_bit_ports(&self->options->rules) && graph->format != LM_FORMAT_TFLITE)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "--io needs a TFLite model: an ONNX input has no place for its scale");
    if (access(common->output, F_OK) != 0 && access(dirname(folder), W_OK) != 0)
        return lm_fail(LAMINA_ERROR_IO, "%s: %m", common->output);
    return LAMINA_OK;
}

static lamina_status keep_in_float(lm_network *network, const char *name, bool must_exist, bool *found) {
    *found = false;
    for (lm_weighted *layer = network->layers; layer < network->layers + network->layer_count; layer++)
        if (strcmp(layer->node->name, name) == 0)
            *found = layer->stays_float = true;
    if (must_exist && !*found)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "--keep-float: no convolution or matrix product is called '%s'", name);
    return LAMINA_OK;
}

/* A list is tried whole first, since a name may hold a comma. */
static lamina_status keep_named_layers(quantizer *self) {
    for (int i = 0; i < self->options->keep_float.count; i++) {
        bool whole, found;
        char *rest = lm_arena_string(&self->arena, self->options->keep_float.items[i]);
        LM_ALLOCATED(rest);
        LM_TRY(keep_in_float(&self->network, rest, false, &whole));
        while (!whole && rest)
            LM_TRY(keep_in_float(&self->network, strsep(&rest, ","), true, &found));
    }
    for (int i = 0; i < self->network.layer_count; i++)
        if (!self->network.layers[i].stays_float)
            return LAMINA_OK;
    return lm_fail(LAMINA_ERROR_ARGUMENT, "--keep-float leaves no layer to quantise");
}

/* Replaces the result by one that leaves the first `floated` layers of the ranking in float. */
static lamina_status attempt(quantizer *self, int floated) {
    lm_trial *result = &self->result;
    lm_graph *graph;
    lm_trial_close(result);
    self->floated = floated;
    for (int i = 0; i < self->ranked; i++)
        self->ranking[i].layer->stays_float = i < floated;
    LM_TRY(lm_network_assign(&self->network, NULL, &result->arena, &self->is_int8));
    LM_TRY(lm_network_fit(&self->network, self->is_int8));
    LM_TRY(lm_network_emit(&self->network, self->is_int8, NULL, &result->arena, &graph));
    LM_TRY(lm_recipe_record(&self->model.recipe, graph));
    LM_TRY(lm_model_serialize(&result->arena, graph, &result->content));
    return lm_trial_check(result, &self->set);
}

static int worst_first(const void *left, const void *right) {
    const ranked_layer *a = left, *b = right;
    return a->damage != b->damage ? (a->damage < b->damage) - (a->damage > b->damage)
                                  : (a->layer > b->layer) - (a->layer < b->layer);
}

static bool meets_bar(const quantizer *self) {
    const double slack = 1e-9; /* 1 in 100 is a loss of 1% */
    return !self->result.collapse &&
           100 * self->result.loss <= lm_setting_or(self->options->max_loss, INFINITY) + slack;
}

static lamina_status rank_layers(quantizer *self) {
    const lm_network *network = &self->network;
    double *damage;
    LM_NEW(&self->arena, damage, network->layer_count);
    LM_NEW(&self->arena, self->ranking, network->layer_count);
    LM_TRY(lm_network_damage(network, self->is_int8, meets_bar(self) ? RANKED_ON : RANKED_TO_CHOOSE_ON, damage));
    for (int i = 0; i < network->layer_count; i++)
        if (!isnan(damage[i]))
            self->ranking[self->ranked++] = (ranked_layer){&network->layers[i], damage[i]};
    qsort(self->ranking, (size_t)self->ranked, sizeof *self->ranking, worst_first);
    return LAMINA_OK;
}

/* Doubles the number of layers in float until the bar is met, then halves the gap. One layer at least stays int8. */
static lamina_status float_fewest_layers(quantizer *self) {
    int failing = 0, passing = self->ranked;
    while (passing - failing > 1) {
        const int halfway = (failing + passing) / 2;
        LM_TRY(attempt(self, passing < self->ranked ? halfway : (int)lm_clamp(2 * failing, 1, halfway)));
        *(meets_bar(self) ? &passing : &failing) = self->floated;
    }
    return passing == self->ranked || passing == self->floated ? LAMINA_OK : attempt(self, passing);
}

static json_t *describe_layer(const quantizer *self, const lm_weighted *layer, double damage) {
    return json_pack("{sosososs}", "name", lm_json_text(layer->node->name), "op", lm_json_text(layer->node->source_op),
                     "damage", lm_json_number(damage), "precision",
                     self->is_int8[layer->node->output[0]->id] ? "int8" : "float32");
}

static lamina_status add_layers(quantizer *self) {
    const lm_network *network = &self->network;
    json_t *layers = json_array();
    bool *listed;
    LM_TRY(lm_json_set(self->document, "layers", layers));
    LM_NEW(&self->arena, listed, network->layer_count);
    for (int i = 0; i < self->ranked; i++) {
        listed[self->ranking[i].layer - network->layers] = true;
        LM_TRY(lm_json_append(layers, describe_layer(self, self->ranking[i].layer, self->ranking[i].damage)));
    }
    for (int i = 0; i < network->layer_count; i++)
        if (!listed[i])
            LM_TRY(lm_json_append(layers, describe_layer(self, &network->layers[i], NAN)));
    return LAMINA_OK;
}

/* The other operators that compute in float, counted by kind. */
static lamina_status add_float_operators(quantizer *self) {
    const lm_graph *graph = self->network.graph;
    json_t *counts = json_object();
    LM_TRY(lm_json_set(self->document, "float_operators", counts));
    for (int n = 0; n < graph->node_count; n++) {
        const lm_node *node = graph->nodes[n];
        const lm_facts *facts = lm_facts_of(&self->network, node);
        if (facts->varies && !facts->layer && !self->is_int8[node->output[0]->id] && node->op != LM_OP_CONVERT &&
            lm_is_operand(&self->network, node, 0))
            LM_TRY(lm_json_set(counts, node->source_op,
                               json_integer(json_integer_value(json_object_get(counts, node->source_op)) + 1)));
    }
    return LAMINA_OK;
}

/* Of a model that has just run. */
static lamina_status add_costs(quantizer *self, const char *key, lm_model_inputs *model, double bytes) {
    static const lm_schedule brief = {.warmup = {1, 0, 1e5}, .timed = {5, 5e4, 1e6}};
    lm_report *report;
    LM_TRY(lm_report_create(&self->arena, LM_SOURCE_MEASURED, &report));
    LM_TRY(lm_measure_latency(model, &brief, self->io, report));
    return lm_json_set(
        self->document, key,
        json_pack("{soso}", "bytes", lm_json_number(bytes), "time_us", lm_json_number(report->total_us)));
}

static lamina_status make_document(quantizer *self) {
    const lm_calibration_set *set = &self->set;
    struct stat file;
    LM_ALLOCATED(self->document =
                     lm_predictor_describe(&self->model, !lm_has_extension(set->learnt.paths[0][0], ".npy")));
    json_t *document = self->document;
    LM_TRY(lm_json_set(document, "output", lm_json_text(self->options->common.output)));
    LM_TRY(lm_json_set(document, "calibrated_on", json_integer(set->learnt.count)));
    LM_TRY(lm_json_set(document, "held_out",
                       json_integer(set->checked.paths == set->learnt.paths ? 0 : set->checked.count)));
    LM_TRY(lm_json_set(document, "skipped", lm_json_texts(set->skipped)));
    LM_TRY(lm_json_set(document, "agreement", json_incref(self->result.agreement)));
    LM_TRY(lm_json_set(document, "loss_percent", lm_json_number(100 * self->result.loss)));
    LM_TRY(add_costs(self, "before", &self->model.head,
                     stat(self->model.head.path, &file) == 0 ? (double)file.st_size : NAN));
    LM_TRY(add_costs(self, "after", &self->result.predictor.head, (double)self->result.content.size));
    LM_TRY(add_float_operators(self));
    return add_layers(self);
}

/* A head that has to stay in float would collapse in an int8 output, so its ports stay float too. */
static void suit_ports_to_target(quantizer *self) {
    lm_network *network = &self->network;
    if (self->target && self->target->integer_io && network->rules.ports == LM_PORTS_AUTO && network->integer_head &&
        network->graph->format == LM_FORMAT_TFLITE)
        network->rules.ports = LM_PORTS_INT8;
}

static lamina_status note_estimate(quantizer *self) {
    const lm_quant_rules *rules = &self->network.rules;
    lm_npu_network planned;
    int on_host = 0;
    LM_TRY(lm_model_inputs_plan(&self->result.predictor.head, self->target, NULL, &planned));
    for (int i = 0; i < planned.operation_count; i++)
        on_host += planned.operations[i].on_host;
    lm_task_note(self->io,
                 "with a scale for each %s and %s ports, it is estimated at %s on %s, with %d node%s on the CPU",
                 rules->per_tensor ? "layer" : "channel", has_8_bit_ports(rules) ? "8-bit" : "float",
                 lm_as_time(lm_npu_time_of(&planned).total_us).text, self->target->name, on_host, lm_plural(on_host));
    return LAMINA_OK;
}

static lamina_status make_result(quantizer *self) {
    lm_network *network = &self->network;
    *network = (lm_network){
        .rules = self->options->rules, .samples = &self->set.samples, .session = &self->options->common.session};
    network->rules.per_tensor |= self->target && self->target->per_tensor;
    network->rules.integer_only = self->target;
    LM_TRY_IN(lm_network_prepare(network, self->model.head.graph, &self->arena), "%s", self->model.head.path);
    LM_TRY(keep_named_layers(self));
    LM_TRY(lm_network_equalise(network));
    LM_TRY(lm_network_calibrate(network));
    suit_ports_to_target(self);
    LM_TRY(attempt(self, 0));
    LM_TRY(rank_layers(self));
    if (self->options->max_loss.given && !meets_bar(self))
        LM_TRY(float_fewest_layers(self));
    /* Ranking has read other examples over the inputs that both models are timed on. */
    return lm_trial_run(&self->result, &self->set, 0);
}

static lamina_status quantize(quantizer *self) {
    const lm_quantize_options *options = self->options;
    const lm_task_options *common = &options->common;
    const lm_trial *result = &self->result;
    int format;
    if (!options->calibration.count || !common->output)
        return lm_fail(LAMINA_ERROR_ARGUMENT,
                       "name a folder of typical inputs with --calib DIR, and the new model with -o OUT");
    LM_TRY(lm_task_format(&(lm_task_options){.format = common->format}, formats, &format));
    if (options->target)
        LM_TRY(lm_target_load(&self->arena, options->target, &self->target));
    LM_TRY(lm_predictor_open(&self->model, common->operands.items[0], NULL, common, self->io));
    LM_TRY(check_output(self));
    LM_TRY(lm_calibration_set_open(&self->set, &self->model, options->calibration, self->io));
    const lamina_status status = make_result(self);
    lm_progress_clear(&self->set.progress);
    LM_TRY(status);
    LM_REQUIRE(!result->collapse, "%s was not written, because the int8 model has collapsed: %s.\n%s", common->output,
               result->collapse,
               options->rules.head == LM_HEAD_INT8 || has_8_bit_ports(&options->rules)
                   ? "Try it with the head and the outputs in float"
                   : "Check the preprocessing; --max-loss keeps the layers at fault in float");
    if (!meets_bar(self)) {
        lm_task_note(
            self->io,
            "%s was not written: with all layers but one in float the loss is still %.3g%%, and --max-loss is %g",
            common->output, 100 * result->loss, options->max_loss.value);
        self->io->gate_failed = true;
        return LAMINA_OK;
    }
    LM_TRY(make_document(self));
    if (self->target)
        LM_TRY(note_estimate(self));
    LM_TRY(lm_file_write(common->output, result->content));
    if (format == JSON)
        return lm_json_print(self->io->out, self->document);
    lm_print_quantisation(self->io->out, self->document);
    return LAMINA_OK;
}

lamina_status lm_task_quantize(const lm_quantize_options *options, lm_task_io *io) {
    quantizer self = {.options = options, .io = io};
    const lamina_status status = quantize(&self);
    json_decref(self.document);
    lm_trial_close(&self.result);
    lm_predictor_close(&self.model);
    lm_arena_free(&self.arena);
    return status;
}
