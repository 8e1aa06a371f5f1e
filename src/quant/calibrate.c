/* Tensors that must share an encoding form a group. Its range is the one that least disturbs what is computed from its
 * values, so a sigmoid's input spends no steps where the sigmoid is flat. */
#include <math.h>

#include "base/sets.h"
#include "quant/histogram.h"
#include "quant/probe.h"

enum { LONGEST_CHAIN = 8, MOST_OPERANDS = 3, POINTS = LM_SIDES * LM_BINS };

/* How much more clipping counts than the samples show: other inputs go further, and a result's extremes are its point.
 */
static const double body_caution = 16, head_caution = 100;
/* A head whose part would get less than this share of the steps is left in float. */
static const float least_share_of_steps = 1.0f / 8;
/* Its sigmoid is 0.993. */
static const float surest_logit = 5;

typedef struct calibrator {
    lm_network *network;
    lm_arena arena, scratch;
    int *parent;
    bool *observed;
    lm_histogram **histograms; /* by tensor id */
    bool *is_fixed;            /* by the id of the group: its encoding is not searched for */
} calibrator;

/* Element-wise nodes that compute a function of one tensor, with its values at the bins' centres. */
typedef struct chain {
    const lm_tensor *tensors[LONGEST_CHAIN];
    lm_tensor values[LONGEST_CHAIN];
    int count;
} chain;

static int place_in(const chain *self, const lm_tensor *tensor) {
    for (int i = 0; i < self->count; i++)
        if (self->tensors[i] == tensor)
            return i;
    return -1;
}

static lamina_status try_extending(chain *self, const lm_node *node, lm_arena *scratch) {
    if (!lm_node_is(node, LM_OP_ELEMENTWISE) || node->input_count > MOST_OPERANDS || self->count == LONGEST_CHAIN ||
        node->output[0]->type != LAMINA_FLOAT32 || place_in(self, node->output[0]) >= 0)
        return LAMINA_OK;
    lm_tensor scalars[MOST_OPERANDS], *operands[MOST_OPERANDS] = {0}, *result = &self->values[self->count];
    for (int i = 0; i < node->input_count; i++) {
        const lm_tensor *input = node->input[i];
        const int place = place_in(self, input);
        if (!input)
            continue;
        if (place < 0 && (!input->data || lm_tensor_count(input) != 1))
            return LAMINA_OK;
        scalars[i] = *input;
        scalars[i].shape.rank = 0;
        operands[i] = place < 0 ? &scalars[i] : &self->values[place];
    }
    *result = (lm_tensor){.name = node->name, .type = LAMINA_FLOAT32, .shape = LM_SHAPE(POINTS)};
    lm_node sample = *node;
    sample.input = operands;
    sample.output = &result;
    self->tensors[self->count++] = node->output[0];
    return lm_node_evaluate(&sample, &(lm_evaluator){.scratch = scratch, .results = scratch});
}

/* What the bins' centres become, if the tensor serves only to compute one element-wise function; else themselves. */
static lamina_status response_of(calibrator *self, const lm_tensor *tensor, const float **response) {
    const lm_uses *uses = &self->network->uses;
    float *centres;
    LM_NEW(&self->scratch, centres, POINTS);
    for (int i = 0; i < POINTS; i++)
        centres[i] = i < LM_BINS ? lm_bin_centre(i) : -lm_bin_centre(i - LM_BINS);
    const float ignored_below = self->network->facts[tensor->id].ignored_below;
    for (int i = LM_BINS; i < POINTS && ignored_below > 0; i++)
        centres[i] = fmaxf(centres[i], -ignored_below);
    chain found = {
        {tensor}, {{.name = tensor->name, .type = LAMINA_FLOAT32, .shape = LM_SHAPE(POINTS), .data = centres}}, 1};
    for (int i = 0; i < found.count; i++)
        for (int k = 0; k < lm_reader_count(uses, found.tensors[i]); k++)
            LM_TRY(try_extending(&found, lm_reader(uses, found.tensors[i], k), &self->scratch));
    int exits = 0;
    for (int i = 0; i < found.count; i++) {
        bool leaves = uses->is_output[found.tensors[i]->id];
        for (int k = 0; k < lm_reader_count(uses, found.tensors[i]); k++) {
            const lm_node *reader = lm_reader(uses, found.tensors[i], k);
            leaves |= place_in(&found, lm_output_of(reader, 0)) < 0 && !lm_node_is(reader, LM_OP_READS_SHAPE);
        }
        if (leaves && exits++ == 0)
            *response = found.values[i].data;
    }
    if (exits != 1)
        *response = centres;
    return LAMINA_OK;
}

