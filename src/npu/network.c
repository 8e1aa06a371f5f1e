#include "npu/network.h"

#include "graph/decode.h"
#include "graph/op.h"

typedef struct builder {
    lm_npu_network *network;
    lm_value **values; /* by tensor id; NULL for a constant */
    bool channels_last;
    bool all_int8;           /* float tensors stand for int8 ones */
    const lm_node **orphans; /* nodes that vanished before any operation made their input */
    int orphan_count;
} builder;

double lm_precision_bytes(lm_precision precision) {
    static const double bytes[] = {1, 2, 4, 8, 2, 4, 4, 1};
    return bytes[precision];
}

static bool is_float(lm_precision precision) {
    return precision == LM_IN_FLOAT16 || precision == LM_IN_FLOAT32;
}

static lm_precision precision_of(const builder *self, const lm_tensor *tensor) {
    const bool real = lm_type_is_float(tensor->type),
               bytes = tensor->type == LAMINA_INT8 || tensor->type == LAMINA_UINT8;
    if (self->network->target->conversion == LM_CONVERTS_TO_FLOAT16 && (real || bytes))
        return LM_IN_FLOAT16;
    if (bytes || (real && self->all_int8))
        return LM_IN_INT8;
    switch (tensor->type) {
    case LAMINA_INT16: return LM_IN_INT16;
    case LAMINA_INT32: return LM_IN_INT32;
    case LAMINA_INT64: return LM_IN_INT64;
    case LAMINA_FLOAT16: return LM_IN_FLOAT16;
    default: return real ? LM_IN_FLOAT32 : LM_IN_OTHER;
    }
}

static lamina_status add_value(builder *self, const lm_tensor *tensor, lm_operation *producer) {
    lm_value *value;
    LM_NEW(self->network->arena, value, 1);
    *value = (lm_value){.tensor = tensor,
                        .extent = lm_extent_of(&tensor->shape, self->channels_last),
                        .precision = precision_of(self, tensor),
                        .producer = producer};
    self->values[tensor->id] = value;
    return LAMINA_OK;
}

static lm_value *value_of(const builder *self, const lm_tensor *tensor) {
    return tensor ? self->values[tensor->id] : NULL;
}

static bool is_constant(const builder *self, const lm_node *node) {
    const lm_tensor *output = lm_output_of(node, 0);
    for (int i = 0; i < node->input_count && !(output && output->data); i++)
        if (value_of(self, node->input[i]))
            return false;
    return true;
}

/* Whether the node only says how a tensor is quantised, or converts it in a way that the toolchain does away with. */
static bool vanishes(const builder *self, const lm_node *node) {
    const lm_value *input = value_of(self, lm_input(node, 0));
    const bool converts = self->network->target->conversion != LM_TAKES_AS_IS || self->network->supposed.quantised;
    if (!input || !lm_output_of(node, 0))
        return false;
    switch (node->op) {
    case LM_OP_IDENTITY:
    case LM_OP_QUANTIZE_LINEAR:
    case LM_OP_DEQUANTIZE_LINEAR:
    case LM_OP_DYNAMIC_QUANTIZE_LINEAR: return true;
    case LM_OP_CONVERT: return converts;
    case LM_OP_CAST: return input->precision == precision_of(self, node->output[0]);
    default: return false;
    }
}

static lamina_status add_vanished(builder *self, const lm_node *node) {
    lm_value *value = value_of(self, node->input[0]);
    self->values[node->output[0]->id] = value;
    if (value->producer)
        LM_PUSH(self->network->arena, value->producer->sources, value->producer->source_count, node);
    else
        LM_PUSH(self->network->arena, self->orphans, self->orphan_count, node);
    return LAMINA_OK;
}

/* Looks through the nodes that decode a constant, to the tensor that the file stores. */
static const lm_tensor *as_stored(const lm_tensor *tensor, bool *per_channel) {
    *per_channel = tensor->quant.count > 1;
    const lm_node *producer = tensor->producer;
    if (!producer || (producer->op != LM_OP_DEQUANTIZE_LINEAR && producer->op != LM_OP_CONVERT))
        return tensor;
    const lm_tensor *scale = lm_input(producer, 1);
    *per_channel = scale && lm_shape_is_known(&scale->shape) && lm_tensor_count(scale) > 1;
    return producer->input[0];
}

/* The largest constant that takes part in the arithmetic. */
static const lm_tensor *constant_operand(const builder *self, const lm_node *node) {
    const lm_tensor *largest = NULL;
    for (int i = 0; i < node->input_count && i < 32; i++) {
        const lm_tensor *input = node->input[i];
        if (input && !value_of(self, input) && !(lm_op_row_of(node->op)->shape_inputs & 1U << i) &&
            lm_shape_is_known(&input->shape) && (!largest || lm_tensor_count(input) > lm_tensor_count(largest)))
            largest = input;
    }
    return largest;
}

