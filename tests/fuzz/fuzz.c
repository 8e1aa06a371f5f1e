/* The libFuzzer target. FUZZ_FORMAT, "onnx", "tflite" or "npy", says which files it takes.
 *
 * A valid model may ask for any amount of memory and time, which is not a fault. So the linker's --wrap puts the
 * functions below between the engine's files: they refuse it once an input has had its share. */
#include <stdlib.h>
#include <string.h>

#include "base/machine.h"
#include "format/npy.h"
#include "format/tflite/tflite.h"
#include "fuzz/exercise.h"
#include "graph/builder.h"
#include "graph/op.h"
#include "session/plan.h"
#include "session/session.h"

enum { MAX_BYTES = 64 << 20, MAX_OPS = 4000000, OPS_PER_CALL = 2000 };

static int64_t bytes_left, ops_left;

static lamina_status spend(int64_t ops) {
    ops_left -= lm_clamp(ops, OPS_PER_CALL, MAX_OPS + 1);
    return ops_left >= 0 ? LAMINA_OK : lm_fail(LAMINA_ERROR_LIMIT, "the run is too long");
}

#define WRAPPED(name) __typeof__(name) __real_##name, __wrap_##name
WRAPPED(aligned_alloc);
WRAPPED(lm_memory_available);
WRAPPED(lm_node_evaluate);
WRAPPED(lm_interpret);
WRAPPED(lm_plan_find);

void *__wrap_aligned_alloc(size_t alignment, size_t size) {
    bytes_left -= (int64_t)size;
    return bytes_left >= 0 ? __real_aligned_alloc(alignment, size) : NULL;
}

size_t __wrap_lm_memory_available(void) {
    return MAX_BYTES / 4;
}

lamina_status __wrap_lm_node_evaluate(const lm_node *node, const lm_evaluator *evaluator) {
    LM_TRY(spend(lm_node_is(node, LM_OP_DYNAMIC) ? 0 : lm_node_cost(node).ops));
    return __real_lm_node_evaluate(node, evaluator);
}

lamina_status __wrap_lm_interpret(const lm_evaluator *evaluator, const lm_graph *graph, const lm_tensor *inputs,
                                  lm_tensor *outputs) {
    LM_TRY(spend(0));
    return __real_lm_interpret(evaluator, graph, inputs, outputs);
}

lamina_status __wrap_lm_plan_find(lm_plan_cache *cache, lm_runtime *runtime, const lm_graph *graph,
                                  const lamina_tensor *inputs, lm_plan **plan) {
    LM_TRY(spend(0));
    return __real_lm_plan_find(cache, runtime, graph, inputs, plan);
}

/* The array goes through a model that casts it to float32. */
static lamina_status exercise_array(lm_arena *arena, lm_bytes content, const lamina_options *options) {
    lamina_tensor array;
    lm_builder builder = {0};
    LM_TRY(lm_npy_parse(arena, content, &array));
    LM_TRY(lm_graph_create(arena, "cast", &builder.graph));
    lm_tensor *x = lm_build_input(&builder, "x", array.type, array.shape);
    lm_build_output(&builder, "y", LM_BUILD(&builder, LM_OP_CAST, {x}, {LM_INTS("to", LAMINA_FLOAT32)}));
    LM_TRY(builder.status);
    lamina_model *model;
    LM_TRY(lm_model_wrap(builder.graph, &model));
    const lamina_status status = exercise_inputs(model, options, &array, MAX_OPS, &(uint64_t){0});
    lamina_model_free(model);
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The size picks the options, so that the input stays a file as others would write it. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const lamina_options choices[] = {
        {.threads = 1},
        {.threads = 1, .isa = "avx2"},
        {.threads = 1, .isa = "portable", .fuse = LAMINA_FUSE_NONE},
        {.threads = 1, .isa = "reference"},
    };
    const lamina_options *options = &choices[size % LM_COUNT(choices)];
    const lm_bytes content = {data, size};
    bytes_left = MAX_BYTES;
    ops_left = MAX_OPS;
    if (strcmp(FUZZ_FORMAT, "npy") == 0) {
        lm_arena arena = {0};
        exercise_array(&arena, content, options);
        lm_arena_free(&arena);
    } else if (lm_tflite_recognise(content) == (strcmp(FUZZ_FORMAT, "tflite") == 0)) {
        exercise_model(content, options, MAX_OPS, &(uint64_t){0});
    }
    return 0;
}
