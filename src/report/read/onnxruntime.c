/* ONNX Runtime's profile: an event for every node of every run. */
#include <ctype.h>

#include "report/fields.h"
#include "report/read/json.h"
#include "report/read/readers.h"
#include "report/read/samples.h"

typedef struct span {
    double start_us, time_us;
} span;

typedef struct profile {
    lm_samples samples;
    lm_arena scratch;
    span *spans; /* of the current run's nodes, but for those inside another */
    int span_count;
} profile;

static void cut_suffix(char *name, const char *suffix) {
    if (lm_ends_with(name, suffix) && strlen(name) > strlen(suffix))
        name[strlen(name) - strlen(suffix)] = 0;
}

/* The optimiser names a node that it makes after a node or a tensor that it replaces. */
static const char *source_name(lm_arena *arena, const char *node) {
    char *name = lm_arena_string(arena, node + (lm_starts_with(node, "fused ") ? strlen("fused ") : 0));
    if (!name)
        return NULL;
    for (char *token; (token = strrchr(name, '_')) && isdigit((unsigned char)token[1]) && token - name > 6 &&
                      lm_starts_with(token - 6, "_token");)
        token[-6] = 0;
    if (lm_ends_with(name, "_nchwc")) {
        cut_suffix(name, "_nchwc");
        cut_suffix(name, "_bn");
        cut_suffix(name, "_mul");
    }
    if (lm_ends_with(name, "Fusion/")) {
        cut_suffix(name, "/");
        char *slash = strrchr(name, '/');
        if (slash && slash > name)
            *slash = 0;
    }
    return name;
}

static lm_unit unit_of(const char *provider) {
    static const char *const providers[][8] = {
        [LM_UNIT_CPU] = {"CPU", "Xnnpack", "Dnnl", "ACL"},
        [LM_UNIT_GPU] = {"CUDA", "Tensorrt", "NvTensorRT", "ROCM", "MIGraphX", "Dml", "WebGpu"},
        [LM_UNIT_NPU] = {"QNN", "Nnapi", "VitisAI", "VSINPU", "CANN", "Rknpu"}};
    for (int unit = LM_UNIT_CPU; unit <= LM_UNIT_NPU; unit++)
        for (const char *const *name = providers[unit]; *name; name++)
            if (lm_starts_with(provider, *name))
                return (lm_unit)unit;
    return LM_UNIT_UNKNOWN;
}

/* From [{"float": [1, 16, 320, 320]}]. */
static lamina_status read_output(const json_t *outputs, lm_arena *arena, lm_layer *layer) {
    void *entry = json_object_iter(json_array_get(outputs, 0));
    if (!entry)
        return LAMINA_OK;
    const char *type = json_object_iter_key(entry);
    LM_ALLOCATED(layer->precision = lm_arena_string(arena, strcmp(type, "float") == 0 ? "float32" : type));
    const json_t *shape = json_object_iter_value(entry);
    for (size_t i = 0; i < json_array_size(shape) && i < LAMINA_MAX_RANK; i++)
        LM_ALLOCATED(layer->shape = lm_arena_printf(arena, "%s%s%s", i ? layer->shape : "", i ? "x" : "",
                                                    lm_as_exact(json_number_value(json_array_get(shape, i))).text));
    return LAMINA_OK;
}

static lamina_status describe(lm_layer *layer, const char *event_name, const json_t *args, lm_arena *arena) {
    char *name;
    LM_ALLOCATED(layer->name = name = lm_arena_string(arena, event_name));
    cut_suffix(name, "_kernel_time");
    LM_TRY(lm_json_get_text(args, "op_name", arena, &layer->op));
    if (!layer->op || !lm_starts_with(layer->op, "Reorder"))
        LM_TRY(lm_names_add(&layer->origin, arena, source_name(arena, name)));
    layer->unit = unit_of(lm_json_peek(args, "provider"));
    layer->weight_bytes = lm_json_get_number(args, "parameter_size");
    layer->bytes_read = layer->weight_bytes + lm_json_get_number(args, "activation_size");
    layer->bytes_written = lm_json_get_number(args, "output_size");
    layer->live_bytes = lm_json_get_number(args, "mem_bytes_requested_in_use");
    return read_output(json_object_get(args, "output_type_shape"), arena, layer);
}

/* The event of a node with subgraphs comes after theirs, and spans them. */
static lamina_status own_time(profile *self, const json_t *event, const char *op, double *time_us) {
    static const char *const control_flow[] = {"If", "Loop", "Scan", NULL};
    const span whole = {lm_json_get_number(event, "ts"), lm_json_get_number(event, "dur")};
    *time_us = whole.time_us;
    if (lm_choice_find(control_flow, op) >= 0)
        while (self->span_count && self->spans[self->span_count - 1].start_us >= whole.start_us)
            *time_us = fmax(0, *time_us - self->spans[--self->span_count].time_us);
    LM_PUSH(&self->scratch, self->spans, self->span_count, whole);
    return LAMINA_OK;
}

static lamina_status visit_event(void *context, const json_t *event) {
    profile *self = context;
    lm_report *report = self->samples.report;
    const char *name = lm_json_peek(event, "name"), *key;
    double time_us = lm_json_get_number(event, "dur");
    if (strcmp(name, "model_run") == 0) {
        report->first_run_us = lm_known_or(report->first_run_us, time_us);
        lm_arena_reset(&self->scratch);
        self->spans = NULL;
        self->span_count = 0;
        return lm_samples_end_run(&self->samples, time_us);
    }
    if (lm_starts_with(name, "model_loading") || strcmp(name, "session_initialization") == 0)
        report->load_us = lm_known_sum(report->load_us, time_us);
    if (!lm_ends_with(name, "_kernel_time"))
        return LAMINA_OK;
    const json_t *args = json_object_get(event, "args");
    lm_layer *fresh;
    LM_ALLOCATED(key = lm_arena_printf(&self->scratch, "%s %s", lm_json_peek(args, "node_index"), name));
    LM_TRY(own_time(self, event, lm_json_peek(args, "op_name"), &time_us));
    LM_TRY(lm_samples_add(&self->samples, key, time_us, &fresh));
    return fresh ? describe(fresh, name, args, report->arena) : LAMINA_OK;
}

lamina_status lm_read_onnxruntime(lm_report *report, char *text, char *marker) {
    profile self = {.samples.report = report};
    bool whole;
    const lamina_status status = lm_json_visit_array(text, marker, "\"args\"", visit_event, &self, &whole);
    lm_arena_free(&self.scratch);
    LM_TRY(status);
    LM_REQUIRE(report->layer_count, "it has no node's time: profiling ended before the model was run");
    report->runs = self.samples.run;
    report->remainder = "the runtime's and its profiler's own time, and run-to-run variation";
    return lm_samples_finish(&self.samples);
}
