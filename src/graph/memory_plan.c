/* Steps are walked in order, each buffer taking the smallest gap that fits. That reuses memory while it is still in
 * cache, and takes time in proportion to the number of buffers. */
#include "graph/memory_plan.h"

#include <string.h>

#include "base/size.h"

typedef struct gap {
    size_t start, end;
} gap;

/* Sorted by address. The last gap has no end. */
typedef struct gap_list {
    gap *gaps;
    int count;
} gap_list;

static void remove_gap(gap_list *list, int index) {
    memmove(&list->gaps[index], &list->gaps[index + 1], (size_t)(--list->count - index) * sizeof(gap));
}

static size_t take(gap_list *list, size_t bytes) {
    int best = list->count - 1;
    for (int i = 0; i < list->count; i++) {
        const size_t room = list->gaps[i].end - list->gaps[i].start;
        if (room >= bytes && room < list->gaps[best].end - list->gaps[best].start)
            best = i;
    }
    const size_t offset = list->gaps[best].start;
    list->gaps[best].start += bytes;
    if (list->gaps[best].start == list->gaps[best].end)
        remove_gap(list, best);
    return offset;
}

static void give_back(gap_list *list, size_t offset, size_t bytes) {
    gap *gaps = list->gaps;
    int at = 0;
    while (gaps[at].start < offset)
        at++;
    memmove(&gaps[at + 1], &gaps[at], (size_t)(list->count++ - at) * sizeof(gap));
    gaps[at] = (gap){offset, offset + bytes};
    for (int i = at; i >= 0 && i >= at - 1; i--)
        if (gaps[i].end == gaps[i + 1].start) {
            gaps[i].end = gaps[i + 1].end;
            remove_gap(list, i + 1);
        }
}

static size_t padded_bytes(const lm_lifetime *buffer) {
    return lm_round_up_size(buffer->bytes ? buffer->bytes : 1, LM_CACHE_LINE);
}

lamina_status lm_plan_memory(lm_arena *scratch, lm_lifetime *buffers, int count, int step_count, size_t *arena_bytes,
                             int64_t *live_bytes) {
    int *born, *dying, *next_born, *next_dying; /* a list per step, of buffer indices plus one */
    gap_list list = {.count = 1};
    LM_NEW(scratch, born, step_count);
    LM_NEW(scratch, dying, step_count);
    LM_NEW(scratch, next_born, count);
    LM_NEW(scratch, next_dying, count);
    LM_NEW(scratch, list.gaps, count + 2);
    list.gaps[0].end = SIZE_MAX;
    for (int i = count - 1; i >= 0; i--)
        if (buffers[i].first >= 0) {
            next_born[i] = born[buffers[i].first];
            next_dying[i] = dying[buffers[i].last];
            born[buffers[i].first] = dying[buffers[i].last] = i + 1;
        }
    size_t live = 0;
    *arena_bytes = 0;
    for (int step = 0; step < step_count; step++) {
        for (int i = born[step] - 1; i >= 0; i = next_born[i] - 1) {
            buffers[i].offset = take(&list, padded_bytes(&buffers[i]));
            live += padded_bytes(&buffers[i]);
            if (*arena_bytes < list.gaps[list.count - 1].start)
                *arena_bytes = list.gaps[list.count - 1].start;
        }
        if (live_bytes)
            live_bytes[step] = (int64_t)live;
        for (int i = dying[step] - 1; i >= 0; i = next_dying[i] - 1) {
            give_back(&list, buffers[i].offset, padded_bytes(&buffers[i]));
            live -= padded_bytes(&buffers[i]);
        }
    }
    return LAMINA_OK;
}
