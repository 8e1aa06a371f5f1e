/* JSON, with any text around it. */
#pragma once

#include <jansson.h>

#include "report/report.h"

typedef lamina_status lm_json_visitor(void *context, const json_t *value);

/* Calls `visit` on the outermost object that holds the place `marker`. */
lamina_status lm_json_visit_object(const char *text, const char *marker, lm_json_visitor *visit, void *context);

/* Calls `visit` on each object of the array that holds `marker`, keeping one in memory at a time. An object's "name"
 * may be written with no escapes, as ONNX Runtime and trtexec do, if the key `after_name` follows it on its line.
 * `*whole` says whether the array was closed. */
lamina_status lm_json_visit_array(const char *text, const char *marker, const char *after_name, lm_json_visitor *visit,
                                  void *context, bool *whole);

/* A number, or a string that starts with one; otherwise NaN. */
double lm_json_get_number(const json_t *object, const char *key);
/* Sets `text` to a copy of the string, if it is one that is not empty. */
lamina_status lm_json_get_text(const json_t *object, const char *key, lm_arena *arena, const char **text);
/* Not a copy; "" unless it is a string. */
const char *lm_json_peek(const json_t *object, const char *key);
/* Fails unless it is an array. */
lamina_status lm_json_get_array(const json_t *object, const char *key, const json_t **array);

/* Adds each of the object's strings and numbers to the report's details. */
lamina_status lm_json_to_details(const json_t *object, lm_report *report);
