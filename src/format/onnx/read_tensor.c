/* Constants and declared types. */
#include "format/onnx/read.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "raw data is used as it stands");

enum { LOCATION_EXTERNAL = 1, TYPE_UINT4 = 21, TYPE_INT4 };

static lamina_status set_rank(size_t rank, lamina_shape *shape) {
    *shape = (lamina_shape){.rank = (int)rank};
    return rank > LAMINA_MAX_RANK ? lm_shape_check(shape) : LAMINA_OK;
}

/* The list that holds elements of `type` when they are not raw bytes. Its items may be wider than the type. */
typedef struct element_list {
    void *items;
    size_t count, item_size;
} element_list;

static element_list list_of(const onnx_tensor *message, lamina_type type) {
    switch (type) {
    case LAMINA_FLOAT32: return (element_list){message->float_data, message->n_float_data, sizeof(float)};
    case LAMINA_FLOAT64: return (element_list){message->double_data, message->n_double_data, sizeof(double)};
    case LAMINA_INT64: return (element_list){message->int64_data, message->n_int64_data, sizeof(int64_t)};
    case LAMINA_UINT32:
    case LAMINA_UINT64: return (element_list){message->uint64_data, message->n_uint64_data, sizeof(uint64_t)};
    default: return (element_list){message->int32_data, message->n_int32_data, sizeof(int32_t)};
    }
}

/* Narrows the list where it lies. */
static void list_to_raw(onnx_tensor *message, lamina_type type) {
    const element_list list = list_of(message, type);
    const size_t size = lamina_type_size(type);
    uint8_t *bytes = list.items;
    for (size_t i = 1; size < list.item_size && i < list.count; i++)
        memcpy(bytes + i * size, bytes + i * list.item_size, size);
    message->has_raw_data = true;
    message->raw_data = (ProtobufCBinaryData){list.count * size, bytes};
}

static lamina_status read_shape(const int64_t *dims, size_t rank, lamina_shape *shape) {
    LM_TRY(set_rank(rank, shape));
    for (int axis = 0; axis < shape->rank; axis++)
        shape->dim[axis] = dims[axis];
    return lm_shape_check(shape);
}

lamina_status lm_onnx_read_tensor(onnx_reader *reader, onnx_tensor *message, lm_tensor *tensor) {
    tensor->type = lm_onnx_type(message->data_type);
    LM_TRY(read_shape(message->dims, message->n_dims, &tensor->shape));
    const size_t bytes = tensor->type ? lm_tensor_bytes(tensor) : SIZE_MAX;
    if (message->data_location == LOCATION_EXTERNAL) {
        LM_TRY(lm_onnx_read_external(reader, message, bytes, &message->raw_data));
        message->has_raw_data = true;
        message->has_data_location = false;
        message->data_location = 0;
        message->n_external_data = 0;
    }
    if (!tensor->type)
        return LAMINA_OK;

    if (!message->raw_data.len)
        list_to_raw(message, tensor->type);
    message->n_float_data = message->n_double_data = 0;
    message->n_int32_data = message->n_int64_data = message->n_uint64_data = 0;
    LM_REQUIRE(message->raw_data.len == bytes, "holds %zu bytes, where %s %s needs %zu", message->raw_data.len,
               lamina_type_name(tensor->type), lm_shape_format(&tensor->shape).text, bytes);
    if (!bytes)
        LM_NEW(reader->arena, message->raw_data.data, 0);
    for (size_t i = 0; tensor->type == LAMINA_BOOL && i < bytes; i++)
        message->raw_data.data[i] = message->raw_data.data[i] != 0;
    tensor->data = message->raw_data.data;
    return LAMINA_OK;
}

lamina_status lm_onnx_widen_nibbles(onnx_reader *reader, const onnx_tensor *message, lm_tensor *tensor, bool *widened) {
    *widened = message->data_type == TYPE_UINT4 || message->data_type == TYPE_INT4;
    if (!*widened)
        return LAMINA_OK;
    const size_t count = (size_t)lm_tensor_count(tensor), raw = message->raw_data.len;
    LM_REQUIRE((raw ? raw : message->n_int32_data) == (count + 1) / 2, "does not hold %zu values of 4 bits", count);
    const int sign = message->data_type == TYPE_INT4 ? 8 : 0;
    tensor->type = sign ? LAMINA_INT8 : LAMINA_UINT8;
    LM_TRY(lm_tensor_alloc(tensor, reader->arena));
    for (size_t i = 0; i < count; i++) {
        const uint8_t pair = raw ? message->raw_data.data[i / 2] : (uint8_t)message->int32_data[i / 2];
        ((int8_t *)tensor->data)[i] = (int8_t)(((pair >> 4 * (i % 2) & 15) ^ sign) - sign);
    }
    return LAMINA_OK;
}

