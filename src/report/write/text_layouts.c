/* Other tools' text layouts, so that scripts written for them keep working. An unknown number is "nan" where a layout
 * has no word of its own for one. */
#include "report/write/grid.h"
#include "report/write/writers.h"

/* perfcheck's columns are words, so a type holds no spaces. */
static void print_word(const char *text, int width, FILE *out) {
    for (const char *at = text; *at; at++)
        fputc(*at == ' ' ? '_' : *at, out);
    fprintf(out, "%*s", width - (int)strlen(text), "");
}

lamina_status lm_write_perfcheck(const lm_report *report, lm_style style, FILE *out) {
    enum { INDEX_WIDTH = 7, MARGIN = 5, TIME_WIDTH = 10, WIDEST = 1000 };
    (void)style;
    if (lm_known(report->runs) && lm_known(report->fps)) {
        fprintf(out, "Total time: %g ms\nAverage fps on %.0f iterations: %g fps\n", 1e3 * report->runs / report->fps,
                report->runs, report->fps);
        fprintf(out, "Min fps: %g\nMax fps: %g\n\n", lm_known_or(report->min_fps, 1e6 / report->latency.max_us),
                lm_known_or(report->max_fps, 1e6 / report->latency.min_us));
    }
    int name_width = MARGIN, type_width = MARGIN;
    for (const lm_layer *layer = report->layers; layer < report->layers + report->layer_count; layer++) {
        name_width = (int)fmin(WIDEST, fmax(name_width, MARGIN + (double)strlen(lm_text_or(layer->name, ""))));
        type_width = (int)fmin(WIDEST, fmax(type_width, MARGIN + (double)strlen(lm_text_or(layer->op, "-"))));
    }
    const int width = INDEX_WIDTH + name_width + type_width + TIME_WIDTH;
    fputs("Detailed Per Stage Profile\n", out);
    lm_print_rule('=', width, out);
    fprintf(out, "%-*s%-*s%-*s%*s\n", INDEX_WIDTH, "Index", name_width, "Name", type_width, "Type", TIME_WIDTH,
            "Time (ms)");
    lm_print_rule('-', width, out);
    for (int i = 0; i < report->layer_count; i++) {
        const lm_layer *layer = &report->layers[i];
        const char *name = lm_text_or(layer->name, "");
        fprintf(out, "%-*d%-*s ", INDEX_WIDTH, i, name_width - 1, name);
        print_word(lm_text_or(layer->op, *name ? "-" : ""), type_width, out);
        fprintf(out, "%*g\n", TIME_WIDTH, layer->time_us / 1e3);
    }
    lm_print_rule('-', width, out);
    fprintf(out, "%*s%*g\n", width / 2, "Total inference time:", width / 2 + 1, report->total_us / 1e3);
    lm_print_rule('-', width, out);
    return LAMINA_OK;
}

static void print_bits(double bits, FILE *out) {
    fprintf(out, lm_known(bits) ? "\t[%s]" : "\tN/A%s", lm_as_exact(bits).text);
}

/* People paste these tables into spreadsheets. */
static void print_cell(const char *text, FILE *out) {
    fprintf(out, "\t%s%s", lm_is_formula(text) ? "'" : "", text);
}

static void print_kneron_figures(const lm_layer *layer, int command, FILE *out) {
    const lm_quantity figures[] = {lm_as_exact(layer->mac_cycles),   lm_as_fixed(layer->mac_us / 1e3, 6),
                                   lm_as_exact(layer->bytes_read),   lm_as_exact(layer->bytes_written),
                                   lm_as_exact(layer->weight_bytes), lm_as_fixed(layer->time_us / 1e3, 6)};
    print_cell(lm_text_or(layer->name, "None"), out);
    fprintf(out, "\t%d", command);
    for (int i = 0; i < LM_COUNT(figures); i++)
        fprintf(out, "\t%s", lm_text_or(figures[i].text, "NaN"));
    print_cell(lm_text_or(layer->layout_in, "NaN"), out);
    print_cell(lm_text_or(layer->layout_out, "NaN"), out);
}

static void print_kneron_summary(const lm_report *report, const char *chip, FILE *out) {
    fputs("Summary\n\n\tinfo\ndocker_version\tlamina:" LAMINA_VERSION "\ncomments\n", out);
    if (lm_known(report->total_us))
        fprintf(out, "%s/ip_eval/fps\t%g\n%s/ip_eval/ITC(ms)\t%g ms\n", chip, report->fps, chip,
                report->total_us / 1e3);
    if (lm_known(report->macs))
        fprintf(out, "%s/ip_eval/C(GOPs)\t%g\n", chip, report->macs);
    const double read = lm_report_sum(report, bytes_read), written = lm_report_sum(report, bytes_written);
    if (lm_known(read + written))
        fprintf(out, "%s/ip_eval/RV(mb)\t%f\n%s/ip_eval/WV(mb)\t%f\n", chip, read / 1e6, chip, written / 1e6);
    fprintf(out, "%s/ip_eval/cpu_node\t", chip);
    const char *previous = NULL;
    for (const lm_layer *layer = report->layers; layer < report->layers + report->layer_count; layer++) {
        const char *op = lm_text_or(layer->op, "Unknown");
        if (layer->unit != LM_UNIT_CPU || !layer->origin.count)
            continue;
        if (previous && strcmp(previous, op) == 0)
            fputs(", ", out);
        else
            fprintf(out, "%s%s: ", previous ? "//" : lm_is_formula(op) ? "'" : "", op);
        fputs(layer->origin.items[0], out);
        previous = op;
    }
    fprintf(out, "%s\n\n%s\n\n", previous ? "" : "N/A", chip);
}

