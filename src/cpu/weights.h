/* Packed weights, which belong to a model and are shared by all its plans. */
#pragma once

#include <pthread.h>

#include "base/map.h"

typedef struct lm_weight_store {
    pthread_mutex_t lock; /* held while a plan is made */
    lm_arena arena;
    lm_map by_key;
    void **regions;
    int region_count;
    char *next;
    size_t room, total;
} lm_weight_store;

void lm_weight_store_init(lm_weight_store *store);
void lm_weight_store_free(lm_weight_store *store);

/* The `bytes` stored under `key`, a hash of all that decides them. If they are new, the caller fills them, and nothing
 * may fail in between. */
lamina_status lm_weight_store_find(lm_weight_store *store, uint64_t key, size_t bytes, char **packed, bool *is_new);
