/* A tensor has one scale, so a channel of small values gets few steps. The layers that make such a channel can enlarge
 * it, and those that read it can undo that. */
#include <math.h>

#include "quant/channels.h"
#include "quant/gates.h"
#include "quant/linear.h"
#include "quant/probe.h"
#include "quant/rescaled.h"

/* Room for other inputs to go further than those seen: a factor, and a share that shrinks as more values are seen. */
static const float headroom = 1.25f, doubt = 4;
/* After a gate a few channels dwarf the rest, which lose more to a wider margin than to the clipping that it averts. */
static const float widest_gated_margin = 0.35f;
/* Before a gate, and after it, the range reaches this many times as far above zero as below. */
static const float gate_skew = 1.5f, result_skew = 2.5f;
/* How much of a factor is applied where the readers' weights pay for it. */
static const float mixed_power = 0.75f;
/* Work on a gate must lower its readers' noise by this share of their signal's power, times the share by which it
 * lengthens a run; but noise past the second share is never left. */
static const double worthwhile_noise = 0.1, most_noise = 3e-3;
/* That work, or any other on an element, takes about as long as so many multiplications. */
static const double macs_per_element = 128;

/* The arrays go by channel. */
typedef struct tensor_values {
    float *low[2], *high[2]; /* in the even and the odd samples */
    double *sum, *squares;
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
    double run_time;     /* in elements of a gate */
} equaliser;

static int channel_count(const equaliser *self, const lm_tensor *tensor) {
    return self->channels.of[tensor->id].count;
}

static inline void add_channels(const float *restrict values, int64_t step, int count, float *restrict low,
                                float *restrict high, double *restrict sum, double *restrict squares) {
    for (int c = 0; c < count; c++) {
        const float value = values[c * step];
        low[c] = value < low[c] ? value : low[c];
        high[c] = value > high[c] ? value : high[c];
        sum[c] += value;
        squares[c] += value * value;
    }
}

static void add_values(void *context, int id, const lamina_tensor *tensor) {
    enum { LANES = 8 }; /* a fixed count lets the compiler use vectors */
    const equaliser *self = context;
    const lm_channel_span span = self->channels.of[id];
    const int axis = lm_observed_axis(self->network, self->network->graph->tensors[id], span.axis);
    const int64_t step = axis < 0 ? 1 : lm_shape_product(&tensor->shape, axis + 1, tensor->shape.rank);
    const int64_t places = lm_shape_count(&tensor->shape) / span.count;
    tensor_values *seen = &self->seen[id];
    float *low = seen->low[seen->samples % 2], *high = seen->high[seen->samples % 2];
    for (int64_t place = 0; place < places; place++) {
        const float *values = (const float *)tensor->data + place / step * step * span.count + place % step;
        int c = 0;
        for (; step == 1 && c + LANES <= span.count; c += LANES)
            add_channels(values + c, 1, LANES, low + c, high + c, seen->sum + c, seen->squares + c);
        add_channels(values + c, step, span.count - c, low + c, high + c, seen->sum + c, seen->squares + c);
    }
    seen->samples++;
    seen->count += places;
}

static lamina_status make_room(lm_arena *arena, tensor_values *seen, int channels) {
    for (int half = 0; half < 2; half++) {
        LM_NEW(arena, seen->low[half], channels);
        LM_NEW(arena, seen->high[half], channels);
    }
    LM_NEW(arena, seen->sum, channels);
    LM_NEW(arena, seen->squares, channels);
    return LAMINA_OK;
}

/* The tensor itself, or what a clamp that alone reads it leaves of it. */
static const lm_tensor *as_used(const lm_network *network, const lm_tensor *tensor) {
    const lm_node *reader = lm_sole_reader(&network->uses, tensor);
    return reader && (reader->op == LM_OP_RELU || reader->op == LM_OP_CLIP) ? reader->output[0] : tensor;
}

static lamina_status measure(equaliser *self) {
    const lm_network *network = self->network;
    const lm_graph *graph = network->graph;
    bool *wanted;
    LM_NEW(&self->arena, wanted, graph->tensor_count);
    LM_NEW(&self->arena, self->seen, graph->tensor_count);
    for (int i = 0; i < network->layer_count; i++) {
        const lm_tensor *result = as_used(network, network->layers[i].node->output[0]);
        wanted[result->id] = channel_count(self, result);
    }
    for (int id = 0; id < graph->tensor_count; id++) {
        const lm_tensor *tensor = graph->tensors[id];
        for (int c = 0; c < channel_count(self, tensor); c++)
            wanted[id] |= !lm_strand_of(&self->channels, tensor, c)->barred;
        wanted[id] &= as_used(network, tensor) == tensor;
        if (wanted[id])
            LM_TRY(make_room(&self->arena, &self->seen[id], channel_count(self, tensor)));
    }
    return lm_network_observe(network, wanted, "equalising", add_values, self);
}

