/* MobileNetV2 at width 1.0: 224x224 in, 1000 probabilities out. */
#include "zoo/layers.h"

enum { SIDE = 224, CLASSES = 1000 };

static lm_features inverted_residual(lm_net *net, lm_features x, int expansion, int channels, int stride) {
    lm_features y = expansion > 1 ? lm_net_conv(net, x, expansion * x.channels, 1, 1, LM_RELU6) : x;
    y = lm_net_conv(net, lm_net_depthwise(net, y, stride), channels, 1, 1, LM_LINEAR);
    return stride == 1 && channels == x.channels ? lm_net_add(net, x, y) : y;
}

void lm_define_mobilenet_v2(lm_net *net) {
    static const struct {
        int expansion, channels, blocks, stride;
    } stages[] = {{1, 16, 1, 1}, {6, 24, 2, 2},  {6, 32, 3, 2}, {6, 64, 4, 2},
                  {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}};
    lm_builder *builder = &net->builder;
    lm_build_scope(builder, "stem");
    lm_features x = lm_net_conv(net, lm_net_image(net, SIDE), 32, 3, 2, LM_RELU6);
    for (int stage = 0, block = 0; stage < LM_COUNT(stages); stage++)
        for (int i = 0; i < stages[stage].blocks; i++) {
            lm_build_scope(builder, "block%d", block++);
            x = inverted_residual(net, x, stages[stage].expansion, stages[stage].channels,
                                  i ? 1 : stages[stage].stride);
        }
    lm_build_scope(builder, "head");
    x = lm_net_average(net, lm_net_conv(net, x, 1280, 1, 1, LM_RELU6));
    lm_tensor *logits =
        lm_net_reshape(net, lm_net_conv(net, x, CLASSES, 1, 1, LM_LINEAR).tensor, LM_SHAPE(-1, CLASSES));
    lm_build_output(builder, "probabilities", LM_BUILD(builder, LM_OP_SOFTMAX, {lm_net_real(net, logits)}));
}
