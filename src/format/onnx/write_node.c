/* A node to messages: as it was read where that is still valid, and otherwise from op_list.h's form. Quantised tensors
 * and clamps, which ONNX does not have, become nodes around it. */
#include "format/onnx/write.h"
#include "graph/decode.h"
#include "graph/op.h"

/* Operators and attributes that are newer than LM_ONNX_BUILT_OPSET, or whose form is. */
static const struct {
    lm_op op;
    int opset;
    const char *attribute; /* NULL: the operator itself */
} newer_forms[] = {
    {LM_OP_HARD_SWISH, 14, NULL},
    {LM_OP_TRILU, 14, NULL},
    {LM_OP_RESHAPE, 14, "allowzero"},
    {LM_OP_CAST_LIKE, 15, NULL},
    {LM_OP_ROI_ALIGN, 16, NULL},
    {LM_OP_LAYER_NORMALIZATION, 17, NULL},
    {LM_OP_MISH, 18, NULL},
    {LM_OP_RESIZE, 18, "axes"},
    {LM_OP_SPLIT, 18, "num_outputs"},
    {LM_OP_DFT, 20, NULL},
    {LM_OP_GELU, 20, NULL},
    {LM_OP_GRID_SAMPLE, 20, NULL},
    {LM_OP_GROUP_NORMALIZATION, 21, NULL},
    {LM_OP_QUANTIZE_LINEAR, 21, "output_dtype"},
    {LM_OP_SWISH, 24, NULL},
};

enum { OPSET_WITH_16_BIT_QUANTISATION = 21, OPSET_WITH_SPLIT_COUNT = 18 };

static bool is_as_read(const lm_node *node) {
    return node->record && ((const onnx_node_record *)node->record)->op == node->op;
}

/* Whether the file must convert the tensor to or from real values for the node. */
static bool is_converted(const lm_node *node, const lm_tensor *tensor) {
    return tensor && tensor->quant.count &&
           (lm_node_is(node, LM_OP_REAL) || node->op == LM_OP_CONVERT || node->op == LM_OP_DETECTION_POST_PROCESS);
}

int lm_onnx_opset_needed(const lm_node *node) {
    const bool built = !is_as_read(node);
    const bool converts = built && (node->op == LM_OP_QUANTIZE_LINEAR || node->op == LM_OP_DEQUANTIZE_LINEAR);
    int64_t opset = built ? LM_ONNX_BUILT_OPSET : 0;
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        const lm_tensor *tensor = i < node->input_count ? node->input[i] : node->output[i - node->input_count];
        if (tensor && (converts || is_converted(node, tensor)))
            opset = lm_max(opset, tensor->type == LAMINA_INT16 || tensor->type == LAMINA_UINT16
                                      ? OPSET_WITH_16_BIT_QUANTISATION
                                      : LM_ONNX_BUILT_OPSET);
    }
    const bool may_be_spelt_out = node->op == LM_OP_CAST_LIKE; /* by the reader, in any opset */
    for (int i = 0; (built || may_be_spelt_out) && i < LM_COUNT(newer_forms); i++) {
        const char *attribute = newer_forms[i].attribute;
        if (newer_forms[i].op == node->op && (!attribute || lm_attr_find(node, attribute, LM_ATTR_INTS)))
            opset = lm_max(opset, newer_forms[i].opset);
    }
    return (int)opset;
}

/* ---- Attributes ---- */

/* Lamina does not tell a single value from a list of one; ONNX does. */
static bool is_list(const lm_attr *attr) {
    static const char *const lists[] = {"activation_alpha", "activation_beta", "activations",  "axes", "dilations",
                                        "kernel_shape",     "output_padding",  "output_shape", "pads", "perm",
                                        "strides"};
    return attr->count != 1 || lm_onnx_is_among(attr->name, lists, LM_COUNT(lists));
}

static lamina_status fill_strings(lm_arena *arena, const lm_attr *attr, onnx_attribute *message) {
    LM_NEW(arena, message->strings, attr->count);
    for (int i = 0; i < attr->count; i++)
        message->strings[i] = (ProtobufCBinaryData){strlen(attr->strings[i]), (uint8_t *)attr->strings[i]};
    message->has_s = !is_list(attr);
    message->type = message->has_s ? ONNX_STRING : ONNX_STRINGS;
    if (message->has_s)
        message->s = message->strings[0];
    else
        message->n_strings = (size_t)attr->count;
    return LAMINA_OK;
}

