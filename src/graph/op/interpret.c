/* Whole graphs on references alone. */
#include "graph/op/family.h"

enum {
    SMALL_TENSOR = 1024, /* the most elements that shape arithmetic is taken to have */
    LISTED_AT_MOST = 40, /* unsupported nodes, so that the list fits in a message */
};

static bool is_needed(const lm_node *node, const int *uses) {
    for (int i = 0; i < node->output_count; i++)
        if (node->output[i] && uses[node->output[i]->id])
            return true;
    return false;
}

/* For each tensor, how often it is a graph output or an input of a node that the outputs need. */
static lamina_status count_uses(const lm_graph *graph, lm_arena *arena, int **counts) {
    int *uses;
    LM_NEW(arena, uses, graph->tensor_count);
    for (int i = 0; i < graph->output_count; i++)
        uses[graph->outputs[i]->id]++;
    for (int n = graph->node_count - 1; n >= 0; n--) {
        const lm_node *node = graph->nodes[n];
        if (!is_needed(node, uses))
            continue;
        for (int i = 0; i < node->input_count; i++)
            if (node->input[i])
                uses[node->input[i]->id]++;
    }
    *counts = uses;
    return LAMINA_OK;
}

typedef struct interpreter {
    lm_arena state, scratch;
    lm_graph *graph;  /* a clone, whose tensors hold the values */
    int *uses;        /* still to come, by tensor */
    lm_arena *memory; /* a node's results, under the id of its first output */
} interpreter;

static lm_arena *memory_of(const interpreter *run, const lm_node *needed) {
    int first = 0;
    while (!needed->output[first])
        first++;
    return &run->memory[needed->output[first]->id];
}

static lamina_status run_node(interpreter *run, const lm_evaluator *caller, lm_node *node) {
    lm_evaluator evaluator = *caller;
    evaluator.scratch = &run->scratch;
    evaluator.results = memory_of(run, node);
    for (int i = 0; i < node->output_count; i++)
        if (node->output[i])
            node->output[i]->data = NULL;
    for (int i = 0; i < node->input_count; i++)
        LM_REQUIRE(!node->input[i] || node->input[i]->data, "node '%s' reads '%s', which has no value", node->name,
                   node->input[i]->name);
    LM_TRY(lm_node_infer(node));
    LM_TRY(lm_node_evaluate(node, &evaluator));
    lm_arena_free(&run->scratch);
    for (int i = 0; i < node->input_count; i++) {
        const lm_tensor *input = node->input[i];
        if (input && --run->uses[input->id] == 0 && input->producer && !is_needed(input->producer, run->uses))
            lm_arena_free(memory_of(run, input->producer));
    }
    return LAMINA_OK;
}

static lamina_status bind_input(const lm_tensor *given, lm_tensor *input) {
    LM_REQUIRE(!input->quant.count || input->type == given->type, "input '%s' is %s, where %s is needed", input->name,
               lamina_type_name(given->type), lamina_type_name(input->type));
    input->type = given->type;
    input->shape = given->shape;
    input->data = given->data;
    if (!input->quant.count)
        input->quant = given->quant;
    return lm_shape_check(&input->shape);
}

static lamina_status interpret(interpreter *run, const lm_evaluator *evaluator, const lm_graph *source,
                               const lm_tensor *inputs, lm_tensor *outputs) {
    LM_TRY(lm_graph_clone(source, &run->state, &run->graph));
    const lm_graph *graph = run->graph;
    LM_TRY(count_uses(graph, &run->state, &run->uses));
    LM_NEW(&run->state, run->memory, graph->tensor_count);
    for (int i = 0; i < graph->input_count; i++) {
        LM_TRY(bind_input(&inputs[i], graph->inputs[i]));
        if (!lm_tensor_count(graph->inputs[i]))
            LM_TRY(lm_tensor_alloc(graph->inputs[i], &run->state));
    }
    for (int n = 0; n < graph->node_count; n++)
        if (is_needed(graph->nodes[n], run->uses))
            LM_TRY(run_node(run, evaluator, graph->nodes[n]));
    for (int i = 0; i < graph->output_count; i++) {
        const lm_tensor *result = graph->outputs[i];
        LM_REQUIRE(result->data, "output '%s' has no value", result->name);
        outputs[i] = (lm_tensor){.name = result->name, .type = result->type, .shape = result->shape};
        outputs[i].quant = result->quant;
        LM_ALLOCATED(outputs[i].data = lm_arena_copy(evaluator->results, result->data, lm_tensor_bytes(result), 1));
    }
    return LAMINA_OK;
}

lamina_status lm_interpret(const lm_evaluator *evaluator, const lm_graph *graph, const lm_tensor *inputs,
                           lm_tensor *outputs) {
    interpreter run = {0};
    const lamina_status status = interpret(&run, evaluator, graph, inputs, outputs);
    for (int i = 0; run.memory && i < graph->tensor_count; i++)
        lm_arena_free(&run.memory[i]);
    lm_arena_free(&run.scratch);
    lm_arena_free(&run.state);
    return status;
}

