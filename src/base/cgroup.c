#include "base/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/size.h"

static void tighten(lm_cgroup_limits *limits, const char *folder) {
    const int64_t quota = lm_max(lm_file_number(folder, "cpu.max", 0), lm_file_number(folder, "cpu.cfs_quota_us", 0));
    const int64_t period = lm_max(lm_file_number(folder, "cpu.max", 1), lm_file_number(folder, "cpu.cfs_period_us", 0));
    const int64_t memory =
        lm_max(lm_file_number(folder, "memory.max", 0), lm_file_number(folder, "memory.limit_in_bytes", 0));
    if (quota > 0 && period > 0)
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
        if (!group || (*controllers && !strstr(controllers, "cpu") && !strstr(controllers, "memory")))
            continue;
        for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
            *end = 0;
            snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, group);
            tighten(&limits, folder);
        }
    }
    fclose(file);
    return limits;
}