static lamina_status add_attribute(lm_arena *arena, onnx_node *node, const lm_attr *attr) {
    onnx_attribute *message;
    LM_NEW_MESSAGE(arena, message, attribute);
    LM_PUSH(arena, node->attribute, node->n_attribute, message);
    message->name = (char *)attr->name;
    message->has_type = true;
    const bool list = is_list(attr);
    switch (attr->kind) {
    case LM_ATTR_INTS:
        message->type = list ? ONNX_INTS : ONNX_INT;
        message->has_i = !list;
        message->i = list ? 0 : attr->ints[0];
        message->n_ints = list ? (size_t)attr->count : 0;
        LM_ALLOCATED(message->ints = lm_arena_copy(arena, attr->ints, message->n_ints, sizeof(int64_t)));
        return LAMINA_OK;
    case LM_ATTR_FLOATS:
        message->type = list ? ONNX_FLOATS : ONNX_FLOAT;
        message->has_f = !list;
        message->f = list ? 0 : attr->floats[0];
        message->n_floats = list ? (size_t)attr->count : 0;
        message->floats = (float *)attr->floats;
        return LAMINA_OK;
    case LM_ATTR_STRINGS: return fill_strings(arena, attr, message);
    case LM_ATTR_TENSOR: message->type = ONNX_TENSOR; return lm_onnx_tensor_message(arena, attr->tensor, &message->t);
    default: return lm_unsupported("a subgraph that was not read from a file cannot be written");
    }
}

static lamina_status add_int(lm_arena *arena, onnx_node *node, const char *name, int64_t value) {
    return add_attribute(arena, node, &(lm_attr){name, LM_ATTR_INTS, 1, .ints = &value});
}

/* ---- Nodes that Lamina's graph leaves implicit ---- */

static lamina_status fresh_name(graph_writer *writer, const char *base, const char *suffix, char **name) {
    const char *wanted;
    LM_ALLOCATED(wanted = lm_arena_printf(writer->arena, "%s/%s", base, suffix));
    return lm_onnx_claim_name(writer->model, &writer->model->tensor_names, wanted, name);
}

static lamina_status append(graph_writer *writer, onnx_node *node) {
    LM_PUSH(writer->arena, writer->message->node, writer->message->n_node, node);
    return LAMINA_OK;
}

/* An unnamed node with one output, which gets a name here if it has none. `inputs` ends with NULL. */
static lamina_status add_helper(graph_writer *writer, const char *op, char *const *inputs, char **output,
                                const lm_attr *attr) {
    onnx_node *node;
    LM_NEW_MESSAGE(writer->arena, node, node);
    node->op_type = (char *)op;
    if (!*output)
        LM_TRY(fresh_name(writer, inputs[0], op, output));
    for (; *inputs; inputs++)
        LM_PUSH(writer->arena, node->input, node->n_input, *inputs);
    LM_PUSH(writer->arena, node->output, node->n_output, *output);
    if (attr)
        LM_TRY(add_attribute(writer->arena, node, attr));
    return append(writer, node);
}

/* QuantizeLinear or DequantizeLinear with the tensor's own scales. */
static lamina_status add_conversion(graph_writer *writer, const char *op, const lm_tensor *tensor, char *from,
                                    char **to) {
    const lm_quant *quant = &tensor->quant;
    const lamina_shape shape = quant->count > 1 ? LM_SHAPE(quant->count) : (lamina_shape){0};
    lm_tensor scales = {.type = LAMINA_FLOAT32, .shape = shape, .data = (void *)quant->scale};
    lm_tensor zeros = {.type = tensor->type, .shape = shape};
    LM_ALLOCATED(scales.name = lm_arena_printf(writer->arena, "%s/scale", tensor->name));
    LM_ALLOCATED(zeros.name = lm_arena_printf(writer->arena, "%s/zero_point", tensor->name));
    LM_TRY(lm_tensor_alloc(&zeros, writer->arena));
    const size_t size = lamina_type_size(zeros.type);
    for (int i = 0; i < quant->count; i++)
        memcpy((char *)zeros.data + i * size, &(int64_t){quant->zero[i]}, size);
    char *inputs[4] = {from};
    LM_TRY(lm_onnx_add_constant(writer, &scales, &inputs[1]));
    LM_TRY(lm_onnx_add_constant(writer, &zeros, &inputs[2]));
    const lm_attr axis = {"axis", LM_ATTR_INTS, 1, .ints = &(int64_t){quant->axis}};
    return add_helper(writer, op, inputs, to, quant->count > 1 ? &axis : NULL);
}

