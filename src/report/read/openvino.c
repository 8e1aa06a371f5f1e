/* The counters of OpenVINO's benchmark_app: CSV, JSON and the console's. Each request has a block of its own. */
#include "report/read/json.h"
#include "report/read/readers.h"
#include "report/read/samples.h"
#include "report/read/table.h"
#include "report/read/words.h"

typedef struct counter {
    const char *name, *status, *type, *kernel;
    double milliseconds;
} counter;

typedef struct counters {
    lm_samples samples;
    int place; /* in the current block; it tells layers apart, since the console shortens their names */
} counters;

static lamina_status end_block(counters *self, double milliseconds) {
    const bool empty = !self->place;
    self->place = 0;
    return empty ? LAMINA_OK : lm_samples_end_run(&self->samples, 1e3 * milliseconds);
}

/* A layer that was fused into another is listed, and not executed. */
static lamina_status add_counter(counters *self, const counter *row) {
    lm_arena *arena = self->samples.report->arena;
    lm_layer *layer;
    const char *key;
    LM_ALLOCATED(key = lm_arena_printf(arena, "%d %s", self->place++, row->name));
    if (strcasestr(row->status, "NOT_RUN") || strcasestr(row->status, "OPTIMIZED_OUT"))
        return LAMINA_OK;
    LM_TRY(lm_samples_add(&self->samples, key, 1e3 * row->milliseconds, &layer));
    if (!layer)
        return LAMINA_OK;
    LM_ALLOCATED(layer->name = lm_arena_string(arena, row->name));
    /* A stage that the Myriad compiler adds has no type but its kernel's. */
    LM_ALLOCATED(layer->op = lm_arena_string(arena, *row->type == '<' ? row->kernel : row->type));
    LM_ALLOCATED(layer->kernel = lm_arena_string(arena, row->kernel));
    return strcmp(row->type, "Reorder") == 0 ? LAMINA_OK : lm_names_add(&layer->origin, arena, layer->name);
}

static lamina_status finish(counters *self) {
    self->samples.report->remainder = "rounding, and variation between requests";
    return lm_samples_finish(&self->samples);
}

lamina_status lm_read_openvino_csv(lm_report *report, char *text, char *marker) {
    static const char *const titles[] = {"layerName", "exec*", "layerType", "*Time (ms)", "*%", NULL};
    const double sorted_total = lm_number_after(text, "Total time:");
    counters self = {.samples.report = report};
    lm_table table;
    int name, status, type, time;
    LM_TRY(lm_table_read(report->arena, text, marker,
                         &(lm_table_layout){"layerName", 5, .known_titles = titles, .semicolons = true}, &table));
    LM_TRY(lm_table_require(&table, "layerName", &name));
    LM_TRY(lm_table_require(&table, "execStatus", &status));
    LM_TRY(lm_table_require(&table, "layerType", &type));
    LM_TRY(lm_table_require(&table, "realTime (ms)", &time));
    const int kernel = lm_table_column(&table, "execType", 0);
    for (const lm_row *row = table.rows; row < table.rows + table.row_count; row++) {
        counter cells = {lm_row_text(row, name), lm_row_text(row, status), lm_row_text(row, type),
                         lm_row_text(row, kernel), NAN};
        LM_TRY(lm_row_number(&table, row, time, &cells.milliseconds));
        if (strcmp(cells.name, "Total") == 0 && !*cells.status)
            LM_TRY(end_block(&self, cells.milliseconds));
        else
            LM_TRY_IN(add_counter(&self, &cells), "line %d", row->line);
    }
    if (lm_known(sorted_total))
        LM_TRY(end_block(&self, sorted_total));
    return finish(&self);
}

static lamina_status read_block(counters *self, const json_t *block) {
    const json_t *nodes;
    LM_TRY(lm_json_get_array(block, "nodes", &nodes));
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        const counter row = {lm_json_peek(node, "name"), lm_json_peek(node, "status"), lm_json_peek(node, "node_type"),
                             lm_json_peek(node, "exec_type"), lm_json_get_number(node, "real_time")};
        LM_TRY(add_counter(self, &row));
    }
    return end_block(self, lm_json_get_number(block, "total_real_time"));
}

