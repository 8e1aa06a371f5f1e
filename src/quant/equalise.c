/* A tensor has one scale, so a channel of small values gets few steps. Where only operators that commute with a
 * positive factor lie between layers, the layers before can enlarge such a channel and those after can undo that. */
#include <math.h>

#include "graph/decode.h"
#include "quant/probe.h"
#include "quant/sets.h"

/* Tensors whose channels must all be scaled alike. */
typedef struct family {
    bool barred;
    int64_t channels;
    int axis;
    bool mixes;   /* some layer sums several of its channels, and so pays for the factors in its weights' precision */
    float *share; /* by channel: the most that it takes of the range of any tensor or shared weight scale */
} family;

typedef struct extremes {
    float *low, *high; /* by channel */
    int64_t count;     /* values seen in each */
} extremes;

typedef struct equaliser {
    lm_network *network;
    lm_arena arena;
    int *parent;
    family *families; /* by the id of the set */
    extremes *seen;   /* by tensor id */
} equaliser;

static family *family_of(equaliser *self, const lm_tensor *tensor) {
    return &self->families[lm_set_of(self->parent, tensor->id)];
}

static bool is_gate(const lm_tensor *tensor) {
    return tensor->producer && (tensor->producer->op == LM_OP_SIGMOID || tensor->producer->op == LM_OP_HARD_SIGMOID);
}

/* No channel grows past its tensor's range, so a bound that zero lies within clips only what the range would. */
static bool clips_around_zero(const lm_node *node) {
    for (int i = 1; i <= 2; i++) {
        const lm_tensor *bound = lm_input(node, i);
        if (bound && (!bound->data || (i == 1 ? 1 : -1) * lm_tensor_real(bound, 0) > 0))
            return false;
    }
    return true;
}

static bool keeps_channels(const lm_network *network, const lm_node *node, int axis) {
    const lamina_shape *in = &node->input[0]->shape;
    lm_pad pad;
    unsigned reduced;
    axis = axis < 0 ? in->rank - 1 : axis;
    switch (node->op) {
    case LM_OP_PAD:
        return lm_only_moves(network, node) && node->input[1]->data && lm_pad_of(node, &pad) == LAMINA_OK &&
               !pad.begin[axis] && !pad.end[axis];
    case LM_OP_REDUCE_MEAN:
        return lm_input(node, 1) && node->input[1]->data && lm_reduced_axes(node, &reduced) == LAMINA_OK &&
               !(reduced & (1U << axis | 1));
    default: return !lm_node_is(node, LM_OP_RESHAPES) || lm_shape_count(in) == in->dim[0] * in->dim[axis];
    }
}

/* Whether scaling input `index` by channel, with its like, scales the node's result in the same way. */
static bool carries_factors(const lm_network *network, const lm_node *node, int index) {
    if (!lm_facts_of(network, node)->form.exists || !network->facts[node->input[index]->id].varies)
        return false;
    const bool same_rank = node->input[index]->shape.rank == node->output[0]->shape.rank;
    switch (node->op) {
    case LM_OP_ADD:
    case LM_OP_SUB: return same_rank && !node->input[1 - index]->data;
    case LM_OP_MUL:
        return same_rank &&
               (node->input[1 - index]->data || (is_gate(node->input[1 - index]) && !is_gate(node->input[index])));
    case LM_OP_CLIP: return index == 0 && clips_around_zero(node);
    case LM_OP_AVERAGE_POOL:
    case LM_OP_GLOBAL_AVERAGE_POOL:
    case LM_OP_GLOBAL_MAX_POOL:
    case LM_OP_LEAKY_RELU:
    case LM_OP_MAX_POOL:
    case LM_OP_PAD:
    case LM_OP_PRELU:
    case LM_OP_REDUCE_MEAN:
    case LM_OP_RELU:
    case LM_OP_RESIZE: return index == 0;
    default: return index == 0 && lm_node_is(node, LM_OP_RESHAPES);
    }
}

