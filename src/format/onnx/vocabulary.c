/* How ONNX's types, operators and attributes line up with Lamina's, for the reader and the writer alike. */
#include "format/onnx/message.h"

/* Indexed by the format's code. */
static const struct {
    lamina_type type;
    const char *name; /* where Lamina has no such type */
} types[] = {
    [1] = {.type = LAMINA_FLOAT32},  [2] = {.type = LAMINA_UINT8},    [3] = {.type = LAMINA_INT8},
    [4] = {.type = LAMINA_UINT16},   [5] = {.type = LAMINA_INT16},    [6] = {.type = LAMINA_INT32},
    [7] = {.type = LAMINA_INT64},    [8] = {.name = "string"},        [9] = {.type = LAMINA_BOOL},
    [10] = {.type = LAMINA_FLOAT16}, [11] = {.type = LAMINA_FLOAT64}, [12] = {.type = LAMINA_UINT32},
    [13] = {.type = LAMINA_UINT64},  [14] = {.name = "complex64"},    [15] = {.name = "complex128"},
    [16] = {.name = "bfloat16"},     [17] = {.name = "float8"},       [18] = {.name = "float8"},
    [19] = {.name = "float8"},       [20] = {.name = "float8"},       [21] = {.name = "uint4"},
    [22] = {.name = "int4"},         [23] = {.name = "float4"},       [24] = {.name = "float8"},
    [25] = {.name = "uint2"},        [26] = {.name = "int2"},         [27] = {.name = "float6"},
    [28] = {.name = "float6"},
};

lamina_type lm_onnx_type(int64_t code) {
    return code > 0 && code < LM_COUNT(types) ? types[code].type : LAMINA_TYPE_UNKNOWN;
}

int lm_onnx_type_code(lamina_type type) {
    for (int code = 0; code < LM_COUNT(types); code++)
        if (types[code].type == type)
            return code;
    return 0;
}

const char *lm_onnx_type_name(int64_t code) {
    return code > 0 && code < LM_COUNT(types) && types[code].name ? types[code].name
                                                                  : lamina_type_name(lm_onnx_type(code));
}

static const onnx_moved_attribute moved[] = {
    {LM_OP_CLIP, "min", 1, 11, true},
    {LM_OP_CLIP, "max", 2, 11, true},
    {LM_OP_PAD, "pads", 1, 11, false},
    {LM_OP_PAD, "value", 2, 11, true},
    {LM_OP_REDUCE_L1, "axes", 1, 18, false},
    {LM_OP_REDUCE_L2, "axes", 1, 18, false},
    {LM_OP_REDUCE_LOG_SUM, "axes", 1, 18, false},
    {LM_OP_REDUCE_LOG_SUM_EXP, "axes", 1, 18, false},
    {LM_OP_REDUCE_MAX, "axes", 1, 18, false},
    {LM_OP_REDUCE_MEAN, "axes", 1, 18, false},
    {LM_OP_REDUCE_MIN, "axes", 1, 18, false},
    {LM_OP_REDUCE_PROD, "axes", 1, 18, false},
    {LM_OP_REDUCE_SUM, "axes", 1, 13, false},
    {LM_OP_REDUCE_SUM_SQUARE, "axes", 1, 18, false},
    {LM_OP_RESIZE, "scales", 2, 9, false},
    {LM_OP_SLICE, "starts", 1, 10, false},
    {LM_OP_SLICE, "ends", 2, 10, false},
    {LM_OP_SLICE, "axes", 3, 10, false},
    {LM_OP_SPLIT, "split", 1, 13, false},
    {LM_OP_SQUEEZE, "axes", 1, 13, false},
    {LM_OP_TOPK, "k", 1, 10, false},
    {LM_OP_UNSQUEEZE, "axes", 1, 13, false},
};

const onnx_moved_attribute *lm_onnx_next_moved(lm_op op, const onnx_moved_attribute *previous) {
    for (const onnx_moved_attribute *row = previous ? previous + 1 : moved; row < moved + LM_COUNT(moved); row++)
        if (row->op == op)
            return row;
    return NULL;
}

bool lm_onnx_has_operator(lm_op op) {
    switch (op) {
    case LM_OP_UNSUPPORTED:
    case LM_OP_FUSED:
    case LM_OP_CONVERT:
    case LM_OP_FLOOR_DIV:
    case LM_OP_FLOOR_MOD:
    case LM_OP_RSQRT:
    case LM_OP_BATCH_STANDARDIZATION:
    case LM_OP_SELECT:
    case LM_OP_PACKED_MATMUL:
    case LM_OP_SQUARE:
    case LM_OP_SQUARED_DIFFERENCE:
    case LM_OP_TABLE:
    case LM_OP_QLINEAR:
    case LM_OP_STACK:
    case LM_OP_UNSTACK:
    case LM_OP_FULLY_CONNECTED:
    case LM_OP_NOT_EQUAL:
    case LM_OP_STRIDED_SLICE:
    case LM_OP_SIZED_SLICE:
    case LM_OP_BATCH_GATHER:
    case LM_OP_BATCH_TO_SPACE:
    case LM_OP_SPACE_TO_BATCH:
    case LM_OP_ARGMAX_POOL:
    case LM_OP_UNPOOL:
    case LM_OP_PADDED_SUPPRESSION:
    case LM_OP_SEQUENCE_LSTM:
    case LM_OP_WHILE:
    case LM_OP_ATAN2:
    case LM_OP_UPDATE_SLICE:
    case LM_OP_BROADCAST_SHAPES:
    case LM_OP_DETECTION_POST_PROCESS: return false;
    default: return true;
    }
}

bool lm_onnx_is_own_attribute(const char *name) {
    static const char *const own[] = {"captures",     "channel_axis",  "clamp_max", "clamp_min", "flatten",
                                      "hybrid",       "index_type",    "op",        "paired",    "transposed",
                                      "relative_end", "weight_layout", "wrap",      "by_step"};
    return lm_onnx_is_among(name, own, LM_COUNT(own));
}

const char *lm_onnx_type_attribute(lm_op op) {
    switch (op) {
    case LM_OP_CAST: return "to";
    case LM_OP_EYE_LIKE: return "dtype";
    case LM_OP_QUANTIZE_LINEAR:
    case LM_OP_DEQUANTIZE_LINEAR: return "output_dtype";
    default: return NULL;
    }
}

bool lm_onnx_is_among(const char *name, const char *const *names, int count) {
    for (int i = 0; i < count; i++)
        if (lm_onnx_same(name, names[i]))
            return true;
    return false;
}

onnx_attribute *lm_onnx_find_attribute(onnx_attribute *const *attributes, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (lm_onnx_same(attributes[i]->name, name))
            return attributes[i];
    return NULL;
}

const lm_tensor *lm_onnx_constant_of(const lm_tensor *tensor) {
    const lm_node *producer = tensor ? tensor->producer : NULL;
    const lm_attr *value =
        producer && producer->op == LM_OP_CONSTANT ? lm_attr_find(producer, "value", LM_ATTR_TENSOR) : NULL;
    return value ? value->tensor : tensor && tensor->data ? tensor : NULL;
}
