/* Layers are int8 unless they are kept in float. Another node is int8 where that saves conversions: in ONNX, if all
 * around it are int8; in a model for an integer-only device, if any are. */
#include "quant/network.h"

typedef struct tally {
    int int8, others;
} tally;

static bool goes_along(const lm_network *network, tally around) {
    return !around.others || (lm_is_integer_only(network) && around.int8);
}

static void count(tally *around, bool is_int8) {
    around->int8 += is_int8;
    around->others += !is_int8;
}

static bool runs_in_int8(const bool *is_int8, const lm_node *node) {
    return lm_output_of(node, 0) && is_int8[node->output[0]->id];
}

/* An input is quantised as early as it can be, but in ONNX not before arithmetic, which would round it twice. */
static bool has_int8_operands(const lm_network *network, const bool *is_int8, const lm_node *node) {
    tally around = {0};
    for (int i = 0; i < node->input_count; i++) {
        const lm_tensor *input = node->input[i];
        if (lm_is_operand(network, node, i) && !input->data)
            count(&around, input->producer ? runs_in_int8(is_int8, input->producer)
                                           : lm_only_moves(network, node) || goes_along(network, (tally){1, 1}));
    }
    return goes_along(network, around);
}

static bool has_int8_readers(const lm_network *network, const bool *is_int8, const lm_node *node) {
    tally around = {0};
    for (int i = 0; i < node->output_count; i++) {
        if (network->uses.is_output[node->output[i]->id])
            count(&around, network->integer_head);
        for (int k = 0; k < lm_reader_count(&network->uses, node->output[i]); k++) {
            const lm_node *reader = lm_reader(&network->uses, node->output[i], k);
            if (!lm_node_is(reader, LM_OP_READS_SHAPE))
                count(&around, runs_in_int8(is_int8, reader));
        }
    }
    return goes_along(network, around);
}

lamina_status lm_network_assign(const lm_network *self, const lm_weighted *only, lm_arena *arena, bool **is_int8) {
    const lm_graph *graph = self->graph;
    LM_NEW(arena, *is_int8, graph->tensor_count);
    if (only) {
        (*is_int8)[only->node->output[0]->id] = true;
        return LAMINA_OK;
    }
    for (int n = 0; n < graph->node_count; n++) {
        const lm_node *node = graph->nodes[n];
        const lm_facts *facts = lm_facts_of(self, node);
        if (facts->form.exists && (self->integer_head || !facts->in_head))
            (*is_int8)[node->output[0]->id] =
                facts->layer ? !facts->layer->stays_float : has_int8_operands(self, *is_int8, node);
    }
    for (int n = graph->node_count - 1; n >= 0; n--) {
        const lm_node *node = graph->nodes[n];
        if (runs_in_int8(*is_int8, node) && !lm_facts_of(self, node)->layer)
            (*is_int8)[node->output[0]->id] = has_int8_readers(self, *is_int8, node);
    }
    return LAMINA_OK;
}
