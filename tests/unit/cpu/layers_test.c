/* Seeded graphs of convolutions and matrix products, on each kernel table, against the operators' references. */
#include "graph/builder.h"
#include "session/session.h"
#include "unit/cpu/checker.h"

typedef enum arithmetic { REAL, INTEGER, HYBRID } arithmetic;

/* The graph of one round. */
static struct {
    lm_builder builder;
    arithmetic arithmetic;
    bool channels_last;
    bool saturating; /* inputs and weights all lie at the ends of their ranges */
    lamina_type byte_type;
} net;

#define BUILD(...) built(LM_BUILD(&net.builder, __VA_ARGS__))

static lm_tensor *built(lm_tensor *tensor) {
    assert_ok(net.builder.status);
    return tensor;
}

static int draw_stored(lamina_type type) {
    const int low = (int)lm_type_min(type), high = (int)lm_type_max(type);
    return net.saturating ? (one_in(8) ? low : high) : draw(low, high);
}

static void fill(lm_tensor *tensor, float reach) {
    for (int64_t i = 0; i < lm_tensor_count(tensor); i++)
        lm_store_number(tensor, i,
                        lm_type_is_float(tensor->type) ? draw_float(-reach, reach) : (float)draw_stored(tensor->type));
}

static lm_tensor *new_constant(lamina_type type, lamina_shape shape, float reach) {
    lm_tensor *tensor = built(lm_build_constant(&net.builder, type, shape, NULL));
    fill(tensor, reach);
    return tensor;
}

/* Activations have real values of about 1. */
static lm_tensor *activation(lm_tensor *tensor) {
    if (net.arithmetic != INTEGER)
        return tensor;
    tensor->type = net.byte_type;
    const int zero = (int)lm_type_min(net.byte_type) + (one_in(4) ? draw_extreme(0, 255) : draw(96, 160));
    return quantised(tensor, draw_float(0.01f, 0.02f) * (net.saturating ? (float)draw(1, 20) : 1), zero);
}

static lm_tensor *begin_net(lamina_shape shape) {
    net.builder = (lm_builder){.scope = "net"};
    assert_ok(lm_graph_create(&test_arena, "net", &net.builder.graph));
    net.arithmetic = (arithmetic)ONE_OF(REAL, REAL, INTEGER, INTEGER, INTEGER, HYBRID);
    net.saturating = one_in(6);
    net.byte_type = one_in(2) ? LAMINA_INT8 : LAMINA_UINT8;
    return activation(built(lm_build_input(&net.builder, "x", LAMINA_FLOAT32, shape)));
}

static lm_tensor *begin_image_net(int channels, int least_side, int most_side) {
    const int items = one_in(5) ? draw(2, 3) : 1, h = draw(least_side, most_side), w = draw(least_side, most_side);
    net.channels_last = one_in(2);
    return begin_net(net.channels_last ? LM_SHAPE(items, h, w, channels) : LM_SHAPE(items, channels, h, w));
}

static int channels_of(const lm_tensor *image) {
    return (int)image->shape.dim[net.channels_last ? 3 : 1];
}

/* `axis` counts output channels, or is -1 where none does. */
static lm_tensor *new_weights(lamina_shape shape, int axis, int64_t depth) {
    const float reach = 1.5f / sqrtf((float)depth);
    if (net.arithmetic == REAL)
        return new_constant(LAMINA_FLOAT32, shape, reach);
    lm_tensor *weights = new_constant(one_in(3) ? LAMINA_UINT8 : LAMINA_INT8, shape, 0);
    const int count = axis >= 0 && one_in(2) ? (int)shape.dim[axis] : 1, low = (int)lm_type_min(weights->type);
    const bool is_symmetric = !one_in(3), is_small = is_symmetric && one_in(3);
    for (int64_t i = 0; is_small && i < lm_tensor_count(weights); i++) /* as trained ones mostly are */
        lm_store_int(weights, i, low + 128 + (one_in(4) ? draw(-127, 127) : draw(-60, 60)));
    float *scale = lm_build_alloc(&net.builder, count, sizeof *scale);
    int32_t *zero = lm_build_alloc(&net.builder, count, sizeof *zero);
    for (int i = 0; i < count; i++) {
        scale[i] = reach / draw_float(100, 200);
        zero[i] = low + (is_symmetric ? 128 : one_in(4) ? draw_extreme(0, 255) : draw(110, 150));
    }
    weights->quant = (lm_quant){count, count > 1 ? axis : 0, scale, zero};
    return weights;
}

