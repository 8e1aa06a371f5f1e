/* Layers with random weights, channels first. Each feature map carries an estimate of its channels' means and
 * variances, from which the next layer's weights are scaled, as batch normalisation would, and its int8 range is
 * chosen. */
#pragma once

#include "base/random.h"
#include "graph/builder.h"

typedef struct lm_net {
    lm_builder builder;
    lm_random random;
    bool quantised;
} lm_net;

typedef struct lm_moments {
    float mean, variance;
} lm_moments;

/* All zero once the builder has failed. */
typedef struct lm_features {
    lm_tensor *tensor;
    int channels, side;
    const lm_moments *moments;
} lm_features;

/* The logits are a head's: they stand around a low value, as most boxes hold nothing. */
typedef enum lm_activation { LM_LINEAR, LM_LOGITS, LM_RELU6, LM_SILU } lm_activation;

/* A float input of RGB in 0..1, whatever the network's precision. */
lm_features lm_net_image(lm_net *net, int side);
lm_features lm_net_conv(lm_net *net, lm_features x, int channels, int kernel, int stride, lm_activation activation);
/* 3x3, with ReLU6. */
lm_features lm_net_depthwise(lm_net *net, lm_features x, int stride);
lm_features lm_net_add(lm_net *net, lm_features a, lm_features b);
/* Up to four. */
lm_features lm_net_concat(lm_net *net, const lm_features *parts, int count);
lm_features lm_net_max_pool(lm_net *net, lm_features x, int kernel);
lm_features lm_net_upsample(lm_net *net, lm_features x);
lm_features lm_net_average(lm_net *net, lm_features x);

/* Returns `moved`, the output of an operator that only moves elements, in the encoding of its first input. */
lm_tensor *lm_net_moved(lm_net *net, lm_tensor *moved);
lm_tensor *lm_net_reshape(lm_net *net, lm_tensor *x, lamina_shape shape);
lm_tensor *lm_net_sigmoid(lm_net *net, lm_tensor *x);
/* `x` as float32. */
lm_tensor *lm_net_real(lm_net *net, lm_tensor *x);
lm_tensor *lm_net_scalar(lm_net *net, float value);

void lm_define_mobilenet_v2(lm_net *net);
void lm_define_ssd_mobilenet_v1(lm_net *net);
void lm_define_yolov5n(lm_net *net);
