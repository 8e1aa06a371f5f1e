/* JSON values from what Jansson refuses. Each returns NULL when memory runs out, which json_pack passes on. */
#pragma once

#include <jansson.h>

#include "task/task.h"

/* Any bytes; null for NULL. */
json_t *lm_json_text(const char *text);
json_t *lm_json_texts(lm_strings texts);
/* null for a NaN or an infinity. */
json_t *lm_json_number(double number);

/* Each takes over `value`, which may be NULL. */
lamina_status lm_json_set(json_t *object, const char *key, json_t *value);
lamina_status lm_json_append(json_t *array, json_t *value);

/* NULL and NaN where the member is absent or of another type. */
const char *lm_json_string_at(const json_t *object, const char *key);
double lm_json_number_at(const json_t *object, const char *key);

/* With as many digits as a float32 needs. */
lamina_status lm_json_print(FILE *stream, const json_t *value);
