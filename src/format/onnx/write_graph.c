/* A graph to a model's messages: names, constants, inputs, outputs and what the model says of itself. */
#include "format/onnx/write.h"

/* Before this version every initializer had to be an input too, and was a constant all the same. */
enum { IR_WITH_PLAIN_CONSTANTS = 4 };

lamina_status lm_onnx_claim_name(onnx_writer *writer, lm_map *taken, const char *wanted, char **name) {
    *name = (char *)wanted;
    while (!**name || lm_map_get(taken, *name))
        LM_ALLOCATED(*name = lm_arena_printf(writer->arena, "%s_%d", wanted, ++writer->serial));
    return lm_map_put(taken, writer->arena, *name, *name);
}

static lamina_status name_tensor(graph_writer *writer, const lm_tensor *tensor) {
    written_tensor *written = &writer->tensors[tensor->id];
    return written->name
               ? LAMINA_OK
               : lm_onnx_claim_name(writer->model, &writer->model->tensor_names, tensor->name, &written->name);
}

static const onnx_tensor_record *record_of(const lm_tensor *tensor) {
    static const onnx_tensor_record none;
    return tensor->record ? tensor->record : &none;
}

lamina_status lm_onnx_tensor_message(lm_arena *arena, const lm_tensor *constant, onnx_tensor **message) {
    onnx_tensor *tensor;
    LM_NEW_MESSAGE(arena, tensor, tensor);
    if (record_of(constant)->initializer)
        *tensor = *record_of(constant)->initializer;
    *message = tensor;
    if (!constant->data) /* of a type that Lamina does not have */
        return LAMINA_OK;
    tensor->n_int32_data = 0;
    tensor->n_dims = (size_t)constant->shape.rank;
    LM_ALLOCATED(tensor->dims = lm_arena_copy(arena, constant->shape.dim, tensor->n_dims, sizeof(int64_t)));
    tensor->has_data_type = tensor->has_raw_data = true;
    tensor->data_type = lm_onnx_type_code(constant->type);
    tensor->raw_data = (ProtobufCBinaryData){lm_tensor_bytes(constant), constant->data};
    return LAMINA_OK;
}

static lamina_status add_initializer(graph_writer *writer, const lm_tensor *constant, char *name) {
    onnx_tensor *initializer;
    LM_TRY(lm_onnx_tensor_message(writer->arena, constant, &initializer));
    initializer->name = name;
    LM_PUSH(writer->arena, writer->message->initializer, writer->message->n_initializer, initializer);
    return LAMINA_OK;
}

lamina_status lm_onnx_add_constant(graph_writer *writer, const lm_tensor *constant, char **name) {
    LM_TRY(lm_onnx_claim_name(writer->model, &writer->model->tensor_names, constant->name, name));
    return add_initializer(writer, constant, *name);
}

static lamina_status type_message(lm_arena *arena, const lm_tensor *tensor, Lm__OnnxType **message) {
    Lm__OnnxTensorType *type;
    LM_NEW_MESSAGE(arena, *message, type);
    LM_NEW_MESSAGE(arena, type, tensor_type);
    (*message)->tensor_type = type;
    type->has_elem_type = true;
    type->elem_type = lm_onnx_type_code(tensor->type);
    if (tensor->shape.rank >= 0)
        LM_NEW_MESSAGE(arena, type->shape, shape);
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        Lm__OnnxDimension *dim;
        LM_NEW_MESSAGE(arena, dim, dimension);
        dim->has_dim_value = tensor->shape.dim[axis] >= 0;
        dim->dim_value = tensor->shape.dim[axis];
        if (!dim->has_dim_value && tensor->dim_name && tensor->dim_name[axis])
            dim->dim_param = (char *)tensor->dim_name[axis];
        LM_PUSH(arena, type->shape->dim, type->shape->n_dim, dim);
    }
    return LAMINA_OK;
}

