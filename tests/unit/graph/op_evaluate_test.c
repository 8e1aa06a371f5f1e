/* What is the same for every operator: types, encodings, errors, whole graphs, and safety on arbitrary nodes. */
#include "base/random.h"
#include "graph/functions.h"
#include "unit/nodes.h"

TEST(output_types_follow_the_real_inputs) {
    lm_tensor *half = vector(LAMINA_FLOAT16, VALUES(1.5)), *stored = quantised(vector(LAMINA_INT8, VALUES(7)), 0.5f, 1);
    assert_int_equal(result_of(NODE(LM_OP_ADD, half, half))->type, LAMINA_FLOAT16);
    assert_int_equal(result_of(NODE(LM_OP_ADD, half, REALS(1)))->type, LAMINA_FLOAT32);
    assert_int_equal(result_of(NODE(LM_OP_RESIZE, half, NULL, REALS(2)))->type, LAMINA_FLOAT16);
    assert_int_equal(result_of(NODE(LM_OP_LESS, half, half))->type, LAMINA_BOOL);
    assert_int_equal(result_of(NODE(LM_OP_NEG, INTS(1)))->type, LAMINA_INT64);
    assert_gives(NODE(LM_OP_IDENTITY, stored), 3);
    assert_gives(NODE(LM_OP_CAST_LIKE, stored, half), 7);
}

TEST(joining_converts_between_encodings) {
    lm_node *node = NODE(LM_OP_CONCAT, quantised(vector(LAMINA_INT8, VALUES(7)), 0.5f, 1),
                         quantised(vector(LAMINA_UINT8, VALUES(130)), 2, 128), REALS(1000));
    quantise_output(node, LAMINA_INT8, 0.5f, 1);
    assert_gives(node, 7, 9, 127);
}

TEST(clamps_bound_the_result_and_keep_nan) {
    lm_node *node = NODE(LM_OP_ADD, REALS(-5, 1, 9, NAN), REALS(1));
    SET_FLOAT(node, "clamp_min", 0);
    SET_FLOAT(node, "clamp_max", 6);
    assert_gives(node, 0, 2, 6, NAN);
}

TEST(unknown_shapes_still_give_types) {
    lm_node *node = NODE(LM_OP_RESHAPE, vector(LAMINA_FLOAT16, VALUES(1, 2)), variable(LAMINA_INT64, LM_SHAPE(2)));
    node->output[0]->shape = LM_SHAPE(9);
    assert_ok(lm_node_infer(node));
    assert_shape(node->output[0], "?");
    assert_int_equal(node->output[0]->type, LAMINA_FLOAT16);
}

TEST(errors_name_the_node_and_both_shapes) {
    lm_tensor *a = FLOATS(LM_SHAPE(2, 3), 0), *b = FLOATS(LM_SHAPE(4, 2), 0);
    assert_fails_with(lm_node_infer(NODE(LM_OP_ADD, a, b)), "node 'node' (Add): shapes 2x3 and 4x2");
    assert_fails_with(lm_node_infer(NODE(LM_OP_CONCAT, a, b)), "2x3 and 4x2");
    assert_fails_with(lm_node_infer(NODE(LM_OP_MATMUL, a, b)), "2x3 and 4x2");
    assert_fails_with(lm_node_infer(NODE(LM_OP_ADD, a)), "input 1 is missing");
    assert_int_equal(lm_node_infer(NODE(LM_OP_EXPAND, a, INTS(0x1p40, 0x1p40, 1, 1))), LAMINA_ERROR_LIMIT);
}

/* Flattens x by way of its own shape, beside an unsupported node that nothing needs. Gives the last node. */
static lm_node *build_flatten(lm_tensor *x) {
    lm_node *rows = NODE(LM_OP_GATHER, NODE(LM_OP_SHAPE, x)->output[0], INTS(0));
    lm_node *target = NODE(LM_OP_CONCAT, rows->output[0], INTS(-1));
    NODE(LM_OP_UNSUPPORTED, x)->unsupported = "it is unused";
    lm_node *last = NODE(LM_OP_RESHAPE, NODE(LM_OP_RELU, x)->output[0], target->output[0]);
    assert_ok(lm_graph_add_input(test_graph, x));
    assert_ok(lm_graph_add_output(test_graph, last->output[0]));
    return last;
}

TEST(interpreting_leaves_the_graph_as_it_was) {
    const lm_node *last = build_flatten(variable(LAMINA_FLOAT32, LM_UNKNOWN_SHAPE));
    lm_tensor output;
    assert_ok(lm_graph_check_supported(test_graph));
    assert_ok(lm_interpret(&test_evaluator, test_graph, FLOATS(LM_SHAPE(2, 1, 2), -1, 2, 3, -4), &output));
    assert_shape(&output, "2x2");
    assert_values(&output, VALUES(0, 2, 3, 0));
    assert_shape(last->output[0], "?");
    assert_null(last->output[0]->data);
}

