/* Operators that choose among scored boxes. */
#include "graph/op/family.h"
#include "graph/suppress.h"

/* ---- NonMaxSuppression ---- */

static lm_corners around_centre(const void *boxes, const lm_candidate *candidate) {
    const float *box = (const float *)boxes + 4 * candidate->index;
    return (lm_corners){{box[0] - box[2] / 2, box[1] - box[3] / 2}, {box[0] + box[2] / 2, box[1] + box[3] / 2}};
}

static bool is_given(const lm_tensor *setting) {
    return setting && lm_tensor_count(setting);
}

static lamina_status check_suppression(const lm_node *node) {
    for (int i = 0; i < 2; i++) {
        LM_TRY(lm_require_reals(node->input[i]));
        LM_TRY(lm_require_rank(node->input[i], 3, 3));
    }
    const lamina_shape *scores = &node->input[1]->shape;
    return lm_require_shape(node->input[0], LM_SHAPE(scores->dim[0], scores->dim[2], 4));
}

static lamina_status non_max_suppression(const lm_node *node, const lm_evaluator *evaluator) {
    LM_TRY(check_suppression(node));
    const lm_tensor *scores = node->input[1];
    const lm_tensor *limit = lm_input(node, 2), *overlap = lm_input(node, 3), *threshold = lm_input(node, 4);
    const int64_t classes = scores->shape.dim[1], boxes = scores->shape.dim[2];
    const float least = is_given(threshold) ? lm_tensor_real(threshold, 0) : -INFINITY;
    lm_suppression rule = {
        .max_overlap = is_given(overlap) ? lm_tensor_real(overlap, 0) : 0,
        .max_kept = is_given(limit) ? lm_clamp(lm_tensor_int(limit, 0), 0, boxes) : 0,
        .corners_of = lm_attr_int(node, "center_point_box", 0) ? around_centre : lm_between_corners,
    };
    const int64_t lists = rule.max_kept ? scores->shape.dim[0] * classes : 0;
    lm_candidate *candidates;
    lm_survivor *kept;
    int64_t *rows, row_count = 0;
    LM_ALLOCATED(candidates = lm_arena_alloc_raw(evaluator->scratch, lists ? (size_t)boxes : 0, sizeof *candidates));
    LM_ALLOCATED(kept = lm_arena_alloc_raw(evaluator->scratch, lists ? (size_t)rule.max_kept : 0, sizeof *kept));
    LM_ALLOCATED(rows = lm_arena_alloc_raw(evaluator->scratch, (size_t)(lists * rule.max_kept), 3 * sizeof *rows));
    for (int64_t list = 0; list < lists; list++) {
        const float *score = (const float *)scores->data + list * boxes;
        int64_t count = 0;
        for (int64_t box = 0; box < boxes; box++)
            if (score[box] > least)
                candidates[count++] = (lm_candidate){.score = score[box], .index = box};
        rule.context = lm_element(node->input[0], list / classes * boxes * 4);
        count = lm_suppress(&rule, candidates, count, kept);
        for (int64_t i = 0; i < count; i++, row_count++)
            memcpy(rows + 3 * row_count, (int64_t[]){list / classes, list % classes, kept[i].candidate.index},
                   3 * sizeof *rows);
    }
    LM_TRY(lm_make_output(node, 0, LAMINA_INT64, LM_SHAPE(row_count, 3), evaluator));
    memcpy(node->output[0]->data, rows, lm_tensor_bytes(node->output[0]));
    return LAMINA_OK;
}

/* ---- DetectionPostProcess ---- */

enum { BOXES, CLASSES, SCORES, COUNT, OUTPUTS };

typedef struct detector {
    const lm_tensor *encodings, *scores, *anchors;
    int64_t anchor_count, classes, columns; /* a row of scores may open with a column for the background */
    int64_t max_detections, classes_per_box, rows;
    bool by_class;
    float threshold, scale[4]; /* y, x, height, width */
    int64_t item;              /* of the batch */
} detector;

static detector detector_of(const lm_node *node) {
    detector d = {.encodings = node->input[0], .scores = node->input[1], .anchors = node->input[2]};
    d.anchor_count = d.scores->shape.dim[1];
    d.columns = d.scores->shape.dim[2];
    d.classes = lm_attr_int(node, "num_classes", d.columns - 1);
    d.max_detections = lm_attr_int(node, "max_detections", 0);
    d.classes_per_box = lm_attr_int(node, "max_classes_per_detection", 1);
    d.rows = lm_saturating_mul(d.max_detections, d.classes_per_box);
    d.by_class = lm_attr_int(node, "use_regular_nms", 0) != 0;
    d.threshold = lm_attr_float(node, "nms_score_threshold", 0);
    static const char *const scales[] = {"y_scale", "x_scale", "h_scale", "w_scale"};
    for (int i = 0; i < 4; i++)
        d.scale[i] = lm_attr_float(node, scales[i], 1);
    return d;
}

