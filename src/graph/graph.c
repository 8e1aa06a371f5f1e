#include "graph/graph.h"

#include <string.h>

#include "graph/op.h"

lamina_status lm_graph_create(lm_arena *arena, const char *name, lm_graph **graph) {
    LM_NEW(arena, *graph, 1);
    **graph = (lm_graph){.arena = arena, .name = name};
    return LAMINA_OK;
}

lamina_status lm_graph_add_tensor(lm_graph *graph, const char *name, lamina_type type, lamina_shape shape,
                                  lm_tensor **tensor) {
    lm_tensor *added;
    LM_NEW(graph->arena, added, 1);
    *added = (lm_tensor){.name = name, .type = type, .shape = shape, .id = graph->tensor_count};
    LM_PUSH(graph->arena, graph->tensors, graph->tensor_count, added);
    *tensor = added;
    return LAMINA_OK;
}

lamina_status lm_graph_add_constant(lm_graph *graph, const char *name, lamina_type type, lamina_shape shape,
                                    const void *data, lm_tensor **tensor) {
    LM_TRY(lm_graph_add_tensor(graph, name, type, shape, tensor));
    LM_TRY(lm_tensor_alloc(*tensor, graph->arena));
    if (data)
        memcpy((*tensor)->data, data, lm_tensor_bytes(*tensor));
    else
        memset((*tensor)->data, 0, lm_tensor_bytes(*tensor));
    return LAMINA_OK;
}

lamina_status lm_graph_add_input(lm_graph *graph, lm_tensor *tensor) {
    LM_PUSH(graph->arena, graph->inputs, graph->input_count, tensor);
    return LAMINA_OK;
}

lamina_status lm_graph_add_output(lm_graph *graph, lm_tensor *tensor) {
    LM_PUSH(graph->arena, graph->outputs, graph->output_count, tensor);
    return LAMINA_OK;
}

lamina_status lm_node_create(lm_arena *arena, const char *name, lm_op op, lm_tensor *const *inputs, int input_count,
                             lm_tensor *const *outputs, int output_count, lm_node **node) {
    lm_node *made;
    LM_NEW(arena, made, 1);
    *made = (lm_node){
        .name = name, .op = op, .source_op = lm_op_name(op), .input_count = input_count, .output_count = output_count};
    LM_ALLOCATED(made->input = lm_arena_copy(arena, inputs, (size_t)input_count, sizeof(lm_tensor *)));
    LM_ALLOCATED(made->output = lm_arena_copy(arena, outputs, (size_t)output_count, sizeof(lm_tensor *)));
    for (int i = 0; i < output_count; i++)
        if (outputs[i])
            outputs[i]->producer = made;
    *node = made;
    return LAMINA_OK;
}

lamina_status lm_graph_add_node(lm_graph *graph, lm_node *node) {
    LM_PUSH(graph->arena, graph->nodes, graph->node_count, node);
    return LAMINA_OK;
}

lamina_status lm_node_set_input(lm_node *node, lm_arena *arena, int index, lm_tensor *tensor) {
    if (index >= node->input_count) {
        lm_tensor **longer;
        LM_NEW(arena, longer, index + 1);
        memcpy(longer, node->input, (size_t)node->input_count * sizeof(lm_tensor *));
        node->input = longer;
        node->input_count = index + 1;
    }
    node->input[index] = tensor;
    return LAMINA_OK;
}

static void point_at_clones(const lm_graph *clone, lm_tensor **tensors, int count) {
    for (int i = 0; i < count; i++)
        if (tensors[i])
            tensors[i] = clone->tensors[tensors[i]->id];
}

