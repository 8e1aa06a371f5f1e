/* A report for people: summary, findings, a row per layer and a row per operator type. */
#include "report/write/brief.h"
#include "report/write/document.h"
#include "report/write/writers.h"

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

static void print_times(lm_document *document, const lm_report *report) {
    const lm_timing *latency = &report->latency;
    if (!lm_known(latency->median_us) && !lm_known(latency->mean_us))
        lm_document_fact(document, "", lm_as_time(report->total_us).text, "");
    lm_document_fact(document, "median ", lm_as_time(latency->median_us).text, "");
    lm_document_fact(document, "mean ", lm_known(latency->median_us) ? "" : lm_as_time(latency->mean_us).text, "");
    lm_document_fact(document, "min ", lm_as_time(latency->min_us).text, "");
    lm_document_fact(document, "p90 ", lm_as_time(latency->p90_us).text, "");
    lm_document_fact(document, "p99 ", lm_as_time(latency->p99_us).text, "");
    lm_document_fact(document, "max ", lm_as_time(latency->max_us).text, "");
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
    lm_document_fact(document, "preprocessing ", lm_as_time(report->preprocess.mean_us).text, "");
    lm_document_fact(document, "postprocessing ", lm_as_time(report->postprocess.mean_us).text, "");
    lm_document_line(document, "Per frame");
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

/* The value that all layers share, or NULL. It then stands in the summary instead of a column. */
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

static void print_summary(lm_document *document, const lm_report *report) {
    lm_document_heading(document, lm_text_or(report->model, lm_text_or(report->tool, "Report")));
    lm_document_fact(document, "", lm_source_names[report->source], "");
    lm_document_fact(document, "", report->tool, "");
    lm_document_line(document, "Source");
    lm_document_fact(document, "", report->device, "");
    lm_document_fact(document, "", lm_as_exact(report->threads).text, report->threads == 1 ? " thread" : " threads");

    lm_document_line(document, "Device");
    print_model(document, report);
    lm_document_paragraph(document, "Precision", shared_by_all(report, precision_of));
    print_times(document, report);
    print_resources(document, report);
    lm_document_fact(document, "", report->calibration, "");
    lm_document_fact(document, "error ", lm_as_share(report->error_percent, 100).text, " on data left out of the fit");
    lm_document_line(document, "Calibrated");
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
        lm_document_fact(document, first ? "" : "rows ", range, "");
    }
    if (next < finding->layer_count)
        lm_document_fact(document, "and ", lm_as_exact(finding->layer_count - next).text, " more");
}

static void print_findings(lm_document *document, const lm_report *report) {
    if (report->finding_count)
        lm_document_heading(document, "Findings");
    for (int i = 0; i < report->finding_count; i++)
        document->longest_label =
            (int)fmax(document->longest_label, lm_text_width(lm_finding_names[report->findings[i].kind]));
    for (const lm_finding *finding = report->findings; finding < report->findings + report->finding_count; finding++) {
        lm_document_fact(document, finding->upper_bound ? "Saves up to " : "Saves ", lm_as_time(finding->saves_us).text,
                         "");
        gather_rows(document, finding);
        const char *text = lm_text_or(finding->text, "");
        if (document->line && !(text = lm_arena_printf(document->arena, "%s (%s.)", text, document->line)))
            document->status = lm_out_of_memory();
        document->line = NULL;
        lm_document_paragraph(document, lm_finding_names[finding->kind], text);
    }
}

enum {
    INDEX,
    NAME,
    ORIGIN,
    OP,
    UNIT,
    KERNEL,
    PRECISION,
    SHAPE,
    MACS,
    OPS,
    BYTES,
    CYCLES,
    UNTUNED,
    TIME,
    SPREAD,
    FLOOR,
    SHARE,
    RATE,
    TUNING,
    REASON,
    COLUMNS
};

typedef struct layer_table {
    lm_grid grid;
    lm_time_unit unit;
    double whole_us;
    const char *device;
    bool wide, show_unit, show_precision, show_ops;
} layer_table;