static lamina_status visit_counters(void *context, const json_t *root) {
    counters self = {.samples.report = context};
    const json_t *blocks = json_object_get(root, "detailed_performance");
    for (size_t i = 0; i < json_array_size(blocks); i++)
        LM_TRY(read_block(&self, json_array_get(blocks, i)));
    if (!blocks)
        LM_TRY(read_block(&self, json_object_get(root, "avg_performance")));
    LM_REQUIRE(self.samples.report->layer_count, "it lists no executed layer; ask for -report_type detailed_counters");
    return finish(&self);
}

lamina_status lm_read_openvino_json(lm_report *report, char *text, char *marker) {
    return lm_json_visit_object(text, marker, visit_counters, report);
}

/* Newer versions print milliseconds and say so. Older ones print microseconds, or from Python "0:00:00.000226". */
static double console_milliseconds(const char *at, bool stated) {
    double value = NAN, part;
    int parts = 0;
    for (; at && (at = lm_scan_number(at, &part)); at++) {
        value = 60 * lm_known_or(value, 0) + part;
        parts++;
        if (*at != ':')
            break;
    }
    return parts > 1 ? 1e3 * value : stated ? value : value / 1e3;
}

/* Gives the word before `end`, and moves `end` to its start. */
static const char *word_before(const char *text, const char **end, lm_arena *arena) {
    const char *last = *end;
    while (last > text && strchr(LM_SPACES, last[-1]))
        last--;
    for (*end = last; *end > text && !strchr(LM_SPACES, (*end)[-1]);)
        --*end;
    return lm_arena_substring(arena, *end, (size_t)(last - *end));
}

/* A full column leaves no gap before the next label. */
static const char *word_after(const char *text, const char *label, lm_arena *arena) {
    const char *word = lm_text_or(lm_text_after(text, label), "");
    const size_t length = strcspn(word, LM_SPACES);
    const char *next = memmem(word, length, "realTime", strlen("realTime"));
    return lm_arena_substring(arena, word, next ? (size_t)(next - word) : length);
}

/* `before` ends with "NAME STATUS", and `rest` is such as " Conv execType: jit realTime (ms): 0.1". */
static lamina_status read_console_row(counters *self, const char *before, const char *rest) {
    lm_arena *arena = self->samples.report->arena;
    const char *end = before + strlen(before), *stated = lm_text_after(rest, "realTime (ms)");
    counter row = {.milliseconds = console_milliseconds(stated ? stated : lm_text_after(rest, "realTime"), stated)};
    LM_ALLOCATED(row.status = word_before(before, &end, arena));
    LM_ALLOCATED(row.name = word_before(before, &end, arena));
    LM_ALLOCATED(row.type = word_after(rest, "", arena));
    LM_ALLOCATED(row.kernel = word_after(rest, "execType", arena));
    LM_TRY(add_counter(self, &row));
    const char *total = lm_text_after(rest, "Total time");
    if (!total)
        return LAMINA_OK;
    const char *unit = total + strcspn(total, LM_SPACES);
    return end_block(self, console_milliseconds(total, !lm_starts_with(unit + strspn(unit, LM_SPACES), "micro")));
}

lamina_status lm_read_openvino_log(lm_report *report, char *text, char *marker) {
    static const char label[] = "layerType:";
    counters self = {.samples.report = report};
    int line = 1;
    for (char *rest; marker; text = rest) {
        line += lm_line_of(text, marker) - 1;
        *marker = 0;
        rest = marker + strlen(label);
        if ((marker = strstr(rest, label)))
            *marker = 0;
        LM_TRY_IN(read_console_row(&self, text, rest), "line %d", line);
    }
    return finish(&self);
}

lamina_status lm_refuse_openvino_summary(lm_report *report, char *text, char *marker) {
    (void)report, (void)text, (void)marker;
    return lm_invalid("this is benchmark_app's summary, with no layers; run it with -pc, or with -report_type "
                      "detailed_counters for benchmark_detailed_counters_report.csv");
}
