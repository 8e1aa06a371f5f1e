/* A graph's operators and the tensors that they use. */
#include "format/tflite/writer.h"

/* The fields of options that point outside their table: always to a vector or a string. */
static const struct {
    int options_type, field;
    size_t width;
} option_lists[] = {
    {3, 1, 4},
    {3, 2, 4},  /* ConcatEmbeddings */
    {8, 5, 1},  /* FullyConnected */
    {17, 0, 4}, /* Reshape */
    {30, 0, 4}, /* Squeeze */
    {111, 0, 1},
    {111, 1, 1}, /* VarHandle */
    {115, 0, 4}, /* Bucketize */
    {COMPOSITE_OPTIONS, 0, 1},
    {COMPOSITE_OPTIONS, 2, 1},
};

/* A node in the file's terms. */
typedef struct file_operator {
    lm_tflite_operator record;
    lm_tensor **inputs, **intermediates;
    int input_count, intermediate_count;
} file_operator;

/* The types on both sides choose the operator, so a conversion stays right when an edit changes them. */
static void describe_conversion(const lm_node *node, lm_tflite_operator *record) {
    const lamina_type from = node->input[0]->type, to = node->output[0]->type;
    const int code = !lm_type_is_float(to)                            ? BUILTIN_QUANTIZE
                     : to == LAMINA_FLOAT32 && from != LAMINA_FLOAT32 ? BUILTIN_DEQUANTIZE
                                                                      : BUILTIN_CAST;
    if (!node->record || record->code != code)
        *record = (lm_tflite_operator){.code = code, .version = code == BUILTIN_DEQUANTIZE ? 2 : 1};
}

static bool has_stored_data(const lm_tensor *tensor) {
    const lm_tflite_tensor *record = tensor ? tensor->record : NULL;
    return record && record->as_read.data == tensor->data;
}

/* An edit may give a bias to an operator that had none. In the file it is the last input. */
static void place_bias(const lm_node *node, file_operator *described) {
    if (node->op != LM_OP_CONV && node->op != LM_OP_CONV_TRANSPOSE && node->op != LM_OP_FULLY_CONNECTED)
        return;
    const int place = lm_input(node, 3) ? 3 : 2;
    if (lm_input(node, 2) && described->input_count >= place) {
        described->inputs[place] = node->input[2];
        described->input_count = (int)lm_max(described->input_count, place + 1);
    }
}

static lamina_status describe(lm_arena *arena, const lm_graph *graph, const lm_node *node, file_operator *described) {
    const lm_tflite_operator *record = node->record;
    if (record)
        described->record = *record;
    if (node->op == LM_OP_CONVERT && lm_input(node, 0) && lm_output_of(node, 0)) {
        if (node->input[0]->quant.count && lm_type_is_float(node->output[0]->type) &&
            node->output[0]->type != LAMINA_FLOAT32)
            return lm_unsupported("TFLite dequantises to float32 only");
        describe_conversion(node, &described->record);
        described->inputs = node->input;
        described->input_count = 1;
        return LAMINA_OK;
    }
    if (!record)
        return lm_unsupported("a new %s cannot be written as TFLite", node->source_op);
    if (record->code == BUILTIN_DENSIFY && !has_stored_data(lm_input(node, 0)))
        return lm_unsupported("new weights must take the place of a DENSIFY, not of its sparse input");
    LM_NEW(arena, described->inputs, record->operand_count + 1);
    for (int i = 0; i < record->operand_count; i++) {
        const lm_tflite_operand operand = record->operands[i];
        described->inputs[i] = operand.node_input >= 0  ? lm_input(node, operand.node_input)
                               : operand.tensor_id >= 0 ? graph->tensors[operand.tensor_id]
                                                        : NULL;
    }
    described->input_count = record->operand_count;
    described->record.version = (int)lm_max(record->version, lm_tflite_edited_version(node));
    place_bias(node, described);

    const lm_flat_vector intermediates = lm_flat_list(record->table, OPERATOR_INTERMEDIATES, 4);
    LM_NEW(arena, described->intermediates, intermediates.count);
    described->intermediate_count = intermediates.count;
    for (int i = 0; i < intermediates.count; i++) {
        const int64_t id = lm_flat_int_at(intermediates, i);
        described->intermediates[i] = id >= 0 ? graph->tensors[id] : NULL;
    }
    return LAMINA_OK;
}

static lamina_status find_code(lm_tflite_writer *writer, const lm_tflite_operator *record, int *index) {
    const char *key = lm_arena_printf(writer->scratch, "%d %d %s", record->code, record->version,
                                      record->custom_name ? record->custom_name : "");
    LM_ALLOCATED(key);
    int *known = lm_map_get(&writer->code_index, key);
    if (!known) {
        LM_ALLOCATED(known = lm_arena_copy(writer->scratch, &writer->code_count, 1, sizeof *known));
        LM_TRY(lm_map_put(&writer->code_index, writer->scratch, key, known));
        LM_PUSH(writer->scratch, writer->codes, writer->code_count, *record);
    }
    *index = *known;
    return LAMINA_OK;
}