static lamina_status add_input(graph_writer *writer, const lm_node *node, const lm_tensor *tensor, onnx_node *message) {
    char *name;
    LM_TRY(lm_onnx_use_tensor(writer, tensor, &name));
    if (is_converted(node, tensor)) {
        char **real = &writer->tensors[tensor->id].real_name;
        if (!*real)
            LM_TRY(add_conversion(writer, "DequantizeLinear", tensor, name, real));
        name = *real;
    }
    LM_PUSH(writer->arena, message->input, message->n_input, name);
    return LAMINA_OK;
}

static const char *const bound_names[] = {"clamp_min", "clamp_max"};

static lamina_status add_clamp(graph_writer *writer, const lm_node *node, char *from, char **to) {
    char *inputs[] = {from, "", "", NULL};
    for (int i = 0; i < LM_COUNT(bound_names); i++) {
        const lm_attr *attr = lm_attr_find(node, bound_names[i], LM_ATTR_FLOATS);
        if (attr)
            LM_TRY(lm_onnx_add_constant(
                writer, &(lm_tensor){.name = attr->name, .type = LAMINA_FLOAT32, .data = (void *)attr->floats},
                &inputs[1 + i]));
    }
    return add_helper(writer, "Clip", inputs, to, NULL);
}

/* Appends the message, and then what its outputs still need. */
static lamina_status finish(graph_writer *writer, const lm_node *node, onnx_node *message, bool clamps) {
    LM_TRY(append(writer, message));
    for (int i = 0; i < node->output_count; i++) {
        const lm_tensor *tensor = node->output[i];
        const bool quantises = is_converted(node, tensor), clips = clamps && i == 0 && tensor;
        char *name, *real, *clipped;
        LM_TRY(lm_onnx_define_tensor(writer, tensor, &name));
        real = name;
        if (quantises || clips)
            LM_TRY(fresh_name(writer, name, "real", &real));
        LM_PUSH(writer->arena, message->output, message->n_output, real);
        clipped = quantises ? NULL : name;
        if (clips)
            LM_TRY(add_clamp(writer, node, real, &clipped));
        if (quantises)
            LM_TRY(add_conversion(writer, "QuantizeLinear", tensor, clips ? clipped : real, &name));
    }
    return LAMINA_OK;
}

/* ---- A node as it was read ---- */

static lamina_status write_subgraphs(graph_writer *writer, const lm_node *node, int captures, onnx_node *message) {
    char **names;
    LM_NEW(writer->arena, names, captures);
    for (int i = 0; i < captures; i++)
        LM_TRY(lm_onnx_use_tensor(writer, node->input[node->input_count - captures + i], &names[i]));
    LM_ALLOCATED(message->attribute =
                     lm_arena_copy(writer->arena, message->attribute, message->n_attribute, sizeof(onnx_attribute *)));
    for (size_t i = 0; i < message->n_attribute; i++) {
        onnx_attribute **attribute = &message->attribute[i];
        const lm_attr *attr = (*attribute)->g ? lm_attr_find(node, (*attribute)->name, LM_ATTR_GRAPH) : NULL;
        if (!attr)
            continue;
        LM_ALLOCATED(*attribute = lm_arena_copy(writer->arena, *attribute, 1, sizeof **attribute));
        LM_TRY(lm_onnx_write_graph(writer->model, attr->graph, names, captures, &(*attribute)->g));
    }
    return LAMINA_OK;
}

static lamina_status write_as_read(graph_writer *writer, const lm_node *node, onnx_node *message) {
    const onnx_node_record *record = node->record;
    const onnx_node *read = record->message;
    if (node->op == LM_OP_UNSUPPORTED && lm_onnx_is_standard(read->domain) &&
        writer->model->opset != writer->model->source_opset)
        return lm_unsupported("cannot be brought to opset %d: %s", writer->model->opset, node->unsupported);
    message->base = read->base;
    message->op_type = read->op_type;
    message->domain = read->domain;
    message->overload = read->overload;
    message->attribute = read->attribute;
    message->n_attribute = read->n_attribute;
    const int captures = (int)lm_attr_int(node, "captures", 0);
    const int count = record->slot ? (int)read->n_input : node->input_count - captures;
    for (int i = 0; i < count; i++) {
        const int index = record->slot ? record->slot[i] : i;
        if (index >= 0)
            LM_TRY(add_input(writer, node, lm_input(node, index), message));
    }
    LM_TRY(write_subgraphs(writer, node, captures, message));
    return finish(writer, node, message, false);
}

