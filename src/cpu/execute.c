#include <stdatomic.h>

#include "base/clock.h"
#include "base/machine.h"
#include "cpu/planner.h"

/* Below this a step takes less time than its threads would spend passing data between their caches. */
enum { SHARED_STEP_CYCLES = 8000 };

typedef struct execution {
    lm_cpu_segment *segment;
    const lm_cpu_memory *memory;
    bool timed;
    lamina_status status;
    atomic_int failed_step;
} execution;

static bool is_shared(const lm_step *step) {
    return step->run && step->cycles >= SHARED_STEP_CYCLES;
}

static void run_steps(void *argument, int member) {
    execution *state = argument;
    lm_cpu_segment *segment = state->segment;
    lm_team *team = segment->cpu->team;
    lm_step_run run = {.kernels = segment->cpu->kernels,
                       .base = segment->layout.base,
                       .scratch =
                           state->memory->arena + segment->tensor_bytes + (size_t)member * segment->scratch_bytes,
                       .scratch_stride = segment->scratch_bytes,
                       .thread = member,
                       .team = team};
    const bool timed = state->timed && member == 0;
    if (run.kernels->enter)
        run.kernels->enter();
    double started = timed ? lm_now_us() : 0;
    for (int i = 0; i < segment->layout.step_count; i++) {
        const lm_step *step = &segment->steps[i];
        run.threads = is_shared(step) ? lm_team_size(team) : 1;
        if (member < run.threads && state->failed_step >= i) {
            if (step->run)
                step->run(step->work, &run);
            else if ((state->status = lm_run_reference(step->work, &run, state->memory->scratch)) != LAMINA_OK)
                state->failed_step = i;
        }
        if (is_shared(step) || (i + 1 < segment->layout.step_count && is_shared(step + 1)))
            lm_team_barrier(team);
        if (timed) {
            const double now = lm_now_us();
            segment->layout.records[i].time_us = now - started;
            started = now;
        }
    }
    if (run.kernels->leave)
        run.kernels->leave();
}

lamina_status lm_cpu_run(lm_cpu_segment *segment, const lm_cpu_memory *memory, bool timed) {
    const lm_graph *graph = segment->layout.graph;
    for (int i = 0; i < segment->layout.buffer_count; i++) {
        if (i < graph->input_count)
            segment->layout.base[i] = memory->inputs[i];
        else if (i < graph->input_count + graph->output_count)
            segment->layout.base[i] = memory->outputs[i - graph->input_count];
        else if (segment->layout.buffers[i].bytes)
            segment->layout.base[i] = memory->arena + segment->layout.buffers[i].offset;
    }
    execution state = {segment, memory, timed, LAMINA_OK, segment->layout.step_count};
    int first_shared = 0;
    while (first_shared < segment->layout.step_count && !is_shared(&segment->steps[first_shared]))
        first_shared++;
    if (first_shared < segment->layout.step_count) {
        LM_TRY(lm_team_run(segment->cpu->team, run_steps, &state));
    } else { /* waking the team would take longer than the run */
        const unsigned long mode = lm_flush_denormals();
        run_steps(&state, 0);
        lm_restore_denormals(mode);
    }
    return state.status;
}

size_t lm_cpu_arena_bytes(const lm_cpu_segment *segment) {
    return segment->tensor_bytes + (size_t)lm_team_size(segment->cpu->team) * segment->scratch_bytes;
}

lm_step_record *lm_cpu_records(const lm_cpu_segment *segment, int *count) {
    *count = segment->layout.step_count;
    return segment->layout.records;
}