static lamina_status infer_post_process(lm_node *node) {
    for (int i = 0; i < 3; i++) {
        LM_TRY(lm_require_reals(node->input[i]));
        LM_TRY(lm_require_rank(node->input[i], i < 2 ? 3 : 2, 3));
    }
    const detector d = detector_of(node);
    const int64_t batch = d.scores->shape.dim[0];
    LM_TRY(lm_require_shape(d.encodings, LM_SHAPE(batch, d.anchor_count, lm_max(d.encodings->shape.dim[2], 4))));
    LM_TRY(lm_require_count(d.anchors, 4 * d.anchor_count));
    LM_REQUIRE(d.classes > 0 && d.classes <= INT32_MAX && (d.columns == d.classes || d.columns == d.classes + 1),
               "%" PRId64 " scores a box do not fit %" PRId64 " classes", d.columns, d.classes);
    LM_REQUIRE(d.max_detections >= 0 && d.classes_per_box > 0 && lm_attr_int(node, "detections_per_class", 1) > 0,
               "a limit on detections is out of range");
    const lamina_shape shapes[OUTPUTS] = {LM_SHAPE(batch, d.rows, 4), LM_SHAPE(batch, d.rows), LM_SHAPE(batch, d.rows),
                                          LM_SHAPE(batch)};
    for (int i = 0; i < OUTPUTS; i++) {
        LM_REQUIRE(lm_output_of(node, i), "output %d is missing", i);
        node->output[i]->shape = shapes[i];
    }
    return LAMINA_OK;
}

static lm_corners decode_box(const void *context, const lm_candidate *candidate) {
    const detector *d = context;
    const int64_t code = (d->item * d->anchor_count + candidate->index) * d->encodings->shape.dim[2];
    lm_corners box;
    for (int axis = 0; axis < 2; axis++) {
        const double middle = lm_tensor_real(d->anchors, 4 * candidate->index + axis);
        const double size = lm_tensor_real(d->anchors, 4 * candidate->index + 2 + axis);
        const double shift = (double)lm_tensor_real(d->encodings, code + axis) / d->scale[axis];
        const double growth = exp((double)lm_tensor_real(d->encodings, code + 2 + axis) / d->scale[2 + axis]);
        const float centre = (float)(shift * size + middle), half = (float)(growth * size / 2);
        box.low[axis] = centre - half;
        box.high[axis] = centre + half;
    }
    return box;
}

static int64_t first_score(const detector *d, int64_t anchor) {
    return (d->item * d->anchor_count + anchor + 1) * d->columns - d->classes;
}

/* These two run over every score of the model. Loops of a fixed length, the last overlapping, become vector code. */
static float largest_float(const float *values, int64_t count) {
    enum { LANES = 4 };
    float lanes[LANES] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY}, best = -INFINITY;
    for (int64_t first = 0; count >= LANES && first < count; first += LANES) {
        const float *chunk = values + lm_min(first, count - LANES);
        for (int i = 0; i < LANES; i++)
            lanes[i] = chunk[i] > lanes[i] ? chunk[i] : lanes[i];
    }
    const float *rest = count >= LANES ? lanes : values;
    for (int64_t i = 0; i < lm_min(count, LANES); i++)
        best = rest[i] > best ? rest[i] : best;
    return best;
}

static uint8_t largest_byte(const uint8_t *values, int64_t count, uint8_t flip) {
    enum { LANES = 16 };
    uint8_t lanes[LANES] = {0}, best = 0;
    for (int64_t i = 0; count < LANES && i < count; i++)
        lanes[i] = values[i] ^ flip;
    for (int64_t first = 0; count >= LANES && first < count; first += LANES) {
        const uint8_t *chunk = values + lm_min(first, count - LANES);
        for (int i = 0; i < LANES; i++) {
            const uint8_t value = chunk[i] ^ flip;
            lanes[i] = value > lanes[i] ? value : lanes[i];
        }
    }
    for (int i = 0; i < LANES; i++)
        best = lanes[i] > best ? lanes[i] : best;
    return best;
}

static float best_score(const detector *d, int64_t anchor) {
    const lm_tensor *scores = d->scores;
    if (scores->type == LAMINA_FLOAT32)
        return largest_float((const float *)scores->data + first_score(d, anchor), d->classes);
    const uint8_t flip = scores->type == LAMINA_INT8 ? 0x80 : 0;
    const int stored = largest_byte((const uint8_t *)scores->data + first_score(d, anchor), d->classes, flip) - flip;
    return lm_dequantize(stored, scores->quant.scale[0], scores->quant.zero[0]);
}

