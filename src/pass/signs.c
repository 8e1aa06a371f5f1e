/* An int8 tensor and a uint8 one whose zero point is 128 higher hold the same values. A CPU multiplies only one of the
 * two kinds in place, so tensors whose stored bytes nobody sees become that kind. */
#include "base/sets.h"
#include "pass/passes.h"

/* Tensors that a move joins must change together. Those that must stay are joined to the set `fixed`. */
static void note_use(int *sets, int fixed, const lm_node *node, const lm_tensor *tensor) {
    const lm_tensor *result = node->output[0];
    if (!tensor || !tensor->quant.count)
        return;
    if (!lm_node_is(node, LM_OP_REAL) || !lm_node_is_static(node) || !result)
        lm_sets_join(sets, fixed, tensor->id);
    else if ((lm_node_is(node, LM_OP_MOVES) || lm_moves_first_input_only(node)) && tensor->type == result->type)
        lm_sets_join(sets, result->id, tensor->id);
}

lamina_status lm_prefer_sign(lm_graph *graph, const lm_uses *uses, const lm_lowering *lowering) {
    if (lowering->byte_type == LAMINA_TYPE_UNKNOWN)
        return LAMINA_OK;
    const bool to_signed = lowering->byte_type == LAMINA_INT8;
    const int fixed = graph->tensor_count;
    int *sets;
    LM_TRY(lm_sets_create(graph->arena, fixed + 1, &sets));
    for (int id = 0; id < graph->tensor_count; id++) {
        const lm_tensor *tensor = graph->tensors[id];
        if (!tensor->producer || uses->is_output[id] || tensor->quant.count != 1 ||
            tensor->type != (to_signed ? LAMINA_UINT8 : LAMINA_INT8))
            lm_sets_join(sets, fixed, id);
    }
    for (int n = 0; n < graph->node_count; n++) {
        const lm_node *node = graph->nodes[n];
        for (int i = 0; i < node->input_count; i++)
            note_use(sets, fixed, node, node->input[i]);
        for (int i = 0; i < node->output_count; i++)
            note_use(sets, fixed, node, node->output[i]);
    }
    for (int id = 0; id < graph->tensor_count; id++) {
        lm_tensor *tensor = graph->tensors[id];
        if (lm_set_of(sets, id) == lm_set_of(sets, fixed))
            continue;
        tensor->type = lowering->byte_type;
        LM_TRY(lm_tensor_set_quant(tensor, graph->arena, tensor->quant.scale[0],
                                   tensor->quant.zero[0] + (to_signed ? -128 : 128)));
    }
    return LAMINA_OK;
}
