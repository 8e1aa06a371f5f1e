/* SSD on MobileNetV1 at depth 1.0, as TensorFlow's detection API defines it for COCO: 300x300 in, ten boxes out. */
#include <math.h>

#include "zoo/layers.h"

enum { SIDE = 300, CLASSES = 90, LEVELS = 6, BOX_VALUES = 4 };

static int anchors_per_cell(int level) {
    return level ? 6 : 3;
}

static float level_scale(int level) {
    return level < LEVELS ? 0.2f + 0.75f * (float)level / (LEVELS - 1) : 1;
}

/* The lowest level's first anchor is small, and each other level's last lies between its scale and the next. */
static void anchor_size(int level, int anchor, float *height, float *width) {
    static const float ratios[] = {1, 2, 0.5f, 3, 1.0f / 3, 1};
    const float scale = !level && !anchor                ? 0.1f
                        : anchor == LM_COUNT(ratios) - 1 ? sqrtf(level_scale(level) * level_scale(level + 1))
                                                         : level_scale(level);
    *height = scale / sqrtf(ratios[anchor]);
    *width = scale * sqrtf(ratios[anchor]);
}

/* A row is the centre's y and x, the height and the width. */
static lm_tensor *make_anchors(lm_net *net, const lm_features *levels) {
    int count = 0;
    for (int level = 0; level < LEVELS; level++)
        count += levels[level].side * levels[level].side * anchors_per_cell(level);
    lm_tensor *anchors = lm_build_constant(&net->builder, LAMINA_FLOAT32, LM_SHAPE(count, BOX_VALUES), NULL);
    float *row = anchors ? anchors->data : NULL;
    for (int level = 0; row && level < LEVELS; level++) {
        const int side = levels[level].side;
        for (int y = 0; y < side; y++)
            for (int x = 0; x < side; x++)
                for (int anchor = 0; anchor < anchors_per_cell(level); anchor++, row += BOX_VALUES) {
                    row[0] = ((float)y + 0.5f) / (float)side;
                    row[1] = ((float)x + 0.5f) / (float)side;
                    anchor_size(level, anchor, &row[2], &row[3]);
                }
    }
    return anchors;
}

/* One row of `values` for each anchor. */
static lm_tensor *predict(lm_net *net, const char *name, const lm_features *levels, int values, lm_activation kind) {
    lm_builder *builder = &net->builder;
    lm_node_spec join = {.op = LM_OP_CONCAT, .attrs = {LM_INTS("axis", 1)}};
    for (int level = 0; level < LEVELS; level++) {
        lm_build_scope(builder, "%s%d", name, level);
        lm_tensor *y = lm_net_conv(net, levels[level], anchors_per_cell(level) * values, 1, 1, kind).tensor;
        y = lm_net_moved(net, LM_BUILD(builder, LM_OP_TRANSPOSE, {y}, {LM_INTS("perm", 0, 2, 3, 1)}));
        join.inputs[level] = lm_net_reshape(net, y, LM_SHAPE(0, -1, values));
    }
    lm_build_scope(builder, "%s", name);
    return lm_net_moved(net, lm_build_node(builder, &join));
}

static void extract_features(lm_net *net, lm_features *levels) {
    static const int trunk[] = {64, 128, 128, 256, 256, 512, 512, 512, 512, 512, 512, 1024, 1024};
    static const int extras[] = {512, 256, 256, 128};
    lm_build_scope(&net->builder, "stem");
    lm_features x = lm_net_conv(net, lm_net_image(net, SIDE), 32, 3, 2, LM_RELU6);
    for (int i = 0; i < LM_COUNT(trunk); i++) {
        lm_build_scope(&net->builder, "block%d", i + 1);
        x = lm_net_conv(net, lm_net_depthwise(net, x, i && trunk[i] > x.channels ? 2 : 1), trunk[i], 1, 1, LM_RELU6);
        levels[trunk[i] == 1024] = x; /* the last of 512 channels, and the last of all */
    }
    for (int i = 0; i < LM_COUNT(extras); i++) {
        lm_build_scope(&net->builder, "extra%d", i + 1);
        x = lm_net_conv(net, x, extras[i] / 2, 1, 1, LM_RELU6);
        levels[2 + i] = x = lm_net_conv(net, x, extras[i], 3, 2, LM_RELU6);
    }
}

void lm_define_ssd_mobilenet_v1(lm_net *net) {
    static const char *const outputs[] = {"boxes", "classes", "scores", "count"};
    lm_builder *builder = &net->builder;
    lm_features levels[LEVELS];
    extract_features(net, levels);
    lm_tensor *boxes = predict(net, "box", levels, BOX_VALUES, LM_LINEAR);
    lm_tensor *scores = lm_net_sigmoid(net, predict(net, "class", levels, CLASSES + 1, LM_LOGITS));
    lm_build_scope(builder, "decode");
    const lm_tensor *first = LM_BUILD(builder, LM_OP_DETECTION_POST_PROCESS, {boxes, scores, make_anchors(net, levels)},
                                      {LM_INTS("num_classes", CLASSES), LM_INTS("max_detections", 10),
                                       LM_INTS("max_classes_per_detection", 1), LM_FLOAT("nms_score_threshold", 1e-8f),
                                       LM_FLOAT("nms_iou_threshold", 0.6f), LM_FLOAT("y_scale", 10),
                                       LM_FLOAT("x_scale", 10), LM_FLOAT("h_scale", 5), LM_FLOAT("w_scale", 5)},
                                      LM_COUNT(outputs));
    for (int i = 0; i < LM_COUNT(outputs); i++)
        lm_build_output(builder, outputs[i], lm_build_sibling(first, i));
}
