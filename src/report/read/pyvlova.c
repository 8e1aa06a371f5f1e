/* Pyvlova's table: a running time and a tuning time for each of its series. */
#include <strings.h>

#include "report/read/readers.h"
#include "report/read/table.h"
#include "report/read/words.h"
#include "report/roles.h"

static const char running_time[] = "* Running Time (us)", tuning_time[] = "* Tuning Time (s)";

static int tuning_column(const lm_table *table, const char *series) {
    int column = -1;
    while ((column = lm_table_column(table, tuning_time, column + 1)) >= 0)
        if (lm_starts_with(table->titles.items[column], series) &&
            strlen(table->titles.items[column]) == strlen(series) + strlen(tuning_time + 1))
            break;
    return column;
}

static lamina_status read_series(lm_report *report, const lm_table *table, int running) {
    const char *title = table->titles.items[running];
    LM_ALLOCATED(report->tool = lm_arena_substring(report->arena, title, strlen(title) - strlen(running_time + 1)));
    const int tuning = tuning_column(table, report->tool);
    int names;
    LM_TRY(lm_table_require(table, "Op name", &names));
    report->remainder = "rounding";
    for (const lm_row *row = table->rows; row < table->rows + table->row_count; row++) {
        const char *name = lm_row_text(row, names);
        double time_us, tuning_seconds;
        LM_TRY(lm_row_number(table, row, running, &time_us));
        LM_TRY(lm_row_number(table, row, tuning, &tuning_seconds));
        if (strcasecmp(name, "Total") == 0) {
            report->total_us = time_us;
            report->tuning_us = 1e6 * tuning_seconds;
            continue;
        }
        lm_layer *layer;
        LM_TRY(lm_read_add_node(report, name, &layer));
        layer->op = lm_op_in_name(name);
        layer->unit = report->device ? LM_UNIT_GPU : LM_UNIT_UNKNOWN;
        layer->time_us = time_us;
        layer->tuning_us = 1e6 * tuning_seconds;
    }
    report->total_us = lm_known_or(report->total_us, lm_report_sum(report, time_us));
    return LAMINA_OK;
}

lamina_status lm_read_pyvlova(lm_report *report, char *text, char *marker) {
    static const char *const titles[] = {"Op name", running_time, tuning_time, NULL};
    const char *gpu = lm_text_after(text, "GPU:"), *device = NULL;
    if (gpu && gpu < marker) {
        LM_ALLOCATED(device = lm_arena_substring(report->arena, gpu, strcspn(gpu, "\n|")));
        char *next_item = strstr(device, " - ");
        if (next_item)
            *next_item = 0;
    }
    lm_table table;
    int column;
    LM_TRY(lm_table_read(report->arena, text, marker,
                         &(lm_table_layout){"Op name", 3, .known_titles = titles, .once = true}, &table));
    LM_TRY(lm_read_note_more(report, table.another_follows));
    LM_TRY(lm_table_require(&table, running_time, &column));
    while (true) {
        report->device = device;
        LM_TRY(read_series(report, &table, column));
        if ((column = lm_table_column(&table, running_time, column + 1)) < 0)
            return LAMINA_OK;
        LM_TRY(lm_report_create(report->arena, LM_SOURCE_IMPORTED, &report->next));
        report = report->next;
    }
}
