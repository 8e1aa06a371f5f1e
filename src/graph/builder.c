#include "graph/builder.h"

#include <stdarg.h>

#include "graph/op.h"

bool lm_build_check(lm_builder *builder, lamina_status status) {
    if (builder->status == LAMINA_OK)
        builder->status = status;
    return builder->status == LAMINA_OK;
}

static void *allocated(lm_builder *builder, void *memory) {
    if (builder->status == LAMINA_OK && !memory)
        builder->status = lm_out_of_memory();
    return builder->status == LAMINA_OK ? memory : NULL;
}

void *lm_build_alloc(lm_builder *builder, int64_t count, size_t size) {
    return allocated(builder, lm_arena_alloc(builder->graph->arena, (size_t)count, size));
}

void lm_build_scope(lm_builder *builder, const char *format, ...) {
    char text[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    builder->scope = allocated(builder, lm_arena_string(builder->graph->arena, text));
}

static const char *numbered(const lm_builder *builder, const char *kind, int number) {
    const char *scope = builder->scope ? builder->scope : "";
    return lm_arena_printf(builder->graph->arena, "%s%s%s_%d", scope, *scope ? "/" : "", kind, number);
}

lm_tensor *lm_build_input(lm_builder *builder, const char *name, lamina_type type, lamina_shape shape) {
    lm_tensor *tensor;
    const bool made = builder->status == LAMINA_OK &&
                      lm_build_check(builder, lm_graph_add_tensor(builder->graph, name, type, shape, &tensor)) &&
                      lm_build_check(builder, lm_graph_add_input(builder->graph, tensor));
    return made ? tensor : NULL;
}

void lm_build_output(lm_builder *builder, const char *name, lm_tensor *tensor) {
    if (builder->status == LAMINA_OK && lm_build_check(builder, lm_graph_add_output(builder->graph, tensor)))
        tensor->name = name;
}

lm_tensor *lm_build_constant(lm_builder *builder, lamina_type type, lamina_shape shape, const void *data) {
    const char *name = allocated(builder, (void *)numbered(builder, "constant", builder->graph->tensor_count));
    lm_tensor *tensor;
    const bool made =
        name && lm_build_check(builder, lm_graph_add_constant(builder->graph, name, type, shape, data, &tensor));
    return made ? tensor : NULL;
}

static lamina_status copy_attr(lm_node *node, lm_arena *arena, const lm_attr *attr) {
    switch (attr->kind) {
    case LM_ATTR_INTS: return lm_attr_set_ints(node, arena, attr->name, attr->ints, attr->count);
    case LM_ATTR_FLOATS: return lm_attr_set_float(node, arena, attr->name, attr->floats[0]);
    case LM_ATTR_STRINGS: return lm_attr_set_string(node, arena, attr->name, attr->strings[0]);
    default: return lm_attr_set(node, arena, *attr);
    }
}

static lamina_status add_node(const lm_builder *builder, const lm_node_spec *spec, lm_node **node) {
    lm_graph *graph = builder->graph;
    const char *name = numbered(builder, lm_op_name(spec->op), graph->node_count);
    LM_ALLOCATED(name);
    const int output_count = (int)lm_max(spec->output_count, 1);
    int input_count = LM_COUNT(spec->inputs);
    while (input_count && !spec->inputs[input_count - 1])
        input_count--;
    lm_tensor **outputs;
    LM_NEW(graph->arena, outputs, output_count);
    for (int i = 0; i < output_count; i++) {
        const char *output_name = i ? lm_arena_printf(graph->arena, "%s:%d", name, i) : name;
        LM_ALLOCATED(output_name);
        LM_TRY(lm_graph_add_tensor(graph, output_name, LAMINA_TYPE_UNKNOWN, LM_UNKNOWN_SHAPE, &outputs[i]));
    }
    LM_TRY(lm_node_create(graph->arena, name, spec->op, spec->inputs, input_count, outputs, output_count, node));
    for (int i = 0; i < LM_COUNT(spec->attrs) && spec->attrs[i].name; i++)
        LM_TRY(copy_attr(*node, graph->arena, &spec->attrs[i]));
    LM_TRY(lm_node_infer(*node));
    return lm_graph_add_node(graph, *node);
}

lm_tensor *lm_build_node(lm_builder *builder, const lm_node_spec *spec) {
    lm_node *node = NULL;
    return builder->status == LAMINA_OK && lm_build_check(builder, add_node(builder, spec, &node)) ? node->output[0]
                                                                                                   : NULL;
}

lm_tensor *lm_build_sibling(const lm_tensor *first, int output) {
    return first ? lm_output_of(first->producer, output) : NULL;
}
