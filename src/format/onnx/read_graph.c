/* A model's messages to a graph: names become tensors, subgraphs are closed and nodes are put in order. */
#include "format/onnx/read.h"
#include "format/onnx/spell.h"

/* No operator has nearly so many, and looking one up takes time in their number. */
enum { MAX_ATTRIBUTES = 256 };

/* What one node's subgraphs use of the graph around them. */
typedef struct capture_list {
    lm_tensor **tensors;
    int count;
    lm_map by_name;
} capture_list;

/* A graph being read. */
typedef struct graph_scope {
    onnx_reader *reader;
    lm_graph *graph;
    lm_map tensors; /* by name */
    struct graph_scope *outer;
    capture_list *captures; /* of the outer node that holds this graph */
    int depth;
} graph_scope;

static lamina_status read_graph(graph_scope *scope, onnx_graph *message);

/* The reader made every record, and may change them until it returns. */
static onnx_tensor_record *record_of(const lm_tensor *tensor) {
    return (onnx_tensor_record *)tensor->record;
}

static lamina_status define(graph_scope *scope, const char *name, lm_tensor **tensor) {
    LM_REQUIRE(*name, "a tensor has no name");
    LM_REQUIRE(!lm_map_get(&scope->tensors, name), "tensor \"%s\" is defined twice", name);
    onnx_tensor_record *record;
    LM_NEW(scope->reader->arena, record, 1);
    LM_TRY(lm_graph_add_tensor(scope->graph, name, LAMINA_TYPE_UNKNOWN, LM_UNKNOWN_SHAPE, tensor));
    (*tensor)->record = record;
    return lm_map_put(&scope->tensors, &scope->reader->scratch, name, *tensor);
}

static lamina_status use(graph_scope *scope, const char *name, lm_tensor **tensor) {
    *tensor = lm_map_get(&scope->tensors, name);
    if (!*tensor) {
        LM_REQUIRE(scope->outer, "tensor \"%s\" is not defined", name);
        lm_arena *scratch = &scope->reader->scratch;
        capture_list *captures = scope->captures;
        lm_tensor *captured;
        LM_TRY(use(scope->outer, name, &captured));
        if (!lm_map_get(&captures->by_name, name)) {
            LM_TRY(lm_map_put(&captures->by_name, scratch, name, captured));
            LM_PUSH(scratch, captures->tensors, captures->count, captured);
        }
        LM_TRY(define(scope, name, tensor));
        record_of(*tensor)->widened = record_of(captured)->widened;
    }
    record_of(*tensor)->used = true;
    return LAMINA_OK;
}

static lamina_status mark_unsupported_type(lm_arena *arena, lm_tensor *tensor, int64_t code) {
    if (!tensor->type)
        LM_ALLOCATED(record_of(tensor)->unsupported = lm_arena_printf(arena, "of type %s", lm_onnx_type_name(code)));
    return LAMINA_OK;
}

static lamina_status read_initializer(graph_scope *scope, onnx_tensor *initializer) {
    lm_tensor *tensor;
    LM_TRY(define(scope, initializer->name, &tensor));
    LM_TRY(lm_onnx_read_tensor(scope->reader, initializer, tensor));
    record_of(tensor)->initializer = initializer;
    LM_TRY(lm_onnx_widen_nibbles(scope->reader, initializer, tensor, &record_of(tensor)->widened));
    return mark_unsupported_type(scope->reader->arena, tensor, initializer->data_type);
}

static lamina_status read_initializers(graph_scope *scope, const onnx_graph *message) {
    for (size_t i = 0; i < message->n_initializer; i++)
        LM_TRY_IN(read_initializer(scope, message->initializer[i]), "tensor \"%s\"", message->initializer[i]->name);
    for (size_t i = 0; i < message->n_sparse_initializer; i++) {
        const onnx_sparse_tensor *sparse = message->sparse_initializer[i];
        onnx_tensor *dense;
        LM_REQUIRE(sparse->values && sparse->indices, "a sparse tensor lacks its values or their indices");
        LM_TRY_IN(lm_onnx_densify(scope->reader, sparse, &dense), "tensor \"%s\"", sparse->values->name);
        LM_TRY(read_initializer(scope, dense));
    }
    return LAMINA_OK;
}

