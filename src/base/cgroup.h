/* The limits that Linux control groups, version 1 or 2, put on a process. */
#pragma once

#include <stdint.h>

/* INT64_MAX where there is no limit. */
typedef struct lm_cgroup_limits {
    int64_t cpus; /* the quota, rounded up */
    int64_t memory;
} lm_cgroup_limits;

/* The tightest limits of the groups that the file `membership` lists, and of their ancestors, mounted under `root`. */
lm_cgroup_limits lm_cgroup_read(const char *membership, const char *root);
