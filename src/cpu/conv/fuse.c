/* Which layers run as one. A layer that needs a padded window gains by having its producer write it, in place of a
 * copy; a depthwise layer does little with each value, and so also gains from leaving its results in cache. The price
 * is that every layer goes over its weights once per band, and that threads repeat the rows at which they meet. */
#include "base/machine.h"
#include "cpu/conv/conv.h"

enum { ROWS_PER_REPEATED_ROW = 7 };

bool lm_conv_may_fuse(const lm_planner *planner, const lm_conv_pipeline *pipeline, const lm_conv_problem *next) {
    const lm_conv *last = &pipeline->layers[pipeline->count - 1];
    if (next->arithmetic == LM_CONV_HYBRID || last->problem.node->op != LM_OP_CONV ||
        last->problem.channel_axis != next->channel_axis || lm_conv_reach(last) > last->tile)
        return false;
    int64_t windows = next->y.kernel > 1;
    for (const lm_conv *layer = pipeline->layers + 1; layer <= last; layer++)
        windows += layer->problem.y.kernel > 1;
    const int64_t threads = lm_team_size(planner->cpu->team);
    if (threads > 1 && next->items * next->y.out < ROWS_PER_REPEATED_ROW * threads * lm_max(windows, 1))
        return false;

    if (lm_conv_is_depthwise(next))
        return last->method == LM_CONV_GEMM;
    /* The last place is left empty, so that the next pipeline begins with a layer that reads its input in place. */
    if (last->method == LM_CONV_DEPTHWISE)
        return pipeline->count + 1 < LM_MAX_FUSED_LAYERS;
    const int64_t bytes =
        next->y.in * next->x.in * next->groups * next->in_channels * lm_storage_bytes(last->output.storage);
    /* A 1x1 layer needs no window, and so gains only where its input would leave the cache. */
    return bytes >= (int64_t)lm_l2_cache_bytes() * (next->y.kernel > 1 ? 1 : 4) / 2;
}

bool lm_conv_gains_from_fusing(const lm_planner *planner, const lm_conv_pipeline *pipeline, const lm_conv *next) {
    if (next->method == LM_CONV_DEPTHWISE && pipeline->count == 1 && lm_team_size(planner->cpu->team) == 1)
        return true; /* its bands are made long enough for weights that stream */
    int64_t bytes = next->gemm ? lm_conv_weight_bytes(next) : 0;
    for (const lm_conv *layer = pipeline->layers; layer < next; layer++)
        bytes += layer->gemm ? lm_conv_weight_bytes(layer) : 0;
    return bytes <= (int64_t)lm_l2_cache_bytes() / 2;
}
