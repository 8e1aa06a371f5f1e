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
    if (!lm_ends_with(row->status, "EXECUTED"))
        return LAMINA_OK;
    LM_TRY(lm_samples_add(&self->samples, key, 1e3 * row->milliseconds, &layer));
    if (!layer)
        return LAMINA_OK;
    LM_ALLOCATED(layer->name = lm_arena_string(arena, row->name));
    LM_ALLOCATED(layer->op = lm_arena_string(arena, row->type));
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
    LM_TRY(
        lm_table_read(report->arena, text, marker, &(lm_table_layout){"layerName", 5, .known_titles = titles}, &table));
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

/* "NAME STATUS layerType: A execType: B realTime (ms): 0.1 ...". */
static lamina_status read_console_row(counters *self, const lm_words *words, int at) {
    lm_arena *arena = self->samples.report->arena;
    const char *rest, *kernel;
    LM_ALLOCATED(rest = lm_words_text(words, at, at + 7 < words->count ? at + 7 : words->count, arena));
    LM_REQUIRE((kernel = lm_text_after(rest, "execType")) && strstr(rest, "realTime (ms)"),
               "a row has no execType or realTime (ms)");
    counter row = {.milliseconds = lm_number_after(rest, "realTime (ms)")};
    LM_ALLOCATED(row.name = lm_words_text(words, at - 2, at - 1, arena));
    LM_ALLOCATED(row.status = lm_words_text(words, at - 1, at, arena));
    LM_ALLOCATED(row.type = lm_words_text(words, at + 1, at + 2, arena));
    LM_ALLOCATED(row.kernel = lm_arena_substring(arena, kernel, strcspn(kernel, " \t\n")));
    return add_counter(self, &row);
}

lamina_status lm_read_openvino_log(lm_report *report, char *text, char *marker) {
    (void)marker;
    counters self = {.samples.report = report};
    lm_words words;
    LM_TRY(lm_words_split(report->arena, text, LM_SPACES, &words));
    for (int at = 2; at + 2 < words.count; at++) {
        const lm_word *word = &words.items[at];
        double milliseconds;
        if (lm_word_is(*word, "layerType:")) {
            LM_TRY_IN(read_console_row(&self, &words, at), "line %d", lm_line_of(text, word->at));
        } else if (lm_word_is(word[-1], "Total") && lm_word_is(*word, "time:") &&
                   lm_word_number(word[1], "", &milliseconds)) {
            LM_TRY(end_block(&self, milliseconds));
        }
    }
    return finish(&self);
}
