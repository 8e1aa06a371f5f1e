/* RNN, GRU and LSTM. */
#include <strings.h>

#include "graph/op/dot.h"
#include "graph/op/family.h"
#include "graph/op/scalar.h"

enum { X, WEIGHTS, RECURRENCE, BIAS, LENGTHS, FIRST_HIDDEN, FIRST_CELL, PEEPHOLES };
enum { MAX_ACTIVATIONS = 3 };

typedef struct network {
    int64_t steps, batch, inputs, hidden, directions, gates;
    bool reverse, batch_first;
    bool couples_gates, resets_late; /* of an LSTM; of a GRU */
    float clip;
    lm_formula activations[2][MAX_ACTIVATIONS];
} network;

/* The next of a list's values, or `fallback` once they have run out. */
static double next_parameter(const lm_node *node, const char *name, int *used, double fallback) {
    const lm_attr *list = lm_attr_find(node, name, LM_ATTR_FLOATS);
    return list && *used < list->count ? list->floats[(*used)++] : fallback;
}

/* Only the activations that have an alpha or a beta take one from its list. */
static lamina_status read_activations(const lm_node *node, network *net) {
    static const struct {
        lm_op op;
        int parameters;
    } known[] = {{LM_OP_SIGMOID, 0},     {LM_OP_TANH, 0}, {LM_OP_RELU, 0},       {LM_OP_SOFTSIGN, 0},
                 {LM_OP_SOFTPLUS, 0},    {LM_OP_ELU, 1},  {LM_OP_LEAKY_RELU, 1}, {LM_OP_THRESHOLDED_RELU, 1},
                 {LM_OP_HARD_SIGMOID, 2}};
    const int each = node->op == LM_OP_LSTM ? 3 : node->op == LM_OP_GRU ? 2 : 1;
    const lm_attr *given = lm_attr_find(node, "activations", LM_ATTR_STRINGS);
    LM_REQUIRE(!given || given->count >= each * net->directions, "it names too few activations");
    for (int i = 0, alphas = 0, betas = 0; i < each * net->directions; i++) {
        const char *name = given ? given->strings[i] : each > 1 && i % each == 0 ? "Sigmoid" : "Tanh";
        int kind = 0;
        while (strcasecmp(name, lm_op_name(known[kind].op)) != 0)
            if (++kind == LM_COUNT(known))
                return lm_unsupported("activation '%s' is not supported", name);
        lm_formula *formula = &net->activations[i / each][i % each];
        LM_TRY(lm_formula_of(&(lm_node){.op = known[kind].op, .input = node->input}, formula));
        if (known[kind].parameters > 0)
            formula->alpha = next_parameter(node, "activation_alpha", &alphas, formula->alpha);
        if (known[kind].parameters > 1)
            formula->beta = next_parameter(node, "activation_beta", &betas, formula->beta);
    }
    return LAMINA_OK;
}

static lamina_status network_of(const lm_node *node, network *net) {
    int direction;
    LM_TRY(lm_choice_of(node, "direction", (const char *const[]){"forward", "reverse", "bidirectional", NULL},
                        &direction));
    LM_TRY(lm_require_rank(node->input[X], 3, 3));
    LM_TRY(lm_require_rank(node->input[RECURRENCE], 3, 3));
    const int64_t *dim = node->input[X]->shape.dim;
    const bool batch_first = lm_attr_int(node, "layout", 0);
    *net = (network){
        .steps = dim[batch_first],
        .batch = dim[!batch_first],
        .inputs = dim[2],
        .hidden = node->input[RECURRENCE]->shape.dim[2],
        .directions = direction == 2 ? 2 : 1,
        .gates = node->op == LM_OP_LSTM  ? 4
                 : node->op == LM_OP_GRU ? 3
                                         : 1,
        .reverse = direction == 1,
        .batch_first = batch_first,
        .couples_gates = lm_attr_int(node, "input_forget", 0),
        .resets_late = lm_attr_int(node, "linear_before_reset", 0),
        .clip = lm_attr_float(node, "clip", INFINITY),
    };
    return read_activations(node, net);
}

