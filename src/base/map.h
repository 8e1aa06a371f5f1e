/* A hash map from strings to pointers. It keeps the caller's keys, which must outlive it. */
#pragma once

#include <string.h>

#include "base/arena.h"

typedef struct lm_map_entry {
    const char *key;
    void *value;
} lm_map_entry;

/* All zero is an empty map. */
typedef struct lm_map {
    lm_map_entry *entries;
    size_t capacity, count;
} lm_map;

/* NULL when absent. */
void *lm_map_get(const lm_map *map, const char *key);
/* Adds or replaces. */
lamina_status lm_map_put(lm_map *map, lm_arena *arena, const char *key, void *value);

/* A fast hash that is not cryptographic. Chain calls by passing one's result as the next one's `seed`. */
uint64_t lm_hash(uint64_t seed, const void *data, size_t size);

static inline uint64_t lm_hash_text(uint64_t seed, const char *text) {
    return lm_hash(seed, text, strlen(text));
}
