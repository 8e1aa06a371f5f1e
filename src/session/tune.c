/* Each round changes one choice in every step at once, so a model's size does not lengthen the search. The changes that
 * win their regions are kept, and at the end must win again against the untuned plan. */
#include "session/tune.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "session/race.h"

enum { MOST_TURNS = 101, USUAL_SECONDS = 30, FINAL_RACES = 2 };

typedef struct search {
    lm_runtime *runtime;
    lm_choices *choices;
    const lm_graph *graph;
    const lamina_tensor *inputs;
    const lamina_tuning *tuning;
    lamina_tuned *result;
    lm_contender holder, challenger;
    lm_arena scratch; /* of one race */
    double start_us, budget_us;
    double planning_us; /* what making the latest contender took */
} search;

#define EACH_CHOICE(choice, self) \
    for (lm_choice * (choice) = (self)->choices->items; (choice) < (self)->choices->items + (self)->choices->count; \
         (choice)++)

static double spent_us(const search *self) {
    return lm_now_us() - self->start_us;
}

static lamina_status remake(search *self, lm_contender *contender) {
    const double start_us = lm_now_us();
    lm_contender_free(contender);
    LM_TRY(lm_contender_make(self->runtime, self->graph, self->inputs, contender));
    self->planning_us = lm_now_us() - start_us;
    return LAMINA_OK;
}

static lamina_status race_for(search *self, int turns, lm_race *race) {
    lm_arena_reset(&self->scratch);
    return lm_race_run(&self->holder, &self->challenger, turns, &self->scratch, race);
}

/* The turns that each of so many races can have in the time left. */
static int affordable_turns(const search *self, int races) {
    const double each_us = (self->budget_us - spent_us(self)) / races - 2 * self->planning_us;
    return (int)fmax(0, fmin(MOST_TURNS, each_us / (2 * LM_RUNS_PER_TURN * self->holder.run_us + 1)));
}

static int step_of(const lm_contender *contender, const lm_choice *choice) {
    return choice->node ? lm_contender_step(contender, choice->node) : -1;
}

static bool wins(const search *self, const lm_race *race, const lm_choice *choice) {
    const int step = step_of(&self->challenger, choice);
    return step >= 0 && race->is_won[race->region[LM_CHALLENGER][step]];
}

/* The most untried variants that any step has. */
static lamina_status count_rounds(search *self, int *rounds) {
    int *untried;
    LM_NEW(&self->scratch, untried, self->holder.description.step_count);
    *rounds = 0;
    EACH_CHOICE(choice, self) {
        const int step = step_of(&self->holder, choice);
        if (step >= 0)
            *rounds = (int)lm_max(*rounds, untried[step] += choice->count - 1 - choice->tried);
    }
    return LAMINA_OK;
}

/* Moves one choice of each step on to its next variant. */
static lamina_status propose(search *self) {
    bool *is_changed;
    LM_NEW(&self->scratch, is_changed, self->holder.description.step_count);
    EACH_CHOICE(choice, self) {
        const int step = step_of(&self->holder, choice);
        if (step >= 0 && !is_changed[step] && choice->tried + 1 < choice->count) {
            is_changed[step] = true;
            choice->variant = ++choice->tried;
            self->result->variants_tried++;
        }
    }
    return LAMINA_OK;
}

static double step_time_us(const lm_contender *contender, const lm_choice *choice) {
    const int step = step_of(contender, choice);
    return step < 0 ? 0 : contender->description.steps[step].time_us;
}

/* A round's time is charged to the choices on trial, as their steps share a run. */
static void charge(search *self, double round_us) {
    double on_trial_us = 0;
    EACH_CHOICE(choice, self) {
        on_trial_us += choice->variant != choice->best ? step_time_us(&self->holder, choice) : 0;
    }
    EACH_CHOICE(choice, self) {
        if (choice->variant != choice->best && on_trial_us > 0)
            choice->tuning_us += round_us * step_time_us(&self->holder, choice) / on_trial_us;
    }
}