static lamina_status infer_recurrent(lm_node *node) {
    network net;
    LM_TRY(network_of(node, &net));
    const int64_t rows = net.gates * net.hidden;
    const lamina_shape state = net.batch_first ? LM_SHAPE(net.batch, net.directions, net.hidden)
                                               : LM_SHAPE(net.directions, net.batch, net.hidden);
    const lamina_shape shapes[] = {
        [X] = node->input[X]->shape,
        [WEIGHTS] = LM_SHAPE(net.directions, rows, net.inputs),
        [RECURRENCE] = LM_SHAPE(net.directions, rows, net.hidden),
        [BIAS] = LM_SHAPE(net.directions, 2 * rows),
        [LENGTHS] = LM_SHAPE(net.batch),
        [FIRST_HIDDEN] = state,
        [FIRST_CELL] = state,
        [PEEPHOLES] = LM_SHAPE(net.directions, 3 * net.hidden),
    };
    for (int i = 0; i < node->input_count; i++) {
        LM_TRY(i == LENGTHS ? lm_require_integer(node->input[i]) : lm_require_reals(node->input[i]));
        LM_TRY(lm_require_shape(node->input[i], shapes[i]));
    }
    lamina_shape sequence = state;
    LM_TRY(lm_insert_axis(&sequence, net.batch_first, net.steps));
    for (int i = 0; i < (node->op == LM_OP_LSTM ? 3 : 2); i++)
        lm_set_output_shape(node, i, i ? state : sequence);
    return LAMINA_OK;
}

/* One direction's pass over one item of the batch. */
typedef struct pass {
    const network *net;
    const lm_formula *activations;
    const float *weights, *recurrence, *input_bias, *state_bias, *peepholes; /* the last three may be NULL */
    float *hidden, *cell, *from_input, *from_state;
} pass;

static float activate(const pass *p, int which, float value) {
    double result = lm_bound(value, -p->net->clip, p->net->clip);
    lm_formula_on_reals(&p->activations[which], &result, &result, 1);
    return (float)result;
}

static void project(const float *matrix, const float *bias, const float *vector, int64_t length, int64_t first,
                    int64_t end, float *result) {
    for (int64_t row = first; row < end; row++)
        result[row] = lm_dot(matrix + row * length, vector, length) + (bias ? bias[row] : 0);
}

static void step_rnn(const pass *p) {
    const int64_t size = p->net->hidden;
    project(p->recurrence, p->state_bias, p->hidden, size, 0, size, p->from_state);
    for (int64_t i = 0; i < size; i++)
        p->hidden[i] = activate(p, 0, p->from_input[i] + p->from_state[i]);
}

static void step_gru(const pass *p) {
    const int64_t size = p->net->hidden;
    const bool late = p->net->resets_late;
    const float *update = p->from_input, *reset = update + size, *fresh = reset + size;
    project(p->recurrence, p->state_bias, p->hidden, size, 0, 2 * size, p->from_state);
    for (int64_t i = 0; i < 2 * size; i++)
        p->from_input[i] = activate(p, 0, p->from_input[i] + p->from_state[i]);
    for (int64_t i = 0; i < size; i++)
        p->cell[i] = late ? p->hidden[i] : p->hidden[i] * reset[i];
    project(p->recurrence, p->state_bias, p->cell, size, 2 * size, 3 * size, p->from_state);
    for (int64_t i = 0; i < size; i++) {
        const float candidate = activate(p, 1, fresh[i] + p->from_state[2 * size + i] * (late ? reset[i] : 1));
        p->hidden[i] = (1 - update[i]) * candidate + update[i] * p->hidden[i];
    }
}

enum { INPUT_GATE, OUTPUT_GATE, FORGET_GATE, CELL_GATE };

static float lstm_gate(const pass *p, int gate, int64_t unit) {
    const int64_t row = gate * p->net->hidden + unit;
    const float peep = p->peepholes && gate != CELL_GATE ? p->peepholes[row] * p->cell[unit] : 0;
    return activate(p, gate == CELL_GATE, p->from_input[row] + p->from_state[row] + peep);
}

static void step_lstm(const pass *p) {
    const int64_t size = p->net->hidden;
    project(p->recurrence, p->state_bias, p->hidden, size, 0, 4 * size, p->from_state);
    for (int64_t i = 0; i < size; i++) {
        const float admit = lstm_gate(p, INPUT_GATE, i);
        const float keep = p->net->couples_gates ? 1 - admit : lstm_gate(p, FORGET_GATE, i);
        p->cell[i] = keep * p->cell[i] + admit * lstm_gate(p, CELL_GATE, i);
        p->hidden[i] = lstm_gate(p, OUTPUT_GATE, i) * activate(p, 2, p->cell[i]);
    }
}

