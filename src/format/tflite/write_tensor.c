/* Whatever an edit has left alone is written as the file had it: sparse or packed data, ranges, default extents. */
#include <string.h>

#include "format/tflite/writer.h"

lamina_status lm_tflite_add_buffer(lm_tflite_writer *writer, lm_bytes content, int *index) {
    *index = writer->buffer_count;
    LM_PUSH(writer->scratch, writer->buffers, writer->buffer_count, content);
    return LAMINA_OK;
}

static void write_shape(lm_flat_builder *out, lm_flat_draft table, const lm_tensor *tensor) {
    const size_t rank = (size_t)lm_max(tensor->shape.rank, 0);
    int32_t extents[LAMINA_MAX_RANK], signature[LAMINA_MAX_RANK];
    for (size_t axis = 0; axis < rank; axis++) {
        signature[axis] = (int32_t)lm_min(tensor->shape.dim[axis], INT32_MAX);
        extents[axis] = signature[axis] >= 0 ? signature[axis] : 1;
    }
    lm_flat_add_list(out, table, TENSOR_SHAPE, extents, rank, 4);
    if (rank && !lm_shape_is_known(&tensor->shape))
        lm_flat_add_list(out, table, TENSOR_SHAPE_SIGNATURE, signature, rank, 4);
    lm_flat_set(out, table, TENSOR_HAS_RANK, tensor->shape.rank >= 0);
}

static void copy_shape(lm_flat_builder *out, lm_flat_draft table, lm_flat_table source) {
    lm_flat_copy_list(out, table, source, TENSOR_SHAPE, 4);
    lm_flat_copy_list(out, table, source, TENSOR_SHAPE_SIGNATURE, 4);
    lm_flat_set(out, table, TENSOR_HAS_RANK, lm_flat_byte(source, TENSOR_HAS_RANK));
}

static lamina_status write_quant(lm_tflite_writer *writer, lm_flat_draft tensor, const lm_quant *quant) {
    lm_flat_builder *out = writer->out;
    int64_t *zeros;
    LM_NEW(writer->scratch, zeros, quant->count);
    for (int i = 0; i < quant->count; i++)
        zeros[i] = quant->zero[i];
    const lm_flat_draft table =
        lm_flat_add_table(out, lm_flat_field_slot(out, tensor, TENSOR_QUANTIZATION), QUANT_FIELDS);
    lm_flat_add_list(out, table, QUANT_SCALE, quant->scale, (size_t)quant->count, sizeof *quant->scale);
    lm_flat_add_list(out, table, QUANT_ZERO_POINT, zeros, (size_t)quant->count, sizeof *zeros);
    lm_flat_set(out, table, QUANT_AXIS, quant->count > 1 ? quant->axis : 0);
    return LAMINA_OK;
}

static void copy_quant(lm_flat_builder *out, lm_flat_draft tensor, lm_flat_table source) {
    if (!source.data)
        return;
    const lm_flat_draft table =
        lm_flat_add_table(out, lm_flat_field_slot(out, tensor, TENSOR_QUANTIZATION), QUANT_FIELDS);
    for (int field = QUANT_MIN; field <= QUANT_ZERO_POINT; field++)
        lm_flat_copy_list(out, table, source, field, field == QUANT_ZERO_POINT ? 8 : 4);
    lm_flat_set(out, table, QUANT_AXIS, lm_flat_int(source, QUANT_AXIS, 0));
}

static void copy_level(lm_flat_builder *out, lm_flat_slot slot, lm_flat_table source) {
    const lm_flat_draft level = lm_flat_add_table(out, slot, LEVEL_FIELDS);
    lm_flat_set(out, level, LEVEL_IS_SPARSE, lm_flat_byte(source, LEVEL_IS_SPARSE));
    lm_flat_set(out, level, LEVEL_DENSE_SIZE, lm_flat_int(source, LEVEL_DENSE_SIZE, 0));
    for (int field = LEVEL_SEGMENTS; field <= LEVEL_INDICES; field += 2) {
        const lm_flat_vector list = lm_tflite_sparse_list(source, field);
        if (!list.data)
            continue;
        lm_flat_set(out, level, field - 1, lm_flat_byte(source, field - 1));
        const lm_flat_draft holder = lm_flat_add_table(out, lm_flat_field_slot(out, level, field), 1);
        lm_flat_add_list(out, holder, 0, list.data, (size_t)list.count, list.width);
    }
}

