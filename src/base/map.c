#include "base/map.h"

#include <string.h>

#include "base/random.h"

static uint64_t mix(uint64_t state, uint64_t word) {
    return lm_random_bits(&(lm_random){state ^ word});
}

uint64_t lm_hash(uint64_t seed, const void *data, size_t size) {
    enum { LANES = 8 }; /* independent chains keep the multiplier busy */
    const char *bytes = data;
    uint64_t hash = mix(seed, size);
    if (size >= LANES * sizeof(uint64_t)) {
        uint64_t lane[LANES] = {0};
        for (; size >= sizeof lane; size -= sizeof lane, bytes += sizeof lane)
            for (int i = 0; i < LANES; i++) {
                uint64_t word;
                memcpy(&word, bytes + i * sizeof word, sizeof word);
                const uint64_t product = (lane[i] ^ word) * 0x9e3779b97f4a7c15U;
                lane[i] = product ^ (product >> 29);
            }
        for (int i = 0; i < LANES; i++)
            hash = mix(hash, lane[i]);
    }
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, bytes + at, size - at < sizeof word ? size - at : sizeof word);
        hash = mix(hash, word);
    }
    return hash;
}

static lm_map_entry *find_slot(const lm_map *map, const char *key) {
    size_t slot = lm_hash(0, key, strlen(key)) & (map->capacity - 1);
    while (map->entries[slot].key && strcmp(map->entries[slot].key, key) != 0)
        slot = (slot + 1) & (map->capacity - 1);
    return &map->entries[slot];
}

void *lm_map_get(const lm_map *map, const char *key) {
    return map->capacity ? find_slot(map, key)->value : NULL;
}

lamina_status lm_map_put(lm_map *map, lm_arena *arena, const char *key, void *value) {
    if (2 * (map->count + 1) > map->capacity) {
        lm_map grown = {.capacity = map->capacity ? 2 * map->capacity : 16, .count = map->count};
        LM_NEW(arena, grown.entries, grown.capacity);
        for (size_t i = 0; i < map->capacity; i++)
            if (map->entries[i].key)
                *find_slot(&grown, map->entries[i].key) = map->entries[i];
        *map = grown;
    }
    lm_map_entry *entry = find_slot(map, key);
    map->count += !entry->key;
    *entry = (lm_map_entry){key, value};
    return LAMINA_OK;
}
