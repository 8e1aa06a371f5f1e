#include "vision/yolo.h"

#include <inttypes.h>
#include <math.h>

#include "graph/rounding.h"

enum { BOX = 4, FINEST_STRIDE = 8, COARSEST_STRIDE = 32, V5_ANCHORS_PER_CELL = 3, REACH_SAMPLES = 61, LANES = 16 };

typedef struct head {
    const lm_tensor *matrix;
    int64_t anchors, anchor_step, attribute_step;
    int first_class, classes;
    bool on_grid; /* boxes are relative to their cells */
    const int *size;
    float unit[2];
} head;

static float attribute(const head *self, int64_t anchor, int index) {
    return lm_tensor_real(self->matrix, anchor * self->anchor_step + index * self->attribute_step);
}

void lm_yolo_unit(lm_units units, float reach, const int size[2], float unit[2]) {
    /* The bar lies well between 1, where normalised boxes end, and the width. */
    const bool normalised =
        units == LM_UNITS_AUTO ? reach < fmaxf(sqrtf((float)size[0]) / 4, 2) : units == LM_UNITS_NORMALISED;
    for (int axis = 0; axis < 2; axis++)
        unit[axis] = normalised ? (float)size[axis] : 1;
}

static int64_t cells_at(const int size[2], int stride) {
    return lm_ceil_div(size[0], stride) * lm_ceil_div(size[1], stride);
}

static int64_t usual_anchors(lm_decoding kind, const int size[2]) {
    int64_t cells = 0;
    for (int stride = FINEST_STRIDE; stride <= COARSEST_STRIDE; stride *= 2)
        cells += cells_at(size, stride);
    return kind == LM_DECODE_YOLOV5 ? V5_ANCHORS_PER_CELL * cells : cells;
}

/* Whether the axis on which the head's own exporter puts attributes must hold the anchors instead. */
static bool is_transposed(int64_t anchors, int64_t attributes, int64_t usual) {
    return anchors != usual && (attributes == usual || attributes > 2 * anchors);
}

static lamina_status describe(const lm_decoder *decoder, const lm_tensor *matrix, const int size[2], head *self) {
    LM_REQUIRE(matrix->shape.rank == 2, "it is not a matrix of anchors");
    const int64_t rows = matrix->shape.dim[0], columns = matrix->shape.dim[1],
                  usual = usual_anchors(decoder->kind, size);
    const bool anchors_last =
        decoder->kind == LM_DECODE_YOLOV8 ? !is_transposed(columns, rows, usual) : is_transposed(rows, columns, usual);
    *self = (head){.matrix = matrix,
                   .anchors = anchors_last ? columns : rows,
                   .anchor_step = anchors_last ? 1 : columns,
                   .attribute_step = anchors_last ? columns : 1,
                   .first_class = decoder->kind == LM_DECODE_YOLOV8 ? BOX : BOX + 1,
                   .on_grid = decoder->kind == LM_DECODE_YOLOX,
                   .size = size};
    const int64_t room = (anchors_last ? rows : columns) - self->first_class;
    LM_REQUIRE(room >= lm_max(decoder->classes, 1) && room <= INT32_MAX - BOX - 1,
               "it has room for %" PRId64 " classes", lm_max(room, 0));
    LM_REQUIRE(!self->on_grid || self->anchors == usual, "the input has %" PRId64 " cells at strides 8, 16 and 32",
               usual);
    self->classes = decoder->classes ? decoder->classes : (int)room;
    float reach = 0;
    for (int64_t anchor = self->anchors - 1; anchor >= 0; anchor -= self->anchors / REACH_SAMPLES + 1)
        reach = fmaxf(reach, attribute(self, anchor, 0));
    lm_yolo_unit(decoder->units, reach, size, self->unit);
    return LAMINA_OK;
}

/* Defines a function that marks each value whose key, the expression `key` of `value`, is at least `bar`. */
#define DEFINE_MARK(name, type, key_type, key) \
    static void name(const type *values, int64_t count, int64_t step, key_type bar, uint8_t *restrict marks) { \
        int64_t first = 0; \
        for (; step == 1 && first + LANES <= count; first += LANES) \
            for (int lane = 0; lane < LANES; lane++) { \
                const type value = values[first + lane]; \
                marks[first + lane] |= (key) >= bar; \
            } \
        for (; first < count; first++) { \
            const type value = values[first * step]; \
            marks[first] |= (key) >= bar; \
        } \
    }

DEFINE_MARK(mark_floats, float, float, value)
DEFINE_MARK(mark_bytes, uint8_t, uint8_t, value)
DEFINE_MARK(mark_signed_bytes, int8_t, int8_t, value)
DEFINE_MARK(mark_halves, int16_t, int16_t, value) /* halves that are not negative sort as integers do */

