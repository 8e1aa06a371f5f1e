#include "vision/metrics.h"

#include <math.h>
#include <stdlib.h>

enum { OVERLAPS = 10, RECALL_LEVELS = 101, BOXES_PER_CLASS = 100, TOP_K = 5 };

/* A predicted box, with a bit for each overlap; or an object that is to be found. */
struct lm_judged_box {
    int class_index;
    float score;
    int64_t order;
    uint16_t right, excused;
    bool is_object;
};
typedef struct lm_judged_box judged_box;

void lm_top_k_add(lm_top_k *self, const lm_predictions *predictions, int true_class) {
    self->count++;
    for (int i = 0; i < lm_min(predictions->count, TOP_K); i++)
        if (predictions->items[i].class_index == true_class) {
            self->first += i == 0;
            self->first_five++;
        }
}

static double area_of(const lm_corners *box) {
    return ((double)box->high[0] - box->low[0]) * ((double)box->high[1] - box->low[1]);
}

/* Against a crowd, the share of the box that lies in it. */
static double overlap_with(const lm_corners *box, const lm_object *object) {
    double common = 1;
    for (int axis = 0; axis < 2; axis++)
        common *= fmax(
            (double)fminf(box->high[axis], object->box.high[axis]) - fmaxf(box->low[axis], object->box.low[axis]), 0);
    return common > 0 ? common / (area_of(box) + (object->crowd ? 0 : area_of(&object->box) - common)) : 0;
}

/* At each overlap, the box takes the free object that it overlaps most. `taken` has those bits for each object. */
static void judge(const lm_prediction *prediction, const lm_object *objects, int count, uint16_t *taken,
                  judged_box *box) {
    int match[OVERLAPS] = {0};
    double best[OVERLAPS] = {0};
    for (int i = 0; i < count; i++) {
        const double overlap =
            objects[i].class_index == prediction->class_index ? overlap_with(&prediction->box, &objects[i]) : 0;
        for (int level = 0; level < OVERLAPS && overlap >= 0.5 + 0.05 * level; level++) {
            if (objects[i].crowd) {
                box->excused |= 1U << level;
            } else if (!(taken[i] >> level & 1) && overlap >= best[level]) {
                best[level] = overlap;
                match[level] = i;
            }
        }
    }
    for (int level = 0; level < OVERLAPS; level++)
        if (best[level] > 0) {
            taken[match[level]] |= 1U << level;
            box->right |= 1U << level;
        }
    box->excused &= ~box->right;
}

static bool is_past_quota(const lm_predictions *predictions, int index) {
    int better = 0;
    for (int i = 0; i < index && index >= BOXES_PER_CLASS && better < BOXES_PER_CLASS; i++)
        better += predictions->items[i].class_index == predictions->items[index].class_index;
    return better == BOXES_PER_CLASS;
}

lamina_status lm_precision_add(lm_precision *self, lm_arena *arena, const lm_predictions *predictions,
                               const lm_object *objects, int object_count) {
    uint16_t *taken;
    LM_NEW(arena, taken, object_count);
    for (int i = 0; i < object_count; i++)
        if (!objects[i].crowd)
            LM_PUSH(arena, self->boxes, self->box_count,
                    (judged_box){.class_index = objects[i].class_index, .is_object = true});
    for (int i = 0; i < predictions->count; i++) {
        if (is_past_quota(predictions, i))
            continue;
        judged_box box = {.class_index = predictions->items[i].class_index,
                          .score = predictions->items[i].score,
                          .order = self->box_count};
        judge(&predictions->items[i], objects, object_count, taken, &box);
        LM_PUSH(arena, self->boxes, self->box_count, box);
    }
    return LAMINA_OK;
}

/* By class; in each, the objects and then the boxes, best first. */
static int by_class(const void *left, const void *right) {
    const judged_box *a = left, *b = right;
    if (a->class_index != b->class_index)
        return a->class_index < b->class_index ? -1 : 1;
    if (a->is_object != b->is_object)
        return a->is_object ? -1 : 1;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

/* The mean, over the recall levels, of the best precision at that recall or more. */
static double average_precision(const judged_box *boxes, int64_t count, int64_t objects, int level) {
    double best[RECALL_LEVELS] = {0}, sum = 0, envelope = 0;
    int64_t right = 0, judged = 0;
    for (int64_t i = 0, reached = 0; i < count; i++) {
        judged += !(boxes[i].excused >> level & 1);
        if (!(boxes[i].right >> level & 1))
            continue;
        right++;
        while (reached + 1 < RECALL_LEVELS && (double)(reached + 1) * 0.01 <= (double)right / (double)objects)
            reached++;
        best[reached] = fmax(best[reached], (double)right / (double)judged);
    }
    for (int i = RECALL_LEVELS - 1; i >= 0; i--) {
        envelope = fmax(envelope, best[i]);
        sum += envelope;
    }
    return sum / RECALL_LEVELS;
}

void lm_precision_means(lm_precision *self, double *at_50, double *from_50_to_95) {
    const judged_box *boxes = self->boxes;
    if (self->box_count)
        qsort(self->boxes, (size_t)self->box_count, sizeof *boxes, by_class);
    double classes = 0, loosest = 0, all = 0;
    for (int64_t first = 0, end = 0; first < self->box_count; first = end) {
        int64_t objects = 0;
        for (; end < self->box_count && boxes[end].class_index == boxes[first].class_index; end++)
            objects += boxes[end].is_object;
        classes += objects > 0;
        for (int level = 0; level < OVERLAPS && objects; level++) {
            const double precision = average_precision(boxes + first + objects, end - first - objects, objects, level);
            loosest += level == 0 ? precision : 0;
            all += precision;
        }
    }
    *at_50 = loosest / classes;
    *from_50_to_95 = all / (classes * OVERLAPS);
}

lamina_status lm_box_agreement_add(lm_box_agreement *self, lm_arena *scratch, const lm_predictions *ours,
                                   const lm_predictions *theirs) {
    bool *taken;
    LM_NEW(scratch, taken, theirs->count);
    self->ours += ours->count;
    self->theirs += theirs->count;
    for (const lm_prediction *own = ours->items; own < ours->items + ours->count; own++) {
        int match = -1;
        float best = 0.5f;
        for (int i = 0; i < theirs->count; i++) {
            const bool open = !taken[i] && theirs->items[i].class_index == own->class_index;
            const float overlap = open ? lm_overlap(&own->box, &theirs->items[i].box) : 0;
            match = overlap > best ? i : match;
            best = fmaxf(best, overlap);
        }
        if (match >= 0) {
            taken[match] = true;
            self->matched++;
        }
    }
    return LAMINA_OK;
}

double lm_box_agreement_f1(const lm_box_agreement *self) {
    return 2 * (double)self->matched / (double)(self->ours + self->theirs);
}
