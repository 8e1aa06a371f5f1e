#include "base/pages.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/size.h"

void *lm_pages_alloc(size_t bytes) {
    const size_t alignment = bytes < LM_HUGE_PAGE / 2 ? LM_CACHE_LINE : LM_HUGE_PAGE;
    bytes = lm_round_up_size(bytes ? bytes : 1, alignment);
    void *memory = aligned_alloc(alignment, bytes);
    if (memory && alignment == LM_HUGE_PAGE)
        madvise(memory, bytes, MADV_HUGEPAGE); /* only advice: failing changes nothing */
    return memory;
}
