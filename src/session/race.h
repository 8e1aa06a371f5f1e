/* Times two plans of one model against each other, part by part. */
#pragma once

#include "base/map.h"
#include "session/plan.h"

/* A plan made with the choices that its runtime had at the time. All zero is none. */
typedef struct lm_contender {
    lm_plan_cache cache;
    lm_plan *plan;
    lm_arena arena;
    lamina_plan description;
    lm_map step_by_node;
    const lamina_tensor *inputs;
    lamina_tensor *outputs;
    double run_us; /* of its latest run */
} lm_contender;

/* Plans and runs it once. Free it whether or not this succeeds. */
lamina_status lm_contender_make(lm_runtime *runtime, const lm_graph *graph, const lamina_tensor *inputs,
                                lm_contender *contender);
void lm_contender_free(lm_contender *contender);
/* Runs it once more, and puts each step's time in its description. */
lamina_status lm_contender_time_steps(lm_contender *contender);
/* The step that holds the node of that name, or -1. */
int lm_contender_step(const lm_contender *contender, const char *node);

enum { LM_HOLDER, LM_CHALLENGER };

/* Plans may fuse differently, so they are compared by regions: the smallest sets of steps that hold the same nodes on
 * both sides. */
typedef struct lm_race {
    int turns;
    int *region[2];      /* by side and step */
    int region_count;    /* no region's number reaches it */
    double *step_us[2];  /* by side, step and turn */
    double *total_us[2]; /* by side and turn, with the per-step timers off */
    bool *is_won;        /* by region: the challenger is faster there, beyond noise */
    bool is_lost;        /* the challenger is slower as a whole, beyond noise */
} lm_race;

/* The fewest turns in which a region can be won. */
enum { LM_DECISIVE_TURNS = 11 };
/* A turn runs each side this often. */
enum { LM_RUNS_PER_TURN = 2 };

lamina_status lm_race_run(lm_contender *holder, lm_contender *challenger, int turns, lm_arena *arena, lm_race *race);
