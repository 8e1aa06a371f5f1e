/* The edits and questions that passes share. */
#include <string.h>

#include "pass/passes.h"

lamina_status lm_add_twin(lm_graph *graph, const lm_tensor *like, const lm_tensor *encoding, lm_tensor **twin) {
    LM_TRY(lm_graph_add_tensor(graph, like->name, encoding ? encoding->type : LAMINA_FLOAT32, like->shape, twin));
    if (encoding)
        (*twin)->quant = encoding->quant;
    return LAMINA_OK;
}

lamina_status lm_make_node(lm_graph *graph, const lm_node *named, lm_op op, lm_tensor *a, lm_tensor *b,
                           lm_tensor *output, lm_node **node) {
    return lm_node_create(graph->arena, named->name, op, (lm_tensor *[]){a, b}, b ? 2 : 1, &output, 1, node);
}

lamina_status lm_become(lm_graph *graph, lm_node *node, lm_op op, lm_tensor *a, lm_tensor *b) {
    node->op = op;
    node->attr_count = node->input_count = 0;
    if (b)
        LM_TRY(lm_node_set_input(node, graph->arena, 1, b));
    return lm_node_set_input(node, graph->arena, 0, a);
}

void lm_set_output(lm_node *node, int index, lm_tensor *tensor) {
    node->output[index] = tensor;
    tensor->producer = node;
}

lamina_status lm_move_origin(lm_graph *graph, lm_node *from, lm_node *to) {
    if (from->origin_count > to->origin_count) { /* appending the shorter list keeps a long chain linear */
        const lm_node kept = *to;
        to->origin = from->origin;
        to->origin_count = from->origin_count;
        from->origin = kept.origin;
        from->origin_count = kept.origin_count;
    }
    for (int i = 0; i < from->origin_count; i++)
        LM_PUSH(graph->arena, to->origin, to->origin_count, from->origin[i]);
    from->origin_count = 0;
    return LAMINA_OK;
}

lamina_status lm_take_place_of(lm_graph *graph, lm_node *node, lm_node *other) {
    node->name = other->name;
    for (int i = 0; i < other->attr_count; i++)
        LM_TRY(lm_attr_set(node, graph->arena, other->attrs[i]));
    return lm_move_origin(graph, other, node);
}

lamina_status lm_set_clamp(lm_graph *graph, lm_node *node, float low, float high) {
    LM_TRY(lm_attr_set_float(node, graph->arena, "clamp_min", low));
    return lm_attr_set_float(node, graph->arena, "clamp_max", high);
}

lamina_status lm_set_pads(lm_graph *graph, lm_node *node, const int64_t *pads, int rank) {
    LM_TRY(lm_attr_set_string(node, graph->arena, "auto_pad", "NOTSET"));
    return lm_attr_set_ints(node, graph->arena, "pads", pads, 2 * rank);
}

bool lm_is_unary(const lm_node *node) {
    return lm_node_is(node, LM_OP_ELEMENTWISE) && node->input_count == 1 && lm_node_is_static(node) &&
           !node->input[0]->data && node->input[0]->quant.count <= 1 && node->output[0]->quant.count <= 1;
}

bool lm_moves_first_input_only(const lm_node *node) {
    switch (node->op) {
    case LM_OP_TRANSPOSE:
    case LM_OP_GATHER:
    case LM_OP_DEPTH_TO_SPACE:
    case LM_OP_SPACE_TO_DEPTH:
    case LM_OP_EXPAND:
    case LM_OP_TILE: return true;
    case LM_OP_MAX_POOL: return !lm_output_of(node, 1);
    case LM_OP_RESIZE:
        return strcmp(lm_attr_string(node, "mode", "nearest"), "nearest") == 0 &&
               strcmp(lm_attr_string(node, "coordinate_transformation_mode", ""), "tf_crop_and_resize") != 0;
    default: return lm_node_is(node, LM_OP_RESHAPES) || lm_op_row_of(node->op)->slice;
    }
}

bool lm_is_plain_float(const lm_tensor *tensor) {
    return tensor->type == LAMINA_FLOAT32;
}

bool lm_is_integer_sum(const lm_node *node) {
    return lm_node_is(node, LM_OP_SUMS) && node->input[0]->quant.count && node->input[1]->quant.count;
}

lm_node *lm_made_by(const lm_tensor *tensor, lm_op op) {
    return tensor && tensor->producer && tensor->producer->op == op ? tensor->producer : NULL;
}

bool lm_node_is_static(const lm_node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->output[i] && !lm_shape_is_known(&node->output[i]->shape))
            return false;
    return true;
}