static bool is_fixed(calibrator *self, const lm_tensor *tensor) {
    return self->is_fixed[lm_set_of(self->parent, tensor->id)];
}

/* A fixed operand, such as a sigmoid's result, is converted unless all are of its group. */
static void join_operands(calibrator *self, const lm_node *node) {
    const lm_network *network = self->network;
    bool alike = true;
    for (int i = 0; i < node->input_count; i++)
        alike &= !lm_is_operand(network, node, i) ||
                 lm_set_of(self->parent, node->input[i]->id) == lm_set_of(self->parent, node->input[0]->id);
    for (int i = 0; i < node->input_count; i++)
        if (lm_is_operand(network, node, i) && !node->input[i]->data && (alike || !is_fixed(self, node->input[i])))
            for (int k = 0; k < node->output_count; k++)
                lm_sets_join(self->parent, node->input[i]->id, node->output[k]->id);
}

static lamina_status find_groups(calibrator *self) {
    lm_network *network = self->network;
    const lm_graph *graph = network->graph;
    bool *is_int8;
    LM_TRY(lm_network_assign(network, NULL, &self->arena, &is_int8));
    LM_TRY(lm_sets_create(&self->arena, graph->tensor_count, &self->parent));
    LM_NEW(&self->arena, self->is_fixed, graph->tensor_count);
    for (int i = 0; i < graph->input_count; i++)
        self->is_fixed[graph->inputs[i]->id] = true;
    for (int n = 0; n < graph->node_count; n++) {
        const lm_node *node = graph->nodes[n];
        const lm_int8_form form = lm_facts_of(network, node)->form;
        if (form.scale > 0 && !(network->rules.symmetric && graph->format != LM_FORMAT_TFLITE))
            self->is_fixed[node->output[0]->id] = true;
        if (lm_only_moves(network, node) || (form.exists && form.keeps_encoding && is_int8[node->output[0]->id]))
            join_operands(self, node);
    }
    return LAMINA_OK;
}

/* Values are counted where they are used, after whatever only moves them. */
static bool is_used(const lm_network *network, const lm_tensor *tensor) {
    bool used = network->uses.is_output[tensor->id];
    for (int k = 0; k < lm_reader_count(&network->uses, tensor); k++) {
        const lm_node *reader = lm_reader(&network->uses, tensor, k);
        used |= !lm_only_moves(network, reader) && !lm_node_is(reader, LM_OP_READS_SHAPE);
    }
    return used;
}

static void count_values(void *context, int id, const lamina_tensor *tensor) {
    const calibrator *self = context;
    lm_histogram_add(self->histograms[id], tensor->data, lm_shape_count(&tensor->shape));
}

static lamina_status gather_histograms(calibrator *self) {
    const lm_network *network = self->network;
    const lm_graph *graph = network->graph;
    LM_NEW(&self->arena, self->observed, graph->tensor_count);
    LM_NEW(&self->arena, self->histograms, graph->tensor_count);
    for (int id = 0; id < graph->tensor_count; id++) {
        const lm_tensor *tensor = graph->tensors[id];
        const bool known = is_fixed(self, tensor) && graph->tensors[lm_set_of(self->parent, id)]->producer;
        self->observed[id] = network->facts[id].varies && tensor->type == LAMINA_FLOAT32 && !known &&
                             !network->facts[id].is_unrounded && (is_used(network, tensor) || !tensor->producer);
        if (self->observed[id])
            LM_NEW(&self->arena, self->histograms[id], 1);
    }
    return lm_network_observe(network, self->observed, "calibrating", count_values, self);
}

/* Whether only joins that keep the tensor's encoding read it, so that its values are counted again after them. */
static bool is_counted_later(calibrator *self, const lm_tensor *tensor) {
    const lm_uses *uses = &self->network->uses;
    bool later = !uses->is_output[tensor->id];
    for (int k = 0; k < lm_reader_count(uses, tensor) && later; k++) {
        const lm_node *reader = lm_reader(uses, tensor, k);
        later =
            lm_only_moves(self->network, reader) ||
            (lm_joins(reader) && lm_set_of(self->parent, reader->output[0]->id) == lm_set_of(self->parent, tensor->id));
    }
    return later && tensor->producer;
}

static bool feeds_head(const lm_network *network, const lm_tensor *tensor) {
    bool feeds = network->uses.is_output[tensor->id];
    for (int k = 0; k < lm_reader_count(&network->uses, tensor); k++)
        feeds |= lm_facts_of(network, lm_reader(&network->uses, tensor, k))->in_head;
    return feeds;
}

