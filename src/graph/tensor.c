#include "graph/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "graph/rounding.h"

static const struct {
    const char *name;
    size_t size;
    int64_t min, max;
} types[LAMINA_TYPE_COUNT] = {
    [LAMINA_TYPE_UNKNOWN] = {"unknown", 0, 0, 0},
    [LAMINA_FLOAT32] = {"float32", 4, 0, 0},
    [LAMINA_FLOAT16] = {"float16", 2, 0, 0},
    [LAMINA_FLOAT64] = {"float64", 8, 0, 0},
    [LAMINA_INT8] = {"int8", 1, INT8_MIN, INT8_MAX},
    [LAMINA_UINT8] = {"uint8", 1, 0, UINT8_MAX},
    [LAMINA_INT16] = {"int16", 2, INT16_MIN, INT16_MAX},
    [LAMINA_UINT16] = {"uint16", 2, 0, UINT16_MAX},
    [LAMINA_INT32] = {"int32", 4, INT32_MIN, INT32_MAX},
    [LAMINA_UINT32] = {"uint32", 4, 0, UINT32_MAX},
    [LAMINA_INT64] = {"int64", 8, INT64_MIN, INT64_MAX},
    [LAMINA_UINT64] = {"uint64", 8, 0, INT64_MAX},
    [LAMINA_BOOL] = {"bool", 1, 0, 1},
};

static lamina_type known_type(lamina_type type) {
    return (unsigned)type < LAMINA_TYPE_COUNT ? type : LAMINA_TYPE_UNKNOWN;
}

const char *lamina_type_name(lamina_type type) {
    return types[known_type(type)].name;
}

size_t lamina_type_size(lamina_type type) {
    return types[known_type(type)].size;
}

bool lm_type_is_float(lamina_type type) {
    return type == LAMINA_FLOAT32 || type == LAMINA_FLOAT16 || type == LAMINA_FLOAT64;
}

int64_t lm_type_min(lamina_type type) {
    return types[type].min;
}

int64_t lm_type_max(lamina_type type) {
    return types[type].max;
}

bool lm_shape_is_known(const lamina_shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dim[axis] < 0)
            return false;
    return shape->rank >= 0;
}

bool lm_shape_equal(const lamina_shape *a, const lamina_shape *b) {
    return a->rank == b->rank && memcmp(a->dim, b->dim, (size_t)lm_max(a->rank, 0) * sizeof *a->dim) == 0;
}

lamina_status lm_shape_check(const lamina_shape *shape) {
    if (shape->rank > LAMINA_MAX_RANK)
        return lm_fail(LAMINA_ERROR_LIMIT, "rank %d is past the limit of %d", shape->rank, LAMINA_MAX_RANK);
    LM_REQUIRE(lm_shape_is_known(shape), "shape %s has an unknown or negative extent", lm_shape_format(shape).text);
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count = lm_saturating_mul(count, lm_max(shape->dim[axis], 1));
    if (count > (int64_t)(LM_MAX_BYTES / sizeof(double)))
        return lm_fail(LAMINA_ERROR_LIMIT, "shape %s is larger than the memory available", lm_shape_format(shape).text);
    return LAMINA_OK;
}

int64_t lm_shape_product(const lamina_shape *shape, int first, int end) {
    int64_t product = 1;
    for (int axis = first; axis < end; axis++)
        product *= shape->dim[axis];
    return product;
}

int64_t lm_shape_count(const lamina_shape *shape) {
    return lm_shape_product(shape, 0, shape->rank);
}

void lm_shape_strides(const lamina_shape *shape, int64_t stride[LAMINA_MAX_RANK]) {
    for (int axis = 0; axis < shape->rank; axis++)
        stride[axis] = lm_shape_product(shape, axis + 1, shape->rank);
}

lm_shape_text lm_shape_format(const lamina_shape *shape) {
    lm_shape_text result;
    snprintf(result.text, sizeof result.text, "%s", shape->rank < 0 ? "?" : shape->rank == 0 ? "scalar" : "");
    for (int axis = 0; axis < shape->rank && axis < LAMINA_MAX_RANK; axis++) {
        const size_t used = strlen(result.text);
        const char *separator = axis ? "x" : "";
        if (shape->dim[axis] < 0)
            snprintf(result.text + used, sizeof result.text - used, "%s?", separator);
        else
            snprintf(result.text + used, sizeof result.text - used, "%s%" PRId64, separator, shape->dim[axis]);
    }
    return result;
}

int64_t lm_tensor_count(const lm_tensor *tensor) {
    return lm_shape_count(&tensor->shape);
}

size_t lm_tensor_bytes(const lm_tensor *tensor) {
    return (size_t)lm_tensor_count(tensor) * lamina_type_size(tensor->type);
}

lamina_status lm_tensor_alloc(lm_tensor *tensor, lm_arena *arena) {
    LM_TRY(lm_shape_check(&tensor->shape));
    LM_ALLOCATED(tensor->data = lm_arena_alloc_raw(arena, lm_tensor_bytes(tensor), 1));
    return LAMINA_OK;
}

double lm_tensor_number(const lm_tensor *tensor, int64_t index) {
    switch (tensor->type) {
    case LAMINA_FLOAT32: return ((const float *)tensor->data)[index];
    case LAMINA_FLOAT16: return lm_half_to_float(((const uint16_t *)tensor->data)[index]);
    case LAMINA_FLOAT64: return ((const double *)tensor->data)[index];
    case LAMINA_UINT64: return (double)((const uint64_t *)tensor->data)[index];
    default: return (double)lm_tensor_int(tensor, index);
    }
}

