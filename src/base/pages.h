/* Large buffers, on huge pages where the system has them: those fault in faster and spare the TLB. */
#pragma once

#include <stddef.h>

enum { LM_HUGE_PAGE = 2 << 20 };

/* Aligned to a cache line and not zeroed. NULL when memory runs out. Release with free. */
void *lm_pages_alloc(size_t bytes);
