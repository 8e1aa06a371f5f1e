/* The writers behind lm_writers, and what they share. */
#pragma once

#include <jansson.h>

#include "report/write.h"

typedef lamina_status lm_write_function(const lm_report *report, lm_style style, FILE *out);

lm_write_function lm_write_text, lm_write_markdown, lm_write_json, lm_write_csv, lm_write_trace, lm_write_html;
lm_write_function lm_write_perfcheck, lm_write_tflite, lm_write_tflite_csv, lm_write_vlab, lm_write_zhouyi,
    lm_write_kneron, lm_write_pyvlova;

/* These give NULL only when memory runs out, which Jansson's setters and json_pack pass on. */
json_t *lm_json_figure(double value);
json_t *lm_json_name(const char *text);
json_t *lm_json_report(const lm_report *report);

/* Adds `item` to `array`, taking both. Gives the array back, or NULL if either is NULL. */
json_t *lm_json_with_item(json_t *array, json_t *item);

/* The same for a member of an object. */
json_t *lm_json_with(json_t *object, const char *key, json_t *value);

/* Writes `root` and releases it. */
lamina_status lm_json_write(json_t *root, FILE *out);
/* The same, as the data of the page. */
lamina_status lm_html_print(json_t *root, FILE *out);
