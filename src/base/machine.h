/* What this process may use of the machine. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>

/* CPUs in the affinity mask, lowered to the control group's quota. */
int lm_cpu_count(void);

#define LM_CPU_FOLDER "/sys/devices/system/cpu"

/* The cores that `cpus` are hardware threads of, as `folder` describes them. */
int lm_count_cores(const char *folder, const cpu_set_t *cpus);

/* Whether the affinity mask holds both little cores and bigger ones, which are then in `cpus`. */
bool lm_big_cores(cpu_set_t *cpus);
/* The same for the cores in `cpus`, as `folder` rates them. */
bool lm_keep_big_cores(const char *folder, cpu_set_t *cpus);

/* Bytes: the least of physical memory, the control group's limit and the address-space limit. */
size_t lm_memory_available(void);

typedef struct lm_short_text {
    char text[128];
} lm_short_text;

/* The rest of the first line of a system file that starts with `key`; empty if there is none. */
lm_short_text lm_line_after(const char *path, const char *key);

lm_short_text lm_processor_name(void);

/* Bytes of one core's second-level cache. */
size_t lm_l2_cache_bytes(void);

/* Makes this thread treat denormal floats as zero, which would otherwise slow it many times. Returns the old mode. */
unsigned long lm_flush_denormals(void);
void lm_restore_denormals(unsigned long mode);
