/* Each 16 bytes of a vector transpose a square of their own, so that only the loads cross between them. */
#pragma once

#include "cpu/kernel/template/interleave.h"

enum { SQUARE_BYTES = 16 };

/* Within each 16 bytes, the elements of the low (0) or high (1) halves of two vectors take turns. */
#define ZIPPED(half, i, side, count) \
    ((i) / (side) * (side) + (half) * (side) / 2 + (i) % (side) / 2 + (i) % 2 * (count))
#define ZIPPED_WORD(half, i) ZIPPED(half, i, 4, LANES)
#define ZIPPED_BYTE(half, i) ZIPPED(half, i, 16, VECTOR)
#define FOUR_BYTES(half, lane) \
    ZIPPED_BYTE(half, 4 * (lane)), ZIPPED_BYTE(half, 4 * (lane) + 1), ZIPPED_BYTE(half, 4 * (lane) + 2), \
        ZIPPED_BYTE(half, 4 * (lane) + 3)
#define ZIP(size, a, b, half) \
    ((size) == 4 ? __builtin_shufflevector(a, b, EACH_OF_LANES(ZIPPED_WORD, half)) \
                 : (vfloat)__builtin_shufflevector((vbyte)(a), (vbyte)(b), EACH_OF_LANES(FOUR_BYTES, half)))

/* Zipping the first half of the lines with the second, log2(side) times, transposes a square. */
INLINE void transpose_squares(int64_t size, lm_rows to, lm_rows from) {
    const int64_t side = SQUARE_BYTES / size, rounds = size == 4 ? 2 : 4;
    vfloat line[SQUARE_BYTES], next[SQUARE_BYTES];
    LM_UNROLL
    for (int64_t i = 0; i < side; i++)
        line[i] = v_load_pieces(from.data + i * from.stride, side * from.stride);
    LM_UNROLL
    for (int64_t round = 0; round < rounds; round++) {
        LM_UNROLL
        for (int64_t i = 0; i < side / 2; i++) {
            next[2 * i] = ZIP(size, line[i], line[i + side / 2], 0);
            next[2 * i + 1] = ZIP(size, line[i], line[i + side / 2], 1);
        }
        LM_UNROLL
        for (int64_t i = 0; i < side; i++)
            line[i] = next[i];
    }
    LM_UNROLL
    for (int64_t i = 0; i < side; i++)
        v_store(to.data + i * to.stride, line[i]);
}

/* A band of rows uses whole cache lines of the source. Ragged edges are covered twice. */
INLINE void transpose_sized(int64_t size, lm_rows to, lm_rows from, int64_t rows, int64_t columns) {
    const int64_t height = SQUARE_BYTES / size, width = VECTOR / size, band = LM_CACHE_LINE;
    for (int64_t top = 0; top < rows; top += band)
        for (int64_t left = 0; left < columns; left += width)
            for (int64_t next = top, end = lm_min(top + band, rows); next < end; next += height) {
                const int64_t row = lm_min(next, rows - height), column = lm_min(left, columns - width);
                transpose_squares(size, (lm_rows){to.data + row * to.stride + column * size, to.stride},
                                  (lm_rows){from.data + column * from.stride + row * size, from.stride});
            }
}

static void transpose(lm_rows to, lm_rows from, int64_t rows, int64_t columns, int64_t size) {
    if (size == 1)
        transpose_sized(1, to, from, rows, columns);
    else
        transpose_sized(4, to, from, rows, columns);
}

#undef ZIP
#undef FOUR_BYTES
#undef ZIPPED_BYTE
#undef ZIPPED_WORD
#undef ZIPPED