static lamina_status play_round(search *self, int turns) {
    const double start_us = lm_now_us();
    lm_race race;
    LM_TRY(propose(self));
    LM_TRY(remake(self, &self->challenger));
    LM_TRY(race_for(self, turns, &race));
    charge(self, lm_now_us() - start_us);
    bool has_gained = false;
    EACH_CHOICE(choice, self) {
        if (choice->variant != choice->best && wins(self, &race, choice)) {
            choice->best = choice->variant;
            has_gained = true;
        }
        choice->variant = choice->best;
    }
    return has_gained ? remake(self, &self->holder) : LAMINA_OK;
}

/* Choices that were remembered for other shapes are never asked, and stay as they are. */
static lamina_status plan_untuned(search *self) {
    self->choices->is_untuned = true;
    const lamina_status status = remake(self, &self->holder);
    self->choices->is_untuned = false;
    return status;
}

static void show_time_spent(void *context) {
    const search *self = context;
    if (self->tuning->progress)
        self->tuning->progress(self->tuning->context, spent_us(self) / self->budget_us);
}

/* Of the untuned plan's time. */
static lamina_status gpu_share(search *self, double *share) {
    LM_TRY(lm_contender_time_steps(&self->holder));
    const lamina_plan *plan = &self->holder.description;
    double all_us = 0, gpu_us = 0;
    for (int i = 0; i < plan->step_count; i++) {
        all_us += plan->steps[i].time_us;
        gpu_us += strcmp(plan->steps[i].unit, "gpu") == 0 ? plan->steps[i].time_us : 0;
    }
    *share = all_us > 0 ? gpu_us / all_us : 1;
    return LAMINA_OK;
}

/* A GPU kernel has thousands of variants, each of which must be compiled, so its back end searches them one kernel at a
 * time. Its winners face the same final races as any other. */
static lamina_status explore_gpu(search *self) {
    const lm_segments *all = &self->holder.plan->segments;
    lm_gpu_segment **segments = NULL;
    int count = 0;
    for (int i = 0; i < all->count; i++)
        if (all->items[i].gpu)
            LM_PUSH(&self->scratch, segments, count, all->items[i].gpu);
    self->result->is_complete = true;
    if (!count)
        return LAMINA_OK;
    double share;
    const double first_run_us = self->holder.run_us; /* some drivers finish compiling then, once */
    LM_TRY(gpu_share(self, &share));
    self->planning_us -= fmax(0, first_run_us - self->holder.run_us);
    const double turn_us = 2 * LM_RUNS_PER_TURN * self->holder.run_us;
    const double race_us =
        3 * self->planning_us + fmax(LM_DECISIVE_TURNS * turn_us, fmin(MOST_TURNS * turn_us, self->budget_us / 20));
    const double left_us = self->budget_us - spent_us(self) - FINAL_RACES * race_us;
    lm_gpu_search kernels = {.end_us = lm_now_us() + share * left_us, show_time_spent, self};
    LM_TRY(lm_gpu_tune(segments, count, &kernels));
    self->result->variants_tried = kernels.tried;
    self->result->variants_wrong = kernels.wrong;
    self->result->is_complete = kernels.is_complete;
    return LAMINA_OK;
}

static lamina_status explore(search *self) {
    LM_TRY(plan_untuned(self));
    LM_TRY(explore_gpu(self));
    for (int round = 0, left;; round++) {
        LM_TRY(count_rounds(self, &left));
        if (self->tuning->progress)
            self->tuning->progress(self->tuning->context, fmax(spent_us(self) / self->budget_us,
                                                               (double)round / (round + left + FINAL_RACES)));
        if (!left || affordable_turns(self, 1 + FINAL_RACES) < LM_DECISIVE_TURNS) {
            self->result->is_complete &= !left;
            return LAMINA_OK;
        }
        LM_TRY(play_round(self, (int)lm_max(LM_DECISIVE_TURNS, affordable_turns(self, left + FINAL_RACES))));
    }
}

