/* The CSV files of Arm's Vela: one has each layer's cycles, the other the clock and the total. */
#include "report/read.h"
#include "report/read/readers.h"
#include "report/read/table.h"

static lamina_status read_figure(const lm_table *table, const char *title, double scale, double *value) {
    LM_TRY(lm_row_number(table, table->rows, lm_table_column(table, title, 0), value));
    *value *= scale;
    return LAMINA_OK;
}

lamina_status lm_read_vela_summary(lm_report *report, char *text, char *marker) {
    lm_table table;
    double megahertz;
    LM_TRY(lm_table_read(report->arena, text, marker,
                         &(lm_table_layout){"accelerator_configuration", .least_cells = 20}, &table));
    LM_REQUIRE(table.row_count, "the summary has a header and no row");
    report->model = lm_text_or(lm_row_text(table.rows, lm_table_column(&table, "network", 0)), NULL);
    report->device = lm_text_or(lm_row_text(table.rows, lm_table_column(&table, "accelerator_configuration", 0)), NULL);
    LM_TRY(read_figure(&table, "inference_time", 1e6, &report->total_us));
    LM_TRY(read_figure(&table, "nn_macs", 1, &report->macs));
    LM_TRY(read_figure(&table, "total_npu_encoded_weights", 1, &report->weight_bytes));
    LM_TRY(read_figure(&table, "sram_memory_used", 1024, &report->arena_bytes));
    LM_TRY(read_figure(&table, "core_clock", 1e-6, &megahertz));
    if (megahertz > 0)
        lm_report_set_clock(report, megahertz);
    report->remainder = "cycles that belong to no layer";
    return lm_names_add(&report->notes, report->arena, "The times are Vela's estimate, for the NPU alone.");
}

static lamina_status read_layer(lm_report *report, const lm_table *table, const lm_row *row, const char *name) {
    static const lm_binding bindings[] = {LM_BIND("NNG Operator", op, 0),    LM_BIND("Op Cycles", cycles, 1),
                                          LM_BIND("NPU", mac_cycles, 1),     LM_BIND("MAC Count", macs, 1),
                                          LM_BIND("* Usage", live_bytes, 1), {0}};
    lm_layer *layer;
    LM_TRY(lm_read_add_node(report, name, &layer));
    LM_TRY(lm_row_bind(table, row, bindings, layer));
    layer->unit = strcmp(lm_row_text(row, lm_table_column(table, "Target", 0)), "CPU") == 0 ? LM_UNIT_CPU : LM_UNIT_NPU;
    if (layer->unit == LM_UNIT_CPU) {
        layer->op = lm_text_or(lm_row_text(row, lm_table_column(table, "*[ _]operator", 0)), layer->op);
        layer->cycles = layer->mac_cycles = layer->macs = NAN;
    }
    /* A fused activation has a row of its own, with no cycles. */
    if (report->layer_count > 1 && layer->cycles == 0 && strcmp(layer[-1].name, name) == 0) {
        report->layer_count--;
        return lm_read_add_op(layer - 1, report->arena, layer->op);
    }
    return LAMINA_OK;
}

lamina_status lm_read_vela_layers(lm_report *report, char *text, char *marker) {
    static const char *const titles[] = {"*operator", "Target", "* Usage",   "Peak%*", "Op Cycles", "Network%*",
                                         "NPU",       "* AC",   "MAC Count", "Util%*", "Name",      NULL};
    /* The two files may be given as one. */
    char *summary = strstr(text, "accelerator_configuration"), *layers = text, *header = marker;
    if (summary && summary > marker) {
        const char *end = memrchr(marker, '\n', (size_t)(summary - marker));
        LM_ALLOCATED(layers = lm_arena_substring(report->arena, text, (size_t)((end ? end : summary) - text)));
        header = layers + (marker - text);
    }
    lm_table table;
    int name;
    LM_TRY(lm_table_read(report->arena, layers, header, &(lm_table_layout){"NNG Operator", 10, .known_titles = titles},
                         &table));
    LM_TRY(lm_table_require(&table, "Name", &name));
    for (const lm_row *row = table.rows; row < table.rows + table.row_count; row++)
        if (*lm_row_text(row, lm_table_column(&table, "NNG Operator", 0)))
            LM_TRY(read_layer(report, &table, row, lm_row_text(row, name)));
    if (summary)
        return lm_read_vela_summary(report, text, summary);
    return lm_names_add(&report->notes, report->arena,
                        "Vela counts cycles. For times, give `--clock MHZ`, or this file and its summary as one.");
}