static lamina_status clone_node(lm_graph *clone, const lm_node *source) {
    lm_arena *arena = clone->arena;
    lm_node *node;
    LM_ALLOCATED(node = lm_arena_copy(arena, source, 1, sizeof *source));
    LM_ALLOCATED(node->input = lm_arena_copy(arena, source->input, (size_t)node->input_count, sizeof(lm_tensor *)));
    LM_ALLOCATED(node->output = lm_arena_copy(arena, source->output, (size_t)node->output_count, sizeof(lm_tensor *)));
    point_at_clones(clone, node->input, node->input_count);
    point_at_clones(clone, node->output, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        if (node->output[i])
            node->output[i]->producer = node;
    node->attrs = NULL;
    node->origin = NULL;
    node->attr_count = node->origin_count = 0;
    for (int i = 0; i < source->attr_count; i++)
        LM_PUSH(arena, node->attrs, node->attr_count, source->attrs[i]);
    for (int i = 0; i < source->origin_count; i++)
        LM_PUSH(arena, node->origin, node->origin_count, source->origin[i]);
    if (!source->origin_count)
        LM_PUSH(arena, node->origin, node->origin_count, source);
    return lm_graph_add_node(clone, node);
}

lamina_status lm_graph_clone(const lm_graph *source, lm_arena *arena, lm_graph **clone) {
    lm_graph *graph;
    LM_TRY(lm_graph_create(arena, source->name, &graph));
    graph->format = source->format;
    graph->producer = source->producer;
    graph->signature = source->signature;
    graph->opset = source->opset;
    graph->record = source->record;
    for (int i = 0; i < source->tensor_count; i++) {
        lm_tensor *tensor;
        LM_ALLOCATED(tensor = lm_arena_copy(arena, source->tensors[i], 1, sizeof *tensor));
        tensor->producer = NULL;
        LM_PUSH(arena, graph->tensors, graph->tensor_count, tensor);
    }
    for (int i = 0; i < source->node_count; i++)
        LM_TRY(clone_node(graph, source->nodes[i]));
    for (int i = 0; i < source->input_count; i++)
        LM_TRY(lm_graph_add_input(graph, graph->tensors[source->inputs[i]->id]));
    for (int i = 0; i < source->output_count; i++)
        LM_TRY(lm_graph_add_output(graph, graph->tensors[source->outputs[i]->id]));
    for (int i = 0; i < source->metadata_count; i++)
        LM_PUSH(arena, graph->metadata, graph->metadata_count, source->metadata[i]);
    *clone = graph;
    return LAMINA_OK;
}

lamina_status lm_graph_prune(lm_graph *graph) {
    bool *needed;
    LM_NEW(graph->arena, needed, graph->tensor_count);
    for (int i = 0; i < graph->output_count; i++)
        needed[graph->outputs[i]->id] = true;
    int first_kept = graph->node_count;
    for (int n = graph->node_count - 1; n >= 0; n--) {
        lm_node *node = graph->nodes[n];
        bool keep = false;
        for (int i = 0; i < node->output_count; i++)
            keep |= node->output[i] && needed[node->output[i]->id] && node->output[i]->producer == node;
        if (!keep)
            continue;
        for (int i = 0; i < node->input_count; i++)
            if (node->input[i])
                needed[node->input[i]->id] = true;
        graph->nodes[--first_kept] = node;
    }
    graph->node_count -= first_kept;
    if (first_kept)
        memmove(graph->nodes, graph->nodes + first_kept, (size_t)graph->node_count * sizeof(lm_node *));
    return LAMINA_OK;
}

lm_tensor *lm_graph_find_tensor(const lm_graph *graph, const char *name) {
    for (int i = 0; i < graph->tensor_count; i++)
        if (strcmp(graph->tensors[i]->name, name) == 0)
            return graph->tensors[i];
    return NULL;
}

const lm_metadata *lm_graph_metadata(const lm_graph *graph, const char *key) {
    for (int i = 0; i < graph->metadata_count; i++)
        if (strcmp(graph->metadata[i].key, key) == 0)
            return &graph->metadata[i];
    return NULL;
}

lamina_status lm_graph_set_metadata(lm_graph *graph, const char *key, const void *value, size_t size) {
    const char *copy = lm_arena_substring(graph->arena, value, size);
    LM_ALLOCATED(copy);
    const lm_metadata entry = {key, {(const uint8_t *)copy, size}}, *old = lm_graph_metadata(graph, key);
    if (old)
        graph->metadata[old - graph->metadata] = entry;
    else
        LM_PUSH(graph->arena, graph->metadata, graph->metadata_count, entry);
    return LAMINA_OK;
}
