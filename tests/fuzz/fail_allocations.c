/* fail_allocations MODEL...: loads, writes, plans and runs each model again and again, with each allocation failing in
 * turn. Every attempt must report that memory ran out, or give the right outputs, and must free all that it took.
 *
 * It is linked with --wrap for the allocators, and with arenas that take a block for each allocation. */
#include <stdlib.h>
#include <string.h>

#include "fuzz/exercise.h"
#include "graph/graph.h"

static long allocations, failing = -1, live;

static bool fails(void) {
    return allocations++ == failing;
}

static void *counted(void *memory) {
    live += memory != NULL;
    return memory;
}

#define WRAPPED(name) __typeof__(name) __real_##name, __wrap_##name
WRAPPED(aligned_alloc);
WRAPPED(calloc);
WRAPPED(free);
WRAPPED(malloc);
WRAPPED(realloc);

void *__wrap_aligned_alloc(size_t alignment, size_t size) {
    return fails() ? NULL : counted(__real_aligned_alloc(alignment, size));
}

void *__wrap_calloc(size_t count, size_t size) {
    return fails() ? NULL : counted(__real_calloc(count, size));
}

void *__wrap_malloc(size_t size) {
    return fails() ? NULL : counted(__real_malloc(size));
}

void *__wrap_realloc(void *memory, size_t size) {
    return fails() ? NULL : memory ? __real_realloc(memory, size) : counted(__real_realloc(NULL, size));
}

void __wrap_free(void *memory) {
    live -= memory != NULL;
    __real_free(memory);
}

typedef struct outcome {
    lamina_status status;
    uint64_t digest;
} outcome;

static lamina_status attempt(lm_bytes content, long failure, outcome *result) {
    const long live_before = live;
    allocations = 0;
    failing = failure;
    *result = (outcome){0};
    result->status = exercise_model(content, &(lamina_options){.threads = 1}, INT64_MAX, &result->digest);
    failing = -1;
    LM_REQUIRE(live == live_before, "with allocation %ld failing, %ld blocks leaked", failure, live - live_before);
    return LAMINA_OK;
}

/* A model that takes a shape as an input may refuse the one made up for it, and must then refuse it every time. */
static lamina_status fail_each(lm_arena *arena, const char *path) {
    lm_bytes content;
    outcome expected, actual;
    LM_TRY(lm_file_read(arena, path, LM_MAX_MODEL_BYTES, &content));
    LM_TRY(attempt(content, -1, &expected));
    const long count = allocations;
    for (long failure = 0; failure < count; failure++) {
        LM_TRY(attempt(content, failure, &actual));
        const bool ran_out = actual.status == LAMINA_ERROR_MEMORY && strstr(lamina_last_error(), "memory");
        LM_REQUIRE(ran_out || (actual.status == expected.status && actual.digest == expected.digest),
                   "with allocation %ld failing: %s", failure,
                   actual.status == LAMINA_OK ? "the outputs differ" : lamina_last_error());
    }
    printf("%ld %s\n", count, expected.status == LAMINA_OK ? "ran" : "refused");
    return LAMINA_OK;
}

int main(int count, char **arguments) {
    int failures = 0;
    for (int i = 1; i < count; i++) {
        lm_arena arena = {0};
        if (fail_each(&arena, arguments[i]) != LAMINA_OK) {
            fprintf(stderr, "%s: %s\n", arguments[i], lamina_last_error());
            failures++;
        }
        lm_arena_free(&arena);
    }
    return failures != 0;
}