/* A row of `indices` is an element's coordinates, or one number: its place. */
static lamina_status place_of(const lm_tensor *indices, int64_t row, const lamina_shape *shape, int64_t *place) {
    const lamina_shape space = indices->shape.rank == 2 ? *shape : LM_SHAPE(lm_shape_count(shape));
    *place = 0;
    for (int axis = 0; axis < space.rank; axis++) {
        const int64_t index = lm_tensor_int(indices, row * space.rank + axis);
        LM_REQUIRE(index >= 0 && index < space.dim[axis], "an index is outside shape %s", lm_shape_format(shape).text);
        *place = *place * space.dim[axis] + index;
    }
    return LAMINA_OK;
}

lamina_status lm_onnx_densify(onnx_reader *reader, const onnx_sparse_tensor *sparse, onnx_tensor **dense) {
    lm_tensor values = {0}, indices = {0}, whole = {0};
    LM_TRY(lm_onnx_read_tensor(reader, sparse->values, &values));
    LM_TRY(lm_onnx_read_tensor(reader, sparse->indices, &indices));
    LM_TRY(read_shape(sparse->dims, sparse->n_dims, &whole.shape));
    if (!(whole.type = values.type))
        return lm_unsupported("is sparse and of type %s", lm_onnx_type_name(sparse->values->data_type));
    const int64_t count = lm_tensor_count(&values);
    LM_REQUIRE(indices.type && lm_tensor_count(&indices) == count * (indices.shape.rank == 2 ? whole.shape.rank : 1),
               "its indices do not match its values");
    const size_t size = lamina_type_size(values.type), bytes = lm_tensor_bytes(&whole);
    reader->densified_bytes += bytes;
    if (reader->densified_bytes >= LM_MAX_MODEL_BYTES)
        return lm_fail(LAMINA_ERROR_LIMIT, "sparse weights expand past the limit of %zu MiB", LM_MAX_MODEL_BYTES >> 20);
    uint8_t *data;
    LM_NEW(reader->arena, data, bytes);
    for (int64_t i = 0, place; i < count; i++) {
        LM_TRY(place_of(&indices, i, &whole.shape, &place));
        memcpy(data + (size_t)place * size, (const char *)values.data + (size_t)i * size, size);
    }
    LM_ALLOCATED(*dense = lm_arena_copy(reader->arena, sparse->values, 1, sizeof **dense));
    (*dense)->dims = sparse->dims;
    (*dense)->n_dims = sparse->n_dims;
    (*dense)->raw_data = (ProtobufCBinaryData){bytes, data};
    return LAMINA_OK;
}

bool lm_onnx_declares_container(const onnx_value *value) {
    const Lm__OnnxType *type = value->type;
    return type && (type->has_sequence_type || type->has_map_type || type->has_optional_type);
}

lamina_status lm_onnx_read_declaration(onnx_reader *reader, const onnx_value *value, lm_tensor *tensor) {
    const Lm__OnnxTensorType *type = value->type ? value->type->tensor_type : NULL;
    if (!type)
        return LAMINA_OK;
    tensor->type = lm_onnx_type(type->elem_type);
    if (!type->shape)
        return LAMINA_OK;
    LM_TRY(set_rank(type->shape->n_dim, &tensor->shape));
    const char **names;
    LM_NEW(reader->arena, names, LAMINA_MAX_RANK);
    lamina_shape smallest = tensor->shape;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        const Lm__OnnxDimension *dim = type->shape->dim[axis];
        const bool fixed = dim->has_dim_value && dim->dim_value >= 0;
        tensor->shape.dim[axis] = fixed ? dim->dim_value : -1;
        smallest.dim[axis] = fixed ? dim->dim_value : 1;
        if (!fixed && *dim->dim_param) {
            names[axis] = dim->dim_param;
            tensor->dim_name = names;
        }
    }
    return lm_shape_check(&smallest);
}
