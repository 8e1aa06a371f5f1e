/* Where to cut a network, so that its decoding is left to the host. */
#include "npu/estimate.h"

lamina_status lm_npu_suppose(const lm_npu_network *network, lm_supposition supposed, lm_arena *scratch,
                             lm_npu_time *time) {
    lm_npu_network changed;
    supposed.memos = network->supposed.memos;
    lm_arena_reset(scratch);
    LM_TRY(lm_npu_plan(scratch, network->target, network->graph, supposed, &changed));
    *time = lm_npu_time_of(&changed);
    return LAMINA_OK;
}

/* A layer with weights belongs on the NPU, unless they are so few that it is only a weighted mean in a decoder. */
static bool is_trunk(const lm_operation *operation) {
    enum { FEW = 32 };
    return operation->macs > 0 && operation->weights > FEW;
}

/* Marks the layers with weights, their groups, and all that leads to them. */
static void mark_trunk(const lm_npu_network *network, bool *trunk) {
    for (int n = network->operation_count - 1; n >= 0; n--) {
        const lm_operation *operation = &network->operations[n];
        trunk[operation->index] |= is_trunk(operation->lead);
        for (int i = 0; i < operation->input_count && trunk[operation->index]; i++)
            if (operation->inputs[i]->producer)
                trunk[operation->inputs[i]->producer->index] = true;
    }
}

/* Marks what follows the trunk: all of it, or only from its first fall-backs on. Returns whether there are any. */
static bool mark_tail(const lm_npu_network *network, const bool *trunk, bool whole, bool *tail) {
    bool falls_back = false;
    for (int n = 0; n < network->operation_count; n++) {
        const lm_operation *operation = &network->operations[n];
        if (trunk[operation->index])
            continue;
        tail[operation->index] = whole || operation->on_host;
        falls_back |= operation->on_host;
        for (int i = 0; i < operation->input_count; i++)
            tail[operation->index] |= operation->inputs[i]->producer && tail[operation->inputs[i]->producer->index];
    }
    return falls_back;
}

/* The head gives what the tail reads of it, and the model's outputs that it makes itself. */
static lamina_status find_boundary(const lm_npu_network *network, lm_tail *tail) {
    bool feeds_tail = false;
    for (int n = 0; n < network->operation_count; n++) {
        const lm_operation *operation = &network->operations[n];
        const bool in_tail = tail->nodes[operation->index];
        for (int i = 0; i < operation->input_count && in_tail; i++)
            if (operation->inputs[i]->producer && !tail->nodes[operation->inputs[i]->producer->index]) {
                LM_PUSH(network->arena, tail->boundary, tail->boundary_count, operation->read[i]);
                feeds_tail = true;
            }
        for (int i = 0; i < operation->output_count && !in_tail; i++)
            if (operation->outputs[i]->as_output)
                LM_PUSH(network->arena, tail->boundary, tail->boundary_count, operation->outputs[i]->as_output);
    }
    if (!feeds_tail)
        tail->nodes = NULL;
    return LAMINA_OK;
}

lamina_status lm_find_tail(const lm_npu_network *network, lm_arena *scratch, lm_tail *tail) {
    const double now_us = lm_npu_time_of(network).total_us;
    bool *trunk;
    *tail = (lm_tail){0};
    LM_NEW(network->arena, trunk, network->graph->node_count);
    mark_trunk(network, trunk);
    for (int whole = 0; whole < 2 && network->npu_segments; whole++) {
        bool *nodes;
        LM_NEW(network->arena, nodes, network->graph->node_count);
        const bool falls_back = mark_tail(network, trunk, whole, nodes);
        lm_tail candidate = {.nodes = nodes};
        LM_TRY(find_boundary(network, &candidate));
        if (!candidate.nodes)
            continue;
        LM_TRY(lm_npu_suppose(network, (lm_supposition){.cut_off = nodes}, scratch, &candidate.time));
        if (tail->nodes ? candidate.time.total_us < tail->time.total_us
                        : falls_back || candidate.time.total_us < (1 - LM_LEAST_GAIN) * now_us)
            *tail = candidate;
    }
    return LAMINA_OK;
}