static bool is_initializer(const lm_tensor *tensor) {
    return tensor && !record_of(tensor)->declared && record_of(tensor)->initializer;
}

static lamina_status read_input(graph_scope *scope, const onnx_value *value) {
    lm_tensor *tensor = lm_map_get(&scope->tensors, value->name);
    if (is_initializer(tensor)) {
        record_of(tensor)->declared = value;
        record_of(tensor)->listed_as_input = true;
        return LAMINA_OK;
    }
    LM_TRY(define(scope, value->name, &tensor));
    LM_TRY_IN(lm_onnx_read_declaration(scope->reader, value, tensor), "input \"%s\"", value->name);
    record_of(tensor)->declared = value;
    const Lm__OnnxTensorType *type = value->type ? value->type->tensor_type : NULL;
    if (!scope->outer && type) /* a subgraph's inputs take the types that they are given */
        LM_TRY(mark_unsupported_type(scope->reader->arena, tensor, type->elem_type));
    else if (!scope->outer)
        record_of(tensor)->unsupported = "not a plain tensor";
    return lm_graph_add_input(scope->graph, tensor);
}

static lamina_status read_output(graph_scope *scope, const onnx_value *value) {
    lm_tensor *tensor;
    LM_TRY(use(scope, value->name, &tensor));
    onnx_tensor_record *record = record_of(tensor);
    if (record->unsupported)
        return lm_unsupported("the tensor is %s", record->unsupported);
    if (!scope->outer && lm_onnx_declares_container(value))
        return lm_unsupported("it is a sequence, a map or an optional, not a plain tensor");
    if (tensor->producer)
        LM_TRY(lm_onnx_read_declaration(scope->reader, value, tensor));
    if (!record->declared)
        record->declared = value;
    return lm_graph_add_output(scope->graph, tensor);
}

/* Adds the node with its outputs alone, since its inputs may come from later nodes. */
static lamina_status declare_node(graph_scope *scope, const onnx_node *message) {
    lm_arena *arena = scope->reader->arena;
    onnx_node_record *record;
    lm_node *node;
    LM_NEW(arena, record, 1);
    LM_NEW(arena, node, 1);
    record->message = message;
    *node = (lm_node){.name = message->name,
                      .source_op = message->op_type,
                      .input_count = (int)message->n_input,
                      .output_count = (int)message->n_output,
                      .record = record};
    LM_NEW(arena, node->input, node->input_count);
    LM_NEW(arena, node->output, node->output_count);
    for (int i = 0; i < node->output_count; i++) {
        if (!*message->output[i])
            continue;
        LM_TRY(define(scope, message->output[i], &node->output[i]));
        node->output[i]->producer = node;
        if (!*node->name)
            node->name = message->output[i];
    }
    return lm_graph_add_node(scope->graph, node);
}

/* Every subgraph of a node takes all of the node's captures, whether or not it uses them. */
static lamina_status close_subgraph(graph_scope *inner) {
    const capture_list *captures = inner->captures;
    for (int i = 0; i < captures->count; i++) {
        const char *name = captures->tensors[i]->name;
        lm_tensor *input = lm_map_get(&inner->tensors, name);
        const bool shadowed = input && (input->producer || is_initializer(input) || record_of(input)->declared);
        if (!input || shadowed)
            LM_TRY(lm_graph_add_tensor(inner->graph, name, LAMINA_TYPE_UNKNOWN, LM_UNKNOWN_SHAPE, &input));
        LM_TRY(lm_graph_add_input(inner->graph, input));
    }
    return LAMINA_OK;
}

static lamina_status append_captures(lm_arena *arena, lm_node *node, const capture_list *captures) {
    const int first = node->input_count;
    for (int i = captures->count - 1; i >= 0; i--) /* from the last, so that the list is lengthened once */
        LM_TRY(lm_node_set_input(node, arena, first + i, captures->tensors[i]));
    return lm_attr_set_int(node, arena, "captures", captures->count);
}

