#include "session/floors.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/machine.h"
#include "base/pages.h"
#include "graph/builder.h"
#include "session/plan.h"

/* Each rate is the best of the trials that fit in this time, and of a few at least. */
enum { TRIAL_US = 3000, FEWEST_TRIALS = 3 };

/* A product that is deep enough to hide all but its multiplications, and stays in the second cache. */
enum { PIXELS = 192, DEPTH_BYTES = 1024, COLUMNS = 128 };

static bool goes_on(int trial, double start_us) {
    return trial < FEWEST_TRIALS || lm_now_us() - start_us < TRIAL_US;
}

static lm_tensor *scaled(lm_builder *builder, lm_tensor *tensor) {
    if (tensor && tensor->type != LAMINA_FLOAT32)
        lm_build_check(builder, lm_tensor_set_quant(tensor, builder->graph->arena, 1, 0));
    return tensor;
}

static lamina_status time_product(lm_runtime *runtime, lm_plan_cache *plans, lm_arena *arena, lamina_type type,
                                  double *macs_per_us) {
    const int64_t depth = DEPTH_BYTES / (int64_t)lamina_type_size(type);
    lamina_tensor input = {type, LM_SHAPE(PIXELS, depth), .bytes = (size_t)PIXELS * DEPTH_BYTES};
    lm_builder builder = {.scope = "rate"};
    LM_ALLOCATED(input.data = lm_arena_alloc(arena, input.bytes, 1));
    LM_TRY(lm_graph_create(arena, "rate", &builder.graph));
    lm_tensor *x = scaled(&builder, lm_build_input(&builder, "x", type, input.shape));
    lm_tensor *weights = scaled(&builder, lm_build_constant(&builder, type == LAMINA_UINT8 ? LAMINA_INT8 : type,
                                                            LM_SHAPE(depth, COLUMNS), NULL));
    lm_build_output(&builder, "y", LM_BUILD(&builder, LM_OP_MATMUL, {x, weights}));
    LM_TRY(builder.status);
    lm_plan *plan;
    LM_TRY(lm_plan_find(plans, runtime, builder.graph, &input, &plan));
    const double start_us = lm_now_us();
    for (int trial = 0; goes_on(trial, start_us); trial++) {
        const double before_us = lm_now_us();
        LM_TRY(lm_plan_run(plan, &input, &(lamina_tensor){0}));
        *macs_per_us = fmax(*macs_per_us, (double)(PIXELS * depth * COLUMNS) / (lm_now_us() - before_us));
    }
    return LAMINA_OK;
}

static lamina_status measure_products(const lm_cpu *cpu, lm_rates *rates) {
    lm_weight_store weights;
    lm_weight_store_init(&weights);
    lm_runtime runtime = {.cpu = {.kernels = cpu->kernels, .precision = cpu->precision, .weights = &weights}};
    lm_plan_cache plans = {0};
    lm_arena arena = {0};
    lamina_status status = lm_team_create(1, &runtime.cpu.team);
    if (status == LAMINA_OK)
        status = time_product(&runtime, &plans, &arena, LAMINA_FLOAT32, &rates->float_macs_per_us);
    if (status == LAMINA_OK)
        status = time_product(&runtime, &plans, &arena, LAMINA_UINT8, &rates->integer_macs_per_us);
    lm_plan_cache_free(&plans);
    lm_runtime_free(&runtime);
    lm_weight_store_free(&weights);
    lm_arena_free(&arena);
    return status;
}

/* The most that each level holds. */
static size_t level_bytes(int level) {
    return level == 0 ? 64 << 10 : level == 1 ? lm_l2_cache_bytes() : SIZE_MAX;
}

/* The faster of copying, which counts a byte both ways, and reading. */
static double moving_rate(char *memory, size_t bytes) {
    void *(*volatile copy)(void *, const void *, size_t) = memcpy; /* the compiler must not see through these */
    void *(*volatile scan)(const void *, int, size_t) = memchr;
    const size_t repeats = (1 << 20) / bytes + 1;
    double best = 0;
    const double start_us = lm_now_us();
    for (int trial = 0; goes_on(trial, start_us); trial++) {
        const double before_us = lm_now_us();
        for (size_t i = 0; i < repeats; i++)
            (void)(trial % 2 ? copy(memory, memory + bytes / 2, bytes / 2) : scan(memory, 1, bytes));
        best = fmax(best, (double)(repeats * bytes) / (lm_now_us() - before_us));
    }
    return best;
}

lamina_status lm_rates_measure(const lm_cpu *cpu, lm_rates *rates) {
    const size_t sizes[LM_MEMORY_LEVELS] = {level_bytes(0) / 4, level_bytes(1) / 4, 4 * level_bytes(1)};
    lm_rates measured = {0};
    LM_TRY(measure_products(cpu, &measured));
    char *memory;
    LM_ALLOCATED(memory = lm_pages_alloc(sizes[LM_MEMORY_LEVELS - 1]));
    memset(memory, 0, sizes[LM_MEMORY_LEVELS - 1]);
    for (int level = 0; level < LM_MEMORY_LEVELS; level++)
        measured.bytes_per_us[level] = moving_rate(memory, sizes[level]);
    free(memory);
    *rates = measured;
    return LAMINA_OK;
}

static double moving_us(const lm_rates *rates, int threads, double bytes, double working_set) {
    int level = 0;
    while (working_set / threads > (double)level_bytes(level))
        level++;
    return bytes / rates->bytes_per_us[level];
}

/* How many of the layer's products one multiplication stands for, at most. */
static double saving_of(const lamina_step *step) {
    return strstr(step->kernel, "winograd2") ? 2.25 : strstr(step->kernel, "winograd") ? 4 : 1;
}

/* A step may find its tensors in cache, just made. Its weights come round only once in a run. */
double lm_floor_us(const lm_rates *rates, const lamina_plan *plan, const lamina_step *step, int64_t weight_bytes) {
    if (rates->float_macs_per_us == 0 || step->macs < 0 || step->bytes_read < 0 || strcmp(step->unit, "cpu") != 0)
        return NAN;
    const bool is_integer = strstr(step->precision, "int") || strcmp(step->precision, "hybrid") == 0;
    const double computing_us =
        (double)step->macs / saving_of(step) / (is_integer ? rates->integer_macs_per_us : rates->float_macs_per_us);
    const double tensor_bytes = (double)(step->bytes_read + step->bytes_written - weight_bytes);
    const double memory_us =
        moving_us(rates, plan->threads, tensor_bytes, tensor_bytes) +
        moving_us(rates, plan->threads, (double)weight_bytes, (double)(plan->weight_bytes + plan->arena_bytes));
    return fmax(computing_us, memory_us) / plan->threads;
}
