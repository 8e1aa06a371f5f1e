/* TFLite's benchmark_model, in text or CSV. */
#include <strings.h>

#include "report/findings.h"
#include "report/read/readers.h"
#include "report/read/words.h"

static bool all_digits(const char *from, const char *to) {
    return from < to && strspn(from, "0123456789") >= (size_t)(to - from);
}

lamina_status lm_tflite_add_node(lm_report *report, const char *cell, lm_layer **layer, double *index) {
    cell += strspn(cell, " ");
    const char *close = strrchr(cell, ']');
    const bool bracketed =
        *cell == '[' && close && (!close[1] || (close[1] == ':' && all_digits(close + 2, close + strlen(close))));
    *index = bracketed ? lm_number_after(close, "]") : NAN;
    char *name;
    LM_ALLOCATED(name = bracketed ? lm_arena_substring(report->arena, cell + 1, (size_t)(close - cell - 1))
                                  : lm_arena_string(report->arena, cell));
    for (char *tab = strchr(name, '\t'); tab; tab = strchr(tab, '\t'))
        *tab = ','; /* as it was before it went into a CSV */
    LM_TRY(lm_report_add_layer(report, name, layer));
    if (!bracketed)
        return LAMINA_OK;
    return lm_read_split(&(*layer)->origin, report->arena, name, strstr(name, ", ") ? ", " : " ");
}

static lm_unit unit_of_type(const char *type) {
    static const struct {
        const char *word;
        lm_unit unit;
    } kinds[] = {{"xnnpack", LM_UNIT_CPU}, {"flex", LM_UNIT_CPU},     {"armnn", LM_UNIT_UNKNOWN},
                 {"gpu", LM_UNIT_GPU},     {"delegate", LM_UNIT_NPU}, {"edgetpu", LM_UNIT_NPU},
                 {"ethos-u", LM_UNIT_NPU}, {"vsi-npu", LM_UNIT_NPU}};
    for (int i = 0; i < LM_COUNT(kinds); i++)
        if (strcasestr(type, kinds[i].word))
            return kinds[i].unit;
    return LM_UNIT_CPU;
}

void lm_tflite_read_log(lm_report *report, const char *text) {
    if (strstr(text, "hybrid data type is not supported"))
        lm_report_blame_hybrid(report);
}

/* Rows are found by their two percentages, since a type and a name may hold spaces and commas. */
static int find_percentages(const lm_words *words, int from) {
    double value;
    for (int at = from; at + 4 < words->count && !lm_word_is_rule(words->items[at]); at++)
        if (lm_word_number(words->items[at], "%", &value) && lm_word_number(words->items[at + 1], "%", &value))
            return at;
    return -1;
}

static bool closes_bracket(lm_word word) {
    const char *close = memrchr(word.at, ']', (size_t)word.length), *end = word.at + word.length;
    return close && (close + 1 == end || (close[1] == ':' && all_digits(close + 2, end)));
}

static bool ends_with_number(lm_word word) {
    const char *colon = memrchr(word.at, ':', (size_t)word.length);
    return colon && all_digits(colon + 1, word.at + word.length);
}

/* A name in brackets ends with them, even if a terminal wrapped it. Any other ends with its line, or where line breaks
 * are lost, with its node's number. `limit` is the next row's percentages, or -1. */
static int name_end(const lm_words *words, int first, int limit, bool lined) {
    const bool bracketed = *words->items[first].at == '[';
    int end = first + 1, line_end = -1;
    for (; end < (limit < 0 ? words->count : limit) && !lm_word_is_rule(words->items[end]); end++) {
        const lm_word last = words->items[end - 1], next = words->items[end];
        if (line_end < 0 && next.starts_line)
            line_end = end;
        if (lined       ? next.starts_line && (!bracketed || closes_bracket(last))
            : bracketed ? closes_bracket(last)
                        : ends_with_number(last))
            return end;
    }
    return line_end < 0 || closes_bracket(words->items[end - 1]) ? end : line_end;
}

