#include "vision/decoder.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "graph/rounding.h"
#include "vision/yolo.h"

static const char *const kinds[] = {[LM_DECODE_TENSORS] = "tensors", [LM_DECODE_CLASSES] = "classes",
                                    [LM_DECODE_SSD] = "ssd",         [LM_DECODE_YOLOV5] = "yolov5",
                                    [LM_DECODE_YOLOV8] = "yolov8",   [LM_DECODE_YOLOX] = "yolox",
                                    [LM_DECODE_BOXES] = "boxes",     NULL};
static const char *const units[] = {
    [LM_UNITS_AUTO] = "auto", [LM_UNITS_PIXELS] = "pixels", [LM_UNITS_NORMALISED] = "normalised", NULL};

enum { UNITS, CLASSES, OUTPUT };
static const char *const keys[] = {"units", "classes", "output", NULL};

enum { MAX_INDEX = 1 << 24, BOX_ROW = 6, ROW_SCORE = 4, ROW_CLASS = 5 };

static lamina_status apply_word(void *target, const char *key, const char *value) {
    lm_decoder *self = target;
    int choice;
    LM_TRY(value ? lm_text_choice("a setting", key, keys, &choice) : lm_text_choice("decoding", key, kinds, &choice));
    if (!value) {
        self->kind = choice;
    } else if (choice == UNITS) {
        LM_TRY(lm_text_choice(key, value, units, &choice));
        self->units = choice;
    } else {
        LM_TRY(lm_settings_integer(key, value, 0, MAX_INDEX, choice == CLASSES ? &self->classes : &self->output));
    }
    return LAMINA_OK;
}

lamina_status lm_decoder_parse(lm_decoder *self, const char *text) {
    return lm_settings_parse(text, apply_word, self);
}

lm_settings_text lm_decoder_format(const lm_decoder *self) {
    lm_settings_text text = {""};
    lm_settings_append(&text, "%s", kinds[self->kind]);
    if (self->classes)
        lm_settings_append(&text, " classes=%d", self->classes);
    if (self->units != LM_UNITS_AUTO)
        lm_settings_append(&text, " units=%s", units[self->units]);
    if (self->output)
        lm_settings_append(&text, " output=%d", self->output);
    return text;
}

/* The tensor's part for one item of the batch, with the batch axis gone. */
static lamina_status item_of(const lm_tensor *tensor, int64_t item, bool batched, lm_tensor *part) {
    *part = *tensor;
    LM_REQUIRE(tensor->quant.count <= 1, "it has more than one scale");
    LM_REQUIRE(item < (batched ? tensor->shape.dim[0] : 1), "it has fewer items than the input's batch");
    if (batched) {
        part->shape.rank--;
        for (int axis = 0; axis < part->shape.rank; axis++)
            part->shape.dim[axis] = tensor->shape.dim[axis + 1];
        part->data = (char *)tensor->data + (size_t)item * lm_tensor_bytes(part);
    }
    return LAMINA_OK;
}

static int by_score(const void *left, const void *right) {
    const lm_prediction *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return (a->class_index > b->class_index) - (a->class_index < b->class_index);
}

static void keep_best(lm_predictions *found, int top) {
    qsort(found->items, (size_t)found->count, sizeof *found->items, by_score);
    found->count = (int)lm_min(found->count, top);
}

static lamina_status decode_classes(const lm_tensor *scores, int top, lm_arena *arena, lm_predictions *found) {
    LM_REQUIRE(lm_tensor_count(scores) <= MAX_INDEX, "it is too large");
    found->classes = (int)lm_tensor_count(scores);
    LM_NEW(arena, found->items, found->classes);
    /* Whenever twice `top` have gathered the worse half goes, and sets the bar for the rest. */
    float bar = NAN;
    for (int i = 0; i < found->classes; i++) {
        const float score = lm_tensor_real(scores, i);
        if (!isnan(score) && !(score <= bar))
            found->items[found->count++] = (lm_prediction){.class_index = i, .score = score};
        if (found->count == 2 * (int64_t)top) {
            keep_best(found, top);
            bar = found->items[top - 1].score;
        }
    }
    return LAMINA_OK;
}

static int class_at(const lm_tensor *tensor, int64_t index) {
    return (int)lm_clampf(rintf(lm_tensor_real(tensor, index)), 0, MAX_INDEX);
}

