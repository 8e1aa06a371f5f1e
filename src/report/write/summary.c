#include "report/write/summary.h"

#include "report/write/brief.h"

static const char *shared_by_all(const lm_report *report, const char *(*get)(const lm_layer *layer)) {
    const char *value = report->layer_count ? get(report->layers) : NULL;
    for (int i = 1; value && i < report->layer_count; i++)
        if (strcmp(value, lm_text_or(get(&report->layers[i]), "")) != 0)
            return NULL;
    return value;
}

static const char *unit_of(const lm_layer *layer) {
    return lm_unit_names[layer->unit];
}

static const char *precision_of(const lm_layer *layer) {
    return layer->precision;
}

const char *lm_only_unit(const lm_report *report) {
    return shared_by_all(report, unit_of);
}

const char *lm_only_precision(const lm_report *report) {
    return shared_by_all(report, precision_of);
}

static void print_port(lm_document *document, const char *label, const lm_report_port *port) {
    lm_document_fact(document, "", port->name, "");
    lm_document_fact(document, "", port->type, "");
    lm_document_fact(document, "", port->shape, "");
    if (lm_known(port->scale)) {
        char scale[32];
        snprintf(scale, sizeof scale, "%.6g", port->scale);
        lm_document_fact(document, "scale ", scale, "");
    }
    lm_document_fact(document, "zero point ", lm_as_exact(port->zero_point).text, "");
    lm_document_line(document, label);
}

static void print_model(lm_document *document, const lm_report *report) {
    lm_document_fact(document, "", report->kind, "");
    lm_document_fact(document, "", lm_as_count(report->parameters).text, " parameters");
    lm_document_fact(document, "", lm_as_count(report->macs).text, " MACs");
    lm_document_fact(document, "", lm_as_count(report->ops).text, " operations");
    lm_document_fact(document, "", lm_as_bytes(report->model_bytes).text, " file");
    lm_document_line(document, "Model");
    for (int i = 0; i < report->input_count; i++)
        print_port(document, "Input", &report->inputs[i]);
    for (int i = 0; i < report->output_count; i++)
        print_port(document, "Output", &report->outputs[i]);
}

static double typical_us(const lm_timing *timing) {
    return lm_known_or(timing->median_us, timing->mean_us);
}

static void print_times(lm_document *document, const lm_report *report) {
    const lm_timing *latency = &report->latency;
    const bool varies = latency->min_us != latency->max_us;
    const char *average = !varies                        ? ""
                          : lm_known(latency->median_us) ? "median "
                          : lm_known(latency->mean_us)   ? "mean "
                                                         : "";
    const double average_us = lm_known_or(typical_us(latency), report->total_us);
    lm_document_fact(document, average, lm_as_time(average_us).text, "");
    /* A percentile means something once a run lies beyond it. */
    lm_document_fact(document, "min ", lm_as_time(varies ? latency->min_us : NAN).text, "");
    lm_document_fact(document, "p90 ", lm_as_time(report->runs >= 10 ? latency->p90_us : NAN).text, "");
    lm_document_fact(document, "p99 ", lm_as_time(report->runs >= 100 ? latency->p99_us : NAN).text, "");
    lm_document_fact(document, "max ", lm_as_time(varies ? latency->max_us : NAN).text, "");
    lm_document_fact(document, "", lm_as_exact(report->runs).text, report->runs == 1 ? " run" : " runs");
    lm_document_fact(document, "untuned ", lm_as_time(report->untuned_us).text, "");
    lm_document_line(document, "Latency");
    lm_document_fact(document, "", lm_as_fixed(report->fps, 2).text, " fps");
    lm_document_fact(document, "min ", lm_as_fixed(report->min_fps, 2).text, "");
    lm_document_fact(document, "max ", lm_as_fixed(report->max_fps, 2).text, "");
    lm_document_fact(document, "", lm_as_exact(report->streams).text, " in flight");
    lm_document_fact(document, "", lm_as_count(report->ops_per_second).text, " operations/s");
    lm_document_line(document, "Throughput");
    lm_document_fact(document, "load ", lm_as_time(report->load_us).text, "");
    lm_document_fact(document, "first run ", lm_as_time(report->first_run_us).text, "");
    lm_document_fact(document, "tuning ", lm_as_time(report->tuning_us).text, "");
    lm_document_line(document, "Start-up");
    lm_document_fact(document, "preprocessing ", lm_as_time(typical_us(&report->preprocess)).text, "");
    lm_document_fact(document, "postprocessing ", lm_as_time(typical_us(&report->postprocess)).text, "");
    lm_document_line(document, "Per frame");
}

