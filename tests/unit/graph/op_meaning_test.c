/* What operators mean, on small cases worked out from their definitions; most are faults that engines have shipped. */
#include "unit/nodes.h"

static lm_node *nearest(lm_tensor *row, lm_tensor *scales, lm_tensor *sizes, const char *transform) {
    lm_node *node = NODE(LM_OP_RESIZE, row, NULL, scales, sizes);
    SET_STRING(node, "coordinate_transformation_mode", transform);
    return node;
}

TEST(nearest_resize_follows_its_rounding_mode) {
    lm_node *node = nearest(REALS(0, 1, 2, 3), REALS(3), NULL, "asymmetric");
    assert_gives(node, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 3);
    SET_STRING(node, "nearest_mode", "floor");
    assert_gives(node, 0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3);
}

/* Against integer arithmetic: each coordinate is (slope * i + offset) / divisor. */
TEST(nearest_resize_follows_every_pair_of_modes) {
    enum { IN = 26, OUT = 64 };
    const struct {
        const char *name;
        int slope, offset, divisor;
    } transforms[] = {
        {"asymmetric", IN, 0, OUT},
        {"half_pixel", 2 * IN, IN - OUT, 2 * OUT},
        {"half_pixel_symmetric", 2 * IN, IN - OUT, 2 * OUT},
        {"pytorch_half_pixel", 2 * IN, IN - OUT, 2 * OUT},
        {"tf_half_pixel_for_nn", 2 * IN, IN, 2 * OUT},
        {"align_corners", IN - 1, 0, OUT - 1},
        {"tf_crop_and_resize", IN - 1, 0, OUT - 1},
    };
    const char *const roundings[] = {"floor", "round_prefer_floor", "round_prefer_ceil", "ceil"};
    double row[IN], expected[OUT];
    for (int i = 0; i < IN; i++)
        row[i] = i;
    for (int t = 0; t < LM_COUNT(transforms); t++) {
        for (int r = 0; r < LM_COUNT(roundings); r++) {
            const int divisor = transforms[t].divisor, lift[] = {0, divisor - 1, divisor, 2 * divisor - 1};
            for (int i = 0; i < OUT; i++) {
                const int doubled = 2 * (transforms[t].slope * i + transforms[t].offset);
                expected[i] = (double)lm_clamp((doubled + lift[r]) / (2 * divisor), 0, IN - 1);
            }
            if (t == 0 && r == 0)
                expected[32] = 12; /* as in ONNX Runtime: in float32, 32 / (64 / 26) falls just short of 13 */
            lm_node *node = nearest(vector(LAMINA_INT32, row, IN), NULL, INTS(OUT), transforms[t].name);
            SET_STRING(node, "nearest_mode", roundings[r]);
            assert_values(result_of(node), expected, OUT);
        }
    }
}

TEST(linear_resize_interpolates_and_extrapolates) {
    lm_node *node = NODE(LM_OP_RESIZE, REALS(0, 4), REALS(0.5, 2), NULL, INTS(4));
    SET_STRING(node, "mode", "linear");
    assert_gives(node, 0, 1, 3, 4);
    SET_STRING(node, "coordinate_transformation_mode", "tf_crop_and_resize");
    SET_FLOAT(node, "extrapolation_value", 9);
    assert_gives(node, 2, 4, 9, 9);
    lm_resize_axis taps;
    assert_int_equal(lm_resize_axis_of(node, 0, &test_arena, &taps), LAMINA_ERROR_UNSUPPORTED);
}

TEST(same_padding_counts_dilation) {
    lm_node *node = NODE(LM_OP_CONV, FLOATS(LM_SHAPE(1, 1, 8, 8), 1), FLOATS(LM_SHAPE(1, 1, 3, 3), 1));
    SET_STRING(node, "auto_pad", "SAME_UPPER");
    SET_INTS(node, "dilations", 2, 2);
    assert_shape(result_of(node), "1x1x8x8");
    lm_window window;
    assert_ok(lm_window_of(node, &window));
    assert_int_equal(window.pad_begin[0], 2);
    assert_int_equal(window.pad_end[1], 2);
    assert_int_equal(lm_node_cost(node).macs, 8 * 8 * 9);
}

