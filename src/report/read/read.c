#include "report/read.h"

#include <ctype.h>

#include "base/text.h"
#include "report/read/readers.h"

/* The first format whose marker, and second marker if it has one, are both in the text is the one. */
static const struct format {
    const char *tool, *marker, *second;
    lm_read_function *read;
} formats[] = {
    {NULL, "\"schema\"", "\"layers\"", lm_read_lamina_json},
    {NULL, "time_us", "origin", lm_read_lamina_csv},
    {NULL, "\nSource      ", NULL, lm_read_lamina_table},
    {NULL, "\n- **Source** ", NULL, lm_read_lamina_table},
    {"ONNX Runtime", "_kernel_time\"", "\"dur\"", lm_read_onnxruntime},
    {"ONNX Runtime", "\"session_initialization\"", NULL, lm_read_onnxruntime},
    {"trtexec", "\"averageMs\"", NULL, lm_read_trtexec},
    {"VLab", "\"inference_latency\"", NULL, lm_read_vlab},
    {"Zhouyi graph.json", "\"platform target\"", NULL, lm_read_zhouyi},
    {"Kneron toolchain", "\"docker_version\"", ":", lm_read_kneron_json},
    {"Kneron toolchain", "docker_version", NULL, lm_read_kneron},
    {"Kneron toolchain", "node backend", "node origin", lm_read_kneron},
    {"OpenVINO", "\"avg_performance\"", NULL, lm_read_openvino_json},
    {"OpenVINO", "\"detailed_performance\"", NULL, lm_read_openvino_json},
    {"OpenVINO", "layerName", "execStatus", lm_read_openvino_csv},
    {"OpenVINO", "layerType:", "realTime", lm_read_openvino_log},
    {"mvNCProfile", "(MFLOPs)", "(MB/s)", lm_read_ncs_graph},
    {"mvNCProfile", "MFLOPs", "MB/s", lm_read_ncs_table},
    {"Myriad perfcheck", "Time (ms)", "Index", lm_read_perfcheck},
    {"Myriad perfcheck", "Average fps on", NULL, lm_read_perfcheck},
    {"TFLite benchmark_model", "cdf%", NULL, lm_read_tflite},
    {"TFLite benchmark_model", "Inference timings in us", NULL, lm_read_tflite},
    {"Pyvlova", "Op name", "Running Time", lm_read_pyvlova},
    {"Vela", "NNG Operator", NULL, lm_read_vela_layers},
    {"Vela", "accelerator_configuration", "inference_time", lm_read_vela_summary},
};

/* The length of the colour code at `text`, or 0. Pasting can lose its escape character, but "\x1b[0m" is a name. */
static size_t colour_code_length(const char *text, char before) {
    const bool escaped = *text == '\033';
    const char *at = text + escaped;
    if (*at++ != '[')
        return 0;
    const size_t digits = strspn(at, "0123456789;");
    const bool code = escaped ? isalpha((unsigned char)at[digits])
                              : digits > 0 && at[digits] == 'm' && before != 'b' && before != '\\';
    return code ? (size_t)(at - text) + digits + 1 : 0;
}

/* Drops byte-order marks and colour codes, and makes line ends and no-break spaces plain. */
static void undo_pasting(char *text) {
    const char *start = text;
    char *end = text;
    while (*text) {
        const size_t plain = strcspn(text, "\033[\r\xef\xc2");
        memmove(end, text, plain);
        end += plain;
        text += plain;
        const size_t dropped = lm_starts_with(text, "\ufeff") ? 3
                               : lm_starts_with(text, "\r\n")
                                   ? 1
                                   : colour_code_length(text, (char)(end > start ? end[-1] : 0));
        if (dropped) {
            text += dropped;
        } else if (lm_starts_with(text, "\xc2\xa0")) {
            *end++ = ' ';
            text += 2;
        } else if (*text) {
            *end++ = (char)(*text == '\r' ? '\n' : *text);
            text++;
        }
    }
    *end = 0;
}

/* JSON is no page, whatever its names hold. */
static bool is_html(const char *text) {
    static const char *const elements[][2] = {{"<html", "</html>"}, {"<table", "</table>"}, {"<pre", "</pre>"}};
    text += strspn(text, "[ \t\n");
    for (int i = 0; i < LM_COUNT(elements) && *text != '{'; i++) {
        const char *start = strstr(text, elements[i][0]);
        if (start && (start == text || strstr(start, elements[i][1])))
            return true;
    }
    return false;
}

static lamina_status to_text(lm_arena *arena, lm_bytes content, char **text) {
    LM_REQUIRE(content.size > 0, "the file is empty");
    LM_REQUIRE(!memchr(content.data, 0, content.size),
               "not a report: it holds zero bytes, as a model, an archive or UTF-16 text does; a report is UTF-8 text");
    LM_ALLOCATED(*text = lm_arena_substring(arena, (const char *)content.data, content.size));
    LM_ALLOCATED(*text = lm_utf8_repair(arena, *text));
    undo_pasting(*text);
    if (is_html(*text)) {
        LM_TRY(lm_html_to_text(arena, *text, text));
        undo_pasting(*text);
    }
    return LAMINA_OK;
}

lamina_status lm_report_parse(lm_arena *arena, lm_bytes content, lm_report **report) {
    char *text;
    LM_TRY(to_text(arena, content, &text));
    for (const struct format *format = formats; format < formats + LM_COUNT(formats); format++) {
        char *marker = strstr(text, format->marker);
        if (!marker || (format->second && !strstr(text, format->second)))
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
