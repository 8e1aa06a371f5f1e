#include "graph/suppress.h"

#include <math.h>

typedef float floats __attribute__((vector_size(16)));
typedef int32_t ints __attribute__((vector_size(16)));

enum { SIDE_BY_SIDE = sizeof(floats) / sizeof(float) };

typedef struct box_lanes {
    floats low[2], high[2];
} box_lanes;

static inline floats choose(ints is_first, floats first, floats second) {
    return (floats)((is_first & (ints)first) | (~is_first & (ints)second));
}

static inline floats shared_lengths(const lm_corners *a, const box_lanes *b, int axis) {
    floats low, high;
    for (int i = 0; i < SIDE_BY_SIDE; i++) {
        low[i] = a->low[axis] > b->low[axis][i] ? a->low[axis] : b->low[axis][i];
        high[i] = a->high[axis] < b->high[axis][i] ? a->high[axis] : b->high[axis][i];
    }
    return choose(high > low, high - low, (floats){0});
}

static inline floats overlaps(const lm_corners *a, const box_lanes *b) {
    const float area = (a->high[0] - a->low[0]) * (a->high[1] - a->low[1]);
    const floats areas = (b->high[0] - b->low[0]) * (b->high[1] - b->low[1]);
    const floats shared = shared_lengths(a, b, 0) * shared_lengths(a, b, 1);
    return choose(shared > 0, shared / (area + areas - shared), (floats){0});
}

static void set_lane(box_lanes *boxes, int lane, const lm_corners *box) {
    for (int axis = 0; axis < 2; axis++) {
        boxes->low[axis][lane] = box->low[axis];
        boxes->high[axis][lane] = box->high[axis];
    }
}

float lm_overlap(const lm_corners *a, const lm_corners *b) {
    box_lanes one = {0};
    set_lane(&one, 0, b);
    return overlaps(a, &one)[0];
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

/* The next few candidates, which meet each box that is kept side by side. */
typedef struct batch {
    lm_survivor members[SIDE_BY_SIDE];
    box_lanes boxes;
    ints group, is_dropped, kept_in_group;
} batch;

static void meet_kept(const lm_suppression *rule, batch *next, const lm_survivor *kept, int64_t count) {
    ints is_dropped = next->is_dropped, kept_in_group = next->kept_in_group;
    for (int64_t i = 0; i < count; i++) {
        const ints is_rival = next->group == kept[i].candidate.group;
        is_dropped |= is_rival & (overlaps(&kept[i].corners, &next->boxes) > rule->max_overlap);
        kept_in_group -= is_rival;
        if (i % 8 == 7 && is_dropped[0] & is_dropped[1] & is_dropped[2] & is_dropped[3])
            break;
    }
    next->is_dropped = is_dropped;
    next->kept_in_group = kept_in_group;
}

/* A heap, because the limit is usually reached long before the candidates are all in order. */
int64_t lm_suppress(const lm_suppression *rule, lm_candidate *candidates, int64_t count, lm_survivor *kept) {
    for (int64_t parent = count / 2 - 1; parent >= 0; parent--)
        sift_down(candidates, count, parent);
    int64_t kept_count = 0;
    while (count > 0 && kept_count < rule->max_kept) {
        batch next = {0};
        const int size = (int)lm_min(count, SIDE_BY_SIDE);
        for (int i = 0; i < size; i++) {
            next.members[i] = (lm_survivor){candidates[0], rule->corners_of(rule->context, &candidates[0])};
            next.group[i] = candidates[0].group;
            set_lane(&next.boxes, i, &next.members[i].corners);
            candidates[0] = candidates[--count];
            sift_down(candidates, count, 0);
        }
        meet_kept(rule, &next, kept, kept_count);
        for (int i = 0; i < size && kept_count < rule->max_kept; i++)
            if (!next.is_dropped[i] && (!rule->max_per_group || next.kept_in_group[i] < rule->max_per_group)) {
                kept[kept_count] = next.members[i];
                meet_kept(rule, &next, &kept[kept_count++], 1);
            }
    }
    return kept_count;
}

lm_corners lm_between_corners(const void *boxes, const lm_candidate *candidate) {
    const float *box = (const float *)boxes + 4 * candidate->index;
    return (lm_corners){{fminf(box[0], box[2]), fminf(box[1], box[3])}, {fmaxf(box[0], box[2]), fmaxf(box[1], box[3])}};
}
