/* YOLOv5n for COCO, with its decode head: 640x640 in, and 25200 rows of a box in pixels, its objectness and 80 scores.
 */
#include "zoo/layers.h"

enum { SIDE = 640, ANCHORS = 3, ROW = 85, LEVELS = 3 };

static lm_features conv(lm_net *net, lm_features x, int channels, int kernel, int stride) {
    return lm_net_conv(net, x, channels, kernel, stride, LM_SILU);
}

static lm_features join(lm_net *net, lm_features a, lm_features b) {
    return lm_net_concat(net, (lm_features[]){a, b}, 2);
}

/* Half of the channels pass through bottlenecks, and the other half go round them. */
static lm_features cross_stage(lm_net *net, lm_features x, int channels, int bottlenecks, bool shortcuts) {
    lm_features through = conv(net, x, channels / 2, 1, 1);
    for (int i = 0; i < bottlenecks; i++) {
        const lm_features y = conv(net, conv(net, through, channels / 2, 1, 1), channels / 2, 3, 1);
        through = shortcuts ? lm_net_add(net, through, y) : y;
    }
    return conv(net, join(net, through, conv(net, x, channels / 2, 1, 1)), channels, 1, 1);
}

static lm_features pyramid_pool(lm_net *net, lm_features x) {
    lm_features pooled[4] = {conv(net, x, x.channels / 2, 1, 1)};
    for (int i = 1; i < LM_COUNT(pooled); i++)
        pooled[i] = lm_net_max_pool(net, pooled[i - 1], 5);
    return conv(net, lm_net_concat(net, pooled, LM_COUNT(pooled)), x.channels, 1, 1);
}

static void backbone(lm_net *net, lm_features levels[LEVELS]) {
    static const int bottlenecks[] = {1, 2, 3, 1};
    lm_build_scope(&net->builder, "stem");
    lm_features x = conv(net, lm_net_image(net, SIDE), 16, 6, 2);
    for (int stage = 0; stage < LM_COUNT(bottlenecks); stage++) {
        const int channels = 32 << stage;
        lm_build_scope(&net->builder, "stage%d", stage + 1);
        levels[lm_max(stage - 1, 0)] = x =
            cross_stage(net, conv(net, x, channels, 3, 2), channels, bottlenecks[stage], true);
    }
    lm_build_scope(&net->builder, "pyramid");
    levels[LEVELS - 1] = pyramid_pool(net, x);
}

/* Mixes each level into the next finer one, and then back. */
static void neck(lm_net *net, lm_features levels[LEVELS]) {
    for (int level = LEVELS - 2; level >= 0; level--) {
        const int channels = levels[level].channels;
        lm_build_scope(&net->builder, "up%d", level);
        levels[level + 1] = conv(net, levels[level + 1], channels, 1, 1);
        levels[level] =
            cross_stage(net, join(net, lm_net_upsample(net, levels[level + 1]), levels[level]), channels, 1, false);
    }
    for (int level = 1; level < LEVELS; level++) {
        const int channels = levels[level].channels;
        lm_build_scope(&net->builder, "down%d", level);
        const lm_features halved = conv(net, levels[level - 1], channels, 3, 2);
        levels[level] = cross_stage(net, join(net, halved, levels[level]), 2 * channels, 1, false);
    }
}

static lm_tensor *make_grid(lm_net *net, int side) {
    lm_tensor *grid = lm_build_constant(&net->builder, LAMINA_FLOAT32, LM_SHAPE(1, 1, side, side, 2), NULL);
    float *corner = grid ? grid->data : NULL;
    for (int y = 0; corner && y < side; y++)
        for (int x = 0; x < side; x++) {
            *corner++ = (float)x - 0.5f;
            *corner++ = (float)y - 0.5f;
        }
    return grid;
}

/* In int8 the arithmetic after the sigmoid stays in float: one scale cannot serve both pixels and scores. */
static lm_tensor *decode(lm_net *net, lm_features x, int level) {
    static const float anchor_sizes[LEVELS][2 * ANCHORS] = {
        {10, 13, 16, 30, 33, 23}, {30, 61, 62, 45, 59, 119}, {116, 90, 156, 198, 373, 326}};
    lm_builder *builder = &net->builder;
    lm_build_scope(builder, "detect%d", level);
    lm_tensor *y = lm_net_conv(net, x, ANCHORS * ROW, 1, 1, LM_LOGITS).tensor;
    y = lm_net_reshape(net, y, LM_SHAPE(0, ANCHORS, ROW, x.side, x.side));
    y = lm_net_moved(net, LM_BUILD(builder, LM_OP_TRANSPOSE, {y}, {LM_INTS("perm", 0, 1, 3, 4, 2)}));
    y = lm_net_real(net, lm_net_sigmoid(net, y));

    lm_tensor *parts = lm_build_constant(builder, LAMINA_INT64, LM_SHAPE(3), (int64_t[]){2, 2, ROW - 4});
    lm_tensor *two = lm_net_scalar(net, 2), *stride = lm_net_scalar(net, (float)(8 << level));
    lm_tensor *grid = make_grid(net, x.side);
    lm_tensor *anchors = lm_build_constant(builder, LAMINA_FLOAT32, LM_SHAPE(1, ANCHORS, 1, 1, 2), anchor_sizes[level]);
    lm_tensor *centre = LM_BUILD(builder, LM_OP_SPLIT, {y, parts}, {LM_INTS("axis", 4)}, 3);
    lm_tensor *size = lm_build_sibling(centre, 1), *scores = lm_build_sibling(centre, 2);
    centre = LM_BUILD(builder, LM_OP_MUL, {centre, two});
    centre = LM_BUILD(builder, LM_OP_ADD, {centre, grid});
    centre = LM_BUILD(builder, LM_OP_MUL, {centre, stride});
    size = LM_BUILD(builder, LM_OP_MUL, {size, two});
    size = LM_BUILD(builder, LM_OP_POW, {size, two});
    size = LM_BUILD(builder, LM_OP_MUL, {size, anchors});
    y = LM_BUILD(builder, LM_OP_CONCAT, {centre, size, scores}, {LM_INTS("axis", 4)});
    return lm_net_reshape(net, y, LM_SHAPE(0, -1, ROW));
}

void lm_define_yolov5n(lm_net *net) {
    lm_features levels[LEVELS];
    backbone(net, levels);
    neck(net, levels);
    lm_node_spec rows = {.op = LM_OP_CONCAT, .attrs = {LM_INTS("axis", 1)}};
    for (int level = 0; level < LEVELS; level++)
        rows.inputs[level] = decode(net, levels[level], level);
    lm_build_scope(&net->builder, "detect");
    lm_build_output(&net->builder, "detections", lm_build_node(&net->builder, &rows));
}
