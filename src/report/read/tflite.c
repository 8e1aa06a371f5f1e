/* TFLite's benchmark_model, in text or CSV, and the VLab report that is made from it. */
#include <ctype.h>
#include <strings.h>

#include "report/findings.h"
#include "report/read/json.h"
#include "report/read/readers.h"
#include "report/read/words.h"
#include "report/roles.h"

static bool all_digits(const char *from, const char *to) {
    return from < to && strspn(from, "0123456789") >= (size_t)(to - from);
}

/* "[a, b]:12" is node 12, whose outputs are a and b. Sets `index` to NaN for any other name. */
static lamina_status add_node(lm_report *report, const char *cell, lm_layer **layer, double *index) {
    cell += strspn(cell, " ");
    const char *close = strrchr(cell, ']');
    const bool bracketed = *cell == '[' && close && close[1] == ':' && all_digits(close + 2, close + strlen(close));
    *index = bracketed ? lm_number_after(close, "]") : NAN;
    char *name;
    LM_ALLOCATED(name = bracketed ? lm_arena_substring(report->arena, cell + 1, (size_t)(close - cell - 1))
                                  : lm_arena_string(report->arena, cell));
    for (char *tab = strchr(name, '\t'); tab; tab = strchr(tab, '\t'))
        *tab = ','; /* as it was before it went into a CSV */
    LM_TRY(lm_report_add_layer(report, name, layer));
    if (!bracketed)
        return LAMINA_OK;
    return lm_read_split(&(*layer)->origin, report->arena, name, strstr(name, ", ") ? ", " : " ");
}

static lm_unit unit_of_type(const char *type) {
    static const struct {
        const char *word;
        lm_unit unit;
    } kinds[] = {{"xnnpack", LM_UNIT_CPU}, {"flex", LM_UNIT_CPU},     {"armnn", LM_UNIT_UNKNOWN},
                 {"gpu", LM_UNIT_GPU},     {"delegate", LM_UNIT_NPU}, {"edgetpu", LM_UNIT_NPU},
                 {"ethos-u", LM_UNIT_NPU}, {"vsi-npu", LM_UNIT_NPU}};
    for (int i = 0; i < LM_COUNT(kinds); i++)
        if (strcasestr(type, kinds[i].word))
            return kinds[i].unit;
    return LM_UNIT_CPU;
}

static void read_log(lm_report *report, const char *text) {
    if (strstr(text, "hybrid data type is not supported"))
        lm_report_blame_hybrid(report);
}

/* Rows are found by their two percentages, since a type and a name may hold spaces and commas. */
static int find_percentages(const lm_words *words, int from) {
    double value;
    for (int at = from; at + 4 < words->count && !lm_word_is_rule(words->items[at]); at++)
        if (lm_word_number(words->items[at], "%", &value) && lm_word_number(words->items[at + 1], "%", &value))
            return at;
    return -1;
}

/* A name ends with its line, or where line breaks are lost, with its node's number. */
static int name_end(const lm_words *words, int first, bool lined) {
    int end = first + 1;
    for (; end < words->count && !words->items[end].starts_line && !lm_word_is_rule(words->items[end]); end++) {
        const lm_word last = words->items[end - 1];
        const char *colon = memrchr(last.at, ':', (size_t)last.length);
        if (!lined && colon && (*words->items[first].at != '[' || colon[-1] == ']') &&
            all_digits(colon + 1, last.at + last.length))
            break;
    }
    return end;
}

static lamina_status read_row(lm_report *report, const lm_words *words, int first, int percentages, int end,
                              int figures) {
    double milliseconds, calls, index;
    LM_REQUIRE(percentages - figures > first && lm_word_number(words->items[percentages - 1], "", &milliseconds) &&
                   lm_word_number(words->items[percentages + 3], "", &calls),
               "the row does not have the header's columns");
    char *type, *name;
    LM_ALLOCATED(type = lm_words_text(words, first, percentages - figures, report->arena));
    LM_ALLOCATED(name = lm_words_text(words, percentages + 4, end, report->arena));

    lm_layer *layer;
    LM_TRY(add_node(report, name, &layer, &index));
    layer->op = strcmp(type, "-") == 0 ? NULL : type;
    layer->unit = unit_of_type(type);
    layer->time_us = 1e3 * milliseconds * fmax(calls, 1);
    return LAMINA_OK;
}

/* Where a delegate lists its own operators beside itself, its row is their sum. */
static void drop_parents(lm_report *report) {
    int kept = 0;
    lm_unit unit = LM_UNIT_CPU;
    bool has_children = false;
    for (const lm_layer *layer = report->layers; layer < report->layers + report->layer_count; layer++)
        has_children |= lm_starts_with(layer->name, "Delegate/");
    for (int i = 0; has_children && i < report->layer_count; i++) {
        const lm_layer *layer = &report->layers[i];
        if (layer->op && strcasestr(layer->op, "delegate") && !lm_starts_with(layer->name, "Delegate/"))
            unit = layer->unit;
        else
            report->layers[kept++] = *layer;
    }
    report->layer_count = has_children ? kept : report->layer_count;
    for (int i = 0; i < kept; i++)
        if (lm_starts_with(report->layers[i].name, "Delegate/"))
            report->layers[i].unit = unit;
}

