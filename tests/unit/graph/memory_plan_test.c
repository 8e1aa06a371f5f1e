/* Buffers that are alive together never overlap, and memory is reused. */
#include "base/random.h"
#include "base/size.h"
#include "graph/memory_plan.h"
#include "unit/check.h"

enum { MAX_BUFFERS = 40, STEPS = 20 };

static size_t plan(lm_lifetime *buffers, int count, int64_t live_bytes[STEPS]) {
    lm_arena scratch = {0};
    size_t bytes = 0;
    assert_ok(lm_plan_memory(&scratch, buffers, count, STEPS, &bytes, live_bytes));
    lm_arena_free(&scratch);
    return bytes;
}

static bool is_alive(const lm_lifetime *buffer, int step) {
    return buffer->first >= 0 && buffer->first <= step && step <= buffer->last;
}

static int64_t check_step(const lm_lifetime *buffers, int count, int step, size_t arena_bytes) {
    int64_t live = 0;
    for (const lm_lifetime *a = buffers; a < buffers + count; a++) {
        if (!is_alive(a, step))
            continue;
        live += lm_round_up(lm_max((int64_t)a->bytes, 1), LM_CACHE_LINE);
        assert_true(a->offset % LM_CACHE_LINE == 0 && a->offset + a->bytes <= arena_bytes);
        for (const lm_lifetime *b = buffers; b < a; b++)
            assert_true(!is_alive(b, step) || a->offset + a->bytes <= b->offset || b->offset + b->bytes <= a->offset);
    }
    return live;
}

TEST(random_lifetimes_never_overlap) {
    lm_random random = {0};
    for (int round = 0; round < 500; round++) {
        lm_lifetime buffers[MAX_BUFFERS];
        int64_t live_bytes[STEPS];
        const int count = lm_random_int(&random, 0, MAX_BUFFERS);
        for (int i = 0; i < count; i++) {
            buffers[i].bytes = (size_t)lm_random_int(&random, 0, 1 << lm_random_int(&random, 0, 12));
            buffers[i].first = lm_random_int(&random, -1, STEPS - 1);
            buffers[i].last = (int)lm_min(buffers[i].first + lm_random_int(&random, 0, 6), STEPS - 1);
        }
        const size_t arena_bytes = plan(buffers, count, live_bytes);
        for (int step = 0; step < STEPS; step++)
            assert_int_equal(live_bytes[step], check_step(buffers, count, step, arena_bytes));
    }
}

TEST(a_chain_takes_turns_in_two_places) {
    lm_lifetime buffers[STEPS - 1];
    for (int i = 0; i < LM_COUNT(buffers); i++)
        buffers[i] = (lm_lifetime){.bytes = 1024, .first = i, .last = i + 1};
    assert_int_equal(plan(buffers, LM_COUNT(buffers), NULL), 2048);
}

TEST(neighbouring_gaps_join) {
    lm_lifetime buffers[] = {{64, 0, 0, 0}, {64, 0, 1, 0}, {64, 0, 0, 0}, {64, 0, 2, 0}, {192, 2, 2, 0}};
    assert_int_equal(plan(buffers, LM_COUNT(buffers), NULL), 256);
    assert_int_equal(buffers[4].offset, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_lifetimes_never_overlap),
        cmocka_unit_test(a_chain_takes_turns_in_two_places),
        cmocka_unit_test(neighbouring_gaps_join),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
