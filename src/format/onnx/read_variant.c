/* Operators that are another one in disguise: the QLinear family, and what ONNX Runtime's tools write. */
#include "format/onnx/read.h"
#include "format/onnx/spell.h"
#include "graph/op.h"

enum { MAX_VARIANT_INPUTS = 9, TRIPLE = 3 };

typedef struct variant_row {
    const char *name;
    lm_op op;
    int operands; /* triples of an LM_OP_QLINEAR; 0 for a plain operator */
    int max_inputs;
    int slot[MAX_VARIANT_INPUTS];
    bool standard; /* else of com.microsoft alone */
} variant_row;

/* A bias, where there is one, is the last operand. */
static const variant_row variants[] = {
    {"QLinearConv", LM_OP_CONV, 3, 9, {0, 1, 2, 3, 4, 5, 9, 10, 6}, true},
    {"QLinearMatMul", LM_OP_MATMUL, 2, 8, {0, 1, 2, 3, 4, 5, 6, 7}, true},
    {"QGemm", LM_OP_GEMM, 3, 9, {0, 1, 2, 3, 4, 5, 6, 9, 10}, false},
    {"QLinearAdd", LM_OP_ADD, 2, 8, {0, 1, 2, 3, 4, 5, 6, 7}, false},
    {"QLinearMul", LM_OP_MUL, 2, 8, {0, 1, 2, 3, 4, 5, 6, 7}, false},
    {"QLinearWhere", LM_OP_WHERE, 3, 9, {0, 3, 4, 5, 6, 7, 8, 9, 10}, false},
    {"QLinearSigmoid", LM_OP_SIGMOID, 1, 5, {0, 1, 2, 3, 4}, false},
    {"QLinearLeakyRelu", LM_OP_LEAKY_RELU, 1, 5, {0, 1, 2, 3, 4}, false},
    {"QLinearSoftmax", LM_OP_SOFTMAX, 1, 5, {0, 1, 2, 3, 4}, false},
    {"QLinearAveragePool", LM_OP_AVERAGE_POOL, 1, 5, {0, 1, 2, 3, 4}, false},
    {"QLinearGlobalAveragePool", LM_OP_GLOBAL_AVERAGE_POOL, 1, 5, {0, 1, 2, 3, 4}, false},
    {"QLinearReduceMean", LM_OP_REDUCE_MEAN, 2, 5, {0, 1, 2, 6, 7}, false},
    {"QuantizeLinear", LM_OP_QUANTIZE_LINEAR, 0, 3, {0}, false},
    {"DequantizeLinear", LM_OP_DEQUANTIZE_LINEAR, 0, 3, {0}, false},
    {"MatMulNBits", LM_OP_PACKED_MATMUL, 0, 6, {0}, false},
    {"Gelu", LM_OP_GELU, 0, 1, {0}, false},
    {"FastGelu", LM_OP_GELU, 0, 1, {0}, false},
    {"QuickGelu", LM_OP_SWISH, 0, 1, {0}, false},
    {"NhwcMaxPool", LM_OP_MAX_POOL, 0, 1, {0}, false},
    {"GridSample", LM_OP_GRID_SAMPLE, 0, 2, {0}, false},
    {"Trilu", LM_OP_TRILU, 0, 2, {0}, false},
    {"SimplifiedLayerNormalization", LM_OP_RMS_NORMALIZATION, 0, 2, {0}, true},
};

static lamina_status make_qlinear(lm_arena *arena, lm_node *node, lm_op op) {
    node->op = LM_OP_QLINEAR;
    return lm_attr_set_int(node, arena, "op", op);
}

/* The output's scale and zero point come first in the file. */
static lamina_status read_qlinear_concat(lm_arena *arena, lm_node *node, onnx_node_record *record) {
    const int count = node->input_count;
    if (count < 2 + TRIPLE || count % TRIPLE != 2)
        return lm_unsupported("%d inputs are not a scale, a zero point and triples", count);
    int *slot;
    LM_NEW(arena, slot, count);
    for (int i = 0; i < count; i++)
        slot[i] = (i + count - 2) % count;
    LM_TRY(lm_onnx_arrange_inputs(arena, node, record, slot, count));
    return make_qlinear(arena, node, LM_OP_CONCAT);
}

static lamina_status read_options(lm_graph *graph, lm_node *node, const variant_row *variant) {
    lm_arena *arena = graph->arena;
    if (lm_attr_int(node, "channels_last", 0) || variant->op == LM_OP_MAX_POOL)
        LM_TRY(lm_attr_set_int(node, arena, "channel_axis", -1));
    switch (variant->op) {
    case LM_OP_SOFTMAX: return lm_attr_set_int(node, arena, "flatten", lm_attr_int(node, "opset", 13) < 13);
    case LM_OP_REDUCE_MEAN:
        return lm_onnx_move_attribute(graph, node, &(onnx_moved_attribute){.name = "axes", .input = TRIPLE});
    case LM_OP_GELU:
        return lm_attr_set_string(node, arena, "approximate", lm_onnx_same(variant->name, "Gelu") ? "none" : "tanh");
    case LM_OP_SWISH: return lm_attr_set_float(node, arena, "alpha", lm_attr_float(node, "alpha", 1.702f));
    case LM_OP_GRID_SAMPLE: return lm_onnx_read_old_grid_sample(arena, node);
    default: return LAMINA_OK;
    }
}

static lamina_status read_as(lm_graph *graph, lm_node *node, onnx_node_record *record, const variant_row *variant) {
    for (int i = variant->max_inputs; i < node->input_count; i++)
        if (node->input[i] || variant->operands)
            return lm_unsupported("more than %d inputs are not supported", variant->max_inputs);
    node->op = variant->op;
    node->input_count = (int)lm_min(node->input_count, variant->max_inputs);
    if (variant->operands) {
        LM_TRY(lm_onnx_arrange_inputs(graph->arena, node, record, variant->slot, variant->operands * TRIPLE + 2));
        LM_TRY(make_qlinear(graph->arena, node, variant->op));
    }
    return read_options(graph, node, variant);
}

lamina_status lm_onnx_read_variant(lm_graph *graph, lm_node *node, onnx_node_record *record) {
    const char *domain = record->message->domain;
    const bool standard = lm_onnx_is_standard(domain), microsoft = lm_onnx_same(domain, LM_ONNX_RUNTIME_DOMAIN);
    if (microsoft && lm_onnx_same(node->source_op, "QLinearConcat"))
        return read_qlinear_concat(graph->arena, node, record);
    if (lm_onnx_same(domain, LM_ONNX_OWN_DOMAIN) &&
        lm_onnx_same(node->source_op, lm_op_name(LM_OP_DETECTION_POST_PROCESS))) {
        node->op = LM_OP_DETECTION_POST_PROCESS;
        return LAMINA_OK;
    }
    for (const variant_row *variant = variants; variant < variants + LM_COUNT(variants); variant++)
        if ((microsoft || (standard && variant->standard)) && lm_onnx_same(node->source_op, variant->name))
            return read_as(graph, node, record, variant);
    const onnx_spelling_row *spelling = lm_onnx_spelling_of(record->message);
    if (spelling && spelling->refusal)
        return lm_unsupported("%s", spelling->refusal);
    if (lm_onnx_same(domain, LM_ONNX_RUNTIME_DOMAIN ".nchwc"))
        return lm_unsupported("ONNX Runtime laid it out for one processor; use the model from before it was optimised");
    return standard ? lm_unsupported("the operator is not implemented")
                    : lm_unsupported("the operator, of domain \"%s\", is not implemented", domain);
}
