#include "task/scorecard.h"

#include <string.h>

#include "task/json.h"

enum { TOP_CLASSES = 5 };

static lm_decoding kind_of(const lm_predictor *predictor) {
    return predictor->recipe.decoder.kind;
}

static lamina_status objects_in_pixels(lm_predictor *predictor, const lm_answer *answer, lm_object **objects) {
    const int *size = predictor->head.placement.photo;
    LM_ALLOCATED(*objects = lm_arena_copy(&predictor->head.data, answer->objects, (size_t)answer->object_count,
                                          sizeof **objects));
    for (int i = 0; i < answer->object_count && answer->normalised; i++)
        for (int axis = 0; axis < 2; axis++) {
            (*objects)[i].box.low[axis] *= (float)size[axis];
            (*objects)[i].box.high[axis] *= (float)size[axis];
        }
    return LAMINA_OK;
}

lamina_status lm_accuracy_add(lm_accuracy *self, lm_arena *arena, lm_predictor *predictor, const lm_answer *answer,
                              const lm_vision_options *options) {
    lm_predictions predictions;
    if (kind_of(predictor) == LM_DECODE_CLASSES) {
        LM_TRY(lm_predictor_decode(predictor, (lm_selection){.top = TOP_CLASSES}, 0, &predictions));
        lm_top_k_add(&self->classes, &predictions, answer->class_index);
        return LAMINA_OK;
    }
    const lm_selection selection = {(float)lm_setting_or(options->score, 0.001),
                                    (float)lm_setting_or(options->iou, 0.6),
                                    lm_recipe_selection(&predictor->recipe, options).top};
    lm_object *objects;
    LM_TRY(lm_predictor_decode(predictor, selection, 0, &predictions));
    LM_TRY(objects_in_pixels(predictor, answer, &objects));
    return lm_precision_add(&self->boxes, arena, &predictions, objects, answer->object_count);
}

static json_t *share(int64_t part, int64_t whole) {
    return lm_json_number((double)part / (double)whole);
}

json_t *lm_accuracy_json(lm_accuracy *self, lm_decoding kind) {
    if (kind == LM_DECODE_CLASSES)
        return json_pack("{soso}", "top1", share(self->classes.first, self->classes.count), "top5",
                         share(self->classes.first_five, self->classes.count));
    double at_50, from_50_to_95;
    lm_precision_means(&self->boxes, &at_50, &from_50_to_95);
    return json_pack("{soso}", "map50", lm_json_number(at_50), "map50_95", lm_json_number(from_50_to_95));
}

/* Whether both give classes, or both give boxes. */
static bool decode_alike(const lm_predictor *a, const lm_predictor *b) {
    return kind_of(a) != LM_DECODE_TENSORS && kind_of(b) != LM_DECODE_TENSORS &&
           lm_decoding_gives_boxes(kind_of(a)) == lm_decoding_gives_boxes(kind_of(b));
}

/* The reference's output of the same name, or else in the same place; NULL unless it has the same shape. */
static const lm_tensor *counterpart(const lm_predictor *predictor, int index, const lm_predictor *reference) {
    const lm_tensor *own = &predictor->outputs[index];
    const lm_tensor *other = predictor->output_count == reference->output_count ? &reference->outputs[index] : NULL;
    for (int i = 0; i < reference->output_count; i++)
        if (strcmp(reference->outputs[i].name, own->name) == 0)
            other = &reference->outputs[i];
    return other && lm_shape_equal(&own->shape, &other->shape) ? other : NULL;
}

lamina_status lm_agreement_add(lm_agreement *self, lm_arena *arena, lm_predictor *predictor, lm_predictor *reference,
                               const lm_vision_options *options) {
    if (!self->outputs)
        LM_NEW(arena, self->outputs, predictor->output_count);
    for (int i = 0; i < predictor->output_count; i++) {
        const lm_tensor *other = counterpart(predictor, i, reference);
        if (other)
            lm_distance_add(&self->outputs[i], &predictor->outputs[i], other);
    }
    if (!decode_alike(predictor, reference))
        return LAMINA_OK;
    lm_selection selection = lm_recipe_selection(&predictor->recipe, options);
    selection.score = (float)lm_setting_or(options->score, 0.25);
    lm_predictions ours, theirs;
    LM_TRY(lm_predictor_decode(predictor, selection, 0, &ours));
    LM_TRY(lm_predictor_decode(reference, selection, 0, &theirs));
    if (lm_decoding_gives_boxes(kind_of(predictor)))
        return lm_box_agreement_add(&self->boxes, &predictor->head.data, &ours, &theirs);
    const int shift = lm_background_classes(ours.classes) - lm_background_classes(theirs.classes);
    lm_top_k_add(&self->classes, &ours, theirs.count ? theirs.items[0].class_index + shift : -1);
    return LAMINA_OK;
}

lamina_status lm_agreement_json(const lm_agreement *self, const lm_predictor *predictor, const lm_predictor *reference,
                                json_t *object) {
    if (decode_alike(predictor, reference) && kind_of(predictor) == LM_DECODE_CLASSES) {
        LM_TRY(lm_json_set(object, "top1", share(self->classes.first, self->classes.count)));
    } else if (decode_alike(predictor, reference)) {
        LM_TRY(lm_json_set(object, "f1", lm_json_number(lm_box_agreement_f1(&self->boxes))));
        LM_TRY(lm_json_set(object, "matched", json_integer(self->boxes.matched)));
        LM_TRY(lm_json_set(object, "boxes", json_integer(self->boxes.ours)));
        LM_TRY(lm_json_set(object, "other_boxes", json_integer(self->boxes.theirs)));
    }
    json_t *outputs = json_array();
    LM_TRY(lm_json_set(object, "outputs", outputs));
    for (int i = 0; i < predictor->output_count && self->outputs; i++)
        LM_TRY(lm_json_append(outputs, json_pack("{soso}", "name", lm_json_text(predictor->outputs[i].name), "error",
                                                 lm_json_number(lm_distance_value(&self->outputs[i])))));
    return LAMINA_OK;
}
