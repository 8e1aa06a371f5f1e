#include "zoo/layers.h"

#include <math.h>

#include "graph/rounding.h"

typedef struct range {
    float low, high;
} range;

/* Each channel of a convolution has a variance of 1 and a mean drawn from `means`. Positive means keep activations
 * mostly linear, so that a deep network does not amplify rounding errors much more than a trained one. */
static const struct {
    range means, sums;
} activations[] = {
    [LM_LINEAR] = {{-0.3f, 0.3f}, {-6, 6}},
    [LM_LOGITS] = {{-3.5f, -2.5f}, {-9, 4}},
    [LM_RELU6] = {{0.5f, 2}, {0, 6}},
    [LM_SILU] = {{0.5f, 2}, {-5, 8}},
};

/* Feature maps that may be concatenated share one range, as converters arrange. */
static const range silu_range = {-1, 12}, unit_range = {0, 1}, residual_range = {-10, 10};

static bool failed(const lm_net *net) {
    return net->builder.status != LAMINA_OK;
}

static lm_tensor *quantised(lm_net *net, lm_tensor *tensor, range values) {
    if (!net->quantised || failed(net))
        return tensor;
    float scale;
    int32_t zero;
    lm_dynamic_range(values.low, values.high, &scale, &zero);
    tensor->type = LAMINA_INT8;
    lm_build_check(&net->builder, lm_tensor_set_quant(tensor, net->builder.graph->arena, scale, zero + INT8_MIN));
    return tensor;
}

static lm_features features_of(const lm_net *net, lm_tensor *tensor, const lm_moments *moments) {
    if (failed(net))
        return (lm_features){0};
    return (lm_features){tensor, (int)tensor->shape.dim[1], (int)tensor->shape.dim[2], moments};
}

static lm_moments *new_moments(lm_net *net, int channels) {
    return lm_build_alloc(&net->builder, channels, sizeof(lm_moments));
}

lm_tensor *lm_net_moved(lm_net *net, lm_tensor *moved) {
    if (!failed(net)) {
        moved->type = moved->producer->input[0]->type;
        moved->quant = moved->producer->input[0]->quant;
    }
    return moved;
}

lm_tensor *lm_net_scalar(lm_net *net, float value) {
    return lm_build_constant(&net->builder, LAMINA_FLOAT32, (lamina_shape){0}, &value);
}

lm_tensor *lm_net_reshape(lm_net *net, lm_tensor *x, lamina_shape shape) {
    lm_tensor *extents = lm_build_constant(&net->builder, LAMINA_INT64, LM_SHAPE(shape.rank), shape.dim);
    return lm_net_moved(net, LM_BUILD(&net->builder, LM_OP_RESHAPE, {x, extents}));
}

lm_tensor *lm_net_sigmoid(lm_net *net, lm_tensor *x) {
    return quantised(net, LM_BUILD(&net->builder, LM_OP_SIGMOID, {x}), unit_range);
}

lm_tensor *lm_net_real(lm_net *net, lm_tensor *x) {
    return net->quantised ? LM_BUILD(&net->builder, LM_OP_CONVERT, {x}) : x;
}

lm_features lm_net_image(lm_net *net, int side) {
    static const lm_moments photo[] = {{0.48f, 0.07f}, {0.45f, 0.07f}, {0.41f, 0.07f}};
    lm_tensor *image = lm_build_input(&net->builder, "image", LAMINA_FLOAT32, LM_SHAPE(1, LM_COUNT(photo), side, side));
    return features_of(net, quantised(net, lm_net_real(net, image), unit_range), photo);
}

/* ---- Convolutions ---- */

/* Only arithmetic that IEEE 754 defines exactly goes into the weights, so they are the same on every machine. */
static float approximate_exp(float x) {
    float power = 1 + x / 1024;
    for (int i = 0; i < 10; i++)
        power *= power;
    return power;
}

static float activate(lm_activation activation, float x) {
    return activation == LM_RELU6 ? lm_clampf(x, 0, 6) : activation == LM_SILU ? x / (1 + approximate_exp(-x)) : x;
}

/* Of the activation of a normal variable with a variance of 1, taken as a binomial one. */
static lm_moments activated_moments(lm_activation activation, float mean) {
    enum { TRIALS = 16, ROOT_TRIALS = 4 };
    float chance = 1.0f / (1 << TRIALS), sum = 0, squares = 0;
    for (int hits = 0; hits <= TRIALS; hits++) {
        const float value = activate(activation, mean + (float)(2 * hits - TRIALS) / ROOT_TRIALS);
        sum += chance * value;
        squares += chance * value * value;
        chance *= (float)(TRIALS - hits) / (float)(hits + 1);
    }
    return (lm_moments){sum, squares - sum * sum};
}