/* ---- A node from op_list.h's form ---- */

/* Opset 10's rounding is one of the newer two, unless the same node both enlarges and shrinks. */
static lamina_status add_old_rounding(lm_arena *arena, const lm_node *node, onnx_node *message) {
    const lm_tensor *scales = lm_onnx_constant_of(lm_input(node, 2));
    bool enlarges = !scales, shrinks = !scales;
    for (int64_t i = 0; scales && i < lm_tensor_count(scales); i++) {
        enlarges |= lm_tensor_number(scales, i) > 1;
        shrinks |= lm_tensor_number(scales, i) < 1;
    }
    if (scales && enlarges && shrinks && lm_onnx_same(lm_attr_string(node, "mode", "nearest"), "nearest"))
        return lm_unsupported("no later opset has its rounding");
    const char *mode = enlarges ? "floor" : "ceil"; /* scales that are computed are taken to enlarge */
    return add_attribute(arena, message, &(lm_attr){"nearest_mode", LM_ATTR_STRINGS, 1, .strings = &mode});
}

static lamina_status add_attributes(lm_arena *arena, const lm_node *node, onnx_node *message) {
    static const char *const written_apart[] = {"clamp_min", "clamp_max", "flatten"};
    for (int i = 0; i < node->attr_count; i++) {
        const lm_attr *attr = &node->attrs[i];
        const char *type_attribute = lm_onnx_type_attribute(node->op);
        if (lm_onnx_is_among(attr->name, written_apart, LM_COUNT(written_apart)))
            continue;
        if (lm_onnx_is_own_attribute(attr->name))
            return lm_unsupported("ONNX has no attribute \"%s\"", attr->name);
        if (type_attribute && lm_onnx_same(attr->name, type_attribute))
            LM_TRY(
                add_int(arena, message, attr->name, lm_onnx_type_code((lamina_type)lm_attr_int(node, attr->name, 0))));
        else if (lm_onnx_same(attr->name, "nearest_mode") &&
                 lm_onnx_same(lm_attr_string(node, attr->name, ""), "floor_up_ceil_down"))
            LM_TRY(add_old_rounding(arena, node, message));
        else
            LM_TRY(add_attribute(arena, message, attr));
    }
    return LAMINA_OK;
}

/* Only the reductions' axes move after LM_ONNX_BUILT_OPSET. */
static lamina_status add_inputs(graph_writer *writer, const lm_node *node, onnx_node *message) {
    const onnx_moved_attribute *moved = lm_onnx_next_moved(node->op, NULL);
    const bool as_attribute = moved && writer->model->opset < moved->since;
    for (int i = 0; i < (as_attribute ? moved->input : node->input_count); i++)
        LM_TRY(add_input(writer, node, lm_input(node, i), message));
    if (!as_attribute || !lm_input(node, moved->input))
        return LAMINA_OK;
    const lm_tensor *values = lm_onnx_constant_of(node->input[moved->input]);
    if (!values || values->type != LAMINA_INT64)
        return lm_unsupported("its %s must be an int64 constant before opset %d", moved->name, moved->since);
    return add_attribute(writer->arena, message,
                         &(lm_attr){moved->name, LM_ATTR_INTS, (int)lm_tensor_count(values), .ints = values->data});
}

/* A softmax over several axes is one over the columns of a matrix, reshaped. */
static lamina_status flatten_softmax(graph_writer *writer, const lm_node *node, onnx_node *message) {
    const int64_t axis = lm_attr_int(node, "axis", -1);
    if (!lm_attr_int(node, "flatten", 0) || axis == -1 || !message->n_input || axis == node->input[0]->shape.rank - 1)
        return LAMINA_OK;
    char *const x[] = {message->input[0], NULL};
    char *matrix[2] = {NULL}, *reshaped[3] = {NULL};
    LM_TRY(add_helper(writer, "Flatten", x, matrix, &(lm_attr){"axis", LM_ATTR_INTS, 1, .ints = &axis}));
    LM_TRY(add_helper(writer, message->op_type, matrix, &reshaped[0], NULL));
    LM_TRY(add_helper(writer, "Shape", x, &reshaped[1], NULL));
    message->op_type = "Reshape";
    message->n_attribute = 0;
    message->input[0] = reshaped[0];
    LM_PUSH(writer->arena, message->input, message->n_input, reshaped[1]);
    return LAMINA_OK;
}

