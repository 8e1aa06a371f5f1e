/* Memory with one lifetime: many allocations, one free. Every allocator returns NULL when memory runs out. */
#pragma once

#include "base/status.h"

typedef struct lm_arena_block lm_arena_block;

/* All zero is an empty arena. */
typedef struct lm_arena {
    lm_arena_block *used, *spare;
    size_t capacity; /* of all its blocks */
} lm_arena;

/* Zeroed memory for `count` items; never NULL for a count of 0. From 64 bytes up it is aligned to a cache line. */
void *lm_arena_alloc(lm_arena *arena, size_t count, size_t size);
/* The same, not zeroed. */
void *lm_arena_alloc_raw(lm_arena *arena, size_t count, size_t size);
void *lm_arena_copy(lm_arena *arena, const void *data, size_t count, size_t size);
char *lm_arena_string(lm_arena *arena, const char *text);
/* A terminated copy of `length` bytes. */
char *lm_arena_substring(lm_arena *arena, const char *text, size_t length);
char *lm_arena_printf(lm_arena *arena, const char *format, ...) LM_PRINTF(2, 3);

/* A hint that allocations of `bytes` in all are to come, which then share huge pages. */
void lm_arena_expect(lm_arena *arena, size_t bytes);

/* Room for one more item in an array that only this function has allocated, and that holds `count`. */
void *lm_arena_grow(lm_arena *arena, void *items, size_t count, size_t size);

/* Makes what `other` has allocated live as long as `arena` instead. */
void lm_arena_adopt(lm_arena *arena, lm_arena *other);

/* Whether `memory` lies in what has been allocated since the last reset. */
bool lm_arena_holds(const lm_arena *arena, const void *memory);

/* Forgets every allocation and keeps the memory, so that repeating them calls malloc no more. */
void lm_arena_reset(lm_arena *arena);
/* Frees the blocks that nothing has used since the last reset. */
void lm_arena_trim(lm_arena *arena);
void lm_arena_free(lm_arena *arena);

/* Points `pointer` at `count` zeroed items, or returns LAMINA_ERROR_MEMORY. */
#define LM_NEW(arena, pointer, count) \
    LM_ALLOCATED((pointer) = lm_arena_alloc(arena, (size_t)(count), sizeof(__typeof__(*(pointer)))))

/* Appends to an array made by LM_PUSH alone, or returns LAMINA_ERROR_MEMORY. */
#define LM_PUSH(arena, items, count, ...) \
    do { \
        void *lm_grown = lm_arena_grow(arena, (void *)(items), (size_t)(count), sizeof(__typeof__(*(items)))); \
        LM_ALLOCATED(lm_grown); \
        (items) = lm_grown; \
        (items)[count] = (__VA_ARGS__); \
        (count)++; \
    } while (0)
