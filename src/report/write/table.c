/* A report for people: summary, findings, a row per layer and a row per operator type. */
#include "report/write/brief.h"
#include "report/write/summary.h"
#include "report/write/writers.h"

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
    double whole_us, whole_cycles, whole_ops;
    const char *device;
    bool wide, show_unit, show_precision, show_ops;
} layer_table;

static void add_name(layer_table *table, const lm_layer *layer) {
    const bool one_node = layer->origin.count == 1 && layer->name && !strcmp(layer->origin.items[0], layer->name);
    const char *name = lm_text_or(layer->name, "");
    /* A fused layer whose name strings its nodes together is known by the first. */
    if (!table->wide && layer->origin.count > 1 && strstr(name, layer->origin.items[0]))
        name = layer->origin.items[0];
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

/* Of the time, or where a report has none, of the cycles or the operations. */
static lm_quantity share_of(const layer_table *table, const lm_layer *layer) {
    return lm_known(table->whole_us)       ? lm_as_share(layer->time_us, table->whole_us)
           : lm_known(table->whole_cycles) ? lm_as_share(layer->cycles, table->whole_cycles)
                                           : lm_as_share(layer->ops, table->whole_ops);
}

static void add_layer(layer_table *table, const lm_layer *layer, int index) {
    lm_grid *grid = &table->grid;
    const bool uncosted = !lm_known(layer->time_us) && lm_known(table->whole_us) && layer->unit == LM_UNIT_CPU;
    lm_grid_printf(grid, "%d", index);
    add_name(table, layer);
    lm_grid_add(grid, table->wide ? layer->op : lm_brief_op(layer->op).text);
    lm_grid_add(grid, table->show_unit ? lm_unit_names[layer->unit] : NULL);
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
    lm_grid_add(grid, share_of(table, layer).text);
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
                         .whole_cycles = lm_report_sum(report, cycles),
                         .device = lm_text_or(report->device, ""),
                         .wide = !document->style.width,
                         .show_unit = !lm_only_unit(report),
                         .show_precision = !lm_only_precision(report),
                         .show_ops = !lm_known(lm_report_sum(report, macs)) && lm_known(lm_report_sum(report, ops))};
    table.whole_ops = table.show_ops ? lm_report_sum(report, ops) : NAN;
    table.unit = lm_time_unit_for(table.whole_us);
    for (int i = 0; i < report->layer_count; i++)
        add_layer(&table, &report->layers[i], i);
    const bool remains = fabs(report->remainder_us) >= 0.5 * table.unit.us * pow(10, -table.unit.decimals);
    if (remains) {
        add_footer(&table, "Sum of layers", report->total_us - report->remainder_us, NULL);
        add_footer(&table, "Remainder", report->remainder_us, NULL);
    }
    add_footer(&table, "Total", report->total_us, report);
    lm_document_heading(document, "Layers");
    lm_document_grid(document, &table.grid);
    if (report->remainder && remains) {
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
        lm_print_summary(document, report);
        lm_print_findings(document, report);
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
