#include "quant/simplify.h"

#include "graph/decode.h"
#include "graph/op.h"

lamina_status lm_add_conversion(lm_graph *graph, lm_tensor *from, lm_tensor *to) {
    lm_node *node;
    LM_TRY(lm_node_create(graph->arena, to->name, LM_OP_CONVERT, &from, 1, &to, 1, &node));
    return lm_graph_add_node(graph, node);
}

lamina_status lm_add_variant(lm_graph *graph, const lm_tensor *like, const char *suffix, lm_tensor **variant) {
    const char *name = lm_arena_printf(graph->arena, "%s/%s", like->name, suffix);
    LM_ALLOCATED(name);
    return lm_graph_add_tensor(graph, name, LAMINA_FLOAT32, like->shape, variant);
}

/* Makes the node's inputs what `replacement` has for their ids, where it has something. */
static void redirect(lm_node *node, lm_tensor *const *replacement) {
    for (int i = 0; i < node->input_count; i++)
        if (node->input[i] && replacement[node->input[i]->id])
            node->input[i] = replacement[node->input[i]->id];
}

static lamina_status widen_tensor(lm_graph *graph, lm_tensor *tensor) {
    if (tensor->data) {
        float *reals;
        LM_NEW(graph->arena, reals, lm_tensor_count(tensor));
        lm_tensor_to_reals(tensor, reals);
        tensor->data = reals;
    }
    tensor->type = LAMINA_FLOAT32;
    return LAMINA_OK;
}

static lamina_status widen_node(lm_graph *graph, lm_node *node, lm_tensor *const *wide) {
    redirect(node, wide);
    for (int i = 0; i < node->output_count; i++)
        if (node->output[i] && wide[node->output[i]->id])
            (node->output[i] = wide[node->output[i]->id])->producer = node;
    if (node->op == LM_OP_CAST && lm_attr_int(node, "to", 0) == LAMINA_FLOAT16 && graph->format != LM_FORMAT_TFLITE) {
        node->record = NULL;
        LM_TRY(lm_attr_set_int(node, graph->arena, "to", LAMINA_FLOAT32));
    }
    return lm_graph_add_node(graph, node);
}

lamina_status lm_widen_halves(lm_graph *graph) {
    const lm_graph before = *graph;
    lm_tensor **wide; /* by the id of a float16 input or output */
    LM_NEW(graph->arena, wide, before.tensor_count);
    for (int i = 0; i < before.input_count + before.output_count; i++) {
        const lm_tensor *port = i < before.input_count ? before.inputs[i] : before.outputs[i - before.input_count];
        if (port->type == LAMINA_FLOAT16 && !port->data && !wide[port->id])
            LM_TRY(lm_add_variant(graph, port, "float32", &wide[port->id]));
    }
    for (int id = 0; id < before.tensor_count; id++)
        if (graph->tensors[id]->type == LAMINA_FLOAT16 && !wide[id] &&
            (graph->tensors[id]->producer || graph->tensors[id]->data))
            LM_TRY(widen_tensor(graph, graph->tensors[id]));
    graph->nodes = NULL;
    graph->node_count = 0;
    for (int i = 0; i < before.input_count; i++)
        if (wide[before.inputs[i]->id])
            LM_TRY(lm_add_conversion(graph, before.inputs[i], wide[before.inputs[i]->id]));
    for (int n = 0; n < before.node_count; n++)
        LM_TRY(widen_node(graph, before.nodes[n], wide));
    for (int i = 0; i < before.output_count; i++)
        if (wide[before.outputs[i]->id] && before.outputs[i]->producer)
            LM_TRY(lm_add_conversion(graph, wide[before.outputs[i]->id], before.outputs[i]));
    return LAMINA_OK;
}

static lamina_status fold_if_constant(lm_graph *graph, lm_node *node, lm_arena *scratch, bool *folded) {
    enum { SMALL = 1024 };
    int64_t allowance = SMALL;
    *folded = !lm_node_is(node, LM_OP_DYNAMIC);
    for (int i = 0; i < node->attr_count; i++)
        *folded &= node->attrs[i].kind != LM_ATTR_GRAPH;
    for (int i = 0; i < node->input_count && *folded; i++)
        if (node->input[i] && (*folded = node->input[i]->data))
            allowance += lm_tensor_count(node->input[i]);
    if (!*folded)
        return LAMINA_OK;
    LM_TRY(lm_node_infer(node));
    for (int i = 0; i < node->output_count && node->op != LM_OP_CONSTANT; i++)
        *folded &= !node->output[i] ||
                   (lm_shape_is_known(&node->output[i]->shape) && lm_tensor_count(node->output[i]) <= allowance);
    if (!*folded)
        return LAMINA_OK;
    lm_arena_reset(scratch);
    LM_TRY(lm_node_evaluate(node, &(lm_evaluator){.scratch = scratch, .results = graph->arena}));
    for (int i = 0; i < node->output_count; i++)
        if (node->output[i])
            node->output[i]->producer = NULL;
    return LAMINA_OK;
}

lamina_status lm_fold_constants(lm_graph *graph) {
    lm_arena scratch = {0};
    lamina_status status = LAMINA_OK;
    int kept = 0;
    for (int n = 0; n < graph->node_count && status == LAMINA_OK; n++) {
        bool folded;
        status = fold_if_constant(graph, graph->nodes[n], &scratch, &folded);
        if (!folded)
            graph->nodes[kept++] = graph->nodes[n];
    }
    graph->node_count = kept;
    lm_arena_free(&scratch);
    return status;
}

/* If the node gives one of its inputs times a number: that input, and `*factor` is multiplied by the number. */
static lm_tensor *scaled_input(const lm_node *node, float *factor) {
    const bool copies = node && (node->op == LM_OP_IDENTITY || node->op == LM_OP_CAST || node->op == LM_OP_CONVERT);
    if (!node || (!copies && node->op != LM_OP_MUL) || lm_has_clamp(node))
        return NULL;
    const int which = !copies && node->input[0]->data;
    lm_tensor *input = node->input[which];
    const lm_tensor *scalar = copies ? NULL : node->input[1 - which], *output = node->output[0];
    if (input->type != LAMINA_FLOAT32 || output->type != LAMINA_FLOAT32 || !lm_shape_is_known(&input->shape) ||
        !lm_shape_equal(&input->shape, &output->shape) || (scalar && (!scalar->data || lm_tensor_count(scalar) != 1)))
        return NULL;
    *factor *= scalar ? lm_tensor_real(scalar, 0) : 1;
    return input;
}

lamina_status lm_drop_identities(lm_graph *graph) {
    lm_tensor **same;
    LM_NEW(graph->arena, same, graph->tensor_count);
    for (int n = 0; n < graph->node_count; n++) {
        lm_node *node = graph->nodes[n];
        redirect(node, same);
        float factor = 1;
        lm_tensor *input = scaled_input(node, &factor);
        if (input && factor != 1) /* converters negate twice around an activation */
            input = scaled_input(input->producer, &factor);
        if (input && factor == 1)
            same[node->output[0]->id] = input;
    }
    return lm_graph_prune(graph);
}
