/* A row per layer under the JSON's keys, then the remainder and the total. */
#include "report/fields.h"
#include "report/write/grid.h"
#include "report/write/writers.h"

static void add_field(lm_grid *grid, const lm_field *field, const lm_layer *layer) {
    if (field->type == LM_FIELD_NUMBER) {
        lm_grid_add(grid, lm_as_exact(LM_MEMBER(const double, layer, field->offset)).text);
    } else if (field->type == LM_FIELD_TEXT) {
        lm_grid_add(grid, LM_MEMBER(const char *const, layer, field->offset));
    } else if (field->type == LM_FIELD_CHOICE) {
        lm_grid_add(grid, lm_choice_name(field, layer));
    } else if (field->type == LM_FIELD_NAMES) {
        const lm_names names = LM_MEMBER(const lm_names, layer, field->offset);
        const char *joined = lm_text_join(grid->arena, names.items, names.count, LM_NAME_SEPARATOR);
        grid->failed |= !joined;
        lm_grid_add(grid, joined);
    }
}

static void add_row(lm_grid *grid, const char *label, const lm_layer *layer) {
    lm_grid_add(grid, label);
    for (int i = 0; i < lm_layer_record.field_count; i++)
        add_field(grid, &lm_layer_record.fields[i], layer);
}

lamina_status lm_write_csv(const lm_report *report, lm_style style, FILE *out) {
    (void)style;
    lm_column columns[LM_MAX_COLUMNS] = {{.title = "row"}};
    lm_grid grid = {.arena = report->arena, .columns = columns, .column_count = 1};
    for (const lm_field *field = lm_layer_record.fields; field < lm_layer_record.fields + lm_layer_record.field_count;
         field++)
        if (field->type != LM_FIELD_RECORDS)
            columns[grid.column_count++] = (lm_column){field->key, .number = field->type == LM_FIELD_NUMBER};
    for (; report; report = report->next) {
        for (int i = 0; i < report->layer_count; i++)
            add_row(&grid, lm_as_exact(i).text, &report->layers[i]);
        lm_layer sum = {.name = report->remainder};
        lm_record_init(&lm_layer_record, &sum);
        sum.time_us = report->remainder_us;
        add_row(&grid, "remainder", &sum);
        sum.name = report->model;
        sum.time_us = report->total_us;
        sum.spread_us = report->latency.spread_us;
        add_row(&grid, "total", &sum);
    }
    return lm_grid_csv(&grid, out);
}
