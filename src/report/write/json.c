/* Lamina's JSON, and the trace that carries it. */
#include "report/fields.h"
#include "report/text.h"
#include "report/write/writers.h"

json_t *lm_json_figure(double value) {
    if (!isfinite(value))
        return json_null();
    return value == round(value) && fabs(value) < 0x1p53 ? json_integer((json_int_t)value) : json_real(value);
}

json_t *lm_json_name(const char *text) {
    return text ? json_string(text) : json_null();
}

json_t *lm_json_with_item(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

json_t *lm_json_with(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *with_record(json_t *json, const lm_record *record, const void *object);

static json_t *list_of(const lm_field *field, const void *object) {
    json_t *list = json_array();
    if (field->type == LM_FIELD_NAMES) {
        const lm_names names = LM_MEMBER(const lm_names, object, field->offset);
        for (int i = 0; i < names.count; i++)
            list = lm_json_with_item(list, lm_json_name(names.items[i]));
        return list;
    }
    const void *items = LM_MEMBER(const void *const, object, field->offset);
    for (int i = 0; i < LM_MEMBER(const int, object, field->count_offset); i++)
        list = lm_json_with_item(list, field->type == LM_FIELD_INDICES
                                           ? json_integer(((const int *)items)[i])
                                           : with_record(json_object(), field->record,
                                                         (const char *)items + (size_t)i * field->record->size));
    return list;
}

static json_t *value_of(const lm_field *field, const void *object) {
    switch (field->type) {
    case LM_FIELD_NUMBER: return lm_json_figure(LM_MEMBER(const double, object, field->offset));
    case LM_FIELD_TEXT: return lm_json_name(LM_MEMBER(const char *const, object, field->offset));
    case LM_FIELD_FLAG: return json_boolean(LM_MEMBER(const bool, object, field->offset));
    case LM_FIELD_CHOICE: return lm_json_name(lm_choice_name(field, object));
    case LM_FIELD_RECORD: return with_record(json_object(), field->record, (const char *)object + field->offset);
    default: return list_of(field, object);
    }
}

static json_t *with_record(json_t *json, const lm_record *record, const void *object) {
    for (int i = 0; i < record->field_count; i++)
        json = lm_json_with(json, record->fields[i].key, value_of(&record->fields[i], object));
    return json;
}

static json_t *one_series(const lm_report *report) {
    return with_record(json_pack("{si}", "schema", LM_REPORT_SCHEMA), &lm_report_record, report);
}

json_t *lm_json_report(const lm_report *report) {
    json_t *others = json_array();
    for (const lm_report *series = report->next; series; series = series->next)
        others = lm_json_with_item(others, one_series(series));
    return lm_json_with(one_series(report), "other_series", others);
}

lamina_status lm_json_write(json_t *root, FILE *out) {
    LM_ALLOCATED(root);
    const int failed = json_dumpf(root, out, JSON_INDENT(1) | JSON_REAL_PRECISION(12));
    json_decref(root);
    fputc('\n', out);
    return failed && !ferror(out) ? lm_out_of_memory() : LAMINA_OK;
}

lamina_status lm_write_json(const lm_report *report, lm_style style, FILE *out) {
    (void)style;
    return lm_json_write(lm_json_report(report), out);
}

static json_t *naming_event(const char *what, int process, int thread, const char *name) {
    return json_pack("{ss ss si si s{ss}}", "ph", "M", "name", what, "pid", process, "tid", thread, "args", "name",
                     name);
}

/* A series is a process, and a unit is a thread. Layers follow each other with no gaps. */
static json_t *with_events(json_t *events, const lm_report *report, int process) {
    events = lm_json_with_item(events, naming_event("process_name", process, 0,
                                                    lm_text_or(report->model, lm_text_or(report->tool, "report"))));
    unsigned named = 0;
    double now_us = 0;
    for (const lm_layer *layer = report->layers; layer < report->layers + report->layer_count; layer++) {
        const int thread = (int)layer->unit + 1;
        if (!(named & 1U << thread))
            events = lm_json_with_item(
                events, naming_event("thread_name", process, thread, lm_text_or(lm_unit_names[layer->unit], "layers")));
        named |= 1U << thread;
        json_t *event =
            json_pack("{ss ss ss si si so so}", "ph", lm_known(layer->time_us) ? "X" : "i", "name",
                      lm_text_or(layer->name, ""), "cat", lm_text_or(layer->op, "layer"), "pid", process, "tid", thread,
                      "ts", lm_json_figure(now_us), "args", with_record(json_object(), &lm_layer_record, layer));
        events = lm_json_with_item(
            events, lm_known(layer->time_us) ? lm_json_with(event, "dur", lm_json_figure(layer->time_us)) : event);
        if (lm_known(layer->live_bytes))
            events = lm_json_with_item(events, json_pack("{ss ss si so s{so}}", "ph", "C", "name", "memory", "pid",
                                                         process, "ts", lm_json_figure(now_us), "args", "bytes",
                                                         lm_json_figure(layer->live_bytes)));
        now_us += lm_known_or(layer->time_us, 0);
    }
    return events;
}

lamina_status lm_write_trace(const lm_report *report, lm_style style, FILE *out) {
    (void)style;
    json_t *events = json_array();
    int process = 1;
    for (const lm_report *series = report; series; series = series->next)
        events = with_events(events, series, process++);
    return lm_json_write(json_pack("{so s{so}}", "traceEvents", events, "otherData", "lamina", lm_json_report(report)),
                         out);
}
