#include "base/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/size.h"

/* A line of version 2 names no controllers, and has them all. */
static bool controls(const char *controllers, const char *name) {
    const size_t length = strlen(name);
    for (const char *at = strstr(controllers, name); at; at = strstr(at + 1, name))
        if (!at[length] || at[length] == ',')
            return true;
    return !*controllers;
}

static void tighten(lm_cgroup_limits *limits, const char *folder, const char *controllers) {
    const bool is_unified = !*controllers;
    const int64_t quota =
        controls(controllers, "cpu") ? lm_file_number(folder, is_unified ? "cpu.max" : "cpu.cfs_quota_us", 0) : 0;
    const int64_t period =
        quota > 0 ? lm_file_number(folder, is_unified ? "cpu.max" : "cpu.cfs_period_us", is_unified) : 0;
    const int64_t memory = controls(controllers, "memory")
                               ? lm_file_number(folder, is_unified ? "memory.max" : "memory.limit_in_bytes", 0)
                               : 0;
    if (period > 0)
        limits->cpus = lm_min(limits->cpus, lm_ceil_div(quota, period));
    if (memory > 0)
        limits->memory = lm_min(limits->memory, memory);
}

lm_cgroup_limits lm_cgroup_read(const char *membership, const char *root) {
    lm_cgroup_limits limits = {INT64_MAX, INT64_MAX};
    FILE *file = fopen(membership, "re");
    if (!file)
        return limits;
    char line[PATH_MAX / 2], folder[PATH_MAX];
    while (fgets(line, sizeof line, file)) { /* id:controllers:/path, with no controllers in version 2 */
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        char *group = strsep(&rest, "\n");
        if (!group)
            continue;
        for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
            *end = 0;
            snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, group);
            tighten(&limits, folder, controllers);
        }
    }
    fclose(file);
    return limits;
}
