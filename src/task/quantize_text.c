#include "task/quantize_text.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "task/eval_text.h"
#include "task/json.h"
#include "task/predictor.h"

enum { LAYERS_SHOWN = 8 };

static bool is_int8(const json_t *layer) {
    return strcmp(lm_json_string_at(layer, "precision"), "int8") == 0;
}

static void print_change(FILE *stream, const json_t *document, const char *heading, const char *key, double unit_size,
                         const char *unit) {
    const double before = lm_json_number_at(json_object_get(document, "before"), key) / unit_size;
    fprintf(stream, "%-12s%.3g %s", heading, lm_json_number_at(json_object_get(document, "after"), key) / unit_size,
            unit);
    if (!isnan(before))
        fprintf(stream, ", from %.3g %s", before, unit);
    fputc('\n', stream);
}

static void print_precisions(FILE *stream, const json_t *layers, json_t *float_operators) {
    size_t int8 = 0;
    for (size_t i = 0; i < json_array_size(layers); i++)
        int8 += is_int8(json_array_get(layers, i));
    fprintf(stream, "%-12s%zu of %zu layers with weights\n%-12s", "int8", int8, json_array_size(layers), "float");
    const char *op, *separator = "";
    const json_t *count;
    if (int8 < json_array_size(layers)) {
        fprintf(stream, "%zu with weights", json_array_size(layers) - int8);
        separator = ", ";
    }
    json_object_foreach(float_operators, op, count) {
        fprintf(stream, "%s%" JSON_INTEGER_FORMAT " ", separator, json_integer_value(count));
        lm_text_write(stream, op);
        separator = ", ";
    }
    fputs(*separator ? "\n" : "no operator\n", stream);
}

static void print_ranking(FILE *stream, const json_t *layers) {
    fputs("\nThe error in the results when one layer alone is int8, worst first:\n", stream);
    for (size_t i = 0, shown = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        const double damage = lm_json_number_at(layer, "damage");
        if (isnan(damage) || (is_int8(layer) && shown++ >= LAYERS_SHOWN))
            continue;
        fprintf(stream, "%9.2f%%  ", 100 * damage);
        lm_text_write(stream, lm_json_string_at(layer, "name"));
        fputs(is_int8(layer) ? "\n" : "  (kept in float)\n", stream);
    }
}

void lm_print_quantisation(FILE *stream, const json_t *document) {
    const json_t *layers = json_object_get(document, "layers");
    lm_print_description(stream, document);
    fprintf(stream, "%-12s%.0f to calibrate, %.0f held out to check\n\n%-12s", "examples",
            lm_json_number_at(document, "calibrated_on"), lm_json_number_at(document, "held_out"), "wrote");
    lm_text_write(stream, lm_json_string_at(document, "output"));
    fputc('\n', stream);
    print_precisions(stream, layers, json_object_get(document, "float_operators"));
    print_change(stream, document, "size", "bytes", 1e6, "MB");
    print_change(stream, document, "time", "time_us", 1e3, "ms");
    lm_print_agreement(stream, json_object_get(document, "agreement"));
    print_ranking(stream, layers);
}
