#include "base/machine.h"
#include "pass/passes.h"

typedef struct sweep {
    lm_graph *graph;
    lm_arena scratch;
    size_t folded_bytes;
} sweep;

static lamina_status visit(sweep *state, lm_node *node);

/* Such a node's readers can take its input instead, so it is not folded: weights stay quantised. */
static bool dequantises(const lm_node *node) {
    return node->op == LM_OP_CONVERT && node->input[0]->quant.count && lm_is_plain_float(node->output[0]) &&
           !lm_has_clamp(node);
}

/* The float tensor of which `tensor` is the negative, or NULL. Some converters negate everything twice. */
static lm_tensor *negative_of(const lm_tensor *tensor) {
    const lm_node *node = tensor->producer;
    if (!node || (node->op != LM_OP_MUL && node->op != LM_OP_NEG) || !lm_is_plain_float(tensor) || lm_has_clamp(node))
        return NULL;
    const lm_tensor *factor = lm_input(node, 1);
    const bool negates =
        node->op == LM_OP_NEG || (factor->data && lm_tensor_count(factor) == 1 && lm_tensor_real(factor, 0) == -1);
    return negates && lm_is_plain_float(node->input[0]) && lm_shape_equal(&node->input[0]->shape, &tensor->shape)
               ? node->input[0]
               : NULL;
}

/* The tensor that `node` may read in place of `tensor` with the same result, or NULL. */
static lm_tensor *look_through(const lm_node *node, const lm_tensor *tensor) {
    const lm_node *producer = tensor->producer;
    if (!producer || producer->input_count != 1 || !producer->input[0])
        return NULL;
    lm_tensor *before = producer->input[0];
    const bool same_type = before->type == tensor->type && tensor->type != LAMINA_TYPE_UNKNOWN;
    const bool passes_on =
        producer->op == LM_OP_IDENTITY || producer->op == LM_OP_CONVERT || producer->op == LM_OP_CAST;
    if (passes_on && same_type && lm_tensor_same_encoding(before, tensor) && !lm_has_clamp(producer))
        return before;
    if (producer->op == LM_OP_CAST && node->op == LM_OP_CAST && same_type)
        return before;
    return dequantises(producer) && lm_node_is(node, LM_OP_REAL) ? before : NULL;
}

/* Float16 graphs are computed in float32. */
static lamina_status widen(sweep *state, lm_node *node, int index) {
    lm_tensor *narrow = node->input[index];
    lm_node *convert;
    LM_TRY(lm_add_twin(state->graph, narrow, NULL, &node->input[index]));
    LM_TRY(lm_make_node(state->graph, node, LM_OP_CONVERT, narrow, NULL, node->input[index], &convert));
    return visit(state, convert);
}

static lamina_status simplify_inputs(sweep *state, lm_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        if (!node->input[i])
            continue;
        for (lm_tensor *once; (once = negative_of(node->input[i])) && negative_of(once);
             node->input[i] = negative_of(once)) {
            LM_TRY(lm_move_origin(state->graph, once->producer, node));
            LM_TRY(lm_move_origin(state->graph, node->input[i]->producer, node));
        }
        for (lm_tensor *before; (before = look_through(node, node->input[i])); node->input[i] = before)
            LM_TRY(lm_move_origin(state->graph, node->input[i]->producer, node));
        if (node->input[i]->type == LAMINA_FLOAT16 && lm_node_is(node, LM_OP_REAL) && node->op != LM_OP_CONVERT)
            LM_TRY(widen(state, node, i));
    }
    return LAMINA_OK;
}

/* PyTorch assigns to rows by expanding their numbers to the size of all the values. */
static lamina_status skip_expansion(sweep *state, lm_node *node) {
    lm_node *expand = node->op == LM_OP_SCATTER_ELEMENTS ? lm_made_by(lm_input(node, 1), LM_OP_EXPAND) : NULL;
    if (!expand)
        return LAMINA_OK;
    node->input[1] = expand->input[0];
    LM_TRY(lm_attr_set_int(node, state->graph->arena, "spreads_indices", 1));
    return lm_move_origin(state->graph, expand, node);
}

