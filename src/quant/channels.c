#include "quant/channels.h"

#include "base/sets.h"
#include "graph/decode.h"
#include "quant/gates.h"

typedef struct tracer {
    const lm_network *network;
    lm_arena *arena;
    lm_channels *channels;
} tracer;

lm_strand *lm_strand_of(const lm_channels *channels, const lm_tensor *tensor, int64_t channel) {
    return &channels->strands[lm_set_of(channels->parent, channels->of[tensor->id].first + (int)channel)];
}

static lm_channel_span span_of(const tracer *self, const lm_tensor *tensor) {
    return self->channels->of[tensor->id];
}

static int axis_in(lm_channel_span span, const lm_tensor *tensor) {
    return span.axis < 0 ? tensor->shape.rank - 1 : span.axis;
}

static void bar(const tracer *self, const lm_tensor *tensor) {
    for (int c = 0; tensor && c < span_of(self, tensor).count; c++)
        lm_strand_of(self->channels, tensor, c)->barred = true;
}

static lamina_status add_span(const tracer *self, const lm_tensor *tensor, int64_t count, int axis) {
    lm_channels *channels = self->channels;
    channels->of[tensor->id] = (lm_channel_span){channels->count, (int)count, axis};
    for (int64_t c = 0; c < count; c++) {
        int pushed = channels->count;
        LM_PUSH(self->arena, channels->strands, pushed, (lm_strand){.factor = 1});
        LM_PUSH(self->arena, channels->parent, channels->count, channels->count);
    }
    return LAMINA_OK;
}

/* Joins all channels of `part` to those of `whole` from `offset` on. */
static void join(const tracer *self, const lm_tensor *whole, int64_t offset, const lm_tensor *part) {
    for (int c = 0; c < span_of(self, part).count; c++) {
        lm_strand *kept = lm_strand_of(self->channels, whole, offset + c);
        const lm_strand *other = lm_strand_of(self->channels, part, c);
        kept->barred |= other->barred;
        kept->gated |= other->gated;
        kept->mixed |= other->mixed;
        lm_sets_join(self->channels->parent, span_of(self, whole).first + (int)offset + c,
                     span_of(self, part).first + c);
    }
}

static lamina_status trace_layer(const tracer *self, const lm_weighted *layer) {
    const lm_tensor *input = layer->node->input[0];
    const lm_channel_span span = span_of(self, input);
    if (span.count != layer->groups * layer->ins || (span.axis != layer->channel_axis && input->shape.rank != 2))
        bar(self, input);
    for (int c = 0; c < span.count; c++)
        lm_strand_of(self->channels, input, c)->mixed |= layer->ins > 1 || layer->scale_count == 1;
    return add_span(self, layer->node->output[0], lm_weighted_channels(layer), layer->channel_axis);
}

static bool has_constant_settings(const lm_node *node) {
    for (int i = 1; i < node->input_count; i++)
        if (node->input[i] && !node->input[i]->data)
            return false;
    return true;
}

/* Whether scaling each channel of input 0 by a positive factor scales the result's in the same way. */
static bool commutes(const tracer *self, const lm_node *node) {
    const lamina_shape *in = &node->input[0]->shape;
    const int axis = axis_in(span_of(self, node->input[0]), node->input[0]);
    lm_pad pad;
    unsigned reduced;
    switch (node->op) {
    case LM_OP_AVERAGE_POOL:
    case LM_OP_GLOBAL_AVERAGE_POOL:
    case LM_OP_GLOBAL_MAX_POOL:
    case LM_OP_MAX_POOL: return lm_attr_int(node, "channel_axis", 1) == span_of(self, node->input[0]).axis;
    case LM_OP_LEAKY_RELU:
    case LM_OP_RELU:
    case LM_OP_RESIZE: return true;
    case LM_OP_PRELU: return has_constant_settings(node);
    /* No channel grows past its tensor's range, so an upper bound clips only what the range would. */
    case LM_OP_CLIP: return has_constant_settings(node) && lm_input(node, 1) && lm_tensor_real(node->input[1], 0) == 0;
    case LM_OP_PAD:
        return lm_only_moves(self->network, node) && has_constant_settings(node) &&
               lm_pad_of(node, &pad) == LAMINA_OK && !pad.begin[axis] && !pad.end[axis];
    case LM_OP_REDUCE_MEAN:
        return has_constant_settings(node) && lm_reduced_axes(node, &reduced) == LAMINA_OK &&
               !(reduced & (1U << axis | 1));
    default: return lm_node_is(node, LM_OP_RESHAPES) && lm_shape_count(in) == in->dim[0] * in->dim[axis];
    }
}

static bool is_gate(const lm_tensor *tensor) {
    return tensor->producer && (tensor->producer->op == LM_OP_SIGMOID || tensor->producer->op == LM_OP_HARD_SIGMOID);
}