static int64_t operations_of(lm_node *node) {
    result_of(node);
    return lm_node_cost(node).ops;
}

TEST(a_cost_counts_every_element_of_a_window) {
    lm_node *response = NODE(LM_OP_LRN, FLOATS(LM_SHAPE(1, 6, 1, 2), 1));
    SET_INTS(response, "size", 1 << 30);
    assert_int_equal(operations_of(response), 12 * 6);
    lm_node *tiles = NODE(LM_OP_ARGMAX_POOL, FLOATS(LM_SHAPE(1, 4, 6, 1), 1));
    SET_INTS(tiles, "kernel_shape", 2, 3);
    assert_int_equal(operations_of(tiles), 4 * 6);
    lm_node *regions = NODE(LM_OP_MAX_ROI_POOL, FLOATS(LM_SHAPE(1, 2, 8, 8), 1), FLOATS(LM_SHAPE(3, 5), 0));
    SET_INTS(regions, "pooled_shape", 1, 1);
    assert_true(operations_of(regions) >= 3 * 2 * 8 * 8);
}

TEST(same_padding_with_a_stride_leans_the_right_way) {
    lm_node *node = NODE(LM_OP_CONV, FLOATS(LM_SHAPE(1, 1, 4), 1, 2, 3, 4), FLOATS(LM_SHAPE(1, 1, 3), 1));
    SET_INTS(node, "strides", 2);
    SET_STRING(node, "auto_pad", "SAME_UPPER");
    assert_gives(node, 6, 7);
    SET_STRING(node, "auto_pad", "SAME_LOWER");
    assert_gives(node, 3, 9);
}

TEST(ceil_mode_drops_a_window_that_starts_in_the_padding) {
    lm_node *node = NODE(LM_OP_MAX_POOL, FLOATS(LM_SHAPE(1, 1, 5), 1, 2, 3, 4, 5));
    SET_INTS(node, "kernel_shape", 3);
    SET_INTS(node, "strides", 3);
    SET_INTS(node, "pads", 1, 1);
    SET_INTS(node, "ceil_mode", 1);
    assert_gives(node, 2, 5);
    node->op = LM_OP_AVERAGE_POOL;
    assert_gives(node, 1.5, 4);
    SET_INTS(node, "count_include_pad", 1);
    assert_gives(node, 1, 4);
}

TEST(transposed_convolution_crops_for_same_padding) {
    lm_node *node = NODE(LM_OP_CONV_TRANSPOSE, FLOATS(LM_SHAPE(1, 1, 3, 3), 1, 2, 3, 0, 0, 0, 0, 0, 0),
                         FLOATS(LM_SHAPE(1, 1, 3, 3), 1, 10, 100, 0, 0, 0, 0, 0, 0));
    SET_INTS(node, "strides", 2, 2);
    SET_STRING(node, "auto_pad", "SAME_UPPER");
    assert_shape(result_of(node), "1x1x6x6");
    assert_values(node->output[0], (double[36]){1, 10, 102, 20, 203, 30}, 36);
}

TEST(channels_last_weights_have_their_own_layouts) {
    lm_tensor *x = FLOATS(LM_SHAPE(1, 1, 2, 2), 1, 2, 3, 4);
    lm_node *node = NODE(LM_OP_CONV, x, FLOATS(LM_SHAPE(1, 1, 2, 2), 1, 10, 100, 1000));
    SET_INTS(node, "channel_axis", -1);
    SET_STRING(node, "weight_layout", "OHWI");
    assert_gives(node, 4321);
    SET_STRING(node, "weight_layout", "IHWO");
    SET_INTS(node, "group", 0);
    assert_gives(node, 301, 4020);
}

TEST(hard_swish_and_hard_sigmoid_have_different_slopes) {
    assert_gives(NODE(LM_OP_HARD_SWISH, REALS(1)), 2.0 / 3);
    assert_gives(NODE(LM_OP_HARD_SIGMOID, REALS(1)), 0.7);
}