/* Fills one output channel's weights so that its sum has a variance of 1, and returns the sum's mean. A depthwise
 * filter's centre is strong, or some would cancel a smooth picture and others multiply it. */
static float draw_filter(lm_random *random, const lm_moments *inputs, int input_count, int taps, float *filter) {
    float mean = 0, variance = 0;
    for (int input = 0; input < input_count; input++)
        for (int tap = 0; tap < taps; tap++) {
            const float weight = lm_random_float(random, -1, 1) + (input_count == 1 && tap == taps / 2 ? 4.0f : 0);
            filter[input * taps + tap] = weight;
            mean += weight * inputs[input].mean;
            variance += weight * weight * inputs[input].variance;
        }
    const float gain = 1 / sqrtf(variance);
    for (int i = 0; i < input_count * taps; i++)
        filter[i] *= gain;
    return mean * gain;
}

/* Returns the symmetric scale. */
static float quantise_filter(const float *filter, int count, int8_t *stored) {
    float largest = 0;
    for (int i = 0; i < count; i++)
        largest = fabsf(filter[i]) > largest ? fabsf(filter[i]) : largest;
    const float scale = largest / INT8_MAX;
    for (int i = 0; i < count; i++)
        stored[i] = (int8_t)lm_quantize(filter[i], scale, 0, -INT8_MAX, INT8_MAX);
    return scale;
}

typedef struct convolution {
    int channels, kernel, stride, groups;
    lm_activation activation;
    lm_tensor *weights, *bias;
    lm_moments *moments;
} convolution;

static void draw_weights(lm_net *net, lm_features x, convolution *conv) {
    lm_builder *builder = &net->builder;
    const int inputs = x.channels / conv->groups, taps = conv->kernel * conv->kernel, size = inputs * taps;
    conv->weights = lm_build_constant(builder, net->quantised ? LAMINA_INT8 : LAMINA_FLOAT32,
                                      LM_SHAPE(conv->channels, inputs, conv->kernel, conv->kernel), NULL);
    conv->bias =
        lm_build_constant(builder, net->quantised ? LAMINA_INT32 : LAMINA_FLOAT32, LM_SHAPE(conv->channels), NULL);
    conv->moments = new_moments(net, conv->channels);
    float *unquantised = lm_build_alloc(builder, size, sizeof(float));
    float *scales = lm_build_alloc(builder, 2 * (int64_t)conv->channels, sizeof(float));
    int32_t *zeros = lm_build_alloc(builder, conv->channels, sizeof(int32_t));
    if (failed(net))
        return;
    float *bias_scales = scales + conv->channels;
    const range means = activations[conv->activation].means;
    for (int64_t c = 0; c < conv->channels; c++) {
        float *filter = net->quantised ? unquantised : (float *)conv->weights->data + c * size;
        const float mean = lm_random_float(&net->random, means.low, means.high);
        const float bias =
            mean - draw_filter(&net->random, x.moments + (conv->groups > 1 ? c : 0), inputs, taps, filter);
        conv->moments[c] = activated_moments(conv->activation, mean);
        if (net->quantised) {
            scales[c] = quantise_filter(filter, size, (int8_t *)conv->weights->data + c * size);
            bias_scales[c] = x.tensor->quant.scale[0] * scales[c];
            ((int32_t *)conv->bias->data)[c] = (int32_t)rintf(bias / bias_scales[c]);
        } else {
            ((float *)conv->bias->data)[c] = bias;
        }
    }
    if (net->quantised) {
        conv->weights->quant = (lm_quant){conv->channels, 0, scales, zeros};
        conv->bias->quant = (lm_quant){conv->channels, 0, bias_scales, zeros};
    }
}

