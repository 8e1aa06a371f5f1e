/* A tensor's type, shape, quantisation and data. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "format/tflite/reader.h"

/* Stands in for the zero scale that converters give a filter of all zeros. */
#define NEGLIGIBLE_SCALE 0x1p-80f

/* By code. 4-bit weights are widened. */
static const struct {
    const char *name;
    lamina_type type;
} types[] = {
    {"float32", LAMINA_FLOAT32}, {"float16", LAMINA_FLOAT16}, {"int32", LAMINA_INT32},     {"uint8", LAMINA_UINT8},
    {"int64", LAMINA_INT64},     {.name = "string"},          {"bool", LAMINA_BOOL},       {"int16", LAMINA_INT16},
    {.name = "complex64"},       {"int8", LAMINA_INT8},       {"float64", LAMINA_FLOAT64}, {.name = "complex128"},
    {"uint64", LAMINA_UINT64},   {.name = "resource"},        {.name = "variant"},         {"uint32", LAMINA_UINT32},
    {"uint16", LAMINA_UINT16},   {"int4", LAMINA_INT8},       {.name = "bfloat16"},        {.name = "int2"},
    {.name = "uint4"},
};

lamina_type lm_tflite_type(int code) {
    return code < LM_COUNT(types) ? types[code].type : LAMINA_TYPE_UNKNOWN;
}

int lm_tflite_type_code(lamina_type type) {
    int code = 0;
    while (code < LM_COUNT(types) && types[code].type != type)
        code++;
    return code;
}

static lamina_status read_shape(lm_flat_vector extents, lamina_shape *shape) {
    if (extents.count > LAMINA_MAX_RANK)
        return lm_fail(LAMINA_ERROR_LIMIT, "rank %d is past the limit of %d", extents.count, LAMINA_MAX_RANK);
    *shape = (lamina_shape){.rank = extents.count};
    for (int axis = 0; axis < extents.count; axis++)
        shape->dim[axis] = lm_max(lm_flat_int_at(extents, axis), -1);
    return LAMINA_OK;
}

/* A computed tensor's shape holds the extents that LiteRT starts from, and its signature says which are free. */
static lamina_status free_dimensions(lm_arena *arena, lm_flat_table table, lm_tensor *tensor) {
    lamina_shape signature;
    LM_TRY(read_shape(lm_flat_list(table, TENSOR_SHAPE_SIGNATURE, 4), &signature));
    if (signature.rank != tensor->shape.rank || lm_shape_is_known(&signature))
        return LAMINA_OK;
    int64_t *defaults;
    LM_NEW(arena, defaults, signature.rank);
    for (int axis = 0; axis < signature.rank; axis++) {
        defaults[axis] = lm_max(tensor->shape.dim[axis], 1);
        if (signature.dim[axis] < 0)
            tensor->shape.dim[axis] = -1;
    }
    tensor->default_dim = defaults;
    return LAMINA_OK;
}

static lamina_status read_quant_axis(lm_flat_table table, const lamina_shape *shape, lm_quant *quant) {
    if (quant->count == 1)
        return LAMINA_OK;
    quant->axis = shape->rank == 1 ? 0 : lm_flat_int(table, QUANT_AXIS, 0);
    LM_REQUIRE(quant->axis >= 0 && quant->axis < shape->rank && shape->dim[quant->axis] == quant->count,
               "%d scales do not fit axis %d of shape %s", quant->count, quant->axis, lm_shape_format(shape).text);
    return LAMINA_OK;
}

lamina_status lm_tflite_read_quant(lm_tflite_reader *reader, lm_tensor *tensor) {
    const lm_flat_table table = lm_flat_child(((const lm_tflite_tensor *)tensor->record)->table, TENSOR_QUANTIZATION);
    const lm_flat_vector scales = lm_flat_list(table, QUANT_SCALE, 4), zeros = lm_flat_list(table, QUANT_ZERO_POINT, 8);
    const bool is_integer = tensor->type && tensor->type != LAMINA_BOOL && !lm_type_is_float(tensor->type);
    if (!is_integer || !scales.count || (scales.count == 1 && lm_flat_float_at(scales, 0) == 0))
        return LAMINA_OK;
    lm_quant quant = {.count = scales.count};
    LM_TRY(read_quant_axis(table, &tensor->shape, &quant));
    LM_REQUIRE(zeros.count <= 1 || zeros.count == scales.count, "%d scales have %d zero points", scales.count,
               zeros.count);
    float *scale;
    int32_t *zero;
    LM_TRY(lm_tflite_charge(reader, (size_t)quant.count * (sizeof *scale + sizeof *zero)));
    LM_ALLOCATED(scale = lm_arena_copy(reader->arena, scales.data, (size_t)quant.count, sizeof *scale));
    LM_NEW(reader->arena, zero, quant.count);
    const int64_t least = lm_type_min(tensor->type), most = lm_type_max(tensor->type);
    for (int i = 0; i < quant.count; i++) {
        int64_t point = 0;
        if (zeros.count)
            memcpy(&point, zeros.data + (zeros.count > 1 ? i : 0) * sizeof point, sizeof point);
        LM_REQUIRE(isfinite(scale[i]) && scale[i] >= 0, "scale %g is not a positive number", scale[i]);
        LM_REQUIRE(point >= least && point <= most && point == (int32_t)point,
                   "zero point %" PRId64 " is outside the range of %s", point, lamina_type_name(tensor->type));
        scale[i] = scale[i] > 0 ? scale[i] : NEGLIGIBLE_SCALE;
        zero[i] = (int32_t)point;
    }
    quant.scale = scale;
    quant.zero = zero;
    tensor->quant = quant;
    return LAMINA_OK;
}