TEST(inferring_a_graph_does_its_shape_arithmetic_anew) {
    lm_tensor *x = variable(LAMINA_FLOAT32, LM_SHAPE(2, 3, 4));
    const lm_node *last = build_flatten(x);
    assert_ok(lm_graph_infer(test_graph));
    assert_shape(last->output[0], "2x12");
    x->shape = LM_SHAPE(5, 3, 1);
    assert_ok(lm_graph_infer(test_graph));
    assert_shape(last->output[0], "5x3");
}

TEST(every_cause_of_refusal_is_listed) {
    lm_tensor *value = REALS(1);
    for (int i = 0; i < 1000; i++) {
        lm_node *node = NODE(LM_OP_UNSUPPORTED, value);
        node->unsupported = i == 999 ? "rare" : "common";
        value = node->output[0];
    }
    assert_ok(lm_graph_add_output(test_graph, value));
    assert_fails_with(lm_graph_check_supported(test_graph), "and 998 more: common\n  node 'node' (Unsupported): rare");
}

static bool within_one_unit(float found, float expected) {
    return isnan(expected) ? isnan(found) : nextafterf(found, expected) == expected;
}

TEST(elementary_functions_are_within_one_unit) {
    const struct {
        double (*ours)(double), (*standard)(double);
    } pairs[] = {{lm_exp, exp},   {lm_expm1, expm1}, {lm_log, log},     {lm_log1p, log1p}, {lm_tanh, tanh},
                 {lm_erf, erf},   {lm_sin, sin},     {lm_cos, cos},     {lm_asin, asin},   {lm_acos, acos},
                 {lm_sinh, sinh}, {lm_cosh, cosh},   {lm_asinh, asinh}, {lm_acosh, acosh}, {lm_atanh, atanh}};
    const float special[] = {0, -0.0f, 1, -1, INFINITY, -INFINITY, NAN};
    for (int f = 0; f < LM_COUNT(pairs); f++) {
        for (uint32_t i = 0; i < 100000; i++) {
            const uint32_t bits = i * 42949;
            float x = special[i % LM_COUNT(special)];
            if (i >= LM_COUNT(special))
                memcpy(&x, &bits, sizeof x);
            const float found = (float)pairs[f].ours(x), expected = (float)pairs[f].standard(x);
            if (!within_one_unit(found, expected))
                fail_msg("function %d of %a is %a, not %a", f, x, found, expected);
        }
    }
    assert_true(lm_sigmoidf(-INFINITY) == 0 && lm_sigmoidf(0) == 0.5f && lm_sigmoidf(INFINITY) == 1);
}

TEST(powers_and_angles_are_within_one_unit) {
    const float sizes[] = {0, 1e-40f, 1e-9f, 0.3f, 0.5f, 0.999f, 1, 2, 2.2f, 3, 64, 65, 1e4f, 3e38f, INFINITY, NAN};
    for (int i = 0; i < 2 * LM_COUNT(sizes); i++) {
        for (int k = 0; k < 2 * LM_COUNT(sizes); k++) {
            const double x = i % 2 ? -sizes[i / 2] : sizes[i / 2], y = k % 2 ? -sizes[k / 2] : sizes[k / 2];
            if (!within_one_unit((float)lm_pow(x, y), (float)pow(x, y)))
                fail_msg("%g to the %g is %g", x, y, lm_pow(x, y));
            if (!within_one_unit((float)lm_atan2(y, x), (float)atan2(y, x)))
                fail_msg("the angle of (%g, %g) is %g", x, y, lm_atan2(y, x));
        }
    }
    assert_true(lm_pow(7, 3) == 343 && lm_pow(-2, -3) == -0.125 && lm_pow(49, 0.5) == 7);
}

static int64_t odd_number(lm_random *random) {
    const int64_t extremes[] = {INT64_MIN, INT64_MAX, INT32_MIN, INT32_MAX, 1 << 30, (int64_t)1 << 39, -3, 7};
    const int pick = lm_random_int(random, 0, 10 * LM_COUNT(extremes));
    return pick < LM_COUNT(extremes) ? extremes[pick] : lm_random_int(random, -1, 3);
}

static lm_tensor *odd_tensor(lm_random *random, lamina_type type, int rank) {
    lamina_shape shape = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        shape.dim[axis] = lm_random_int(random, 0, 15) ? lm_random_int(random, 1, rank == 1 ? 4 : 2) : 0;
    lm_tensor *tensor = constant(type, shape, VALUES(0));
    for (int64_t i = 0; i < lm_tensor_count(tensor); i++)
        lm_store_int(tensor, i, odd_number(random));
    if (type == LAMINA_INT8 || (type == LAMINA_INT16 && lm_random_int(random, 0, 1)))
        quantised(tensor, lm_random_float(random, 0, 2), lm_random_int(random, -9, 9));
    return tensor;
}