/* Adds what the graph knows of the tensor to a list, or failing that what the file declared. */
static lamina_status declare(graph_writer *writer, const lm_tensor *tensor, onnx_value ***values, size_t *count) {
    onnx_value *value;
    LM_NEW_MESSAGE(writer->arena, value, value);
    if (record_of(tensor)->declared)
        *value = *record_of(tensor)->declared;
    value->name = writer->tensors[tensor->id].name;
    if (tensor->type)
        LM_TRY(type_message(writer->arena, tensor, &value->type));
    LM_PUSH(writer->arena, *values, *count, value);
    return LAMINA_OK;
}

lamina_status lm_onnx_define_tensor(graph_writer *writer, const lm_tensor *tensor, char **name) {
    *name = "";
    if (!tensor)
        return LAMINA_OK;
    written_tensor *written = &writer->tensors[tensor->id];
    LM_REQUIRE(!written->defined, "tensor \"%s\" is defined twice", tensor->name);
    LM_TRY(name_tensor(writer, tensor));
    written->defined = true;
    *name = written->name;
    return LAMINA_OK;
}

lamina_status lm_onnx_use_tensor(graph_writer *writer, const lm_tensor *tensor, char **name) {
    *name = tensor ? writer->tensors[tensor->id].name : "";
    if (!tensor || writer->tensors[tensor->id].defined)
        return LAMINA_OK;
    const onnx_tensor_record *record = record_of(tensor);
    LM_TRY(lm_onnx_define_tensor(writer, tensor, name));
    LM_REQUIRE(tensor->data || record->initializer, "tensor \"%s\" is used before it is defined", tensor->name);
    /* Other engines let a caller override such a weight, and compute differently for that. */
    if (record->listed_as_input && writer->model->keeps_overrides)
        LM_TRY(declare(writer, tensor, &writer->message->input, &writer->message->n_input));
    return add_initializer(writer, tensor, *name);
}

/* Inputs and outputs come first, so that they keep their names. */
static lamina_status write_inputs(graph_writer *writer, const lm_graph *graph, char *const *captures,
                                  int capture_count) {
    const int declared = graph->input_count - capture_count;
    LM_REQUIRE(declared >= 0, "a subgraph has fewer inputs than captures");
    for (int i = 0; i < capture_count; i++)
        writer->tensors[graph->inputs[declared + i]->id] = (written_tensor){.name = captures[i], .defined = true};
    for (int i = 0; i < declared; i++) {
        char *name;
        LM_TRY(lm_onnx_define_tensor(writer, graph->inputs[i], &name));
        LM_TRY(declare(writer, graph->inputs[i], &writer->message->input, &writer->message->n_input));
    }
    for (int i = 0; i < graph->output_count; i++)
        LM_TRY(name_tensor(writer, graph->outputs[i]));
    return LAMINA_OK;
}

static lamina_status write_outputs(graph_writer *writer, const lm_graph *graph) {
    onnx_graph *message = writer->message;
    bool *is_output;
    LM_NEW(writer->arena, is_output, graph->tensor_count);
    for (int i = 0; i < graph->output_count; i++) {
        char *name;
        LM_TRY(lm_onnx_use_tensor(writer, graph->outputs[i], &name));
        LM_TRY(declare(writer, graph->outputs[i], &message->output, &message->n_output));
        is_output[graph->outputs[i]->id] = true;
    }
    for (int i = 0; i < graph->tensor_count; i++) {
        const lm_tensor *tensor = graph->tensors[i];
        const bool as_read = tensor->producer && tensor->producer->record && !tensor->quant.count;
        if (as_read && writer->tensors[i].defined && !is_output[i] && record_of(tensor)->declared)
            LM_TRY(declare(writer, tensor, &message->value_info, &message->n_value_info));
    }
    return LAMINA_OK;
}

lamina_status lm_onnx_write_graph(onnx_writer *model, const lm_graph *graph, char *const *captures, int capture_count,
                                  onnx_graph **message) {
    const onnx_graph_record *record = graph->record;
    graph_writer writer = {.model = model, .arena = model->arena};
    LM_NEW(writer.arena, writer.tensors, graph->tensor_count);
    LM_NEW_MESSAGE(writer.arena, writer.message, graph);
    if (record)
        writer.message->base = record->graph->base;
    writer.message->name = graph->name && *graph->name ? (char *)graph->name : "graph";
    LM_TRY(write_inputs(&writer, graph, captures, capture_count));
    for (int i = 0; i < graph->node_count; i++)
        LM_TRY_IN(lm_onnx_write_node(&writer, graph->nodes[i]), "node \"%s\" (%s)", graph->nodes[i]->name,
                  graph->nodes[i]->source_op);
    *message = writer.message;
    return write_outputs(&writer, graph);
}