static bool is_scored(const lm_network *network, const lm_tensor *tensor) {
    const lm_node *reader = lm_sole_reader(&network->uses, tensor);
    return reader && reader->op == LM_OP_SIGMOID && lm_facts_of(network, reader)->in_head;
}

/* `next` links the group's tensors, from `root` to -1. */
static lamina_status encode_group(calibrator *self, int root, const int *next, lm_affine *encoding) {
    const lm_network *network = self->network;
    const lm_int8_form form = network->facts[root].form;
    lm_range_costs *costs = NULL;
    bool gives_scores = false;
    *encoding = self->is_fixed[root] && form.scale > 0 ? (lm_affine){form.scale, form.zero} : (lm_affine){1, 0};
    lm_arena_reset(&self->scratch);
    for (int id = root; id >= 0; id = next[id]) {
        const lm_tensor *tensor = network->graph->tensors[id];
        const float *response;
        if (!self->observed[id] || is_counted_later(self, tensor))
            continue;
        if (!costs)
            LM_NEW(&self->scratch, costs, 1);
        LM_TRY(response_of(self, tensor, &response));
        gives_scores |= is_scored(network, tensor);
        lm_range_costs_add(costs, self->histograms[id], response,
                           feeds_head(network, tensor) ? head_caution : body_caution);
    }
    if (!costs)
        return LAMINA_OK;
    float low = -costs->reach[LM_NEGATIVE], high = costs->reach[LM_POSITIVE];
    if (!self->is_fixed[root]) /* an input keeps its whole range: for a photo, that is a step for each grey level */
        lm_least_costly_range(costs, network->rules.symmetric, &low, &high);
    if (gives_scores && high < surest_logit) /* or no score could ever pass the best that calibration saw */
        high = surest_logit;
    *encoding = lm_affine_of(low, high, network->rules.symmetric);
    return LAMINA_OK;
}

static lamina_status encode_groups(calibrator *self) {
    lm_network *network = self->network;
    const int count = network->graph->tensor_count;
    int *next;
    LM_NEW(&self->arena, next, count);
    for (int id = 0; id < count; id++)
        next[id] = -1;
    for (int id = 0; id < count; id++) {
        const int root = lm_set_of(self->parent, id);
        if (root != id) {
            next[id] = next[root];
            next[root] = id;
        }
    }
    for (int id = 0; id < count; id++)
        if (lm_set_of(self->parent, id) == id)
            LM_TRY(encode_group(self, id, next, &network->facts[id].encoding));
    for (int id = 0; id < count; id++)
        network->facts[id].encoding = network->facts[lm_set_of(self->parent, id)].encoding;
    return LAMINA_OK;
}

/* Whether some join in the head leaves one of its parts few steps, as pixel coordinates do to scores. */
static bool head_would_collapse(const calibrator *self) {
    const lm_network *network = self->network;
    for (int n = 0; n < network->graph->node_count; n++) {
        const lm_node *node = network->graph->nodes[n];
        const lm_facts *facts = lm_facts_of(network, node);
        for (int i = 0; i < node->input_count && facts->in_head && facts->form.exists && lm_joins(node); i++) {
            const lm_histogram *seen = self->histograms[node->input[i]->id];
            const float step = seen ? (seen->reach[LM_POSITIVE] + seen->reach[LM_NEGATIVE]) / UINT8_MAX
                                    : network->facts[node->input[i]->id].encoding.scale;
            if (step > 0 && step < least_share_of_steps * facts->encoding.scale)
                return true;
        }
    }
    return false;
}

static lamina_status calibrate(calibrator *self) {
    lm_network *network = self->network;
    const lm_quant_head head = network->rules.head;
    network->integer_head =
        head == LM_HEAD_INT8 || (head == LM_HEAD_AUTO && network->graph->format == LM_FORMAT_TFLITE);
    LM_TRY(find_groups(self));
    LM_TRY(gather_histograms(self));
    LM_TRY(encode_groups(self));
    if (head == LM_HEAD_INT8 || !network->integer_head || !head_would_collapse(self))
        return LAMINA_OK;
    network->integer_head = false;
    LM_TRY(find_groups(self));
    return encode_groups(self);
}

lamina_status lm_network_calibrate(lm_network *network) {
    calibrator self = {.network = network};
    const lamina_status status = calibrate(&self);
    lm_arena_free(&self.scratch);
    lm_arena_free(&self.arena);
    return status;
}
