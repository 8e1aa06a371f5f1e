#include <stdlib.h>
#include <unistd.h>

#include "base/random.h"
#include "fixture.h"
#include "graph/builder.h"
#include "session/race.h"
#include "session/tune.h"

enum { SIDE = 20, CHANNELS = 32, BYTES = SIDE * SIDE * CHANNELS };

typedef struct bench {
    lm_arena arena;
    lm_graph *graph;
    lamina_tensor input;
    lm_weight_store weights;
    lm_runtime runtime;
} bench;

static lm_tensor *scaled(lm_builder *builder, lm_tensor *tensor, float scale) {
    assert_ok(builder->status);
    assert_ok(lm_tensor_set_quant(tensor, builder->graph->arena, scale, 0));
    return tensor;
}

static void fill(void *data, int64_t count) {
    lm_random random = {(uint64_t)count};
    for (int64_t i = 0; i < count; i++)
        ((int8_t *)data)[i] = (int8_t)((int)(lm_random_bits(&random) % 101) - 50);
}

static lm_tensor *layer(lm_builder *builder, lm_tensor *x, int64_t out, int64_t kernel, int64_t groups) {
    const lamina_shape shape = LM_SHAPE(out, x->shape.dim[1] / groups, kernel, kernel);
    lm_tensor *weights = scaled(builder, lm_build_constant(builder, LAMINA_INT8, shape, NULL), 0.004f);
    fill(weights->data, lm_tensor_count(weights));
    const int64_t pad = kernel / 2;
    lm_tensor *y =
        LM_BUILD(builder, LM_OP_CONV, {x, weights}, {LM_INTS("group", groups), LM_INTS("pads", pad, pad, pad, pad)});
    y->type = LAMINA_INT8;
    return scaled(builder, y, 0.1f);
}

static void start_runtime(bench *self, lm_runtime *runtime, int threads) {
    *runtime = (lm_runtime){.cpu = {.weights = &self->weights, .choices = &runtime->choices}};
    assert_ok(lm_kernels_select(NULL, &runtime->cpu.kernels));
    assert_ok(lm_team_create(threads, &runtime->cpu.team));
}

static int set_up(void **state) {
    bench *self = *state = calloc(1, sizeof *self);
    lm_builder builder = {.scope = "block"};
    assert_ok(lm_graph_create(&self->arena, "block", &builder.graph));
    self->graph = builder.graph;
    self->input =
        (lamina_tensor){LAMINA_INT8, LM_SHAPE(1, CHANNELS, SIDE, SIDE), lm_arena_alloc(&self->arena, BYTES, 1), BYTES};
    fill(self->input.data, BYTES);
    lm_tensor *x = scaled(&builder, lm_build_input(&builder, "x", LAMINA_INT8, self->input.shape), 0.1f);
    x = layer(&builder, layer(&builder, layer(&builder, x, CHANNELS, 3, 1), 96, 1, 1), 96, 3, 96);
    lm_build_output(&builder, "y", layer(&builder, x, CHANNELS, 1, 1));
    lm_weight_store_init(&self->weights);
    start_runtime(self, &self->runtime, 2);
    return 0;
}

static int tear_down(void **state) {
    bench *self = *state;
    lm_runtime_free(&self->runtime);
    lm_weight_store_free(&self->weights);
    lm_arena_free(&self->arena);
    free(self);
    return 0;
}

static lm_contender contender_of(bench *self) {
    lm_contender contender;
    assert_ok(lm_contender_make(&self->runtime, self->graph, &self->input, &contender));
    return contender;
}

static void every_variant_gives_the_same_integers(void **state) {
    bench *self = *state;
    lm_choices *choices = &self->runtime.choices;
    choices->is_searching = true;
    lm_contender untuned = contender_of(self);
    choices->is_searching = false;
    assert_true(choices->count > 0);
    for (lm_choice *choice = choices->items; choice < choices->items + choices->count; choice++) {
        assert_true(lm_contender_step(&untuned, choice->node) >= 0);
        for (choice->variant = choice->count - 1; choice->variant > 0; choice->variant--) {
            lm_contender other = contender_of(self);
            assert_memory_equal(other.outputs->data, untuned.outputs->data, BYTES);
            lm_contender_free(&other);
        }
    }
    lm_contender_free(&untuned);
}

static void steps_that_share_nodes_share_a_region(void **state) {
    bench *self = *state;
    lm_contender fused = contender_of(self);
    self->runtime.cpu.fuse = LAMINA_FUSE_OPS;
    lm_contender apart = contender_of(self);
    lm_race race;
    assert_ok(lm_race_run(&fused, &apart, LM_DECISIVE_TURNS - 1, &self->arena, &race));
    for (int i = 0; i < self->graph->node_count; i++) {
        const char *name = self->graph->nodes[i]->name;
        const int region = race.region[LM_HOLDER][lm_contender_step(&fused, name)];
        assert_int_equal(region, race.region[LM_CHALLENGER][lm_contender_step(&apart, name)]);
        assert_int_equal(region == race.region[LM_HOLDER][lm_contender_step(&fused, self->graph->nodes[0]->name)], !i);
        assert_false(race.is_won[region]); /* too few turns to tell */
    }
    lm_contender_free(&fused);
    lm_contender_free(&apart);
}

/* The variant that a new runtime gives for the first node. */
static int recalled(bench *self, int threads, int count) {
    lm_runtime runtime;
    start_runtime(self, &runtime, threads);
    lm_choices_recall(&runtime, self->graph);
    const int variant = lm_choose(&runtime.choices, self->graph->nodes[0], "topic", count);
    lm_runtime_free(&runtime);
    return variant;
}

static void only_whole_and_current_choices_are_recalled(void **state) {
    bench *self = *state;
    char folder[] = "/tmp/lamina-XXXXXX";
    assert_int_equal(setenv("XDG_CACHE_HOME", mkdtemp(folder), 1), 0);
    self->runtime.choices.is_searching = true;
    lm_choose(&self->runtime.choices, self->graph->nodes[0], "topic", 5);
    self->runtime.choices.items->variant = 3;
    const char *path;
    assert_ok(lm_choices_remember(&self->runtime, self->graph, &self->arena, &path));
    assert_int_equal(recalled(self, 2, 5), 3);
    assert_int_equal(recalled(self, 1, 5), 0);
    assert_int_equal(recalled(self, 2, 6), 0);
    int8_t *weight = self->graph->nodes[0]->input[1]->data;
    *weight ^= 1;
    assert_int_equal(recalled(self, 2, 5), 0);
    *weight ^= 1;

    lm_bytes whole;
    assert_ok(lm_file_read(&self->arena, path, 1 << 10, &whole));
    for (size_t at = 0; at < whole.size; at++) {
        uint8_t *damaged = lm_arena_copy(&self->arena, whole.data, whole.size, 1);
        damaged[at] ^= 1;
        assert_ok(lm_file_write(path, (lm_bytes){damaged, whole.size}));
        assert_int_equal(recalled(self, 2, 5), 0);
        assert_ok(lm_file_write(path, (lm_bytes){whole.data, at}));
        assert_int_equal(recalled(self, 2, 5), 0);
    }
    for (char *part = (char *)path; strlen(part) >= strlen(folder); *strrchr(part, '/') = 0)
        assert_int_equal(remove(part), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(every_variant_gives_the_same_integers, set_up, tear_down),
        cmocka_unit_test_setup_teardown(steps_that_share_nodes_share_a_region, set_up, tear_down),
        cmocka_unit_test_setup_teardown(only_whole_and_current_choices_are_recalled, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