static void describe_numbers(const builder *self, const lm_node *node, lm_operation *operation) {
    const lm_npu_network *network = self->network;
    double *of = operation->traits.of;
    const bool sums = lm_node_is(node, LM_OP_SUMS);
    const lm_tensor *constant = sums && !value_of(self, node->input[1]) ? node->input[1] : constant_operand(self, node);
    lm_precision precision = operation->inputs[0]->precision, output = operation->outputs[0]->precision;
    bool per_channel = false;
    if (constant && lm_shape_is_known(&constant->shape)) {
        operation->weights = (double)lm_tensor_count(constant);
        operation->weight_data = as_stored(constant, &per_channel);
    }
    if (is_float(output) && !is_float(precision))
        precision = output;
    const bool integer_weights = constant && lamina_type_size(constant->type) == 1;
    if (sums && integer_weights && is_float(precision) && network->target->conversion == LM_TAKES_AS_IS)
        precision = LM_IN_HYBRID;
    if (network->target->conversion != LM_TAKES_AS_IS || network->supposed.quantised)
        per_channel = !network->target->per_tensor;
    of[LM_HAS_PRECISION] = precision;
    of[LM_HAS_OUTPUT_TYPE] = output;
    of[LM_HAS_PER_CHANNEL] = sums && per_channel;
    of[LM_HAS_CONSTANT_OPERAND] = sums ? !value_of(self, node->input[1]) : constant != NULL;
    operation->has_bias = sums && lm_input(node, 2);
    operation->has_clamp = lm_has_clamp(node);
}

static lamina_status connect(builder *self, const lm_node *node, lm_operation *operation) {
    lm_arena *arena = self->network->arena;
    LM_NEW(arena, operation->read, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        lm_value *input = value_of(self, node->input[i]);
        if (!input)
            continue;
        input->reader_count += input->reader != operation;
        input->reader = operation;
        operation->read[operation->input_count] = node->input[i];
        LM_PUSH(arena, operation->inputs, operation->input_count, input);
    }
    for (int i = 0; i < node->output_count; i++)
        if (node->output[i]) {
            LM_TRY(add_value(self, node->output[i], operation));
            LM_PUSH(arena, operation->outputs, operation->output_count, value_of(self, node->output[i]));
        }
    LM_REQUIRE(operation->output_count, "node %s has no output", node->name);
    return LAMINA_OK;
}

static lamina_status add_operation(builder *self, int index) {
    lm_npu_network *network = self->network;
    const lm_node *node = network->graph->nodes[index];
    lm_operation *operation = &network->operations[network->operation_count++];
    *operation = (lm_operation){.node = node, .index = index};
    LM_PUSH(network->arena, operation->sources, operation->source_count, node);
    for (int i = 0; i < self->orphan_count; i++)
        LM_PUSH(network->arena, operation->sources, operation->source_count, self->orphans[i]);
    self->orphan_count = 0;
    LM_TRY(connect(self, node, operation));

    lm_node inner = *node;
    const bool integer_product = node->op == LM_OP_CONV_INTEGER || node->op == LM_OP_MATMUL_INTEGER;
    if ((integer_product || node->op == LM_OP_QLINEAR) && lm_shape_is_known(&node->output[0]->shape))
        LM_TRY(lm_inner_node_of(node, network->arena, &inner));
    if (integer_product) /* its sums stand for real values, which the nodes after it scale */
        operation->outputs[0]->precision = precision_of(self, &(lm_tensor){.type = LAMINA_FLOAT32});
    lm_operation_measure(operation, &inner, self->channels_last);
    describe_numbers(self, &inner, operation);
    return LAMINA_OK;
}

static bool states_quantisation(const lm_graph *graph) {
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->op == LM_OP_QUANTIZE_LINEAR || graph->nodes[i]->op == LM_OP_QLINEAR)
            return true;
    return false;
}

lamina_status lm_npu_build(lm_npu_network *network) {
    const lm_graph *graph = network->graph;
    builder self = {.network = network,
                    .channels_last = graph->format == LM_FORMAT_TFLITE,
                    .all_int8 = network->supposed.quantised || network->target->conversion == LM_CONVERTS_TO_INT8 ||
                                states_quantisation(graph)};
    LM_NEW(network->arena, self.values, graph->tensor_count);
    LM_ALLOCATED(network->operations =
                     lm_arena_alloc_raw(network->arena, (size_t)graph->node_count, sizeof *network->operations));
    for (int i = 0; i < graph->input_count; i++)
        LM_TRY(add_value(&self, graph->inputs[i], NULL));
    for (int i = 0; i < graph->node_count; i++)
        if (!is_constant(&self, graph->nodes[i]))
            LM_TRY(vanishes(&self, graph->nodes[i]) ? add_vanished(&self, graph->nodes[i]) : add_operation(&self, i));
    for (int i = 0; i < graph->output_count; i++) {
        lm_value *value = value_of(&self, graph->outputs[i]);
        if (value) {
            value->as_output = graph->outputs[i];
            value->for_host = true;
            value->reader_count++;
        }
    }
    return LAMINA_OK;
}
