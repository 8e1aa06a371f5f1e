/* The model, its subgraphs and their wiring. */
#include <string.h>

#include "base/map.h"
#include "format/tflite/reader.h"
#include "format/tflite/tflite.h"

enum { ALLOWANCE_PER_BYTE = 256, LEAST_ALLOWANCE = 64 << 20 };

bool lm_tflite_recognise(lm_bytes content) {
    return content.size >= 8 && memcmp(content.data + 4, TFLITE_IDENTIFIER, 4) == 0;
}

lamina_status lm_tflite_charge(lm_tflite_reader *reader, size_t bytes) {
    if (bytes > reader->allowance)
        return lm_fail(LAMINA_ERROR_LIMIT, "the model unpacks past the limit of %d times its size", ALLOWANCE_PER_BYTE);
    reader->allowance -= bytes;
    return LAMINA_OK;
}

/* Large data may follow the flatbuffer, named by an offset in `field` and a size in the next. Offset 1 means none. */
static lm_bytes inline_or_appended(lm_flat_table table, int inline_field, int offset_field) {
    const lm_bytes file = table.buffer->bytes;
    const uint64_t offset = lm_flat_long(table, offset_field), size = lm_flat_long(table, offset_field + 1);
    if (offset > 1 && offset <= file.size && size <= file.size - offset)
        return (lm_bytes){file.data + offset, size};
    table.buffer->damaged |= offset > 1;
    const lm_flat_vector data = lm_flat_list(table, inline_field, 1);
    return (lm_bytes){data.data, (size_t)data.count};
}

lamina_status lm_tflite_buffer(lm_tflite_reader *reader, int index, lm_bytes *content) {
    const lm_flat_vector buffers = reader->model->buffers;
    *content = (lm_bytes){0};
    if (!index && !buffers.count)
        return LAMINA_OK;
    LM_REQUIRE(index >= 0 && index < buffers.count, "buffer %d does not exist", index);
    *content = inline_or_appended(lm_flat_table_at(buffers, index), BUFFER_DATA, BUFFER_OFFSET);
    return LAMINA_OK;
}

static lamina_status mark_computed(lm_tflite_reader *reader, lm_flat_vector ids, bool *computed, int tensor_count) {
    LM_TRY(lm_tflite_charge(reader, (size_t)ids.count * sizeof(lm_tensor *)));
    for (int i = 0; i < ids.count; i++) {
        const int64_t id = lm_flat_int_at(ids, i);
        if (id < 0 || id >= tensor_count)
            continue;
        LM_REQUIRE(!computed[id], "tensor %d is written twice", (int)id);
        computed[id] = true;
    }
    return LAMINA_OK;
}

static lamina_status read_tensors(lm_tflite_reader *reader, lm_flat_table subgraph, lm_graph *graph) {
    const lm_flat_vector tensors = lm_flat_list(subgraph, SUBGRAPH_TENSORS, 4);
    const lm_flat_vector operators = lm_flat_list(subgraph, SUBGRAPH_OPERATORS, 4);
    bool *computed;
    LM_TRY(lm_tflite_charge(reader, (size_t)tensors.count * (sizeof(lm_tensor) + sizeof(lm_tflite_tensor))));
    LM_NEW(reader->arena, computed, tensors.count);
    LM_TRY(mark_computed(reader, lm_flat_list(subgraph, SUBGRAPH_INPUTS, 4), computed, tensors.count));
    for (int i = 0; i < operators.count; i++)
        LM_TRY(mark_computed(reader, lm_flat_list(lm_flat_table_at(operators, i), OPERATOR_OUTPUTS, 4), computed,
                             tensors.count));
    for (int i = 0; i < tensors.count; i++)
        LM_TRY(lm_tflite_read_tensor(reader, graph, lm_flat_table_at(tensors, i), computed[i]));
    return LAMINA_OK;
}

/* An omitted tensor is NULL. */
static lamina_status find_tensors(lm_tflite_reader *reader, const lm_graph *graph, lm_flat_vector ids, int tensor_count,
                                  lm_tensor ***tensors) {
    LM_TRY(lm_tflite_charge(reader, (size_t)ids.count * 4 * sizeof(lm_tensor *)));
    LM_NEW(reader->arena, *tensors, ids.count);
    for (int i = 0; i < ids.count; i++) {
        const int64_t id = lm_flat_int_at(ids, i);
        LM_REQUIRE(id >= OMITTED_TENSOR && id < tensor_count, "tensor %d does not exist", (int)id);
        (*tensors)[i] = id == OMITTED_TENSOR ? NULL : graph->tensors[id];
    }
    return LAMINA_OK;
}