static void add_odd_attributes(lm_random *random, lm_node *node, int rank) {
    static const char *const lists[] = {"strides",
                                        "dilations",
                                        "pads",
                                        "kernel_shape",
                                        "output_padding",
                                        "output_shape",
                                        "perm",
                                        "axes",
                                        "axis",
                                        "group",
                                        "channel_axis",
                                        "ceil_mode",
                                        "keepdims",
                                        "transA",
                                        "transB",
                                        "hybrid",
                                        "to",
                                        "start",
                                        "antialias",
                                        "flatten",
                                        "allowzero",
                                        "blocksize",
                                        "block_size",
                                        "batch_dims",
                                        "num_groups",
                                        "size",
                                        "layout",
                                        "sampling_ratio",
                                        "output_height",
                                        "offset_group",
                                        "q_num_heads",
                                        "kv_num_heads",
                                        "is_causal",
                                        "max_detections",
                                        "use_regular_nms",
                                        "op",
                                        "k"};
    static const char *const words[][2] = {{"auto_pad", "SAME_LOWER"},
                                           {"weight_layout", "OHWI"},
                                           {"weight_layout", "IHWO"},
                                           {"mode", "cubic"},
                                           {"mode", "reflect"},
                                           {"padding_mode", "reflection"},
                                           {"reduction", "mul"},
                                           {"direction", "bidirectional"},
                                           {"equation", "a...,...b"},
                                           {"equation", "aa...->..."},
                                           {"coordinate_transformation_mode", "tf_crop_and_resize"},
                                           {"keep_aspect_ratio_policy", "not_smaller"}};
    for (int i = 0; i < LM_COUNT(lists); i++) {
        int64_t values[2 * LAMINA_MAX_RANK];
        for (int v = 0; v < LM_COUNT(values); v++)
            values[v] = odd_number(random);
        const int count = (int)lm_max(rank - 2, 1) * (strcmp(lists[i], "pads") == 0 ? 2 : 1);
        if (lm_random_int(random, 0, 4) == 0)
            assert_ok(lm_attr_set_ints(node, &test_arena, lists[i], values, count));
    }
    for (int i = 0; i < LM_COUNT(words); i++)
        if (lm_random_int(random, 0, 4) == 0)
            SET_STRING(node, words[i][0], words[i][1]);
}

static lm_node *odd_node(lm_random *random, lm_op op) {
    const lm_op_row *row = lm_op_row_of(op);
    const lamina_type type = lm_random_int(random, 0, 1) ? LAMINA_FLOAT32 : lm_random_int(random, 1, LAMINA_BOOL);
    const int rank = lm_random_int(random, 0, 4);
    lm_tensor *inputs[16];
    const int count = lm_random_int(random, row->min_inputs, (int)lm_min(row->max_inputs, row->min_inputs + 3));
    for (int i = 0; i < count; i++) {
        const bool is_list = i && (row->shape_inputs >> i & 1U || lm_random_int(random, 0, 3) == 0);
        inputs[i] = is_list ? odd_tensor(random, LAMINA_INT64, 1) : odd_tensor(random, type, rank);
        if (i >= row->min_inputs && lm_random_int(random, 0, 3) == 0)
            inputs[i] = NULL;
    }
    lm_node *node = add_node(op, lm_random_int(random, 0, 4) ? 1 : 2, inputs, count);
    if (lm_random_int(random, 0, 4) == 0)
        quantise_output(node, LAMINA_INT8, 0.5f, 3);
    add_odd_attributes(random, node, rank);
    return node;
}

static bool has_small_outputs(const lm_node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (lm_tensor_count(node->output[i]) > 10000)
            return false;
    return true;
}

/* Under the sanitizers this also shows that what a shape rule accepts, the reference runs within bounds. */
TEST(arbitrary_nodes_run_or_are_refused_by_name) {
    enum { ROUNDS = 600 };
    lm_random random = {1};
    int ran = 0;
    for (int i = 0; i < ROUNDS * LM_OP_COUNT; i++, free_nodes(NULL)) {
        const lm_op op = i % LM_OP_COUNT;
        if (!lm_op_has_reference(op))
            continue;
        lm_node *node = odd_node(&random, op);
        lamina_status status = lm_node_infer(node);
        if (status == LAMINA_OK && has_small_outputs(node)) {
            status = lm_node_evaluate(node, &test_evaluator);
            assert_true(lm_node_cost(node).ops >= 0);
            ran++;
        }
        if (status != LAMINA_OK)
            assert_fails_with(status, "node 'node'");
    }
    assert_true(ran > ROUNDS * LM_OP_COUNT / 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        NODE_TEST(output_types_follow_the_real_inputs),
        NODE_TEST(joining_converts_between_encodings),
        NODE_TEST(clamps_bound_the_result_and_keep_nan),
        NODE_TEST(unknown_shapes_still_give_types),
        NODE_TEST(errors_name_the_node_and_both_shapes),
        NODE_TEST(interpreting_leaves_the_graph_as_it_was),
        NODE_TEST(inferring_a_graph_does_its_shape_arithmetic_anew),
        NODE_TEST(every_cause_of_refusal_is_listed),
        NODE_TEST(elementary_functions_are_within_one_unit),
        NODE_TEST(powers_and_angles_are_within_one_unit),
        NODE_TEST(arbitrary_nodes_run_or_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
