/* Which cores there are and which are big, and that a team stays on the ones it is given. */
#include "unit/nodes.h"

#include <ftw.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/machine.h"
#include "base/team.h"

enum { CORES = 8 };

/* A folder like Linux's, which is removed after the test. */
static char root[32];

static int make_root(void **state) {
    (void)state;
    return !mkdtemp(strcpy(root, "/tmp/lamina-cores-XXXXXX"));
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static int remove_root(void **state) {
    (void)state;
    return nftw(root, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void write_fact(const char *folder, const char *name, const char *text) {
    char *path = lm_arena_printf(&test_arena, "%s/%s/%s", root, folder, name);
    assert_ok(lm_make_folders(path, 0700));
    assert_ok(lm_file_write(path, (lm_bytes){(const uint8_t *)text, strlen(text)}));
}

static cpu_set_t set_of(unsigned bits) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (int cpu = 0; cpu < CORES; cpu++)
        if (bits >> cpu & 1)
            CPU_SET(cpu, &cpus);
    return cpus;
}

static unsigned big_cores(const int capacity[CORES], unsigned allowed) {
    for (int cpu = 0; cpu < CORES; cpu++)
        write_fact(lm_arena_printf(&test_arena, "cpu%d", cpu), "cpu_capacity",
                   capacity[cpu] ? lm_arena_printf(&test_arena, "%d\n", capacity[cpu]) : "");
    cpu_set_t cpus = set_of(allowed);
    const bool changed = lm_keep_big_cores(root, &cpus);
    unsigned kept = 0;
    for (int cpu = 0; cpu < CORES; cpu++)
        kept |= (unsigned)CPU_ISSET(cpu, &cpus) << cpu;
    assert_int_equal(changed, kept != allowed);
    return kept;
}

static int count_cores(unsigned allowed) {
    const cpu_set_t cpus = set_of(allowed);
    return lm_count_cores(root, &cpus);
}

TEST(hardware_threads_of_one_core_count_once) {
    static const char *const siblings[] = {"0-1\n", "0-1\n", "2,4\n", "3\n", "2,4\n", "5\n"};
    for (int cpu = 0; cpu < LM_COUNT(siblings); cpu++)
        write_fact(lm_arena_printf(&test_arena, "cpu%d/topology", cpu), "thread_siblings_list", siblings[cpu]);
    assert_int_equal(count_cores(0x3f), 6);
    write_fact("smt", "active", "1\n");
    assert_int_equal(count_cores(0x3f), 4);
    assert_int_equal(count_cores(0x12), 2);
    assert_int_equal(count_cores(0x14), 1);
    assert_int_equal(count_cores(0xc1), 3); /* two that are not described */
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
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(hardware_threads_of_one_core_count_once, make_root, remove_root),
        cmocka_unit_test_setup_teardown(only_little_cores_are_left_out, make_root, remove_root),
        cmocka_unit_test(a_team_stays_on_its_cores_and_gives_the_caller_back)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
