/* Lamina's own output: JSON, which the trace and the page also carry, CSV, and the tables for people. */
#include "report/fields.h"
#include "report/read/json.h"
#include "report/read/readers.h"
#include "report/read/table.h"
#include "report/read/words.h"
#include "report/write/grid.h"

static lamina_status read_record(const lm_record *record, const json_t *json, lm_arena *arena, void *object);

static lamina_status set_choice(const lm_field *field, const char *name, void *object) {
    const int choice = lm_choice_find(field->choices, name);
    LM_REQUIRE(choice >= 0, "'%.40s' is not a known %s", name, field->key);
    LM_MEMBER(unsigned, object, field->offset) = (unsigned)choice;
    return LAMINA_OK;
}

static lamina_status read_list(const lm_field *field, const json_t *list, lm_arena *arena, void *object) {
    if (json_array_size(list) > LM_MAX_LAYERS)
        return lm_fail(LAMINA_ERROR_LIMIT, "more than the limit of %d items", LM_MAX_LAYERS);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        if (field->type == LM_FIELD_NAMES) {
            LM_REQUIRE(json_is_string(item), "item %zu is not a string", i);
            LM_TRY(lm_names_add(&LM_MEMBER(lm_names, object, field->offset), arena,
                                lm_arena_string(arena, json_string_value(item))));
        } else if (field->type == LM_FIELD_INDICES) {
            const double index = json_number_value(item);
            LM_REQUIRE(json_is_number(item) && index >= 0 && index < LM_MAX_LAYERS, "item %zu is not an index", i);
            LM_PUSH(arena, LM_MEMBER(int *, object, field->offset), LM_MEMBER(int, object, field->count_offset),
                    (int)index);
        } else {
            const size_t size = field->record->size;
            char **items = &LM_MEMBER(char *, object, field->offset);
            LM_ALLOCATED(*items = lm_arena_grow(arena, *items, i, size));
            LM_MEMBER(int, object, field->count_offset)++;
            lm_record_init(field->record, memset(*items + i * size, 0, size));
            LM_TRY_IN(read_record(field->record, item, arena, *items + i * size), "item %zu", i);
        }
    }
    return LAMINA_OK;
}

static lamina_status read_field(const lm_field *field, const json_t *json, lm_arena *arena, void *object) {
    const json_t *value = json_object_get(json, field->key);
    if (!value || json_is_null(value))
        return LAMINA_OK;
    switch (field->type) {
    case LM_FIELD_NUMBER:
        LM_REQUIRE(json_is_number(value), "not a number");
        LM_MEMBER(double, object, field->offset) = lm_json_get_number(json, field->key);
        return LAMINA_OK;
    case LM_FIELD_TEXT:
        LM_REQUIRE(json_is_string(value), "not a string");
        LM_ALLOCATED(LM_MEMBER(char *, object, field->offset) = lm_arena_string(arena, json_string_value(value)));
        return LAMINA_OK;
    case LM_FIELD_FLAG: LM_MEMBER(bool, object, field->offset) = json_is_true(value); return LAMINA_OK;
    case LM_FIELD_CHOICE: return set_choice(field, lm_json_peek(json, field->key), object);
    case LM_FIELD_RECORD: return read_record(field->record, value, arena, (char *)object + field->offset);
    default: LM_REQUIRE(json_is_array(value), "not a list"); return read_list(field, value, arena, object);
    }
}

static lamina_status read_record(const lm_record *record, const json_t *json, lm_arena *arena, void *object) {
    LM_REQUIRE(json_is_object(json), "not an object");
    for (int i = 0; i < record->field_count; i++)
        LM_TRY_IN(read_field(&record->fields[i], json, arena, object), "\"%s\"", record->fields[i].key);
    return LAMINA_OK;
}