static lamina_status write_options(lm_flat_builder *out, lm_flat_draft table, const lm_tflite_operator *record) {
    if (record->custom_options.data)
        lm_flat_add_list(out, table, OPERATOR_CUSTOM_OPTIONS, record->custom_options.data, record->custom_options.size,
                         1);
    lm_flat_copy_list(out, table, record->table, OPERATOR_MUTATING_INPUTS, 1);
    if (!record->options.data)
        return LAMINA_OK;
    const bool second = record->options_type > SECOND_OPTIONS;
    if (second && record->options_type != COMPOSITE_OPTIONS)
        return lm_unsupported("StableHLO options cannot be written");
    lm_flat_set(out, table, second ? OPERATOR_OPTIONS2_TYPE : OPERATOR_OPTIONS_TYPE,
                record->options_type % SECOND_OPTIONS);
    const lm_flat_slot slot = lm_flat_field_slot(out, table, second ? OPERATOR_OPTIONS2 : OPERATOR_OPTIONS);
    const lm_flat_draft options = lm_flat_copy_table(out, slot, record->options);
    for (int i = 0; i < LM_COUNT(option_lists); i++)
        if (option_lists[i].options_type == record->options_type)
            lm_flat_copy_list(out, options, record->options, option_lists[i].field, option_lists[i].width);
    return LAMINA_OK;
}

static lamina_status write_numbers(lm_tflite_writer *writer, lm_flat_draft table, int field, lm_tensor *const *tensors,
                                   int count, const int32_t *numbers) {
    int32_t *list;
    LM_NEW(writer->scratch, list, count);
    for (int i = 0; i < count; i++)
        list[i] = tensors[i] ? numbers[tensors[i]->id] : OMITTED_TENSOR;
    lm_flat_add_list(writer->out, table, field, list, (size_t)count, sizeof *list);
    return LAMINA_OK;
}

static lamina_status write_operator(lm_tflite_writer *writer, lm_flat_slot slot, const lm_node *node,
                                    const file_operator *described, const int32_t *numbers) {
    const lm_flat_draft table = lm_flat_add_table(writer->out, slot, OPERATOR_FIELDS);
    int code;
    LM_TRY(find_code(writer, &described->record, &code));
    lm_flat_set(writer->out, table, OPERATOR_CODE, code);
    LM_TRY(write_numbers(writer, table, OPERATOR_INPUTS, described->inputs, described->input_count, numbers));
    LM_TRY(write_numbers(writer, table, OPERATOR_OUTPUTS, node->output, node->output_count, numbers));
    if (described->intermediate_count)
        LM_TRY(write_numbers(writer, table, OPERATOR_INTERMEDIATES, described->intermediates,
                             described->intermediate_count, numbers));
    return write_options(writer->out, table, &described->record);
}

static void mark_used(lm_tensor *const *tensors, int count, int32_t *used) {
    for (int i = 0; i < count; i++)
        if (tensors[i])
            used[tensors[i]->id] = true;
}

/* Numbers the tensors that are used, in the graph's order, and returns their count. */
static int number_tensors(const lm_graph *graph, const file_operator *operators, int32_t *numbers) {
    mark_used(graph->inputs, graph->input_count, numbers);
    mark_used(graph->outputs, graph->output_count, numbers);
    for (int i = 0; i < graph->node_count; i++) {
        mark_used(operators[i].inputs, operators[i].input_count, numbers);
        mark_used(operators[i].intermediates, operators[i].intermediate_count, numbers);
        mark_used(graph->nodes[i]->output, graph->nodes[i]->output_count, numbers);
    }
    int count = 0;
    for (int id = 0; id < graph->tensor_count; id++)
        numbers[id] = numbers[id] ? count++ : OMITTED_TENSOR;
    return count;
}

lamina_status lm_tflite_write_subgraph(lm_tflite_writer *writer, lm_flat_slot slot, const lm_graph *graph,
                                       int32_t **numbers) {
    lm_flat_builder *out = writer->out;
    file_operator *operators;
    LM_NEW(writer->scratch, operators, graph->node_count);
    for (int i = 0; i < graph->node_count; i++)
        LM_TRY_IN(describe(writer->scratch, graph, graph->nodes[i], &operators[i]), "node '%s'", graph->nodes[i]->name);
    LM_NEW(writer->scratch, *numbers, graph->tensor_count);
    const int tensor_count = number_tensors(graph, operators, *numbers);

    const lm_flat_draft table = lm_flat_add_table(out, slot, SUBGRAPH_FIELDS);
    lm_flat_add_string(out, table, SUBGRAPH_NAME, graph->name);
    LM_TRY(write_numbers(writer, table, SUBGRAPH_INPUTS, graph->inputs, graph->input_count, *numbers));
    LM_TRY(write_numbers(writer, table, SUBGRAPH_OUTPUTS, graph->outputs, graph->output_count, *numbers));
    lm_flat_slot first = lm_flat_add_list(out, table, SUBGRAPH_TENSORS, NULL, (size_t)tensor_count, 4);
    for (int id = 0; id < graph->tensor_count; id++)
        if ((*numbers)[id] != OMITTED_TENSOR)
            LM_TRY_IN(lm_tflite_write_tensor(writer, lm_flat_element_slot(first, (*numbers)[id]), graph->tensors[id]),
                      "tensor '%s'", graph->tensors[id]->name);
    first = lm_flat_add_list(out, table, SUBGRAPH_OPERATORS, NULL, (size_t)graph->node_count, 4);
    for (int i = 0; i < graph->node_count; i++)
        LM_TRY_IN(write_operator(writer, lm_flat_element_slot(first, i), graph->nodes[i], &operators[i], *numbers),
                  "node '%s'", graph->nodes[i]->name);
    return LAMINA_OK;
}
