#include "cpu/weights.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/machine.h"
#include "base/pages.h"
#include "base/size.h"

/* A small model stays on small pages. A region's untouched pages cost nothing. */
enum { SMALL_MODEL_BYTES = 512 << 10, REGION_BYTES = 16 << 20 };

void lm_weight_store_init(lm_weight_store *store) {
    *store = (lm_weight_store){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void lm_weight_store_free(lm_weight_store *store) {
    for (int i = 0; i < store->region_count; i++)
        free(store->regions[i]);
    lm_arena_free(&store->arena);
    pthread_mutex_destroy(&store->lock);
}

static lamina_status reserve(lm_weight_store *store, size_t bytes, char **memory) {
    if (store->total + bytes > lm_memory_available())
        return lm_fail(LAMINA_ERROR_LIMIT, "the packed weights need %zu MiB, more than the memory available",
                       (store->total + bytes) >> 20);
    store->total += bytes;
    if (store->total <= SMALL_MODEL_BYTES) {
        LM_ALLOCATED(*memory = lm_arena_alloc_raw(&store->arena, bytes, 1));
        return LAMINA_OK;
    }
    if (bytes > store->room) {
        const size_t size = bytes > REGION_BYTES ? bytes : REGION_BYTES;
        LM_PUSH(&store->arena, store->regions, store->region_count, NULL);
        LM_ALLOCATED(store->regions[store->region_count - 1] = lm_pages_alloc(size));
        store->next = store->regions[store->region_count - 1];
        store->room = size;
    }
    *memory = store->next;
    store->next += bytes;
    store->room -= bytes;
    return LAMINA_OK;
}

lamina_status lm_weight_store_find(lm_weight_store *store, uint64_t key, size_t bytes, char **packed, bool *is_new) {
    char text[48];
    snprintf(text, sizeof text, "%" PRIx64 "/%zu", key, bytes);
    *packed = lm_map_get(&store->by_key, text);
    *is_new = !*packed;
    if (*packed)
        return LAMINA_OK;
    const char *kept = lm_arena_string(&store->arena, text);
    LM_ALLOCATED(kept);
    LM_TRY(reserve(store, lm_round_up_size(bytes + 1, LM_CACHE_LINE), packed));
    return lm_map_put(&store->by_key, &store->arena, kept, *packed);
}
