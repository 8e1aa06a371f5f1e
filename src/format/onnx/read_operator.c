/* A node's operator and attributes, brought from the model's opset to the newest form. */
#include "format/onnx/read.h"
#include "graph/op.h"

/* These return LAMINA_ERROR_UNSUPPORTED, with the reason, for a node that is kept but cannot run. */

static lamina_status read_strings(lm_arena *arena, const ProtobufCBinaryData *strings, lm_attr *attr) {
    const char **copies;
    LM_NEW(arena, copies, attr->count);
    for (int i = 0; i < attr->count; i++)
        LM_ALLOCATED(copies[i] = lm_arena_substring(arena, (const char *)strings[i].data, strings[i].len));
    attr->strings = copies;
    return LAMINA_OK;
}

static lamina_status read_tensor_attribute(onnx_reader *reader, const onnx_attribute *message, lm_attr *attr) {
    LM_REQUIRE(message->t, "the tensor is missing");
    lm_tensor *tensor;
    LM_NEW(reader->arena, tensor, 1);
    tensor->name = message->name;
    attr->tensor = tensor;
    LM_TRY(lm_onnx_read_tensor(reader, message->t, tensor));
    return tensor->type ? LAMINA_OK : lm_unsupported("of type %s", lm_onnx_type_name(message->t->data_type));
}

static lamina_status read_attribute(onnx_reader *reader, const onnx_attribute *message, lm_attr *attr) {
    const char *name = message->name;
    switch (message->type) {
    case ONNX_FLOAT: *attr = (lm_attr){name, LM_ATTR_FLOATS, 1, .floats = &message->f}; return LAMINA_OK;
    case ONNX_INT: *attr = (lm_attr){name, LM_ATTR_INTS, 1, .ints = &message->i}; return LAMINA_OK;
    case ONNX_FLOATS:
        *attr = (lm_attr){name, LM_ATTR_FLOATS, (int)message->n_floats,
                          .floats = message->n_floats ? message->floats : &message->f};
        return LAMINA_OK;
    case ONNX_INTS:
        *attr =
            (lm_attr){name, LM_ATTR_INTS, (int)message->n_ints, .ints = message->n_ints ? message->ints : &message->i};
        return LAMINA_OK;
    case ONNX_STRING:
        *attr = (lm_attr){.name = name, .kind = LM_ATTR_STRINGS, .count = 1};
        return read_strings(reader->arena, &message->s, attr);
    case ONNX_STRINGS:
        *attr = (lm_attr){.name = name, .kind = LM_ATTR_STRINGS, .count = (int)message->n_strings};
        return read_strings(reader->arena, message->strings, attr);
    case ONNX_TENSOR:
        *attr = (lm_attr){.name = name, .kind = LM_ATTR_TENSOR, .count = 1};
        return read_tensor_attribute(reader, message, attr);
    default: return lm_unsupported("not numbers, text, a dense tensor or a graph");
    }
}

static lamina_status read_attributes(onnx_reader *reader, lm_node *node, const onnx_node *message) {
    for (size_t i = 0; i < message->n_attribute; i++) {
        const onnx_attribute *attribute = message->attribute[i];
        if (attribute->g || lm_onnx_is_own_attribute(attribute->name))
            continue;
        lm_attr attr;
        LM_TRY_IN(read_attribute(reader, attribute, &attr), "attribute \"%s\"", attribute->name);
        LM_TRY(lm_attr_set(node, reader->arena, attr));
    }
    return LAMINA_OK;
}

static void remove_attribute(lm_node *node, const lm_attr *attr) {
    node->attrs[attr - node->attrs] = node->attrs[node->attr_count - 1];
    node->attr_count--;
}

static const lm_attr *find_numbers(const lm_node *node, const char *name) {
    const lm_attr *ints = lm_attr_find(node, name, LM_ATTR_INTS);
    return ints ? ints : lm_attr_find(node, name, LM_ATTR_FLOATS);
}

/* Shares the attribute's numbers. */
static void numbers_to_tensor(const lm_attr *attr, bool scalar, lm_tensor *tensor) {
    const bool integers = attr->kind == LM_ATTR_INTS;
    tensor->type = integers ? LAMINA_INT64 : LAMINA_FLOAT32;
    tensor->shape = scalar && attr->count == 1 ? (lamina_shape){0} : LM_SHAPE(attr->count);
    tensor->data = integers ? (void *)attr->ints : (void *)attr->floats;
}

