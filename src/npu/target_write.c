/* A fitted target's file, laid out as a person would: whatever fits on a line stays on one. */
#include <stdlib.h>
#include <string.h>

#include "npu/target.h"

enum { WIDTH = 120, INDENT = 2, FLAGS = JSON_ENCODE_ANY | JSON_REAL_PRECISION(4) };

static size_t flat_width(const json_t *value) {
    return json_dumpb(value, NULL, 0, FLAGS);
}

static void write_value(json_t *value, size_t indent, size_t column, FILE *out);

static void write_members(json_t *object, size_t indent, FILE *out) {
    const char *key, *separator = "{";
    json_t *value;
    json_object_foreach(object, key, value) {
        json_t *name = json_string(key);
        fprintf(out, "%s\n%*s", separator, (int)indent + INDENT, "");
        json_dumpf(name, out, FLAGS);
        fputs(": ", out);
        write_value(value, indent + INDENT, indent + INDENT + flat_width(name) + 2, out);
        json_decref(name);
        separator = ",";
    }
    fprintf(out, "\n%*s}", (int)indent, "");
}

static void write_items(const json_t *array, size_t indent, FILE *out) {
    size_t column = WIDTH;
    for (size_t i = 0; i < json_array_size(array); i++) {
        json_t *item = json_array_get(array, i);
        const bool breaks = json_is_object(item) || column + flat_width(item) + 2 >= WIDTH;
        fprintf(out, "%c%c%*s", i ? ',' : '[', breaks ? '\n' : ' ', breaks ? (int)indent + INDENT : 0, "");
        column = breaks ? indent + INDENT : column + 2;
        write_value(item, indent + INDENT, column, out);
        column += flat_width(item);
    }
    fprintf(out, "\n%*s]", (int)indent, "");
}

static void write_value(json_t *value, size_t indent, size_t column, FILE *out) {
    const bool fits = column + flat_width(value) < WIDTH;
    if (!fits && json_object_size(value))
        write_members(value, indent, out);
    else if (!fits && json_array_size(value))
        write_items(value, indent, out);
    else
        json_dumpf(value, out, FLAGS);
}

/* Whole numbers stay whole, so that a count is neither rounded nor given an exponent. */
static json_t *plain_number(double value) {
    return value >= 1000 || value == (double)(json_int_t)value ? json_integer((json_int_t)(value + 0.5))
                                                               : json_real(value);
}

static lamina_status record(json_t *object, const lm_coefficient *coefficient) {
    for (const char *const *key = coefficient->keys; *key; key++) {
        if (!json_is_object(json_object_get(object, *key)) && json_object_set_new(object, *key, json_object()) != 0)
            return lm_out_of_memory();
        object = json_object_get(object, *key);
    }
    return json_object_set_new(object, "fitted", plain_number(*coefficient->value)) == 0 ? LAMINA_OK
                                                                                         : lm_out_of_memory();
}

lamina_status lm_target_write(const lm_target *target, json_t *calibration, FILE *out) {
    json_t *document = json_loadb((const char *)target->file.data, target->file.size, 0, NULL);
    lamina_status status =
        json_object_set_new(document, "calibration", calibration) == 0 ? LAMINA_OK : lm_out_of_memory();
    for (int i = 0; i < target->coefficient_count && status == LAMINA_OK; i++)
        status = record(document, &target->coefficients[i]);
    if (status == LAMINA_OK) {
        write_members(document, 0, out);
        fputc('\n', out);
    }
    json_decref(document);
    return status;
}