static lm_features convolve(lm_net *net, lm_features x, convolution conv) {
    lm_builder *builder = &net->builder;
    if (failed(net))
        return (lm_features){0};
    draw_weights(net, x, &conv);
    const int pad = (conv.kernel - 1) / 2;
    lm_tensor *y =
        LM_BUILD(builder, LM_OP_CONV, {x.tensor, conv.weights, conv.bias},
                 {LM_INTS("kernel_shape", conv.kernel, conv.kernel), LM_INTS("strides", conv.stride, conv.stride),
                  LM_INTS("pads", pad, pad, pad, pad), LM_INTS("group", conv.groups)});
    y = quantised(net, y, activations[conv.activation].sums);
    if (conv.activation == LM_SILU) {
        lm_tensor *gate = lm_net_sigmoid(net, y);
        y = quantised(net, LM_BUILD(builder, LM_OP_MUL, {y, gate}), silu_range);
    } else if (conv.activation == LM_RELU6 && !net->quantised) { /* in int8 the range is the clamp */
        lm_tensor *low = lm_net_scalar(net, 0), *high = lm_net_scalar(net, 6);
        y = LM_BUILD(builder, LM_OP_CLIP, {y, low, high});
    }
    return features_of(net, y, conv.moments);
}

lm_features lm_net_conv(lm_net *net, lm_features x, int channels, int kernel, int stride, lm_activation activation) {
    return convolve(net, x, (convolution){channels, kernel, stride, 1, .activation = activation});
}

lm_features lm_net_depthwise(lm_net *net, lm_features x, int stride) {
    return convolve(net, x, (convolution){x.channels, 3, stride, x.channels, .activation = LM_RELU6});
}

/* ---- Layers without weights ---- */

lm_features lm_net_add(lm_net *net, lm_features a, lm_features b) {
    lm_moments *moments = new_moments(net, a.channels);
    if (failed(net))
        return (lm_features){0};
    for (int c = 0; c < a.channels; c++)
        moments[c] = (lm_moments){a.moments[c].mean + b.moments[c].mean, a.moments[c].variance + b.moments[c].variance};
    const range values = b.tensor->producer->op == LM_OP_CONV ? residual_range : silu_range;
    return features_of(net, quantised(net, LM_BUILD(&net->builder, LM_OP_ADD, {a.tensor, b.tensor}), values), moments);
}

lm_features lm_net_concat(lm_net *net, const lm_features *parts, int count) {
    lm_node_spec spec = {.op = LM_OP_CONCAT, .attrs = {LM_INTS("axis", 1)}};
    int channels = 0;
    for (int i = 0; i < count; i++) {
        spec.inputs[i] = parts[i].tensor;
        channels += parts[i].channels;
    }
    lm_moments *moments = new_moments(net, channels), *next = moments;
    for (int i = 0; moments && i < count; i++)
        for (int c = 0; c < parts[i].channels; c++)
            *next++ = parts[i].moments[c];
    return features_of(net, lm_net_moved(net, lm_build_node(&net->builder, &spec)), moments);
}

/* Neighbouring pixels are alike, so a window's maximum is only a little above their mean. */
lm_features lm_net_max_pool(lm_net *net, lm_features x, int kernel) {
    const int pad = kernel / 2;
    lm_moments *moments = new_moments(net, x.channels);
    for (int c = 0; moments && c < x.channels; c++)
        moments[c] = (lm_moments){x.moments[c].mean + sqrtf(x.moments[c].variance), x.moments[c].variance};
    lm_tensor *y = LM_BUILD(&net->builder, LM_OP_MAX_POOL, {x.tensor},
                            {LM_INTS("kernel_shape", kernel, kernel), LM_INTS("pads", pad, pad, pad, pad)});
    return features_of(net, lm_net_moved(net, y), moments);
}

lm_features lm_net_upsample(lm_net *net, lm_features x) {
    lm_tensor *scales = lm_build_constant(&net->builder, LAMINA_FLOAT32, LM_SHAPE(4), (float[]){1, 1, 2, 2});
    lm_tensor *y = LM_BUILD(&net->builder, LM_OP_RESIZE, {x.tensor, NULL, scales},
                            {LM_STRING("mode", "nearest"), LM_STRING("nearest_mode", "floor"),
                             LM_STRING("coordinate_transformation_mode", "asymmetric")});
    return features_of(net, lm_net_moved(net, y), x.moments);
}

lm_features lm_net_average(lm_net *net, lm_features x) {
    lm_moments *moments = new_moments(net, x.channels);
    for (int c = 0; moments && c < x.channels; c++)
        moments[c] = (lm_moments){x.moments[c].mean, x.moments[c].variance / (float)x.side};
    return features_of(net, lm_net_moved(net, LM_BUILD(&net->builder, LM_OP_GLOBAL_AVERAGE_POOL, {x.tensor})), moments);
}