static lamina_status read_ports(lm_tflite_reader *reader, lm_graph *graph, lm_flat_vector ids,
                                lamina_status (*add)(lm_graph *, lm_tensor *)) {
    lm_tensor **tensors;
    LM_TRY(find_tensors(reader, graph, ids, graph->tensor_count, &tensors));
    for (int i = 0; i < ids.count; i++) {
        LM_REQUIRE(tensors[i], "an input or output of the graph is omitted");
        LM_TRY(add(graph, tensors[i]));
    }
    return LAMINA_OK;
}

/* TFLite finds tensors by index, so names may be missing or repeated. The graph's inputs and outputs choose first. */
static lamina_status make_names_unique(lm_graph *graph) {
    lm_tensor **const groups[] = {graph->inputs, graph->outputs, graph->tensors};
    const int counts[] = {graph->input_count, graph->output_count, graph->tensor_count};
    lm_map owners = {0};
    for (int group = 0; group < LM_COUNT(groups); group++)
        for (int i = 0; i < counts[group]; i++) {
            lm_tensor *tensor = groups[group][i], *owner;
            while (!*tensor->name || ((owner = lm_map_get(&owners, tensor->name)) && owner != tensor))
                LM_ALLOCATED(tensor->name = lm_arena_printf(graph->arena, "%s_%d",
                                                            *tensor->name ? tensor->name : "tensor", tensor->id));
            LM_TRY(lm_map_put(&owners, graph->arena, tensor->name, tensor));
        }
    return LAMINA_OK;
}

static lamina_status read_operator_record(lm_tflite_reader *reader, lm_flat_table table, lm_tflite_operator *record) {
    const lm_flat_vector codes = lm_flat_list(reader->model->table, MODEL_OPERATOR_CODES, 4);
    const int index = lm_flat_int(table, OPERATOR_CODE, 0), second_type = lm_flat_byte(table, OPERATOR_OPTIONS2_TYPE);
    LM_REQUIRE(index >= 0 && index < codes.count, "operator code %d does not exist", index);
    const lm_flat_table code = lm_flat_table_at(codes, index);
    *record = (lm_tflite_operator){
        .table = table,
        .options = lm_flat_child(table, second_type ? OPERATOR_OPTIONS2 : OPERATOR_OPTIONS),
        .options_type = second_type ? SECOND_OPTIONS + second_type : lm_flat_byte(table, OPERATOR_OPTIONS_TYPE),
        .code = (int)lm_max(lm_flat_byte(code, CODE_OLD_BUILTIN), lm_flat_int(code, CODE_BUILTIN, 0)),
        .version = lm_flat_int(code, CODE_VERSION, 1),
        .custom_name = lm_flat_string(code, CODE_CUSTOM),
        .custom_options = inline_or_appended(table, OPERATOR_CUSTOM_OPTIONS, OPERATOR_CUSTOM_OFFSET),
    };
    LM_REQUIRE(record->code != BUILTIN_CUSTOM || record->custom_name, "a custom operator has no name");
    return lm_tflite_charge(reader, 2 * sizeof(lm_node) + record->custom_options.size);
}

/* Notes where the mapping put each of the file's inputs. */
static lamina_status trace_operands(lm_arena *arena, const lm_node *node, lm_tensor *const *inputs, int count,
                                    lm_tflite_operator *record) {
    LM_NEW(arena, record->operands, count);
    record->operand_count = count;
    for (int i = 0; i < count; i++) {
        int place = lm_input(node, i) == inputs[i] ? i : lm_input(node, i + 1) == inputs[i] && inputs[i] ? i + 1 : -1;
        for (int j = 0; place < 0 && inputs[i] && j < node->input_count; j++)
            place = node->input[j] == inputs[i] ? j : -1;
        record->operands[i] = (lm_tflite_operand){place, inputs[i] ? inputs[i]->id : OMITTED_TENSOR};
    }
    return LAMINA_OK;
}

static lamina_status require_value(const lm_tensor *tensor, const bool *is_input) {
    const lm_tflite_tensor *record = tensor->record;
    LM_REQUIRE(tensor->data || tensor->producer || is_input[tensor->id] || record->unsupported,
               "tensor '%s' is read before anything gives it a value", tensor->name);
    return LAMINA_OK;
}

/* Converters write an unknown shape as they write a scalar's. */
static void forget_unstated_shapes(const lm_node *node) {
    for (int i = 0; i < node->output_count; i++) {
        lm_tensor *output = node->output[i];
        const lm_tflite_tensor *record = output ? output->record : NULL;
        if (record && output->shape.rank == 0 && !lm_flat_byte(record->table, TENSOR_HAS_RANK))
            output->shape = LM_UNKNOWN_SHAPE;
    }
}