/* Boxes are (top, left, bottom, right), normalised. Unused slots score 0. */
static lamina_status decode_ssd(const lm_decoder *self, float least_score, const lm_tensor *outputs, int64_t item,
                                const int size[2], lm_arena *arena, lm_predictions *found) {
    lm_tensor part[LM_SSD_ROLES];
    for (int role = 0; role < LM_SSD_ROLES; role++)
        LM_TRY(item_of(&outputs[self->ssd_output[role]], item, outputs[self->ssd_output[role]].shape.rank > 1,
                       &part[role]));
    const int64_t slots = lm_tensor_count(&part[LM_SSD_SCORES]);
    LM_REQUIRE(lm_tensor_count(&part[LM_SSD_CLASSES]) == slots && lm_tensor_count(&part[LM_SSD_BOXES]) == 4 * slots &&
                   slots <= MAX_INDEX,
               "boxes, classes and scores differ in number");
    LM_NEW(arena, found->items, slots);
    for (int64_t slot = 0; slot < slots; slot++) {
        lm_prediction box = {.class_index = class_at(&part[LM_SSD_CLASSES], slot),
                             .score = lm_tensor_real(&part[LM_SSD_SCORES], slot)};
        for (int axis = 0; axis < 2; axis++) {
            box.box.low[axis] = lm_tensor_real(&part[LM_SSD_BOXES], 4 * slot + 1 - axis) * (float)size[axis];
            box.box.high[axis] = lm_tensor_real(&part[LM_SSD_BOXES], 4 * slot + 3 - axis) * (float)size[axis];
        }
        if (box.score > least_score)
            found->items[found->count++] = box;
    }
    return LAMINA_OK;
}

static lamina_status decode_rows(const lm_decoder *self, float least_score, const lm_tensor *rows, const int size[2],
                                 lm_arena *arena, lm_predictions *found) {
    LM_REQUIRE(rows->shape.rank == 2 && rows->shape.dim[1] >= BOX_ROW && rows->shape.dim[0] <= MAX_INDEX,
               "it does not hold rows of two corners, a score and a class");
    const int64_t count = rows->shape.dim[0], width = rows->shape.dim[1];
    float reach = 0, unit[2];
    for (int64_t row = 0; row < count; row++)
        reach = fmaxf(reach, lm_tensor_real(rows, row * width + 2));
    lm_yolo_unit(self->units, reach, size, unit);
    LM_NEW(arena, found->items, count);
    for (int64_t at = 0; at < count * width; at += width) {
        lm_prediction box = {.class_index = class_at(rows, at + ROW_CLASS),
                             .score = lm_tensor_real(rows, at + ROW_SCORE)};
        for (int axis = 0; axis < 2; axis++) {
            box.box.low[axis] = lm_tensor_real(rows, at + axis) * unit[axis];
            box.box.high[axis] = lm_tensor_real(rows, at + 2 + axis) * unit[axis];
        }
        if (box.score > least_score)
            found->items[found->count++] = box;
    }
    return LAMINA_OK;
}

static float to_photo(const lm_placement *placement, int axis, float coordinate) {
    const float end = placement->photo[axis] ? (float)placement->photo[axis] : FLT_MAX;
    return lm_clampf((coordinate - placement->offset[axis]) / placement->scale[axis], 0, end);
}

/* Leaves boxes in the input's pixels. */
static lamina_status decode(const lm_decoder *self, lm_selection selection, const lm_tensor *outputs, int64_t item,
                            const int size[2], lm_arena *arena, lm_predictions *found) {
    if (self->kind == LM_DECODE_SSD)
        return decode_ssd(self, selection.score, outputs, item, size, arena, found);
    const lm_tensor *output = &outputs[self->output];
    lm_tensor part;
    LM_TRY(item_of(output, item, output->shape.rank > (self->kind == LM_DECODE_CLASSES ? 1 : 2), &part));
    if (self->kind == LM_DECODE_CLASSES)
        return decode_classes(&part, selection.top, arena, found);
    if (self->kind == LM_DECODE_BOXES)
        return decode_rows(self, selection.score, &part, size, arena, found);
    return lm_yolo_decode(self, selection, &part, size, arena, found);
}

lamina_status lm_decode(const lm_decoder *self, lm_selection selection, const lm_tensor *outputs, int64_t item,
                        const lm_placement *placement, lm_arena *arena, lm_predictions *predictions) {
    *predictions = (lm_predictions){.classes = self->classes};
    if (self->kind == LM_DECODE_TENSORS)
        return LAMINA_OK;
    LM_TRY_IN(decode(self, selection, outputs, item, placement->input, arena, predictions),
              "output '%s' of shape %s cannot be decoded as %s", outputs[self->output].name,
              lm_shape_format(&outputs[self->output].shape).text, kinds[self->kind]);
    keep_best(predictions, selection.top);
    for (int i = 0; i < predictions->count && lm_decoding_gives_boxes(self->kind); i++)
        for (int axis = 0; axis < 2; axis++) {
            lm_corners *box = &predictions->items[i].box;
            box->low[axis] = to_photo(placement, axis, box->low[axis]);
            box->high[axis] = to_photo(placement, axis, box->high[axis]);
        }
    return LAMINA_OK;
}
