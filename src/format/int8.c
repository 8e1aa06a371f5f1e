#include "format/int8.h"

#include <string.h>

#include "format/tflite/tflite.h"
#include "graph/op.h"

/* Any operator may stand between DequantizeLinear and QuantizeLinear. These are the ones that engines run in int8. */
static lm_int8_form onnx_form(const lm_node *node) {
    switch (node->op) {
    case LM_OP_CONV:
    case LM_OP_CONV_TRANSPOSE:
    case LM_OP_GEMM: return (lm_int8_form){.exists = true, .per_channel = true, .takes_bias = true};
    case LM_OP_MATMUL: return (lm_int8_form){.exists = true, .per_channel = true};
    case LM_OP_SIGMOID:
    case LM_OP_HARD_SIGMOID: return (lm_int8_form){.exists = true, .scale = 1.0f / UINT8_MAX, .zero = INT8_MIN};
    case LM_OP_ADD:
    case LM_OP_AVERAGE_POOL:
    case LM_OP_CLIP:
    case LM_OP_GELU:
    case LM_OP_GLOBAL_AVERAGE_POOL:
    case LM_OP_HARD_SWISH:
    case LM_OP_LEAKY_RELU:
    case LM_OP_MISH:
    case LM_OP_MUL:
    case LM_OP_PRELU:
    case LM_OP_REDUCE_MEAN:
    case LM_OP_RELU:
    case LM_OP_SOFTPLUS:
    case LM_OP_SUB:
    case LM_OP_SWISH:
    case LM_OP_TANH: return (lm_int8_form){.exists = true};
    case LM_OP_DIV: return (lm_int8_form){.exists = node->input[1]->data && lm_tensor_count(node->input[1]) == 1};
    case LM_OP_RESIZE:
        return (lm_int8_form){.exists = strcmp(lm_attr_string(node, "mode", "nearest"), "cubic") != 0, true};
    default: return (lm_int8_form){.exists = lm_node_is(node, LM_OP_MOVES), true};
    }
}

lm_int8_form lm_int8_form_of(lm_format format, const lm_node *node) {
    return format == LM_FORMAT_TFLITE ? lm_tflite_int8_form(node) : onnx_form(node);
}
