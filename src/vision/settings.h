/* Settings as text: words such as "resize=crop mean=127.5", with spaces between. Errors are LAMINA_ERROR_ARGUMENT. */
#pragma once

#include "base/status.h"

enum { LM_SETTINGS_BYTES = 256 };

typedef struct lm_settings_text {
    char text[LM_SETTINGS_BYTES];
} lm_settings_text;

/* Calls `set` for each word; `value` is NULL for one with no '='. */
lamina_status lm_settings_parse(const char *text,
                                lamina_status (*set)(void *target, const char *key, const char *value), void *target);

/* Reads `count` numbers from `low` to `high`, with commas between; a single one stands for all. */
lamina_status lm_settings_numbers(const char *key, const char *value, float low, float high, int count, float *numbers);
lamina_status lm_settings_integer(const char *key, const char *value, int low, int high, int *integer);

void lm_settings_append(lm_settings_text *text, const char *format, ...) LM_PRINTF(2, 3);