static void widen_nibbles(const uint8_t *packed, int64_t count, int8_t *values) {
    for (int64_t i = 0; i < count; i++)
        values[i] = (int8_t)(((packed[i / 2] >> (i % 2 * 4) & 15) ^ 8) - 8);
}

/* A variable, such as an LSTM's state, has no buffer and starts as zeros. */
static lamina_status read_data(lm_tflite_reader *reader, lm_tensor *tensor, lm_flat_table table, lm_bytes stored) {
    LM_TRY(lm_shape_check(&tensor->shape));
    const lm_flat_table sparsity = lm_flat_child(table, TENSOR_SPARSITY);
    const bool packed = lm_flat_byte(table, TENSOR_TYPE) == TYPE_INT4;
    const size_t bytes = lm_tensor_bytes(tensor), needed = packed ? (bytes + 1) / 2 : bytes;
    if (!stored.size && bytes && !sparsity.data && !lm_flat_byte(table, TENSOR_IS_VARIABLE))
        return LAMINA_OK;
    LM_REQUIRE(sparsity.data || !stored.size || stored.size >= needed,
               "shape %s needs %zu bytes, and its buffer has %zu", lm_shape_format(&tensor->shape).text, needed,
               stored.size);
    if (stored.size && !sparsity.data && !packed && (uintptr_t)stored.data % lamina_type_size(tensor->type) == 0) {
        tensor->data = (void *)stored.data;
        return LAMINA_OK;
    }
    LM_TRY(lm_tflite_charge(reader, bytes));
    LM_ALLOCATED(tensor->data = lm_arena_alloc(reader->arena, bytes, 1));
    if (sparsity.data)
        return lm_tflite_densify(reader, sparsity, stored, tensor);
    if (stored.size && packed)
        widen_nibbles(stored.data, lm_tensor_count(tensor), tensor->data);
    else if (stored.size)
        memcpy(tensor->data, stored.data, bytes);
    return LAMINA_OK;
}

/* What the tensor is, if Lamina cannot hold it; otherwise NULL. */
static const char *unsupported_feature(lm_flat_table table, bool computed) {
    const int code = lm_flat_byte(table, TENSOR_TYPE);
    if (!lm_tflite_type(code))
        return code < LM_COUNT(types) ? types[code].name : "of an unknown type";
    if (code == TYPE_INT4 && (computed || lm_flat_child(table, TENSOR_SPARSITY).data))
        return "int4, and not a dense constant";
    if (lm_flat_byte(lm_flat_child(table, TENSOR_QUANTIZATION), QUANT_DETAILS_TYPE))
        return "quantised in blocks or by a custom scheme";
    return lm_flat_int(table, TENSOR_EXTERNAL_BUFFER, 0) ? "stored in another file" : NULL;
}

static lamina_status fill_tensor(lm_tflite_reader *reader, lm_tensor *tensor, lm_tflite_tensor *record, bool computed) {
    const lm_flat_table table = record->table;
    LM_TRY(read_shape(lm_flat_list(table, TENSOR_SHAPE, 4), &tensor->shape));
    if (!computed)
        LM_TRY(lm_tflite_buffer(reader, lm_flat_int(table, TENSOR_BUFFER, 0), &record->stored));
    record->unsupported = unsupported_feature(table, computed);
    if (record->unsupported) {
        tensor->type = LAMINA_TYPE_UNKNOWN;
        return LAMINA_OK;
    }
    if (lamina_type_size(tensor->type) < 4)
        LM_TRY(lm_tflite_read_quant(reader, tensor));
    if (computed)
        return free_dimensions(reader->arena, table, tensor);
    return lm_shape_is_known(&tensor->shape) ? read_data(reader, tensor, table, record->stored) : LAMINA_OK;
}

lamina_status lm_tflite_read_tensor(lm_tflite_reader *reader, lm_graph *graph, lm_flat_table table, bool computed) {
    const char *name = lm_flat_string(table, TENSOR_NAME);
    lm_tflite_tensor *record;
    lm_tensor *tensor;
    LM_TRY(lm_tflite_charge(reader, 2 * (size_t)lm_flat_list(table, TENSOR_NAME, 1).count));
    LM_NEW(reader->arena, record, 1);
    record->table = table;
    LM_TRY(lm_graph_add_tensor(graph, name ? name : "", lm_tflite_type(lm_flat_byte(table, TENSOR_TYPE)),
                               LM_UNKNOWN_SHAPE, &tensor));
    tensor->record = record;
    LM_TRY_IN(fill_tensor(reader, tensor, record, computed), "tensor %d '%s'", tensor->id, tensor->name);
    return LAMINA_OK;
}
