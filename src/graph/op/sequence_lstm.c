/* An LSTM with one matrix for each gate, as Keras layers are converted. Every run starts from a state of zeros. */
#include "graph/functions.h"
#include "graph/op/dot.h"
#include "graph/op/family.h"

enum { INPUT_GATE, FORGET_GATE, CELL_GATE, OUTPUT_GATE, GATES };
enum { WEIGHTS = 1, RECURRENT = WEIGHTS + GATES, BIASES = RECURRENT + GATES, INPUTS = BIASES + GATES };

static lamina_status infer(lm_node *node) {
    lamina_shape shape = node->input[0]->shape;
    LM_TRY(lm_require_rank(node->input[0], 3, 3));
    LM_TRY(lm_require_rank(node->input[WEIGHTS], 2, 2));
    for (int i = 0; i < INPUTS; i++)
        LM_TRY(lm_require_reals(node->input[i]));
    const int64_t units = node->input[WEIGHTS]->shape.dim[0];
    for (int gate = 0; gate < GATES; gate++) {
        LM_TRY(lm_require_shape(node->input[WEIGHTS + gate], LM_SHAPE(units, shape.dim[2])));
        LM_TRY(lm_require_shape(node->input[RECURRENT + gate], LM_SHAPE(units, units)));
        LM_TRY(lm_require_count(node->input[BIASES + gate], units));
    }
    shape.dim[2] = units;
    node->output[0]->shape = shape;
    return LAMINA_OK;
}

/* `previous` is the last step's output, or NULL at the first. */
static void step(const lm_node *node, const float *x, const float *previous, float *cell, float *y) {
    const int64_t units = node->output[0]->shape.dim[2], features = node->input[0]->shape.dim[2];
    const float given_clip = lm_attr_float(node, "cell_clip", 0), clip = given_clip > 0 ? given_clip : INFINITY;
    for (int64_t unit = 0; unit < units; unit++) {
        float sum[GATES];
        for (int gate = 0; gate < GATES; gate++) {
            const float *weights = node->input[WEIGHTS + gate]->data, *recurrent = node->input[RECURRENT + gate]->data;
            sum[gate] = ((const float *)node->input[BIASES + gate]->data)[unit] +
                        lm_dot(weights + unit * features, x, features) +
                        (previous ? lm_dot(recurrent + unit * units, previous, units) : 0);
        }
        const float kept = previous ? lm_sigmoidf(sum[FORGET_GATE]) * cell[unit] : 0;
        cell[unit] = lm_bound(kept + lm_sigmoidf(sum[INPUT_GATE]) * lm_tanhf(sum[CELL_GATE]), -clip, clip);
        y[unit] = lm_sigmoidf(sum[OUTPUT_GATE]) * lm_tanhf(cell[unit]);
    }
}

static lamina_status run(const lm_node *node, const lm_evaluator *evaluator) {
    const int64_t *dim = node->input[0]->shape.dim, units = node->output[0]->shape.dim[2];
    const lm_lines sequences = lm_lines_along(&LM_SHAPE(dim[0], dim[1]), !lm_attr_int(node, "time_major", 0));
    const float *x = node->input[0]->data;
    float *y = node->output[0]->data, *cell;
    LM_NEW(evaluator->scratch, cell, units);
    for (int64_t item = 0; item < sequences.count; item++)
        for (int64_t time = 0; time < sequences.length; time++) {
            const int64_t row = lm_line_element(&sequences, item, time);
            step(node, x + row * dim[2], time ? y + (row - sequences.step) * units : NULL, cell, y + row * units);
        }
    return LAMINA_OK;
}

static lm_cost cost(const lm_node *node) {
    const lm_tensor *y = node->output[0];
    return lm_cost_of_macs(lm_tensor_count(y), GATES * (node->input[0]->shape.dim[2] + y->shape.dim[2]));
}

static const lm_op_entry entries[] = {
    {LM_OP_SEQUENCE_LSTM, .row = {"SequenceLSTM", LM_OP_REAL, INPUTS, INPUTS, .infer = infer, run, cost}},
};

const lm_op_family lm_sequence_lstm_ops = LM_FAMILY(entries);