static void add_name(layer_table *table, const lm_layer *layer) {
    const bool one_node = layer->origin.count == 1 && layer->name && !strcmp(layer->origin.items[0], layer->name);
    const char *name = lm_text_or(layer->name, "");
    /* Of the names that TFLite's converter joins, the first tells most. */
    const int length = (int)(table->wide ? strlen(name) : strcspn(name, ";"));
    const int others = table->wide ? 0 : layer->origin.count - 1;
    lm_grid_printf(&table->grid, others > 0 ? "%.*s%s +%d" : "%.*s%s", length, name, name[length] ? ";\u2026" : "",
                   others);
    const char *origin =
        table->wide && !one_node ? lm_text_join(table->grid.arena, layer->origin.items, layer->origin.count, ", ") : "";
    table->grid.failed |= !origin;
    lm_grid_add(&table->grid, origin);
}

static void add_layer(layer_table *table, const lm_layer *layer, int index) {
    lm_grid *grid = &table->grid;
    const bool uncosted = !lm_known(layer->time_us) && lm_known(table->whole_us) && layer->unit == LM_UNIT_CPU;
    lm_grid_printf(grid, "%d", index);
    add_name(table, layer);
    lm_grid_add(grid, table->wide ? layer->op : lm_brief_op(layer->op).text);
    lm_grid_add(grid, table->show_unit ? unit_of(layer) : NULL);
    lm_grid_add(grid, table->wide ? layer->kernel : lm_brief_kernel(layer->kernel, table->device).text);
    lm_grid_add(grid, table->show_precision ? layer->precision : NULL);
    lm_grid_add(grid, layer->shape);
    lm_grid_add(grid, lm_as_count(layer->macs).text);
    lm_grid_add(grid, table->show_ops ? lm_as_exact(layer->ops).text : NULL);
    lm_grid_add(grid, lm_as_count(lm_known_sum(layer->bytes_read, layer->bytes_written)).text);
    lm_grid_add(grid, lm_known(layer->time_us) ? NULL : lm_as_exact(layer->cycles).text);
    lm_grid_add(grid, lm_in_unit(layer->untuned_us, table->unit).text);
    lm_grid_add(grid, uncosted ? "not costed" : lm_in_unit(layer->time_us, table->unit).text);
    lm_grid_add(grid, lm_in_unit(layer->spread_us, table->unit).text);
    lm_grid_add(grid, lm_in_unit(layer->floor_us, table->unit).text);
    lm_grid_add(grid, lm_as_share(layer->time_us, table->whole_us).text);
    lm_grid_add(grid, layer->macs > 0 ? lm_as_fixed(layer->macs / layer->time_us / 1e3, 1).text : NULL);
    lm_grid_add(grid, lm_as_time(layer->tuning_us).text);
    lm_grid_add(grid, table->wide ? layer->reason : NULL); /* the findings give it too */
}

static void add_footer(layer_table *table, const char *name, double time_us, const lm_report *totals) {
    lm_quantity cells[COLUMNS] = {
        [TIME] = lm_in_unit(time_us, table->unit), [SHARE] = lm_as_share(time_us, table->whole_us)};
    if (totals) {
        const double macs = lm_known(lm_report_sum(totals, macs)) ? totals->macs : NAN;
        cells[MACS] = lm_as_count(macs);
        cells[OPS] = lm_as_exact(table->show_ops ? totals->ops : NAN);
        cells[BYTES] =
            lm_as_count(lm_known_sum(lm_report_sum(totals, bytes_read), lm_report_sum(totals, bytes_written)));
        cells[CYCLES] = lm_as_exact(lm_known(time_us) ? NAN : lm_report_sum(totals, cycles));
        cells[RATE] = lm_as_fixed(macs / time_us / 1e3, 1);
        cells[UNTUNED] = lm_in_unit(totals->untuned_us, table->unit);
        cells[FLOOR] = lm_in_unit(lm_report_sum(totals, floor_us), table->unit);
        cells[TUNING] = lm_as_time(totals->tuning_us);
    }
    for (int column = 0; column < COLUMNS; column++)
        lm_grid_add(&table->grid, column == NAME ? name : cells[column].text);
    table->grid.footer_rows++;
}

