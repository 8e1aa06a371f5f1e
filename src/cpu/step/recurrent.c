/* LSTM and GRU as exporters write them. The input's share of every gate is one product; the state's is one a step. */
#include <math.h>
#include <string.h>

#include "cpu/step/panels.h"

enum { X, WEIGHTS, RECURRENCE, BIAS, LENGTHS, FIRST_HIDDEN, FIRST_CELL, PEEPHOLES, STATES = 2, LARGEST_SIDE = 1 << 20 };

typedef struct recurrent_step {
    int64_t steps, batch, units, directions, pitch; /* of a row of gates, in floats */
    bool is_lstm, reverse;
    lm_gemm product[2][2];                            /* by direction: with the input, then with the state */
    lm_view x, sequence, first[STATES], last[STATES]; /* dense; the buffer of an absent one is negative */
} recurrent_step;

static void combine(const lm_kernels *kernels, lm_binary op, float *to, const float *a, const float *b, int64_t count) {
    kernels->binary(op, (lm_rows){(char *)to, 0}, (lm_floats){.rows.data = (char *)a},
                    (lm_floats){.rows.data = (char *)b}, 1, count);
}

static void activate(const lm_kernels *kernels, lm_unary op, float *to, const float *from, int64_t count) {
    kernels->unary(op, 0, 0, (lm_rows){(char *)to, 0}, (lm_rows){(char *)from, 0}, 1, count);
}

/* The gates are input, output, forget and cell. */
static void lstm_step(const lm_kernels *kernels, int64_t units, float *gates, float *hidden, float *cell) {
    float *output = gates + units, *forget = output + units, *fresh = forget + units;
    activate(kernels, LM_UNARY_SIGMOID, gates, gates, 3 * units);
    activate(kernels, LM_UNARY_TANH, fresh, fresh, units);
    combine(kernels, LM_BINARY_MUL, fresh, fresh, gates, units);
    combine(kernels, LM_BINARY_MUL, cell, cell, forget, units);
    combine(kernels, LM_BINARY_ADD, cell, cell, fresh, units);
    activate(kernels, LM_UNARY_TANH, hidden, cell, units);
    combine(kernels, LM_BINARY_MUL, hidden, hidden, output, units);
}

/* The gates are update, reset and candidate. */
static void gru_step(const lm_kernels *kernels, int64_t units, float *gates, float *hidden, const float *from_state) {
    float *reset = gates + units, *fresh = reset + units;
    combine(kernels, LM_BINARY_ADD, gates, gates, from_state, 2 * units);
    activate(kernels, LM_UNARY_SIGMOID, gates, gates, 2 * units);
    combine(kernels, LM_BINARY_MUL, reset, reset, from_state + 2 * units, units);
    combine(kernels, LM_BINARY_ADD, fresh, fresh, reset, units);
    activate(kernels, LM_UNARY_TANH, fresh, fresh, units);
    combine(kernels, LM_BINARY_SUB, hidden, hidden, fresh, units);
    combine(kernels, LM_BINARY_MUL, hidden, hidden, gates, units);
    combine(kernels, LM_BINARY_ADD, hidden, hidden, fresh, units);
}

static void save(const lm_step_run *run, const lm_view *view, int64_t row, const float *state, int64_t units) {
    if (view->buffer >= 0)
        memcpy(lm_view_data(run, view) + 4 * row * units, state, 4 * (size_t)units);
}

/* A pass is one direction over one item of the batch. */
static void run_pass(const recurrent_step *step, const lm_step_run *run, int64_t pass) {
    const int64_t units = step->units, direction = pass / step->batch;
    const lm_gemm_kernel *gemm = &run->kernels->gemm_float;
    float *from_input = (float *)run->scratch, *sums = from_input + step->steps * step->pitch;
    float *state[STATES] = {sums + step->pitch, sums + step->pitch + units};
    for (int i = 0; i < STATES; i++) {
        memset(state[i], 0, 4 * (size_t)units);
        if (step->first[i].buffer >= 0)
            memcpy(state[i], lm_view_data(run, &step->first[i]) + 4 * pass * units, 4 * (size_t)units);
    }
    lm_gemm product = step->product[direction][0];
    product.out = (lm_rows){(char *)from_input, 4 * step->pitch};
    lm_multiply_rows(gemm, product,
                     (lm_rows){lm_view_data(run, &step->x) + pass % step->batch * step->x.stride[1], step->x.stride[0]},
                     step->steps);
    product = step->product[direction][1];
    product.out.data = (char *)sums;
    for (int64_t i = 0; i < step->steps; i++) {
        const int64_t time = direction || step->reverse ? step->steps - 1 - i : i;
        float *gates = from_input + time * step->pitch;
        lm_multiply_rows(gemm, product, (lm_rows){(char *)state[0], 0}, 1);
        if (step->is_lstm) {
            combine(run->kernels, LM_BINARY_ADD, gates, gates, sums, 4 * units);
            lstm_step(run->kernels, units, gates, state[0], state[1]);
        } else {
            gru_step(run->kernels, units, gates, state[0], sums);
        }
        save(run, &step->sequence, time * step->directions * step->batch + pass, state[0], units);
    }
    for (int i = 0; i < STATES; i++)
        save(run, &step->last[i], pass, state[i], units);
}

static void run_recurrent(const void *work, const lm_step_run *run) {
    const recurrent_step *step = work;
    for (lm_range passes = lm_share(run, step->directions * step->batch, 1); passes.first < passes.end; passes.first++)
        run_pass(step, run, passes.first);
}

