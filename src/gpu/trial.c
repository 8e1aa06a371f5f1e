#include "gpu/trial.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "graph/rounding.h"

/* Repeated, it is a finite value that no result has, as a float or as a half. */
enum { UNTOUCHED = 0x7b };

lamina_status lm_bench_open(lm_bench *bench, lm_arena *arena) {
    const size_t count = (size_t)bench->elements;
    lm_random random = {1};
    float *floats;
    LM_NEW(arena, floats, count);
    uint16_t *halves = bench->host = floats;
    for (size_t i = 0; i < count; i++)
        floats[i] = lm_random_float(&random, -1, 1);
    LM_TRY(lm_device_upload(bench->device, floats, count * sizeof *floats, &bench->floats));
    for (size_t i = 0; i < count; i++)
        halves[i] = lm_float_to_half(lm_random_float(&random, -1, 1));
    LM_TRY(lm_device_upload(bench->device, halves, count * sizeof *halves, &bench->halves));
    return bench->device->driver->allocate(bench->device, count * sizeof *floats, &bench->output);
}

void lm_bench_close(lm_bench *bench) {
    const lm_device_memory all[] = {bench->floats, bench->halves, bench->output};
    for (int i = 0; i < LM_COUNT(all); i++)
        bench->device->driver->release(bench->device, all[i]);
}

lamina_status lm_bench_launch(const lm_bench *bench, const lm_gpu_segment *segment, int step, lm_arena *arena,
                              lm_launch *launch) {
    *launch = segment->launches[step];
    const int count = launch->argument_count;
    LM_ALLOCATED(launch->arguments = lm_arena_copy(arena, launch->arguments, (size_t)count, sizeof(lm_argument)));
    for (int i = 0; i < count; i++) {
        const lm_operand *operand = &segment->steps[step].operands[i];
        const lm_device_memory input = operand->stored == LAMINA_FLOAT16 ? bench->halves : bench->floats;
        if (!segment->layout.base[operand->buffer])
            launch->arguments[i] = (lm_argument){i == count - 1 ? bench->output : input, (int)operand->at};
    }
    return LAMINA_OK;
}

static lamina_status replay_once(lm_device *device, lm_sequence *sequence) {
    const lamina_status sent = device->driver->replay(device, sequence, NULL), done = device->driver->wait(device);
    return sent == LAMINA_OK ? done : sent;
}

static lamina_status move_output(const lm_bench *bench, lm_direction direction, size_t bytes) {
    LM_TRY(bench->device->driver->copy(bench->device, direction, bench->output, bench->host, bytes, NULL));
    return bench->device->driver->wait(bench->device);
}

lamina_status lm_bench_run(lm_bench *bench, const lm_gpu_step *step, const lm_launch *launch, lm_tensor *result) {
    lm_device *device = bench->device;
    const lm_operand *output = &step->operands[step->operand_count - 1];
    *result = (lm_tensor){.type = output->stored, .shape = LM_SHAPE(output->end), .data = bench->host};
    memset(bench->host, UNTOUCHED, lm_tensor_bytes(result));
    LM_TRY(move_output(bench, LM_UPLOAD, lm_tensor_bytes(result)));
    lm_sequence *sequence = NULL;
    lamina_status status = device->driver->record(device, launch, 1, &sequence);
    if (status == LAMINA_OK)
        status = replay_once(device, sequence);
    device->driver->discard(device, sequence);
    return status == LAMINA_OK ? move_output(bench, LM_DOWNLOAD, lm_tensor_bytes(result)) : status;
}

bool lm_results_agree(const lm_tensor *result, const lm_tensor *expected) {
    uint32_t bytes;
    memset(&bytes, UNTOUCHED, sizeof bytes);
    const float untouched = lm_tensor_real(&(lm_tensor){.type = result->type, .data = &bytes}, 0);
    const double tolerance = result->type == LAMINA_FLOAT16 ? 2e-3 : 1e-4;
    double squares = 0, counted = 0, largest_excess = 0;
    for (int64_t i = 0, count = lm_tensor_count(result); i < count; i++) {
        const float got = lm_tensor_real(result, i), wanted = lm_tensor_real(expected, i);
        if (wanted == untouched || !isfinite(wanted) || !isfinite(got)) {
            if (got != wanted && !(isnan(got) && isnan(wanted)))
                return false;
            continue;
        }
        squares += (double)wanted * wanted;
        counted++;
        largest_excess = fmax(largest_excess, fabsf(got - wanted) - tolerance * fabsf(wanted));
    }
    return largest_excess <= tolerance * sqrt(squares / fmax(counted, 1));
}

static lamina_status time_rounds(lm_device *device, lm_sequence *sequence, int repeats, double rival_us,
                                 double *time_us) {
    enum { ROUNDS = 5, FAIR_ROUNDS = 2 };
    *time_us = INFINITY;
    for (int round = 0; round < ROUNDS && (round < FAIR_ROUNDS || *time_us < 1.5 * rival_us); round++) {
        const double start_us = lm_now_us();
        LM_TRY(replay_once(device, sequence));
        *time_us = fmin(*time_us, (lm_now_us() - start_us) / repeats);
    }
    return LAMINA_OK;
}

/* A kernel may take less time than starting it does, so a short one is repeated. */
lamina_status lm_bench_time(const lm_bench *bench, const lm_launch *launch, double rival_us, double *time_us) {
    enum { MOST_REPEATS = 100, ROUND_US = 1000 };
    lm_device *device = bench->device;
    lm_launch launches[MOST_REPEATS];
    const int repeats = (int)fmax(1, fmin(MOST_REPEATS, ROUND_US / rival_us));
    for (int i = 0; i < repeats; i++)
        launches[i] = *launch;
    lm_sequence *sequence = NULL;
    lamina_status status = device->driver->record(device, launches, repeats, &sequence);
    if (status == LAMINA_OK)
        status = time_rounds(device, sequence, repeats, rival_us, time_us);
    device->driver->discard(device, sequence);
    return status;
}