static int64_t ir_version_for(int opset) {
    static const int first_opset[] = {
        [4] = 9, [5] = 10, [6] = 11, [7] = 12, [8] = 15, [9] = 19, [10] = 21, [11] = 23, [12] = 24, [13] = 25};
    int version = IR_WITH_PLAIN_CONSTANTS;
    while (version + 1 < LM_COUNT(first_opset) && opset >= first_opset[version + 1])
        version++;
    return version;
}

static lamina_status import(lm_arena *arena, onnx_model *model, const char *domain, int64_t version) {
    onnx_opset *opset;
    LM_NEW_MESSAGE(arena, opset, opset);
    opset->domain = (char *)domain;
    opset->has_version = true;
    opset->version = version;
    LM_PUSH(arena, model->opset_import, model->n_opset_import, opset);
    return LAMINA_OK;
}

static lamina_status write_imports(const onnx_writer *writer, onnx_model *model) {
    const onnx_model original = *model;
    bool lacks_own_domain = writer->uses_own_domain;
    model->opset_import = NULL;
    model->n_opset_import = 0;
    if (writer->opset)
        LM_TRY(import(writer->arena, model, "", writer->opset));
    for (size_t i = 0; i < original.n_opset_import; i++) {
        onnx_opset *opset = original.opset_import[i];
        lacks_own_domain &= !lm_onnx_same(opset->domain, LM_ONNX_OWN_DOMAIN);
        if (!lm_onnx_is_standard(opset->domain))
            LM_PUSH(writer->arena, model->opset_import, model->n_opset_import, opset);
    }
    return lacks_own_domain ? import(writer->arena, model, LM_ONNX_OWN_DOMAIN, 1) : LAMINA_OK;
}

static lamina_status write_metadata(lm_arena *arena, const lm_graph *graph, onnx_model *model) {
    model->metadata_props = NULL;
    model->n_metadata_props = 0;
    for (const lm_metadata *item = graph->metadata; model->n_metadata_props < (size_t)graph->metadata_count; item++) {
        onnx_entry *entry;
        LM_NEW_MESSAGE(arena, entry, entry);
        entry->key = (char *)item->key;
        entry->has_value = true;
        entry->value = (ProtobufCBinaryData){item->value.size, (uint8_t *)item->value.data};
        LM_PUSH(arena, model->metadata_props, model->n_metadata_props, entry);
    }
    return LAMINA_OK;
}

lamina_status lm_onnx_serialize(lm_arena *arena, const lm_graph *graph, lm_bytes *content) {
    const onnx_graph_record *record = graph->record;
    onnx_model model = LM__ONNX_MODEL__INIT;
    model.producer_name = "Lamina";
    model.producer_version = LAMINA_VERSION;
    if (record)
        model = *record->model;
    int needed = 0;
    for (int i = 0; i < graph->node_count; i++)
        needed = (int)lm_max(needed, lm_onnx_opset_needed(graph->nodes[i]));
    onnx_writer writer = {.arena = arena,
                          .opset = (int)lm_max(graph->opset, record ? needed : lm_max(needed, LM_ONNX_BUILT_OPSET)),
                          .source_opset = record ? record->opset : 0,
                          .keeps_overrides = !needed && model.ir_version >= IR_WITH_PLAIN_CONSTANTS};
    model.has_ir_version = true;
    model.ir_version = lm_max(model.ir_version, ir_version_for(writer.opset == writer.source_opset ? 0 : writer.opset));
    LM_TRY(lm_onnx_write_graph(&writer, graph, NULL, 0, &model.graph));
    LM_TRY(write_imports(&writer, &model));
    LM_TRY(write_metadata(arena, graph, &model));
    return lm_onnx_pack(arena, &model, content);
}
