/* Builds a FlatBuffer front to back. A parent is added first and leaves slots; adding a child links one slot to it.
 * After a failure every call does nothing, and lm_flat_finish reports it. */
#pragma once

#include "format/tflite/flatbuffer.h"

/* All zero is an empty builder. */
typedef struct lm_flat_builder {
    uint8_t *data;
    size_t size, capacity;
    lamina_status status;
} lm_flat_builder;

/* Positions in the buffer. */
typedef struct lm_flat_slot {
    size_t at;
} lm_flat_slot;

typedef struct lm_flat_draft {
    size_t at, vtable;
} lm_flat_draft;

/* Returns the root's slot. */
lm_flat_slot lm_flat_start(lm_flat_builder *builder, const char *identifier);
/* Moves the bytes into `arena` if `status` is LAMINA_OK, and frees the builder. Returns the first failure. */
lamina_status lm_flat_finish(lm_flat_builder *builder, lamina_status status, lm_arena *arena, lm_bytes *content);

void lm_flat_append(lm_flat_builder *builder, const void *data, size_t size);

/* A table whose fields are absent until they are set or given a slot. */
lm_flat_draft lm_flat_add_table(lm_flat_builder *builder, lm_flat_slot slot, int field_count);
/* For an integer field of up to 32 bits. */
void lm_flat_set(lm_flat_builder *builder, lm_flat_draft table, int field, int32_t value);
lm_flat_slot lm_flat_field_slot(lm_flat_builder *builder, lm_flat_draft table, int field);

/* Adds a vector as a field, zeroed if `data` is NULL. Returns the place of its first element. */
lm_flat_slot lm_flat_add_list(lm_flat_builder *builder, lm_flat_draft table, int field, const void *data, size_t count,
                              size_t width);
/* Adds nothing for NULL. */
void lm_flat_add_string(lm_flat_builder *builder, lm_flat_draft table, int field, const char *text);
/* Element `index` of a vector of tables. */
lm_flat_slot lm_flat_element_slot(lm_flat_slot first, int index);

/* Copies a table's own bytes. The caller then adds each field that is a vector or a table again. */
lm_flat_draft lm_flat_copy_table(lm_flat_builder *builder, lm_flat_slot slot, lm_flat_table source);
/* Copies a vector or a string, if `source` has it, to the same field of `table`. */
void lm_flat_copy_list(lm_flat_builder *builder, lm_flat_draft table, lm_flat_table source, int field, size_t width);