static lamina_status read_series(const json_t *json, lm_report *report) {
    LM_REQUIRE(lm_json_get_number(json, "schema") == LM_REPORT_SCHEMA, "\"schema\" is not %d, which this version reads",
               LM_REPORT_SCHEMA);
    LM_TRY(read_record(&lm_report_record, json, report->arena, report));
    for (int i = 0; i < report->finding_count; i++)
        for (int j = 0; j < report->findings[i].layer_count; j++)
            LM_REQUIRE(report->findings[i].layers[j] < report->layer_count,
                       "finding %d names a layer that is not there", i);
    return LAMINA_OK;
}

static lamina_status visit_root(void *context, const json_t *root) {
    lm_report *report = context;
    const json_t *traced = json_object_get(json_object_get(root, "otherData"), "lamina");
    root = traced ? traced : root;
    LM_REQUIRE(!json_object_get(root, "groups"), "it is a comparison; give one of the reports that were compared");
    LM_TRY(read_series(root, report));
    const json_t *others = json_object_get(root, "other_series");
    for (size_t i = 0; i < json_array_size(others); i++, report = report->next) {
        LM_TRY(lm_report_create(report->arena, LM_SOURCE_IMPORTED, &report->next));
        LM_TRY(read_series(json_array_get(others, i), report->next));
    }
    return LAMINA_OK;
}

lamina_status lm_read_lamina_json(lm_report *report, char *text, char *marker) {
    return lm_json_visit_object(text, marker, visit_root, report);
}

static const char *without_guard(const char *cell) {
    return cell + (*cell == '\'' && lm_is_formula(cell));
}

static lamina_status read_csv_row(const lm_table *table, const lm_row *row, lm_arena *arena, lm_layer *layer) {
    for (const lm_field *field = lm_layer_record.fields; field < lm_layer_record.fields + lm_layer_record.field_count;
         field++) {
        const int column = lm_table_column(table, field->key, 0);
        const char *cell = without_guard(lm_row_text(row, column));
        if (field->type == LM_FIELD_NUMBER)
            LM_TRY(lm_row_number(table, row, column, &LM_MEMBER(double, layer, field->offset)));
        else if (field->type == LM_FIELD_TEXT)
            LM_MEMBER(const char *, layer, field->offset) = lm_text_or(cell, NULL);
        else if (field->type == LM_FIELD_CHOICE)
            LM_TRY_IN(set_choice(field, cell, layer), "line %d", row->line);
        else if (field->type == LM_FIELD_NAMES)
            LM_TRY(lm_read_split(&LM_MEMBER(lm_names, layer, field->offset), arena, cell, LM_NAME_SEPARATOR));
    }
    return LAMINA_OK;
}

lamina_status lm_read_lamina_csv(lm_report *report, char *text, char *marker) {
    lm_table table;
    int label;
    bool ended = false;
    LM_TRY(lm_table_read(report->arena, text, marker, &(lm_table_layout){"time_us", .least_cells = 9}, &table));
    LM_TRY(lm_table_require(&table, "row", &label));
    for (const lm_row *row = table.rows; row < table.rows + table.row_count; row++) {
        if (ended) {
            LM_TRY(lm_report_create(report->arena, LM_SOURCE_IMPORTED, &report->next));
            report = report->next;
        }
        lm_layer *layer;
        LM_TRY(lm_report_add_layer(report, NULL, &layer));
        LM_TRY(read_csv_row(&table, row, report->arena, layer));
        ended = strcmp(lm_row_text(row, label), "total") == 0;
        if (ended) {
            report->model = layer->name;
            report->total_us = layer->time_us;
            report->latency.spread_us = layer->spread_us;
            report->layer_count--;
        } else if (strcmp(lm_row_text(row, label), "remainder") == 0) {
            report->remainder = layer->name;
            report->layer_count--;
        } else {
            double index;
            LM_TRY(lm_row_number(&table, row, label, &index));
        }
    }
    return ended ? LAMINA_OK : lm_read_note_cut_short(report);
}

/* In aligned text a footer's blank cells leave no trace, so its time is found as the cell before its share. */
static double footer_time(const lm_row *row) {
    double time;
    for (int i = 1; i < row->cells.count; i++)
        if (lm_ends_with(row->cells.items[i], "%") && lm_scan_number(row->cells.items[i - 1], &time))
            return time;
    return NAN;
}

