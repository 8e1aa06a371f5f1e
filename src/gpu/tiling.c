#include "gpu/tiling.h"

#include <math.h>

static int value_count(const lm_family *family, int knob) {
    int count = 1;
    while (count < LM_KNOB_VALUES && family->values[knob][count])
        count++;
    return count;
}

int lm_tiling_count(const lm_family *family) {
    int count = 1;
    for (int knob = 0; knob < LM_KNOBS; knob++)
        count *= value_count(family, knob);
    return count;
}

lm_tiling lm_tiling_of(const lm_family *family, int number, int places[LM_KNOBS]) {
    lm_tiling tiling;
    for (int knob = 0; knob < LM_KNOBS; knob++) {
        const int count = value_count(family, knob);
        tiling.knob[knob] = family->values[knob][number % count];
        if (places)
            places[knob] = number % count;
        number /= count;
    }
    return tiling;
}

/* The busiest unit is held up by the largest of three things: issuing its groups' instructions, moving their bytes, and
 * each wave's chain of loads, which other groups cannot shorten. They overlap imperfectly. */
static double cycles_of(const lm_device_facts *facts, const lm_work *work) {
    enum { UNIT_REGISTERS = 65536, UNIT_SHARED_BYTES = 65536, UNIT_GROUPS = 16, BYTES_PER_CYCLE = 32, START = 40 };
    const int64_t threads = lm_round_up(work->threads, facts->warp), groups = lm_ceil_div(work->groups, facts->units);
    const int64_t room = lm_min(lm_min(facts->resident, UNIT_REGISTERS / work->registers) / threads,
                                lm_min(UNIT_SHARED_BYTES / (work->shared_bytes + 1), UNIT_GROUPS));
    const double waves = (double)lm_ceil_div(groups, lm_max(room, 1));
    const double spilling = pow(fmax(1, (double)work->registers / facts->registers), 2);
    const double issuing = (double)(groups * threads) * work->issues * spilling / facts->lanes;
    const double moving = (double)groups * work->bytes / BYTES_PER_CYCLE;
    const double waiting = facts->latency ? waves * (work->waits * facts->latency + 2 * work->issues) : 0;
    return 0.75 * fmax(issuing, fmax(moving, waiting)) + 0.25 * (issuing + moving + waiting) + (double)groups * START;
}

double lm_tiling_cost(const lm_family *family, const lm_problem *problem, const lm_device_facts *facts, int number,
                      lm_work *work) {
    enum { MOST_REGISTERS = 168 };
    const lm_tiling tiling = lm_tiling_of(family, number, NULL);
    if (tiling.vector > problem->widest || !family->work_of(problem, facts, &tiling, work) ||
        work->threads > facts->max_threads || work->shared_bytes > facts->shared_bytes ||
        work->registers > MOST_REGISTERS || work->groups * work->threads > INT32_MAX)
        return INFINITY;
    return cycles_of(facts, work);
}

int lm_cheapest_tiling(const lm_family *family, const lm_problem *problem, const lm_device_facts *facts) {
    int best = -1;
    double least = INFINITY;
    for (int number = 0, count = lm_tiling_count(family); number < count; number++) {
        const double cost = lm_tiling_cost(family, problem, facts, number, &(lm_work){0});
        if (cost < least) {
            least = cost;
            best = number;
        }
    }
    return best;
}