static void claim(family *set, int64_t channels, int axis, int rank) {
    set->barred |= set->channels && (set->channels != channels || (set->axis != axis && rank > 2));
    if (!set->channels) {
        set->channels = channels;
        set->axis = axis;
    }
}

/* A family's tensors are all made by layers or by nodes that carry factors, and all read by such. */
static void check_node(equaliser *self, const lm_node *node) {
    const lm_network *network = self->network;
    const lm_weighted *layer = lm_facts_of(network, node)->layer;
    bool made = layer;
    for (int i = 0; i < node->input_count && !lm_node_is(node, LM_OP_READS_SHAPE); i++) {
        if (!node->input[i])
            continue;
        family *set = family_of(self, node->input[i]);
        const bool carries = carries_factors(network, node, i);
        made |= carries;
        if (layer && i == 0) {
            claim(set, layer->groups * layer->ins, layer->channel_axis, node->input[0]->shape.rank);
            set->mixes |= layer->ins > 1 || layer->scale_count == 1;
        } else {
            set->barred |= !carries || !set->channels || !keeps_channels(network, node, set->axis);
        }
    }
    if (layer)
        claim(family_of(self, node->output[0]), lm_weighted_channels(layer), layer->channel_axis,
              node->output[0]->shape.rank);
    for (int i = 0; i < node->output_count; i++) {
        const lm_tensor *output = node->output[i];
        if (!output)
            continue;
        family *set = family_of(self, output);
        const lamina_shape *shape = &output->shape;
        set->barred |= !made || network->uses.is_output[output->id] || shape->rank < 2 ||
                       shape->dim[set->axis < 0 ? shape->rank - 1 : set->axis] != set->channels;
    }
}

static lamina_status find_families(equaliser *self) {
    const lm_graph *graph = self->network->graph;
    LM_TRY(lm_sets_create(&self->arena, graph->tensor_count, &self->parent));
    LM_NEW(&self->arena, self->families, graph->tensor_count);
    for (int n = 0; n < graph->node_count; n++)
        for (int i = 0; i < graph->nodes[n]->input_count; i++)
            if (graph->nodes[n]->input[i] && carries_factors(self->network, graph->nodes[n], i))
                lm_sets_join(self->parent, graph->nodes[n]->input[i]->id, graph->nodes[n]->output[0]->id);
    for (int i = 0; i < graph->input_count; i++)
        family_of(self, graph->inputs[i])->barred = true;
    for (int n = 0; n < graph->node_count; n++)
        check_node(self, graph->nodes[n]);
    return LAMINA_OK;
}

static void widen_extremes(void *context, int id, const lamina_tensor *tensor) {
    equaliser *self = context;
    extremes *seen = &self->seen[id];
    const family *set = &self->families[lm_set_of(self->parent, id)];
    const int64_t count = lm_shape_count(&tensor->shape);
    const int64_t run = set->axis < 0 ? 1 : lm_shape_product(&tensor->shape, 2, tensor->shape.rank);
    const float *values = tensor->data;
    for (int64_t first = 0, channel = 0; first < count; first += run) {
        float low = seen->low[channel], high = seen->high[channel];
        for (int64_t i = first; i < first + run; i++) {
            low = values[i] < low ? values[i] : low;
            high = values[i] > high ? values[i] : high;
        }
        seen->low[channel] = low;
        seen->high[channel] = high;
        channel = channel + 1 < set->channels ? channel + 1 : 0;
    }
    seen->count += count / set->channels;
}