TEST(slice_bounds_are_clamped_in_64_bits) {
    lm_tensor *row = REALS(0, 1, 2, 3, 4, 5);
    assert_gives(NODE(LM_OP_SLICE, row, INTS(1), INTS(0x1p63), NULL, INTS(2)), 1, 3, 5);
    assert_gives(NODE(LM_OP_SLICE, row, INTS(0x1p63), INTS(-0x1p63), NULL, INTS(-2)), 5, 3, 1);
    assert_gives(NODE(LM_OP_SLICE, row, INTS(-1), INTS(-0x1p63), NULL, INTS(-0x1p63)), 5);
}

TEST(no_detections_flow_through) {
    lm_tensor *selected = constant(LAMINA_INT64, LM_SHAPE(0, 3), VALUES(0));
    lm_node *column = NODE(LM_OP_GATHER, selected, constant(LAMINA_INT64, (lamina_shape){0}, VALUES(2)));
    SET_INTS(column, "axis", 1);
    lm_tensor *boxes = result_of(NODE(LM_OP_GATHER, FLOATS(LM_SHAPE(5, 4), 1), result_of(column)));
    boxes = result_of(NODE(LM_OP_MUL, boxes, REALS(1, 2, 1, 2)));
    assert_shape(result_of(NODE(LM_OP_RESHAPE, boxes, INTS(1, -1, 4))), "1x0x4");
    assert_gives(NODE(LM_OP_REDUCE_SUM, boxes, INTS(0)), 0, 0, 0, 0);
}

TEST(pad_modes_fold_indices) {
    lm_node *node = NODE(LM_OP_PAD, REALS(1, 2, 3), INTS(2, 1));
    assert_gives(node, 0, 0, 1, 2, 3, 0);
    SET_STRING(node, "mode", "reflect");
    assert_gives(node, 3, 2, 1, 2, 3, 2);
    SET_STRING(node, "mode", "symmetric");
    assert_gives(node, 2, 1, 1, 2, 3, 3);
    SET_STRING(node, "mode", "wrap");
    assert_gives(node, 2, 3, 1, 2, 3, 1);
    assert_gives(NODE(LM_OP_PAD, REALS(1, 2, 3), INTS(-1, 1), REALS(7)), 2, 3, 7);
}

TEST(integer_division_is_defined_everywhere) {
    lm_tensor *x = INTS(-7, 7, 7, -0x1p63), *y = INTS(2, -2, 0, -1);
    assert_gives(NODE(LM_OP_DIV, x, y), -3, -3, 0, -0x1p63);
    assert_gives(NODE(LM_OP_FLOOR_DIV, x, y), -4, -4, 0, -0x1p63);
    assert_gives(NODE(LM_OP_MOD, x, y), 1, -1, 0, 0);
}

static lm_tensor *bytes(lamina_shape shape, float scale, int32_t zero, const double *values, int count) {
    return quantised(constant(LAMINA_INT8, shape, values, count), scale, zero);
}

TEST(integer_sums_do_not_saturate) {
    lm_tensor *x = quantised(constant(LAMINA_UINT8, LM_SHAPE(1, 64, 1, 1), VALUES(255)), 1, 0);
    assert_true(lm_tensor_number(result_of(NODE(LM_OP_CONV, x, bytes(x->shape, 1, 0, VALUES(127)))), 0) == 2072640);
    x = quantised(constant(LAMINA_UINT8, LM_SHAPE(1, 1001), VALUES(255)), 1, 0);
    lm_node *wide = NODE(LM_OP_FULLY_CONNECTED, x, bytes(x->shape, 1, 0, VALUES(127)));
    quantise_output(wide, LAMINA_INT32, 1, 0);
    assert_gives(wide, 1001 * 255 * 127);
}

TEST(sums_are_rounded_once_with_ties_to_even) {
    lm_tensor *x = bytes(LM_SHAPE(5, 1), 1, 0, VALUES(5, 1, 3, -1, -3));
    lm_node *node = NODE(LM_OP_MATMUL, x, bytes(LM_SHAPE(1, 1), 0.29f, 0, VALUES(1)));
    quantise_output(node, LAMINA_INT8, 1, 0);
    assert_gives(node, 1, 0, 1, 0, -1);
    quantised(node->input[1], 0.5f, 0);
    assert_gives(node, 2, 0, 2, 0, -2);
}

