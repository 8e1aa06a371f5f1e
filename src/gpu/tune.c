/* Equal layers are one subject. Trials go to subjects in proportion to the time that they take, and each is the most
 * hopeful of the tilings that the cost model does not rule out. */
#include <math.h>

#include "base/clock.h"
#include "gpu/forecast.h"
#include "gpu/trial.h"

enum { MOST_TRIALS = 100, MOST_COST_RATIO = 3 };
static const double least_gain = 0.03;

typedef struct candidate {
    int tiling;
    lm_change change;
} candidate;

typedef struct subject {
    const lm_gpu_step *step;
    int copies, trials, best;
    lm_launch launch;   /* of the best */
    lm_program program; /* its program, unless that is the segment's */
    lm_forecast *forecast;
    candidate *untried;
    int untried_count;
    lm_tensor expected; /* the untuned kernel's result; no data before the first trial */
    double untuned_us, best_us, spent_us;
} subject;

typedef struct tuner {
    lm_gpu_search *search;
    lm_bench bench;
    lm_arena arena;
    lm_map by_text, forecasts;
    subject **subjects;
    int subject_count;
} tuner;

static lamina_status list_candidates(tuner *self, subject *layer) {
    const lm_gpu_step *step = layer->step;
    const lm_device_facts *facts = &self->bench.device->facts;
    const double untuned = lm_tiling_cost(step->family, &step->problem, facts, step->tiling, &(lm_work){0});
    for (int tiling = 0, count = lm_tiling_count(step->family); tiling < count; tiling++) {
        const double ratio = lm_tiling_cost(step->family, &step->problem, facts, tiling, &(lm_work){0}) / untuned;
        if (ratio <= MOST_COST_RATIO && tiling != step->tiling)
            LM_PUSH(&self->arena, layer->untried, layer->untried_count,
                    (candidate){tiling, lm_change_of(step->family, step->tiling, tiling, ratio)});
    }
    return LAMINA_OK;
}

static lamina_status add_subject(tuner *self, const lm_gpu_segment *segment, int index) {
    const lm_gpu_step *step = &segment->steps[index];
    subject *layer;
    LM_NEW(&self->arena, layer, 1);
    *layer = (subject){.step = step, .copies = 1, .best = step->tiling};
    if (!(layer->forecast = lm_map_get(&self->forecasts, step->family->name))) {
        LM_NEW(&self->arena, layer->forecast, 1);
        lm_forecast_begin(layer->forecast, step->family);
        LM_TRY(lm_map_put(&self->forecasts, &self->arena, step->family->name, layer->forecast));
    }
    layer->best_us = segment->times_us[index];
    LM_TRY(lm_bench_launch(&self->bench, segment, index, &self->arena, &layer->launch));
    LM_PUSH(&self->arena, self->subjects, self->subject_count, layer);
    return lm_map_put(&self->by_text, &self->arena, step->text, layer);
}

static lamina_status find_subjects(tuner *self, lm_gpu_segment *const *segments, int count) {
    for (lm_gpu_segment *const *segment = segments; segment < segments + count; segment++)
        for (int i = 0; i < (*segment)->layout.step_count; i++)
            for (int k = 0; k < (*segment)->steps[i].operand_count; k++)
                self->bench.elements = lm_max(self->bench.elements, (*segment)->steps[i].operands[k].end);
    LM_TRY(lm_bench_open(&self->bench, &self->arena));
    for (lm_gpu_segment *const *segment = segments; segment < segments + count; segment++)
        for (int i = 0; i < (*segment)->layout.step_count; i++) {
            subject *twin = lm_map_get(&self->by_text, (*segment)->steps[i].text);
            if (twin)
                twin->copies++;
            else if ((*segment)->steps[i].choice)
                LM_TRY(add_subject(self, *segment, i));
        }
    return LAMINA_OK;
}

/* NULL when no subject has anything left to try. */
static subject *next_subject(const tuner *self) {
    subject *next = NULL;
    double most = -1;
    for (int i = 0; i < self->subject_count; i++) {
        subject *layer = self->subjects[i];
        const double claim = layer->copies * layer->best_us / (1 + layer->trials);
        if (claim > most && (!layer->expected.data || (layer->untried_count && layer->trials < MOST_TRIALS))) {
            most = claim;
            next = layer;
        }
    }
    return next;
}

static lamina_status meet(tuner *self, subject *layer) {
    lm_tensor *expected = &layer->expected;
    LM_TRY(lm_bench_run(&self->bench, layer->step, &layer->launch, expected));
    LM_ALLOCATED(expected->data = lm_arena_copy(&self->arena, expected->data, lm_tensor_bytes(expected), 1));
    LM_TRY(lm_bench_time(&self->bench, &layer->launch, layer->best_us, &layer->untuned_us));
    layer->best_us = layer->untuned_us;
    return list_candidates(self, layer);
}