static void print_layers(lm_document *document, const lm_report *report, const char *time_title) {
    const lm_column columns[COLUMNS] = {
        [INDEX] = {"#", .number = true},
        [NAME] = {"Layer", .least_width = 24},
        [ORIGIN] = {.title = "Source nodes"},
        [OP] = {"Op", .least_width = 20},
        [UNIT] = {.title = "Unit"},
        [KERNEL] = {"Kernel", .least_width = 16},
        [PRECISION] = {"Type", .optional = 1},
        [SHAPE] = {"Output", .optional = 3},
        [MACS] = {"MACs", .number = true},
        [OPS] = {"Operations", .number = true},
        [BYTES] = {"Bytes", .number = true},
        [CYCLES] = {"Cycles", .number = true},
        [UNTUNED] = {"Untuned", .number = true},
        [TIME] = {time_title, .number = true},
        [SPREAD] = {"+/-", .number = true, .optional = 4},
        [FLOOR] = {"Floor", .number = true, .optional = 2},
        [SHARE] = {"Share", .number = true},
        [RATE] = {"GMAC/s", .number = true, .optional = 2},
        [TUNING] = {"Tuning", .number = true},
        [REASON] = {.title = "Reason"},
    };
    layer_table table = {.grid = {.arena = document->arena, .columns = columns, .column_count = COLUMNS},
                         .whole_us = lm_report_whole_us(report),
                         .device = lm_text_or(report->device, ""),
                         .wide = !document->style.width,
                         .show_unit = !shared_by_all(report, unit_of),
                         .show_precision = !shared_by_all(report, precision_of),
                         .show_ops = !lm_known(lm_report_sum(report, macs)) && lm_known(lm_report_sum(report, ops))};
    table.unit = lm_time_unit_for(table.whole_us);
    for (int i = 0; i < report->layer_count; i++)
        add_layer(&table, &report->layers[i], i);
    if (lm_known(report->remainder_us)) {
        add_footer(&table, "Sum of layers", report->total_us - report->remainder_us, NULL);
        add_footer(&table, "Remainder", report->remainder_us, NULL);
    }
    add_footer(&table, "Total", report->total_us, report);
    lm_document_heading(document, "Layers");
    lm_document_grid(document, &table.grid);
    if (report->remainder && lm_known(report->remainder_us) && report->remainder_us != 0) {
        fputs(document->markdown ? "\n" : "", document->out);
        lm_document_paragraph(document, "Remainder:", report->remainder);
    }
}

static lamina_status print_ops(lm_document *document, const lm_report *report, const char *time_title) {
    const lm_column columns[] = {{"Op", .least_width = 14},    {"Layers", .number = true},
                                 {"MACs", .number = true},     {"Operations", .number = true},
                                 {time_title, .number = true}, {"Share", .number = true},
                                 {"GMAC/s", .number = true}};
    lm_grid grid = {.arena = document->arena, .columns = columns, .column_count = LM_COUNT(columns)};
    const double whole_us = lm_report_whole_us(report);
    lm_op_total *totals;
    int count;
    LM_TRY(lm_report_by_op(report, &totals, &count));
    for (const lm_op_total *total = totals; total < totals + count; total++) {
        lm_grid_add(&grid, total->op);
        lm_grid_printf(&grid, "%d", total->count);
        lm_grid_add(&grid, lm_as_count(total->macs).text);
        lm_grid_add(&grid, lm_as_count(total->ops).text);
        lm_grid_add(&grid, lm_in_unit(total->time_us, lm_time_unit_for(whole_us)).text);
        lm_grid_add(&grid, lm_as_share(total->time_us, whole_us).text);
        lm_grid_add(&grid, total->macs > 0 ? lm_as_fixed(total->macs / total->time_us / 1e3, 1).text : NULL);
    }
    lm_document_heading(document, "By operator");
    lm_document_grid(document, &grid);
    return LAMINA_OK;
}

static lamina_status print_report(lm_document *document, const lm_report *report) {
    for (; report; report = report->next) {
        print_summary(document, report);
        print_findings(document, report);
        if (!report->layer_count)
            continue;
        char time_title[16];
        snprintf(time_title, sizeof time_title, "Time %s", lm_time_unit_for(lm_report_whole_us(report)).name);
        print_layers(document, report, time_title);
        LM_TRY(print_ops(document, report, time_title));
    }
    return document->status;
}

lamina_status lm_write_text(const lm_report *report, lm_style style, FILE *out) {
    return print_report(&(lm_document){.arena = report->arena, .out = out, .style = style}, report);
}

lamina_status lm_write_markdown(const lm_report *report, lm_style style, FILE *out) {
    (void)style;
    return print_report(&(lm_document){.arena = report->arena, .out = out, .markdown = true}, report);
}