static bool is_foldable(const lm_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        const lm_tensor *input = node->input[i];
        if (input && !(lm_node_is(node, LM_OP_READS_SHAPE) ? lm_shape_is_known(&input->shape) : input->data != NULL))
            return false;
    }
    return node->op != LM_OP_LOOP && !dequantises(node); /* a loop may run for as long as it likes, but not here */
}

static lamina_status fold_node(sweep *state, lm_node *node) {
    for (int i = 0; i < node->output_count && lm_node_is_static(node); i++)
        state->folded_bytes += node->output[i] ? lm_tensor_bytes(node->output[i]) : 0;
    if (state->folded_bytes > lm_memory_available())
        return lm_fail(LAMINA_ERROR_LIMIT, "node %s: its constants need %zu MiB, more than the memory available",
                       node->name, state->folded_bytes >> 20);
    lm_arena_reset(&state->scratch);
    LM_TRY(lm_node_evaluate(node, &(lm_evaluator){.scratch = &state->scratch, .results = state->graph->arena}));
    for (int i = 0; i < node->output_count; i++)
        if (node->output[i])
            node->output[i]->producer = NULL;
    return LAMINA_OK;
}

static lamina_status visit(sweep *state, lm_node *node) {
    static lm_expander *const expanders[] = {lm_expand_quantisation,        lm_expand_quantised_move,
                                             lm_expand_batch_normalization, lm_expand_group_normalization,
                                             lm_expand_constant_if,         lm_expand_cast_like,
                                             lm_expand_sequence_item,       lm_expand_einsum,
                                             lm_expand_packed_product,      lm_expand_composite};
    LM_TRY(simplify_inputs(state, node));
    LM_TRY(skip_expansion(state, node));
    LM_TRY(lm_node_infer(node));
    for (int e = 0; e < LM_COUNT(expanders); e++) {
        lm_expansion expansion = {0};
        LM_TRY(expanders[e](state->graph, node, &expansion));
        for (int i = 0; i < expansion.count; i++)
            LM_TRY(visit(state, expansion.nodes[i]));
        if (expansion.count)
            return LAMINA_OK;
    }
    return is_foldable(node) ? fold_node(state, node) : lm_graph_add_node(state->graph, node);
}

static lamina_status sweep_nodes(sweep *state) {
    lm_graph *graph = state->graph;
    const lm_graph before = *graph;
    bool *is_half;
    LM_NEW(graph->arena, is_half, graph->output_count);
    for (int i = 0; i < graph->output_count; i++)
        is_half[i] = graph->outputs[i]->type == LAMINA_FLOAT16;
    graph->nodes = NULL;
    graph->node_count = 0;
    for (int n = 0; n < before.node_count; n++)
        LM_TRY(visit(state, before.nodes[n]));
    for (int i = 0; i < graph->output_count; i++) {
        lm_tensor *wide = graph->outputs[i];
        /* Where the shape is not known yet, neither is the type: it is only what the file declared. */
        if (!is_half[i] || (wide->type == LAMINA_FLOAT16 && lm_shape_is_known(&wide->shape)))
            continue;
        lm_node *narrow;
        LM_TRY(lm_add_twin(graph, wide, &(lm_tensor){.type = LAMINA_FLOAT16}, &graph->outputs[i]));
        LM_TRY(
            lm_make_node(graph, &(lm_node){.name = wide->name}, LM_OP_CONVERT, wide, NULL, graph->outputs[i], &narrow));
        LM_TRY(visit(state, narrow));
    }
    return LAMINA_OK;
}

lamina_status lm_fold(lm_graph *graph) {
    sweep state = {.graph = graph};
    const lamina_status status = sweep_nodes(&state);
    lm_arena_free(&state.scratch);
    return status;
}