TEST(each_channel_has_its_scale_bias_and_clamp) {
    lm_tensor *weights = constant(LAMINA_INT8, LM_SHAPE(2, 2), VALUES(3, 4, -5, 1));
    weights->quant = (lm_quant){2, 0, (float[]){1, 2}, (int32_t[]){1, 0}};
    lm_node *node = NODE(LM_OP_FULLY_CONNECTED, bytes(LM_SHAPE(1, 2), 0.5f, 1, VALUES(3, 5)), weights,
                         vector(LAMINA_INT32, VALUES(2, 1)));
    assert_gives(node, 9, -5);
    node->input[2] = REALS(0.25, 0.25);
    assert_gives(node, 8.25, -5.75);
    quantise_output(node, LAMINA_UINT8, 0.5f, 100);
    SET_FLOAT(node, "clamp_min", -1);
    assert_gives(node, 116, 98);
}

TEST(hybrid_quantises_each_row) {
    lm_node *node = NODE(LM_OP_FULLY_CONNECTED, FLOATS(LM_SHAPE(2, 2), 255, 1.25, 510, 1.25),
                         bytes(LM_SHAPE(1, 2), 0.5f, 0, VALUES(0, 2)), REALS(0.125));
    assert_gives(node, 1.375, 1.375);
    SET_INTS(node, "hybrid", 1);
    assert_gives(node, 1.125, 2.125);
}

TEST(padding_is_a_real_zero) {
    lm_tensor *zeros = bytes(LM_SHAPE(1, 1, 2, 2), 0.1f, -128, VALUES(-128));
    lm_node *conv = NODE(LM_OP_CONV, zeros, bytes(LM_SHAPE(1, 1, 3, 3), 1, 0, VALUES(1)));
    SET_INTS(conv, "pads", 1, 1, 1, 1);
    quantise_output(conv, LAMINA_INT8, 0.1f, -128);
    assert_gives(conv, -128, -128, -128, -128);
    lm_node *pad = NODE(LM_OP_PAD, bytes(LM_SHAPE(1), 0.1f, -128, VALUES(5)), INTS(1, 1));
    quantise_output(pad, LAMINA_INT8, 0.1f, -128);
    assert_gives(pad, -128, 5, -128);
}

/* The means are 2.5 and 3.5, and the zero point is added before the tie is broken. */
TEST(quantised_means_round_once) {
    lm_node *node = NODE(LM_OP_GLOBAL_AVERAGE_POOL, bytes(LM_SHAPE(1, 2, 2), 1, 10, VALUES(12, 13, 13, 14)));
    quantise_output(node, LAMINA_INT8, 1, -5);
    assert_gives(node, -2, -2);
    node->op = LM_OP_AVERAGE_POOL;
    SET_INTS(node, "kernel_shape", 2);
    assert_gives(node, -2, -2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        NODE_TEST(nearest_resize_follows_its_rounding_mode),
        NODE_TEST(nearest_resize_follows_every_pair_of_modes),
        NODE_TEST(linear_resize_interpolates_and_extrapolates),
        NODE_TEST(same_padding_counts_dilation),
        NODE_TEST(a_cost_counts_every_element_of_a_window),
        NODE_TEST(same_padding_with_a_stride_leans_the_right_way),
        NODE_TEST(ceil_mode_drops_a_window_that_starts_in_the_padding),
        NODE_TEST(transposed_convolution_crops_for_same_padding),
        NODE_TEST(channels_last_weights_have_their_own_layouts),
        NODE_TEST(hard_swish_and_hard_sigmoid_have_different_slopes),
        NODE_TEST(slice_bounds_are_clamped_in_64_bits),
        NODE_TEST(no_detections_flow_through),
        NODE_TEST(pad_modes_fold_indices),
        NODE_TEST(integer_division_is_defined_everywhere),
        NODE_TEST(integer_sums_do_not_saturate),
        NODE_TEST(sums_are_rounded_once_with_ties_to_even),
        NODE_TEST(each_channel_has_its_scale_bias_and_clamp),
        NODE_TEST(hybrid_quantises_each_row),
        NODE_TEST(padding_is_a_real_zero),
        NODE_TEST(quantised_means_round_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