static lamina_status read_subgraphs(graph_scope *outer, lm_node *node, const onnx_node *message) {
    onnx_reader *reader = outer->reader;
    capture_list captures = {0};
    graph_scope *inner = NULL;
    int count = 0;
    for (size_t i = 0; i < message->n_attribute; i++) {
        const onnx_attribute *attribute = message->attribute[i];
        if (!attribute->g)
            continue;
        LM_PUSH(&reader->scratch, inner, count,
                (graph_scope){.reader = reader, .outer = outer, .captures = &captures, .depth = outer->depth + 1});
        LM_TRY(read_graph(&inner[count - 1], attribute->g));
        const lm_attr attr = {attribute->name, LM_ATTR_GRAPH, 1, .graph = inner[count - 1].graph};
        LM_TRY(lm_attr_set(node, reader->arena, attr));
    }
    for (int i = 0; i < count; i++)
        LM_TRY(close_subgraph(&inner[i]));
    return count ? append_captures(reader->arena, node, &captures) : LAMINA_OK;
}

static lamina_status connect_node(graph_scope *scope, lm_node *node) {
    const onnx_node *message = ((const onnx_node_record *)node->record)->message;
    LM_REQUIRE(message->n_attribute <= MAX_ATTRIBUTES, "more than %d attributes", MAX_ATTRIBUTES);
    for (size_t i = 0; i < message->n_input; i++)
        if (*message->input[i])
            LM_TRY(use(scope, message->input[i], &node->input[i]));
    return read_subgraphs(scope, node, message);
}

enum visit { UNSEEN, OPEN, PLACED };

/* A node's state is kept under the id of its first output; one with no output is nobody's producer. */
static int key_of(const lm_node *node, int fallback) {
    for (int i = 0; i < node->output_count; i++)
        if (node->output[i])
            return node->output[i]->id;
    return fallback;
}

/* Depth first from each node in turn, which leaves an ordered file's nodes where they are. */
static lamina_status sort_nodes(lm_arena *scratch, lm_graph *graph) {
    struct frame {
        lm_node *node;
        int key, next_input;
    } * stack;
    lm_node **file_order;
    uint8_t *state;
    int *key_by_tensor, placed = 0;
    LM_NEW(scratch, stack, graph->node_count);
    LM_NEW(scratch, state, graph->tensor_count + graph->node_count);
    LM_NEW(scratch, key_by_tensor, graph->tensor_count);
    LM_ALLOCATED(file_order = lm_arena_copy(scratch, graph->nodes, (size_t)graph->node_count, sizeof(lm_node *)));
    for (int n = 0; n < graph->node_count; n++)
        for (int i = 0, key = key_of(file_order[n], 0); i < file_order[n]->output_count; i++)
            if (file_order[n]->output[i])
                key_by_tensor[file_order[n]->output[i]->id] = key;

    for (int n = 0; n < graph->node_count; n++) {
        stack[0] = (struct frame){file_order[n], key_of(file_order[n], graph->tensor_count + n), 0};
        for (int depth = state[stack[0].key] == UNSEEN; depth > 0;) {
            struct frame *top = &stack[depth - 1];
            state[top->key] = OPEN;
            if (top->next_input == top->node->input_count) {
                state[top->key] = PLACED;
                graph->nodes[placed++] = top->node;
                depth--;
                continue;
            }
            const lm_tensor *input = top->node->input[top->next_input++];
            const enum visit visit = input && input->producer ? state[key_by_tensor[input->id]] : PLACED;
            LM_REQUIRE(visit != OPEN, "the graph has a cycle through tensor \"%s\"", input->name);
            if (visit == UNSEEN)
                stack[depth++] = (struct frame){input->producer, key_by_tensor[input->id], 0};
        }
    }
    return LAMINA_OK;
}

