/* Three planes to packed pixels: the way into most image models. */
#pragma once

#include "cpu/kernel/template/vector.h"

#define EACH_OF_4(f, part, i) f(part, i), f(part, (i) + 1), f(part, (i) + 2), f(part, (i) + 3)
#define EACH_OF_8(f, part, i) EACH_OF_4(f, part, i), EACH_OF_4(f, part, (i) + 4)
#define EACH_OF_16(f, part) EACH_OF_8(f, part, 0), EACH_OF_8(f, part, 8)
#if LANES == 16
#define EACH_OF_LANES(f, part) EACH_OF_16(f, part)
#elif LANES == 8
#define EACH_OF_LANES(f, part) EACH_OF_8(f, part, 0)
#else
#define EACH_OF_LANES(f, part) EACH_OF_4(f, part, 0)
#endif

/* Element i of an output vector is value (part * COUNT + i) of the packed pixels. */
#define FROM_FIRST_TWO(part, i) (((part)*COUNT + (i)) / 3 + (((part)*COUNT + (i)) % 3 == 1) * COUNT)
#define WITH_THIRD(part, i) (((part)*COUNT + (i)) % 3 == 2 ? COUNT + ((part)*COUNT + (i)) / 3 : (i))
#define PACKED(each, part) \
    __builtin_shufflevector(__builtin_shufflevector(a, b, each(FROM_FIRST_TWO, part)), c, each(WITH_THIRD, part))

/* A ragged end is covered twice. */
#define INTERLEAVE(name, element, count, each) \
    static void name(char *to, lm_rows planes, int64_t pixels) { \
        enum { COUNT = (count) }; \
        for (int64_t next = 0; next < pixels; next += COUNT) { \
            const int64_t at = lm_min(next, pixels - COUNT) * (int64_t)sizeof(element); \
            element __attribute__((vector_size(COUNT * sizeof(element)))) a, b, c, packed; \
            memcpy(&a, planes.data + at, sizeof a); \
            memcpy(&b, planes.data + planes.stride + at, sizeof b); \
            memcpy(&c, planes.data + 2 * planes.stride + at, sizeof c); \
            packed = PACKED(each, 0); \
            memcpy(to + 3 * at, &packed, sizeof packed); \
            packed = PACKED(each, 1); \
            memcpy(to + 3 * at + sizeof packed, &packed, sizeof packed); \
            packed = PACKED(each, 2); \
            memcpy(to + 3 * at + 2 * sizeof packed, &packed, sizeof packed); \
        } \
    }

INTERLEAVE(interleave_floats, float, LANES, EACH_OF_LANES)
INTERLEAVE(interleave_bytes, uint8_t, 16, EACH_OF_16)
