/* The model: its subgraphs, signatures, metadata, operator codes and buffers. */
#include <string.h>

#include "format/tflite/tflite.h"
#include "format/tflite/writer.h"
#include "format/tflite/zip.h"

typedef struct ports {
    lm_tensor *const *tensors;
    int count;
} ports;

static ports ports_of(const lm_graph *graph, int signature_field) {
    return signature_field == SIGNATURE_INPUTS ? (ports){graph->inputs, graph->input_count}
                                               : (ports){graph->outputs, graph->output_count};
}

static bool same_ports(ports a, ports b) {
    for (int i = 0; i < a.count && i < b.count; i++)
        if (strcmp(a.tensors[i]->name, b.tensors[i]->name) != 0)
            return false;
    return a.count == b.count;
}

/* The signature's name for the source's tensor of this id or name, or else the tensor's own. */
static const char *alias_of(const lm_graph *source, lm_flat_vector aliases, const lm_tensor *tensor) {
    for (int i = 0; i < aliases.count; i++) {
        const lm_flat_table alias = lm_flat_table_at(aliases, i);
        const int id = lm_flat_int(alias, ALIAS_TENSOR, 0);
        if (id >= 0 && id < source->tensor_count &&
            (id == tensor->id || strcmp(source->tensors[id]->name, tensor->name) == 0))
            return lm_flat_string(alias, ALIAS_NAME);
    }
    return tensor->name;
}

/* Unchanged ports keep the signature's own list; otherwise it gets one entry for each port. */
static lamina_status write_aliases(lm_flat_builder *out, lm_flat_draft signature, int field, lm_flat_vector aliases,
                                   const lm_graph *source, const lm_graph *graph, const int32_t *numbers) {
    const ports now = ports_of(graph, field), before = ports_of(source, field);
    bool unchanged = now.count == before.count;
    for (int i = 0; unchanged && i < now.count; i++)
        unchanged = now.tensors[i]->id == before.tensors[i]->id;
    const int count = unchanged ? aliases.count : now.count;
    const lm_flat_slot first = lm_flat_add_list(out, signature, field, NULL, (size_t)count, 4);
    for (int i = 0; i < count; i++) {
        const lm_flat_table old = unchanged ? lm_flat_table_at(aliases, i) : (lm_flat_table){0};
        const int id = unchanged ? lm_flat_int(old, ALIAS_TENSOR, 0) : now.tensors[i]->id;
        LM_REQUIRE(id >= 0 && id < graph->tensor_count && numbers[id] != OMITTED_TENSOR,
                   "a signature names tensor %d, which the graph does not use", id);
        const lm_flat_draft alias = lm_flat_add_table(out, lm_flat_element_slot(first, i), ALIAS_FIELDS);
        lm_flat_set(out, alias, ALIAS_TENSOR, numbers[id]);
        lm_flat_add_string(out, alias, ALIAS_NAME,
                           unchanged ? lm_flat_string(old, ALIAS_NAME) : alias_of(source, aliases, now.tensors[i]));
    }
    return LAMINA_OK;
}

static lamina_status write_signatures(lm_tflite_writer *writer, lm_flat_draft model, const lm_graph *main_graph,
                                      int32_t *const *numbers) {
    lm_flat_builder *out = writer->out;
    const lm_flat_vector signatures = lm_flat_list(writer->source->table, MODEL_SIGNATURES, 4);
    const lm_flat_slot first = lm_flat_add_list(out, model, MODEL_SIGNATURES, NULL, (size_t)signatures.count, 4);
    for (int i = 0; i < signatures.count; i++) {
        const lm_flat_table old = lm_flat_table_at(signatures, i);
        const int subgraph = lm_flat_int(old, SIGNATURE_SUBGRAPH, 0);
        LM_REQUIRE(subgraph >= 0 && subgraph < writer->source->subgraph_count,
                   "a signature names subgraph %d, which does not exist", subgraph);
        const lm_graph *source = writer->source->subgraphs[subgraph];
        const lm_flat_draft signature = lm_flat_add_table(out, lm_flat_element_slot(first, i), SIGNATURE_FIELDS);
        lm_flat_set(out, signature, SIGNATURE_SUBGRAPH, subgraph);
        lm_flat_copy_list(out, signature, old, SIGNATURE_KEY, 1);
        for (int field = SIGNATURE_INPUTS; field <= SIGNATURE_OUTPUTS; field++)
            LM_TRY(write_aliases(out, signature, field, lm_flat_list(old, field, 4), source,
                                 subgraph ? source : main_graph, numbers[subgraph]));
    }
    return LAMINA_OK;
}

typedef struct sorted_metadata {
    lm_metadata *named, *appended;
    int named_count, appended_count;
} sorted_metadata;

