#include "graph/cut.h"

/* By tensor id. */
typedef struct tensor_marks {
    bool varies;  /* it depends on an input */
    bool in_head; /* the head has it: as an input, or from a node that it runs */
    bool in_tail; /* the tail needs it */
    bool listed;  /* it is one of the head's outputs */
} tensor_marks;

static void mark_varying(const lm_graph *graph, tensor_marks *marks) {
    for (int i = 0; i < graph->input_count; i++)
        marks[graph->inputs[i]->id] = (tensor_marks){.varies = true, .in_head = true};
    for (int n = 0; n < graph->node_count; n++) {
        const lm_node *node = graph->nodes[n];
        bool varies = false;
        for (int i = 0; i < node->input_count; i++)
            varies |= node->input[i] && marks[node->input[i]->id].varies;
        for (int i = 0; i < node->output_count; i++)
            if (node->output[i])
                marks[node->output[i]->id].varies = varies;
    }
}

static lamina_status list_output(lm_graph *head, int id, tensor_marks *marks) {
    if (marks[id].listed)
        return LAMINA_OK;
    marks[id].listed = true;
    return lm_graph_add_output(head, head->tensors[id]);
}

static lamina_status make_head(lm_graph *head, const lm_tensor *const *at, int count, tensor_marks *marks) {
    head->outputs = NULL;
    head->output_count = 0;
    for (int i = 0; i < count; i++) {
        if (!at[i]->producer || !marks[at[i]->id].varies)
            return lm_fail(LAMINA_ERROR_ARGUMENT, "'%s' is %s, so the model cannot be cut there", at[i]->name,
                           marks[at[i]->id].varies ? "an input" : "a constant");
        LM_TRY(list_output(head, at[i]->id, marks));
    }
    LM_TRY(lm_graph_prune(head));
    for (int n = 0; n < head->node_count; n++)
        for (int i = 0; i < head->nodes[n]->output_count; i++) {
            const lm_tensor *output = head->nodes[n]->output[i];
            if (output)
                marks[output->id].in_head = marks[output->id].varies;
        }
    return LAMINA_OK;
}

/* Leaves the tail with the nodes that its outputs need and the head does not run. */
static lamina_status prune_tail(lm_graph *tail, tensor_marks *marks) {
    for (int id = 0; id < tail->tensor_count; id++)
        if (marks[id].in_head)
            tail->tensors[id]->producer = NULL;
    LM_TRY(lm_graph_prune(tail));
    if (!tail->node_count)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "nothing is left for the tail");
    for (int i = 0; i < tail->output_count; i++)
        marks[tail->outputs[i]->id].in_tail = true;
    for (int n = 0; n < tail->node_count; n++)
        for (int i = 0; i < tail->nodes[n]->input_count; i++)
            if (tail->nodes[n]->input[i])
                marks[tail->nodes[n]->input[i]->id].in_tail = true;
    return LAMINA_OK;
}

static lamina_status take_as_inputs(lm_graph *tail, lm_tensor *const *tensors, int count, const tensor_marks *marks) {
    for (int i = 0; i < count; i++)
        if (marks[tensors[i]->id].in_tail)
            LM_TRY(lm_graph_add_input(tail, tail->tensors[tensors[i]->id]));
    return LAMINA_OK;
}

lamina_status lm_graph_cut(const lm_graph *graph, const lm_tensor *const *at, int count, lm_arena *arena,
                           lm_graph **head, lm_graph **tail) {
    tensor_marks *marks;
    LM_NEW(arena, marks, graph->tensor_count);
    mark_varying(graph, marks);
    LM_TRY(lm_graph_clone(graph, arena, head));
    LM_TRY(lm_graph_clone(graph, arena, tail));
    LM_TRY(make_head(*head, at, count, marks));
    LM_TRY(prune_tail(*tail, marks));
    for (int id = 0; id < graph->tensor_count; id++)
        if (marks[id].in_head && marks[id].in_tail && graph->tensors[id]->producer)
            LM_TRY(list_output(*head, id, marks));
    (*tail)->inputs = NULL;
    (*tail)->input_count = 0;
    LM_TRY(take_as_inputs(*tail, (*head)->outputs, (*head)->output_count, marks));
    return take_as_inputs(*tail, (*head)->inputs, (*head)->input_count, marks);
}
