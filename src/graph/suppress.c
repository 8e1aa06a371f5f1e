#include "graph/suppress.h"

#include <math.h>

static float area_of(const lm_corners *box) {
    return (box->high[0] - box->low[0]) * (box->high[1] - box->low[1]);
}

static float shared_length(const lm_corners *a, const lm_corners *b, int axis) {
    const float low = a->low[axis] > b->low[axis] ? a->low[axis] : b->low[axis];
    const float high = a->high[axis] < b->high[axis] ? a->high[axis] : b->high[axis];
    return high > low ? high - low : 0;
}

float lm_overlap(const lm_corners *a, const lm_corners *b) {
    const float shared = shared_length(a, b, 0) * shared_length(a, b, 1);
    return shared > 0 ? shared / (area_of(a) + area_of(b) - shared) : 0;
}

static bool is_better(const lm_candidate *a, const lm_candidate *b) {
    if (a->score != b->score)
        return a->score > b->score;
    return a->group != b->group ? a->group < b->group : a->index < b->index;
}

static void sift_down(lm_candidate *heap, int64_t count, int64_t parent) {
    const lm_candidate sinking = heap[parent];
    for (int64_t child = 2 * parent + 1; child < count; parent = child, child = 2 * parent + 1) {
        child += child + 1 < count && is_better(&heap[child + 1], &heap[child]);
        if (!is_better(&heap[child], &sinking))
            break;
        heap[parent] = heap[child];
    }
    heap[parent] = sinking;
}

/* Most pairs lie apart, so this is one branch that is easy to predict. */
static bool meet(const lm_corners *a, const lm_corners *b) {
    return !((a->low[0] >= b->high[0]) | (b->low[0] >= a->high[0]) | (a->low[1] >= b->high[1]) |
             (b->low[1] >= a->high[1]));
}

static bool survives(const lm_suppression *rule, const lm_survivor *next, const lm_survivor *kept, int64_t count) {
    int64_t in_group = 0;
    for (int64_t i = 0; i < count; i++) {
        if (kept[i].candidate.group != next->candidate.group)
            continue;
        const float overlap = meet(&kept[i].corners, &next->corners) ? lm_overlap(&kept[i].corners, &next->corners) : 0;
        if (++in_group == rule->max_per_group || overlap > rule->max_overlap)
            return false;
    }
    return true;
}

/* A heap, because the limit is usually reached long before the candidates are all in order. */
int64_t lm_suppress(const lm_suppression *rule, lm_candidate *candidates, int64_t count, lm_survivor *kept) {
    for (int64_t parent = count / 2 - 1; parent >= 0; parent--)
        sift_down(candidates, count, parent);
    int64_t kept_count = 0;
    while (count > 0 && kept_count < rule->max_kept) {
        const lm_survivor next = {candidates[0], rule->corners_of(rule->context, &candidates[0])};
        candidates[0] = candidates[--count];
        sift_down(candidates, count, 0);
        if (survives(rule, &next, kept, kept_count))
            kept[kept_count++] = next;
    }
    return kept_count;
}

lm_corners lm_between_corners(const void *boxes, const lm_candidate *candidate) {
    const float *box = (const float *)boxes + 4 * candidate->index;
    return (lm_corners){{fminf(box[0], box[2]), fminf(box[1], box[3])}, {fmaxf(box[0], box[2]), fmaxf(box[1], box[3])}};
}
