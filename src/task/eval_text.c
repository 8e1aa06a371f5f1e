#include "task/eval_text.h"

#include <math.h>

#include "base/text.h"
#include "task/json.h"
#include "task/predictor.h"

static void print_share(FILE *stream, double share) {
    if (isnan(share))
        fputs("none", stream);
    else
        fprintf(stream, "%.2f%%", 100 * share);
}

static void print_accuracy(FILE *stream, const json_t *own, const json_t *other) {
    static const char *const rows[][2] = {
        {"top1", "top-1"}, {"top5", "top-5"}, {"map50", "mAP50"}, {"map50_95", "mAP50-95"}};
    for (int i = 0; i < LM_COUNT(rows); i++) {
        if (!json_object_get(own, rows[i][0]))
            continue;
        fprintf(stream, "%-12s", rows[i][1]);
        print_share(stream, lm_json_number_at(own, rows[i][0]));
        if (json_object_get(other, rows[i][0])) {
            fputs(" against ", stream);
            print_share(stream, lm_json_number_at(other, rows[i][0]));
        }
        fputc('\n', stream);
    }
}

/* An output or a layer. */
static void print_error(FILE *stream, const char *heading, const json_t *entry) {
    const double error = lm_json_number_at(entry, "error");
    if (!json_is_object(entry))
        return;
    fprintf(stream, "%-12s", heading);
    lm_text_write(stream, lm_json_string_at(entry, "name"));
    if (lm_json_string_at(entry, "op")) {
        fputs(" (", stream);
        lm_text_write(stream, lm_json_string_at(entry, "op"));
        fputc(')', stream);
    }
    if (isnan(error))
        fputs(": cannot be compared with the other's\n", stream);
    else
        fprintf(stream, ": relative error %.3g\n", error);
}

void lm_print_agreement(FILE *stream, const json_t *agreement) {
    if (json_object_get(agreement, "top1"))
        fprintf(stream, "%-12sthe same top class on %.2f%% of the photos\n", "agreement",
                100 * lm_json_number_at(agreement, "top1"));
    if (json_is_null(json_object_get(agreement, "f1")))
        fprintf(stream, "%-12sneither model finds anything\n", "agreement");
    else if (json_object_get(agreement, "f1"))
        fprintf(stream, "%-12sF1 %.3f: %.0f of its %.0f boxes match, and the other has %.0f\n", "agreement",
                lm_json_number_at(agreement, "f1"), lm_json_number_at(agreement, "matched"),
                lm_json_number_at(agreement, "boxes"), lm_json_number_at(agreement, "other_boxes"));
    const json_t *outputs = json_object_get(agreement, "outputs");
    for (size_t i = 0; i < json_array_size(outputs); i++)
        print_error(stream, "output", json_array_get(outputs, i));
}

/* Whether a layer's error is far beyond any that reaches the outputs. */
static bool is_undone(const json_t *layer, const json_t *outputs) {
    double worst = NAN;
    for (size_t i = 0; i < json_array_size(outputs); i++)
        worst = fmax(worst, lm_json_number_at(json_array_get(outputs, i), "error"));
    return lm_json_number_at(layer, "error") > 10 * worst;
}

static void print_layers(FILE *stream, const json_t *agreement) {
    const json_t *first = json_object_get(agreement, "parts_at"),
                 *steepest = json_object_get(agreement, "steepest_rise");
    const size_t layers = json_array_size(json_object_get(agreement, "layers"));
    if (!layers)
        fprintf(stream, "%-12snone were compared; a pair needs the same name and shape\n", "layers");
    else if (!json_is_object(first))
        fprintf(stream, "%-12sall %zu that they share are within %g\n", "layers", layers,
                lm_json_number_at(agreement, "tolerance"));
    print_error(stream, "parts at", first);
    print_error(stream, "grows most", steepest);
    if (json_is_true(json_object_get(agreement, "equalised")))
        fprintf(stream, "%-12sQuantising equalises channels, so these errors allow each a scale of its own.\n", "");
    else if (is_undone(steepest, json_object_get(agreement, "outputs")))
        fprintf(stream, "%-12sLittle of that reaches the outputs, as when a quantiser rescales channels.\n", "");
}

void lm_print_evaluation(FILE *stream, const json_t *document) {
    const json_t *against = json_object_get(document, "against");
    const char *truth = lm_json_string_at(document, "truth");
    lm_print_description(stream, document);
    if (against) {
        fputs("\nagainst\n", stream);
        lm_print_description(stream, against);
    }
    fprintf(stream, "\n%-12s%.0f in ", "photos", lm_json_number_at(document, "photos"));
    lm_text_write(stream, lm_json_string_at(document, "data"));
    fprintf(stream, "\n%-12s", "truth");
    lm_text_write(stream, truth ? truth : "no labels");
    fputc('\n', stream);
    print_accuracy(stream, json_object_get(document, "accuracy"), json_object_get(against, "accuracy"));
    if (against) {
        lm_print_agreement(stream, json_object_get(document, "agreement"));
        print_layers(stream, json_object_get(document, "agreement"));
    }
}
