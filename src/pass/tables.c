/* Each node is evaluated by its reference on the 256 values of the tensor that it derives from, so a table keeps every
 * intermediate rounding. */
#include <string.h>

#include "pass/passes.h"

enum { ENTRIES = 256, MAX_OPERANDS = 3 };

/* A tensor as a function of `root`. */
typedef struct derivation {
    lm_tensor *root;
    void *values;
} derivation;

typedef struct builder {
    lm_graph *graph;
    const lm_uses *uses;
    lm_arena scratch;
    derivation *derived; /* by tensor id */
    uint8_t identity[ENTRIES];
} builder;

static derivation derivation_of(builder *state, lm_tensor *tensor) {
    if (state->derived[tensor->id].root || !lm_is_byte(tensor))
        return state->derived[tensor->id];
    return (derivation){tensor, state->identity};
}

/* Leaves `result->root` NULL unless the node depends on one 8-bit tensor and on scalars. */
static lamina_status derive(builder *state, const lm_node *node, derivation *result) {
    lm_tensor operand[MAX_OPERANDS], *operands[MAX_OPERANDS] = {0}, *root = NULL;
    for (int i = 0; i < node->input_count; i++) {
        lm_tensor *input = node->input[i];
        if (!input)
            continue;
        operand[i] = *input;
        operands[i] = &operand[i];
        operand[i].shape.rank = 0;
        if (input->data && lm_tensor_count(input) == 1)
            continue;
        const derivation from = derivation_of(state, input);
        if (input->data || input->quant.count > 1 || !from.root || (root && root != from.root))
            return LAMINA_OK;
        root = from.root;
        operand[i].shape = LM_SHAPE(ENTRIES);
        operand[i].data = from.values;
    }
    lm_tensor output = *node->output[0];
    if (!root || !lm_shape_equal(&root->shape, &output.shape) || output.quant.count > 1)
        return LAMINA_OK;
    output.shape = LM_SHAPE(ENTRIES);
    lm_node sample = *node;
    sample.input = operands;
    sample.output = (lm_tensor *[]){&output};
    LM_TRY(lm_node_evaluate(&sample, &(lm_evaluator){.scratch = &state->scratch, .results = &state->scratch}));
    *result = (derivation){root, output.data};
    return LAMINA_OK;
}

/* Whether the tensor will exist anyway, so that later tables had better start from it. */
static bool is_kept(const builder *state, const lm_tensor *tensor) {
    for (int i = 0; i < lm_reader_count(state->uses, tensor); i++) {
        const lm_node *reader = lm_reader(state->uses, tensor, i);
        if (!lm_node_is(reader, LM_OP_ELEMENTWISE))
            return true;
    }
    return state->uses->is_output[tensor->id];
}

/* Gathers the source nodes of the derivation that ends in `node`. */
static lamina_status gather_origin(builder *state, const lm_node *node, lm_node *table, int depth) {
    for (int i = 0; i < node->input_count && depth < LM_MAX_FUSED_PARTS; i++) {
        const lm_tensor *input = node->input[i];
        if (!input || input->data || !state->derived[input->id].root || !input->producer->origin_count)
            continue;
        LM_TRY(lm_move_origin(state->graph, input->producer, table));
        LM_TRY(gather_origin(state, input->producer, table, depth + 1));
    }
    return LAMINA_OK;
}

static lamina_status become_table(builder *state, lm_node *node, derivation from) {
    lm_graph *graph = state->graph;
    const lm_tensor *output = node->output[0];
    LM_TRY(gather_origin(state, node, node, 0));
    if (from.root->type == output->type && memcmp(from.values, state->identity, ENTRIES) == 0) {
        LM_TRY(lm_become(graph, node, LM_OP_CAST, from.root, NULL));
        return lm_attr_set_int(node, graph->arena, "to", output->type);
    }
    lm_tensor *table;
    LM_TRY(lm_graph_add_constant(graph, output->name, output->type, LM_SHAPE(ENTRIES), from.values, &table));
    return lm_become(graph, node, LM_OP_TABLE, from.root, table);
}

static lamina_status build(builder *state, lamina_fuse fuse) {
    LM_NEW(&state->scratch, state->derived, state->graph->tensor_count);
    for (int i = 0; i < ENTRIES; i++)
        state->identity[i] = (uint8_t)i;
    for (int n = 0; n < state->graph->node_count; n++) {
        lm_node *node = state->graph->nodes[n];
        derivation from = {0};
        if (lm_node_is(node, LM_OP_ELEMENTWISE) && node->op != LM_OP_TABLE && node->input_count <= MAX_OPERANDS &&
            lm_node_is_static(node))
            LM_TRY(derive(state, node, &from));
        if (!from.root)
            continue;
        const lm_tensor *output = node->output[0];
        if (lm_is_byte(output))
            LM_TRY(become_table(state, node, from));
        if (!lm_is_byte(output) || (fuse != LAMINA_FUSE_NONE && !is_kept(state, output)))
            state->derived[output->id] = from;
    }
    return LAMINA_OK;
}

lamina_status lm_build_tables(lm_graph *graph, const lm_uses *uses, const lm_lowering *lowering) {
    builder state = {.graph = graph, .uses = uses};
    const lamina_status status = build(&state, lowering->fuse);
    lm_arena_free(&state.scratch);
    return status;
}
