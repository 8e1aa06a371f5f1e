/* An int8 tensor and a uint8 one whose zero point is 128 higher hold the same values. A CPU multiplies only one of the
 * two kinds in place, so tensors whose stored bytes nobody sees become that kind. */
#include "pass/passes.h"

/* Tensors that a move joins must change together. */
typedef struct family {
    int parent; /* a tensor's id */
    bool is_fixed;
} family;

static family *family_of(family *families, const lm_tensor *tensor) {
    int id = tensor->id;
    while (families[id].parent != id)
        id = families[id].parent = families[families[id].parent].parent;
    return &families[id];
}

static void join(family *families, const lm_tensor *a, const lm_tensor *b) {
    family *kept = family_of(families, a), *merged = family_of(families, b);
    kept->is_fixed |= merged->is_fixed;
    merged->parent = kept->parent;
}

static void note_use(family *families, const lm_node *node, const lm_tensor *tensor) {
    const lm_tensor *result = node->output[0];
    if (!tensor || !tensor->quant.count)
        return;
    if (!lm_node_is(node, LM_OP_REAL) || !lm_node_is_static(node) || !result)
        family_of(families, tensor)->is_fixed = true;
    else if ((lm_node_is(node, LM_OP_MOVES) || lm_moves_first_input_only(node)) && tensor->type == result->type)
        join(families, result, tensor);
}

lamina_status lm_prefer_sign(lm_graph *graph, const lm_uses *uses, const lm_lowering *lowering) {
    if (lowering->byte_type == LAMINA_TYPE_UNKNOWN)
        return LAMINA_OK;
    const bool to_signed = lowering->byte_type == LAMINA_INT8;
    family *families;
    LM_NEW(graph->arena, families, graph->tensor_count);
    for (int id = 0; id < graph->tensor_count; id++) {
        const lm_tensor *tensor = graph->tensors[id];
        families[id] = (family){id, !tensor->producer || uses->is_output[id] || tensor->quant.count != 1 ||
                                        tensor->type != (to_signed ? LAMINA_UINT8 : LAMINA_INT8)};
    }
    for (int n = 0; n < graph->node_count; n++) {
        const lm_node *node = graph->nodes[n];
        for (int i = 0; i < node->input_count; i++)
            note_use(families, node, node->input[i]);
        for (int i = 0; i < node->output_count; i++)
            note_use(families, node, node->output[i]);
    }
    for (int id = 0; id < graph->tensor_count; id++) {
        lm_tensor *tensor = graph->tensors[id];
        if (family_of(families, tensor)->is_fixed)
            continue;
        tensor->type = lowering->byte_type;
        LM_TRY(lm_tensor_set_quant(tensor, graph->arena, tensor->quant.scale[0],
                                   tensor->quant.zero[0] + (to_signed ? -128 : 128)));
    }
    return LAMINA_OK;
}