static lm_tensor *new_bias(int channels) {
    if (one_in(5))
        return NULL;
    lm_tensor *bias = new_constant(LAMINA_FLOAT32, LM_SHAPE(channels), 1);
    if (net.arithmetic != INTEGER || one_in(5))
        return bias;
    const int reach = ONE_OF(5000, 5000, 5000, 5000, 5000, 1 << 25, 1 << 30, INT32_MAX);
    bias->type = LAMINA_INT32;
    for (int c = 0; c < channels; c++)
        lm_store_int(bias, c, one_in(4) ? draw_extreme(-reach, reach) : draw(-5000, 5000));
    return bias;
}

typedef struct layer {
    int channels, groups, kernel[2], stride[2], dilation[2];
    bool transposed, is_unpadded;
} layer;

static layer square(int channels, int groups, int kernel, int stride) {
    return (layer){channels, groups, {kernel, kernel}, {stride, stride}, .dilation = {1, 1}};
}

static lm_tensor *convolve(lm_tensor *x, layer conv) {
    const int inputs = channels_of(x) / conv.groups, h = conv.kernel[0], w = conv.kernel[1];
    int pad[4] = {0};
    for (int axis = 0; axis < 2 && !conv.is_unpadded; axis++) {
        const int reach = (conv.kernel[axis] - 1) * conv.dilation[axis];
        const bool is_free = one_in(3) && x->shape.dim[axis + 2 - net.channels_last] > reach + 2;
        pad[axis] = is_free ? draw(0, reach + 1) : reach / 2;
        pad[axis + 2] = is_free ? draw(0, reach + 1) : reach - reach / 2;
    }
    const bool by_input = conv.transposed && !net.channels_last;
    const lamina_shape shape = net.channels_last ? LM_SHAPE(conv.channels, h, w, inputs)
                               : by_input        ? LM_SHAPE(channels_of(x), conv.channels / conv.groups, h, w)
                                                 : LM_SHAPE(conv.channels, inputs, h, w);
    lm_tensor *weights = new_weights(shape, !by_input ? 0 : conv.groups == 1 ? 1 : -1, inputs * h * w);
    lm_tensor *bias = new_bias(conv.channels);
    const char *layout = net.channels_last ? "OHWI" : "OIHW";
    return activation(
        BUILD(conv.transposed ? LM_OP_CONV_TRANSPOSE : LM_OP_CONV, {x, weights, bias},
              {LM_INTS("strides", conv.stride[0], conv.stride[1]), LM_INTS("group", conv.groups),
               LM_INTS("dilations", conv.dilation[0], conv.dilation[1]), LM_STRING("weight_layout", layout),
               LM_INTS("pads", pad[0], pad[1], pad[2], pad[3]), LM_INTS("channel_axis", net.channels_last ? -1 : 1),
               LM_INTS("hybrid", net.arithmetic == HYBRID)}));
}

/* What may be fused onto `y`, which was made from `x`. */
static lm_tensor *add_epilogue(lm_tensor *y, lm_tensor *x) {
    switch (draw(0, 5)) {
    case 0: y = activation(BUILD(LM_OP_RELU, {y})); break;
    case 1: {
        lm_tensor *gate = activation(BUILD(LM_OP_SIGMOID, {y}));
        y = activation(BUILD(LM_OP_MUL, {y, gate}));
        break;
    }
    case 2: SET_FLOAT(y->producer, "clamp_min", -0.25f); SET_FLOAT(y->producer, "clamp_max", 0.75f);
    }
    return lm_shape_equal(&x->shape, &y->shape) && one_in(2) ? activation(BUILD(LM_OP_ADD, {x, y})) : y;
}

static lamina_tensor run_net(lamina_model *model, lamina_options options, const lamina_tensor *input,
                             const char **kernel) {
    lamina_session *session;
    lamina_tensor output = {0};
    assert_ok(lamina_session_create(model, &options, &session));
    assert_ok(lamina_session_prepare(session, input, &output));
    output.data = guarded((int64_t)output.bytes);
    assert_ok(lamina_session_run(session, input, &output));
    const lamina_plan *plan = lamina_session_plan(session);
    *kernel = "";
    for (int i = 0; i < plan->step_count; i++)
        *kernel = lm_arena_printf(&test_arena, "%s %s", *kernel, plan->steps[i].kernel);
    lamina_session_free(session);
    return output;
}