/* The first table of the block: the primary graph in run order. */
static lamina_status read_run_order(lm_report *report, const char *text, const char *block) {
    const char *header = strstr(block, "node type"), *last = header ? strcasestr(header, "name") : NULL;
    LM_REQUIRE(last, "the table of nodes has no header");
    const int figures = memmem(header, (size_t)(last - header), "start", strlen("start")) ? 3 : 2;
    /* A spreadsheet may have saved the CSV again, with quotes or semicolons. */
    char separators[] = LM_SPACES "\"?";
    separators[strlen(separators) - 1] = header[strlen("node type") + strspn(header + strlen("node type"), "]\"")];
    lm_words words;
    LM_TRY(lm_words_split(report->arena, last, separators, &words));
    const bool lined = words.items[1].starts_line;
    int first = 1;
    for (int percentages; (percentages = find_percentages(&words, first)) >= 0;) {
        const int end = name_end(&words, percentages + 4, lined);
        LM_TRY_IN(read_row(report, &words, first, percentages, end, figures), "line %d",
                  lm_line_of(text, words.items[first].at));
        first = end;
    }
    LM_REQUIRE(report->layer_count || lm_word_is_rule(words.items[first]),
               "line %d: no row under this header has benchmark_model's columns", lm_line_of(text, header));
    drop_parents(report);
    return strstr(last, "Top by") ? LAMINA_OK : lm_read_note_cut_short(report);
}

/* "count=50 first=.. curr=.. min=.. max=.. avg=.. std=..", or "count=1 curr=.." when all are equal. */
static lamina_status read_statistics(lm_report *report, const char *start) {
    char *line;
    LM_ALLOCATED(line = lm_arena_substring(report->arena, start, strcspn(start, "\nIM")));
    const double only = strstr(line, "avg=") ? NAN : lm_number_after(line, "curr=");
    report->runs = lm_number_after(line, "count=");
    report->latency.min_us = lm_known_or(lm_number_after(line, "min="), only);
    report->latency.max_us = lm_known_or(lm_number_after(line, "max="), only);
    report->latency.mean_us = report->total_us = lm_known_or(lm_number_after(line, "avg="), only);
    report->latency.median_us = lm_number_after(line, "median=");
    report->latency.stddev_us = report->latency.spread_us = lm_number_after(line, "std=");
    return LAMINA_OK;
}

static lamina_status read_summary(lm_report *report, const char *text, const char *block) {
    const char *summary = strstr(text, "Inference timings in us"), *statistics = NULL;
    for (const char *at = text; summary && (at = strstr(at, "count=")) && at < summary; at++)
        statistics = at;
    statistics = statistics ? statistics : lm_text_after(block, "Timings (microseconds)");
    if (statistics)
        LM_TRY(read_statistics(report, statistics));
    report->total_us = lm_known_or(lm_number_after(summary, "Inference (avg)"), report->total_us);
    report->load_us = lm_number_after(summary, "Init");
    report->first_run_us = lm_number_after(summary, "First inference");
    report->warmup_us = lm_number_after(summary, "Warmup (avg)");
    report->model_bytes = round(1e6 * lm_number_after(text, "model file size (MB)"));
    report->peak_memory_bytes =
        round(0x1p20 * lm_known_or(lm_number_after(text, "periodic monitoring"), lm_number_after(text, " overall=")));
    report->threads = lm_number_after(text, "Num threads: [");
    report->remainder = "time outside the operators";
    const char *graph = lm_text_after(text, "Graph: [");
    if (graph)
        LM_ALLOCATED(report->model = lm_arena_substring(report->arena, graph, strcspn(graph, "]\n")));
    return LAMINA_OK;
}

lamina_status lm_read_tflite(lm_report *report, char *text, char *marker) {
    (void)marker;
    const char *block = strstr(text, "Regular Benchmark Runs");
    if (!block && !strstr(text, "Benchmark Initialization") && strstr(text, "cdf%"))
        block = text;
    LM_TRY(read_summary(report, text, block));
    if (block)
        LM_TRY(read_run_order(report, text, block));
    read_log(report, text);
    return LAMINA_OK;
}

typedef struct vlab_page {
    lm_report *report;
    const char *text;
} vlab_page;

static void read_timing(const json_t *json, lm_timing *timing) {
    timing->mean_us = lm_json_get_number(json, "mean");
    timing->min_us = lm_json_get_number(json, "min");
    timing->max_us = lm_json_get_number(json, "max");
    timing->stddev_us = timing->spread_us = lm_json_get_number(json, "std");
}

static lamina_status read_vlab_layer(lm_report *report, const json_t *json, double *index) {
    lm_layer *layer;
    LM_TRY(add_node(report, lm_json_peek(json, "layer_name"), &layer, index));
    lm_timing timing;
    read_timing(json, &timing);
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

static lamina_status visit_vlab(void *context, const json_t *root) {
    const vlab_page *page = context;
    lm_report *report = page->report;
    const json_t *latency = json_object_get(root, "inference_latency");
    const json_t *layers = json_object_get(latency, "latency_per_layers");
    LM_TRY(lm_json_get_text(root, "model_file_name", report->arena, &report->model));
    LM_TRY(lm_json_get_text(root, "target", report->arena, &report->device));
    LM_TRY(lm_json_to_details(root, report));
    read_timing(latency, &report->latency);
    read_timing(json_object_get(root, "preprocess_time"), &report->preprocess);
    read_timing(json_object_get(root, "postprocess_time"), &report->postprocess);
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
        LM_TRY(read_vlab_layer(report, json_array_get(layers, i), &indices[i]));
    LM_TRY(mark_partitions(page, indices));
    read_log(report, page->text);
    return LAMINA_OK;
}

lamina_status lm_read_vlab(lm_report *report, char *text, char *marker) {
    return lm_json_visit_object(text, marker, visit_vlab, &(vlab_page){report, text});
}
