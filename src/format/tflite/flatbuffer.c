#include "format/tflite/flatbuffer.h"

#include <limits.h>
#include <string.h>

uint64_t lm_load_unsigned(const uint8_t *data, size_t width) {
    uint64_t value = 0;
    if (data)
        memcpy(&value, data, width);
    return value;
}

static int64_t load_signed(const uint8_t *data, size_t width) {
    const size_t spare = 64 - 8 * width;
    return data ? (int64_t)(lm_load_unsigned(data, width) << spare) >> spare : 0;
}

static float load_float(const uint8_t *data) {
    float value = 0;
    if (data)
        memcpy(&value, data, sizeof value);
    return value;
}

/* The `size` bytes that start `offset` past `from`, or NULL. */
static const uint8_t *reach(lm_flat *buffer, const uint8_t *from, int64_t offset, uint64_t size) {
    const uint64_t start = (uint64_t)(from - buffer->bytes.data + offset);
    if (start <= buffer->bytes.size && size <= buffer->bytes.size - start)
        return buffer->bytes.data + start;
    buffer->damaged = true;
    return NULL;
}

/* Follows an offset to a table or a vector, both of which open with four bytes. */
static const uint8_t *follow(lm_flat *buffer, const uint8_t *offset) {
    return offset ? reach(buffer, offset, (int64_t)lm_load_unsigned(offset, 4), 4) : NULL;
}

static lm_flat_table table_behind(lm_flat *buffer, const uint8_t *offset) {
    const uint8_t *data = follow(buffer, offset);
    const uint8_t *vtable = data ? reach(buffer, data, -load_signed(data, 4), 4) : NULL;
    if (vtable) {
        const size_t vtable_size = lm_load_unsigned(vtable, 2), size = lm_load_unsigned(vtable + 2, 2);
        if (reach(buffer, vtable, 0, vtable_size) && reach(buffer, data, 0, size))
            return (lm_flat_table){buffer, data, vtable, size, vtable_size};
    }
    return (lm_flat_table){.buffer = buffer};
}

lm_flat_table lm_flat_root(lm_flat *buffer) {
    return table_behind(buffer, reach(buffer, buffer->bytes.data, 0, 4));
}

/* Where a field starts within its table; 0 when absent. */
static size_t field_offset(lm_flat_table table, int field) {
    const size_t entry = 4 + 2 * (size_t)field;
    return entry + 2 <= table.vtable_size ? lm_load_unsigned(table.vtable + entry, 2) : 0;
}

static const uint8_t *field_data(lm_flat_table table, int field, size_t width) {
    const size_t offset = field_offset(table, field);
    if (offset && offset + width > table.size) {
        table.buffer->damaged = true;
        return NULL;
    }
    return offset ? table.data + offset : NULL;
}

int lm_flat_byte(lm_flat_table table, int field) {
    return (int)lm_load_unsigned(field_data(table, field, 1), 1);
}

int32_t lm_flat_int(lm_flat_table table, int field, int32_t fallback) {
    const uint8_t *data = field_data(table, field, 4);
    return data ? (int32_t)load_signed(data, 4) : fallback;
}

uint64_t lm_flat_long(lm_flat_table table, int field) {
    return lm_load_unsigned(field_data(table, field, 8), 8);
}

float lm_flat_float(lm_flat_table table, int field) {
    return load_float(field_data(table, field, 4));
}

lm_flat_table lm_flat_child(lm_flat_table table, int field) {
    return table_behind(table.buffer, field_data(table, field, 4));
}

lm_flat_vector lm_flat_list(lm_flat_table table, int field, size_t width) {
    const uint8_t *head = follow(table.buffer, field_data(table, field, 4));
    const uint64_t count = lm_load_unsigned(head, 4);
    const uint8_t *data = head ? reach(table.buffer, head, 4, count > INT_MAX ? UINT64_MAX : count * width) : NULL;
    return (lm_flat_vector){table.buffer, data, data ? (int)count : 0, width};
}

const char *lm_flat_string(lm_flat_table table, int field) {
    const lm_flat_vector text = lm_flat_list(table, field, 1);
    if (!text.data)
        return NULL;
    const uint8_t *end = reach(table.buffer, text.data, text.count, 1);
    if (end && !*end)
        return (const char *)text.data;
    table.buffer->damaged = true;
    return NULL;
}

static const uint8_t *element(lm_flat_vector vector, int64_t index) {
    if (index >= 0 && index < vector.count)
        return vector.data + (size_t)index * vector.width;
    vector.buffer->damaged = true;
    return NULL;
}

int64_t lm_flat_int_at(lm_flat_vector vector, int64_t index) {
    return load_signed(element(vector, index), vector.width);
}

uint64_t lm_flat_unsigned_at(lm_flat_vector vector, int64_t index) {
    return lm_load_unsigned(element(vector, index), vector.width);
}

float lm_flat_float_at(lm_flat_vector vector, int64_t index) {
    return load_float(element(vector, index));
}

lm_flat_table lm_flat_table_at(lm_flat_vector vector, int64_t index) {
    return table_behind(vector.buffer, element(vector, index));
}

/* ---- FlexBuffers: offsets point backwards, and a value's type byte holds its kind and a width. ---- */

enum { FLEX_INT = 1, FLEX_UNSIGNED = 2, FLEX_FLOAT = 3, FLEX_MAP = 9, FLEX_BOOL = 26 };

static bool is_width(uint64_t width) {
    return width == 1 || width == 2 || width == 4 || width == 8;
}

static const uint8_t *follow_back(lm_flat *buffer, const uint8_t *offset, size_t width) {
    return offset ? reach(buffer, offset, -(int64_t)(lm_load_unsigned(offset, width) & UINT32_MAX), 1) : NULL;
}

static bool flex_scalar(const uint8_t *data, size_t width, int kind, double *value) {
    if (kind == FLEX_INT)
        *value = (double)load_signed(data, width);
    else if (kind == FLEX_UNSIGNED || kind == FLEX_BOOL)
        *value = (double)lm_load_unsigned(data, width);
    else if (kind == FLEX_FLOAT && width == sizeof(float))
        *value = load_float(data);
    else if (kind == FLEX_FLOAT && width == sizeof(double))
        memcpy(value, data, sizeof *value);
    else
        return false;
    return true;
}

bool lm_flex_number(lm_bytes map, const char *key, double *value) {
    lm_flat buffer = {.bytes = map};
    if (map.size < 3)
        return false;
    const uint8_t *root_type = map.data + map.size - 2;
    const size_t root_width = root_type[1], width = (size_t)1 << (*root_type & 3), key_size = strlen(key) + 1;
    if (*root_type >> 2 != FLEX_MAP || !is_width(root_width))
        return false;
    const uint8_t *values = follow_back(&buffer, reach(&buffer, root_type, -(int64_t)root_width, 0), root_width);
    const uint8_t *head = values ? reach(&buffer, values, -3 * (int64_t)width, 0) : NULL;
    if (!head)
        return false;
    const uint8_t *keys = follow_back(&buffer, head, width);
    const uint64_t key_width = lm_load_unsigned(head + width, width), count = lm_load_unsigned(head + 2 * width, width);
    if (!keys || !is_width(key_width) || count > map.size || !reach(&buffer, keys, 0, count * key_width) ||
        !reach(&buffer, values, 0, count * (width + 1)))
        return false;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *name = follow_back(&buffer, keys + i * key_width, key_width);
        if (name && reach(&buffer, name, 0, key_size) && memcmp(name, key, key_size) == 0)
            return flex_scalar(values + i * width, width, values[count * width + i] >> 2, value);
    }
    return false;
}
