#include "task/run_results.h"

#include <math.h>

#include "base/text.h"
#include "task/json.h"

static json_t *json_prediction(const lm_prediction *prediction, const lm_labels *labels, bool boxes) {
    const lm_corners *box = &prediction->box;
    json_t *entry =
        json_pack("{si so so}", "class", prediction->class_index, "label",
                  lm_json_text(lm_label(labels, prediction->class_index)), "score", lm_json_number(prediction->score));
    if (boxes && lm_json_set(entry, "box", json_pack("[ffff]", box->low[0], box->low[1], box->high[0], box->high[1])) !=
                     LAMINA_OK) {
        json_decref(entry);
        return NULL;
    }
    return entry;
}

static lamina_status add_predictions(json_t *result, const lm_recipe *recipe, const lm_predictions *predictions) {
    const bool boxes = lm_decoding_gives_boxes(recipe->decoder.kind);
    json_t *list = json_array();
    LM_TRY(lm_json_set(result, boxes ? "boxes" : "classes", list));
    for (int i = 0; i < predictions->count; i++)
        LM_TRY(lm_json_append(list, json_prediction(&predictions->items[i], &recipe->labels, boxes)));
    return LAMINA_OK;
}

/* The range and the mean are of the finite real values. */
static lamina_status add_summary(json_t *list, const lm_tensor *tensor) {
    double low = INFINITY, high = -INFINITY, sum = 0;
    int64_t finite = 0;
    const int64_t count = lm_tensor_count(tensor);
    for (int64_t i = 0; i < count; i++) {
        const double value =
            tensor->type == LAMINA_FLOAT32 ? ((const float *)tensor->data)[i] : lm_tensor_real(tensor, i);
        if (isfinite(value)) {
            low = value < low ? value : low;
            high = value > high ? value : high;
            sum += value;
            finite++;
        }
    }
    json_t *shape = json_array();
    LM_TRY(lm_json_append(list, json_pack("{so ss so so so so sI}", "name", lm_json_text(tensor->name), "type",
                                          lamina_type_name(tensor->type), "shape", shape, "min", lm_json_number(low),
                                          "max", lm_json_number(high), "mean", lm_json_number(sum / (double)finite),
                                          "not_finite", (json_int_t)(count - finite))));
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        LM_TRY(lm_json_append(shape, json_integer(tensor->shape.dim[axis])));
    return LAMINA_OK;
}

static lamina_status fill_result(json_t *result, const lm_predictor *predictor, bool photo, int64_t item,
                                 const lm_predictions *predictions) {
    if (item >= 0)
        LM_TRY(lm_json_set(result, "item", json_integer(item)));
    if (photo) {
        LM_TRY(lm_json_set(result, "width", json_integer(predictor->head.placement.photo[0])));
        LM_TRY(lm_json_set(result, "height", json_integer(predictor->head.placement.photo[1])));
    }
    if (predictor->recipe.decoder.kind != LM_DECODE_TENSORS)
        return add_predictions(result, &predictor->recipe, predictions);
    json_t *list = json_array();
    LM_TRY(lm_json_set(result, "tensors", list));
    for (int i = 0; i < predictor->output_count; i++)
        LM_TRY(add_summary(list, &predictor->outputs[i]));
    return LAMINA_OK;
}

json_t *lm_json_result(const lm_predictor *predictor, const char *path, bool photo, int64_t item,
                       const lm_predictions *predictions) {
    json_t *result = json_pack("{so}", "input", lm_json_text(path));
    if (fill_result(result, predictor, photo, item, predictions) == LAMINA_OK)
        return result;
    json_decref(result);
    return NULL;
}

/* The name comes last, so that its width does not matter. */
static void print_predictions(FILE *stream, const json_t *list, bool boxes) {
    fputs(!json_array_size(list) ? "  nothing found\n"
          : boxes                ? "    score   left    top  right bottom  class\n"
                                 : "    score  class\n",
          stream);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i), *box = json_object_get(entry, "box");
        const char *label = lm_json_string_at(entry, "label");
        fprintf(stream, "  %7.3f", lm_json_number_at(entry, "score"));
        for (size_t side = 0; side < json_array_size(box); side++)
            fprintf(stream, " %6.0f", json_number_value(json_array_get(box, side)));
        fprintf(stream, "  %.0f%s", lm_json_number_at(entry, "class"), label ? " " : "");
        lm_text_write(stream, label ? label : "");
        fputc('\n', stream);
    }
}

static void print_tensor(FILE *stream, const json_t *tensor) {
    const json_t *extents = json_object_get(tensor, "shape");
    lamina_shape shape = {.rank = (int)json_array_size(extents)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dim[axis] = json_integer_value(json_array_get(extents, (size_t)axis));
    fputs("  ", stream);
    lm_text_write(stream, lm_json_string_at(tensor, "name"));
    fprintf(stream, "  %s %s", lm_json_string_at(tensor, "type"), lm_shape_format(&shape).text);
    if (!isnan(lm_json_number_at(tensor, "min")))
        fprintf(stream, "  min %.5g  max %.5g  mean %.5g", lm_json_number_at(tensor, "min"),
                lm_json_number_at(tensor, "max"), lm_json_number_at(tensor, "mean"));
    if (lm_json_number_at(tensor, "not_finite") > 0)
        fprintf(stream, "  %.0f not finite", lm_json_number_at(tensor, "not_finite"));
    fputc('\n', stream);
}

void lm_print_result(FILE *stream, const json_t *result) {
    const json_t *boxes = json_object_get(result, "boxes"), *tensors = json_object_get(result, "tensors");
    fputc('\n', stream);
    lm_text_write(stream, lm_json_string_at(result, "input"));
    if (json_object_get(result, "item"))
        fprintf(stream, "  item %.0f", lm_json_number_at(result, "item"));
    if (json_object_get(result, "width"))
        fprintf(stream, "  %.0fx%.0f", lm_json_number_at(result, "width"), lm_json_number_at(result, "height"));
    fputc('\n', stream);
    for (size_t i = 0; i < json_array_size(tensors); i++)
        print_tensor(stream, json_array_get(tensors, i));
    if (!tensors)
        print_predictions(stream, boxes ? boxes : json_object_get(result, "classes"), boxes);
}
