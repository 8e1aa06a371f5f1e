/* The file of trtexec's --exportProfile. */
#include "report/read/json.h"
#include "report/read/readers.h"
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

static lamina_status visit_layer(void *context, const json_t *json) {
    lm_report *report = context;
    if (!json_object_get(json, "name")) {
        report->runs = lm_json_get_number(json, "count");
        return LAMINA_OK;
    }
    const char *name = "";
    lm_layer *layer;
    LM_TRY(lm_json_get_text(json, "name", report->arena, &name));
    LM_TRY(lm_report_add_layer(report, name, &layer));
    layer->unit = LM_UNIT_GPU;
    layer->time_us = 1e3 * lm_json_get_number(json, "averageMs");
    if (!lm_starts_with(name, "Reformatting") && !strstr(name, " reformatter "))
        return read_sources(layer, report->arena);
    layer->op = "Reformat";
    return LAMINA_OK;
}

lamina_status lm_read_trtexec(lm_report *report, char *text, char *marker) {
    bool whole;
    LM_TRY(lm_json_visit_array(text, marker, "\"timeMs\"", visit_layer, report, &whole));
    if (!whole)
        return lm_read_note_cut_short(report);
    report->total_us = lm_report_sum(report, time_us);
    return LAMINA_OK;
}