/* " +3" after a name counts its other source nodes. */
static const char *without_count(lm_arena *arena, const char *name) {
    const char *plus = strrchr(name, '+');
    const bool counted = plus && plus > name && plus[-1] == ' ' && plus[1] && !plus[1 + strspn(plus + 1, "0123456789")];
    return counted ? lm_arena_substring(arena, name, (size_t)(plus - 1 - name)) : name;
}

static lamina_status read_people_row(const lm_table *table, const lm_row *row, lm_report *report) {
    static const lm_binding bindings[] = {LM_BIND("Op", op, 0),           LM_BIND("Kernel", kernel, 0),
                                          LM_BIND("Type", precision, 0),  LM_BIND("Output", shape, 0),
                                          LM_BIND("Operations", ops, 1),  LM_BIND("Cycles", cycles, 1),
                                          LM_BIND("Time us", time_us, 1), LM_BIND("Time ms", time_us, 1e3),
                                          LM_BIND("Reason", reason, 0),   {0}};
    const char *name = lm_row_text(row, lm_table_column(table, "Layer", 0));
    const char *origin = lm_row_text(row, lm_table_column(table, "Source nodes", 0));
    const int unit = lm_choice_find(lm_unit_names, lm_row_text(row, lm_table_column(table, "Unit", 0)));
    lm_layer *layer;
    LM_TRY(lm_read_add_node(report, strcmp(name, "-") == 0 ? "" : without_count(report->arena, name), &layer));
    layer->unit = unit < 0 ? LM_UNIT_UNKNOWN : (lm_unit)unit;
    if (!lm_cell_is_blank(origin)) {
        layer->origin = (lm_names){0};
        LM_TRY(lm_read_split(&layer->origin, report->arena, origin, ", "));
    }
    return lm_row_bind(table, row, bindings, layer);
}

/* Cuts the text after the first table of layers, and points `rest` at what follows. */
static lamina_status read_people_table(lm_report *report, char *text, char *heading, char **rest) {
    char *header = strstr(heading + strlen("Layers"), "Layer"), *end = header ? strstr(header, "By operator\n") : NULL;
    LM_REQUIRE(end, "the table of layers is cut short");
    *end = 0;
    *rest = end + 1;
    lm_table table;
    int index;
    LM_TRY(lm_table_read(report->arena, text, header, &(lm_table_layout){"Layer", 2, .aligned = header[-2] != '|'},
                         &table));
    LM_TRY(lm_table_require(&table, "#", &index));
    for (const lm_row *row = table.rows; row < table.rows + table.row_count; row++) {
        double number;
        if (lm_scan_number(lm_row_text(row, index), &number))
            LM_TRY(read_people_row(&table, row, report));
        else if (strcmp(lm_text_or(lm_row_text(row, index), lm_row_text(row, index + 1)), "Total") == 0)
            report->total_us = footer_time(row) * (lm_table_column(&table, "Time ms", 0) < 0 ? 1 : 1e3);
    }
    return lm_names_add(&report->notes, report->arena,
                        "Read from a table for people, which rounds and shortens; the JSON holds everything.");
}

static void trim_lines(char *text) {
    char *end = text;
    for (const char *at = text; *at; *end++ = *at++)
        while (*at == '\n' && end > text && (end[-1] == ' ' || end[-1] == '\t'))
            end--;
    *end = 0;
}

lamina_status lm_read_lamina_table(lm_report *report, char *text, char *marker) {
    trim_lines(marker); /* a terminal pads what is copied from it */
    const char *title = marker[1] == '-' ? "# Layers\n" : "\nLayers\n";
    char *heading = strstr(marker, title);
    LM_REQUIRE(heading, "it has no table of layers");
    while (true) {
        LM_TRY(read_people_table(report, text, heading, &text));
        if (!(heading = strstr(text, title)))
            return LAMINA_OK;
        LM_TRY(lm_report_create(report->arena, LM_SOURCE_IMPORTED, &report->next));
        report = report->next;
    }
}
