#include "cpu/conv/conv.h"

static const lm_conv_axis unit_axis = {.in = 1, .out = 1, .kernel = 1, .stride = 1, .dilation = 1};

static lm_conv_axis axis_of(const lm_window *window, int index) {
    if (index < 0)
        return unit_axis;
    return (lm_conv_axis){window->in[index],           window->out[index],      window->kernel[index],
                          window->stride[index],       window->dilation[index], window->pad_begin[index],
                          window->weight_kernel[index]};
}

/* Windows far larger than their images are left to the reference, which needs no memory for them. */
static bool is_ordinary(const lm_conv_axis *axis, bool transposed) {
    if (transposed)
        return axis->dilation == 1 && axis->kernel >= axis->stride && axis->out >= axis->stride && axis->stride <= 8;
    return lm_conv_span(axis, axis->out) <= 4 * axis->in + 256 && axis->in < 1 << 28;
}

static bool describe_conv(const lm_node *node, lm_conv_problem *problem, int *scale_axis) {
    lm_window window;
    if (lm_window_of(node, &window) != LAMINA_OK || window.rank > 2)
        return false;
    problem->items = window.batch;
    problem->groups = window.groups;
    problem->in_channels = window.in_channels / window.groups;
    problem->out_channels = window.out_channels / window.groups;
    problem->y = axis_of(&window, window.rank - 2);
    problem->x = axis_of(&window, window.rank - 1);
    problem->channel_axis = window.channel_axis;
    problem->weight_group = window.weight_group;
    problem->weight_out = window.weight_out;
    problem->weight_in = window.weight_in;
    *scale_axis = lm_weight_output_axis(node);
    const bool transposed = node->op == LM_OP_CONV_TRANSPOSE;
    return is_ordinary(&problem->y, transposed) && is_ordinary(&problem->x, transposed);
}

/* A product's rows are the rows of an image one pixel wide. */
static bool describe_product(const lm_node *node, lm_conv_problem *problem, int *scale_axis) {
    const lm_tensor *weights = node->input[1], *bias = lm_input(node, 2);
    if (weights->shape.rank != 2 || lm_attr_int(node, "transA", 0) || lm_attr_float(node, "alpha", 1) != 1 ||
        lm_attr_float(node, "beta", 1) != 1 || (bias && lm_shape_product(&bias->shape, 0, bias->shape.rank - 1) > 1))
        return false;
    const bool by_output = node->op == LM_OP_FULLY_CONNECTED || lm_attr_int(node, "transB", 0);
    *scale_axis = !by_output;
    problem->items = problem->groups = 1;
    problem->in_channels = weights->shape.dim[by_output];
    problem->out_channels = weights->shape.dim[!by_output];
    problem->y = problem->x = unit_axis;
    const int64_t rows = lm_tensor_count(node->input[0]) / problem->in_channels;
    if (problem->arithmetic == LM_CONV_HYBRID && !problem->has_one_range) /* each row is quantised by itself */
        problem->items = rows;
    else
        problem->y.in = problem->y.out = rows;
    problem->channel_axis = -1;
    problem->weight_out = by_output ? problem->in_channels : 1;
    problem->weight_in = by_output ? 1 : problem->out_channels;
    return true;
}

bool lm_conv_problem_of(const lm_node *node, lm_conv_problem *problem) {
    const bool is_conv = node->op == LM_OP_CONV || node->op == LM_OP_CONV_TRANSPOSE;
    if (!is_conv && node->op != LM_OP_GEMM && node->op != LM_OP_MATMUL && node->op != LM_OP_FULLY_CONNECTED)
        return false;
    const lm_tensor *input = node->input[0], *weights = node->input[1], *bias = lm_input(node, 2);
    if (!weights->data || !lm_tensor_count(weights) || (bias && !bias->data) || !lm_has_kernel_encoding(input) ||
        !lm_has_kernel_encoding(node->output[0]))
        return false;
    const bool is_hybrid = weights->quant.count && lm_attr_int(node, "hybrid", 0);
    *problem = (lm_conv_problem){.node = node,
                                 .arithmetic = input->quant.count ? LM_CONV_INTEGER
                                               : is_hybrid        ? LM_CONV_HYBRID
                                                                  : LM_CONV_FLOAT};
    problem->has_one_range = lm_attr_int(node, "hybrid", 0) == LM_HYBRID_WHOLE;
    int scale_axis;
    if (!(is_conv ? describe_conv : describe_product)(node, problem, &scale_axis))
        return false;
    if (problem->arithmetic == LM_CONV_FLOAT)
        return !node->output[0]->quant.count;
    const int64_t channels = problem->groups * problem->out_channels;
    return weights->quant.count && lamina_type_size(weights->type) == 1 &&
           (weights->quant.count == 1 || (weights->quant.axis == scale_axis && weights->quant.count == channels)) &&
           (problem->arithmetic == LM_CONV_INTEGER || !node->output[0]->quant.count);
}

/* Output q * stride + phase sums taps first, first + stride, ... over inputs that go backwards from q + reach. */
static lm_conv_axis phase_axis(const lm_conv_axis *axis, int64_t phase, int64_t *weight_first) {
    const int64_t first = ((phase + axis->pad) % axis->stride + axis->stride) % axis->stride;
    const int64_t reach = (phase + axis->pad - first) / axis->stride;
    const int64_t taps = lm_ceil_div(axis->kernel - first, axis->stride);
    *weight_first += (first + (taps - 1) * axis->stride) * axis->weight_stride;
    return (lm_conv_axis){.in = axis->in,
                          .out = lm_ceil_div(axis->out - phase, axis->stride),
                          .kernel = taps,
                          .stride = 1,
                          .dilation = 1,
                          .pad = taps - 1 - reach,
                          .weight_stride = -axis->stride * axis->weight_stride};
}

lm_conv_problem lm_conv_phase(const lm_conv_problem *transposed, int64_t y, int64_t x) {
    lm_conv_problem phase = *transposed;
    phase.y = phase_axis(&transposed->y, y, &phase.weight_first);
    phase.x = phase_axis(&transposed->x, x, &phase.weight_first);
    return phase;
}

bool lm_conv_is_depthwise(const lm_conv_problem *problem) {
    return problem->groups > 1 && problem->in_channels == 1 && problem->out_channels == 1 &&
           problem->y.kernel <= LM_MAX_DEPTHWISE_ROWS;
}

static bool is_single_tap(const lm_conv_axis *axis) {
    return axis->kernel == 1 && axis->pad == 0 && lm_conv_span(axis, axis->out) <= axis->in;
}

bool lm_conv_is_pointwise(const lm_conv_problem *problem) {
    return is_single_tap(&problem->y) && is_single_tap(&problem->x);
}

int64_t lm_conv_depth(const lm_conv_problem *problem) {
    return problem->y.kernel * problem->x.kernel * problem->in_channels;
}