/* A row per source node: the first has the figures, and the others point up to it. */
lamina_status lm_write_kneron(const lm_report *report, lm_style style, FILE *out) {
    (void)style;
    const char *device = lm_text_or(report->device, "");
    const char *number = device + strspn(device, "KLkl");
    char chip[16];
    snprintf(chip, sizeof chip, "kdp%.3s", strspn(number, "0123456789") == 3 ? number : "000");
    print_kneron_summary(report, chip, out);
    fputs(
        "\tnode\tnode origin\ttype\tbw in\tbw out\tbw weight\tnode backend\tCMD_node_idx\tMAC_cycle\tMAC_runtime(ms)\t"
        "RDMA_amount(Byte)\tWDMA_amount(Byte)\tWeight_amount(Byte)\truntime(ms)\tin_fmt\tout_fmt\n",
        out);
    for (int i = 0, row = 0; i < report->layer_count; i++) {
        const lm_layer *layer = &report->layers[i];
        for (int node = 0; node == 0 || node < layer->origin.count; node++) {
            const char *origin = layer->origin.count ? layer->origin.items[node] : NULL;
            const char *part = layer->part_count == layer->origin.count && origin ? layer->parts[node].name : NULL;
            fprintf(out, "%d", row++);
            print_cell(lm_text_or(part, lm_text_or(origin, lm_text_or(layer->name, "None"))), out);
            print_cell(lm_text_or(origin, "None"), out);
            fputs(layer->unit == LM_UNIT_CPU ? "\tCPU" : "\tNPU", out);
            print_bits(layer->bits_in, out);
            print_bits(layer->bits_out, out);
            print_bits(layer->bits_weight, out);
            if (node == 0)
                print_kneron_figures(layer, i, out);
            fputs(node == 0 ? "\n" : "\t\u2191\n", out);
        }
    }
    return LAMINA_OK;
}

/* Only the marks that would end the cell or start an element are escaped, since scripts read these names. */
static void print_name(const char *name, FILE *out) {
    for (const char *at = name; *at; at++)
        fprintf(out, strchr("\\|<>*`", *at) || (*at == '(' && at > name && at[-1] == ']') ? "\\%c" : "%c", *at);
}

/* Row -1 is the total. */
static void print_pyvlova_row(const lm_report *first, const lm_report *end, int row, FILE *out) {
    fputs("| ", out);
    print_name(row < 0 ? "Total" : lm_text_or(first->layers[row].name, ""), out);
    for (int tuning = 0; tuning < 2; tuning++) {
        for (const lm_report *series = first; series != end; series = series->next) {
            const double running_us = row < 0 ? series->total_us : series->layers[row].time_us;
            const double tuning_us = row < 0 ? series->tuning_us : series->layers[row].tuning_us;
            fprintf(out, " | %s", lm_text_or(lm_as_fixed(tuning ? tuning_us / 1e6 : running_us, 3).text, "-"));
        }
    }
    fputs(" |\n", out);
}

/* A tuned report's baseline is its untuned self. */
static lamina_status add_untuned_series(lm_report *report) {
    lm_report *untuned;
    LM_TRY(lm_report_create(report->arena, LM_SOURCE_IMPORTED, &untuned));
    untuned->tool = "Untuned";
    untuned->total_us = report->untuned_us;
    for (int i = 0; i < report->layer_count; i++) {
        lm_layer *layer;
        LM_TRY(lm_report_add_layer(untuned, report->layers[i].name, &layer));
        layer->time_us = report->layers[i].untuned_us;
    }
    report->next = untuned;
    return LAMINA_OK;
}

lamina_status lm_write_pyvlova(const lm_report *report, lm_style style, FILE *out) {
    (void)style;
    lm_report with_baseline = *report;
    if (!report->next && lm_known(report->untuned_us))
        LM_TRY(add_untuned_series(&with_baseline));
    report = &with_baseline;
    const lm_report *end = report->next;
    int count = 1;
    for (; end && end->layer_count == report->layer_count; end = end->next)
        count++;
    fprintf(out, "Environment:\n- %s: ", report->layer_count && report->layers->unit == LM_UNIT_GPU ? "GPU" : "Device");
    print_name(lm_text_or(report->device, "unknown"), out);
    fputs("\n\n| Op name", out);
    for (int tuning = 0; tuning < 2; tuning++) {
        for (const lm_report *series = report; series != end; series = series->next) {
            fputs(" | ", out);
            print_name(series->source == LM_SOURCE_IMPORTED ? lm_text_or(series->tool, "Lamina") : "Lamina", out);
            fputs(tuning ? " Tuning Time (s)" : " Running Time (us)", out);
        }
    }
    fputs(" |\n|---|", out);
    for (int i = 0; i < count; i++)
        fputs("---|---|", out);
    fputc('\n', out);
    for (int row = -1; row < report->layer_count; row++)
        print_pyvlova_row(report, end, row, out);
    return LAMINA_OK;
}