/* Gives the result the very channels of input `index`, if it has as many. */
static bool pass_on(const tracer *self, const lm_node *node, int index) {
    const lm_tensor *input = node->input[index], *output = node->output[0];
    const lm_channel_span span = span_of(self, input);
    const bool fits = span.count && output->shape.rank >= 2 && output->shape.dim[axis_in(span, output)] == span.count &&
                      (output->shape.rank == input->shape.rank || !lm_node_is(node, LM_OP_ELEMENTWISE));
    if (fits)
        self->channels->of[output->id] = span;
    return fits;
}

static bool are_alike(const tracer *self, const lm_tensor *a, const lm_tensor *b) {
    return span_of(self, a).count && span_of(self, b).count && span_of(self, a).axis == span_of(self, b).axis &&
           a->shape.rank == b->shape.rank;
}

static lamina_status trace_concat(const tracer *self, const lm_node *node, bool *traced) {
    const lm_tensor *first = node->input[0], *output = node->output[0];
    const int rank = output->shape.rank, axis = axis_in(span_of(self, first), first);
    *traced = (lm_attr_int(node, "axis", 0) + rank) % rank == axis;
    for (int i = 0; i < node->input_count; i++)
        *traced &= are_alike(self, first, node->input[i]);
    if (!*traced)
        return LAMINA_OK;
    LM_TRY(add_span(self, output, output->shape.dim[axis], span_of(self, first).axis));
    for (int64_t i = 0, offset = 0; i < node->input_count; offset += span_of(self, node->input[i++]).count)
        join(self, output, offset, node->input[i]);
    return LAMINA_OK;
}

static bool trace_slices(const tracer *self, const lm_node *node) {
    const lm_tensor *input = node->input[0];
    const lm_channel_span span = span_of(self, input);
    const int axis = axis_in(span, input);
    for (int pass = 0; pass < 2; pass++) /* checks them all first */
        for (int i = 0; i < node->output_count; i++) {
            lm_slice slice;
            if (!has_constant_settings(node) || !lm_op_row_of(node->op)->slice(node, i, &slice) ||
                slice.step[axis] != 1 || !lm_shape_equal(&slice.extent, &node->output[i]->shape))
                return false;
            if (pass)
                self->channels->of[node->output[i]->id] =
                    (lm_channel_span){span.first + (int)slice.start[axis], (int)slice.extent.dim[axis], span.axis};
        }
    return true;
}

static bool trace_arithmetic(const tracer *self, const lm_node *node) {
    lm_tensor *const *in = node->input;
    if (node->op == LM_OP_MUL) {
        const int scaled = in[0]->data || is_gate(in[0]);
        return (in[1 - scaled]->data || is_gate(in[1 - scaled])) && pass_on(self, node, scaled);
    }
    const bool traced = are_alike(self, in[0], in[1]) && span_of(self, in[0]).count == span_of(self, in[1]).count &&
                        pass_on(self, node, 0);
    if (traced)
        join(self, in[0], 0, in[1]);
    return traced;
}

static lamina_status trace_node(const tracer *self, const lm_node *node, bool *traced) {
    const lm_facts *facts = lm_facts_of(self->network, node);
    lm_gate gate;
    *traced = facts->layer || lm_node_is(node, LM_OP_READS_SHAPE);
    if (facts->layer)
        return trace_layer(self, facts->layer);
    if (!facts->form.exists)
        return LAMINA_OK;
    if (lm_gate_of(self->network, node, &gate)) {
        *traced = node != gate.product || pass_on(self, node, node->input[0] != gate.input);
        for (int c = 0; c < span_of(self, gate.input).count; c++)
            lm_strand_of(self->channels, gate.input, c)->gated = true;
    } else if (node->op == LM_OP_ADD || node->op == LM_OP_SUB || node->op == LM_OP_MUL) {
        *traced = trace_arithmetic(self, node);
    } else if (node->op == LM_OP_CONCAT) {
        return trace_concat(self, node, traced);
    } else if (span_of(self, node->input[0]).count) {
        *traced =
            lm_op_row_of(node->op)->slice ? trace_slices(self, node) : commutes(self, node) && pass_on(self, node, 0);
    }
    return LAMINA_OK;
}

lamina_status lm_channels_find(const lm_network *network, lm_arena *arena, lm_channels *channels) {
    const lm_graph *graph = network->graph;
    const tracer self = {network, arena, channels};
    *channels = (lm_channels){0};
    LM_NEW(arena, channels->of, graph->tensor_count);
    for (int n = 0; n < graph->node_count; n++) {
        bool traced;
        LM_TRY(trace_node(&self, graph->nodes[n], &traced));
        for (int i = 0; i < graph->nodes[n]->input_count && !traced; i++)
            bar(&self, graph->nodes[n]->input[i]);
    }
    for (int i = 0; i < graph->output_count; i++)
        bar(&self, graph->outputs[i]);
    return LAMINA_OK;
}