/* Marks at least the anchors whose attribute is above `score`, by their stored values. */
static void mark_above(const head *self, int index, float score, uint8_t *marks) {
    const lm_tensor *matrix = self->matrix;
    const lamina_type type = matrix->type;
    const void *values = (const char *)matrix->data + (size_t)(index * self->attribute_step) * lamina_type_size(type);
    const bool quantised = matrix->quant.count && matrix->quant.scale[0] > 0;
    /* The next stored value up, but for a margin that covers the rounding of the division. */
    const float stored = quantised ? ceilf(score / matrix->quant.scale[0] - 0.01f) + (float)matrix->quant.zero[0] : 0;
    if (type == LAMINA_FLOAT32)
        mark_floats(values, self->anchors, self->anchor_step, score, marks);
    else if (type == LAMINA_FLOAT16)
        mark_halves(values, self->anchors, self->anchor_step, (int16_t)lm_float_to_half(score), marks);
    else if (quantised && type == LAMINA_UINT8)
        mark_bytes(values, self->anchors, self->anchor_step, (uint8_t)lm_clampf(stored, 0, UINT8_MAX), marks);
    else if (quantised && type == LAMINA_INT8)
        mark_signed_bytes(values, self->anchors, self->anchor_step, (int8_t)lm_clampf(stored, INT8_MIN, INT8_MAX),
                          marks);
    else
        for (int64_t anchor = 0; anchor < self->anchors; anchor++)
            marks[anchor] |= attribute(self, anchor, index) > score;
}

static lm_candidate best_class(const head *self, int64_t anchor) {
    lm_candidate best = {.score = -INFINITY, .index = anchor};
    for (int c = 0; c < self->classes; c++) {
        const float score = attribute(self, anchor, self->first_class + c);
        if (score > best.score)
            best = (lm_candidate){score, c, anchor};
    }
    best.score *= self->first_class > BOX ? attribute(self, anchor, BOX) : 1;
    return best;
}

static lm_corners corners_of(const void *context, const lm_candidate *candidate) {
    const head *self = context;
    int64_t cell = candidate->index;
    int stride = FINEST_STRIDE;
    for (; self->on_grid && cell >= cells_at(self->size, stride); stride *= 2)
        cell -= cells_at(self->size, stride);
    const int64_t columns = lm_max(lm_ceil_div(self->size[0], stride), 1),
                  position[] = {cell % columns, cell / columns};
    lm_corners corners;
    for (int axis = 0; axis < 2; axis++) {
        float centre = attribute(self, candidate->index, axis), side = attribute(self, candidate->index, 2 + axis);
        centre = self->on_grid ? (centre + (float)position[axis]) * (float)stride : centre * self->unit[axis];
        side = self->on_grid ? expf(side) * (float)stride : side * self->unit[axis];
        corners.low[axis] = centre - side / 2;
        corners.high[axis] = centre + side / 2;
    }
    return corners;
}

lamina_status lm_yolo_decode(const lm_decoder *decoder, lm_selection selection, const lm_tensor *matrix,
                             const int size[2], lm_arena *arena, lm_predictions *found) {
    head self;
    LM_TRY(describe(decoder, matrix, size, &self));
    uint8_t *marks;
    LM_NEW(arena, marks, self.anchors);
    /* Objectness, where there is one, bounds every class's score. */
    for (int index = BOX; index < BOX + (self.first_class > BOX ? 1 : self.classes); index++)
        mark_above(&self, index, selection.score, marks);
    lm_candidate *candidates;
    LM_ALLOCATED(candidates = lm_arena_alloc_raw(arena, (size_t)self.anchors, sizeof *candidates));
    int64_t count = 0;
    for (int64_t anchor = 0; anchor < self.anchors; anchor++)
        if (marks[anchor]) {
            candidates[count] = best_class(&self, anchor);
            count += candidates[count].score > selection.score;
        }
    lm_survivor *kept;
    LM_NEW(arena, kept, lm_min(count, selection.top));
    const lm_suppression rule = {
        .max_overlap = selection.iou, .max_kept = selection.top, .corners_of = corners_of, .context = &self};
    found->count = (int)lm_suppress(&rule, candidates, count, kept);
    found->classes = self.classes;
    LM_NEW(arena, found->items, found->count);
    for (int i = 0; i < found->count; i++)
        found->items[i] = (lm_prediction){kept[i].candidate.group, kept[i].candidate.score, kept[i].corners};
    return LAMINA_OK;
}
