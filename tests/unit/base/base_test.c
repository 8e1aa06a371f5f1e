/* Arenas, maps, thread teams and control groups. */
#include <ftw.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cgroup.h"
#include "base/map.h"
#include "base/random.h"
#include "base/size.h"
#include "base/team.h"
#include "unit/check.h"

enum { ALLOCATIONS = 300 };

/* Sizes on both sides of a cache line and of a block. */
static void allocate_and_check(lm_arena *arena) {
    lm_random random = {0};
    uint8_t *memory[ALLOCATIONS];
    size_t size[ALLOCATIONS];
    for (int i = 0; i < ALLOCATIONS; i++) {
        size[i] = (size_t)lm_random_int(&random, 0, 1 << lm_random_int(&random, 0, 17));
        assert_non_null(memory[i] = lm_arena_alloc(arena, size[i], 1));
        assert_int_equal((uintptr_t)memory[i] % (size[i] < LM_CACHE_LINE ? 16 : LM_CACHE_LINE), 0);
        assert_true(!size[i] || (memory[i][0] == 0 && memcmp(memory[i], memory[i] + 1, size[i] - 1) == 0));
        memset(memory[i], i % 255 + 1, size[i]);
    }
    for (int i = 0; i < ALLOCATIONS; i++)
        assert_true(!size[i] || (memory[i][0] == i % 255 + 1 && memory[i][size[i] - 1] == i % 255 + 1));
}

TEST(allocations_are_zeroed_aligned_apart_and_reused_after_a_reset) {
    lm_arena arena = {0};
    allocate_and_check(&arena);
    const size_t capacity = arena.capacity;
    lm_arena_reset(&arena);
    allocate_and_check(&arena);
    assert_int_equal(arena.capacity, capacity);
    lm_arena_free(&arena);
    assert_int_equal(arena.capacity, 0);
}

TEST(a_size_that_overflows_is_refused) {
    lm_arena arena = {0};
    assert_null(lm_arena_alloc(&arena, SIZE_MAX / 2 + 2, 2));
    assert_null(lm_arena_alloc_raw(&arena, LM_MAX_BYTES + 1, 1));
    assert_int_equal(arena.capacity, 0);
}

TEST(adopted_memory_outlives_its_first_arena) {
    lm_arena arena = {0}, other = {0};
    const char *text = lm_arena_printf(&other, "%s %d", "kept", 1);
    lm_arena_adopt(&arena, &other);
    assert_string_equal(lm_arena_string(&other, "newer"), "newer");
    lm_arena_free(&other);
    assert_string_equal(text, "kept 1");
    lm_arena_free(&arena);
}

TEST(a_map_keeps_the_last_value_of_every_key_as_it_grows) {
    enum { KEYS = 3000 };
    static char values[2 * KEYS];
    lm_arena arena = {0};
    lm_map map = {0};
    assert_null(lm_map_get(&map, ""));
    for (int i = 0; i < 2 * KEYS; i++) /* of lengths on both sides of the hash's stride */
        assert_int_equal(lm_map_put(&map, &arena, lm_arena_printf(&arena, "%*d", i % 150, i % KEYS), &values[i]), 0);
    assert_int_equal(map.count, KEYS);
    for (int i = 0; i < KEYS; i++) {
        assert_ptr_equal(lm_map_get(&map, lm_arena_printf(&arena, "%*d", i % 150, i)), &values[KEYS + i]);
        assert_null(lm_map_get(&map, lm_arena_printf(&arena, "%*d ", i % 150, i)));
    }
    lm_arena_free(&arena);
}

enum { LARGEST_TEAM = 5, LAPS = 8 };

typedef struct relay {
    lm_team *team;
    int written[LARGEST_TEAM];
    atomic_int stale_reads;
} relay;

static void write_then_read_all(void *argument, int member) {
    relay *shared = argument;
    for (int lap = 0; lap < LAPS; lap++) {
        const int own = ++shared->written[member];
        lm_team_barrier(shared->team);
        for (int other = 0; other < lm_team_size(shared->team); other++)
            shared->stale_reads += shared->written[other] != own;
        lm_team_barrier(shared->team);
    }
}

