/* trtexec: the file of --exportProfile, and the table that --dumpProfile prints. */
#include "report/read/json.h"
#include "report/read/readers.h"
#include "report/read/words.h"
#include "report/roles.h"

/* A fused layer's name lists its nodes: "a + b || PWN(PWN(c), d)". */
static lamina_status read_sources(lm_layer *layer, lm_arena *arena) {
    static const char *const joints[] = {" + ", " || ", ", ", "PWN("};
    char *list;
    LM_ALLOCATED(list = lm_arena_string(arena, layer->name));
    for (int i = 0; i < LM_COUNT(joints); i++)
        for (char *at = list; (at = strstr(at, joints[i]));)
            memset(at, '\n', strlen(joints[i]));
    for (char *node; (node = strsep(&list, "\n"));) {
        if (!strchr(node, '('))
            node[strcspn(node, ")")] = 0;
        if (!*node)
            continue;
        LM_TRY(lm_names_add(&layer->origin, arena, node));
        if (!strchr(node, '(') && !lm_ends_with(node, ".bias"))
            LM_TRY(lm_read_add_op(layer, arena, lm_op_in_name(node)));
    }
    return LAMINA_OK;
}

static lamina_status add_layer(lm_report *report, const char *name, double milliseconds) {
    lm_layer *layer;
    LM_TRY(lm_report_add_layer(report, name, &layer));
    layer->unit = LM_UNIT_GPU;
    layer->time_us = 1e3 * milliseconds;
    if (!lm_starts_with(name, "Reformatting") && !strstr(name, " reformatter "))
        return read_sources(layer, report->arena);
    layer->op = "Reformat";
    return LAMINA_OK;
}

static lamina_status visit_layer(void *context, const json_t *json) {
    lm_report *report = context;
    if (!json_object_get(json, "name")) {
        report->runs = lm_json_get_number(json, "count");
        return LAMINA_OK;
    }
    const char *name = "";
    LM_TRY(lm_json_get_text(json, "name", report->arena, &name));
    return add_layer(report, name, lm_json_get_number(json, "averageMs"));
}

lamina_status lm_read_trtexec(lm_report *report, char *text, char *marker) {
    bool whole;
    LM_TRY(lm_json_visit_array(text, marker, "\"timeMs\"", visit_layer, report, &whole));
    if (!whole)
        return lm_read_note_cut_short(report);
    report->total_us = lm_report_sum(report, time_us);
    return LAMINA_OK;
}

/* The figures start with the time of all runs, which has more digits than the mean. Older versions put the name first.
 */
lamina_status lm_read_trtexec_log(lm_report *report, char *text, char *marker) {
    (void)text;
    report->runs = lm_number_after(strsep(&marker, "\n"), "(");
    const char *header = strsep(&marker, "\n");
    LM_REQUIRE(header && strstr(header, "Layer"), "the table has no header, or has lost its line breaks");
    LM_REQUIRE(report->runs > 0, "the table does not say how many iterations it sums");
    const int figures = strstr(header, "Median") ? 4 : 3;
    const bool name_first = lm_starts_with(header + strspn(header, LM_SPACES), "Layer");
    for (const char *line, *name; (line = strsep(&marker, "\n"));) {
        lm_words words;
        double milliseconds;
        LM_TRY(lm_words_split(report->arena, line, LM_SPACES, &words));
        if (words.count <= figures ||
            !lm_word_number(words.items[name_first ? words.count - figures : 0], "", &milliseconds))
            continue;
        LM_ALLOCATED(name = lm_words_text(&words, name_first ? 0 : figures, words.count - (name_first ? figures : 0),
                                          report->arena));
        if (strcmp(name, "Total") == 0) {
            report->total_us = 1e3 * milliseconds / report->runs;
            report->remainder = "rounding";
            return LAMINA_OK;
        }
        LM_TRY(add_layer(report, name, milliseconds / report->runs));
    }
    return lm_read_note_cut_short(report);
}
