/* A bounds-checked reader of FlatBuffers and of FlexBuffers maps. Whatever lies out of bounds reads as absent and marks
 * the buffer as damaged, so a caller checks once after many reads. */
#pragma once

#include "base/file.h"

typedef struct lm_flat {
    lm_bytes bytes;
    bool damaged;
} lm_flat;

/* An absent table has no `data`, and all its fields are absent. */
typedef struct lm_flat_table {
    lm_flat *buffer;
    const uint8_t *data, *vtable;
    size_t size, vtable_size;
} lm_flat_table;

/* An absent vector has no `data` and no elements. */
typedef struct lm_flat_vector {
    lm_flat *buffer;
    const uint8_t *data;
    int count;
    size_t width;
} lm_flat_vector;

/* A little-endian number of up to 8 bytes, at any alignment. */
uint64_t lm_load_unsigned(const uint8_t *data, size_t width);

lm_flat_table lm_flat_root(lm_flat *buffer);

/* Fields by number. One that is absent is 0 unless a fallback is given. */
int lm_flat_byte(lm_flat_table table, int field);
int32_t lm_flat_int(lm_flat_table table, int field, int32_t fallback);
uint64_t lm_flat_long(lm_flat_table table, int field);
float lm_flat_float(lm_flat_table table, int field);
lm_flat_table lm_flat_child(lm_flat_table table, int field);
/* Points into the buffer; NULL when absent. */
const char *lm_flat_string(lm_flat_table table, int field);
/* `width` is the size of an element: 4 for a table. */
lm_flat_vector lm_flat_list(lm_flat_table table, int field, size_t width);

/* An index out of range is damage. */
int64_t lm_flat_int_at(lm_flat_vector vector, int64_t index);
uint64_t lm_flat_unsigned_at(lm_flat_vector vector, int64_t index);
float lm_flat_float_at(lm_flat_vector vector, int64_t index);
lm_flat_table lm_flat_table_at(lm_flat_vector vector, int64_t index);

/* Looks up a number or a boolean in a FlexBuffers map. False when it is absent or the map is damaged. */
bool lm_flex_number(lm_bytes map, const char *key, double *value);
