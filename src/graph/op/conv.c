/* Conv and ConvTranspose. Operands are laid out channels last, so that the inner loop runs along output channels. */
#include "graph/op/sums.h"
#include "graph/op/window.h"

static lamina_status infer_conv(lm_node *node) {
    lm_window window;
    LM_TRY(lm_require_type(node->input[0], LAMINA_FLOAT32));
    LM_TRY(lm_require_type(node->input[1], LAMINA_FLOAT32));
    LM_TRY(lm_window_of(node, &window));
    LM_TRY(lm_require_count(lm_input(node, 2), window.out_channels));
    node->output[0]->shape = lm_window_output_shape(&window);
    return LAMINA_OK;
}

static lm_sums_kind kind_of(const lm_node *node) {
    const lm_quant *quant = &node->input[1]->quant;
    lm_window window;
    /* In a depthwise convolution, any axis that counts the groups also counts the output channels. */
    const bool depthwise = lm_window_of(node, &window) == LAMINA_OK && window.groups == window.in_channels &&
                           window.groups == window.out_channels;
    const bool by_group = depthwise && node->op == LM_OP_CONV_TRANSPOSE && quant->count == window.groups &&
                          !lm_attr_find(node, "weight_layout", LM_ATTR_STRINGS);
    return lm_sums_kind_of(node, by_group ? 0 : lm_weight_output_axis(node));
}

static bool sums_integers(const lm_node *node) {
    return kind_of(node) != LM_SUMS_REAL;
}

/* To [tap][input channel within a group][output channel]. */
static void arrange_weights(const lm_window *window, const float *weights, float *arranged) {
    const int64_t ins = window->in_channels / window->groups, outs = window->out_channels / window->groups;
    int64_t tap[LM_MAX_SPATIAL] = {0};
    do {
        const float *at_tap = weights + lm_offset(tap, window->weight_kernel, window->rank);
        for (int64_t in = 0; in < ins; in++)
            for (int64_t group = 0; group < window->groups; group++)
                for (int64_t out = 0; out < outs; out++)
                    *arranged++ =
                        at_tap[group * window->weight_group + out * window->weight_out + in * window->weight_in];
    } while (lm_next_index(window->kernel, window->rank, tap));
}

/* The input pixel that a kernel tap brings to an output pixel, or -1 if there is none. */
static int64_t source_pixel(const lm_window *window, bool transposed, const int64_t *out, const int64_t *tap) {
    int64_t pixel = 0;
    for (int i = 0; i < window->rank; i++) {
        const int64_t shift = tap[i] * window->dilation[i] - window->pad_begin[i], stride = window->stride[i];
        const int64_t at = transposed ? (out[i] - shift) / stride : out[i] * stride + shift;
        if (at < 0 || at >= window->in[i] || (transposed && at * stride + shift != out[i]))
            return -1;
        pixel = pixel * window->in[i] + at;
    }
    return pixel;
}

static void sum_pixel(const lm_window *window, bool transposed, const int64_t *out, const float *image,
                      const float *weights, double *totals) {
    const int64_t groups = window->groups, ins = window->in_channels / groups, outs = window->out_channels / groups;
    int64_t tap[LM_MAX_SPATIAL] = {0};
    do {
        const int64_t pixel = source_pixel(window, transposed, out, tap);
        for (int64_t in = 0; pixel >= 0 && in < ins; in++)
            for (int64_t group = 0; group < groups; group++)
                lm_sums_add(totals + group * outs, image[(pixel * groups + group) * ins + in],
                            weights + (in * groups + group) * outs, outs);
        weights += ins * window->out_channels;
    } while (lm_next_index(window->kernel, window->rank, tap));
}

static lamina_status run_conv(const lm_node *node, const lm_evaluator *evaluator) {
    lm_window window;
    LM_TRY(lm_window_of(node, &window));
    const lm_image_strides from = lm_image_strides_of(&window, node->input[0]);
    const lm_image_strides to = lm_image_strides_of(&window, node->output[0]);
    const int64_t weight_count = lm_tensor_count(node->input[1]), channels = window.in_channels;
    lm_sums sums;
    float *weights, *image;
    double *totals;
    LM_TRY(lm_sums_begin(node, kind_of(node), weight_count / window.out_channels, evaluator->scratch, &sums));
    LM_NEW(evaluator->scratch, weights, weight_count);
    LM_NEW(evaluator->scratch, image, from.item);
    LM_NEW(evaluator->scratch, totals, window.out_channels);
    if (weight_count)
        arrange_weights(&window, sums.weights, weights);
    for (int64_t item = 0; item < window.batch; item++) {
        for (int64_t pixel = 0; pixel * channels < from.item; pixel++)
            for (int64_t c = 0; c < channels; c++)
                image[pixel * channels + c] = sums.input[item * from.item + pixel * from.pixel + c * from.channel];
        lm_sums_begin_item(&sums, image, from.item);
        int64_t out[LM_MAX_SPATIAL] = {0}, first = item * to.item;
        do {
            memset(totals, 0, (size_t)window.out_channels * sizeof *totals);
            if (weight_count)
                sum_pixel(&window, node->op == LM_OP_CONV_TRANSPOSE, out, image, weights, totals);
            for (int64_t c = 0; c < window.out_channels; c++)
                lm_sums_store(&sums, first + c * to.channel, c, totals[c]);
            first += to.pixel;
        } while (lm_next_index(window.out, window.rank, out));
    }
    return LAMINA_OK;
}

static lm_cost cost_of_conv(const lm_node *node) {
    lm_window window;
    if (lm_window_of(node, &window) != LAMINA_OK)
        return (lm_cost){0};
    const int64_t pixels = lm_window_volume(&window, node->op == LM_OP_CONV_TRANSPOSE ? window.in : window.out);
    return lm_sums_cost(node, lm_saturating_mul(window.batch * pixels, lm_tensor_count(node->input[1])));
}

static const lm_op_entry entries[] = {
    {LM_OP_CONV, .row = {"Conv", LM_OP_SUMS, 2, 3, 0, .infer = infer_conv, run_conv, cost_of_conv},
     .takes_stored = sums_integers},
    {LM_OP_CONV_TRANSPOSE,
     .row = {"ConvTranspose", LM_OP_SUMS, 2, 4, 1U << 3, .infer = infer_conv, run_conv, cost_of_conv},
     .takes_stored = sums_integers},
};

const lm_op_family lm_conv_ops = LM_FAMILY(entries);
