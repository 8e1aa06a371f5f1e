#include "base/machine.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/file.h"
#include "base/size.h"

static lm_cgroup_limits limits;
static pthread_once_t limits_once = PTHREAD_ONCE_INIT;

static void read_limits(void) {
    limits = lm_cgroup_read("/proc/self/cgroup", "/sys/fs/cgroup");
    limits.memory = lm_min(limits.memory, lm_saturating_mul(sysconf(_SC_PHYS_PAGES), sysconf(_SC_PAGESIZE)));
}

int lm_cpu_count(void) {
    pthread_once(&limits_once, read_limits);
    cpu_set_t mask;
    const long cpus = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)lm_max(1, lm_min(cpus, limits.cpus));
}

bool lm_keep_big_cores(const char *folder, cpu_set_t *cpus) {
    enum { LITTLE_PERCENT = 80 }; /* of the biggest; cores that differ only a little in clock are of one kind */
    int64_t capacity[CPU_SETSIZE] = {0}, least = INT64_MAX, most = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE && least > 0; cpu++)
        if (CPU_ISSET(cpu, cpus)) {
            char name[32];
            snprintf(name, sizeof name, "cpu%d/cpu_capacity", cpu);
            capacity[cpu] = lm_file_number(folder, name, 0);
            least = lm_min(least, capacity[cpu]);
            most = lm_max(most, capacity[cpu]);
        }
    if (least <= 0 || least >= most * LITTLE_PERCENT / 100)
        return false;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (capacity[cpu] * LITTLE_PERCENT / 100 <= least && capacity[cpu] < most * LITTLE_PERCENT / 100)
            CPU_CLR(cpu, cpus);
    return true;
}

bool lm_big_cores(cpu_set_t *cpus) {
    return sched_getaffinity(0, sizeof *cpus, cpus) == 0 && lm_keep_big_cores(LM_CPU_FOLDER, cpus);
}

int lm_count_cores(const char *folder, const cpu_set_t *cpus) {
    if (!lm_file_number(folder, "smt/active", 0))
        return CPU_COUNT(cpus);
    cpu_set_t cores; /* each as the first of its hardware threads */
    CPU_ZERO(&cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, cpus)) {
            char path[PATH_MAX];
            snprintf(path, sizeof path, "%s/cpu%d/topology/thread_siblings_list", folder, cpu);
            const lm_short_text siblings = lm_line_after(path, "");
            const size_t first = *siblings.text ? strtoul(siblings.text, NULL, 10) : (size_t)cpu;
            CPU_SET(first, &cores);
        }
    return CPU_COUNT(&cores);
}

size_t lm_memory_available(void) {
    pthread_once(&limits_once, read_limits);
    struct rlimit space;
    const bool capped = getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur < (rlim_t)limits.memory;
    return capped ? space.rlim_cur : (size_t)limits.memory;
}

lm_short_text lm_line_after(const char *path, const char *key) {
    lm_short_text value = {""};
    char line[sizeof value.text];
    FILE *file = fopen(path, "re");
    while (file && !*value.text && fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) == 0) {
            const char *rest = line + strlen(key) + strspn(line + strlen(key), " \t:");
            memcpy(value.text, rest, strcspn(rest, "\n"));
        }
    }
    if (file)
        fclose(file);
    return value;
}

lm_short_text lm_processor_name(void) {
    lm_short_text name = lm_line_after("/proc/cpuinfo", "model name");
    struct utsname system;
    if (!*name.text)
        name = lm_line_after("/proc/device-tree/model", "");
    if (!*name.text)
        snprintf(name.text, sizeof name.text, "%s", uname(&system) == 0 ? system.machine : "CPU");
    return name;
}

size_t lm_l2_cache_bytes(void) {
    static _Atomic size_t known; /* asking costs CPUID instructions, which a hypervisor makes slow */
    if (!known) {
        const long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
        known = (size_t)(bytes > 0 ? lm_clamp(bytes, 256 << 10, 4 << 20) : 512 << 10);
    }
    return known;
}

#if defined(__x86_64__)
enum { FLUSH_BITS = 0x8040 }; /* MXCSR: flush to zero, denormals are zero */

static unsigned long float_mode(void) {
    return __builtin_ia32_stmxcsr();
}

void lm_restore_denormals(unsigned long mode) {
    __builtin_ia32_ldmxcsr((unsigned)mode);
}
#elif defined(__aarch64__)
enum { FLUSH_BITS = 1 << 24 }; /* FPCR.FZ */

static unsigned long float_mode(void) {
    unsigned long mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

void lm_restore_denormals(unsigned long mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}
#else
enum { FLUSH_BITS = 0 };

static unsigned long float_mode(void) {
    return 0;
}

void lm_restore_denormals(unsigned long mode) {
    (void)mode;
}
#endif

unsigned long lm_flush_denormals(void) {
    const unsigned long mode = float_mode();
    lm_restore_denormals(mode | FLUSH_BITS);
    return mode;
}
