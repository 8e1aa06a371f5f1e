/* The copies that most data movement comes down to. */
#include "graph/op/family.h"

/* Inlined for each small size, so that an element is one move. */
static inline void copy_row(char *to, const char *from, int64_t count, int64_t step, size_t bytes) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * (int64_t)bytes, from + i * step, bytes);
}

void lm_copy_box(lm_tensor *to, const lm_tensor *from, int64_t first, const lamina_shape *extent,
                 const int64_t *stride) {
    if (!lm_shape_count(extent))
        return;
    int rank = extent->rank;
    int64_t run = 1;
    while (rank > 0 && (stride[rank - 1] == run || extent->dim[rank - 1] == 1))
        run *= extent->dim[--rank];
    const int64_t size = (int64_t)lamina_type_size(from->type);
    const int64_t step = rank ? stride[rank - 1] * size : 0;
    int64_t count = rank ? extent->dim[rank - 1] : 1;
    while (rank > 1 && stride[rank - 2] * size == count * step)
        count *= extent->dim[--rank - 1];
    int64_t index[LAMINA_MAX_RANK] = {0};
    char *row = to->data;
    do {
        const char *source = lm_element(from, first + lm_offset(index, stride, rank - 1));
        switch (run * size) {
        case 1: copy_row(row, source, count, step, 1); break;
        case 4: copy_row(row, source, count, step, 4); break;
        case 8: copy_row(row, source, count, step, 8); break;
        default: copy_row(row, source, count, step, (size_t)(run * size));
        }
        row += count * run * size;
    } while (lm_next_index(extent->dim, rank - 1, index));
}

void lm_fill(lm_tensor *to, const void *element) {
    enum { CACHED_ELEMENTS = 2048 };
    const int64_t total = lm_tensor_count(to);
    if (total)
        memcpy(to->data, element, lamina_type_size(to->type));
    for (int64_t filled = 1, count; filled < total; filled += count) {
        count = lm_min(lm_min(filled, CACHED_ELEMENTS), total - filled);
        lm_copy_elements(to, filled, to, 0, count);
    }
}

/* As copy_row, for blocks of `bytes` that are picked by index. */
static inline void pick_row(char *to, const char *from, const int64_t *source, int64_t count, size_t bytes) {
    for (int64_t i = 0; i < count; i++)
        if (source[i] >= 0)
            memcpy(to + i * (int64_t)bytes, from + source[i] * (int64_t)bytes, bytes);
}

/* Where the row at `index` starts in the source, or -1 if it is all fill. */
static int64_t source_row(int64_t *const *source, const int64_t *index, const int64_t *stride, int rank) {
    int64_t offset = 0;
    for (int axis = 0; axis < rank; axis++) {
        const int64_t at = source[axis] ? source[axis][index[axis]] : index[axis];
        if (at < 0)
            return -1;
        offset += at * stride[axis];
    }
    return offset;
}

void lm_copy_indexed(lm_tensor *to, const lm_tensor *from, int64_t *const *source, const void *fill) {
    const int64_t total = lm_tensor_count(to), size = (int64_t)lamina_type_size(to->type);
    int last = to->shape.rank - 1;
    while (last >= 0 && !source[last])
        last--;
    if (last < 0 || !total) {
        lm_copy_elements(to, 0, from, 0, total);
        return;
    }
    if (fill)
        lm_fill(to, fill);
    int64_t stride[LAMINA_MAX_RANK], index[LAMINA_MAX_RANK] = {0};
    lm_shape_strides(&from->shape, stride);
    const int64_t count = to->shape.dim[last], block = stride[last] * size;
    char *row = to->data;
    do {
        const int64_t first = source_row(source, index, stride, last);
        switch (first < 0 ? 0 : block) {
        case 0: break;
        case 1: pick_row(row, lm_element(from, first), source[last], count, 1); break;
        case 4: pick_row(row, lm_element(from, first), source[last], count, 4); break;
        default: pick_row(row, lm_element(from, first), source[last], count, (size_t)block);
        }
        row += count * block;
    } while (lm_next_index(to->shape.dim, last, index));
}
