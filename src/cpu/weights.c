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

lamina_status lm_weight_store_reserve(lm_weight_store *store, size_t bytes, char **memory) {
    bytes = lm_round_up_size(bytes + 1, LM_CACHE_LINE);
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

uint64_t lm_weight_store_hash(const lm_weight_store *store, uint64_t seed, const void *data, size_t size) {
    enum { LARGE_BYTES = 16 << 10 };
    const bool lasts = size >= LARGE_BYTES && store->lasting && lm_arena_holds(store->lasting, data);
    return lasts ? lm_hash(seed, (uintptr_t[]){(uintptr_t)data, size}, sizeof(uintptr_t[2]))
                 : lm_hash(seed, data, size);
}

void *lm_weight_store_get(const lm_weight_store *store, uint64_t key) {
    char text[2 * sizeof key + 1];
    snprintf(text, sizeof text, "%" PRIx64, key);
    return lm_map_get(&store->by_key, text);
}

lamina_status lm_weight_store_put(lm_weight_store *store, uint64_t key, void *packed) {
    const char *text = lm_arena_printf(&store->arena, "%" PRIx64, key);
    LM_ALLOCATED(text);
    return lm_map_put(&store->by_key, &store->arena, text, packed);
}