static bool has_usual_activations(const lm_node *node) {
    const lm_attr *given = lm_attr_find(node, "activations", LM_ATTR_STRINGS);
    for (int i = 0; given && i < given->count; i++)
        if (strcmp(given->strings[i], i % (node->op == LM_OP_LSTM ? 3 : 2) ? "Tanh" : "Sigmoid") != 0)
            return false;
    return true;
}

static bool has_kernel(const lm_node *node) {
    if (node->op != LM_OP_LSTM && !(node->op == LM_OP_GRU && lm_attr_int(node, "linear_before_reset", 0)))
        return false;
    for (int i = 0; i < node->input_count; i++) {
        const lm_tensor *input = node->input[i];
        if (input &&
            (input->type != LAMINA_FLOAT32 || !lm_tensor_count(input) || (i >= WEIGHTS && i <= BIAS && !input->data)))
            return false;
    }
    for (int i = 0; i < node->output_count; i++)
        if (node->output[i] && node->output[i]->type != LAMINA_FLOAT32)
            return false;
    return !lm_input(node, PEEPHOLES) && !lm_attr_int(node, "layout", 0) && !lm_attr_int(node, "input_forget", 0) &&
           isinf(lm_attr_float(node, "clip", INFINITY)) && !lm_has_clamp(node) && has_usual_activations(node) &&
           node->input[WEIGHTS]->shape.dim[1] <= LARGEST_SIDE && node->input[WEIGHTS]->shape.dim[2] <= LARGEST_SIDE;
}

/* `which` is 0 for the input's weights and 1 for the state's. */
static lamina_status pack(lm_planner *planner, const lm_node *node, int64_t direction, int which,
                          recurrent_step *step) {
    const lm_kernels *kernels = planner->kernels;
    const lm_tensor *weights = node->input[WEIGHTS + which], *bias = lm_input(node, BIAS);
    const int64_t columns = weights->shape.dim[1], words = weights->shape.dim[2],
                  bytes = lm_panels_bytes(kernels, words, columns);
    const lm_plane matrix = {(char *)weights->data + 4 * direction * columns * words, 4, 4 * words};
    const lm_gemm_kernel *gemm = &kernels->gemm_float;
    const int64_t layout[] = {node->op,          columns,         words, kernels->lanes, gemm->panel_vectors,
                              gemm->max_vectors, gemm->turn_bytes};
    const uint64_t key = lm_weight_store_hash(planner->cpu->weights, lm_hash(0, layout, sizeof layout), matrix.data,
                                              (size_t)(4 * columns * words));
    float *initial;
    char *panels = lm_weight_store_get(planner->cpu->weights, key);
    LM_NEW(planner->arena, initial, step->pitch);
    for (int64_t i = 0; bias && i < columns; i++)
        initial[i] = lm_tensor_real(bias, (2 * direction + which) * columns + i);
    if (!panels) {
        LM_TRY(lm_weight_store_reserve(planner->cpu->weights, (size_t)bytes, &panels));
        lm_pack_panels(kernels, gemm, panels, matrix, words, columns);
        LM_TRY(lm_weight_store_put(planner->cpu->weights, key, panels));
    }
    planner->layout.record.weight_bytes += bytes;
    planner->layout.record.bytes_read += bytes;
    step->product[direction][which] = (lm_gemm){.words = (int)words,
                                                .weights = panels,
                                                .initial = initial,
                                                .columns = (int)columns,
                                                .finish = {.low = -INFINITY, .high = INFINITY}};
    return LAMINA_OK;
}

lamina_status lm_plan_recurrent(lm_planner *planner, const lm_node *node, bool *planned) {
    if (!(*planned = has_kernel(node)))
        return LAMINA_OK;
    const int64_t *x = node->input[X]->shape.dim, *recurrence = node->input[RECURRENCE]->shape.dim;
    recurrent_step *step;
    LM_NEW(planner->arena, step, 1);
    *step = (recurrent_step){x[0],
                             x[1],
                             recurrence[2],
                             recurrence[0],
                             lm_round_up(recurrence[1], planner->kernels->lanes),
                             node->op == LM_OP_LSTM,
                             .reverse = strcmp(lm_attr_string(node, "direction", ""), "reverse") == 0};
    LM_TRY(lm_plan_read(planner, node->input[X], 2, &step->x));
    for (int i = 0; i < STATES; i++) {
        step->first[i].buffer = step->last[i].buffer = -1;
        if (lm_input(node, FIRST_HIDDEN + i))
            LM_TRY(lm_plan_read(planner, node->input[FIRST_HIDDEN + i], LM_DENSE, &step->first[i]));
    }
    LM_TRY(lm_plan_write(planner, node->output[0], NULL, &step->sequence));
    for (int i = 0; i < STATES; i++)
        if (lm_output_of(node, 1 + i))
            LM_TRY(lm_plan_write(planner, node->output[1 + i], NULL, &step->last[i]));
    for (int i = 0; i < 2 * step->directions; i++)
        LM_TRY(pack(planner, node, i / 2, i % 2, step));
    const size_t scratch = 4 * (size_t)((step->steps + 1) * step->pitch + STATES * step->units);
    return lm_plan_add(planner,
                       (lm_step){run_recurrent, step, scratch, lm_node_cost(node).macs / 8, "recurrent", NULL});
}
