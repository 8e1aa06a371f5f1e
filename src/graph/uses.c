#include "graph/uses.h"

#include "graph/op.h"

lamina_status lm_uses_find(const lm_graph *graph, lm_arena *arena, lm_uses *uses) {
    LM_NEW(arena, uses->first, graph->tensor_count + 1);
    LM_NEW(arena, uses->is_output, graph->tensor_count);
    for (int i = 0; i < graph->output_count; i++)
        uses->is_output[graph->outputs[i]->id] = true;
    for (int n = 0; n < graph->node_count; n++)
        for (int i = 0; i < graph->nodes[n]->input_count; i++)
            if (graph->nodes[n]->input[i])
                uses->first[graph->nodes[n]->input[i]->id]++;
    for (int id = 0; id < graph->tensor_count; id++)
        uses->first[id + 1] += uses->first[id];
    LM_NEW(arena, uses->reader, uses->first[graph->tensor_count]);
    for (int n = graph->node_count - 1; n >= 0; n--) /* each entry counts down from its end to its start */
        for (int i = 0; i < graph->nodes[n]->input_count; i++)
            if (graph->nodes[n]->input[i])
                uses->reader[--uses->first[graph->nodes[n]->input[i]->id]] = graph->nodes[n];
    return LAMINA_OK;
}

void lm_mark_dependents(const lm_graph *graph, bool *marks) {
    for (int n = 0; n < graph->node_count; n++) {
        const lm_node *node = graph->nodes[n];
        bool depends = false;
        for (int i = 0; i < node->input_count && !lm_node_is(node, LM_OP_READS_SHAPE); i++)
            depends |= node->input[i] && marks[node->input[i]->id];
        for (int i = 0; i < node->output_count; i++)
            if (node->output[i])
                marks[node->output[i]->id] |= depends;
    }
}

lamina_status lm_find_varying(const lm_graph *graph, lm_arena *arena, bool **varies) {
    LM_NEW(arena, *varies, graph->tensor_count);
    for (int i = 0; i < graph->input_count; i++)
        (*varies)[graph->inputs[i]->id] = true;
    lm_mark_dependents(graph, *varies);
    return LAMINA_OK;
}
