/* VLab's report.json and Zhouyi's graph.json, with their own keys and spellings. */
#include <time.h>

#include "report/text.h"
#include "report/write/writers.h"

static json_t *timing_of(double mean_us, double min_us, double max_us, double stddev_us) {
    return json_pack("{so so so so}", "max", lm_json_figure(max_us), "mean", lm_json_figure(mean_us), "min",
                     lm_json_figure(min_us), "std", lm_json_figure(stddev_us));
}

static json_t *summary_of(const lm_timing *timing, double fallback_us) {
    return timing_of(lm_known_or(timing->mean_us, fallback_us), timing->min_us, timing->max_us, timing->stddev_us);
}

/* As in TFLite, what runs on an accelerator is numbered after all that does not. */
static json_t *vlab_layers(const lm_report *report) {
    json_t *layers = json_array();
    for (int i = 0, partition = report->layer_count; i < report->layer_count; i++) {
        const lm_layer *layer = &report->layers[i];
        json_t *name =
            json_sprintf(" [%s]:%d", lm_text_or(layer->name, ""), layer->unit == LM_UNIT_NPU ? partition++ : i);
        json_t *entry = timing_of(layer->time_us, lm_known_or(layer->min_us, layer->time_us),
                                  lm_known_or(layer->max_us, layer->time_us), layer->stddev_us);
        layers = lm_json_with_item(layers, lm_json_with(entry, "layer_name", name));
    }
    return layers;
}

/* What a VLab report that was read said, where Lamina has nothing of its own to say. */
static json_t *kept(const lm_report *report, const char *key, const char *fallback) {
    return lm_json_name(lm_text_or(lm_report_detail(report, key), fallback));
}

static json_t *kept_figure(const lm_report *report, const char *key) {
    json_t *number = json_loads(lm_text_or(lm_report_detail(report, key), "null"), JSON_DECODE_ANY, NULL);
    return number ? number : json_null();
}

lamina_status lm_write_vlab(const lm_report *report, lm_style style, FILE *out) {
    (void)style;
    const bool own = report->source != LM_SOURCE_IMPORTED;
    char date[32] = "";
    struct tm now;
    if (gmtime_r(&(time_t){time(NULL)}, &now))
        strftime(date, sizeof date, "%FT%T", &now);
    json_t *latency =
        lm_json_with(summary_of(&report->latency, report->total_us), "latency_per_layers", vlab_layers(report));
    const struct {
        const char *key;
        json_t *value;
    } members[] = {
        {"GFLOPs", lm_json_figure(report->ops_per_second / 1e9)},
        {"accuracy", kept_figure(report, "accuracy")},
        {"ambiant_temperature", kept_figure(report, "ambiant_temperature")},
        {"benchmark_type", kept(report, "benchmark_type", "TYPE1")},
        {"date", kept(report, "date", date)},
        {"energy_efficiency", lm_json_figure(report->ops_per_second / report->power_w)},
        {"flash_size", kept_figure(report, "flash_size")},
        {"flash_usage", kept_figure(report, "flash_usage")},
        {"inference_engine", kept(report, "inference_engine", own ? "lamina" : report->tool)},
        {"inference_latency", lm_json_with(latency, "troughput", lm_json_figure(report->fps))},
        {"load_accelerator", kept_figure(report, "load_accelerator")},
        {"load_cpu", lm_json_figure(report->cpu_load)},
        {"model_file_name", lm_json_name(report->model)},
        {"model_size", lm_json_figure(report->model_bytes)},
        {"nb_inference", lm_json_figure(report->runs)},
        {"nb_parameters_model", lm_json_figure(report->parameters)},
        {"postprocess_time", summary_of(&report->postprocess, NAN)},
        {"power_consumption", lm_json_figure(report->power_w)},
        {"preprocess_time", summary_of(&report->preprocess, NAN)},
        {"ram_peak_usage", lm_json_figure(100 * report->peak_memory_bytes / report->ram_bytes)},
        {"ram_size", lm_json_figure(report->ram_bytes)},
        {"target", lm_json_name(report->device)},
        {"target_id", kept(report, "target_id", NULL)},
        {"temperature", lm_json_figure(report->temperature_c)},
        {"version", json_integer(0)},
        {"version_tag", kept(report, "version_tag", own ? LAMINA_VERSION : "")},
    };
    json_t *root = json_object();
    for (int i = 0; i < LM_COUNT(members); i++)
        root = lm_json_with(root, members[i].key, members[i].value);
    return lm_json_write(root, out);
}

static json_t *zhouyi_member(const char *name, const char *op) {
    return json_pack("{ss ss}", "layer node name", lm_text_or(name, ""), "op_type", lm_text_or(op, ""));
}

/* A layer that computes is a SubGraph of its parts. */
static json_t *zhouyi_node(const lm_layer *layer, bool computes) {
    json_t *node = zhouyi_member(layer->name, computes ? "SubGraph" : layer->op);
    node = lm_json_with(lm_json_with(node, "running on", json_integer(0)), "ops_count", lm_json_figure(layer->ops));
    if (!computes)
        return node;
    json_t *members = json_array();
    for (int i = 0; i < layer->part_count; i++)
        members = lm_json_with_item(members, zhouyi_member(layer->parts[i].name, layer->parts[i].op));
    if (!layer->part_count)
        members = lm_json_with_item(
            members, zhouyi_member(layer->origin.count ? layer->origin.items[0] : layer->name, layer->op));
    return lm_json_with(lm_json_with(node, "perf_node", json_true()), "internal_nodes", members);
}

lamina_status lm_write_zhouyi(const lm_report *report, lm_style style, FILE *out) {
    (void)style;
    json_t *nodes = json_array(), *origins = json_array(), *runs = json_array();
    int computing = 0;
    for (int i = 0, source = 0; i < report->layer_count; i++) {
        const lm_layer *layer = &report->layers[i];
        const bool computes = layer->ops != 0;
        computing += computes;
        nodes = lm_json_with_item(nodes, zhouyi_node(layer, computes));
        json_t *sources = json_array();
        for (int j = 0; j < layer->origin.count; j++)
            sources = lm_json_with_item(sources, json_integer(source++));
        origins = lm_json_with_item(origins, sources);
        runs = lm_json_with_item(runs, json_pack("[i]", i));
    }
    return lm_json_write(json_pack("{ss ss si si so so so}", "graph_name", lm_text_or(report->model, ""),
                                   "platform target", lm_text_or(report->device, ""), "total nodes number",
                                   report->layer_count, "perf nodes number", computing, "nodes", nodes, "origin_idx",
                                   origins, "run_node_idx", runs),
                         out);
}
