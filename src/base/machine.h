/* What this process may use of the machine. */
#pragma once

#include <stddef.h>

/* CPUs in the affinity mask, lowered to the control group's quota. */
int lm_cpu_count(void);

/* Bytes: the least of physical memory, the control group's limit and the address-space limit. */
size_t lm_memory_available(void);

/* Bytes of one core's second-level cache. */
size_t lm_l2_cache_bytes(void);

/* Makes this thread treat denormal floats as zero, which would otherwise slow it many times. Returns the old mode. */
unsigned long lm_flush_denormals(void);
void lm_restore_denormals(unsigned long mode);
