/* Myriad's perfcheck, and mvNCProfile's table and picture. */
#include <stdlib.h>

#include "report/read/readers.h"
#include "report/read/words.h"
#include "report/roles.h"

static bool is_index(lm_word word, double *index) {
    return word.length > 0 && strspn(word.at, "0123456789") == (size_t)word.length && lm_word_number(word, "", index);
}

static bool ends_table(const lm_word *word) {
    return !word->length || lm_word_is_rule(*word) || (lm_word_is(*word, "Total") && lm_word_is(word[1], "inference"));
}

/* A row runs from its index to a number that is followed by a later index, or by the table's end. An index that skips
 * some must start a line or follow a fraction, lest a name's own numbers end the row. */
static int row_end(const lm_words *words, int first, double index) {
    int end = first + 1;
    for (; !ends_table(&words->items[end]); end++) {
        const lm_word next = words->items[end];
        double time, later;
        if (end > first + 1 && lm_word_number(words->items[end - 1], "", &time) && is_index(next, &later) &&
            (later == index + 1 || (later > index && (next.starts_line || time != floor(time)))))
            break;
    }
    return end;
}

typedef lamina_status row_reader(lm_report *report, const lm_words *words, int first, int end);

/* Calls `read_row` on the words of each row after its index. */
static lamina_status read_rows(lm_report *report, const char *text, const char *header, row_reader *read_row) {
    lm_words words;
    LM_TRY(lm_words_split(report->arena, header, LM_SPACES, &words));
    double index;
    int at = 0;
    while (at < words.count && !is_index(words.items[at], &index))
        at++;
    while (is_index(words.items[at], &index)) {
        const int end = row_end(&words, at, index);
        LM_TRY_IN(read_row(report, &words, at + 1, end), "line %d, row %.0f", lm_line_of(text, words.items[at].at),
                  index);
        at = end;
    }
    const char *total = lm_text_after(words.items[at].at, "Total inference time");
    report->total_us = 1e3 * lm_number_after(total, "");
    report->remainder = "rounding";
    return total ? LAMINA_OK : lm_read_note_cut_short(report);
}

/* "conv1@biases" is a stage that the compiler made of the node "conv1". */
static lamina_status read_stage(lm_report *report, const lm_words *words, int first, int end) {
    double milliseconds;
    LM_REQUIRE(end > first && lm_word_number(words->items[end - 1], "", &milliseconds), "it does not end with a time");
    const bool typed = end - first > 2;
    lm_layer *layer;
    const char *name;
    LM_ALLOCATED(name = lm_words_text(words, first, end - 1 - typed, report->arena));
    LM_TRY(lm_report_add_layer(report, name, &layer));
    if (*name && *name != '@')
        LM_TRY(
            lm_names_add(&layer->origin, report->arena, lm_arena_substring(report->arena, name, strcspn(name, "@"))));
    if (typed && !lm_word_is(words->items[end - 2], "-"))
        LM_ALLOCATED(layer->op = lm_words_text(words, end - 2, end - 1, report->arena));
    layer->unit = LM_UNIT_NPU;
    layer->time_us = 1e3 * milliseconds;
    return LAMINA_OK;
}

lamina_status lm_read_perfcheck(lm_report *report, char *text, char *marker) {
    (void)marker;
    const char *average = lm_text_after(text, "Average fps on");
    report->runs = lm_number_after(average, "");
    report->fps = lm_number_after(average, ":");
    report->min_fps = lm_number_after(average, "Min fps");
    report->max_fps = lm_number_after(average, "Max fps");
    for (const char *header = text; (header = lm_text_after(header, "Type"));) {
        if (lm_starts_with(header, "Time (ms)")) {
            LM_TRY(read_rows(report, text, header, read_stage));
            return lm_read_note_more(report, strstr(header, "Detailed Per"));
        }
    }
    LM_REQUIRE(average, "the table's header is not Index, Name, Type, Time (ms)");
    return LAMINA_OK;
}

