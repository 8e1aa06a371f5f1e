#include "unit/nodes.h"

#include "base/map.h"
#include "zoo/zoo.h"

static lm_graph *built(const char *name) {
    lm_graph *graph = NULL;
    assert_ok(lm_zoo_build(&test_arena, name, &graph));
    return graph;
}

TEST(each_network_has_its_size) {
    static const struct {
        int convolutions;
        int64_t macs, output_count;
    } sizes[] = {{53, 300774272, 1000}, {47, 1237129408, 40}, {60, 2234060800, INT64_C(25200) * 85}};
    for (int i = 0; i < 2 * LM_COUNT(sizes); i++) {
        const lm_graph *graph = built(lm_zoo_name(i));
        int64_t macs = 0, convolutions = 0;
        for (int n = 0; n < graph->node_count; n++) {
            const lm_node *node = graph->nodes[n];
            macs += lm_node_cost(node).macs;
            convolutions += node->op == LM_OP_CONV;
            if (node->op == LM_OP_CONV)
                assert_int_equal(node->input[1]->quant.count, i % 2 ? node->output[0]->shape.dim[1] : 0);
        }
        assert_int_equal(convolutions, sizes[i / 2].convolutions);
        assert_int_equal(macs, sizes[i / 2].macs);
        assert_int_equal(lm_tensor_count(graph->outputs[0]), sizes[i / 2].output_count);
        assert_string_equal(lm_graph_metadata(graph, "weights")->value.data, "random");
    }
    assert_null(lm_zoo_name(2 * LM_COUNT(sizes)));
}

static uint64_t hash_of_weights(const lm_graph *graph) {
    uint64_t hash = 0;
    for (int i = 0; i < graph->tensor_count; i++)
        if (graph->tensors[i]->data)
            hash = lm_hash(hash, graph->tensors[i]->data, lm_tensor_bytes(graph->tensors[i]));
    return hash;
}

TEST(weights_are_the_same_every_time) {
    assert_true(hash_of_weights(built("zoo:yolov5n")) == hash_of_weights(built("zoo:yolov5n")));
}

static double deviation_of(const lm_tensor *tensor) {
    const int64_t count = lm_tensor_count(tensor);
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < count; i++) {
        const double value = lm_tensor_real(tensor, i);
        sum += value / (double)count;
        squares += value * value / (double)count;
    }
    return sqrt(squares - sum * sum);
}

/* The layers before each head take any size, and a small picture keeps the plain references quick. */
TEST(activations_neither_die_nor_grow) {
    enum { SIDE = 64 };
    for (int i = 0; lm_zoo_name(i); i++) {
        const lm_graph *graph = built(lm_zoo_name(i));
        lm_tensor *image = graph->inputs[0];
        image->shape = LM_SHAPE(1, 3, SIDE, SIDE);
        assert_ok(lm_tensor_alloc(image, &test_arena));
        for (int64_t at = 0; at < lm_tensor_count(image); at++)
            lm_store_number(image, at, 0.45 + 0.37 * sin((double)(at * (at / SIDE % SIDE)) / 97));
        for (int n = 0; graph->nodes[n]->op != LM_OP_RESHAPE; n++) {
            lm_node *node = graph->nodes[n];
            assert_ok(lm_node_infer(node));
            assert_ok(lm_node_evaluate(node, &test_evaluator));
            if (node->op == LM_OP_CONV)
                assert_in_range((int)(100 * deviation_of(node->output[0])), 40, 300);
        }
    }
}

TEST(an_unknown_name_lists_the_known_ones) {
    lm_graph *graph;
    assert_true(lm_zoo_is_name("zoo:alexnet"));
    assert_false(lm_zoo_is_name("zoo.onnx"));
    assert_int_equal(lm_zoo_build(&test_arena, "zoo:alexnet", &graph), LAMINA_ERROR_ARGUMENT);
    assert_non_null(strstr(lamina_last_error(), "zoo:mobilenet_v2, zoo:mobilenet_v2_int8"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        NODE_TEST(each_network_has_its_size),
        NODE_TEST(weights_are_the_same_every_time),
        NODE_TEST(activations_neither_die_nor_grow),
        NODE_TEST(an_unknown_name_lists_the_known_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
