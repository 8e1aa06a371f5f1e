/* The CPU back end: plans a run of lowered nodes with static shapes, and executes it. */
#pragma once

#include "base/team.h"
#include "cpu/kernel/kernels.h"
#include "cpu/weights.h"
#include "graph/choices.h"
#include "graph/layout/record.h"
#include "graph/op.h"

/* What a session's plans have in common. */
typedef struct lm_cpu {
    const lm_kernels *kernels;
    lamina_precision precision;
    lamina_fuse fuse;
    lm_team *team;
    lm_weight_store *weights;
    lm_choices *choices; /* or NULL */
} lm_cpu;

/* The answers that lm_lowering asks for. */
bool lm_cpu_can_chain(const lm_node *node);
bool lm_cpu_can_lead(const lm_node *node);
lamina_type lm_cpu_byte_type(const lm_cpu *cpu);

typedef struct lm_cpu_segment lm_cpu_segment;

/* Plans `graph`, whose shapes are all known, in its arena. The segment keeps the graph and writes to its tensors. */
lamina_status lm_cpu_plan(const lm_cpu *cpu, lm_graph *graph, lm_cpu_segment **segment);

size_t lm_cpu_arena_bytes(const lm_cpu_segment *segment);
lm_step_record *lm_cpu_records(const lm_cpu_segment *segment, int *count);

/* `inputs` and `outputs` are dense, in the graph's order. `scratch` serves references. */
typedef struct lm_cpu_memory {
    char *arena;
    void *const *inputs, *const *outputs;
    lm_arena *scratch;
} lm_cpu_memory;

/* With `timed`, sets each record's time. */
lamina_status lm_cpu_run(lm_cpu_segment *segment, const lm_cpu_memory *memory, bool timed);
