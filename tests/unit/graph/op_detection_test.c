/* Suppression, SSD's post-processing, and channels-last forms that ONNX files cannot express. */
#include "base/random.h"
#include "unit/nodes.h"

/* Unit anchors whose centres lie along a row: the first two nearly coincide. Boxes are the anchors themselves. */
static lm_node *post_process(lm_tensor *scores, int64_t max_detections) {
    lm_tensor *anchors = FLOATS(LM_SHAPE(3, 4), 0, 0, 1, 1, 0, 0.125, 1, 1, 0, 5, 1, 1);
    lm_node *node =
        add_node(LM_OP_DETECTION_POST_PROCESS, 4, LIST_OF(lm_tensor *, FLOATS(LM_SHAPE(1, 3, 4), 0), scores, anchors));
    SET_INTS(node, "num_classes", scores->shape.dim[2] - 1);
    SET_INTS(node, "max_detections", max_detections);
    SET_FLOAT(node, "nms_iou_threshold", 0.5f);
    SET_FLOAT(node, "nms_score_threshold", 0.25f);
    return node;
}

static lm_tensor *two_classes(void) {
    return FLOATS(LM_SHAPE(1, 3, 3), 1, 0.9, 0.1, 1, 0.3, 0.8, 1, 0.25, 0.2);
}

TEST(boxes_suppress_each_other_across_classes) {
    lm_node *node = post_process(two_classes(), 3);
    assert_gives(node, -0.5, -0.5, 0.5, 0.5, -0.5, 4.5, 0.5, 5.5, 0, 0, 0, 0);
    assert_values(node->output[2], VALUES(0.9, 0.25, 0));
    assert_values(node->output[3], VALUES(2));
}

TEST(two_classes_a_box_are_packed) {
    lm_node *node = post_process(two_classes(), 3);
    SET_INTS(node, "max_classes_per_detection", 2);
    result_of(node);
    assert_values(node->output[1], VALUES(0, 1, 0, 1, 0, 0));
    assert_values(node->output[2], VALUES(0.9, 0.1, 0.25, 0.2, 0, 0));
}

TEST(regular_suppression_goes_class_by_class) {
    lm_node *node = post_process(two_classes(), 4);
    SET_INTS(node, "use_regular_nms", 1);
    result_of(node);
    assert_values(node->output[1], VALUES(0, 1, 0, 0));
    assert_values(node->output[2], VALUES(0.9, 0.8, 0.25, 0));
    SET_INTS(node, "detections_per_class", 1);
    result_of(node);
    assert_values(node->output[2], VALUES(0.9, 0.8, 0, 0));
}

TEST(the_best_class_is_found_at_any_place_in_any_type) {
    static const lamina_type types[] = {LAMINA_FLOAT32, LAMINA_UINT8, LAMINA_INT8, LAMINA_INT16};
    lm_random random = {1};
    for (int round = 0; round < 400; round++) {
        const lamina_type type = types[round % LM_COUNT(types)];
        const int classes = lm_random_int(&random, 1, 40), best = lm_random_int(&random, 0, classes - 1);
        lm_tensor *scores = constant(type, LM_SHAPE(1, 3, classes + 1), VALUES(0));
        if (type != LAMINA_FLOAT32)
            quantised(scores, 0x1p-8f, type == LAMINA_INT8 ? -128 : 0);
        for (int i = 0; i < 3 * (classes + 1); i++)
            lm_store_real(scores, i, i % (classes + 1) ? lm_random_float(&random, 0, 0.7f) : 0.99);
        lm_store_real(scores, 1 + best, 0.75);
        lm_node *node = post_process(scores, 1);
        result_of(node);
        assert_values(node->output[1], VALUES(best));
        assert_values(node->output[2], VALUES(0.75));
    }
}

TEST(blocks_move_with_channels_last) {
    lm_node *widen = NODE(LM_OP_DEPTH_TO_SPACE, FLOATS(LM_SHAPE(1, 1, 2, 4), 0, 1, 2, 3, 4, 5, 6, 7));
    SET_INTS(widen, "blocksize", 2);
    SET_INTS(widen, "channel_axis", -1);
    assert_gives(widen, 0, 1, 4, 5, 2, 3, 6, 7);
    assert_shape(widen->output[0], "1x2x4x1");
    lm_node *deepen = NODE(LM_OP_SPACE_TO_DEPTH, widen->output[0]);
    SET_INTS(deepen, "blocksize", 2);
    SET_INTS(deepen, "channel_axis", -1);
    assert_gives(deepen, 0, 1, 2, 3, 4, 5, 6, 7);
}

TEST(instances_normalise_with_channels_last) {
    lm_node *node =
        NODE(LM_OP_INSTANCE_NORMALIZATION, FLOATS(LM_SHAPE(1, 2, 2), 1, 30, 3, 10), REALS(2, 3), REALS(0, 10));
    SET_INTS(node, "channel_axis", -1);
    SET_FLOAT(node, "epsilon", 0);
    assert_gives(node, -2, 13, 2, 7);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        NODE_TEST(boxes_suppress_each_other_across_classes),
        NODE_TEST(two_classes_a_box_are_packed),
        NODE_TEST(regular_suppression_goes_class_by_class),
        NODE_TEST(the_best_class_is_found_at_any_place_in_any_type),
        NODE_TEST(blocks_move_with_channels_last),
        NODE_TEST(instances_normalise_with_channels_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