static lamina_status choose_operator(graph_writer *writer, const lm_node *node, onnx_node *message) {
    message->op_type = (char *)lm_op_name(node->op);
    if (node->op == LM_OP_CONVERT) {
        const lm_tensor *from = node->input[0], *to = node->output[0];
        const lamina_type from_type = from->quant.count ? LAMINA_FLOAT32 : from->type;
        const lamina_type to_type = to->quant.count ? LAMINA_FLOAT32 : to->type;
        message->op_type = from_type == to_type ? "Identity" : "Cast";
        return from_type == to_type ? LAMINA_OK : add_int(writer->arena, message, "to", lm_onnx_type_code(to_type));
    }
    if (node->op == LM_OP_BATCH_STANDARDIZATION) {
        message->op_type = "BatchNormalization";
        return LAMINA_OK;
    }
    if (node->op == LM_OP_DETECTION_POST_PROCESS) {
        message->domain = LM_ONNX_OWN_DOMAIN;
        writer->model->uses_own_domain = true;
        return LAMINA_OK;
    }
    if (node->op == LM_OP_SPLIT && writer->model->opset >= OPSET_WITH_SPLIT_COUNT && !lm_input(node, 1) &&
        !lm_attr_find(node, "num_outputs", LM_ATTR_INTS))
        return add_int(writer->arena, message, "num_outputs", node->output_count);
    return lm_onnx_has_operator(node->op) ? LAMINA_OK : lm_unsupported("ONNX has no such operator");
}

static lamina_status write_anew(graph_writer *writer, const lm_node *node, onnx_node *message) {
    LM_TRY(choose_operator(writer, node, message));
    LM_TRY(add_attributes(writer->arena, node, message));
    LM_TRY(add_inputs(writer, node, message));
    LM_TRY(flatten_softmax(writer, node, message));
    const bool clamps =
        lm_attr_find(node, bound_names[0], LM_ATTR_FLOATS) || lm_attr_find(node, bound_names[1], LM_ATTR_FLOATS);
    lm_node newest = *node;
    if (node->op == LM_OP_BATCH_STANDARDIZATION) /* the saved statistics of old opsets are gone */
        newest.output_count = (int)lm_min(node->output_count, 3);
    return finish(writer, &newest, message, clamps);
}

/* A conversion between float32 and a quantised type is one node. */
static bool is_plain_conversion(const lm_node *node) {
    return node->op == LM_OP_CONVERT && !lm_has_clamp(node) &&
           (node->input[0]->quant.count ? node->output[0]->type == LAMINA_FLOAT32
                                        : node->input[0]->type == LAMINA_FLOAT32 && node->output[0]->quant.count);
}

static lamina_status write_conversion(graph_writer *writer, const lm_node *node) {
    char *from, *to;
    LM_TRY(lm_onnx_use_tensor(writer, node->input[0], &from));
    LM_TRY(lm_onnx_define_tensor(writer, node->output[0], &to));
    return node->input[0]->quant.count ? add_conversion(writer, "DequantizeLinear", node->input[0], from, &to)
                                       : add_conversion(writer, "QuantizeLinear", node->output[0], from, &to);
}

lamina_status lm_onnx_write_node(graph_writer *writer, const lm_node *node) {
    if (is_plain_conversion(node))
        return write_conversion(writer, node);
    const onnx_node_record *record = is_as_read(node) ? node->record : NULL;
    onnx_node *message;
    LM_NEW_MESSAGE(writer->arena, message, node);
    const lm_tensor *first = lm_output_of(node, 0);
    const bool unnamed = record && !*record->message->name && first && lm_onnx_same(node->name, first->name);
    if (!unnamed)
        LM_TRY(lm_onnx_claim_name(writer->model, &writer->model->node_names, node->name, &message->name));
    const int opset = writer->model->opset;
    const bool outdated = record && record->form_ends && opset >= record->form_ends &&
                          opset != writer->model->source_opset && node->op != LM_OP_UNSUPPORTED;
    return record && !outdated ? write_as_read(writer, node, message) : write_anew(writer, node, message);
}
