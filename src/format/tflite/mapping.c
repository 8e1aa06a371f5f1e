#include "format/tflite/mapping.h"

#include <math.h>

#include "graph/op.h"

lamina_status lm_tflite_set_inputs(const lm_tflite_mapping *m, lm_tensor *const *inputs, int count) {
    LM_ALLOCATED(m->node->input = lm_arena_copy(m->arena, inputs, (size_t)count, sizeof(lm_tensor *)));
    m->node->input_count = count;
    return LAMINA_OK;
}

lamina_status lm_tflite_constant(const lm_tflite_mapping *m, const char *role, lamina_type type, lamina_shape shape,
                                 const void *data, lm_tensor **tensor) {
    const char *name = lm_arena_printf(m->arena, "%s#%s", m->node->name, role);
    LM_ALLOCATED(name);
    LM_TRY(lm_shape_check(&shape));
    LM_TRY(lm_tflite_charge(m->reader, (size_t)lm_shape_count(&shape) * lamina_type_size(type)));
    return lm_graph_add_constant(m->graph, name, type, shape, data, tensor);
}

lamina_status lm_tflite_int_constant(const lm_tflite_mapping *m, const char *role, const int64_t *values, int count,
                                     lm_tensor **tensor) {
    return lm_tflite_constant(m, role, LAMINA_INT64, LM_SHAPE(count), values, tensor);
}

lamina_status lm_tflite_input_ints(const lm_tflite_mapping *m, int input, const char *role, lm_tflite_ints *ints) {
    const lm_tensor *tensor = m->node->input[input];
    if (!tensor->data)
        return lm_unsupported("its %s is computed, not constant", role);
    LM_REQUIRE(!lm_type_is_float(tensor->type) && lm_tensor_count(tensor) <= LM_COUNT(ints->value),
               "its %s is not a short list of integers", role);
    *ints = (lm_tflite_ints){.count = (int)lm_tensor_count(tensor)};
    for (int i = 0; i < ints->count; i++)
        ints->value[i] = lm_tensor_int(tensor, i);
    return LAMINA_OK;
}

lamina_status lm_tflite_set_int(const lm_tflite_mapping *m, const char *name, int64_t value) {
    return lm_attr_set_int(m->node, m->arena, name, value);
}

lamina_status lm_tflite_channels_last(const lm_tflite_mapping *m) {
    return lm_tflite_set_int(m, "channel_axis", -1);
}

lamina_status lm_tflite_activation(const lm_tflite_mapping *m, int code) {
    static const struct { float low, high; } bounds[] = {{-INFINITY, INFINITY}, {0, INFINITY}, {-1, 1}, {0, 6}};
    if (code < 0 || code >= LM_COUNT(bounds))
        return lm_unsupported("its fused activation, number %d, is not a ReLU", code);
    if (isfinite(bounds[code].low))
        LM_TRY(lm_attr_set_float(m->node, m->arena, "clamp_min", bounds[code].low));
    if (isfinite(bounds[code].high))
        LM_TRY(lm_attr_set_float(m->node, m->arena, "clamp_max", bounds[code].high));
    return LAMINA_OK;
}

static lamina_status check_tensors(lm_tensor *const *tensors, int count) {
    for (int i = 0; i < count; i++) {
        const lm_tflite_tensor *record = tensors[i] ? tensors[i]->record : NULL;
        if (record && record->unsupported)
            return lm_unsupported("tensor '%s' is %s", tensors[i]->name, record->unsupported);
    }
    return LAMINA_OK;
}

/* LiteRT copies bytes where it only moves elements, so a file need not give the result a scale. */
static lamina_status carry_quant(const lm_node *node) {
    const lm_tensor *input = lm_input(node, 0);
    if (!input || !lm_node_is(node, LM_OP_MOVES))
        return LAMINA_OK;
    for (int i = 0; i < node->output_count; i++) {
        lm_tensor *output = node->output[i];
        if (!output || output->type != input->type)
            continue;
        if (output->quant.count && !input->quant.count)
            return lm_unsupported("'%s' has a scale, and its source '%s' has none", output->name, input->name);
        if (!output->quant.count && input->quant.count == 1)
            output->quant = input->quant;
    }
    return LAMINA_OK;
}

static lamina_status apply_row(lm_tflite_mapping *m, const lm_tflite_row *row) {
    lm_node *node = m->node;
    const lm_tflite_operator *record = node->record;
    if (!row || row->op == LM_OP_UNSUPPORTED)
        return lm_unsupported("Lamina has no such %s operator", record->code == BUILTIN_CUSTOM ? "custom" : "TFLite");
    for (int i = 0; i < row->inputs; i++)
        LM_REQUIRE(lm_input(node, i), "input %d is missing", i);
    LM_REQUIRE(lm_output_of(node, 0), "its output is missing");
    LM_TRY(check_tensors(node->input, node->input_count));
    LM_TRY(check_tensors(node->output, node->output_count));
    m->options =
        row->options_type == record->options_type ? record->options : (lm_flat_table){.buffer = record->table.buffer};
    m->custom_options = record->custom_options;
    node->op = row->op;
    if (row->rule)
        LM_TRY(row->rule(m));
    return carry_quant(node);
}

lamina_status lm_tflite_map(lm_tflite_reader *reader, lm_graph *graph, lm_node *node) {
    const lm_tflite_operator *record = node->record;
    const bool custom = record->code == BUILTIN_CUSTOM;
    const lm_tflite_row *row = custom ? lm_tflite_custom(record->custom_name) : lm_tflite_builtin(record->code);
    const char *name = custom ? record->custom_name
                       : row  ? row->name
                              : lm_arena_printf(reader->arena, "BUILTIN_%d", record->code);
    LM_ALLOCATED(name);
    node->source_op = name;

    const lm_node unmapped = *node;
    lm_tflite_mapping mapping = {.reader = reader, .arena = reader->arena, .graph = graph, .node = node};
    const lamina_status status = apply_row(&mapping, row);
    if (status != LAMINA_ERROR_UNSUPPORTED)
        return status;
    *node = unmapped;
    LM_ALLOCATED(node->unsupported = lm_arena_string(reader->arena, lamina_last_error()));
    return LAMINA_OK;
}