lamina_status lm_onnx_move_attribute(lm_graph *graph, lm_node *node, const onnx_moved_attribute *moved) {
    const lm_attr *attr = find_numbers(node, moved->name);
    if (!attr)
        return LAMINA_OK;
    const char *name;
    lm_tensor *constant;
    LM_ALLOCATED(name = lm_arena_printf(graph->arena, "%s/%s", node->name, moved->name));
    LM_TRY(lm_graph_add_tensor(graph, name, LAMINA_TYPE_UNKNOWN, LM_UNKNOWN_SHAPE, &constant));
    numbers_to_tensor(attr, moved->scalar, constant);
    remove_attribute(node, attr);
    return lm_node_set_input(node, graph->arena, moved->input, constant);
}

lamina_status lm_onnx_arrange_inputs(lm_arena *arena, lm_node *node, onnx_node_record *record, const int *slot,
                                     int count) {
    lm_tensor **inputs;
    LM_NEW(arena, inputs, count);
    for (int i = 0; i < node->input_count; i++)
        if (slot[i] >= 0)
            inputs[slot[i]] = node->input[i];
    node->input = inputs;
    node->input_count = count;
    record->slot = slot;
    return LAMINA_OK;
}

static lamina_status move_attributes(int opset, lm_graph *graph, lm_node *node, onnx_node_record *record) {
    static const int data_alone[] = {0};
    for (const onnx_moved_attribute *moved = NULL; (moved = lm_onnx_next_moved(node->op, moved));) {
        if (opset >= moved->since)
            continue;
        if (record->message->n_input != 1)
            return lm_unsupported("takes one input before opset %d", moved->since);
        record->slot = data_alone;
        record->form_ends = record->form_ends ? record->form_ends : moved->since;
        LM_TRY(lm_onnx_move_attribute(graph, node, moved));
    }
    return LAMINA_OK;
}

static lamina_status read_constant(lm_arena *arena, lm_node *node) {
    static const char *const forms[] = {"value_float", "value_int", "value_floats", "value_ints"};
    for (int i = 0; i < LM_COUNT(forms); i++) {
        const lm_attr *attr = find_numbers(node, forms[i]);
        if (!attr)
            continue;
        lm_tensor *value;
        LM_NEW(arena, value, 1);
        value->name = forms[i];
        numbers_to_tensor(attr, i < 2, value);
        remove_attribute(node, attr);
        LM_TRY(lm_attr_set(node, arena, (lm_attr){"value", LM_ATTR_TENSOR, 1, .tensor = value}));
    }
    return lm_attr_find(node, "value", LM_ATTR_TENSOR) ? LAMINA_OK : lm_unsupported("its value is not numbers");
}

static lamina_status read_type_attribute(lm_arena *arena, lm_node *node) {
    const char *name = lm_onnx_type_attribute(node->op);
    const int64_t code = name ? lm_attr_int(node, name, 0) : 0;
    if (code && !lm_onnx_type(code))
        return lm_unsupported("makes a tensor of type %s", lm_onnx_type_name(code));
    return code ? lm_attr_set_int(node, arena, name, lm_onnx_type(code)) : LAMINA_OK;
}

static lamina_status require_unused(const lm_node *node, int first_output) {
    for (int i = first_output; i < node->output_count; i++)
        if (node->output[i] && ((const onnx_tensor_record *)node->output[i]->record)->used)
            return lm_unsupported("output \"%s\" exists only in training", node->output[i]->name);
    return LAMINA_OK;
}

/* Old exporters declare outputs that only training would fill. */
static lamina_status drop_training_outputs(lm_node *node) {
    LM_TRY(require_unused(node, 1));
    for (; node->output_count > 1; node->output_count--)
        if (node->output[node->output_count - 1])
            node->output[node->output_count - 1]->producer = NULL;
    return LAMINA_OK;
}

static bool is_constant_false(const lm_tensor *tensor) {
    const lm_tensor *value = lm_onnx_constant_of(tensor);
    return value && lm_tensor_count(value) == 1 && lm_tensor_int(value, 0) == 0;
}

static lamina_status read_dropout(lm_arena *arena, lm_node *node, onnx_node_record *record) {
    static const int data_alone[] = {0, -1, -1};
    if (node->input_count > LM_COUNT(data_alone) || (lm_input(node, 2) && !is_constant_false(node->input[2])))
        return lm_unsupported("may be in training mode");
    LM_TRY(drop_training_outputs(node));
    node->attr_count = 0;
    record->form_ends = record->message->n_attribute ? 12 : 0;
    return lm_onnx_arrange_inputs(arena, node, record, data_alone, 1);
}