static lamina_status measure(equaliser *self) {
    const lm_network *network = self->network;
    const lm_graph *graph = network->graph;
    bool *wanted;
    LM_NEW(&self->arena, wanted, graph->tensor_count);
    LM_NEW(&self->arena, self->seen, graph->tensor_count);
    for (int id = 0; id < graph->tensor_count; id++) {
        family *set = family_of(self, graph->tensors[id]);
        const lm_node *reader = lm_sole_reader(&network->uses, graph->tensors[id]);
        if (set->barred || !set->channels || (reader && (reader->op == LM_OP_RELU || reader->op == LM_OP_CLIP)))
            continue;
        wanted[id] = true;
        LM_NEW(&self->arena, self->seen[id].low, set->channels);
        LM_NEW(&self->arena, self->seen[id].high, set->channels);
        if (!set->share)
            LM_NEW(&self->arena, set->share, set->channels);
    }
    return lm_network_observe(network, wanted, network->samples->count, "equalising", widen_extremes, self);
}

/* Other inputs will go further than those seen, and the more so the fewer were seen. */
static void add_tensor_shares(family *set, const extremes *seen, int64_t most_seen) {
    float low = 0, high = 0;
    for (int64_t c = 0; c < set->channels; c++) {
        low = fminf(low, seen->low[c]);
        high = fmaxf(high, seen->high[c]);
    }
    const float margin = 1.25, least = fmaxf(1.0f / 256, 4 / sqrtf((float)most_seen));
    for (int64_t c = 0; c < set->channels; c++) {
        const float share = fmaxf(low < 0 ? seen->low[c] / low : 0, high > 0 ? seen->high[c] / high : 0);
        set->share[c] = fmaxf(set->share[c], share * margin + least);
    }
}

static float largest_weight(const lm_weighted *layer, int64_t channel) {
    float largest = 0;
    for (int64_t feature = 0; feature < lm_weighted_depth(layer); feature++)
        largest = fmaxf(largest, fabsf(layer->weights[lm_weight_index(layer, channel, feature)]));
    return largest;
}

static void add_weight_shares(family *set, const lm_weighted *layer) {
    float largest = 0;
    for (int64_t c = 0; c < set->channels; c++)
        largest = fmaxf(largest, largest_weight(layer, c));
    for (int64_t c = 0; c < set->channels && largest > 0; c++)
        set->share[c] = fmaxf(set->share[c], largest_weight(layer, c) / largest);
}

static void rescale(equaliser *self, int root) {
    lm_network *network = self->network;
    family *set = &self->families[root];
    int64_t most_seen = 1;
    for (int id = 0; id < network->graph->tensor_count; id++)
        if (self->seen[id].count && lm_set_of(self->parent, id) == root)
            most_seen = lm_max(most_seen, self->seen[id].count);
    for (int id = 0; id < network->graph->tensor_count; id++) {
        const lm_weighted *maker = network->facts[id].layer;
        if (lm_set_of(self->parent, id) != root)
            continue;
        if (self->seen[id].count)
            add_tensor_shares(set, &self->seen[id], most_seen);
        if (maker && maker->scale_count == 1)
            add_weight_shares(set, maker);
    }
    for (int64_t c = 0; c < set->channels; c++)
        set->share[c] = set->share[c] > 0 ? powf(fminf(set->share[c], 1), set->mixes ? 0.75 : 1) : 1;
    for (lm_weighted *layer = network->layers; layer < network->layers + network->layer_count; layer++) {
        if (family_of(self, layer->node->input[0]) == set)
            lm_weighted_scale_inputs(layer, set->share);
        for (int64_t c = 0; c < set->channels && family_of(self, layer->node->output[0]) == set; c++)
            lm_weighted_scale_output(layer, c, 1 / set->share[c], 0);
    }
}

lamina_status lm_network_equalise(lm_network *network) {
    equaliser self = {.network = network};
    lamina_status status = find_families(&self);
    if (status == LAMINA_OK)
        status = measure(&self);
    for (int i = 0; i < network->layer_count && status == LAMINA_OK; i++) {
        const int root = lm_set_of(self.parent, network->layers[i].node->output[0]->id);
        if (self.families[root].share)
            rescale(&self, root);
        self.families[root].share = NULL;
    }
    lm_arena_free(&self.arena);
    return status;
}
