#pragma once

#include "cpu/kernel/template/vector.h"

/* Looks up rows of bytes with `look_up`, a function of a table that is held in registers and a vector of bytes. A
 * ragged end is covered twice, and is read before the row's results can overwrite it. */
#define LOOK_UP_ROWS(look_up, held, to, from, rows, columns) \
    for (; (rows) > 0; (rows)--, (to).data += (to).stride, (from).data += (from).stride) { \
        if ((columns) < VECTOR) { \
            v_store_part((to).data, look_up(held, v_load_part((from).data, columns)), columns); \
            continue; \
        } \
        const vfloat last = v_load((from).data + (columns)-VECTOR); \
        for (int64_t at = 0; at < (columns)-VECTOR; at += VECTOR) \
            v_store((to).data + at, look_up(held, v_load((from).data + at))); \
        v_store((to).data + (columns)-VECTOR, look_up(held, last)); \
    }