static lamina_status read_operator(lm_tflite_reader *reader, lm_graph *graph, lm_flat_table table, const bool *is_input,
                                   int tensor_count) {
    const lm_flat_vector input_ids = lm_flat_list(table, OPERATOR_INPUTS, 4);
    const lm_flat_vector output_ids = lm_flat_list(table, OPERATOR_OUTPUTS, 4);
    lm_tensor **inputs, **outputs, **intermediates;
    LM_TRY(find_tensors(reader, graph, input_ids, tensor_count, &inputs));
    LM_TRY(find_tensors(reader, graph, output_ids, tensor_count, &outputs));
    LM_TRY(find_tensors(reader, graph, lm_flat_list(table, OPERATOR_INTERMEDIATES, 4), tensor_count, &intermediates));
    for (int i = 0; i < input_ids.count; i++)
        if (inputs[i])
            LM_TRY(require_value(inputs[i], is_input));

    lm_tflite_operator *record;
    LM_NEW(reader->arena, record, 1);
    LM_TRY(read_operator_record(reader, table, record));
    const char *name = output_ids.count && outputs[0]
                           ? outputs[0]->name
                           : lm_arena_printf(reader->arena, "operator_%d", graph->node_count);
    LM_ALLOCATED(name);
    lm_node *node;
    LM_TRY(lm_node_create(reader->arena, name, LM_OP_UNSUPPORTED, inputs, input_ids.count, outputs, output_ids.count,
                          &node));
    node->record = record;
    forget_unstated_shapes(node);
    LM_TRY_IN(lm_tflite_map(reader, graph, node), "%s '%s'", node->source_op, name);
    LM_TRY(trace_operands(reader->arena, node, inputs, input_ids.count, record));
    return lm_graph_add_node(graph, node);
}

static lamina_status read_subgraph(lm_tflite_reader *reader, lm_flat_table table, lm_graph *graph) {
    const lm_flat_vector operators = lm_flat_list(table, SUBGRAPH_OPERATORS, 4);
    LM_TRY(read_tensors(reader, table, graph));
    LM_TRY(read_ports(reader, graph, lm_flat_list(table, SUBGRAPH_INPUTS, 4), lm_graph_add_input));
    LM_TRY(read_ports(reader, graph, lm_flat_list(table, SUBGRAPH_OUTPUTS, 4), lm_graph_add_output));
    LM_TRY(make_names_unique(graph));

    const int tensor_count = graph->tensor_count; /* mapping adds constants after the file's */
    bool *is_input;
    LM_NEW(reader->arena, is_input, tensor_count);
    for (int i = 0; i < graph->input_count; i++)
        is_input[graph->inputs[i]->id] = true;
    for (int i = 0; i < operators.count; i++)
        LM_TRY_IN(read_operator(reader, graph, lm_flat_table_at(operators, i), is_input, tensor_count), "operator %d",
                  i);
    for (int i = 0; i < graph->output_count; i++)
        LM_TRY(require_value(graph->outputs[i], is_input));
    for (int i = 0; i < tensor_count; i++)
        ((lm_tflite_tensor *)graph->tensors[i]->record)->as_read = *graph->tensors[i];
    return LAMINA_OK;
}

static lamina_status check_extent(lm_tflite_extent extent) {
    if (extent.depth > LM_MAX_GRAPH_DEPTH + 1)
        return lm_fail(LAMINA_ERROR_LIMIT, "subgraphs are nested past the limit of %d", LM_MAX_GRAPH_DEPTH);
    if (extent.nodes > LM_MAX_NODES)
        return lm_fail(LAMINA_ERROR_LIMIT, "the model is past the limit of %d nodes", LM_MAX_NODES);
    return LAMINA_OK;
}

static lamina_status enter_subgraph(lm_tflite_reader *reader, int index) {
    lm_tflite_model *model = reader->model;
    const lm_flat_table table = lm_flat_table_at(lm_flat_list(model->table, MODEL_SUBGRAPHS, 4), index);
    const char *name = lm_flat_string(table, SUBGRAPH_NAME);
    const int node_count = lm_flat_list(table, SUBGRAPH_OPERATORS, 4).count;
    LM_TRY(check_extent((lm_tflite_extent){reader->depth + 1, node_count}));
    LM_TRY(lm_tflite_charge(reader, 2 * sizeof(lm_graph)));
    LM_TRY(lm_graph_create(reader->arena, name ? name : "main", &model->subgraphs[index]));
    lm_graph *graph = model->subgraphs[index];
    graph->format = LM_FORMAT_TFLITE;
    graph->record = model;
    reader->extents[index] = (lm_tflite_extent){1, node_count};
    reader->callers[reader->depth++] = index;
    LM_TRY(read_subgraph(reader, table, graph));
    reader->depth--;
    return LAMINA_OK;
}

