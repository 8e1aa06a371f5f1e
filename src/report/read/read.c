#include "report/read.h"

#include "report/read/paste.h"
#include "report/read/readers.h"

/* The first format whose marker, and second marker if it has one, are both in the text is the one. */
static const struct format {
    const char *tool, *marker, *second;
    lm_read_function *read;
    bool any_case; /* of a table, whose titles a spreadsheet's user may have retyped */
} formats[] = {
    {NULL, "\"schema\"", "\"layers\"", .read = lm_read_lamina_json},
    {NULL, "time_us", "origin", .read = lm_read_lamina_csv, .any_case = true},
    {NULL, "\nSource      ", NULL, .read = lm_read_lamina_table},
    {NULL, "\n- **Source** ", NULL, .read = lm_read_lamina_table},
    {"ONNX Runtime", "_kernel_time\"", "\"dur\"", .read = lm_read_onnxruntime},
    {"ONNX Runtime", "\"session_initialization\"", NULL, .read = lm_read_onnxruntime},
    {"trtexec", "\"averageMs\"", NULL, .read = lm_read_trtexec},
    {"trtexec", "=== Profile (", "iterations", .read = lm_read_trtexec_log},
    {"VLab", "\"inference_latency\"", NULL, .read = lm_read_vlab},
    {"Zhouyi graph.json", "\"platform target\"", NULL, .read = lm_read_zhouyi},
    {"Kneron toolchain", "\"docker_version\"", ":", .read = lm_read_kneron_json},
    {"Kneron toolchain", "docker_version", NULL, .read = lm_read_kneron},
    {"Kneron toolchain", "node backend", "node origin", .read = lm_read_kneron},
    {"OpenVINO", "\"avg_performance\"", NULL, .read = lm_read_openvino_json},
    {"OpenVINO", "\"detailed_performance\"", NULL, .read = lm_read_openvino_json},
    {"OpenVINO", "layerName", "execStatus", .read = lm_read_openvino_csv, .any_case = true},
    {"OpenVINO", "layerType:", "realTime", .read = lm_read_openvino_log},
    {"mvNCProfile", "(MFLOPs)", "(MB/s)", .read = lm_read_ncs_graph},
    {"mvNCProfile", "MFLOPs", "MB/s", .read = lm_read_ncs_table},
    {"Myriad perfcheck", "Time (ms)", "Index", .read = lm_read_perfcheck},
    {"Myriad perfcheck", "Average fps on", NULL, .read = lm_read_perfcheck},
    {"TFLite benchmark_model", "cdf%", NULL, .read = lm_read_tflite},
    {"TFLite benchmark_model", "nference timings in us", NULL, .read = lm_read_tflite},
    {"TFLite benchmark_model", "= BENCHMARK RESULTS =", "count=", .read = lm_read_tflite},
    {"Pyvlova", "Op name", "Running Time", .read = lm_read_pyvlova, .any_case = true},
    {"Vela", "NNG Operator", NULL, .read = lm_read_vela_layers, .any_case = true},
    {"Vela", "accelerator_configuration", "inference_time", .read = lm_read_vela_summary, .any_case = true},
    {"Vela", "Network summary for", "Accelerator clock", .read = lm_read_vela_log},
    {"OpenVINO", "Execution results", "read model time", .read = lm_refuse_openvino_summary},
    {"OpenVINO", "\"execution_results\"", NULL, .read = lm_refuse_openvino_summary},
    {"OpenVINO", "Dumping statistics report", NULL, .read = lm_refuse_openvino_summary},
};

lamina_status lm_report_parse(lm_arena *arena, lm_bytes content, lm_report **report) {
    char *text;
    LM_TRY(lm_paste_to_text(arena, content, &text));
    for (const struct format *format = formats; format < formats + LM_COUNT(formats); format++) {
        char *(*const find)(const char *, const char *) = format->any_case ? strcasestr : strstr;
        char *marker = find(text, format->marker);
        if (!marker || (format->second && !find(text, format->second)))
            continue;
        const char *name = lm_text_or(format->tool, "Lamina");
        LM_TRY(lm_report_create(arena, LM_SOURCE_IMPORTED, report));
        (*report)->tool = format->tool;
        LM_TRY_IN(format->read(*report, text, marker), "read as a report of %s", name);
        LM_REQUIRE((*report)->layer_count || lm_known((*report)->total_us) || lm_known((*report)->fps),
                   "read as a report of %s: it has no layers and no total", name);
        return LAMINA_OK;
    }
    return lm_invalid("not a report that Lamina reads: it has no table header of perfcheck, mvNCProfile, VLab, "
                      "benchmark_model, Zhouyi, Pyvlova, Kneron, ONNX Runtime, OpenVINO, Vela, trtexec or Lamina");
}

lamina_status lm_report_read(lm_arena *arena, const char *path, lm_report **report) {
    const bool piped = strcmp(path, "-") == 0;
    lm_bytes content;
    LM_TRY(lm_file_read(arena, piped ? "/dev/stdin" : path, LM_MAX_REPORT_BYTES, &content));
    LM_TRY_IN(lm_report_parse(arena, content, report), "%s", piped ? "standard input" : path);
    return LAMINA_OK;
}

void lm_report_set_clock(lm_report *report, double megahertz) {
    for (lm_layer *layer = report->layers; layer < report->layers + report->layer_count; layer++) {
        layer->time_us = lm_known_or(layer->time_us, layer->cycles / megahertz);
        layer->mac_us = lm_known_or(layer->mac_us, layer->mac_cycles / megahertz);
    }
    report->total_us = lm_known_or(report->total_us, lm_report_sum(report, cycles) / megahertz);
}

lamina_status lm_read_add_node(lm_report *report, const char *name, lm_layer **layer) {
    LM_ALLOCATED(name);
    LM_TRY(lm_report_add_layer(report, name, layer));
    return *name ? lm_names_add(&(*layer)->origin, report->arena, name) : LAMINA_OK;
}

lamina_status lm_read_split(lm_names *names, lm_arena *arena, const char *text, const char *separator) {
    for (const char *end = text + strlen(text); text < end;) {
        const char *next = memmem(text, (size_t)(end - text), separator, strlen(separator));
        if (next != text)
            LM_TRY(lm_names_add(names, arena, lm_arena_substring(arena, text, (size_t)((next ? next : end) - text))));
        text = next ? next + strlen(separator) : end;
    }
    return LAMINA_OK;
}

lamina_status lm_read_add_op(lm_layer *layer, lm_arena *arena, const char *op) {
    enum { LONGEST = 256 };
    if (op && (!layer->op || strlen(layer->op) < LONGEST))
        LM_ALLOCATED(layer->op = lm_arena_printf(arena, "%s%s%s", lm_text_or(layer->op, ""), layer->op ? "+" : "", op));
    return LAMINA_OK;
}

lamina_status lm_read_note_cut_short(lm_report *report) {
    return lm_names_add(&report->notes, report->arena, "The text ends before the total, so layers may be missing.");
}

lamina_status lm_read_note_more(lm_report *report, bool more) {
    return more ? lm_names_add(&report->notes, report->arena, "The text holds several reports; this is the first.")
                : LAMINA_OK;
}
