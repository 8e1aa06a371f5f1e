/* From operations to the steps that a chip runs, the work in each, and its time. */
#pragma once

#include "npu/network.h"

/* What a step asks of its processor. It depends on shapes and capacities and on no rate, so a fit counts it once. */
typedef struct lm_work {
    const lm_engine *engine; /* NULL for a step that costs nothing */
    double tiles, tile_rows, outputs;
    double weights_fed;           /* to the array, as often as it needs them */
    double weight_bytes;          /* as stored */
    double buffered_weight_bytes; /* read again from on-chip memory */
    /* The bytes that each bus could have moved in the time that the tensors take. */
    double on_chip, external, constants;
    double bytes_read, bytes_written;
} lm_work;

/* A fused group, or a stage that the compiler adds for one operation. */
struct lm_npu_step {
    lm_traits traits;
    lm_loops loops;
    lm_operation *lead; /* of a stage, the operation that it serves */
    bool is_stage, is_view;
    lm_operation **members, **views; /* views of its result cost nothing, and only add their names */
    int member_count, view_count;
    const lm_fusion *closed_by;
    lm_value **inputs, **outputs;
    int input_count, output_count;
    int position;
    lm_work work;
};

static inline const lm_processor *lm_processor_of(const lm_target *target, const lm_npu_step *step) {
    return step->lead->on_host ? &target->host : &target->npu;
}

/* The value that owns this one's memory. */
lm_value *lm_buffer_of(lm_value *value);

/* In order, after the partitioner: */
lamina_status lm_npu_fuse(lm_npu_network *network);  /* makes the steps */
lamina_status lm_npu_place(lm_npu_network *network); /* decides which tensors stay on the chip */
lamina_status lm_npu_count(lm_npu_network *network); /* sets each step's work */

/* All of the above, from an inferred graph. */
lamina_status lm_npu_plan(lm_arena *arena, const lm_target *target, const lm_graph *graph, lm_supposition supposed,
                          lm_npu_network *network);

typedef struct lm_step_time {
    double compute_cycles, cycles, us;
} lm_step_time;

lm_step_time lm_step_time_of(const lm_target *target, const lm_npu_step *step);
double lm_crossing_us(const lm_npu_network *network);

typedef struct lm_npu_time {
    double npu_us, host_us, crossing_us, total_us;
} lm_npu_time;

lm_npu_time lm_npu_time_of(const lm_npu_network *network);