static void copy_sparsity(lm_flat_builder *out, lm_flat_draft tensor, lm_flat_table source) {
    if (!source.data)
        return;
    const lm_flat_vector levels = lm_flat_list(source, SPARSITY_LEVELS, 4);
    const lm_flat_draft table =
        lm_flat_add_table(out, lm_flat_field_slot(out, tensor, TENSOR_SPARSITY), SPARSITY_FIELDS);
    lm_flat_copy_list(out, table, source, SPARSITY_ORDER, 4);
    lm_flat_copy_list(out, table, source, SPARSITY_BLOCK_MAP, 4);
    const lm_flat_slot first = lm_flat_add_list(out, table, SPARSITY_LEVELS, NULL, (size_t)levels.count, 4);
    for (int i = 0; i < levels.count; i++)
        copy_level(out, lm_flat_element_slot(first, i), lm_flat_table_at(levels, i));
}

/* Tensors that shared a buffer still do. */
static lamina_status copy_contents(lm_tflite_writer *writer, lm_flat_draft table, const lm_tflite_tensor *record) {
    lm_flat_set(writer->out, table, TENSOR_TYPE, lm_flat_byte(record->table, TENSOR_TYPE));
    lm_flat_set(writer->out, table, TENSOR_IS_VARIABLE, lm_flat_byte(record->table, TENSOR_IS_VARIABLE));
    copy_sparsity(writer->out, table, lm_flat_child(record->table, TENSOR_SPARSITY));
    if (!record->stored.size)
        return LAMINA_OK;
    int *index = &writer->buffer_of_source[lm_flat_int(record->table, TENSOR_BUFFER, 0)];
    if (!*index)
        LM_TRY(lm_tflite_add_buffer(writer, record->stored, index));
    lm_flat_set(writer->out, table, TENSOR_BUFFER, *index);
    return LAMINA_OK;
}

static lamina_status write_contents(lm_tflite_writer *writer, lm_flat_draft table, const lm_tensor *tensor) {
    LM_REQUIRE(tensor->type != LAMINA_TYPE_UNKNOWN, "its type is not known");
    lm_flat_set(writer->out, table, TENSOR_TYPE, lm_tflite_type_code(tensor->type));
    int index = 0;
    if (tensor->data)
        LM_TRY(lm_tflite_add_buffer(writer, (lm_bytes){tensor->data, lm_tensor_bytes(tensor)}, &index));
    lm_flat_set(writer->out, table, TENSOR_BUFFER, index);
    return LAMINA_OK;
}

lamina_status lm_tflite_write_tensor(lm_tflite_writer *writer, lm_flat_slot slot, const lm_tensor *tensor) {
    lm_flat_builder *out = writer->out;
    const lm_tflite_tensor *record = tensor->record;
    const lm_tensor *old = record ? &record->as_read : NULL;
    const lm_flat_table old_quant = old ? lm_flat_child(record->table, TENSOR_QUANTIZATION) : (lm_flat_table){0};
    if (old && (lm_flat_byte(old_quant, QUANT_DETAILS_TYPE) || lm_flat_int(record->table, TENSOR_EXTERNAL_BUFFER, 0)))
        return lm_unsupported("it is %s, which cannot be written", record->unsupported);

    const lm_flat_draft table = lm_flat_add_table(out, slot, TENSOR_FIELDS);
    lm_flat_add_string(out, table, TENSOR_NAME,
                       old && old->name == tensor->name ? lm_flat_string(record->table, TENSOR_NAME) : tensor->name);
    if (old && lm_shape_equal(&old->shape, &tensor->shape))
        copy_shape(out, table, record->table);
    else
        write_shape(out, table, tensor);
    if (old && lm_tensor_same_encoding(old, tensor))
        copy_quant(out, table, old_quant);
    else if (tensor->quant.count)
        LM_TRY(write_quant(writer, table, &tensor->quant));
    if (old && old->type == tensor->type && old->data == tensor->data)
        return copy_contents(writer, table, record);
    return write_contents(writer, table, tensor);
}