static int64_t saturate(double value) {
    return value >= 0x1p63 ? INT64_MAX : value > -0x1p63 ? (int64_t)value : INT64_MIN;
}

int64_t lm_tensor_int(const lm_tensor *tensor, int64_t index) {
    switch (tensor->type) {
    case LAMINA_INT8: return ((const int8_t *)tensor->data)[index];
    case LAMINA_UINT8: return ((const uint8_t *)tensor->data)[index];
    case LAMINA_BOOL: return ((const uint8_t *)tensor->data)[index] != 0;
    case LAMINA_INT16: return ((const int16_t *)tensor->data)[index];
    case LAMINA_UINT16: return ((const uint16_t *)tensor->data)[index];
    case LAMINA_INT32: return ((const int32_t *)tensor->data)[index];
    case LAMINA_UINT32: return ((const uint32_t *)tensor->data)[index];
    case LAMINA_INT64:
    case LAMINA_UINT64: return ((const int64_t *)tensor->data)[index];
    default: return lm_type_is_float(tensor->type) ? saturate(lm_tensor_number(tensor, index)) : 0;
    }
}

/* How many consecutive elements share one scale. */
static int64_t quant_run(const lm_tensor *tensor) {
    return lm_shape_product(&tensor->shape, tensor->quant.count > 1 ? tensor->quant.axis + 1 : 0, tensor->shape.rank);
}

float lm_tensor_real(const lm_tensor *tensor, int64_t index) {
    const lm_quant *quant = &tensor->quant;
    if (!quant->count)
        return (float)lm_tensor_number(tensor, index);
    const int64_t channel = quant->count > 1 ? index / quant_run(tensor) % quant->count : 0;
    return lm_dequantize(lm_tensor_int(tensor, index), quant->scale[channel], quant->zero[channel]);
}

void lm_tensor_to_reals(const lm_tensor *tensor, float *reals) {
    const lm_quant *quant = &tensor->quant;
    const int64_t count = lm_tensor_count(tensor), run = quant_run(tensor);
    if (tensor->type == LAMINA_FLOAT16) {
        lm_halves_to_floats(tensor->data, reals, count);
        return;
    }
    if (!quant->count) {
        for (int64_t i = 0; i < count; i++)
            reals[i] = (float)lm_tensor_number(tensor, i);
        return;
    }
    for (int64_t first = 0, channel = 0; first < count; first += run, channel = (channel + 1) % quant->count)
        for (int64_t i = first; i < first + run; i++)
            reals[i] = lm_dequantize(lm_tensor_int(tensor, i), quant->scale[channel], quant->zero[channel]);
}

static void store_real(lm_tensor *tensor, int64_t index, float real, int64_t channel) {
    const lamina_type type = tensor->type;
    if (type == LAMINA_FLOAT32) {
        ((float *)tensor->data)[index] = real;
    } else if (type == LAMINA_FLOAT16) {
        ((uint16_t *)tensor->data)[index] = lm_float_to_half(real);
    } else if (type == LAMINA_FLOAT64) {
        ((double *)tensor->data)[index] = real;
    } else {
        const float scale = tensor->quant.scale[channel];
        const int32_t zero = tensor->quant.zero[channel];
        const size_t size = types[type].size;
        const int64_t stored =
            size <= 2 ? lm_quantize(real, scale, zero, (int32_t)types[type].min, (int32_t)types[type].max)
                      : lm_clamp(saturate(rint((double)real / scale) + zero), types[type].min, types[type].max);
        memcpy((char *)tensor->data + index * (int64_t)size, &stored, size); /* little-endian, as both formats are */
    }
}

void lm_tensor_from_reals(lm_tensor *tensor, const float *reals) {
    const int64_t count = lm_tensor_count(tensor), run = quant_run(tensor), channels = lm_max(tensor->quant.count, 1);
    for (int64_t first = 0, channel = 0; first < count; first += run, channel = (channel + 1) % channels)
        for (int64_t i = first; i < first + run; i++)
            store_real(tensor, i, reals[i], channel);
}

static bool quant_equal(const lm_quant *a, const lm_quant *b) {
    if (a->count != b->count || (a->count > 1 && a->axis != b->axis))
        return false;
    for (int i = 0; i < a->count; i++)
        if (a->scale[i] != b->scale[i] || a->zero[i] != b->zero[i])
            return false;
    return true;
}

bool lm_tensor_same_encoding(const lm_tensor *a, const lm_tensor *b) {
    return a->type == b->type && quant_equal(&a->quant, &b->quant);
}

lamina_status lm_tensor_set_quant(lm_tensor *tensor, lm_arena *arena, float scale, int32_t zero) {
    lm_quant quant = {.count = 1};
    LM_ALLOCATED(quant.scale = lm_arena_copy(arena, &scale, 1, sizeof scale));
    LM_ALLOCATED(quant.zero = lm_arena_copy(arena, &zero, 1, sizeof zero));
    tensor->quant = quant;
    return LAMINA_OK;
}

lm_tensor lm_tensor_with_data(const lm_tensor *declaration, const lamina_tensor *data) {
    return (lm_tensor){.name = declaration->name,
                       .type = data->type,
                       .shape = data->shape,
                       .quant = declaration->quant,
                       .data = data->data};
}