static lamina_status add_ncs_layer(lm_report *report, const char *name, const double figures[3], lm_layer **layer) {
    LM_TRY(lm_read_add_node(report, name, layer));
    (*layer)->op = lm_op_in_name(name);
    (*layer)->unit = LM_UNIT_NPU;
    (*layer)->ops = round(figures[0] * 1e6);
    (*layer)->time_us = 1e3 * figures[2];
    /* A layer that computes is named after its activation, and is no unfused one. */
    if ((*layer)->ops > 0 && lm_layer_role(*layer) == LM_ROLE_EPILOGUE)
        (*layer)->op = NULL;
    return LAMINA_OK;
}

/* MFLOPs, MB/s and ms. A wide second figure runs into the first, which has one decimal. */
static lamina_status read_ncs_row(lm_report *report, const lm_words *words, int first, int end) {
    double figures[3];
    LM_REQUIRE(end - first >= 3 && lm_word_number(words->items[end - 1], "", &figures[2]),
               "it does not end with a time");
    int name_end = end - 3;
    if (!lm_word_number(words->items[end - 2], "", &figures[1])) {
        LM_REQUIRE(lm_scan_number(words->items[end - 2].at, &figures[0]), "it has no bandwidth");
        figures[0] = floor(figures[0] * 10) / 10;
        name_end++;
    } else {
        LM_REQUIRE(lm_word_number(words->items[name_end], "", &figures[0]), "it has no MFLOPs");
    }
    lm_layer *layer;
    return add_ncs_layer(report, lm_words_text(words, first, name_end, report->arena), figures, &layer);
}

lamina_status lm_read_ncs_table(lm_report *report, char *text, char *marker) {
    return read_rows(report, text, marker, read_ncs_row);
}

/* A box of the picture. Data flows from the top down. */
typedef struct box {
    double y;
    int number;
    lm_names cells;
} box;

enum { BOX_NAME = 1, BOX_SHAPE, BOX_FIGURES, BOX_CELLS = BOX_FIGURES + 6 };

static int top_first(const void *left, const void *right) {
    const box *a = left, *b = right;
    return a->y != b->y ? (a->y > b->y) - (a->y < b->y) : a->number - b->number;
}

static lamina_status read_box(lm_report *report, const box *found) {
    double figures[3];
    for (int i = 0; i < 3; i++)
        figures[i] = lm_number_after(found->cells.items[BOX_FIGURES + 2 * i], "");
    lm_layer *layer;
    LM_TRY(add_ncs_layer(report, found->cells.items[BOX_NAME], figures, &layer));
    char *shape, *end;
    LM_ALLOCATED(shape = end = lm_arena_string(report->arena, found->cells.items[BOX_SHAPE]));
    for (const char *at = found->cells.items[BOX_SHAPE]; *at; at++)
        if (!strchr("( )", *at))
            *end++ = (char)(*at == ',' ? 'x' : *at);
    *end = 0;
    layer->shape = shape;
    return LAMINA_OK;
}

lamina_status lm_read_ncs_graph(lm_report *report, char *text, char *marker) {
    (void)marker;
    const char *model = lm_text_after(text, "Network Model");
    if (model)
        LM_ALLOCATED(report->model = lm_arena_substring(report->arena, model, strcspn(model, " \n")));
    char *again = model ? strstr(model, "Network Model") : NULL;
    if (again)
        *again = 0;
    LM_TRY(lm_read_note_more(report, again));
    report->total_us = 1e3 * lm_number_after(text, "Inference time");
    report->remainder = "rounding";
    box *boxes = NULL;
    int count = 0;
    for (const char *line; (line = strsep(&text, "\n"));) {
        box found = {.y = lm_number_after(line, ""), .number = count};
        if (lm_known(found.y))
            LM_TRY(lm_read_split(&found.cells, report->arena, line, "\t"));
        if (found.cells.count == BOX_CELLS)
            LM_PUSH(report->arena, boxes, count, found);
    }
    if (count)
        qsort(boxes, (size_t)count, sizeof *boxes, top_first);
    for (int i = 0; i < count; i++)
        LM_TRY(read_box(report, &boxes[i]));
    return LAMINA_OK;
}