lamina_status lm_tflite_subgraph(lm_tflite_reader *reader, int index, const lm_graph **graph) {
    LM_REQUIRE(index >= 0 && index < reader->model->subgraph_count, "subgraph %d does not exist", index);
    for (int i = 0; i < reader->depth; i++)
        LM_REQUIRE(reader->callers[i] != index, "subgraph %d calls itself", index);
    if (!reader->extents[index].depth)
        LM_TRY(enter_subgraph(reader, index));
    *graph = reader->model->subgraphs[index];
    if (!reader->depth)
        return LAMINA_OK;
    lm_tflite_extent *caller = &reader->extents[reader->callers[reader->depth - 1]];
    caller->depth = (int)lm_max(caller->depth, reader->extents[index].depth + 1);
    caller->nodes += reader->extents[index].nodes;
    return check_extent(*caller);
}

/* Takes the first signature of the main graph. */
static lamina_status read_signature(const lm_tflite_model *model, lm_graph *graph) {
    const lm_flat_vector signatures = lm_flat_list(model->table, MODEL_SIGNATURES, 4);
    int index = 0;
    while (index < signatures.count && lm_flat_int(lm_flat_table_at(signatures, index), SIGNATURE_SUBGRAPH, 0))
        index++;
    if (index == signatures.count)
        return LAMINA_OK;
    const lm_flat_table signature = lm_flat_table_at(signatures, index);
    graph->signature = lm_flat_string(signature, SIGNATURE_KEY);
    for (int field = SIGNATURE_INPUTS; field <= SIGNATURE_OUTPUTS; field++) {
        const lm_flat_vector aliases = lm_flat_list(signature, field, 4);
        for (int i = 0; i < aliases.count; i++) {
            const lm_flat_table alias = lm_flat_table_at(aliases, i);
            const int id = lm_flat_int(alias, ALIAS_TENSOR, 0);
            LM_REQUIRE(id >= 0 && id < graph->tensor_count, "a signature names tensor %d, which does not exist", id);
            graph->tensors[id]->alias = lm_flat_string(alias, ALIAS_NAME);
        }
    }
    return LAMINA_OK;
}

static lamina_status read_model(lm_tflite_reader *reader) {
    lm_tflite_model *model = reader->model;
    model->table = lm_flat_root(&model->buffer);
    model->buffers = lm_flat_list(model->table, MODEL_BUFFERS, 4);
    model->subgraph_count = lm_flat_list(model->table, MODEL_SUBGRAPHS, 4).count;
    const int version = lm_flat_int(model->table, MODEL_VERSION, 0);
    if (version != SCHEMA_VERSION)
        return lm_unsupported("TFLite schema version %d is not supported; version %d is", version, SCHEMA_VERSION);
    LM_REQUIRE(model->subgraph_count, "the model has no graph");
    LM_NEW(reader->arena, model->subgraphs, model->subgraph_count);
    LM_NEW(reader->arena, reader->extents, model->subgraph_count);
    for (int i = 0; i < model->subgraph_count; i++) {
        const lm_graph *graph;
        LM_TRY(lm_tflite_subgraph(reader, i, &graph));
    }
    model->subgraphs[0]->producer = lm_flat_string(model->table, MODEL_DESCRIPTION);
    LM_TRY(read_signature(model, model->subgraphs[0]));
    return lm_tflite_read_metadata(reader, model->subgraphs[0]);
}

lamina_status lm_tflite_parse(lm_arena *arena, lm_bytes content, lm_graph **graph) {
    LM_REQUIRE(lm_tflite_recognise(content), "not a TFLite file");
    lm_tflite_reader reader = {.arena = arena, .allowance = LEAST_ALLOWANCE + ALLOWANCE_PER_BYTE * content.size};
    LM_NEW(arena, reader.model, 1);
    reader.model->buffer.bytes = content;
    const lamina_status status = read_model(&reader);
    LM_REQUIRE(!reader.model->buffer.damaged, "the TFLite file is truncated or damaged");
    LM_TRY(status);
    *graph = reader.model->subgraphs[0];
    return LAMINA_OK;
}
