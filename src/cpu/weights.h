/* Packed weights, which belong to a model and are shared by all its plans. */
#pragma once

#include <pthread.h>

#include "base/map.h"

typedef struct lm_weight_store {
    pthread_mutex_t lock;    /* held while a plan is made */
    const lm_arena *lasting; /* constants that never change or move while the store lives; may be NULL */
    lm_arena arena;
    lm_map by_key;
    void **regions;
    int region_count;
    char *next;
    size_t room, total;
} lm_weight_store;

void lm_weight_store_init(lm_weight_store *store);
void lm_weight_store_free(lm_weight_store *store);

/* As lm_hash, for a constant's data. A large one that lasts is known by its address, which saves reading it. */
uint64_t lm_weight_store_hash(const lm_weight_store *store, uint64_t seed, const void *data, size_t size);

/* `key` is a hash of all that decides the packing. NULL when absent. */
void *lm_weight_store_get(const lm_weight_store *store, uint64_t key);
lamina_status lm_weight_store_put(lm_weight_store *store, uint64_t key, void *packed);

/* Memory for bulky weights, aligned to a cache line and not zeroed. Small things go in the store's arena. */
lamina_status lm_weight_store_reserve(lm_weight_store *store, size_t bytes, char **memory);
