/* Strided copies, in the 16-byte vectors that every processor has. Large transpositions go to the kernels. */
#include <string.h>

#include "cpu/nest.h"

#define INLINE static inline __attribute__((always_inline))

typedef uint8_t chunk __attribute__((vector_size(16)));
typedef uint32_t words __attribute__((vector_size(16)));

enum { CHUNK = sizeof(chunk) };

static void copy_rows(lm_plane to, lm_plane from, int64_t rows, int64_t bytes) {
    for (; rows > 0; rows--, to.data += to.row, from.data += from.row)
        lm_copy_run(to.data, from.data, bytes);
}

INLINE void copy_elements(lm_plane to, lm_plane from, int64_t rows, int64_t columns, int64_t size) {
    for (; rows > 0; rows--, to.data += to.row, from.data += from.row) {
        char *out = to.data;
        const char *in = from.data;
#pragma GCC unroll 4
        for (int64_t i = 0; i < columns; i++, out += to.column, in += from.column)
            memcpy(out, in, (size_t)size);
    }
}

INLINE void interleave(chunk a, chunk b, int64_t size, chunk *low, chunk *high) {
    if (size == 1) {
        *low = __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        *high = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    } else {
        *low = (chunk)__builtin_shufflevector((words)a, (words)b, 0, 4, 1, 5);
        *high = (chunk)__builtin_shufflevector((words)a, (words)b, 2, 6, 3, 7);
    }
}

/* Interleaving the first half of the lines with the second, log2(side) times, transposes a square. */
INLINE void transpose_square(lm_plane to, lm_plane from, int64_t size) {
    const int64_t side = CHUNK / size;
    chunk line[CHUNK], next[CHUNK];
#pragma GCC unroll 16
    for (int64_t i = 0; i < side; i++)
        memcpy(&line[i], from.data + i * from.column, CHUNK);
#pragma GCC unroll 4
    for (int64_t round = 1; round < side; round *= 2) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < side / 2; i++)
            interleave(line[i], line[i + side / 2], size, &next[2 * i], &next[2 * i + 1]);
#pragma GCC unroll 16
        for (int64_t i = 0; i < side; i++)
            line[i] = next[i];
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < side; i++)
        memcpy(to.data + i * to.row, &line[i], CHUNK);
}

/* `to` runs along its columns and `from` along its rows. Ragged edges are covered by overlapping squares. */
INLINE void transpose(lm_plane to, lm_plane from, int64_t rows, int64_t columns, int64_t size) {
    const int64_t side = CHUNK / size, block = LM_CACHE_LINE;
    for (int64_t top = 0; top < rows; top += block)
        for (int64_t left = 0; left < columns; left += block)
            for (int64_t i = top; i < lm_min(top + block, rows); i += side)
                for (int64_t j = left; j < lm_min(left + block, columns); j += side) {
                    const int64_t row = lm_min(i, rows - side), column = lm_min(j, columns - side);
                    transpose_square(lm_plane_at(to, row, column), lm_plane_at(from, row, column), size);
                }
}

/* Two rows shuffled into one, as ShuffleNet joins its halves. A ragged end is covered twice. */
INLINE void interleave_two(lm_plane to, lm_plane from, int64_t rows, int64_t size) {
    const int64_t side = CHUNK / size;
    for (int64_t next = 0; next < rows; next += side) {
        const int64_t row = lm_min(next, rows - side);
        chunk line[2], pairs[2];
        memcpy(&line[0], from.data + row * size, CHUNK);
        memcpy(&line[1], from.data + row * size + from.column, CHUNK);
        interleave(line[0], line[1], size, &pairs[0], &pairs[1]);
        memcpy(to.data + 2 * row * size, &pairs[0], CHUNK);
        memcpy(to.data + 2 * row * size + CHUNK, &pairs[1], CHUNK);
    }
}

#define REPEAT(repeat) \
    for (int64_t left = (repeat).count; left > 0; left--, to.data += (repeat).to_step, from.data += (repeat).from_step)

INLINE void copy_sized(lm_plane to, lm_plane from, int64_t rows, int64_t columns, int64_t size, lm_repeat repeat) {
    const bool transposes = (size == 1 || size == 4) && to.column == size && from.row == size;
    if (transposes && rows * size >= CHUNK && columns * size >= CHUNK) {
        REPEAT(repeat) transpose(to, from, rows, columns, size);
    } else if (transposes && columns == 2 && to.row == 2 * size && rows * size >= CHUNK) {
        REPEAT(repeat) interleave_two(to, from, rows, size);
    } else if (columns > 4) {
        REPEAT(repeat) copy_elements(to, from, rows, columns, size);
    } else {
        REPEAT(repeat)
        for (int64_t top = 0, block = 256; top < rows; top += block) /* the long way, a cached block at a time */
            copy_elements(lm_plane_flipped(lm_plane_at(to, top, 0)), lm_plane_flipped(lm_plane_at(from, top, 0)),
                          columns, lm_min(block, rows - top), size);
    }
}

void lm_copy_planes(lm_plane to, lm_plane from, int64_t rows, int64_t columns, int64_t size, lm_repeat repeat) {
    if (to.column == size && from.column == size && columns > 1) {
        size *= columns;
        if (to.row == size && from.row == size) {
            REPEAT(repeat) memcpy(to.data, from.data, (size_t)(rows * size));
            return;
        }
        if (size > 8 || (size & (size - 1))) {
            REPEAT(repeat) copy_rows(to, from, rows, size);
            return;
        }
        columns = 1; /* a short row moves as one element */
    }
    switch (size) {
    case 1: copy_sized(to, from, rows, columns, 1, repeat); break;
    case 2: copy_sized(to, from, rows, columns, 2, repeat); break;
    case 4: copy_sized(to, from, rows, columns, 4, repeat); break;
    default: copy_sized(to, from, rows, columns, 8, repeat); break;
    }
}

void lm_move_plane(const lm_kernels *kernels, lm_plane to, lm_plane from, int64_t rows, int64_t columns, int64_t size) {
    const bool transposes = (size == 1 || size == 4) && to.column == size && from.row == size;
    const lm_rows planes = {from.data, from.column};
    if (transposes && columns == 3 && to.row == 3 * size && rows >= LM_LEAST_INTERLEAVED)
        (size == 1 ? kernels->interleave_bytes : kernels->interleave_floats)(to.data, planes, rows);
    else if (transposes && rows * size >= CHUNK && columns * size >= 4 * (int64_t)kernels->lanes)
        kernels->transpose((lm_rows){to.data, to.row}, planes, rows, columns, size);
    else
        lm_copy_plane(to, from, rows, columns, size);
}