static lamina_status read_row(lm_report *report, const lm_words *words, int first, int percentages, int end,
                              int figures) {
    double milliseconds, calls, index;
    LM_REQUIRE(percentages - figures > first && lm_word_number(words->items[percentages - 1], "", &milliseconds) &&
                   lm_word_number(words->items[percentages + 3], "", &calls),
               "the row does not have the header's columns");
    for (int i = first; i < percentages - figures; i++) /* a column that was added follows the name above */
        first = words->items[i].starts_line ? i : first;
    char *type, *name;
    LM_ALLOCATED(type = lm_words_text(words, first, percentages - figures, report->arena));
    LM_ALLOCATED(name = lm_words_text(words, percentages + 4, end, report->arena));
    if (calls == 0 && (strcmp(type, "AllocateTensors") == 0 || strcmp(type, "ModifyGraphWithDelegate") == 0))
        return LAMINA_OK; /* start-up work, which newer versions list with the runs' */
    for (char *wrap = name; (wrap = strchr(wrap, '\n'));)
        memmove(wrap, wrap + 1, strlen(wrap));
    lm_layer *layer;
    LM_TRY(lm_tflite_add_node(report, name, &layer, &index));
    layer->op = strcmp(type, "-") == 0 ? NULL : type;
    layer->unit = unit_of_type(type);
    layer->time_us = 1e3 * milliseconds * fmax(calls, 1);
    return LAMINA_OK;
}

static bool is_inner(const lm_layer *layer) {
    return lm_starts_with(layer->name, "Delegate/");
}

/* Where a delegate lists its own operators, its row is their sum. Those from `apart` on were in a table of their own,
 * and take the place of the first such row. */
static lamina_status replace_parents(lm_report *report, int apart) {
    const int count = report->layer_count;
    bool has_inner = false;
    for (int i = 0; i < count; i++)
        has_inner |= is_inner(&report->layers[i]);
    report->layer_count = apart;
    if (!has_inner)
        return LAMINA_OK;
    lm_layer *rows;
    LM_NEW(report->arena, rows, count);
    memcpy(rows, report->layers, (size_t)count * sizeof *rows);
    report->layer_count = 0;
    lm_unit unit = LM_UNIT_CPU;
    for (int i = 0, next = apart; i < apart; i++) {
        const bool parent = rows[i].op && strcasestr(rows[i].op, "delegate") && !is_inner(&rows[i]);
        if (!parent)
            report->layers[report->layer_count++] = rows[i];
        while (parent && next < count)
            report->layers[report->layer_count++] = rows[next++];
        unit = parent ? rows[i].unit : unit;
    }
    for (int i = 0; i < report->layer_count; i++)
        if (is_inner(&report->layers[i]))
            report->layers[i].unit = unit;
    return LAMINA_OK;
}

/* The first table of the block, which is in run order. */
static lamina_status read_run_order(lm_report *report, const char *text, const char *block) {
    const char *header = strstr(block, "node type"), *last = header ? strcasestr(header, "name") : NULL;
    LM_REQUIRE(last, "the table of nodes has no header");
    const int figures = memmem(header, (size_t)(last - header), "start", strlen("start")) ? 3 : 2;
    /* A spreadsheet may have saved the CSV again, with quotes or semicolons. */
    char separators[] = LM_SPACES "\"?";
    separators[strlen(separators) - 1] = header[strlen("node type") + strspn(header + strlen("node type"), "]\"")];
    lm_words words;
    LM_TRY(lm_words_split(report->arena, last, separators, &words));
    const bool lined = words.items[1].starts_line;
    int first = 1;
    for (int percentages; (percentages = find_percentages(&words, first)) >= 0;) {
        const int end = name_end(&words, percentages + 4, find_percentages(&words, percentages + 4), lined);
        LM_TRY_IN(read_row(report, &words, first, percentages, end, figures), "line %d",
                  lm_line_of(text, words.items[first].at));
        first = end;
    }
    LM_REQUIRE(report->layer_count || lm_word_is_rule(words.items[first]),
               "line %d: no row under this header has benchmark_model's columns", lm_line_of(text, header));
    return LAMINA_OK;
}