/* So that a long table need not be searched. */
static void print_slowest(lm_document *document, const lm_report *report) {
    enum { SHOWN = 3, FEWEST_LAYERS = 12 };
    const lm_layer *layers = report->layers;
    for (int rank = 0, last = -1; rank < SHOWN && report->layer_count >= FEWEST_LAYERS; rank++) {
        int next = -1;
        for (int i = 0; i < report->layer_count; i++) {
            const bool left = last < 0 || layers[i].time_us < layers[last].time_us ||
                              (layers[i].time_us == layers[last].time_us && i > last);
            if (left && layers[i].time_us > (next < 0 ? 0 : layers[next].time_us))
                next = i;
        }
        if ((last = next) < 0)
            break;
        char row[sizeof(lm_brief) + 32];
        snprintf(row, sizeof row, "row %d (%s) ", next, lm_brief_op(lm_text_or(layers[next].op, "unknown")).text);
        lm_document_fact(document, row, lm_as_share(layers[next].time_us, lm_report_whole_us(report)).text, "");
    }
    lm_document_line(document, "Slowest");
}

static void print_next_series(lm_document *document, const lm_report *report) {
    const lm_report *next = report->next;
    if (!next || !(next->total_us > 0))
        return;
    lm_document_fact(document, "", lm_text_or(next->tool, next->model), " below");
    lm_document_fact(document, "", lm_as_time(next->total_us).text, "");
    lm_document_fact(document, "tuning ", lm_as_time(next->tuning_us).text, "");
    lm_document_fact(document, "so this takes ", lm_as_fixed(report->total_us / next->total_us, 2).text,
                     " times as long");
    lm_document_line(document, "Against");
}

static void print_resources(lm_document *document, const lm_report *report) {
    lm_document_fact(document, "peak ", lm_as_bytes(report->peak_memory_bytes).text, "");
    lm_document_fact(document, "weights ", lm_as_bytes(report->weight_bytes).text, "");
    lm_document_fact(document, "tensors and scratch ", lm_as_bytes(report->arena_bytes).text, "");
    lm_document_line(document, "Memory");
    lm_document_fact(document, "CPU load ", lm_as_share(report->cpu_load, 100).text, "");
    lm_document_fact(document, "", lm_as_fixed(report->temperature_c, 1).text, " C");
    lm_document_fact(document, "", lm_as_fixed(report->power_w, 2).text, " W");
    lm_document_fact(document, "", lm_as_fixed(report->energy_j * 1e3, 2).text, " mJ per run");
    lm_document_line(document, "System");
}

void lm_print_summary(lm_document *document, const lm_report *report) {
    lm_document_heading(document, lm_text_or(report->model, lm_text_or(report->tool, "Report")));
    lm_document_fact(document, "", lm_source_names[report->source], "");
    lm_document_fact(document, "", report->tool, "");
    lm_document_line(document, "Source");
    lm_document_fact(document, "", report->device, "");
    lm_document_fact(document, "", lm_as_exact(report->threads).text, report->threads == 1 ? " thread" : " threads");
    lm_document_line(document, "Device");
    print_model(document, report);
    lm_document_paragraph(document, "Precision", lm_only_precision(report));
    print_times(document, report);
    print_next_series(document, report);
    print_slowest(document, report);
    print_resources(document, report);
    lm_document_fact(document, "", report->calibration, "");
    lm_document_fact(document, "error ", lm_as_share(report->error_percent, 100).text, " on data left out of the fit");
    lm_document_line(document, lm_starts_with(lm_text_or(report->calibration, ""), "on ") ? "Calibrated" : "Note");
    for (int i = 0; i < report->detail_count; i++)
        if (report->source != LM_SOURCE_IMPORTED || !document->style.width)
            lm_document_paragraph(document, lm_text_or(report->details[i].key, ""), report->details[i].value);
    for (int i = 0; i < report->notes.count; i++)
        lm_document_paragraph(document, "Note", report->notes.items[i]);
}

/* "3-5, 9 and 12 more" */
static void gather_rows(lm_document *document, const lm_finding *finding) {
    enum { MOST_RANGES = 6 };
    int next = 0;
    for (int ranges = 0; next < finding->layer_count && ranges < MOST_RANGES; ranges++) {
        const int first = next++;
        while (next < finding->layer_count && finding->layers[next] == finding->layers[next - 1] + 1)
            next++;
        char range[32];
        snprintf(range, sizeof range, next - first > 1 ? "%d-%d" : "%d", finding->layers[first],
                 finding->layers[next - 1]);
        lm_document_fact(document, first ? "" : finding->layer_count == 1 ? "row " : "rows ", range, "");
    }
    if (next < finding->layer_count)
        lm_document_fact(document, "and ", lm_as_exact(finding->layer_count - next).text, " more");
}

void lm_print_findings(lm_document *document, const lm_report *report) {
    if (report->finding_count)
        lm_document_heading(document, "Findings");
    for (int i = 0; i < report->finding_count; i++)
        document->longest_label =
            (int)fmax(document->longest_label, lm_text_width(lm_finding_names[report->findings[i].kind]));
    for (const lm_finding *finding = report->findings; finding < report->findings + report->finding_count; finding++) {
        lm_document_paragraph(document, lm_finding_names[finding->kind], lm_text_or(finding->text, ""));
        lm_document_fact(document, finding->upper_bound ? "saves up to " : "saves ", lm_as_time(finding->saves_us).text,
                         "");
        gather_rows(document, finding);
        lm_document_line(document, "");
    }
}
