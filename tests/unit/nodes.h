/* Builds tensors and nodes for unit tests. They live in one graph, which free_nodes, a cmocka teardown, discards. */
#pragma once

#include "graph/op/family.h"
#include "unit/check.h"

#define NODE_TEST(test) cmocka_unit_test_teardown(test, free_nodes)

/* These give a pointer and a count. */
#define LIST_OF(type, ...) (type[]){__VA_ARGS__}, LM_COUNT(((type[]){__VA_ARGS__}))
#define VALUES(...) LIST_OF(double, __VA_ARGS__)

static lm_arena test_arena;
static lm_graph *test_graph;
static const lm_evaluator test_evaluator = {.scratch = &test_arena, .results = &test_arena};

static inline int free_nodes(void **state) {
    (void)state;
    lm_arena_free(&test_arena);
    test_graph = NULL;
    return 0;
}

static inline lm_tensor *variable(lamina_type type, lamina_shape shape) {
    lm_tensor *tensor = NULL;
    if (!test_graph)
        assert_ok(lm_graph_create(&test_arena, "test", &test_graph));
    assert_ok(lm_graph_add_tensor(test_graph, "tensor", type, shape, &tensor));
    return tensor;
}

/* The values repeat until the tensor is full. */
static inline lm_tensor *constant(lamina_type type, lamina_shape shape, const double *values, int count) {
    lm_tensor *tensor = variable(type, shape);
    assert_ok(lm_tensor_alloc(tensor, &test_arena));
    for (int64_t i = 0; i < lm_tensor_count(tensor); i++)
        lm_store_number(tensor, i, values[i % count]);
    return tensor;
}

static inline lm_tensor *vector(lamina_type type, const double *values, int count) {
    return constant(type, LM_SHAPE(count), values, count);
}

#define FLOATS(shape, ...) constant(LAMINA_FLOAT32, shape, VALUES(__VA_ARGS__))
#define REALS(...) vector(LAMINA_FLOAT32, VALUES(__VA_ARGS__))
#define INTS(...) vector(LAMINA_INT64, VALUES(__VA_ARGS__))

static inline lm_tensor *quantised(lm_tensor *tensor, float scale, int32_t zero) {
    assert_ok(lm_tensor_set_quant(tensor, &test_arena, scale, zero));
    return tensor;
}

static inline lm_node *add_node(lm_op op, int output_count, lm_tensor *const *inputs, int input_count) {
    lm_tensor *outputs[8];
    lm_node *node = NULL;
    for (int i = 0; i < output_count; i++)
        outputs[i] = variable(LAMINA_TYPE_UNKNOWN, LM_UNKNOWN_SHAPE);
    assert_ok(lm_node_create(&test_arena, "node", op, inputs, input_count, outputs, output_count, &node));
    assert_ok(lm_graph_add_node(test_graph, node));
    return node;
}

/* A node with one output. */
#define NODE(op, ...) add_node(op, 1, LIST_OF(lm_tensor *, __VA_ARGS__))

static inline void quantise_output(lm_node *node, lamina_type type, float scale, int32_t zero) {
    quantised(node->output[0], scale, zero)->type = type;
}

#define SET_INTS(node, name, ...) assert_ok(lm_attr_set_ints(node, &test_arena, name, LIST_OF(int64_t, __VA_ARGS__)))
#define SET_FLOAT(node, name, value) assert_ok(lm_attr_set_float(node, &test_arena, name, value))
#define SET_STRING(node, name, value) assert_ok(lm_attr_set_string(node, &test_arena, name, value))

/* Infers and evaluates the node, anew each time, and gives its first output. */
static inline lm_tensor *result_of(lm_node *node) {
    for (int i = 0; i < node->output_count; i++)
        node->output[i]->data = NULL;
    assert_ok(lm_node_infer(node));
    assert_ok(lm_node_evaluate(node, &test_evaluator));
    return node->output[0];
}

static inline void assert_shape(const lm_tensor *tensor, const char *expected) {
    assert_string_equal(lm_shape_format(&tensor->shape).text, expected);
}

/* Stored values: exactly for integers, and within a millionth for floats. */
static inline void assert_values(const lm_tensor *tensor, const double *expected, int count) {
    assert_int_equal(lm_tensor_count(tensor), count);
    for (int i = 0; i < count; i++) {
        const double found = lm_tensor_number(tensor, i);
        const bool near = lm_type_is_float(tensor->type) && fabs(found / expected[i] - 1) <= 1e-6;
        if (found != expected[i] && !near && !(isnan(found) && isnan(expected[i])))
            fail_msg("element %d is %.9g, not %.9g", i, found, expected[i]);
    }
}

#define assert_gives(node, ...) assert_values(result_of(node), VALUES(__VA_ARGS__))

static inline void assert_fails_with(lamina_status status, const char *words) {
    assert_int_not_equal(status, LAMINA_OK);
    if (!strstr(lamina_last_error(), words))
        fail_msg("\"%s\" lacks \"%s\"", lamina_last_error(), words);
}