/* A candidate for each class of one box whose score reaches `threshold`. */
static int64_t list_classes(const detector *d, int64_t anchor, float threshold, lm_candidate *candidates) {
    int64_t count = 0;
    for (int32_t class_index = 0; class_index < d->classes; class_index++) {
        const float score = lm_tensor_real(d->scores, first_score(d, anchor) + class_index);
        if (score >= threshold)
            candidates[count++] = (lm_candidate){score, class_index, anchor};
    }
    return count;
}

static int64_t list_candidates(const detector *d, lm_candidate *candidates) {
    int64_t count = 0;
    for (int64_t anchor = 0; anchor < d->anchor_count; anchor++) {
        const float score = best_score(d, anchor);
        if (score >= d->threshold && d->by_class)
            count += list_classes(d, anchor, d->threshold, candidates + count);
        else if (score >= d->threshold)
            candidates[count++] = (lm_candidate){.score = score, .index = anchor};
    }
    return count;
}

static void append_detection(const lm_node *node, const detector *d, int64_t *count, const lm_corners *box,
                             const lm_candidate *label) {
    const int64_t row = d->item * d->rows + (*count)++;
    memcpy(lm_element(node->output[BOXES], 4 * row), box, sizeof *box);
    ((float *)node->output[CLASSES]->data)[row] = (float)label->group;
    ((float *)node->output[SCORES]->data)[row] = label->score;
}

/* `labels` has room for every class. */
static void append_best_classes(const lm_node *node, const detector *d, int64_t *count, const lm_survivor *box,
                                lm_candidate *labels) {
    const float threshold = d->classes_per_box == 1 ? box->candidate.score : -INFINITY;
    const int64_t listed = list_classes(d, box->candidate.index, threshold, labels);
    for (int64_t taken = 0; taken < lm_min(d->classes_per_box, listed); taken++) {
        lm_candidate *best = labels;
        for (int64_t i = 1; i < listed; i++)
            if (labels[i].score > best->score || isnan(best->score))
                best = &labels[i];
        append_detection(node, d, count, &box->corners, best);
        best->score = NAN;
    }
}

static lamina_status post_process(const lm_node *node, const lm_evaluator *evaluator) {
    detector d = detector_of(node);
    const lm_suppression rule = {
        .max_overlap = lm_attr_float(node, "nms_iou_threshold", 0),
        .max_kept = d.max_detections,
        .max_per_group = d.by_class ? lm_attr_int(node, "detections_per_class", 100) : 0,
        .corners_of = decode_box,
        .context = &d,
    };
    const int64_t room = d.by_class ? d.anchor_count * d.classes : lm_max(d.anchor_count, d.classes);
    lm_candidate *candidates;
    lm_survivor *kept;
    LM_ALLOCATED(candidates = lm_arena_alloc_raw(evaluator->scratch, (size_t)room, sizeof *candidates));
    LM_ALLOCATED(kept = lm_arena_alloc_raw(evaluator->scratch, (size_t)lm_min(room, rule.max_kept), sizeof *kept));
    for (int i = 0; i < OUTPUTS; i++)
        memset(node->output[i]->data, 0, lm_tensor_bytes(node->output[i]));
    for (; d.item < d.scores->shape.dim[0]; d.item++) {
        const int64_t kept_count = lm_suppress(&rule, candidates, list_candidates(&d, candidates), kept);
        int64_t count = 0;
        for (int64_t i = 0; i < kept_count; i++) {
            if (d.by_class)
                append_detection(node, &d, &count, &kept[i].corners, &kept[i].candidate);
            else
                append_best_classes(node, &d, &count, &kept[i], candidates);
        }
        ((float *)node->output[COUNT]->data)[d.item] = (float)kept_count; /* boxes, not rows */
    }
    return LAMINA_OK;
}

/* The best of a box's 8-bit scores is found among stored values, so that few are ever dequantised. */
static bool reads_stored_scores(const lm_node *node) {
    const lm_tensor *scores = node->input[1];
    for (int i = 0; i < OUTPUTS; i++)
        if (node->output[i]->type != LAMINA_FLOAT32)
            return false;
    return scores->type == LAMINA_FLOAT32 ||
           (scores->quant.count == 1 && lamina_type_size(scores->type) == 1 && scores->quant.scale[0] > 0);
}

static lm_cost cost_per_score(const lm_node *node) {
    return (lm_cost){.ops = lm_tensor_count(node->input[1])};
}

static const lm_op_entry entries[] = {
    {LM_OP_NON_MAX_SUPPRESSION,
     .row = {"NonMaxSuppression", LM_OP_REAL | LM_OP_DYNAMIC, 2, 5, .reference = non_max_suppression,
             .cost = cost_per_score},
     .type = lm_gives_int64},
    {LM_OP_DETECTION_POST_PROCESS,
     .row = {"DetectionPostProcess", LM_OP_REAL, 3, 3, 0, infer_post_process, post_process, cost_per_score},
     .type = lm_gives_float32, reads_stored_scores},
};

const lm_op_family lm_detection_ops = LM_FAMILY(entries);
