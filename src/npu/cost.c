/* The cost model: from work to time, by the target's rates. */
#include "base/pages.h"
#include "npu/steps.h"

enum { FEW_NODES = 100 };

static double at_rate(double amount, double rate) {
    return rate > 0 ? amount / rate : 0;
}

static double larger(double a, double b) {
    return a > b ? a : b;
}

lm_step_time lm_step_time_of(const lm_target *target, const lm_npu_step *step) {
    const lm_processor *processor = lm_processor_of(target, step);
    const lm_work *work = &step->work;
    const lm_engine *engine = work->engine;
    if (!engine)
        return (lm_step_time){0};
    /* The array, its feed of weights and its output stage are a pipeline. */
    const double array = work->tiles * engine->cycles + work->tile_rows * engine->row_cycles;
    const double output =
        work->outputs * larger(engine->output_cycles, step->closed_by ? step->closed_by->output_cycles : 0);
    const double compute = larger(larger(array, output), at_rate(work->weights_fed, processor->weights.per_cycle));

    const double packing = processor->weights.size_factor, stored = work->weight_bytes * packing + work->constants;
    const double own_rate = processor->memory.weights.bytes_per_cycle;
    const double weights = at_rate(stored, own_rate);
    const double external =
        at_rate(work->external + (own_rate > 0 ? 0 : stored), processor->memory.external.bytes_per_cycle);
    const double on_chip =
        at_rate(work->on_chip + work->buffered_weight_bytes * packing, processor->memory.on_chip.bytes_per_cycle);

    const double busy = compute + processor->layer_cycles;
    const double longest = larger(larger(busy, weights), larger(external, on_chip));
    const double cycles = longest + (1 - processor->overlap) * (busy + weights + external + on_chip - longest);
    return (lm_step_time){compute, cycles, cycles / processor->mhz};
}

double lm_crossing_us(const lm_npu_network *network) {
    const lm_target *target = network->target;
    return network->npu_segments * target->crossing.us +
           at_rate(network->crossing_bytes, target->crossing.bytes_per_us);
}

lm_npu_time lm_npu_time_of(const lm_npu_network *network) {
    const lm_target *target = network->target;
    lm_npu_time time = {.crossing_us = lm_crossing_us(network)};
    for (int i = 0; i < network->step_count; i++)
        *(network->steps[i]->lead->on_host ? &time.host_us : &time.npu_us) +=
            lm_step_time_of(target, network->steps[i]).us;
    time.total_us = time.npu_us + time.host_us + time.crossing_us;
    return time;
}

lamina_status lm_npu_plan(lm_arena *arena, const lm_target *target, const lm_graph *graph, lm_supposition supposed,
                          lm_npu_network *network) {
    *network = (lm_npu_network){.arena = arena, .target = target, .graph = graph, .supposed = supposed};
    if (graph->node_count > FEW_NODES) /* faults on small pages would take longer than the planning */
        lm_arena_expect(arena, LM_HUGE_PAGE - LM_CACHE_LINE);
    LM_TRY(lm_npu_build(network));
    LM_TRY(lm_npu_partition(network));
    LM_TRY(lm_npu_fuse(network));
    LM_TRY(lm_npu_place(network));
    return lm_npu_count(network);
}
