/* Large buffers, on huge pages where the system has them: those fault in faster and spare the TLB. */
#pragma once

#include <stddef.h>

enum { LM_HUGE_PAGE = 2 << 20 };

/* Aligned to a cache line and not zeroed. NULL when memory runs out. Release with free. */
void *lm_pages_alloc(size_t bytes);

/* The same, for memory that is about to be filled. What fills under 3/4 of a huge page is made resident in one
 * call, which is several times cheaper than a fault for each page. */
void *lm_pages_alloc_filled(size_t bytes);
