/* The output of TFLite's benchmark_model: its log with the tables as text, or the tables as its CSV file. */
#include <stdlib.h>

#include "report/write/grid.h"
#include "report/write/writers.h"

enum { TOP_ROWS = 10 };

typedef struct printer {
    const lm_report *report;
    FILE *out;
    bool csv;
    double sum_us;
} printer;

static void print_banner(const printer *self, const char *title) {
    static const char bar[] = "==============================";
    fprintf(self->out, "%s %s %s\n", bar, title, bar);
}

static double percent(const printer *self, double time_us) {
    return self->sum_us > 0 ? 100 * time_us / self->sum_us : NAN;
}

/* The CSV has no quoting: commas become tabs, as in the original. */
static void print_unquoted(const printer *self, const char *text) {
    for (; *text; text++)
        fputc(self->csv && *text == ',' ? '\t' : *text, self->out);
}

static void print_type(const printer *self, const char *op) {
    if (self->csv) {
        fputs(lm_is_formula(op) || *op == '"' ? "'" : "", self->out);
        print_unquoted(self, op);
    } else {
        fprintf(self->out, "\t%40s", op);
    }
}

static void print_nodes(const printer *self, const char *title, const lm_layer *const *layers, int count) {
    print_banner(self, title);
    if (self->csv)
        fputs("node type, first, avg_ms, %, cdf%, mem KB, times called, name\n", self->out);
    else
        fprintf(self->out, "\t%40s\t%9s\t%9s\t%8s\t%8s\t%10s\t%9s\t[Name]\n", "[node type]", "[first]", "[avg ms]",
                "[%]", "[cdf%]", "[mem KB]", "[times called]");
    double so_far_us = 0;
    for (int i = 0; i < count; i++) {
        const lm_layer *layer = layers[i];
        so_far_us += lm_known_or(layer->time_us, 0);
        print_type(self, lm_text_or(layer->op, "unknown"));
        fprintf(self->out,
                self->csv ? ", %g, %g, %g%%, %g%%, %g, %d, [" : "\t%9.3f\t%9.3f\t%7.3f%%\t%7.3f%%\t%10.3f\t%9d\t[",
                layer->time_us / 1e3, layer->time_us / 1e3, percent(self, layer->time_us), percent(self, so_far_us),
                0.0, 1);
        print_unquoted(self, lm_text_or(layer->name, ""));
        fprintf(self->out, "]:%d\n", (int)(layer - self->report->layers));
    }
    fputc('\n', self->out);
}

static lamina_status print_types(const printer *self) {
    lm_op_total *totals;
    int count;
    LM_TRY(lm_report_by_op(self->report, &totals, &count));
    fprintf(self->out, "Number of nodes executed: %d\n", self->report->layer_count);
    print_banner(self, "Summary by node type");
    if (self->csv)
        fputs("node type, count, avg_ms, avg %, cdf %, mem KB, times called\n", self->out);
    else
        fprintf(self->out, "\t%40s\t%9s\t%10s\t%11s\t%11s\t%10s\t%10s\n", "[Node type]", "[count]", "[avg ms]",
                "[avg %]", "[cdf %]", "[mem KB]", "[times called]");
    double so_far_us = 0;
    for (const lm_op_total *total = totals; total < totals + count; total++) {
        so_far_us += lm_known_or(total->time_us, 0);
        print_type(self, total->op);
        fprintf(self->out,
                self->csv ? ", %d, %g, %g%%, %g%%, %g, %d\n" : "\t%9d\t%10.3f\t%10.3f%%\t%10.3f%%\t%10.3f\t%9d\n",
                total->count, total->time_us / 1e3, percent(self, total->time_us), percent(self, so_far_us), 0.0,
                total->count);
    }
    fputc('\n', self->out);
    return LAMINA_OK;
}

static double mean_us(const lm_report *report) {
    return lm_known_or(report->latency.mean_us, report->total_us);
}

/* The order of the runs is not kept, so the typical one stands for the first and the latest. */
static void print_statistics(const lm_report *report, FILE *out) {
    const lm_timing *latency = &report->latency;
    fprintf(out, "count=%.0f first=%.0f curr=%.0f min=%.0f max=%.0f avg=%g std=%.0f", report->runs, report->total_us,
            report->total_us, latency->min_us, latency->max_us, mean_us(report), latency->stddev_us);
    fprintf(out, lm_known(latency->median_us) ? " median=%g\n" : "\n", latency->median_us);
}

static int slowest_first(const void *left, const void *right) {
    const lm_layer *a = *(const lm_layer *const *)left, *b = *(const lm_layer *const *)right;
    const double x = lm_known_or(a->time_us, -1), y = lm_known_or(b->time_us, -1);
    return x != y ? (x < y) - (x > y) : (a > b) - (a < b);
}

static lamina_status print_profile(const lm_report *report, bool csv, FILE *out) {
    const printer self = {report, out, csv, lm_report_sum(report, time_us)};
    const lm_layer **layers;
    LM_NEW(report->arena, layers, report->layer_count);
    for (int i = 0; i < report->layer_count; i++)
        layers[i] = &report->layers[i];
    fputs("Operator-wise Profiling Info for Regular Benchmark Runs:\n", out);
    print_nodes(&self, "Run Order", layers, report->layer_count);
    qsort((void *)layers, (size_t)report->layer_count, sizeof(const lm_layer *), slowest_first);
    print_nodes(&self, "Top by Computation Time", layers,
                report->layer_count < TOP_ROWS ? report->layer_count : TOP_ROWS);
    LM_TRY(print_types(&self));
    fputs("Timings (microseconds): ", out);
    print_statistics(report, out);
    fprintf(out, "Memory (bytes): count=0\n%d nodes observed\n", report->layer_count);
    return LAMINA_OK;
}

lamina_status lm_write_tflite_csv(const lm_report *report, lm_style style, FILE *out) {
    (void)style;
    return print_profile(report, true, out);
}

lamina_status lm_write_tflite(const lm_report *report, lm_style style, FILE *out) {
    (void)style;
    if (report->model)
        fprintf(out, "Graph: [%s]\n", report->model);
    if (lm_known(report->threads))
        fprintf(out, "Num threads: [%.0f]\n", report->threads);
    if (lm_known(report->model_bytes))
        fprintf(out, "The input model file size (MB): %g\n", report->model_bytes / 1e6);
    if (lm_known(report->load_us))
        fprintf(out, "Initialized session in %gms.\n", round(report->load_us) / 1e3);
    print_statistics(report, out);
    fprintf(
        out, "\nInference timings in us: Init: %.0f, First inference: %.0f, Warmup (avg): %g, Inference (avg): %g\n",
        report->load_us, report->first_run_us, lm_known_or(report->warmup_us, report->first_run_us), mean_us(report));
    if (lm_known(report->peak_memory_bytes))
        fprintf(out, "Overall peak memory footprint (MB) via periodic monitoring: %g\n",
                report->peak_memory_bytes / 0x1p20);
    const bool untimed = report->source == LM_SOURCE_MEASURED && !lm_known(lm_report_sum(report, time_us));
    return untimed || !report->layer_count ? LAMINA_OK : print_profile(report, false, out);
}
