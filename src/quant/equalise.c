/* A tensor has one scale, so a channel of small values gets few steps. The layers that make such a channel can enlarge
 * it, and those that read it can undo that. */
#include <math.h>

#include "quant/channels.h"
#include "quant/gates.h"
#include "quant/linear.h"
#include "quant/probe.h"

/* Room for other inputs to go further than those seen: a factor, and a share that shrinks as more values are seen. */
static const float headroom = 1.25f, doubt = 4;
/* Before a gate, the range reaches this many times as far above zero as below. */
static const float gate_skew = 1.5f;
/* How much of a factor is applied where the readers' weights pay for it. */
static const float mixed_power = 0.75f;
/* A gate earns its multiplication if its readers' noise falls by this share of their signal's power. */
static const double worthwhile_noise = 3e-4;

typedef struct channel_values {
    float low[2], high[2]; /* in the even and the odd samples */
    double sum, squares;
} channel_values;

typedef struct tensor_values {
    channel_values *channel;
    int samples;
    int64_t count; /* for each channel */
    float reach;   /* the largest magnitude that matters */
} tensor_values;

typedef struct equaliser {
    lm_network *network;
    lm_arena arena;
    lm_channels channels;
    tensor_values *seen; /* by tensor id */
    float *factors;      /* room for any tensor's */
} equaliser;

static int channel_count(const equaliser *self, const lm_tensor *tensor) {
    return self->channels.of[tensor->id].count;
}

static void add_values(void *context, int id, const lamina_tensor *tensor) {
    const equaliser *self = context;
    const lm_channel_span span = self->channels.of[id];
    const int64_t count = lm_shape_count(&tensor->shape);
    const int64_t run = span.axis < 0 ? 1 : lm_shape_product(&tensor->shape, 2, tensor->shape.rank);
    const float *values = tensor->data;
    const int half = self->seen[id].samples++ % 2;
    for (int64_t first = 0, c = 0; first < count; first += run, c = c + 1 < span.count ? c + 1 : 0) {
        channel_values *seen = &self->seen[id].channel[c];
        float low = seen->low[half], high = seen->high[half];
        double sum = 0, squares = 0;
        for (int64_t i = first; i < first + run; i++) {
            low = values[i] < low ? values[i] : low;
            high = values[i] > high ? values[i] : high;
            sum += values[i];
            squares += values[i] * values[i];
        }
        seen->low[half] = low;
        seen->high[half] = high;
        seen->sum += sum;
        seen->squares += squares;
    }
    self->seen[id].count += count / span.count;
}

static lamina_status measure(equaliser *self) {
    const lm_network *network = self->network;
    const lm_graph *graph = network->graph;
    bool *wanted;
    LM_NEW(&self->arena, wanted, graph->tensor_count);
    LM_NEW(&self->arena, self->seen, graph->tensor_count);
    for (int id = 0; id < graph->tensor_count; id++) {
        const lm_tensor *tensor = graph->tensors[id];
        const lm_node *reader = lm_sole_reader(&network->uses, tensor);
        for (int c = 0; c < channel_count(self, tensor); c++)
            wanted[id] |= !lm_strand_of(&self->channels, tensor, c)->barred;
        wanted[id] &= !reader || (reader->op != LM_OP_RELU && reader->op != LM_OP_CLIP);
        if (wanted[id])
            LM_NEW(&self->arena, self->seen[id].channel, channel_count(self, tensor));
    }
    return lm_network_observe(network, wanted, network->samples->count, "equalising", add_values, self);
}

/* The activation whose input the tensor is. */
static bool feeds_gate(const equaliser *self, const lm_tensor *tensor, lm_gate *gate) {
    const lm_uses *uses = &self->network->uses;
    return lm_reader_count(uses, tensor) && lm_gate_of(self->network, lm_reader(uses, tensor, 0), gate) &&
           gate->input == tensor;
}

/* Where a channel goes more than twice as far in one half of the samples as
 * in the other, as those that stand for objects do, any channel may hold such a surprise. */
static void add_shares(equaliser *self, const lm_tensor *tensor) {
    tensor_values *seen = &self->seen[tensor->id];
    lm_gate gate;
    const bool gated = feeds_gate(self, tensor, &gate);
    float surprise = 0;
    for (int c = 0; c < channel_count(self, tensor); c++) {
        float reach[2];
        for (int half = 0; half < 2; half++) {
            const float below = -seen->channel[c].low[half];
            reach[half] = fmaxf(gated ? gate_skew * fminf(below, gate.shut_below) : below, seen->channel[c].high[half]);
        }
        self->factors[c] = fmaxf(reach[0], reach[1]);
        seen->reach = fmaxf(seen->reach, self->factors[c]);
        surprise = fmaxf(surprise, self->factors[c] - 2 * fminf(reach[0], reach[1]));
    }
    const float least = fmaxf(1.0f / 256, doubt / sqrtf((float)seen->count));
    for (int c = 0; c < channel_count(self, tensor); c++) {
        lm_strand *strand = lm_strand_of(&self->channels, tensor, c);
        const float reach = self->factors[c] * headroom + surprise;
        strand->share = fmaxf(strand->share, seen->reach > 0 ? reach / seen->reach + least : 1);
    }
}

