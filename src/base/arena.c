#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/pages.h"
#include "base/size.h"

#ifndef LM_ARENA_BLOCK_BYTES
#define LM_ARENA_BLOCK_BYTES (64 * 1024)
#endif

enum { BLOCK_BYTES = LM_ARENA_BLOCK_BYTES, SMALL_ALIGNMENT = 16, FIRST_CAPACITY = 4 };

/* Under AddressSanitizer a poisoned gap follows each allocation, so that overruns inside a block are caught. */
#ifdef LM_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
enum { GAP_BYTES = 32 };
#else
#define ASAN_POISON_MEMORY_REGION(memory, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(memory, bytes) ((void)0)
enum { GAP_BYTES = 0 };
#endif

struct lm_arena_block {
    lm_arena_block *next;
    size_t capacity, used;
    _Alignas(LM_CACHE_LINE) char bytes[];
};

/* The smallest spare block that holds `bytes`, or else a new one. */
static lm_arena_block *take_block(lm_arena *arena, size_t bytes) {
    const size_t capacity = lm_round_up_size(bytes < BLOCK_BYTES ? BLOCK_BYTES : bytes, LM_CACHE_LINE);
    lm_arena_block **best = NULL;
    for (lm_arena_block **link = &arena->spare; *link && !(best && (*best)->capacity == capacity);
         link = &(*link)->next)
        if ((*link)->capacity >= capacity && (!best || (*link)->capacity < (*best)->capacity))
            best = link;
    const bool may_stay_empty = !arena->capacity && bytes < BLOCK_BYTES; /* most arenas hold little */
    const size_t whole = sizeof(lm_arena_block) + capacity;
    lm_arena_block *block = best             ? *best
                            : may_stay_empty ? aligned_alloc(LM_CACHE_LINE, whole)
                                             : lm_pages_alloc_filled(whole);
    if (!block)
        return NULL;
    if (best) {
        *best = block->next;
    } else {
        block->capacity = capacity;
        arena->capacity += capacity;
    }
    block->used = 0;
    ASAN_POISON_MEMORY_REGION(block->bytes, block->capacity);
    return block;
}

void lm_arena_expect(lm_arena *arena, size_t bytes) {
    lm_arena_block *block = bytes > BLOCK_BYTES ? take_block(arena, bytes) : NULL;
    if (block) {
        block->next = arena->used;
        arena->used = block;
    }
}

void *lm_arena_alloc_raw(lm_arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > LM_MAX_BYTES)
        return NULL;
    const size_t needed = bytes + GAP_BYTES;
    lm_arena_block *block = arena->used;
    size_t start = block ? lm_round_up_size(block->used, bytes < LM_CACHE_LINE ? SMALL_ALIGNMENT : LM_CACHE_LINE) : 0;
    if (!block || start + needed > block->capacity) {
        block = take_block(arena, needed);
        if (!block)
            return NULL;
        /* A large allocation goes behind the current block, which still has room for small ones. */
        lm_arena_block **link = arena->used && needed >= BLOCK_BYTES ? &arena->used->next : &arena->used;
        block->next = *link;
        *link = block;
        start = 0;
    }
    block->used = start + needed;
    ASAN_UNPOISON_MEMORY_REGION(block->bytes + start, bytes);
    return block->bytes + start;
}

void *lm_arena_alloc(lm_arena *arena, size_t count, size_t size) {
    void *memory = lm_arena_alloc_raw(arena, count, size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

void *lm_arena_copy(lm_arena *arena, const void *data, size_t count, size_t size) {
    void *memory = lm_arena_alloc_raw(arena, count, size);
    return memory && count && size ? memcpy(memory, data, count * size) : memory;
}

char *lm_arena_string(lm_arena *arena, const char *text) {
    return lm_arena_substring(arena, text, strlen(text));
}

char *lm_arena_substring(lm_arena *arena, const char *text, size_t length) {
    char *copy = lm_arena_alloc(arena, length + 1, 1);
    return copy && length ? memcpy(copy, text, length) : copy;
}

char *lm_arena_printf(lm_arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : lm_arena_alloc_raw(arena, (size_t)length + 1, 1);
    if (!text)
        return NULL;
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

/* The capacity is implied: the count rounded up to a power of two. */
void *lm_arena_grow(lm_arena *arena, void *items, size_t count, size_t size) {
    const bool full = !items || (count >= FIRST_CAPACITY && (count & (count - 1)) == 0);
    if (!full)
        return items;
    void *grown = lm_arena_alloc_raw(arena, count ? 2 * count : FIRST_CAPACITY, size);
    return grown && items ? memcpy(grown, items, count * size) : grown;
}

void lm_arena_adopt(lm_arena *arena, lm_arena *other) {
    lm_arena_block **end = &other->used;
    for (; *end; end = &(*end)->next) {
        arena->capacity += (*end)->capacity;
        other->capacity -= (*end)->capacity;
    }
    *end = arena->used;
    arena->used = other->used; /* what room is left there is used next */
    other->used = NULL;
}

bool lm_arena_holds(const lm_arena *arena, const void *memory) {
    for (const lm_arena_block *block = arena->used; block; block = block->next)
        if ((uintptr_t)memory - (uintptr_t)block->bytes <= block->used)
            return true;
    return false;
}

void lm_arena_reset(lm_arena *arena) {
    while (arena->used) {
        lm_arena_block *block = arena->used;
        arena->used = block->next;
        block->next = arena->spare;
        arena->spare = block;
        ASAN_POISON_MEMORY_REGION(block->bytes, block->capacity);
    }
}

void lm_arena_trim(lm_arena *arena) {
    while (arena->spare) {
        lm_arena_block *block = arena->spare;
        arena->spare = block->next;
        arena->capacity -= block->capacity;
        free(block);
    }
}

void lm_arena_free(lm_arena *arena) {
    lm_arena_reset(arena);
    lm_arena_trim(arena);
}