/* The activation whose input the tensor is. */
static bool feeds_gate(const equaliser *self, const lm_tensor *tensor, lm_gate *gate) {
    const lm_uses *uses = &self->network->uses;
    return lm_reader_count(uses, tensor) && lm_gate_of(self->network, lm_reader(uses, tensor, 0), gate) &&
           gate->input == tensor;
}

/* Where a channel goes more than twice as far in one half of the samples as in the other, as those that stand for
 * objects do, any channel may hold such a surprise. */
static void add_shares(equaliser *self, const lm_tensor *tensor) {
    tensor_values *seen = &self->seen[tensor->id];
    lm_gate gate;
    const bool follows_gate = lm_gate_of(self->network, tensor->producer, &gate);
    const bool gated = feeds_gate(self, tensor, &gate);
    const float skew = gated ? gate_skew : follows_gate ? result_skew : 1, deepest = gated ? gate.shut_below : INFINITY;
    float surprise = 0;
    if (gated && lm_gate_can_skip_rounding(self->network, &gate))
        return;
    for (int c = 0; c < channel_count(self, tensor); c++) {
        float reach[2];
        for (int half = 0; half < 2; half++)
            reach[half] = fmaxf(skew * fminf(-seen->low[half][c], deepest), seen->high[half][c]);
        self->factors[c] = fmaxf(reach[0], reach[1]);
        seen->reach = fmaxf(seen->reach, self->factors[c]);
        surprise = fmaxf(surprise, self->factors[c] - 2 * fminf(reach[0], reach[1]));
    }
    const float least = fmaxf(1.0f / 256, doubt / sqrtf((float)seen->count));
    for (int c = 0; c < channel_count(self, tensor); c++) {
        lm_strand *strand = lm_strand_of(&self->channels, tensor, c);
        const float margin = fminf(surprise / seen->reach + least, strand->gated ? widest_gated_margin : 1);
        strand->share = fmaxf(strand->share, seen->reach > 0 ? self->factors[c] * headroom / seen->reach + margin : 1);
    }
}

/* Summed over its channels; 0 if it was not seen. */
static double variance_of(const equaliser *self, const lm_tensor *tensor) {
    const tensor_values *seen = &self->seen[tensor->id];
    double variance = 0;
    for (int c = 0; c < channel_count(self, tensor) && seen->count; c++)
        variance += seen->squares[c] / (double)seen->count - pow(seen->sum[c] / (double)seen->count, 2);
    return variance;
}

/* Counting by places lets a pool on the way average the noise. Noise grows from layer to layer, so that of the first
 * counts twice, and that of the last hardly at all. */
