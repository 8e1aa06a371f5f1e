#include "session/race.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"

static const double least_gain = 0.02;
/* How far, in standard deviations, the count of turns won must lie above what chance would give. */
static const double deviations = 2.6;

static lamina_status run_once(lm_contender *contender, bool timed) {
    lm_runtime *runtime = contender->plan->runtime;
    const bool was_timed = runtime->timed;
    memset(contender->outputs, 0, (size_t)contender->plan->graph->output_count * sizeof *contender->outputs);
    runtime->timed = timed;
    const double start_us = lm_now_us();
    const lamina_status status = lm_plan_run(contender->plan, contender->inputs, contender->outputs);
    contender->run_us = lm_now_us() - start_us;
    runtime->timed = was_timed;
    return status;
}

lamina_status lm_contender_make(lm_runtime *runtime, const lm_graph *graph, const lamina_tensor *inputs,
                                lm_contender *contender) {
    *contender = (lm_contender){.inputs = inputs};
    LM_NEW(&contender->arena, contender->outputs, graph->output_count);
    LM_TRY(lm_plan_find(&contender->cache, runtime, graph, inputs, &contender->plan));
    LM_TRY(run_once(contender, false));
    LM_TRY(lm_plan_describe(contender->plan, &contender->arena, &contender->description));
    const lamina_step *steps = contender->description.steps;
    for (const lamina_step *step = steps; step < steps + contender->description.step_count; step++)
        for (int i = 0; i < step->part_count; i++)
            LM_TRY(lm_map_put(&contender->step_by_node, &contender->arena, step->parts[i].name, (void *)step));
    return LAMINA_OK;
}

void lm_contender_free(lm_contender *contender) {
    lm_plan_cache_free(&contender->cache);
    lm_arena_free(&contender->arena);
    *contender = (lm_contender){0};
}

lamina_status lm_contender_time_steps(lm_contender *contender) {
    LM_TRY(run_once(contender, true));
    lm_plan_update_times(contender->plan, &contender->description);
    return LAMINA_OK;
}

int lm_contender_step(const lm_contender *contender, const char *node) {
    const lamina_step *step = lm_map_get(&contender->step_by_node, node);
    return step ? (int)(step - contender->description.steps) : -1;
}

static int root_of(int *parent, int item) {
    while (parent[item] != item)
        item = parent[item] = parent[parent[item]];
    return item;
}

static void join(int *parent, int a, int b) {
    const int root = root_of(parent, a);
    parent[root] = root_of(parent, b);
}

/* The same upload or download in the other plan, or -1. */
static int twin_transfer(const lamina_step *step, const lamina_plan *other) {
    for (int i = 0; i < other->step_count && strcmp(step->kernel, "transfer") == 0; i++)
        if (strcmp(step->op, other->steps[i].op) == 0 && strcmp(step->name, other->steps[i].name) == 0)
            return i;
    return -1;
}

/* A change of layout has no node, and goes with the step that it serves. */
static lamina_status find_regions(lm_contender *const sides[2], lm_arena *arena, lm_race *race) {
    const int first[2] = {0, sides[0]->description.step_count};
    race->region_count = first[1] + sides[1]->description.step_count;
    int *parent;
    LM_NEW(arena, parent, race->region_count);
    for (int i = 0; i < race->region_count; i++)
        parent[i] = i;
    for (int side = 0; side < 2; side++) {
        const lamina_plan *plan = &sides[side]->description;
        race->region[side] = parent + first[side];
        for (int i = 0; i < plan->step_count; i++) {
            const int twin = twin_transfer(&plan->steps[i], &sides[!side]->description);
            if (twin >= 0)
                join(parent, first[side] + i, first[!side] + twin);
            else if (!plan->steps[i].part_count)
                join(parent, first[side] + i, first[side] + (int)(i + 1 < plan->step_count ? i + 1 : lm_max(i - 1, 0)));
            for (int k = 0; k < plan->steps[i].part_count; k++) {
                const int other = lm_contender_step(sides[!side], plan->steps[i].parts[k].name);
                if (other >= 0)
                    join(parent, first[side] + i, first[!side] + other);
            }
        }
    }
    for (int i = 0; i < race->region_count; i++)
        parent[i] = root_of(parent, i);
    return LAMINA_OK;
}

static bool is_beyond_chance(int wins, int turns) {
    return turns >= LM_DECISIVE_TURNS && wins >= (turns + deviations * sqrt(turns)) / 2;
}

static lamina_status judge(lm_contender *const sides[2], lm_arena *arena, lm_race *race) {
    const int64_t turns = race->turns;
    double *lead_us; /* by region and turn */
    LM_NEW(arena, lead_us, race->region_count * turns);
    LM_NEW(arena, race->is_won, race->region_count);
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < sides[side]->description.step_count; i++)
            for (int turn = 0; turn < turns; turn++)
                lead_us[race->region[side][i] * turns + turn] +=
                    race->step_us[side][i * turns + turn] * (side == LM_HOLDER ? 1 - least_gain : -1);
    for (int region = 0; region < race->region_count; region++) {
        int wins = 0;
        for (int turn = 0; turn < turns; turn++)
            wins += lead_us[region * turns + turn] > 0;
        race->is_won[region] = is_beyond_chance(wins, race->turns);
    }
    int losses = 0;
    for (int turn = 0; turn < turns; turn++)
        losses += race->total_us[LM_CHALLENGER][turn] > race->total_us[LM_HOLDER][turn];
    race->is_lost = is_beyond_chance(losses, race->turns);
    return LAMINA_OK;
}

/* The first run also brings back what the other side pushed out of the caches. */
static lamina_status take_turn(lm_contender *contender, int side, int turn, lm_race *race) {
    LM_TRY(run_once(contender, false));
    race->total_us[side][turn] = contender->run_us;
    LM_TRY(lm_contender_time_steps(contender));
    for (int i = 0; i < contender->description.step_count; i++)
        race->step_us[side][(int64_t)i * race->turns + turn] = contender->description.steps[i].time_us;
    return LAMINA_OK;
}

lamina_status lm_race_run(lm_contender *holder, lm_contender *challenger, int turns, lm_arena *arena, lm_race *race) {
    lm_contender *const sides[2] = {[LM_HOLDER] = holder, [LM_CHALLENGER] = challenger};
    *race = (lm_race){.turns = turns};
    for (int side = 0; side < 2; side++) {
        LM_NEW(arena, race->step_us[side], (int64_t)sides[side]->description.step_count * turns);
        LM_NEW(arena, race->total_us[side], turns);
    }
    for (int turn = 0; turn < turns; turn++)
        for (int side = 0; side < 2; side++)
            LM_TRY(take_turn(sides[side], side, turn, race));
    LM_TRY(find_regions(sides, arena, race));
    return judge(sides, arena, race);
}
