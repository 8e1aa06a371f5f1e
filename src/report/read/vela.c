/* Arm's Vela. One CSV file has each layer's cycles, another the clock and the total, and its console has both. */
#include <ctype.h>

#include "base/map.h"
#include "report/read.h"
#include "report/read/readers.h"
#include "report/read/table.h"
#include "report/read/words.h"

static lamina_status read_figure(const lm_table *table, const char *title, double scale, double *value) {
    LM_TRY(lm_row_number(table, table->rows, lm_table_column(table, title, 0), value));
    *value *= scale;
    return LAMINA_OK;
}

static lamina_status apply_clock(lm_report *report, double megahertz) {
    LM_REQUIRE(megahertz > 0, "the summary has no clock");
    lm_report_set_clock(report, megahertz);
    report->remainder = "cycles that belong to no layer";
    return lm_names_add(&report->notes, report->arena, "The times are Vela's estimate, for the NPU alone.");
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
    return apply_clock(report, megahertz);
}

static lamina_status read_word(lm_report *report, const char *text, const char *label, const char **word) {
    const char *at = lm_text_after(text, label);
    if (at)
        LM_ALLOCATED(*word = lm_arena_substring(report->arena, at, strcspn(at, LM_SPACES)));
    return LAMINA_OK;
}

lamina_status lm_read_vela_log(lm_report *report, char *text, char *marker) {
    (void)text;
    LM_TRY(read_word(report, marker, "Network summary for", &report->model));
    LM_TRY(read_word(report, marker, "Accelerator configuration", &report->device));
    const double megahertz = lm_number_after(marker, "Accelerator clock");
    report->macs = lm_number_after(marker, "Neural network macs");
    report->arena_bytes = round(1024 * lm_number_after(marker, "Total SRAM used"));
    report->total_us = lm_number_after(marker, "Total cycles") / megahertz;
    LM_REQUIRE(report->layer_count || lm_known(report->total_us), "it has no cycles; add --verbose-performance");
    return apply_clock(report, megahertz);
}

static lamina_status read_layer(lm_report *report, const lm_table *table, const lm_row *row, const char *name) {
    static const lm_binding bindings[] = {LM_BIND("NNG Operator", op, 0),    LM_BIND("Op Cycles", cycles, 1),
                                          LM_BIND("NPU", mac_cycles, 1),     LM_BIND("MAC Count", macs, 1),
                                          LM_BIND("* Usage", live_bytes, 1), {0}};
    lm_layer *layer;
    LM_TRY(lm_read_add_node(report, name, &layer));
    LM_TRY(lm_row_bind(table, row, bindings, layer));
    LM_REQUIRE(!(layer->cycles > floor(layer->cycles)), "line %d: %g cycles is not a whole number", row->line,
               layer->cycles);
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

/* The console sets cells apart by as little as one space, and only titles hold any. */
static void restore_tabs(char *table) {
    static const char *const second_words[] = {" Operator", " Usage", " Cycles", " AC", " Count", " ("};
    char *end = table;
    for (const char *at = table; *at; at++) {
        bool kept = *at != ' ';
        for (int i = 0; i < LM_COUNT(second_words) && !kept; i++)
            kept = lm_starts_with(at, second_words[i]);
        if (kept)
            *end++ = *at;
        else if (end > table && !strchr(LM_SPACES, end[-1]) && at[1] && !strchr(LM_SPACES, at[1]))
            *end++ = '\t';
    }
    *end = 0;
}

/* The console's "operator: CUSTOM, ofm: 'NAME'", with "Reason: ..." on the next line. */
static lamina_status read_reasons(lm_report *report, const char *text) {
    lm_map reasons = {0};
    for (const char *end, *name; (text = lm_text_after(text, "ofm: '")); text = end) {
        end = strchrnul(text, '\n');
        if (end == text || !lm_starts_with(end, "\nReason: "))
            continue;
        char *reason;
        LM_ALLOCATED(name = lm_arena_substring(report->arena, text, (size_t)(end - 1 - text)));
        text = end + strlen("\nReason: ");
        LM_ALLOCATED(reason = lm_arena_substring(report->arena, text, strcspn(text, "\n")));
        LM_TRY(lm_map_put(&reasons, report->arena, name, reason));
    }
    for (lm_layer *layer = report->layers; layer < report->layers + report->layer_count; layer++)
        if (layer->unit == LM_UNIT_CPU)
            layer->reason = lm_map_get(&reasons, layer->name);
    return LAMINA_OK;
}

lamina_status lm_read_vela_layers(lm_report *report, char *text, char *marker) {
    static const char *const titles[] = {"*operator", "Target", "* Usage",   "Peak%*", "Op Cycles", "Network%*",
                                         "NPU",       "* AC",   "MAC Count", "Util%*", "Name",      NULL};
    /* The two files may be given as one. */
    char *summary = strstr(text, "accelerator_configuration"), *log = strstr(marker, "Network summary for"), *layers;
    const char *end = summary && summary > marker ? memrchr(marker, '\n', (size_t)(summary - marker)) : log;
    const char *again = strstr(marker + 1, "NNG Operator,");
    if (again && (!end || again < end))
        end = memrchr(marker, '\n', (size_t)(again - marker));
    LM_TRY(lm_read_note_more(report, again));
    LM_ALLOCATED(layers = lm_arena_substring(report->arena, text, end ? (size_t)(end - text) : strlen(text)));
    char *header = layers + (marker - text), *line = memrchr(layers, '\n', (size_t)(header - layers));
    if (lm_starts_with(header, "NNG Operator ") && isalpha((unsigned char)*lm_text_after(header, "Operator"))) {
        line = line ? line + 1 : layers;
        restore_tabs(line);
        header = strstr(line, "NNG Operator");
    }
    lm_table table;
    int name;
    LM_TRY(lm_table_read(report->arena, layers, header, &(lm_table_layout){"NNG Operator", 10, .known_titles = titles},
                         &table));
    LM_TRY(lm_table_require(&table, "Name", &name));
    for (const lm_row *row = table.rows; row < table.rows + table.row_count; row++)
        if (*lm_row_text(row, lm_table_column(&table, "NNG Operator", 0)))
            LM_TRY(read_layer(report, &table, row, lm_row_text(row, name)));
    LM_TRY(read_reasons(report, text));
    if (summary || log)
        return summary ? lm_read_vela_summary(report, text, summary) : lm_read_vela_log(report, text, log);
    return lm_names_add(&report->notes, report->arena,
                        "Vela counts cycles. For times, give `--clock MHZ`, or this file and its summary as one.");
}
