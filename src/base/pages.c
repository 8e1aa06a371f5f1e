#include "base/pages.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/size.h"

void *lm_pages_alloc(size_t bytes) {
    const size_t alignment = bytes < LM_HUGE_PAGE / 2 ? LM_CACHE_LINE : LM_HUGE_PAGE;
    bytes = lm_round_up_size(bytes ? bytes : 1, alignment);
    void *memory = aligned_alloc(alignment, bytes);
    if (memory && alignment == LM_HUGE_PAGE)
        madvise(memory, bytes, MADV_HUGEPAGE); /* only advice: failing changes nothing */
    return memory;
}

void *lm_pages_alloc_filled(size_t bytes) {
    const size_t huge_bytes = (bytes + LM_HUGE_PAGE / 4) / LM_HUGE_PAGE * LM_HUGE_PAGE;
    const size_t alignment = huge_bytes ? LM_HUGE_PAGE : LM_CACHE_LINE;
    void *memory = aligned_alloc(alignment, lm_round_up_size(bytes, alignment));
    if (!memory || bytes < 8 * (size_t)getpagesize())
        return memory;
    if (huge_bytes)
        madvise(memory, huge_bytes, MADV_HUGEPAGE);
#ifdef MADV_POPULATE_WRITE
    const size_t into_page = (uintptr_t)memory % (size_t)getpagesize();
    if (bytes > huge_bytes)
        madvise((char *)memory + huge_bytes - into_page, bytes - huge_bytes + into_page, MADV_POPULATE_WRITE);
#endif
    return memory;
}