/* Leaves the untuned plan as the holder, the tuned one as the challenger, and `race` between them. */
static lamina_status confirm(search *self, lm_race *race) {
    LM_TRY(plan_untuned(self));
    LM_TRY(remake(self, &self->challenger));
    const int turns = (int)lm_max(self->result->variants_tried ? LM_DECISIVE_TURNS : 1, affordable_turns(self, 2));
    LM_TRY(race_for(self, turns, race));
    bool has_changed = false;
    EACH_CHOICE(choice, self) {
        if (choice->node && choice->variant && (race->is_lost || !wins(self, race, choice))) {
            choice->variant = 0;
            has_changed = true;
        }
        self->result->variants_kept += choice->node && choice->variant;
    }
    if (!has_changed)
        return LAMINA_OK;
    LM_TRY(remake(self, &self->challenger));
    return race_for(self, turns, race);
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_of(double *samples, int64_t row, int count) {
    qsort(samples + row * count, (size_t)count, sizeof *samples, by_value);
    return samples[row * count + count / 2];
}

static lamina_status summarise(search *self, const lm_race *race, lm_arena *arena) {
    lamina_tuned *result = self->result;
    lamina_tuned_step *steps;
    double *untuned_us; /* by region */
    LM_NEW(arena, steps, self->challenger.description.step_count);
    LM_NEW(&self->scratch, untuned_us, race->region_count);
    for (int i = 0; i < self->holder.description.step_count; i++)
        untuned_us[race->region[LM_HOLDER][i]] += median_of(race->step_us[LM_HOLDER], i, race->turns);
    result->steps = steps;
    result->step_count = self->challenger.description.step_count;
    for (int i = 0; i < result->step_count; i++) {
        steps[i].tuned_us = median_of(race->step_us[LM_CHALLENGER], i, race->turns);
        steps[i].untuned_us = untuned_us[race->region[LM_CHALLENGER][i]];
        untuned_us[race->region[LM_CHALLENGER][i]] = NAN;
    }
    EACH_CHOICE(choice, self) {
        if (step_of(&self->challenger, choice) >= 0)
            steps[step_of(&self->challenger, choice)].tuning_us += choice->tuning_us;
    }
    result->whole = (lamina_tuned_step){median_of(race->total_us[LM_HOLDER], 0, race->turns),
                                        median_of(race->total_us[LM_CHALLENGER], 0, race->turns), spent_us(self)};
    return LAMINA_OK;
}

static lamina_status run_search(search *self, lm_arena *arena) {
    lm_race race;
    LM_TRY(explore(self));
    LM_TRY(confirm(self, &race));
    return summarise(self, &race, arena);
}

lamina_status lm_tune(lm_runtime *runtime, const lm_graph *graph, const lamina_tensor *inputs,
                      const lamina_tuning *tuning, lm_arena *arena, lamina_tuned *result) {
    search self = {.runtime = runtime,
                   .choices = &runtime->choices,
                   .graph = graph,
                   .inputs = inputs,
                   .tuning = tuning,
                   .result = result,
                   .start_us = lm_now_us(),
                   .budget_us = 1e6 * (tuning->seconds > 0 ? tuning->seconds : USUAL_SECONDS)};
    *result = (lamina_tuned){0};
    self.choices->is_searching = true;
    const lamina_status status = run_search(&self, arena);
    self.choices->is_searching = false;
    EACH_CHOICE(choice, &self) {
        *choice = (lm_choice){.key = choice->key, .variant = status != LAMINA_OK && choice->node ? 0 : choice->variant};
    }
    lm_contender_free(&self.holder);
    lm_contender_free(&self.challenger);
    lm_arena_free(&self.scratch);
    return status;
}
