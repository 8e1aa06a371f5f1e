/* A plan: a graph made ready for one set of input shapes.
 *
 * Its head holds every node whose shapes are known beforehand, and is the back ends'. The first shape that
 * depends on data ends it. The nodes from there on are shaped as they are reached: a heavy one, and each subgraph, then
 * gets a nested plan, and the rest run their references. */
#pragma once

#include "session/floors.h"
#include "session/segments.h"

typedef struct lm_plan lm_plan;

/* Plans by graph and input shapes. The one unused for longest makes room. */
typedef struct lm_plan_cache {
    struct lm_plan_slot *slots;
    int count;
    bool is_nested; /* its plans are made during runs, too late to compile kernels, and so stay on the CPU */
} lm_plan_cache;

/* What a session's plans share. Segments never run inside one another, so one arena serves them all. */
typedef struct lm_runtime {
    lm_cpu cpu;
    lm_gpu gpu; /* with no device on the CPU */
    bool references_only;
    bool timed;
    char *arena;
    size_t arena_bytes;
    lm_arena scratch;
    lm_choices choices;
    lm_rates rates;
} lm_runtime;

/* After its plans. */
void lm_runtime_free(lm_runtime *runtime);

/* A node that is shaped at run time. */
typedef struct lm_late_node {
    lm_node *node;
    lm_graph *alone;  /* a graph of just this node, if it is worth a nested plan */
    bool takes_input; /* nothing else reads input 0, whose memory can become the output's */
    lm_step_record record;
} lm_late_node;

struct lm_plan {
    lm_runtime *runtime;
    lm_arena arena;
    lm_graph *graph; /* lowered */
    lm_graph *head;  /* the part of it with known shapes */
    lm_segments segments;
    void **inputs, **outputs; /* of the head */
    lm_late_node *late;
    int late_count;
    lm_tensor *values; /* by tensor id, in the current run; only where there are late nodes */
    lm_plan_cache nested;
    lm_arena late_scratch;
    lm_arena results; /* what a run leaves: late tensors, and outputs that the caller gave no memory for */
    bool has_run, is_timed;
};

/* The plan of `graph` for the types and shapes of `inputs`, made if it is new. */
lamina_status lm_plan_find(lm_plan_cache *cache, lm_runtime *runtime, const lm_graph *graph,
                           const lamina_tensor *inputs, lm_plan **plan);
void lm_plan_cache_free(lm_plan_cache *cache);

/* As lamina_session_run, on inputs that have been checked. */
lamina_status lm_plan_run(lm_plan *plan, const lamina_tensor *inputs, lamina_tensor *outputs);

/* The public form of the plan's steps, in `arena`. */
lamina_status lm_plan_describe(const lm_plan *plan, lm_arena *arena, lamina_plan *description);
/* Brings the times in such a description up to date. */
void lm_plan_update_times(const lm_plan *plan, lamina_plan *description);