static candidate take_most_hopeful(subject *layer) {
    candidate *chosen = layer->untried;
    double least = INFINITY;
    for (candidate *other = layer->untried; other < layer->untried + layer->untried_count; other++) {
        const double hope = lm_forecast_hope(layer->forecast, &other->change);
        if (hope < least) {
            least = hope;
            chosen = other;
        }
    }
    const candidate taken = *chosen;
    *chosen = layer->untried[--layer->untried_count];
    return taken;
}

/* The holder is timed again, since clocks and neighbours change. */
static lamina_status race(tuner *self, subject *layer, const candidate *trial, const lm_launch *launch, bool *wins) {
    double holder_us, time_us;
    LM_TRY(lm_bench_time(&self->bench, &layer->launch, layer->best_us, &holder_us));
    LM_TRY(lm_bench_time(&self->bench, launch, layer->best_us, &time_us));
    lm_forecast_learn(layer->forecast, &trial->change, time_us / holder_us * layer->best_us / layer->untuned_us);
    *wins = time_us < (1 - least_gain) * holder_us;
    if (*wins)
        LM_TRY(lm_bench_time(&self->bench, &layer->launch, layer->best_us, &holder_us));
    if ((*wins = *wins && time_us < (1 - least_gain) * holder_us))
        layer->best_us *= time_us / holder_us;
    return LAMINA_OK;
}

static void drop_program(lm_device *device, lm_program *program) {
    if (program->handle)
        lm_program_forget(program);
    device->driver->unload(device, program);
}

/* A tiling that the driver cannot build or run is passed over. */
static lamina_status try_one(tuner *self, subject *layer) {
    lm_device *device = self->bench.device;
    const candidate trial = take_most_hopeful(layer);
    lm_launch launch = layer->launch;
    lm_program program = {0};
    lm_tensor result;
    lamina_status status = LAMINA_OK;
    bool wins = false;
    layer->trials++;
    if (lm_gpu_build(device, layer->step, trial.tiling, &program, &launch) != LAMINA_OK ||
        launch.threads > program.max_threads ||
        lm_bench_run(&self->bench, layer->step, &launch, &result) != LAMINA_OK) {
        status = device->driver->wait(device);
    } else if (!lm_results_agree(&result, &layer->expected)) {
        self->search->wrong++;
    } else {
        self->search->tried++;
        status = race(self, layer, &trial, &launch, &wins);
    }
    drop_program(device, wins ? &layer->program : &program);
    if (wins) {
        layer->best = trial.tiling;
        layer->program = program;
        layer->launch = launch;
        layer->launch.program = &layer->program;
    }
    return status;
}

static lamina_status search_subjects(tuner *self) {
    double longest_us = 0;
    subject *layer;
    while ((layer = next_subject(self)) && lm_now_us() + longest_us < self->search->end_us) {
        const double start_us = lm_now_us();
        LM_TRY(layer->expected.data ? try_one(self, layer) : meet(self, layer));
        layer->spent_us += lm_now_us() - start_us;
        longest_us = fmax(longest_us, lm_now_us() - start_us);
        if (self->search->progress)
            self->search->progress(self->search->context);
    }
    self->search->is_complete = !layer;
    return LAMINA_OK;
}

static lamina_status set_choices(const tuner *self, const lm_gpu_segment *segment) {
    for (const lm_gpu_step *step = segment->steps; step < segment->steps + segment->layout.step_count; step++) {
        if (!step->choice)
            continue;
        const subject *layer = lm_map_get(&self->by_text, step->text);
        lm_choice *choice;
        LM_TRY(lm_choices_entry(segment->gpu->choices, step->choice, &choice));
        choice->variant = choice->best = layer->best == step->tiling ? 0 : layer->best + 1;
        choice->tried = choice->count - 1;
        choice->tuning_us = layer->spent_us / layer->copies;
    }
    return LAMINA_OK;
}

static lamina_status tune(tuner *self, lm_gpu_segment *const *segments, int count) {
    lm_device *device = self->bench.device;
    for (int i = 0; i < count; i++)
        LM_TRY(device->driver->replay(device, segments[i]->sequence, segments[i]->times_us));
    LM_TRY(find_subjects(self, segments, count));
    LM_TRY(search_subjects(self));
    for (int i = 0; i < count; i++)
        LM_TRY(set_choices(self, segments[i]));
    return LAMINA_OK;
}

lamina_status lm_gpu_tune(lm_gpu_segment *const *segments, int count, lm_gpu_search *search) {
    lm_device *device = segments[0]->gpu->device;
    tuner self = {.search = search, .bench = {.device = device}};
    const lamina_status status = tune(&self, segments, count);
    for (int i = 0; i < self.subject_count; i++)
        device->driver->unload(device, &self.subjects[i]->program);
    lm_bench_close(&self.bench);
    lm_arena_free(&self.arena);
    return status;
}
