/* Constants and declared types. */
#include "format/onnx/read.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "raw data is used as it stands");

enum { LOCATION_EXTERNAL = 1 };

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

lamina_status lm_onnx_read_tensor(onnx_reader *reader, onnx_tensor *message, lm_tensor *tensor) {
    tensor->type = lm_onnx_type(message->data_type);
    LM_TRY(set_rank(message->n_dims, &tensor->shape));
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        tensor->shape.dim[axis] = message->dims[axis];
    LM_TRY(lm_shape_check(&tensor->shape));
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
