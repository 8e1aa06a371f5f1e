/* A function of one tensor commutes with moving elements. It goes ahead of the move where it then merges with earlier
 * element-wise work, as in a detector's head. A lookup also does where it meets fewer elements, as before upsampling.
 */
#include "pass/passes.h"

enum { ENTRIES = 256, MAX_DEPTH = 8 };

typedef struct hoisting {
    lm_graph *graph;
    const lm_uses *uses;
    int known; /* tensors from here on were made by this pass, each for one reader */
    lm_node *function;
} hoisting;

/* The node that makes `tensor` for one reader and nothing else, or NULL. */
static lm_node *private_producer(const hoisting *state, const lm_tensor *tensor, int depth) {
    const bool is_private =
        depth < MAX_DEPTH && tensor->producer && (tensor->id >= state->known || lm_sole_reader(state->uses, tensor));
    return is_private && tensor->producer->output_count == 1 ? tensor->producer : NULL;
}

static bool is_lookup(const lm_node *node) {
    return node->op == LM_OP_TABLE && node->input[1]->data && lm_node_is_static(node);
}

/* How many of its first inputs the node moves as they are stored. */
static int moved_inputs(const hoisting *state, const lm_node *node) {
    if (lm_is_alias(node) && is_lookup(state->function))
        return !node->input[0]->data;
    const bool picks = node->op == LM_OP_RESIZE && lm_moves_first_input_only(node);
    const bool moves = picks || node->op == LM_OP_TRANSPOSE || lm_node_is(node, LM_OP_RESHAPES);
    const int count = node->op == LM_OP_CONCAT ? node->input_count : moves;
    for (int i = 0; i < count; i++)
        if (node->input[i]->data || !lm_tensor_same_encoding(node->input[i], node->output[0]))
            return 0;
    return lm_has_clamp(node) || node->output[0]->quant.count > 1 ? 0 : count;
}

static bool is_arithmetic(const lm_node *node) {
    if (node && lm_is_alias(node))
        node = node->input[0]->producer;
    return node && !lm_is_alias(node) && (is_lookup(node) || lm_node_is(node, LM_OP_ELEMENTWISE));
}

/* The fewest elements that need a pass of their own, for the function to be applied to all of `tensor`. */
static int64_t cost_of(const hoisting *state, const lm_tensor *tensor, int depth) {
    const lm_node *node = private_producer(state, tensor, depth);
    const int moved = node ? moved_inputs(state, node) : 0;
    if (!moved && is_arithmetic(node))
        return 0;
    int64_t ahead = 0;
    for (int i = 0; i < moved; i++)
        ahead += cost_of(state, node->input[i], depth + 1);
    return moved ? lm_min(ahead, lm_tensor_count(tensor)) : lm_tensor_count(tensor);
}

/* Appends nodes that make `output`, the function of `input`. Those that they replace are left unread. */
static lamina_status apply(const hoisting *state, lm_tensor *input, lm_tensor *output, int depth) {
    lm_graph *graph = state->graph;
    lm_node *function = state->function;
    lm_tensor *table = lm_input(function, 1);
    lm_node *old = input->producer, *node;
    const bool composes = table && private_producer(state, input, depth) && is_lookup(old);
    if (!composes && (cost_of(state, input, depth) == lm_tensor_count(input) || !moved_inputs(state, old))) {
        LM_TRY(lm_make_node(graph, function, function->op, input, table, output, &node));
        LM_TRY(lm_take_place_of(graph, node, function));
        return lm_graph_add_node(graph, node);
    }
    LM_TRY(lm_node_create(graph->arena, old->name, old->op, old->input, old->input_count, &output, 1, &node));
    LM_TRY(lm_take_place_of(graph, node, old));
    if (composes) {
        uint8_t both[ENTRIES];
        for (int i = 0; i < ENTRIES; i++)
            both[i] = ((const uint8_t *)table->data)[((const uint8_t *)old->input[1]->data)[i]];
        LM_TRY(lm_graph_add_constant(graph, table->name, table->type, table->shape, both, &node->input[1]));
    }
    for (int i = 0; i < moved_inputs(state, old); i++) {
        LM_TRY(lm_add_twin(graph, old->input[i], output, &node->input[i]));
        LM_TRY(apply(state, old->input[i], node->input[i], depth + 1));
    }
    return lm_graph_add_node(graph, node);
}

static bool gains(const hoisting *state, const lm_lowering *lowering) {
    const lm_node *node = state->function;
    if (!is_lookup(node) && !(lm_is_unary(node) && lowering->can_chain(node)))
        return false;
    const lm_tensor *input = node->input[0];
    if (is_lookup(node))
        return cost_of(state, input, 0) < lm_tensor_count(input);
    return lm_tensor_count(input) && cost_of(state, input, 0) == 0 && moved_inputs(state, input->producer);
}

lamina_status lm_hoist_functions(lm_graph *graph, const lm_uses *uses, const lm_lowering *lowering) {
    const lm_graph before = *graph;
    graph->nodes = NULL;
    graph->node_count = 0;
    for (int n = 0; n < before.node_count; n++) {
        lm_node *node = before.nodes[n];
        const hoisting state = {graph, uses, before.tensor_count, node};
        if (lowering->fuse != LAMINA_FUSE_NONE && gains(&state, lowering)) {
            LM_TRY(apply(&state, node->input[0], node->output[0], 0));
            LM_TRY(lm_move_origin(graph, node, node->output[0]->producer));
        } else {
            LM_TRY(lm_graph_add_node(graph, node));
        }
    }
    return LAMINA_OK;
}
