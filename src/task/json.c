#include "task/json.h"

#include <float.h>
#include <math.h>

#include "base/text.h"

json_t *lm_json_text(const char *text) {
    if (!text)
        return json_null();
    lm_arena arena = {0};
    json_t *string = json_string(text);
    if (!string)
        string = json_string(lm_utf8_repair(&arena, text));
    lm_arena_free(&arena);
    return string;
}

json_t *lm_json_texts(lm_strings texts) {
    json_t *array = json_array();
    for (int i = 0; i < texts.count; i++)
        if (json_array_append_new(array, lm_json_text(texts.items[i])) != 0) {
            json_decref(array);
            return NULL;
        }
    return array;
}

json_t *lm_json_number(double number) {
    return isfinite(number) ? json_real(number) : json_null();
}

lamina_status lm_json_set(json_t *object, const char *key, json_t *value) {
    return json_object_set_new(object, key, value) == 0 ? LAMINA_OK : lm_out_of_memory();
}

lamina_status lm_json_append(json_t *array, json_t *value) {
    return json_array_append_new(array, value) == 0 ? LAMINA_OK : lm_out_of_memory();
}

const char *lm_json_string_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

double lm_json_number_at(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

lamina_status lm_json_print(FILE *stream, const json_t *value) {
    /* A stream's own failure is reported by whoever closes it. */
    if (json_dumpf(value, stream, JSON_INDENT(1) | JSON_REAL_PRECISION(FLT_DECIMAL_DIG)) != 0 && !ferror(stream))
        return lm_out_of_memory();
    fputc('\n', stream);
    return LAMINA_OK;
}
