#include "pass/passes.h"

/* Appends the conversion of input `index` to `encoding`, float32 for NULL, or makes it now of a constant. */
static lamina_status convert_input(lm_graph *graph, lm_node *node, int index, const lm_tensor *encoding) {
    lm_tensor *given = node->input[index];
    lm_node *convert;
    LM_TRY(lm_add_twin(graph, given, encoding, &node->input[index]));
    LM_TRY(lm_make_node(graph, node, LM_OP_CONVERT, given, NULL, node->input[index], &convert));
    if (!given->data)
        return lm_graph_add_node(graph, convert);
    node->input[index]->producer = NULL;
    return lm_node_evaluate(convert, &(lm_evaluator){.scratch = graph->arena, .results = graph->arena});
}

static lamina_status settle_join(lm_graph *graph, lm_node *node) {
    const lm_tensor *output = node->output[0];
    const int joined = node->op == LM_OP_PAD ? 1 : node->input_count;
    for (int i = 0; i < joined; i++)
        if ((output->quant.count || node->input[i]->quant.count) && !lm_tensor_same_encoding(node->input[i], output))
            LM_TRY(convert_input(graph, node, i, output));
    return lm_graph_add_node(graph, node);
}

/* Sums on quantised operands, and the operators defined on exact sums, are kept in integers. */
static bool works_on_integers(const lm_node *node) {
    if (lm_node_is(node, LM_OP_SUMS))
        return lm_is_integer_sum(node) && (node->input[1]->data || node->output[0]->quant.count);
    const bool only_compares = node->op == LM_OP_ARGMAX || node->op == LM_OP_ARGMIN;
    return node->input[0]->quant.count && (node->output[0]->quant.count || only_compares);
}

static lamina_status settle_in_float(lm_graph *graph, lm_node *node) {
    for (int i = 0; i < node->input_count && !lm_is_integer_sum(node); i++)
        if (node->input[i] && node->input[i]->quant.count && !node->input[i]->data)
            LM_TRY(convert_input(graph, node, i, NULL));
    LM_TRY(lm_graph_add_node(graph, node));
    lm_tensor *wanted = node->output[0], *real;
    if (!wanted->quant.count)
        return LAMINA_OK;
    lm_node *convert;
    LM_TRY(lm_add_twin(graph, wanted, NULL, &real));
    lm_set_output(node, 0, real);
    LM_TRY(lm_make_node(graph, node, LM_OP_CONVERT, real, NULL, wanted, &convert));
    return lm_graph_add_node(graph, convert);
}

static lamina_status settle(lm_graph *graph, lm_node *node) {
    if (!lm_node_is(node, LM_OP_REAL) || !lm_node_is_static(node) || node->output_count != 1 || !lm_input(node, 0))
        return lm_graph_add_node(graph, node);
    if (node->op == LM_OP_CONCAT || node->op == LM_OP_STACK || node->op == LM_OP_PAD)
        return node->output[0]->quant.count <= 1 ? settle_join(graph, node) : lm_graph_add_node(graph, node);
    if (lm_node_is(node, LM_OP_ELEMENTWISE) || works_on_integers(node))
        return lm_graph_add_node(graph, node);
    return settle_in_float(graph, node);
}

lamina_status lm_settle_encodings(lm_graph *graph, const lm_uses *uses, const lm_lowering *lowering) {
    (void)uses, (void)lowering;
    const lm_graph before = *graph;
    graph->nodes = NULL;
    graph->node_count = 0;
    for (int n = 0; n < before.node_count; n++)
        LM_TRY(settle(graph, before.nodes[n]));
    return LAMINA_OK;
}