/* TFLITE_METADATA describes the ports one by one. Once they change it is left out, and what it implied is spelt out. */
static lamina_status sort_metadata(const lm_tflite_writer *writer, const lm_graph *graph, sorted_metadata *sorted) {
    const lm_tflite_model *model = writer->source;
    const lm_graph *source = model->subgraphs[0];
    const bool described = lm_graph_metadata(graph, TFLITE_METADATA_KEY) &&
                           same_ports(ports_of(graph, SIGNATURE_INPUTS), ports_of(source, SIGNATURE_INPUTS)) &&
                           same_ports(ports_of(graph, SIGNATURE_OUTPUTS), ports_of(source, SIGNATURE_OUTPUTS));
    const int implied_count = model->file_count + model->derived_count;
    for (int i = 0; i < graph->metadata_count; i++) {
        const lm_metadata entry = graph->metadata[i];
        int implied = 0;
        while (implied < implied_count && strcmp(model->implied[implied].key, entry.key) != 0)
            implied++;
        const bool follows = implied < implied_count && model->implied[implied].value.data == entry.value.data;
        if (implied < model->file_count)
            LM_PUSH(writer->scratch, sorted->appended, sorted->appended_count, entry);
        else if (described ? !follows : strcmp(entry.key, TFLITE_METADATA_KEY) != 0)
            LM_PUSH(writer->scratch, sorted->named, sorted->named_count, entry);
    }
    return LAMINA_OK;
}

static lamina_status write_metadata(lm_tflite_writer *writer, lm_flat_draft model, const lm_metadata *entries,
                                    int count) {
    const lm_flat_slot first = lm_flat_add_list(writer->out, model, MODEL_METADATA, NULL, (size_t)count, 4);
    for (int i = 0; i < count; i++) {
        const lm_flat_draft entry = lm_flat_add_table(writer->out, lm_flat_element_slot(first, i), METADATA_FIELDS);
        int buffer;
        LM_TRY(lm_tflite_add_buffer(writer, entries[i].value, &buffer));
        lm_flat_set(writer->out, entry, METADATA_BUFFER, buffer);
        lm_flat_add_string(writer->out, entry, METADATA_NAME, entries[i].key);
    }
    return LAMINA_OK;
}

static void write_codes(const lm_tflite_writer *writer, lm_flat_draft model) {
    lm_flat_builder *out = writer->out;
    const lm_flat_slot first = lm_flat_add_list(out, model, MODEL_OPERATOR_CODES, NULL, (size_t)writer->code_count, 4);
    for (int i = 0; i < writer->code_count; i++) {
        const lm_tflite_operator *code = &writer->codes[i];
        const lm_flat_draft table = lm_flat_add_table(out, lm_flat_element_slot(first, i), CODE_FIELDS);
        lm_flat_set(out, table, CODE_OLD_BUILTIN, (int32_t)lm_min(code->code, BUILTIN_LAST_OLD));
        lm_flat_set(out, table, CODE_BUILTIN, code->code);
        lm_flat_set(out, table, CODE_VERSION, code->version);
        lm_flat_add_string(out, table, CODE_CUSTOM, code->custom_name);
    }
}

static void write_buffers(const lm_tflite_writer *writer, lm_flat_draft model) {
    lm_flat_builder *out = writer->out;
    const lm_flat_slot first = lm_flat_add_list(out, model, MODEL_BUFFERS, NULL, (size_t)writer->buffer_count, 4);
    for (int i = 0; i < writer->buffer_count; i++) {
        const lm_flat_draft table = lm_flat_add_table(out, lm_flat_element_slot(first, i), BUFFER_DATA + 1);
        if (writer->buffers[i].size)
            lm_flat_add_list(out, table, BUFFER_DATA, writer->buffers[i].data, writer->buffers[i].size, 1);
    }
}

static lamina_status write_model(lm_tflite_writer *writer, const lm_graph *graph) {
    const lm_tflite_model *source = writer->source;
    lm_flat_builder *out = writer->out;
    int32_t **numbers;
    int empty_buffer;
    LM_NEW(writer->scratch, numbers, source->subgraph_count);
    LM_NEW(writer->scratch, writer->buffer_of_source, source->buffers.count);
    LM_TRY(lm_tflite_add_buffer(writer, (lm_bytes){0}, &empty_buffer));

    const lm_flat_draft model = lm_flat_add_table(out, lm_flat_start(out, TFLITE_IDENTIFIER), MODEL_FIELDS);
    lm_flat_set(out, model, MODEL_VERSION, SCHEMA_VERSION);
    lm_flat_add_string(out, model, MODEL_DESCRIPTION, graph->producer);
    const lm_flat_slot first = lm_flat_add_list(out, model, MODEL_SUBGRAPHS, NULL, (size_t)source->subgraph_count, 4);
    for (int i = 0; i < source->subgraph_count; i++)
        LM_TRY(lm_tflite_write_subgraph(writer, lm_flat_element_slot(first, i), i ? source->subgraphs[i] : graph,
                                        &numbers[i]));
    LM_TRY(write_signatures(writer, model, graph, numbers));
    sorted_metadata metadata = {0};
    LM_TRY(sort_metadata(writer, graph, &metadata));
    LM_TRY(write_metadata(writer, model, metadata.named, metadata.named_count));
    write_codes(writer, model);
    write_buffers(writer, model);
    lm_zip_write(out, metadata.appended, metadata.appended_count);
    LM_REQUIRE(!source->buffer.damaged, "the TFLite file that the graph came from is damaged");
    return LAMINA_OK;
}

lamina_status lm_tflite_serialize(lm_arena *arena, const lm_graph *graph, lm_bytes *content) {
    if (graph->format != LM_FORMAT_TFLITE || !graph->record)
        return lm_unsupported("only a graph that was read from a TFLite file can be written as one");
    lm_arena scratch = {0};
    lm_flat_builder out = {0};
    lm_tflite_writer writer = {.scratch = &scratch, .out = &out, .source = graph->record};
    const lamina_status status = write_model(&writer, graph);
    lm_arena_free(&scratch);
    return lm_flat_finish(&out, status, arena, content);
}
