/* Operators whose constant inputs let plainer ones take their place. */
#include <math.h>

#include "pass/passes.h"

lamina_status lm_expand_batch_normalization(lm_graph *graph, lm_node *node, lm_expansion *expansion) {
    if (node->op != LM_OP_BATCH_NORMALIZATION || !lm_node_is_static(node) ||
        !(lm_is_plain_float(node->input[0]) || node->input[0]->quant.count) || node->input[0]->shape.rank < 2 ||
        lm_attr_int(node, "channel_axis", 1) != 1 || lm_has_clamp(node))
        return LAMINA_OK;
    lm_tensor *const *in = node->input;
    const int64_t channels = in[0]->shape.dim[1];
    for (int i = 1; i <= 4; i++)
        if (!in[i]->data || lm_tensor_count(in[i]) != channels)
            return LAMINA_OK;
    lamina_shape shape = {.rank = in[0]->shape.rank};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dim[axis] = axis == 1 ? channels : 1;
    lm_tensor *scale, *shift, *scaled;
    LM_TRY(lm_graph_add_constant(graph, in[1]->name, LAMINA_FLOAT32, shape, NULL, &scale));
    LM_TRY(lm_graph_add_constant(graph, in[2]->name, LAMINA_FLOAT32, shape, NULL, &shift));
    const double epsilon = lm_attr_float(node, "epsilon", 1e-5f);
    for (int64_t c = 0; c < channels; c++) {
        const double factor = lm_tensor_real(in[1], c) / sqrt(lm_tensor_real(in[4], c) + epsilon);
        ((float *)scale->data)[c] = (float)factor;
        ((float *)shift->data)[c] = (float)(lm_tensor_real(in[2], c) - lm_tensor_real(in[3], c) * factor);
    }
    lm_node *multiply;
    LM_TRY(lm_add_twin(graph, node->output[0], NULL, &scaled));
    LM_TRY(lm_make_node(graph, node, LM_OP_MUL, in[0], scale, scaled, &multiply));
    LM_TRY(lm_become(graph, node, LM_OP_ADD, scaled, shift));
    node->output_count = 1;
    LM_PUSH(graph->arena, expansion->nodes, expansion->count, multiply);
    LM_PUSH(graph->arena, expansion->nodes, expansion->count, node);
    return LAMINA_OK;
}

/* Moves a clone's tensors and nodes into `graph`, its inputs being `arguments`. */
static lamina_status splice(lm_graph *graph, lm_graph *branch, lm_tensor *const *arguments, lm_expansion *expansion) {
    for (int i = 0; i < branch->tensor_count; i++) {
        branch->tensors[i]->id = graph->tensor_count;
        LM_PUSH(graph->arena, graph->tensors, graph->tensor_count, branch->tensors[i]);
    }
    for (int i = 0; i < branch->input_count; i++) {
        lm_node *pass_in;
        LM_TRY(lm_make_node(graph, &(lm_node){.name = branch->inputs[i]->name}, LM_OP_IDENTITY, arguments[i], NULL,
                            branch->inputs[i], &pass_in));
        LM_PUSH(graph->arena, expansion->nodes, expansion->count, pass_in);
    }
    for (int n = 0; n < branch->node_count; n++)
        LM_PUSH(graph->arena, expansion->nodes, expansion->count, branch->nodes[n]);
    return LAMINA_OK;
}

lamina_status lm_expand_constant_if(lm_graph *graph, lm_node *node, lm_expansion *expansion) {
    if (node->op != LM_OP_IF || !node->input[0]->data || lm_tensor_count(node->input[0]) != 1)
        return LAMINA_OK;
    const lm_attr *taken =
        lm_attr_find(node, lm_tensor_int(node->input[0], 0) ? "then_branch" : "else_branch", LM_ATTR_GRAPH);
    if (!taken || taken->graph->input_count != node->input_count - 1 ||
        taken->graph->output_count != node->output_count)
        return LAMINA_OK;
    lm_graph *branch;
    LM_TRY(lm_graph_clone(taken->graph, graph->arena, &branch));
    LM_TRY(lm_graph_prune(branch));
    LM_TRY(splice(graph, branch, node->input + 1, expansion));
    for (int i = 0; i < node->output_count; i++) {
        lm_node *pass_out;
        if (!node->output[i])
            continue;
        LM_TRY(lm_make_node(graph, node, LM_OP_IDENTITY, branch->outputs[i], NULL, node->output[i], &pass_out));
        LM_TRY(lm_move_origin(graph, node, pass_out));
        LM_PUSH(graph->arena, expansion->nodes, expansion->count, pass_out);
    }
    return LAMINA_OK;
}