static float *row_of(const lm_tensor *tensor, int64_t row, int64_t length) {
    return tensor ? (float *)tensor->data + row * length : NULL;
}

/* From zeros if `from` is NULL, and to nowhere if `to` is. */
static void copy_state(float *to, const float *from, int64_t size) {
    for (int64_t i = 0; to && i < size; i++)
        to[i] = from ? from[i] : 0;
}

static void run_pass(const lm_node *node, const pass *p, int64_t direction, int64_t item, int64_t length) {
    const network *net = p->net;
    const int64_t size = net->hidden;
    const int64_t state = net->batch_first ? item * net->directions + direction : direction * net->batch + item;
    copy_state(p->hidden, row_of(lm_input(node, FIRST_HIDDEN), state, size), size);
    copy_state(p->cell, row_of(lm_input(node, FIRST_CELL), state, size), size);
    for (int64_t step = 0; step < length; step++) {
        const int64_t time = direction || net->reverse ? length - 1 - step : step;
        const int64_t in = net->batch_first ? item * net->steps + time : time * net->batch + item;
        const int64_t out =
            net->batch_first ? in * net->directions + direction : time * net->directions * net->batch + state;
        project(p->weights, p->input_bias, row_of(node->input[X], in, net->inputs), net->inputs, 0, net->gates * size,
                p->from_input);
        (node->op == LM_OP_LSTM ? step_lstm : node->op == LM_OP_GRU ? step_gru : step_rnn)(p);
        copy_state(row_of(lm_output_of(node, 0), out, size), p->hidden, size);
    }
    copy_state(row_of(lm_output_of(node, 1), state, size), length ? p->hidden : NULL, size);
    copy_state(row_of(lm_output_of(node, 2), state, size), length ? p->cell : NULL, size);
}

static lamina_status recurrent(const lm_node *node, const lm_evaluator *evaluator) {
    network net;
    LM_TRY(network_of(node, &net));
    const int64_t rows = net.gates * net.hidden;
    pass p = {.net = &net};
    LM_NEW(evaluator->scratch, p.hidden, net.hidden);
    LM_NEW(evaluator->scratch, p.cell, net.hidden);
    LM_NEW(evaluator->scratch, p.from_input, rows);
    LM_NEW(evaluator->scratch, p.from_state, rows);
    if (lm_output_of(node, 0))
        memset(node->output[0]->data, 0, lm_tensor_bytes(node->output[0]));
    for (int64_t direction = 0; direction < net.directions; direction++) {
        p.activations = net.activations[direction];
        p.weights = row_of(node->input[WEIGHTS], direction, rows * net.inputs);
        p.recurrence = row_of(node->input[RECURRENCE], direction, rows * net.hidden);
        p.input_bias = row_of(lm_input(node, BIAS), 2 * direction, rows);
        p.state_bias = row_of(lm_input(node, BIAS), 2 * direction + 1, rows);
        p.peepholes = row_of(lm_input(node, PEEPHOLES), direction, 3 * net.hidden);
        for (int64_t item = 0; item < net.batch; item++) {
            const int64_t length = lm_input(node, LENGTHS) ? lm_tensor_int(node->input[LENGTHS], item) : net.steps;
            LM_REQUIRE(length >= 0 && length <= net.steps, "a sequence length of %" PRId64 " is out of range", length);
            run_pass(node, &p, direction, item, length);
        }
    }
    return LAMINA_OK;
}

static lm_cost cost_of_recurrent(const lm_node *node) {
    const int64_t weights = lm_tensor_count(node->input[WEIGHTS]) + lm_tensor_count(node->input[RECURRENCE]);
    return lm_cost_of_macs(lm_shape_product(&node->input[X]->shape, 0, 2), weights);
}

#define RECURRENT(op, name, inputs) \
    { \
        op, .row = {name, LM_OP_REAL, 3, inputs, 0, infer_recurrent, recurrent, cost_of_recurrent}, \
            .may_omit_output = true \
    }

static const lm_op_entry entries[] = {
    RECURRENT(LM_OP_RNN, "RNN", 6),
    RECURRENT(LM_OP_GRU, "GRU", 6),
    RECURRENT(LM_OP_LSTM, "LSTM", 8),
};

const lm_op_family lm_recurrent_ops = LM_FAMILY(entries);