static lamina_status add_gains(equaliser *self, const lm_weighted *layer) {
    const lm_tensor *input = layer->node->input[0], *output = layer->node->output[0];
    const double power = variance_of(self, as_used(self->network, output));
    if (!lm_facts_of(self->network, layer->node)->form.exists || !lm_shape_is_known(&input->shape))
        return LAMINA_OK;
    self->run_time += (double)lm_tensor_count(output) * (1 + (double)lm_weighted_depth(layer) / macs_per_element);
    if (!(power > 0) || channel_count(self, input) != layer->groups * layer->ins)
        return LAMINA_OK;
    const double places = (double)lm_tensor_count(input) / channel_count(self, input);
    const double growth = 2 - 2 * (double)(layer - self->network->layers) / self->network->layer_count;
    float *row;
    LM_NEW(&self->arena, row, lm_weighted_depth(layer));
    for (int64_t out = 0; out < lm_weighted_channels(layer); out++) {
        lm_weighted_row(layer, out, row);
        for (int64_t in = 0; in < layer->ins; in++)
            lm_strand_of(&self->channels, input, out / layer->outs * layer->ins + in)->gain +=
                lm_dot(row + in * layer->taps, row + in * layer->taps, layer->taps) * places * growth / power;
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

/* Without rounding before the gate, one of two like noises goes, and factors lessen the other. With it, they lessen
 * two, and the gate's own rounding adds a third. */
static void weigh_gate(equaliser *self, const lm_gate *gate) {
    const lm_tensor *result = gate->product->output[0];
    const tensor_values *seen = &self->seen[result->id];
    const bool skips = lm_gate_can_skip_rounding(self->network, gate);
    const double elements = (double)lm_tensor_count(result), places = elements / channel_count(self, result);
    double saved = 0;
    for (int c = 0; c < channel_count(self, result) && seen->count; c++) {
        const lm_strand *strand = lm_strand_of(&self->channels, result, c);
        const double kept = pow(factor_for(self, strand), 2);
        saved += strand->gain / places * (skips ? 2 - kept : 1 - 2 * kept) * pow(seen->reach / UINT8_MAX, 2) / 12;
    }
    for (int c = 0; c < channel_count(self, result); c++)
        lm_strand_of(&self->channels, result, c)->wanted |=
            saved > fmin(worthwhile_noise * elements / self->run_time, most_noise);
}

static bool is_wanted(const equaliser *self, const lm_tensor *tensor) {
    bool wanted = false;
    for (int c = 0; c < channel_count(self, tensor); c++)
        wanted |= lm_strand_of(&self->channels, tensor, c)->wanted;
    return wanted;
}

/* Gates that share channels go together. */
static void choose_gates(equaliser *self) {
    lm_network *network = self->network;
    const lm_graph *graph = network->graph;
    lm_gate gate;
    for (int id = 0; id < graph->tensor_count; id++)
        if (self->seen[id].count && feeds_gate(self, graph->tensors[id], &gate))
            weigh_gate(self, &gate);
    for (int id = 0; id < graph->tensor_count; id++)
        if (is_wanted(self, graph->tensors[id]) && feeds_gate(self, graph->tensors[id], &gate) &&
            lm_gate_can_skip_rounding(network, &gate))
            lm_gate_skip_rounding(network, &gate);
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
    const bool scales = !lm_facts_of(self->network, layer->node)->is_unrounded; /* or else its activation does */
    float largest = 0;
    if (list_factors(self, layer->node->input[0]))
        lm_weighted_scale_inputs(layer, self->factors);
    for (int64_t c = 0; c < channels && layer->scale_count == 1 && scales; c++)
        largest = fmaxf(largest, largest_weight(layer, c));
    for (int64_t c = 0; c < channels; c++) {
        lm_strand *strand = lm_strand_of(&self->channels, layer->node->output[0], c);
        if (largest > 0)
            strand->share = fmaxf(strand->share, largest_weight(layer, c) / largest);
        if (!strand->settled && (strand->wanted || !strand->gated))
            strand->factor = factor_for(self, strand);
        strand->settled = true;
        if (scales)
            lm_weighted_scale_output(layer, c, 1 / strand->factor, 0);
    }
}

static lamina_status mend_gates(equaliser *self) {
    lm_network *network = self->network;
    lm_graph *graph = network->graph;
    const lm_graph before = *graph;
    lm_gate *gates; /* by node: the activation that it is part of, and that has factors */
    LM_NEW(&self->arena, gates, before.node_count);
    for (int n = 0; n < before.node_count; n++) {
        lm_gate gate;
        if (lm_gate_of(network, before.nodes[n], &gate) && list_factors(self, gate.input))
            gates[n] = gate;
    }
    graph->nodes = NULL;
    graph->node_count = 0;
    for (int n = 0; n < before.node_count; n++) {
        lm_node *node = before.nodes[n];
        const lm_gate *gate = &gates[n];
        const lm_tensor *input = gate->input;
        const bool unrounded = input && network->facts[input->id].is_unrounded;
        if (input)
            list_factors(self, input);
        if (input && !unrounded && node == (gate->opener ? gate->opener : gate->product)) {
            network->facts[input->id].ignored_below = self->seen[input->id].reach / gate_skew;
            LM_TRY(lm_gate_unscale(network, gate, self->channels.of[input->id].axis, self->factors));
        }
        LM_TRY(lm_graph_add_node(graph, node));
        if (unrounded && node == gate->product)
            LM_TRY(lm_gate_scale_result(network, gate, self->channels.of[input->id].axis, self->factors));
    }
    return lm_uses_find(graph, graph->arena, &network->uses);
}

static lamina_status equalise(equaliser *self) {
    lm_network *network = self->network;
    const lm_graph *graph = network->graph;
    LM_TRY(lm_channels_find(network, &self->arena, &self->channels));
    LM_NEW(&self->arena, self->factors, self->channels.count);
    LM_TRY(measure(self));
    for (int id = 0; id < graph->tensor_count; id++)
        if (self->seen[id].count)
            add_shares(self, graph->tensors[id]);
    for (int i = 0; i < network->layer_count; i++)
        LM_TRY(add_gains(self, &network->layers[i]));
    choose_gates(self);
    for (int i = 0; i < network->layer_count; i++)
        rescale(self, &network->layers[i]);
    LM_TRY(lm_mark_rescaled(network->graph));
    return mend_gates(self);
}

lamina_status lm_network_equalise(lm_network *network) {
    equaliser self = {.network = network};
    const lamina_status status = equalise(&self);
    lm_arena_free(&self.arena);
    return status;
}