TEST(every_member_runs_and_none_passes_a_barrier_early) {
    for (int size = 1; size <= LARGEST_TEAM; size += 2) {
        relay shared = {0};
        assert_int_equal(lm_team_create(size, &shared.team), LAMINA_OK);
        for (int run = 0; run < 3; run++)
            assert_int_equal(lm_team_run(shared.team, write_then_read_all, &shared), LAMINA_OK);
        lm_team_free(shared.team);
        assert_int_equal(shared.stale_reads, 0);
        for (int member = 0; member < LARGEST_TEAM; member++)
            assert_int_equal(shared.written[member], member < size ? 3 * LAPS : 0);
    }
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

/* `files` is pairs of a path and its text, up to a NULL. The file "self" lists the groups. */
static lm_cgroup_limits limits_of(const char *const *files) {
    lm_arena arena = {0};
    char root[] = P_tmpdir "/lamina-XXXXXX";
    assert_non_null(mkdtemp(root));
    for (; *files; files += 2) {
        char *path = lm_arena_printf(&arena, "%s/%s", root, files[0]);
        for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
            *slash = 0;
            mkdir(path, 0700);
        }
        FILE *file = fopen(path, "we");
        assert_true(file && fputs(files[1], file) >= 0 && fclose(file) == 0);
    }
    const lm_cgroup_limits limits = lm_cgroup_read(lm_arena_printf(&arena, "%s/self", root), root);
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    lm_arena_free(&arena);
    return limits;
}

#define ASSERT_LIMITS(cpu_count, bytes, ...) \
    do { \
        const lm_cgroup_limits found = limits_of((const char *[]){__VA_ARGS__, NULL}); \
        assert_int_equal(found.cpus, cpu_count); \
        assert_int_equal(found.memory, bytes); \
    } while (0)

TEST(the_tightest_limit_of_a_group_and_its_ancestors_holds) {
    ASSERT_LIMITS(2, 1000, "self", "0::/pod/job\n", "pod/cpu.max", "150000 100000\n", "pod/job/cpu.max",
                  "400000 100000\n", "pod/memory.max", "max\n", "pod/job/memory.max", "1000\n");
    ASSERT_LIMITS(1, INT64_MAX, "self", "0::/\n", "cpu.max", "20000 100000\n");
}

TEST(version_1_groups_are_read_even_where_a_container_hides_their_path) {
    ASSERT_LIMITS(3, 4096, "self", "5:pids:/box\n4:cpu,cpuacct:/box\n3:memory:/box\n", "cpu,cpuacct/cpu.cfs_quota_us",
                  "300000\n", "cpu,cpuacct/cpu.cfs_period_us", "100000\n", "memory/box/memory.limit_in_bytes", "4096");
}

TEST(no_quota_or_no_file_is_no_limit) {
    ASSERT_LIMITS(INT64_MAX, INT64_MAX, "self", "0::/\n1:cpu:/\nnonsense\n", "cpu.max", "max 100000\n",
                  "cpu/cpu.cfs_quota_us", "-1\n", "cpu/cpu.cfs_period_us", "100000\n");
    ASSERT_LIMITS(INT64_MAX, INT64_MAX, "cpu.max", "1 1\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(allocations_are_zeroed_aligned_apart_and_reused_after_a_reset),
        cmocka_unit_test(a_size_that_overflows_is_refused),
        cmocka_unit_test(adopted_memory_outlives_its_first_arena),
        cmocka_unit_test(a_map_keeps_the_last_value_of_every_key_as_it_grows),
        cmocka_unit_test(every_member_runs_and_none_passes_a_barrier_early),
        cmocka_unit_test(the_tightest_limit_of_a_group_and_its_ancestors_holds),
        cmocka_unit_test(version_1_groups_are_read_even_where_a_container_hides_their_path),
        cmocka_unit_test(no_quota_or_no_file_is_no_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