static void compare(const lamina_tensor *found, const lamina_tensor *expected, double share, const char *kernel) {
    const lm_tensor a = {.type = found->type, .shape = found->shape, .data = found->data};
    const lm_tensor b = {.type = expected->type, .shape = expected->shape, .data = expected->data};
    assert_true(a.type == b.type && lm_shape_equal(&a.shape, &b.shape));
    double largest = 4; /* errors go with the size of the sums, which a clamp may hide */
    for (int64_t i = 0; i < lm_tensor_count(&b); i++)
        largest = fmax(largest, fabs(lm_tensor_number(&b, i)));
    for (int64_t i = 0; i < lm_tensor_count(&b); i++)
        require(is_near(lm_tensor_number(&a, i), lm_tensor_number(&b, i), share * largest),
                "element %d of %s is %.9g, not %.9g, from%s", (int)i, lm_shape_format(&b.shape).text,
                lm_tensor_number(&a, i), lm_tensor_number(&b, i), kernel);
}

/* Rounds, and those in which some table ran the method that the test is about. */
static int rounds_run, rounds_on_method;
static const char *method;

/* The tables share one model, and so must not take each other's packed weights. */
static void check_net(lm_tensor *y) {
    lm_build_output(&net.builder, "y", y);
    lm_tensor x = *net.builder.graph->inputs[0];
    x.data = guarded((int64_t)lm_tensor_bytes(&x));
    fill(&x, 2);
    const lamina_tensor input = {x.type, x.shape, x.data, lm_tensor_bytes(&x)};
    lamina_model *model;
    const char *kernel;
    assert_ok(lm_model_wrap(net.builder.graph, &model));
    const lamina_tensor expected = run_net(model, (lamina_options){.isa = "reference"}, &input, &kernel);
    /* Many threads would keep these small layers from fusing. */
    lamina_options options = {.threads = strchr(method, '+') ? ONE_OF(1, 1, 2, 3) : ONE_OF(1, 1, 2, 3, 7)};
    options.fuse = (lamina_fuse)ONE_OF(LAMINA_FUSE_ALL, LAMINA_FUSE_ALL, LAMINA_FUSE_OPS, LAMINA_FUSE_NONE);
    const lm_kernels *tables[MAX_TABLES];
    bool on_method = false;
    for (int i = 0, count = runnable_tables(tables); i < count; i++) {
        checked = tables[i];
        options.isa = checked->name;
        const lamina_tensor found = run_net(model, options, &input, &kernel);
        compare(&found, &expected, net.arithmetic == INTEGER ? 0 : net.arithmetic == HYBRID ? 2e-6 : 3e-5, kernel);
        on_method |= strstr(kernel, method) != NULL;
        if (net.arithmetic == REAL && (checked->rounded_float.run || checked->tile_bfloat.run)) {
            lamina_options fast = options;
            fast.precision = LAMINA_PRECISION_FAST;
            const lamina_tensor rounded = run_net(model, fast, &input, &kernel);
            compare(&rounded, &expected, 1e-2, kernel);
        }
    }
    lamina_model_free(model);
    rounds_run++;
    rounds_on_method += on_method;
}