/* Upsample, and Resize in opset 10. The latter's nearest mode rounds down when it enlarges and up when it shrinks. */
static lamina_status read_old_resize(lm_arena *arena, lm_node *node, onnx_node_record *record) {
    static const int data_and_scales[] = {0, 2};
    const bool upsample = lm_onnx_same(node->source_op, "Upsample");
    if (node->input_count > LM_COUNT(data_and_scales))
        return lm_unsupported("takes two inputs before opset 11");
    record->form_ends = upsample ? 10 : 11;
    LM_TRY(lm_onnx_arrange_inputs(arena, node, record, data_and_scales, 3));
    if (lm_onnx_same(lm_attr_string(node, "mode", ""), "bilinear"))
        LM_TRY(lm_attr_set_string(node, arena, "mode", "linear"));
    LM_TRY(lm_attr_set_string(node, arena, "coordinate_transformation_mode", "asymmetric"));
    return lm_attr_set_string(node, arena, "nearest_mode", upsample ? "floor" : "floor_up_ceil_down");
}

static lamina_status read_old_softmax(lm_arena *arena, lm_node *node) {
    LM_TRY(lm_attr_set_int(node, arena, "axis", lm_attr_int(node, "axis", 1)));
    return lm_attr_set_int(node, arena, "flatten", 1);
}

/* A DFT's axis was an attribute, with another default. */
static lamina_status read_old_transform(lm_graph *graph, lm_node *node, onnx_node_record *record) {
    static const int data_and_length[] = {0, 1};
    if (node->input_count > LM_COUNT(data_and_length))
        return lm_unsupported("takes two inputs before opset 20");
    record->slot = data_and_length;
    LM_TRY(lm_attr_set_int(node, graph->arena, "axis", lm_attr_int(node, "axis", 1)));
    return lm_onnx_move_attribute(graph, node, &(onnx_moved_attribute){.name = "axis", .input = 2, .scalar = true});
}

lamina_status lm_onnx_read_old_grid_sample(lm_arena *arena, lm_node *node) {
    const char *mode = lm_attr_string(node, "mode", "bilinear");
    return lm_attr_set_string(node, arena, "mode", strncmp(mode, "bi", 2) == 0 ? mode + 2 : mode);
}

/* Whether the model's opset is before `opset`, in which the node's form ends. */
static bool before(const lm_graph *graph, onnx_node_record *record, int opset) {
    if (graph->opset < opset)
        record->form_ends = opset;
    return graph->opset < opset;
}

/* Exporters write standardised weights in training mode, which before opset 14 is told by the count of outputs. */
static lamina_status read_batch_normalization(lm_graph *graph, lm_node *node, onnx_node_record *record) {
    enum { OPSET_WITH_TRAINING_MODE = 14, RUNNING_OUTPUTS = 3 };
    const bool trains =
        graph->opset < OPSET_WITH_TRAINING_MODE ? lm_output_of(node, 1) != NULL : lm_attr_int(node, "training_mode", 0);
    const lm_attr *spatial = find_numbers(node, "spatial"); /* the parameters' shapes say the same */
    if (spatial && before(graph, record, 9))
        remove_attribute(node, spatial);
    if (!trains)
        return drop_training_outputs(node);
    node->op = LM_OP_BATCH_STANDARDIZATION;
    before(graph, record, OPSET_WITH_TRAINING_MODE);
    LM_TRY(require_unused(node, RUNNING_OUTPUTS));
    return lm_attr_set_int(node, graph->arena, "training_mode", 1);
}

