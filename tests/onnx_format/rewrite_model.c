/* rewrite_model IN OUT [EDIT]: reads a model, or builds a "zoo:" one, and writes it back. EDIT is a newer ONNX opset,
 * or "int8" to store the weights of each Conv as integers. */
#include <stdlib.h>
#include <string.h>

#include "format/format.h"
#include "zoo/zoo.h"

/* The weights, which must be whole numbers, go through DequantizeLinear with a scale of 1 for each filter. The new
 * tensors and the node all ask for names that are taken. */
static lamina_status dequantise_weights(lm_graph *graph, lm_node *conv) {
    const lm_tensor *weights = conv->input[1];
    lm_tensor *inputs[2];
    lm_node *node;
    LM_TRY(lm_graph_add_constant(graph, weights->name, LAMINA_INT8, weights->shape, NULL, &inputs[0]));
    LM_TRY(
        lm_graph_add_constant(graph, weights->name, LAMINA_FLOAT32, LM_SHAPE(weights->shape.dim[0]), NULL, &inputs[1]));
    for (int64_t i = 0; i < lm_tensor_count(weights); i++)
        ((int8_t *)inputs[0]->data)[i] = (int8_t)lm_tensor_int(weights, i);
    for (int64_t i = 0; i < weights->shape.dim[0]; i++)
        ((float *)inputs[1]->data)[i] = 1;
    LM_TRY(lm_graph_add_tensor(graph, graph->outputs[0]->name, LAMINA_FLOAT32, weights->shape, &conv->input[1]));
    LM_TRY(lm_node_create(graph->arena, conv->name, LM_OP_DEQUANTIZE_LINEAR, inputs, 2, &conv->input[1], 1, &node));
    LM_TRY(lm_attr_set_int(node, graph->arena, "axis", 0));
    return lm_graph_add_node(graph, node);
}

static lamina_status store_as_int8(lm_graph *graph) {
    lm_node **nodes = graph->nodes;
    const int count = graph->node_count;
    graph->nodes = NULL;
    graph->node_count = 0;
    for (int i = 0; i < count; i++) {
        if (nodes[i]->op == LM_OP_CONV)
            LM_TRY(dequantise_weights(graph, nodes[i]));
        LM_TRY(lm_graph_add_node(graph, nodes[i]));
    }
    return lm_graph_set_metadata(graph, "weights", "int8", strlen("int8"));
}

static lamina_status rewrite(lm_arena *arena, const char *from, const char *to, const char *edit) {
    lm_graph *graph;
    LM_TRY(lm_zoo_is_name(from) ? lm_zoo_build(arena, from, &graph) : lm_model_read(arena, from, &graph));
    if (edit)
        LM_TRY(lm_graph_clone(graph, arena, &graph));
    if (edit && strcmp(edit, "int8") == 0)
        LM_TRY(store_as_int8(graph));
    else if (edit)
        graph->opset = (int)strtol(edit, NULL, 10);
    lm_bytes content;
    LM_TRY_IN(lm_model_serialize(graph->arena, graph, &content), "%s", to);
    return lm_file_write(to, content);
}

int main(int count, char **arguments) {
    if (count != 3 && count != 4) {
        fputs("usage: rewrite_model IN OUT [EDIT]\n", stderr);
        return 2;
    }
    lm_arena arena = {0};
    const lamina_status status = rewrite(&arena, arguments[1], arguments[2], arguments[3]);
    if (status != LAMINA_OK)
        fprintf(stderr, "%s\n", lamina_last_error());
    lm_arena_free(&arena);
    return status != LAMINA_OK;
}