static lamina_status add_gains(equaliser *self, const lm_weighted *layer) {
    const lm_tensor *input = layer->node->input[0];
    float *row;
    LM_NEW(&self->arena, row, lm_weighted_depth(layer));
    for (int64_t out = 0; out < lm_weighted_channels(layer) && channel_count(self, input) == layer->groups * layer->ins;
         out++) {
        lm_weighted_row(layer, out, row);
        for (int64_t in = 0; in < layer->ins; in++)
            lm_strand_of(&self->channels, input, out / layer->outs * layer->ins + in)->gain +=
                lm_dot(row + in * layer->taps, row + in * layer->taps, layer->taps);
    }
    return LAMINA_OK;
}

static float factor_for(const equaliser *self, const lm_strand *strand) {
    if (strand->barred || !(strand->share > 0))
        return 1;
    const float factor = powf(fminf(strand->share, 1), strand->mixed ? mixed_power : 1);
    const float steps =
        self->network->rules.symmetric ? INT8_MAX : UINT8_MAX; /* a gate's factors are int8 themselves */
    return strand->gated ? ceilf(factor * steps) / steps : factor;
}

static void weigh_gate(equaliser *self, const lm_gate *gate) {
    const lm_tensor *result = gate->product->output[0];
    const tensor_values *seen = &self->seen[result->id];
    double saved = 0, signal = 0;
    for (int c = 0; c < channel_count(self, result) && seen->count; c++) {
        const lm_strand *strand = lm_strand_of(&self->channels, result, c);
        const double mean = seen->channel[c].sum / (double)seen->count;
        saved += strand->gain * (1 - 2 * pow(factor_for(self, strand), 2)) * pow(seen->reach / UINT8_MAX, 2) / 12;
        signal += strand->gain * (seen->channel[c].squares / (double)seen->count - mean * mean);
    }
    for (int c = 0; c < channel_count(self, result); c++)
        lm_strand_of(&self->channels, result, c)->wanted |= saved > worthwhile_noise * signal;
}

static float largest_weight(const lm_weighted *layer, int64_t channel) {
    float largest = 0;
    for (int64_t feature = 0; feature < lm_weighted_depth(layer); feature++)
        largest = fmaxf(largest, fabsf(layer->weights[lm_weight_index(layer, channel, feature)]));
    return largest;
}

/* Returns whether any is not 1. */
static bool list_factors(equaliser *self, const lm_tensor *tensor) {
    bool any = false;
    for (int c = 0; c < channel_count(self, tensor); c++)
        any |= (self->factors[c] = lm_strand_of(&self->channels, tensor, c)->factor) != 1;
    return any;
}

/* Under one weight scale, a channel's weights must not outgrow the others' either. */
static void rescale(equaliser *self, lm_weighted *layer) {
    const int64_t channels = lm_weighted_channels(layer);
    float largest = 0;
    if (list_factors(self, layer->node->input[0]))
        lm_weighted_scale_inputs(layer, self->factors);
    for (int64_t c = 0; c < channels && layer->scale_count == 1; c++)
        largest = fmaxf(largest, largest_weight(layer, c));
    for (int64_t c = 0; c < channels; c++) {
        lm_strand *strand = lm_strand_of(&self->channels, layer->node->output[0], c);
        if (largest > 0)
            strand->share = fmaxf(strand->share, largest_weight(layer, c) / largest);
        if (!strand->settled && (strand->wanted || !strand->gated))
            strand->factor = factor_for(self, strand);
        strand->settled = true;
        lm_weighted_scale_output(layer, c, 1 / strand->factor, 0);
    }
}

static lamina_status unscale_gates(equaliser *self) {
    lm_network *network = self->network;
    lm_graph *graph = network->graph;
    const lm_graph before = *graph;
    lm_gate *gates; /* by node: the activation that it begins */
    LM_NEW(&self->arena, gates, before.node_count);
    for (int n = 0; n < before.node_count; n++) {
        lm_gate gate;
        if (lm_gate_of(network, before.nodes[n], &gate) &&
            before.nodes[n] == (gate.opener ? gate.opener : gate.product))
            gates[n] = gate;
    }
    graph->nodes = NULL;
    graph->node_count = 0;
    for (int n = 0; n < before.node_count; n++) {
        const lm_tensor *input = gates[n].input;
        if (input && list_factors(self, input)) {
            network->facts[input->id].ignored_below = self->seen[input->id].reach / gate_skew;
            LM_TRY(lm_gate_unscale(network, &gates[n], self->channels.of[input->id].axis, self->factors));
        }
        LM_TRY(lm_graph_add_node(graph, before.nodes[n]));
    }
    return lm_uses_find(graph, graph->arena, &network->uses);
}

static lamina_status equalise(equaliser *self) {
    lm_network *network = self->network;
    const lm_graph *graph = network->graph;
    lm_gate gate;
    LM_TRY(lm_channels_find(network, &self->arena, &self->channels));
    LM_NEW(&self->arena, self->factors, self->channels.count);
    LM_TRY(measure(self));
    for (int id = 0; id < graph->tensor_count; id++)
        if (self->seen[id].count)
            add_shares(self, graph->tensors[id]);
    for (int i = 0; i < network->layer_count; i++)
        LM_TRY(add_gains(self, &network->layers[i]));
    for (int id = 0; id < graph->tensor_count; id++)
        if (self->seen[id].count && feeds_gate(self, graph->tensors[id], &gate))
            weigh_gate(self, &gate);
    for (int i = 0; i < network->layer_count; i++)
        rescale(self, &network->layers[i]);
    return unscale_gates(self);
}

lamina_status lm_network_equalise(lm_network *network) {
    equaliser self = {.network = network};
    const lamina_status status = equalise(&self);
    lm_arena_free(&self.arena);
    return status;
}