static lamina_status modernise(lm_graph *graph, lm_node *node, onnx_node_record *record) {
    lm_arena *arena = graph->arena;
    switch (node->op) {
    case LM_OP_CONSTANT: return read_constant(arena, node);
    case LM_OP_IDENTITY:
        return lm_onnx_same(node->source_op, "Dropout") ? read_dropout(arena, node, record) : LAMINA_OK;
    case LM_OP_BATCH_NORMALIZATION: return read_batch_normalization(graph, node, record);
    case LM_OP_RESIZE:
        return graph->opset < 11 || lm_onnx_same(node->source_op, "Upsample") ? read_old_resize(arena, node, record)
                                                                              : LAMINA_OK;
    case LM_OP_SPLIT: record->form_ends = graph->opset < 13 ? 13 : 18; return LAMINA_OK;
    case LM_OP_SCAN: return graph->opset < 9 ? lm_unsupported("its form of opset 8 is not supported") : LAMINA_OK;
    case LM_OP_DFT: return before(graph, record, 20) ? read_old_transform(graph, node, record) : LAMINA_OK;
    case LM_OP_SCATTER_ELEMENTS: before(graph, record, 11); return LAMINA_OK;
    case LM_OP_HARDMAX:
    case LM_OP_SOFTMAX:
    case LM_OP_LOG_SOFTMAX: return before(graph, record, 13) ? read_old_softmax(arena, node) : LAMINA_OK;
    case LM_OP_ROI_ALIGN:
        return before(graph, record, 16)
                   ? lm_attr_set_string(node, arena, "coordinate_transformation_mode", "output_half_pixel")
                   : LAMINA_OK;
    case LM_OP_GRID_SAMPLE: return before(graph, record, 20) ? lm_onnx_read_old_grid_sample(arena, node) : LAMINA_OK;
    default: return LAMINA_OK;
    }
}

static lamina_status index_operator(onnx_reader *reader, const char *name, lm_op op) {
    lm_op *entry;
    LM_ALLOCATED(entry = lm_arena_copy(&reader->scratch, &op, 1, sizeof op));
    return lm_map_put(&reader->operators, &reader->scratch, name, entry);
}

lamina_status lm_onnx_index_operators(onnx_reader *reader) {
    for (lm_op op = 0; op < LM_OP_COUNT; op++)
        if (lm_onnx_has_operator(op))
            LM_TRY(index_operator(reader, lm_op_name(op), op));
    LM_TRY(index_operator(reader, "Dropout", LM_OP_IDENTITY));
    LM_TRY(index_operator(reader, "Scatter", LM_OP_SCATTER_ELEMENTS));
    return index_operator(reader, "Upsample", LM_OP_RESIZE);
}

static lamina_status check_opset(int opset, const onnx_node *message) {
    if (opset > LM_ONNX_NEWEST_OPSET)
        return lm_unsupported("opset %d is newer than the newest known, %d", opset, LM_ONNX_NEWEST_OPSET);
    const bool never_changed = opset > 0 && message->n_input == 1 && message->n_attribute == 0;
    if (opset < LM_ONNX_OLDEST_OPSET && !never_changed)
        return lm_unsupported("opset %d is older than the oldest supported, %d", opset, LM_ONNX_OLDEST_OPSET);
    return LAMINA_OK;
}

static lamina_status read_supported(onnx_reader *reader, lm_graph *graph, lm_node *node, onnx_node_record *record) {
    const onnx_node *message = record->message;
    LM_TRY(read_attributes(reader, node, message));
    for (int i = 0; i < node->input_count; i++) {
        const onnx_tensor_record *input = node->input[i] ? node->input[i]->record : NULL;
        if (input && input->unsupported)
            return lm_unsupported("input \"%s\" is %s", node->input[i]->name, input->unsupported);
        if (input && input->widened && i < (int)message->n_input && !lm_onnx_same(message->op_type, "DequantizeLinear"))
            return lm_unsupported("input \"%s\" is of 4 bits, which only weights may be", node->input[i]->name);
    }
    const lm_op *op = NULL;
    if (lm_onnx_is_standard(message->domain)) {
        LM_TRY(check_opset(reader->opset, message));
        op = lm_map_get(&reader->operators, message->op_type);
    }
    if (lm_attr_find(node, "captures", LM_ATTR_INTS) &&
        !(op && (*op == LM_OP_IF || *op == LM_OP_LOOP || *op == LM_OP_SCAN)))
        return lm_unsupported("only If, Loop and Scan may hold a subgraph");
    if (!op)
        return lm_onnx_read_variant(graph, node, record);
    node->op = *op;
    LM_TRY(read_type_attribute(graph->arena, node));
    LM_TRY(modernise(graph, node, record));
    return move_attributes(reader->opset, graph, node, record);
}

lamina_status lm_onnx_read_operator(onnx_reader *reader, lm_graph *graph, lm_node *node, onnx_node_record *record) {
    lamina_status status = read_supported(reader, graph, node, record);
    if (status == LAMINA_ERROR_UNSUPPORTED) {
        node->op = LM_OP_UNSUPPORTED;
        LM_ALLOCATED(node->unsupported = lm_arena_string(reader->arena, lamina_last_error()));
        status = LAMINA_OK;
    }
    record->op = node->op;
    return status;
}
