#include "report/read/json.h"

#include <stdlib.h>

#include "report/read/words.h"
#include "report/text.h"

static const char *skip_space(const char *text) {
    return text + strspn(text, " \t\n");
}

static json_t *parse(const char *text, const char *end, json_error_t *error) {
    return json_loadb(text, (size_t)(end - text), JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL, error);
}

static lamina_status damaged(const char *text, const char *start, const json_error_t *error) {
    const char *at = start + error->position;
    const bool cut = json_error_code(error) == json_error_premature_end_of_input || (!*at && !strchr("}]", at[-1]));
    return lm_invalid("line %d: the JSON is %s: %s", lm_line_of(text, at), cut ? "cut short" : "damaged", error->text);
}

lamina_status lm_json_visit_object(const char *text, const char *marker, lm_json_visitor *visit, void *context) {
    const char *end = marker + strlen(marker), *furthest = NULL;
    json_error_t error, worst = {0};
    for (const char *at = strchr(text, '{'); at && at < marker;
         at = strchr(at + (error.position > 1 ? error.position : 1), '{')) {
        json_t *object = parse(at, end, &error);
        const bool holds_marker = object && at + error.position > marker;
        const lamina_status status = holds_marker ? visit(context, object) : LAMINA_OK;
        if (!object && error.position > worst.position) {
            worst = error;
            furthest = at;
        }
        json_decref(object);
        if (holds_marker)
            return status;
    }
    return furthest ? damaged(text, furthest, &worst) : lm_invalid("the start of the JSON is missing");
}

/* Parses the line at `start` with its name cut out, and puts the name back as it stands. Sets `length`. */
static json_t *parse_unescaped(const char *start, const char *after_name, size_t *length) {
    char *line = strndup(start, strcspn(start, "\n"));
    char *name = line ? (char *)lm_text_after(line, "\"name\"") : NULL, *next_key = NULL;
    for (char *found = name; found && (found = strstr(found, after_name)); found++)
        next_key = found;
    char *close =
        next_key && next_key > name && *name == '"' ? memrchr(name + 1, '"', (size_t)(next_key - name - 1)) : NULL;
    json_t *object = NULL;
    if (close) {
        json_error_t error;
        json_t *text = json_stringn(name + 1, (size_t)(close - name - 1));
        memset(name + 1, ' ', (size_t)(close - name - 1));
        object = parse(line, close + strlen(close), &error);
        json_object_set_new(object, "name", text);
        *length = (size_t)error.position;
    }
    free(line);
    return object;
}

lamina_status lm_json_visit_array(const char *text, const char *marker, const char *after_name, lm_json_visitor *visit,
                                  void *context, bool *whole) {
    const char *end = marker + strlen(marker), *at = strchr(text, '[');
    while (at && *skip_space(at + 1) != '{')
        at = strchr(at + 1, '[');
    LM_REQUIRE(at && at < marker, "the start of the JSON array is missing");
    for (at++; *(at += strspn(at, " \t\n,")) == '{';) {
        json_error_t error;
        json_t *object = parse(at, end, &error);
        size_t length = (size_t)error.position;
        if (!object && !(object = parse_unescaped(at, after_name, &length)))
            return damaged(text, at, &error);
        const lamina_status status = visit(context, object);
        json_decref(object);
        LM_TRY_IN(status, "line %d", lm_line_of(text, at));
        at += length;
    }
    *whole = *at == ']';
    return LAMINA_OK;
}

double lm_json_get_number(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    double number;
    if (json_is_number(value))
        return fabs(json_number_value(value)) < 1e30 ? json_number_value(value) : NAN;
    return lm_scan_number(lm_json_peek(object, key), &number) ? number : NAN;
}

const char *lm_json_peek(const json_t *object, const char *key) {
    return lm_text_or(json_string_value(json_object_get(object, key)), "");
}

lamina_status lm_json_get_text(const json_t *object, const char *key, lm_arena *arena, const char **text) {
    if (*lm_json_peek(object, key))
        LM_ALLOCATED(*text = lm_arena_string(arena, lm_json_peek(object, key)));
    return LAMINA_OK;
}

lamina_status lm_json_get_array(const json_t *object, const char *key, const json_t **array) {
    *array = json_object_get(object, key);
    LM_REQUIRE(json_is_array(*array), "\"%s\" is missing or is not a list", key);
    return LAMINA_OK;
}

lamina_status lm_json_to_details(const json_t *object, lm_report *report) {
    const char *key;
    const json_t *value;
    json_object_foreach((json_t *)object, key, value) {
        const lm_quantity number = lm_as_exact(json_is_number(value) ? json_number_value(value) : NAN);
        const char *text = lm_text_or(json_string_value(value), number.text);
        if (*text)
            LM_TRY(lm_report_add_detail(report, lm_arena_string(report->arena, key),
                                        lm_arena_string(report->arena, text)));
    }
    return LAMINA_OK;
}
