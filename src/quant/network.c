#include "quant/network.h"

#include <float.h>

#include "graph/rounding.h"

lamina_status lm_network_clone(const lm_network *self, lm_arena *arena, lm_graph **clone) {
    LM_TRY(lm_graph_clone(self->graph, arena, clone));
    for (int id = 0; id < self->graph->tensor_count; id++)
        (*clone)->tensors[id]->shape = self->facts[id].declared;
    return LAMINA_OK;
}

const lm_facts *lm_facts_of(const lm_network *self, const lm_node *node) {
    static const lm_facts none;
    return node && lm_output_of(node, 0) ? &self->facts[node->output[0]->id] : &none;
}

bool lm_is_operand(const lm_network *self, const lm_node *node, int index) {
    const lm_tensor *input = lm_input(node, index);
    if (!input || input->type != LAMINA_FLOAT32)
        return false;
    if (lm_facts_of(self, node)->layer || node->op == LM_OP_CLIP || node->op == LM_OP_RESIZE)
        return index == 0;
    return node->op != LM_OP_PAD || index == 0 || self->graph->format == LM_FORMAT_TFLITE;
}

bool lm_is_integer_only(const lm_network *self) {
    return self->rules.integer_only || self->rules.head == LM_HEAD_INT8 || self->graph->format == LM_FORMAT_TFLITE;
}

bool lm_only_moves(const lm_network *self, const lm_node *node) {
    if (!node || !lm_facts_of(self, node)->form.keeps_encoding || lm_joins(node) ||
        !(lm_node_is(node, LM_OP_MOVES) || node->op == LM_OP_RESIZE))
        return false;
    const lm_tensor *fill = node->op == LM_OP_PAD ? lm_input(node, 2) : NULL;
    return !fill || (fill->data && lm_tensor_real(fill, 0) == 0);
}

lm_affine lm_affine_of(float low, float high, bool symmetric) {
    lm_affine affine = {0};
    if (symmetric)
        affine.scale = fmaxf(-low, high) / INT8_MAX;
    else
        lm_dynamic_range(low, high, &affine.scale, &affine.zero);
    return affine.scale > FLT_EPSILON * FLT_EPSILON ? (lm_affine){affine.scale, symmetric ? 0 : affine.zero + INT8_MIN}
                                                    : (lm_affine){1, 0};
}

lamina_status lm_network_read(const lm_network *self, int index, int count, const lamina_tensor **inputs) {
    return self->samples->read(self->samples->context, (int)((int64_t)index * self->samples->count / count), inputs);
}

void lm_network_progress(const lm_network *self, const char *stage, int done, int total) {
    self->samples->progress(self->samples->context, stage, done, total);
}
