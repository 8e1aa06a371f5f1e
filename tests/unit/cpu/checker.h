/* What the kernel checkers share: seeded rounds on each kernel table that can run, and memory between guard pages.
 * LAMINA_CHECK_ROUNDS multiplies the number of rounds, and LAMINA_CHECK_ISA names the only table to check. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/random.h"
#include "cpu/kernel/kernels.h"
#include "graph/rounding.h"
#include "unit/nodes.h"

enum { MAX_GUARDED = 64, MAX_TABLES = 10, UNTOUCHED = 0xa5 };

static lm_random checker_random;
static int checker_round;
static const lm_kernels *checked;
static struct {
    char *pages;
    size_t bytes;
} guarded_blocks[MAX_GUARDED];
static int guarded_count;

static inline int draw(int low, int high) {
    return lm_random_int(&checker_random, low, high);
}

static inline float draw_float(float low, float high) {
    return lm_random_float(&checker_random, low, high);
}

static inline bool one_in(int chances) {
    return draw(1, chances) == 1;
}

static inline int draw_from(const int *choices, int count) {
    return choices[draw(0, count - 1)];
}
#define ONE_OF(...) draw_from(LIST_OF(int, __VA_ARGS__))

/* Half of all draws are an end of the range. */
static inline int draw_extreme(int low, int high) {
    return one_in(2) ? draw(low, high) : one_in(2) ? low : high;
}

#define require(condition, format, ...) \
    do { \
        if (!(condition)) \
            fail_msg("%s, round %d: " format, checked->name, checker_round, __VA_ARGS__); \
    } while (0)

/* UNTOUCHED bytes that end at a guard page in even rounds and begin at one in odd rounds. */
static inline void *guarded(int64_t bytes) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), inner = lm_round_up_size((size_t)bytes + 1, page);
    char *pages = mmap(NULL, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(pages != MAP_FAILED && guarded_count < MAX_GUARDED);
    assert_int_equal(mprotect(pages + page, inner, PROT_READ | PROT_WRITE), 0);
    guarded_blocks[guarded_count].pages = pages;
    guarded_blocks[guarded_count++].bytes = inner + 2 * page;
    memset(pages + page, UNTOUCHED, inner);
    return pages + page + (checker_round % 2 ? 0 : inner - (size_t)bytes);
}

static inline int end_round(void **state) {
    while (guarded_count--)
        munmap(guarded_blocks[guarded_count].pages, guarded_blocks[guarded_count].bytes);
    guarded_count = 0;
    return free_nodes(state);
}
#define CHECKER_TEST(test) cmocka_unit_test_teardown(test, end_round)

static inline bool is_wanted(const char *name) {
    const char *only = getenv("LAMINA_CHECK_ISA");
#ifdef EMULATED
    if (!only)
        return strcmp(name, "portable") != 0 && strcmp(name, "avx2") != 0;
#endif
    return !only || strcmp(only, name) == 0;
}

static inline int runnable_tables(const lm_kernels *tables[MAX_TABLES]) {
    int count = 0;
    for (int i = 0; lm_isa_name(i); i++) {
        assert_ok(lm_kernels_select(lm_isa_name(i), &tables[count]));
        count += strcmp(tables[count]->name, lm_isa_name(i)) == 0 && is_wanted(lm_isa_name(i));
    }
    assert_int_not_equal(count, 0);
    return count;
}

/* A round's number is its seed. */
static inline void run_rounds(int rounds, void (*round)(void)) {
    const char *factor = getenv("LAMINA_CHECK_ROUNDS");
    for (checker_round = 0; checker_round < rounds * (factor ? strtod(factor, NULL) : 1); checker_round++) {
        checker_random = (lm_random){(uint64_t)checker_round};
        round();
        end_round(NULL);
    }
}

/* Equal, both NaN, or within `tolerance` of each other. */
static inline bool is_near(double found, double expected, double tolerance) {
    return found == expected || (isnan(found) && isnan(expected)) ||
           (isfinite(expected) && fabs(found - expected) <= tolerance);
}