lamina_status lm_run_subgraph(const lm_evaluator *evaluator, const lm_graph *graph, const lm_tensor *inputs,
                              lm_tensor *outputs) {
    return (evaluator->run_subgraph ? evaluator->run_subgraph : lm_interpret)(evaluator, graph, inputs, outputs);
}

static bool is_unsupported(const lm_node *node) {
    return node->op != LM_OP_FUSED && !lm_op_has_reference(node->op);
}

typedef struct node_list {
    const lm_node **nodes;
    int count;
} node_list;

static lamina_status find_unsupported(const lm_graph *graph, lm_arena *arena, node_list *found) {
    int *uses;
    LM_TRY(count_uses(graph, arena, &uses));
    for (int n = 0; n < graph->node_count; n++) {
        const lm_node *node = graph->nodes[n];
        if (!is_needed(node, uses))
            continue;
        if (is_unsupported(node))
            LM_PUSH(arena, found->nodes, found->count, node);
        for (int i = 0; i < node->attr_count; i++)
            if (node->attrs[i].kind == LM_ATTR_GRAPH && node->attrs[i].graph)
                LM_TRY(find_unsupported(node->attrs[i].graph, arena, found));
    }
    return LAMINA_OK;
}

static const char *reason_of(const lm_node *node) {
    return node->unsupported ? node->unsupported : "the operator is not supported";
}

static bool same_cause(const lm_node *a, const lm_node *b) {
    return strcmp(a->source_op, b->source_op) == 0 && strcmp(reason_of(a), reason_of(b)) == 0;
}

/* A line per node. A list too long for a message has a line per cause instead, so that no cause is cut off. */
static lamina_status report_unsupported(node_list found) {
    const bool by_cause = found.count > LISTED_AT_MOST;
    lm_error_set("%d unsupported node%s:", found.count, found.count == 1 ? "" : "s");
    for (int line = 0; found.count && line < LISTED_AT_MOST; line++) {
        const lm_node *node = found.nodes[0];
        int left = 0;
        for (int i = 1; i < found.count; i++)
            if (!by_cause || !same_cause(node, found.nodes[i]))
                found.nodes[left++] = found.nodes[i];
        lm_error_append("\n  node '%s' (%s)", node->name, node->source_op);
        if (found.count - left > 1)
            lm_error_append(" and %d more", found.count - left - 1);
        lm_error_append(": %s", reason_of(node));
        found.count = left;
    }
    if (found.count)
        lm_error_append("\n  and %d more", found.count);
    return LAMINA_ERROR_UNSUPPORTED;
}

lamina_status lm_graph_check_supported(const lm_graph *graph) {
    lm_arena arena = {0};
    node_list found = {0};
    lamina_status status = find_unsupported(graph, &arena, &found);
    if (status == LAMINA_OK && found.count)
        status = report_unsupported(found);
    lm_arena_free(&arena);
    return status;
}

static bool is_small(const lm_tensor *tensor) {
    return lm_shape_is_known(&tensor->shape) && lm_tensor_count(tensor) <= SMALL_TENSOR;
}

static bool is_shape_arithmetic(const lm_node *node) {
    for (int i = 0; i < node->attr_count; i++)
        if (node->attrs[i].kind == LM_ATTR_GRAPH)
            return false;
    for (int i = 0; i < node->input_count && !lm_node_is(node, LM_OP_READS_SHAPE); i++)
        if (node->input[i] && !(node->input[i]->data && is_small(node->input[i])))
            return false;
    for (int i = 0; i < node->output_count && !lm_node_is(node, LM_OP_DYNAMIC); i++)
        if (node->output[i] && !is_small(node->output[i]))
            return false;
    return node->op != LM_OP_FUSED;
}

static lamina_status infer_and_fold(lm_node *node, const lm_evaluator *evaluator) {
    for (int i = 0; i < node->output_count; i++) {
        lm_tensor *output = node->output[i];
        if (!output)
            continue;
        output->data = NULL;
        if (lm_shape_is_known(&output->shape) && lm_shape_check(&output->shape) != LAMINA_OK)
            output->shape = LM_UNKNOWN_SHAPE;
    }
    /* An unsupported node keeps the shapes that its file declares, so that the rest can still be described. */
    if (is_unsupported(node))
        return LAMINA_OK;
    LM_TRY(lm_node_infer(node));
    if (node->op == LM_OP_CONSTANT)
        node->output[0]->data = lm_attr_find(node, "value", LM_ATTR_TENSOR)->tensor->data;
    else if (is_shape_arithmetic(node))
        LM_TRY(lm_node_evaluate(node, evaluator));
    return LAMINA_OK;
}

lamina_status lm_graph_infer(lm_graph *graph) {
    lm_arena scratch = {0};
    const lm_evaluator evaluator = {.scratch = &scratch, .results = graph->arena};
    lamina_status status = LAMINA_OK;
    for (int n = 0; n < graph->node_count && status == LAMINA_OK; n++) {
        status = infer_and_fold(graph->nodes[n], &evaluator);
        lm_arena_reset(&scratch);
    }
    lm_arena_free(&scratch);
    return status;
}
