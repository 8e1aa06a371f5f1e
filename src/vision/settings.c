#include "vision/settings.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

lamina_status lm_settings_parse(const char *text,
                                lamina_status (*set)(void *target, const char *key, const char *value), void *target) {
    char copy[LM_SETTINGS_BYTES], *rest;
    if (snprintf(copy, sizeof copy, "%s", text) >= (int)sizeof copy)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "settings are longer than %zu bytes", sizeof copy - 1);
    for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        const char *key = strsep(&word, "=");
        LM_TRY(set(target, key, word));
    }
    return LAMINA_OK;
}

lamina_status lm_settings_numbers(const char *key, const char *value, float low, float high, int count,
                                  float *numbers) {
    const char *next = value;
    for (int i = 0; i < count; i++) {
        char *end;
        numbers[i] = strtof(next, &end);
        if (end == next || !(numbers[i] >= low && numbers[i] <= high) || (*end && *end != ','))
            break;
        if (!*end && i == count - 1)
            return LAMINA_OK;
        if (!*end && next != value)
            break;
        next = *end ? end + 1 : value;
    }
    return lm_fail(LAMINA_ERROR_ARGUMENT, "%s takes a number from %g to %g%s, not '%s'", key, low, high,
                   count > 1 ? ", or one for each colour" : "", value);
}

lamina_status lm_settings_integer(const char *key, const char *value, int low, int high, int *integer) {
    char *end;
    const long number = strtol(value, &end, 10);
    if (end == value || *end || number < low || number > high)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "%s takes a whole number from %d to %d, not '%s'", key, low, high, value);
    *integer = (int)number;
    return LAMINA_OK;
}

void lm_settings_append(lm_settings_text *text, const char *format, ...) {
    const size_t used = strlen(text->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text->text + used, sizeof text->text - used, format, arguments);
    va_end(arguments);
}
