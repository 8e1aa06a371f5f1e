/* edit_tflite MODEL OUTPUT [EDIT...] writes a clone of a TFLite model, edited as the tools edit one:
 *   output=TENSOR   makes that tensor the only output, and drops what it does not need
 *   input=TENSOR    makes that tensor the only input, and drops what made it
 *   metadata=KEY    sets the key to "edited"
 *   quantise        turns a model of one float convolution without a bias into int8, with one */
#include <string.h>

#include "format/format.h"

static lamina_status int8_twin(lm_graph *graph, const lm_tensor *real, float scale, lm_tensor **twin) {
    const char *name = lm_arena_printf(graph->arena, "%s_int8", real->name);
    LM_ALLOCATED(name);
    LM_TRY(lm_graph_add_tensor(graph, name, LAMINA_INT8, real->shape, twin));
    return lm_tensor_set_quant(*twin, graph->arena, scale, 3);
}

static lamina_status add_conversion(lm_graph *graph, lm_tensor *from, lm_tensor *to) {
    lm_node *node;
    LM_TRY(lm_node_create(graph->arena, to->name, LM_OP_CONVERT, &from, 1, &to, 1, &node));
    return lm_graph_add_node(graph, node);
}

static lamina_status quantise(lm_graph *graph) {
    static const float input_scale = 1.0f / 32, scales[] = {0.03f, 0.04f, 0.05f, 0.06f};
    static const int32_t zeros[LM_COUNT(scales)];
    lm_node *conv = graph->nodes[0];
    lm_tensor *weights = conv->input[1], *bias;
    const float *reals = weights->data;
    weights->type = LAMINA_INT8;
    weights->quant = (lm_quant){LM_COUNT(scales), 0, scales, zeros};
    LM_TRY(lm_tensor_alloc(weights, graph->arena));
    lm_tensor_from_reals(weights, reals);

    int32_t ones[LM_COUNT(scales)];
    for (int i = 0; i < LM_COUNT(scales); i++)
        ones[i] = (int32_t)(1 / (input_scale * scales[i]));
    LM_TRY(lm_graph_add_constant(graph, "bias", LAMINA_INT32, LM_SHAPE(LM_COUNT(scales)), ones, &bias));
    LM_TRY(lm_node_set_input(conv, graph->arena, 2, bias));
    LM_TRY(int8_twin(graph, graph->inputs[0], input_scale, &conv->input[0]));
    LM_TRY(int8_twin(graph, graph->outputs[0], 0.25f, &conv->output[0]));
    graph->node_count = 0;
    LM_TRY(add_conversion(graph, graph->inputs[0], conv->input[0]));
    LM_TRY(lm_graph_add_node(graph, conv));
    return add_conversion(graph, conv->output[0], graph->outputs[0]);
}

static lamina_status apply(lm_graph *graph, const char *edit) {
    const char *value = strchr(edit, '=');
    if (!value)
        return quantise(graph);
    if (edit[0] == 'm')
        return lm_graph_set_metadata(graph, value + 1, "edited", strlen("edited"));
    lm_tensor *tensor = lm_graph_find_tensor(graph, value + 1);
    LM_REQUIRE(tensor, "no tensor is named %s", value + 1);
    if (edit[0] == 'i') {
        tensor->producer = NULL;
        graph->input_count = 0;
        LM_TRY(lm_graph_add_input(graph, tensor));
    } else {
        graph->output_count = 0;
        LM_TRY(lm_graph_add_output(graph, tensor));
    }
    return lm_graph_prune(graph);
}

static lamina_status rewrite(lm_arena *arena, int count, char **arguments) {
    lm_graph *source, *graph;
    LM_REQUIRE(count >= 2, "usage: edit_tflite MODEL OUTPUT [EDIT...]");
    LM_TRY(lm_model_read(arena, arguments[0], &source));
    LM_TRY(lm_graph_clone(source, arena, &graph));
    for (int i = 2; i < count; i++)
        LM_TRY(apply(graph, arguments[i]));
    lm_bytes content;
    LM_TRY_IN(lm_model_serialize(graph->arena, graph, &content), "%s", arguments[1]);
    return lm_file_write(arguments[1], content);
}

int main(int argc, char **argv) {
    lm_arena arena = {0};
    const lamina_status status = rewrite(&arena, argc - 1, argv + 1);
    if (status != LAMINA_OK)
        fprintf(stderr, "%s\n", lamina_last_error());
    lm_arena_free(&arena);
    return status != LAMINA_OK;
}