static lamina_status read_operators(lm_report *report, const char *text, const char *block) {
    LM_TRY(read_run_order(report, text, block));
    const int primary = report->layer_count;
    const char *inner = strstr(block, "Delegate internal:");
    if (inner && strstr(inner, "cdf%"))
        LM_TRY(read_run_order(report, text, inner));
    LM_TRY(replace_parents(report, primary));
    LM_TRY(lm_read_note_more(report, strstr(block + 1, "Regular Benchmark Runs") && block != text));
    return strstr(block, "Top by") ? LAMINA_OK : lm_read_note_cut_short(report);
}

/* "count=50 first=.. curr=.. min=.. max=.. avg=.. std=..", or "count=1 curr=.." when all are equal. */
static lamina_status read_statistics(lm_report *report, const char *start) {
    char *line;
    LM_ALLOCATED(line = lm_arena_substring(report->arena, start, strcspn(start, "\nIM")));
    const double only = strstr(line, "avg=") ? NAN : lm_number_after(line, "curr=");
    report->runs = lm_number_after(line, "count=");
    report->latency.min_us = lm_known_or(lm_number_after(line, "min="), only);
    report->latency.max_us = lm_known_or(lm_number_after(line, "max="), only);
    report->latency.mean_us = report->total_us = lm_known_or(lm_number_after(line, "avg="), only);
    report->latency.median_us = lm_number_after(line, "median=");
    report->latency.stddev_us = report->latency.spread_us = lm_number_after(line, "std=");
    return LAMINA_OK;
}

static lamina_status read_summary(lm_report *report, const char *text, const char *block) {
    const char *summary = strcasestr(text, "Inference timings in us"), *statistics = NULL;
    const char *runs_end = summary ? summary : strstr(text, "= BENCHMARK RESULTS =");
    for (const char *at = text; runs_end && (at = strstr(at, "count=")) && at < runs_end; at++)
        statistics = at;
    statistics = statistics ? statistics : lm_text_after(block, "Timings (microseconds)");
    if (statistics)
        LM_TRY(read_statistics(report, statistics));
    static const char *const means[] = {", no stats:", ", Inference:", "Inference (avg)"}; /* the oldest first */
    for (int i = 0; i < LM_COUNT(means); i++)
        report->total_us = lm_known_or(lm_number_after(summary, means[i]), report->total_us);
    report->load_us =
        lm_known_or(lm_number_after(summary, "Init"), 1e3 * lm_number_after(text, "Initialized session in"));
    report->first_run_us = lm_number_after(summary, "First inference");
    report->warmup_us = lm_number_after(summary, "Warmup (avg)");
    report->model_bytes = round(1e6 * lm_number_after(text, "model file size (MB)"));
    report->peak_memory_bytes =
        round(0x1p20 * lm_known_or(lm_number_after(text, "periodic monitoring"), lm_number_after(text, " overall=")));
    report->threads = lm_number_after(text, "Num threads: [");
    report->remainder = "time outside the operators";
    const char *graph = lm_text_after(text, "Graph: [");
    if (graph)
        LM_ALLOCATED(report->model = lm_arena_substring(report->arena, graph, strcspn(graph, "]\n")));
    return LAMINA_OK;
}

lamina_status lm_read_tflite(lm_report *report, char *text, char *marker) {
    (void)marker;
    const char *block = strstr(text, "Regular Benchmark Runs");
    if (!block && !strstr(text, "Benchmark Initialization") && strstr(text, "cdf%"))
        block = text;
    LM_TRY(read_summary(report, text, block));
    if (block)
        LM_TRY(read_operators(report, text, block));
    lm_tflite_read_log(report, text);
    return LAMINA_OK;
}
