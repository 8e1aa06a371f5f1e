#include "format/tflite/flat_builder.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"

/* Every field of a new table gets four bytes; a narrower number is their first. Weights are aligned for SIMD loads. */
enum { CELL = 4, VTABLE_HEAD = 4, TABLE_ALIGNMENT = 8, WEIGHT_ALIGNMENT = 16 };

/* Adds `size` zero bytes at the first position that is `phase` past a multiple of `alignment`. */
static size_t extend(lm_flat_builder *builder, size_t size, size_t alignment, size_t phase) {
    const size_t at = builder->size + (alignment + phase - builder->size % alignment) % alignment;
    if (builder->status == LAMINA_OK && at + size > INT32_MAX)
        builder->status = lm_fail(LAMINA_ERROR_LIMIT, "the model is larger than the limit of 2 GiB");
    if (builder->status == LAMINA_OK && at + size >= builder->capacity) {
        const size_t capacity = (at + size) * 3 / 2 + 1;
        uint8_t *grown = realloc(builder->data, capacity);
        if (grown)
            *builder = (lm_flat_builder){grown, builder->size, capacity, LAMINA_OK};
        else
            builder->status = lm_out_of_memory();
    }
    if (builder->status != LAMINA_OK)
        return 0;
    memset(builder->data + builder->size, 0, at + size - builder->size);
    builder->size = at + size;
    return at;
}

static void put(lm_flat_builder *builder, size_t at, const void *data, size_t size) {
    if (builder->status == LAMINA_OK && data)
        memcpy(builder->data + at, data, size);
}

static void put_number(lm_flat_builder *builder, size_t at, uint64_t value, size_t width) {
    put(builder, at, &value, width);
}

void lm_flat_append(lm_flat_builder *builder, const void *data, size_t size) {
    put(builder, extend(builder, size, 1, 0), data, size);
}

lm_flat_slot lm_flat_start(lm_flat_builder *builder, const char *identifier) {
    const lm_flat_slot root = {extend(builder, CELL, 1, 0)};
    lm_flat_append(builder, identifier, CELL);
    return root;
}

lamina_status lm_flat_finish(lm_flat_builder *builder, lamina_status status, lm_arena *arena, lm_bytes *content) {
    status = status == LAMINA_OK ? builder->status : status;
    if (status == LAMINA_OK) {
        *content = (lm_bytes){lm_arena_copy(arena, builder->data, builder->size, 1), builder->size};
        status = content->data ? status : lm_out_of_memory();
    }
    free(builder->data);
    *builder = (lm_flat_builder){0};
    return status;
}

static lm_flat_draft place_table(lm_flat_builder *builder, lm_flat_slot slot, size_t vtable_size, size_t size,
                                 size_t phase) {
    lm_flat_draft table;
    table.vtable = extend(builder, (size_t)lm_max((int64_t)vtable_size, VTABLE_HEAD), 2, 0);
    table.at = extend(builder, (size_t)lm_max((int64_t)size, CELL), TABLE_ALIGNMENT, phase);
    put_number(builder, table.vtable, vtable_size, 2);
    put_number(builder, table.vtable + 2, size, 2);
    put_number(builder, table.at, table.at - table.vtable, CELL);
    put_number(builder, slot.at, table.at - slot.at, CELL);
    return table;
}

lm_flat_draft lm_flat_add_table(lm_flat_builder *builder, lm_flat_slot slot, int field_count) {
    return place_table(builder, slot, VTABLE_HEAD + 2 * (size_t)field_count, CELL * (size_t)(field_count + 1), 0);
}

lm_flat_draft lm_flat_copy_table(lm_flat_builder *builder, lm_flat_slot slot, lm_flat_table source) {
    const size_t phase = (size_t)(source.data - source.buffer->bytes.data) % TABLE_ALIGNMENT;
    const lm_flat_draft table = place_table(builder, slot, source.vtable_size, source.size, phase);
    put(builder, table.vtable, source.vtable, source.vtable_size);
    if (source.size > CELL)
        put(builder, table.at + CELL, source.data + CELL, source.size - CELL);
    return table;
}

lm_flat_slot lm_flat_field_slot(lm_flat_builder *builder, lm_flat_draft table, int field) {
    const size_t entry = table.vtable + VTABLE_HEAD + 2 * (size_t)field;
    size_t offset = builder->status == LAMINA_OK ? lm_load_unsigned(builder->data + entry, 2) : 0;
    if (!offset) {
        offset = CELL * (size_t)(field + 1);
        put_number(builder, entry, offset, 2);
    }
    return (lm_flat_slot){table.at + offset};
}

void lm_flat_set(lm_flat_builder *builder, lm_flat_draft table, int field, int32_t value) {
    put(builder, lm_flat_field_slot(builder, table, field).at, &value, CELL);
}

lm_flat_slot lm_flat_add_list(lm_flat_builder *builder, lm_flat_draft table, int field, const void *data, size_t count,
                              size_t width) {
    const lm_flat_slot slot = lm_flat_field_slot(builder, table, field);
    const size_t alignment = width == CELL ? CELL : WEIGHT_ALIGNMENT, terminator = width == 1;
    const size_t at = extend(builder, CELL + count * width + terminator, alignment, alignment - CELL);
    put_number(builder, slot.at, at - slot.at, CELL);
    put_number(builder, at, count, CELL);
    put(builder, at + CELL, data, count * width);
    return (lm_flat_slot){at + CELL};
}

void lm_flat_add_string(lm_flat_builder *builder, lm_flat_draft table, int field, const char *text) {
    if (text)
        lm_flat_add_list(builder, table, field, text, strlen(text), 1);
}

lm_flat_slot lm_flat_element_slot(lm_flat_slot first, int index) {
    return (lm_flat_slot){first.at + CELL * (size_t)index};
}

void lm_flat_copy_list(lm_flat_builder *builder, lm_flat_draft table, lm_flat_table source, int field, size_t width) {
    const lm_flat_vector list = lm_flat_list(source, field, width);
    if (list.data)
        lm_flat_add_list(builder, table, field, list.data, (size_t)list.count, width);
}