/* A test fails if its graphs stop reaching the kernels that it is meant for. */
#define LAYER_TEST(name, rounds, expected_method) \
    static void name##_round(void); \
    TEST(name) { \
        method = expected_method; \
        rounds_run = rounds_on_method = 0; \
        run_rounds(rounds, name##_round); \
        assert_true(8 * rounds_on_method >= rounds_run); \
    } \
    static void name##_round(void)

static void check_layer(lm_tensor *x, layer conv) {
    check_net(add_epilogue(convolve(x, conv), x));
}

static int draw_channels(int most) {
    return one_in(3) ? 16 * draw(1, most / 16) : one_in(4) ? draw(1, 4) : draw(1, most);
}

static layer draw_geometry(int channels, int groups) {
    layer conv = square(channels, groups, 1, 1);
    for (int axis = 0; axis < 2; axis++) {
        conv.kernel[axis] = ONE_OF(1, 2, 3, 3, 3, 5, 7);
        conv.stride[axis] = ONE_OF(1, 1, 2, 2, 3);
        conv.dilation[axis] = ONE_OF(1, 1, 1, 2, 3);
    }
    return conv;
}

LAYER_TEST(dense, 120, "gemm") {
    lm_tensor *x = begin_image_net(draw_channels(40), 1, 18);
    check_layer(x, draw_geometry(draw_channels(70), 1));
}

LAYER_TEST(pointwise, 100, "gemm") {
    lm_tensor *x = begin_image_net(draw_channels(200), 1, 14);
    const int channels = one_in(4) ? channels_of(x) : draw_channels(300);
    check_layer(x, square(channels, 1, 1, ONE_OF(1, 1, 2)));
}

LAYER_TEST(grouped, 60, "gemm") {
    const int groups = draw(2, 5);
    lm_tensor *x = begin_image_net(groups * draw_channels(32), 1, 12);
    check_layer(x, draw_geometry(groups * draw_channels(32), groups));
}

LAYER_TEST(depthwise, 200, "depthwise") {
    lm_tensor *x = begin_image_net(1 + draw_channels(80) - one_in(2), 1, 30);
    const int channels = channels_of(x), kernel = ONE_OF(3, 3, 5, 7);
    check_layer(x, one_in(3) ? draw_geometry(channels, channels) : square(channels, channels, kernel, draw(1, 2)));
}

LAYER_TEST(dilated_depthwise, 60, "depthwise") {
    lm_tensor *x = begin_image_net(1 + draw_channels(48), 10, 40);
    layer conv = square(channels_of(x), channels_of(x), ONE_OF(3, 3, 5), 1);
    conv.dilation[0] = draw(2, 4);
    conv.dilation[1] = one_in(4) ? draw(1, 4) : conv.dilation[0];
    check_layer(x, conv);
}

LAYER_TEST(thin_transposed, 40, "copy") {
    lm_tensor *x = begin_image_net(draw_channels(40), 1, 10);
    const int side = draw(2, 4);
    layer conv = square(draw(1, 8), 1, side, side);
    conv.transposed = conv.is_unpadded = true;
    check_layer(x, conv);
}

LAYER_TEST(transposed, 60, "gemm") {
    const int groups = ONE_OF(1, 1, 1, 2, 8), inputs = groups == 8 ? 1 : draw_channels(64);
    lm_tensor *x = begin_image_net(groups * inputs, 1, 10);
    const int outputs = groups == 8 ? 1 : draw_channels(32), stride = draw(1, 3);
    layer conv = square(groups * outputs, groups, stride + draw(0, 2), stride);
    conv.transposed = true;
    check_layer(x, conv);
}

LAYER_TEST(three_by_three, 50, "winograd") {
    lm_tensor *x = begin_image_net(15 + draw_channels(48) + one_in(2), 6, 26);
    check_layer(x, square(one_in(2) ? channels_of(x) : draw(16, 72), 1, 3, 1));
}

LAYER_TEST(dilated_three_by_three, 30, "winograd") {
    lm_tensor *x = begin_image_net(15 + draw_channels(32) + one_in(2), 14, 34);
    layer conv = square(one_in(2) ? channels_of(x) : draw(16, 56), 1, 3, 1);
    conv.dilation[0] = conv.dilation[1] = ONE_OF(2, 2, 3, 4, 7);
    check_layer(x, conv);
}

/* These are cut into pieces, whatever the size of the cache. */
LAYER_TEST(deep_layers, 16, "gemm") {
    const int kernel = ONE_OF(1, 1, 2, 3);
    lm_tensor *x = begin_image_net(kernel == 1 ? 12 * draw(700, 800) : 12 * draw(200, 260), 3, 5);
    layer conv = square(draw_channels(70), 1, kernel, 1);
    conv.stride[0] = 2;
    conv.dilation[1] = draw(1, 2);
    check_layer(x, conv);
}

LAYER_TEST(strided_three_by_three, 40, "winograd") {
    lm_tensor *x = begin_image_net(31 + draw_channels(48), 21, 34);
    check_layer(x, square(draw(33, 72), 1, 3, 2));
}

LAYER_TEST(folded_stems, 40, "winograd") {
    lm_tensor *x = begin_image_net(ONE_OF(1, 3, 3, 3, 4, 7, 9), 25, 50);
    check_layer(x, square(draw(8, 50), 1, 6, 2));
}

/* Large enough to gain from it whatever the size of the cache. */
LAYER_TEST(dense_pairs, 8, "gemm+") {
    net.channels_last = one_in(2);
    lm_tensor *x = begin_net(net.channels_last ? LM_SHAPE(1, 170, 141, 2) : LM_SHAPE(1, 2, 170, 141));
    net.arithmetic = net.arithmetic == HYBRID ? REAL : net.arithmetic;
    lm_tensor *y = add_epilogue(convolve(x, square(ONE_OF(23, 32), 1, 1, 1)), x);
    check_net(convolve(y, square(ONE_OF(3, 16), 1, 3, draw(1, 2))));
}

LAYER_TEST(separable_chains, 40, "+depthwise+gemm+depthwise") {
    lm_tensor *x = begin_image_net(draw_channels(20), 20, 50);
    net.arithmetic = net.arithmetic == HYBRID ? REAL : net.arithmetic;
    for (int blocks = draw(2, 4); blocks > 0; blocks--) {
        const int wide = draw(2, 23);
        x = add_epilogue(convolve(x, square(wide, 1, 1, 1)), x);
        x = convolve(x, square(wide, wide, 3, ONE_OF(1, 1, 2)));
    }
    check_net(x);
}

/* The hybrid form is left out: a last-place difference in one layer would move the next one's rounding. */
LAYER_TEST(inverted_residuals, 70, "+depthwise") {
    lm_tensor *x = begin_image_net(draw_channels(64), 3, 30);
    net.arithmetic = net.arithmetic == HYBRID ? REAL : net.arithmetic;
    const int wide = 1 + draw_channels(96) - one_in(2), kernel = ONE_OF(3, 3, 5);
    lm_tensor *y = add_epilogue(convolve(x, square(wide, 1, one_in(5) ? 3 : 1, 1)), x);
    y = add_epilogue(convolve(y, square(wide, wide, kernel, draw(1, 2))), y);
    check_net(add_epilogue(convolve(y, square(one_in(2) ? channels_of(x) : draw_channels(64), 1, 1, 1)), x));
}

/* These take several bands, whatever the size of the cache. */
LAYER_TEST(tall_images, 12, "gemm") {
    const int channels = ONE_OF(3, 8, 16), height = draw(300, 400), width = draw(40, 70);
    net.channels_last = true;
    lm_tensor *x = begin_net(LM_SHAPE(1, height, width, channels));
    lm_tensor *y = convolve(x, square(32, 1, channels == 3 ? 3 : 1, 1));
    layer depthwise = square(32, 32, 3, draw(1, 2));
    depthwise.dilation[0] = depthwise.dilation[1] = ONE_OF(1, 1, 3);
    check_net(net.arithmetic == HYBRID ? y : convolve(y, depthwise));
}

LAYER_TEST(matrix_products, 100, "gemm") {
    const int rows = one_in(3) ? 1 : draw(2, 70), depth = draw_channels(400), columns = draw_channels(200);
    const lm_op op = (lm_op)ONE_OF(LM_OP_MATMUL, LM_OP_GEMM, LM_OP_FULLY_CONNECTED);
    const bool by_output = op == LM_OP_FULLY_CONNECTED || (op == LM_OP_GEMM && one_in(2));
    lm_tensor *x = begin_net(op == LM_OP_MATMUL && one_in(2) ? LM_SHAPE(2, rows, depth) : LM_SHAPE(rows, depth));
    lm_tensor *weights =
        new_weights(by_output ? LM_SHAPE(columns, depth) : LM_SHAPE(depth, columns), !by_output, depth);
    lm_tensor *bias = op == LM_OP_MATMUL ? NULL : new_bias(columns);
    lm_tensor *y =
        BUILD(op, {x, weights, bias}, {LM_INTS("transB", by_output), LM_INTS("hybrid", net.arithmetic == HYBRID)});
    check_net(net.arithmetic == INTEGER && one_in(4) ? y : add_epilogue(activation(y), x));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CHECKER_TEST(dense),
        CHECKER_TEST(pointwise),
        CHECKER_TEST(grouped),
        CHECKER_TEST(depthwise),
        CHECKER_TEST(dilated_depthwise),
        CHECKER_TEST(thin_transposed),
        CHECKER_TEST(transposed),
        CHECKER_TEST(three_by_three),
        CHECKER_TEST(folded_stems),
        CHECKER_TEST(dense_pairs),
        CHECKER_TEST(separable_chains),
        CHECKER_TEST(dilated_three_by_three),
        CHECKER_TEST(deep_layers),
        CHECKER_TEST(strided_three_by_three),
        CHECKER_TEST(tall_images),
        CHECKER_TEST(matrix_products),
        CHECKER_TEST(inverted_residuals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
