/* VLab's report.json, which its TFLite targets make from benchmark_model's profile. */
#include "report/read/json.h"
#include "report/read/readers.h"
#include "report/roles.h"

typedef struct vlab_page {
    lm_report *report;
    const char *text;
    double unit_us; /* of its times */
} vlab_page;

static void read_timing(const vlab_page *page, const json_t *json, lm_timing *timing) {
    timing->mean_us = page->unit_us * lm_json_get_number(json, "mean");
    timing->min_us = page->unit_us * lm_json_get_number(json, "min");
    timing->max_us = page->unit_us * lm_json_get_number(json, "max");
    timing->stddev_us = timing->spread_us = page->unit_us * lm_json_get_number(json, "std");
}

static lamina_status read_vlab_layer(const vlab_page *page, const json_t *json, double *index) {
    lm_layer *layer;
    LM_TRY(lm_tflite_add_node(page->report, lm_json_peek(json, "layer_name"), &layer, index));
    lm_timing timing;
    read_timing(page, json, &timing);
    layer->op = lm_op_in_name(layer->name);
    layer->time_us = timing.mean_us;
    /* A target that has only the mean repeats it as the least and the most. */
    if (timing.min_us != timing.max_us) {
        layer->min_us = timing.min_us;
        layer->max_us = timing.max_us;
        layer->stddev_us = layer->spread_us = timing.stddev_us;
    }
    return LAMINA_OK;
}

/* TFLite numbers a delegate's partitions in order, after the file's own nodes, and the nodes that they replace leave
 * gaps. VLab keeps no node types, so those numbers are the only trace of the delegate. */
static lamina_status mark_partitions(const vlab_page *page, const double *indices) {
    lm_report *report = page->report;
    double expected = NAN;
    for (int i = 0; i < report->layer_count; i++)
        expected = fmax(expected, indices[i]);
    if (!(expected >= report->layer_count))
        return LAMINA_OK;
    bool convolution_left = false;
    for (int i = report->layer_count - 1; i >= 0; i--) {
        const bool partition = indices[i] == expected;
        expected -= partition;
        report->layers[i].op = partition ? "Delegate" : report->layers[i].op;
        report->layers[i].unit = partition ? LM_UNIT_UNKNOWN : LM_UNIT_CPU;
        convolution_left |= lm_layer_role(&report->layers[i]) == LM_ROLE_CONVOLUTION;
    }
    /* The CPU's own delegate would have taken the convolutions. */
    const bool named = strstr(page->text, "external_delegate_path") != NULL;
    for (int i = 0; (named || convolution_left) && i < report->layer_count; i++)
        if (report->layers[i].unit == LM_UNIT_UNKNOWN)
            report->layers[i].unit = LM_UNIT_NPU;
    return named || !convolution_left
               ? LAMINA_OK
               : lm_names_add(&report->notes, report->arena,
                              "Units are inferred from node numbers. The page's log, or --model, gives the reasons.");
}

/* VLab documents seconds, and its TFLite targets write microseconds. No board runs a model in a few of those. */
static lamina_status find_unit(vlab_page *page, const json_t *root, const json_t *latency) {
    enum { FEW = 5 };
    if (!(lm_json_get_number(latency, "mean") < FEW) || strcasestr(lm_json_peek(root, "inference_engine"), "lamina"))
        return LAMINA_OK;
    page->unit_us = 1e6;
    return lm_names_add(&page->report->notes, page->report->arena, "The times were taken to be in seconds.");
}

static lamina_status visit_vlab(void *context, const json_t *root) {
    vlab_page *page = context;
    lm_report *report = page->report;
    const json_t *latency = json_object_get(root, "inference_latency");
    const json_t *layers = json_object_get(latency, "latency_per_layers");
    LM_TRY(lm_json_get_text(root, "model_file_name", report->arena, &report->model));
    LM_TRY(lm_json_get_text(root, "target", report->arena, &report->device));
    LM_TRY(lm_json_to_details(root, report));
    LM_TRY(find_unit(page, root, latency));
    read_timing(page, latency, &report->latency);
    read_timing(page, json_object_get(root, "preprocess_time"), &report->preprocess);
    read_timing(page, json_object_get(root, "postprocess_time"), &report->postprocess);
    report->total_us = report->latency.mean_us;
    report->remainder = "time outside the operators";
    report->fps = lm_json_get_number(latency, "troughput");
    report->runs = lm_json_get_number(root, "nb_inference");
    report->parameters = lm_json_get_number(root, "nb_parameters_model");
    report->ops_per_second = 1e9 * lm_json_get_number(root, "GFLOPs");
    report->model_bytes = lm_json_get_number(root, "model_size");
    report->ram_bytes = lm_json_get_number(root, "ram_size");
    report->peak_memory_bytes =
        round(report->ram_bytes / 100 *
              lm_known_or(lm_json_get_number(root, "ram_peak_usage"), lm_json_get_number(root, "ram_peak")));
    report->cpu_load = lm_json_get_number(root, "load_cpu");
    report->temperature_c = lm_json_get_number(root, "temperature");
    report->power_w = lm_json_get_number(root, "power_consumption");
    report->energy_j = report->power_w * report->total_us / 1e6;
    double *indices;
    LM_NEW(report->arena, indices, json_array_size(layers));
    for (size_t i = 0; i < json_array_size(layers); i++)
        LM_TRY(read_vlab_layer(page, json_array_get(layers, i), &indices[i]));
    LM_TRY(mark_partitions(page, indices));
    lm_tflite_read_log(report, page->text);
    return LAMINA_OK;
}

lamina_status lm_read_vlab(lm_report *report, char *text, char *marker) {
    return lm_json_visit_object(text, marker, visit_vlab, &(vlab_page){report, text, .unit_us = 1});
}