static lamina_status connect_graph(graph_scope *scope, const onnx_graph *message) {
    const lm_graph *graph = scope->graph;
    LM_TRY(read_initializers(scope, message));
    for (size_t i = 0; i < message->n_input; i++)
        LM_TRY(read_input(scope, message->input[i]));
    for (size_t i = 0; i < message->n_node; i++)
        LM_TRY(declare_node(scope, message->node[i]));
    const int own_tensors = graph->tensor_count;
    for (int i = 0; i < graph->node_count; i++)
        LM_TRY_IN(connect_node(scope, graph->nodes[i]), "node \"%s\" (%s)", graph->nodes[i]->name,
                  graph->nodes[i]->source_op);
    for (size_t i = 0; i < message->n_output; i++)
        LM_TRY_IN(read_output(scope, message->output[i]), "output \"%s\"", message->output[i]->name);
    for (int i = own_tensors; i < graph->tensor_count; i++) /* a capture is declared by the graph that owns it */
        record_of(graph->tensors[i])->declared = NULL;
    for (size_t i = 0; i < message->n_value_info; i++) {
        const lm_tensor *tensor = lm_map_get(&scope->tensors, message->value_info[i]->name);
        if (tensor && tensor->producer && !record_of(tensor)->declared)
            record_of(tensor)->declared = message->value_info[i];
    }
    return LAMINA_OK;
}

static lamina_status read_graph(graph_scope *scope, onnx_graph *message) {
    onnx_reader *reader = scope->reader;
    if (scope->depth > LM_MAX_GRAPH_DEPTH)
        return lm_onnx_too_deep();
    LM_TRY(lm_onnx_spell_out(reader->arena, reader->opset, message));
    reader->node_count += message->n_node;
    if (reader->node_count > LM_MAX_NODES)
        return lm_onnx_too_many_nodes();
    onnx_graph_record *record;
    LM_NEW(reader->arena, record, 1);
    *record = (onnx_graph_record){reader->model, message, reader->opset};
    LM_TRY(lm_graph_create(reader->arena, message->name, &scope->graph));
    lm_graph *graph = scope->graph;
    graph->format = LM_FORMAT_ONNX;
    graph->opset = reader->opset;
    graph->record = record;
    LM_TRY(connect_graph(scope, message));
    LM_TRY(sort_nodes(&reader->scratch, graph));
    for (int i = 0; i < graph->node_count; i++) {
        lm_node *node = graph->nodes[i];
        LM_TRY_IN(lm_onnx_read_operator(reader, graph, node, (onnx_node_record *)node->record), "node \"%s\" (%s)",
                  node->name, node->source_op);
    }
    return LAMINA_OK;
}

static lamina_status read_metadata(const onnx_model *model, lm_graph *graph) {
    for (size_t i = 0; i < model->n_metadata_props; i++) {
        const onnx_entry *entry = model->metadata_props[i];
        const char *text;
        LM_ALLOCATED(text = lm_arena_substring(graph->arena, (const char *)entry->value.data, entry->value.len));
        LM_PUSH(graph->arena, graph->metadata, graph->metadata_count,
                (lm_metadata){entry->key, {(const uint8_t *)text, entry->value.len}});
    }
    if (*model->producer_name)
        LM_ALLOCATED(graph->producer = lm_arena_printf(graph->arena, "%s%s%s", model->producer_name,
                                                       *model->producer_version ? " " : "", model->producer_version));
    return LAMINA_OK;
}

static lamina_status read_model(onnx_reader *reader, lm_bytes content, lm_graph **graph) {
    onnx_model *model;
    LM_TRY(lm_onnx_unpack(reader->arena, content, &model));
    LM_REQUIRE(model->n_opset_import, "the ONNX model names no opset: it is truncated, or older than ONNX 1.0");
    LM_REQUIRE(model->graph->n_output, "the model has no outputs");
    LM_TRY(lm_onnx_inline_functions(reader->arena, model, content.size));
    reader->model = model;
    for (size_t i = 0; i < model->n_opset_import; i++)
        if (lm_onnx_is_standard(model->opset_import[i]->domain))
            reader->opset = (int)lm_clamp(model->opset_import[i]->version, 0, INT32_MAX);
    LM_TRY(lm_onnx_index_operators(reader));
    graph_scope top = {.reader = reader};
    LM_TRY(read_graph(&top, model->graph));
    *graph = top.graph;
    return read_metadata(model, top.graph);
}

lamina_status lm_onnx_parse(lm_arena *arena, lm_bytes content, lm_onnx_folders folders, lm_graph **graph) {
    onnx_reader reader = {.arena = arena, .folders = folders};
    const lamina_status status = read_model(&reader, content, graph);
    lm_arena_free(&reader.scratch);
    return status;
}
