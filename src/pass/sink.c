/* A function of one tensor that is then cut into slices is applied to each slice instead, where it joins the arithmetic
 * that follows. A detector's head then never stores its sigmoid. */
#include "pass/passes.h"

enum { MAX_SLICERS = 8 };

/* How many of its input's elements the node takes as they are stored, or -1 if it does anything else. */
static int64_t sliced_count(const lm_node *node) {
    int64_t count = 0;
    for (int i = 0; i < node->output_count; i++) {
        lm_slice slice;
        const lm_op_row *row = lm_op_row_of(node->op);
        if (!row->slice || !node->output[i] || !lm_node_is_static(node) || lm_has_clamp(node) ||
            !lm_tensor_same_encoding(node->input[0], node->output[i]) || !row->slice(node, i, &slice))
            return -1;
        count += lm_tensor_count(node->output[i]);
    }
    return count;
}

/* After anything but a move, the function may well be its producer's epilogue. */
static bool should_sink(const lm_uses *uses, const lm_node *node) {
    if (!lm_is_unary(node) || !node->input[0]->producer || !lm_node_is(node->input[0]->producer, LM_OP_MOVES))
        return false;
    const lm_tensor *output = node->output[0];
    const int readers = lm_reader_count(uses, output);
    int64_t left = lm_tensor_count(output);
    for (int i = 0; i < readers && i < MAX_SLICERS; i++) {
        const lm_node *reader = lm_reader(uses, output, i);
        const int64_t count = reader->input[0] == output ? sliced_count(reader) : -1;
        if (count < 0)
            return false;
        left -= count;
    }
    return left >= 0 && readers <= MAX_SLICERS && !uses->is_output[output->id];
}

static lamina_status sink_below(lm_graph *graph, lm_node *function, lm_node *slicer) {
    slicer->input[0] = function->input[0];
    for (int i = 0; i < slicer->output_count; i++) {
        lm_tensor *wanted = slicer->output[i], *piece;
        lm_node *copy;
        LM_TRY(lm_add_twin(graph, wanted, function->input[0], &piece));
        lm_set_output(slicer, i, piece);
        LM_TRY(lm_make_node(graph, function, function->op, piece, NULL, wanted, &copy));
        LM_TRY(lm_take_place_of(graph, copy, function));
        LM_TRY(lm_graph_add_node(graph, copy));
    }
    return LAMINA_OK;
}

lamina_status lm_sink_functions(lm_graph *graph, const lm_uses *uses, const lm_lowering *lowering) {
    if (lowering->fuse == LAMINA_FUSE_NONE)
        return LAMINA_OK;
    const lm_graph before = *graph;
    bool *sinks; /* by the id of a function's output */
    LM_NEW(graph->arena, sinks, graph->tensor_count);
    for (int n = 0; n < before.node_count; n++)
        if (should_sink(uses, before.nodes[n]))
            sinks[before.nodes[n]->output[0]->id] = true;
    graph->nodes = NULL;
    graph->node_count = 0;
    for (int n = 0; n < before.node_count; n++) {
        lm_node *node = before.nodes[n];
        LM_TRY(lm_graph_add_node(graph, node));
        if (lm_input(node, 0) && sinks[node->input[0]->id])
            LM_TRY(sink_below(graph, node->input[0]->producer, node));
    }
    return LAMINA_OK;
}
