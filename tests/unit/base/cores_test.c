/* Which cores are big, and that a team stays on the ones it is given. */
#include "unit/nodes.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/machine.h"
#include "base/team.h"

enum { CORES = 8 };

static unsigned big_cores(const int capacity[CORES], unsigned allowed) {
    char root[] = "/tmp/lamina-cores-XXXXXX", folder[CORES][64], file[CORES][PATH_MAX];
    assert_non_null(mkdtemp(root));
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (int cpu = 0; cpu < CORES; cpu++) {
        snprintf(folder[cpu], sizeof folder[cpu], "%s/cpu%d", root, cpu);
        snprintf(file[cpu], sizeof file[cpu], "%s/cpu%d/cpu_capacity", root, cpu);
        const char *text = lm_arena_printf(&test_arena, "%d\n", capacity[cpu]);
        assert_int_equal(mkdir(folder[cpu], 0700), 0);
        if (capacity[cpu])
            assert_ok(lm_file_write(file[cpu], (lm_bytes){(const uint8_t *)text, strlen(text)}));
        if (allowed >> cpu & 1)
            CPU_SET(cpu, &cpus);
    }
    const bool changed = lm_keep_big_cores(root, &cpus);
    unsigned kept = 0;
    for (int cpu = 0; cpu < CORES; cpu++) {
        kept |= (unsigned)CPU_ISSET(cpu, &cpus) << cpu;
        unlink(file[cpu]);
        rmdir(folder[cpu]);
    }
    rmdir(root);
    assert_int_equal(changed, kept != allowed);
    return kept;
}

TEST(only_little_cores_are_left_out) {
    static const int two_kinds[CORES] = {414, 414, 414, 414, 1024, 1024, 1002, 1002};
    static const int three_kinds[CORES] = {160, 160, 170, 170, 498, 498, 1024, 1024};
    static const int one_kind[CORES] = {1024, 1024, 1024, 1024, 900, 900, 900, 900};
    static const int partly_rated[CORES] = {414, 414, 1024, 1024};
    assert_int_equal(big_cores(two_kinds, 0xff), 0xf0);
    assert_int_equal(big_cores(two_kinds, 0x1e), 0x10);
    assert_int_equal(big_cores(two_kinds, 0x0e), 0x0e);
    assert_int_equal(big_cores(three_kinds, 0xff), 0xf0);
    assert_int_equal(big_cores(one_kind, 0xff), 0xff);
    assert_int_equal(big_cores(partly_rated, 0xff), 0xff);
}

static void note_cpu(void *cpus, int member) {
    ((int *)cpus)[member] = sched_getcpu();
}

static cpu_set_t only(int cpu) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    return cpus;
}

TEST(a_team_stays_on_its_cores_and_gives_the_caller_back) {
    cpu_set_t allowed, after;
    assert_int_equal(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    int first = 0, last = CPU_SETSIZE - 1, seen[2];
    while (!CPU_ISSET(first, &allowed))
        first++;
    while (!CPU_ISSET(last, &allowed))
        last--;
    const cpu_set_t callers = only(first), teams = only(last);
    assert_int_equal(sched_setaffinity(0, sizeof callers, &callers), 0);
    lm_team *team;
    assert_ok(lm_team_create(2, &team));
    lm_team_confine(team, &teams);
    assert_ok(lm_team_run(team, note_cpu, seen));
    lm_team_free(team);
    assert_int_equal(sched_getaffinity(0, sizeof after, &after), 0);
    sched_setaffinity(0, sizeof allowed, &allowed);
    assert_true(seen[0] == last && seen[1] == last && CPU_EQUAL(&after, &callers));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_little_cores_are_left_out),
                                       cmocka_unit_test(a_team_stays_on_its_cores_and_gives_the_caller_back)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
