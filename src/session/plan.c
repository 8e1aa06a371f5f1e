#include "session/plan.h"

#include <stdlib.h>
#include <string.h>

#include "graph/decode.h"
#include "graph/uses.h"
#include "session/partition.h"

enum { PLANS_PER_GRAPH = 4 };

struct lm_plan_slot {
    const lm_graph *graph;
    lm_plan *plans[PLANS_PER_GRAPH]; /* the latest first */
};

static void free_plan(lm_plan *plan) {
    if (!plan)
        return;
    lm_plan_cache_free(&plan->nested);
    lm_segments_free(&plan->segments);
    lm_arena_free(&plan->late_scratch);
    lm_arena_free(&plan->results);
    lm_arena_free(&plan->arena);
    free(plan);
}

void lm_plan_cache_free(lm_plan_cache *cache) {
    for (int i = 0; i < cache->count; i++)
        for (int k = 0; k < PLANS_PER_GRAPH; k++)
            free_plan(cache->slots[i].plans[k]);
    free(cache->slots);
    *cache = (lm_plan_cache){0};
}

void lm_runtime_free(lm_runtime *runtime) {
    lm_team_free(runtime->cpu.team);
    if (runtime->gpu.device)
        runtime->gpu.device->driver->close(runtime->gpu.device);
    free(runtime->arena);
    lm_arena_free(&runtime->scratch);
    lm_arena_free(&runtime->choices.arena);
}

static lamina_status copy_tensor(lm_graph *graph, const lm_tensor *tensor, lm_tensor **copy) {
    *copy = NULL;
    if (!tensor)
        return LAMINA_OK;
    LM_TRY(lm_graph_add_tensor(graph, tensor->name, tensor->type, tensor->shape, copy));
    (*copy)->quant = tensor->quant;
    (*copy)->data = tensor->data;
    return LAMINA_OK;
}

/* Its inputs are the node's computed ones, in order. */
static lamina_status graph_of_node(lm_arena *arena, const lm_node *node, lm_graph **alone) {
    lm_node *copy;
    lm_tensor *output;
    LM_TRY(lm_graph_create(arena, node->name, alone));
    LM_TRY(copy_tensor(*alone, node->output[0], &output));
    LM_TRY(lm_node_create(arena, node->name, node->op, node->input, node->input_count, &output, 1, &copy));
    copy->attrs = node->attrs;
    copy->attr_count = node->attr_count;
    for (int i = 0; i < node->input_count; i++) {
        LM_TRY(copy_tensor(*alone, node->input[i], &copy->input[i]));
        if (copy->input[i] && !copy->input[i]->data)
            LM_TRY(lm_graph_add_input(*alone, copy->input[i]));
    }
    LM_TRY(lm_graph_add_output(*alone, output));
    return lm_graph_add_node(*alone, copy);
}

static bool can_take_input(const lm_uses *uses, const lm_node *node) {
    const lm_tensor *input = lm_input(node, 0);
    if (!input || !input->producer || input->data || !lm_sole_reader(uses, input) || node->output_count != 1 ||
        !node->output[0] || input->quant.count || node->output[0]->quant.count || lm_has_clamp(node))
        return false;
    const bool scatters = node->op == LM_OP_SCATTER_ELEMENTS || node->op == LM_OP_SCATTER_ND;
    return lm_node_is(node, LM_OP_RESHAPES) || scatters;
}

static lamina_status add_late_node(lm_plan *plan, const lm_uses *uses, lm_node *node) {
    lm_late_node late = {.node = node, .record = {.kernel = "reference"}};
    late.takes_input = !plan->runtime->references_only && can_take_input(uses, node);
    if (lm_node_is(node, LM_OP_SUMS) && node->output_count == 1 && !plan->runtime->references_only)
        LM_TRY(graph_of_node(&plan->arena, node, &late.alone));
    LM_PUSH(&plan->arena, plan->late, plan->late_count, late);
    return LAMINA_OK;
}

/* Makes the head hand over `tensor`, if it is one that the head computes. */
static lamina_status export(lm_plan *plan, bool *is_made, lm_tensor *tensor) {
    if (!tensor || !is_made[tensor->id])
        return LAMINA_OK;
    is_made[tensor->id] = false;
    return lm_graph_add_output(plan->head, tensor);
}

static lamina_status partition(lm_plan *plan) {
    const lm_graph *graph = plan->graph;
    bool *is_made;
    lm_uses uses;
    LM_TRY(lm_uses_find(graph, &plan->arena, &uses));
    LM_NEW(&plan->arena, is_made, graph->tensor_count);
    LM_ALLOCATED(plan->head = lm_arena_copy(&plan->arena, graph, 1, sizeof *graph));
    plan->head->nodes = NULL;
    plan->head->node_count = 0;
    for (int n = 0; n < graph->node_count; n++) {
        lm_node *node = graph->nodes[n];
        const bool is_late = plan->runtime->references_only || !lm_node_is_static(node);
        LM_TRY(is_late ? add_late_node(plan, &uses, node) : lm_graph_add_node(plan->head, node));
        for (int i = 0; i < node->output_count; i++)
            if (node->output[i])
                is_made[node->output[i]->id] = !is_late;
    }
    if (!plan->late_count)
        return LAMINA_OK;
    plan->head->outputs = NULL;
    plan->head->output_count = 0;
    for (int i = 0; i < graph->output_count; i++)
        LM_TRY(export(plan, is_made, graph->outputs[i]));
    for (int n = 0; n < plan->late_count; n++)
        for (int i = 0; i < plan->late[n].node->input_count; i++)
            LM_TRY(export(plan, is_made, plan->late[n].node->input[i]));
    LM_NEW(&plan->arena, plan->values, graph->tensor_count);
    return LAMINA_OK;
}

/* The source graph as it stands, so that it can serve as the oracle for the passes too. */
static lamina_status clone_unchanged(lm_plan *plan, const lm_graph *source, const lamina_tensor *inputs) {
    LM_TRY(lm_graph_clone(source, &plan->arena, &plan->graph));
    for (int i = 0; i < source->input_count; i++) {
        plan->graph->inputs[i]->type = inputs[i].type;
        plan->graph->inputs[i]->shape = inputs[i].shape;
    }
    LM_TRY(lm_graph_prune(plan->graph));
    for (int n = 0; n < plan->graph->node_count; n++)
        LM_TRY(lm_node_infer(plan->graph->nodes[n]));
    return LAMINA_OK;
}

/* Says why the late nodes, and the downloads that only they need, are not on the GPU. */
static void blame_late_nodes(lm_plan *plan) {
    static const char reason[] = "a shape depends on data";
    for (int i = 0; i < plan->late_count; i++)
        plan->late[i].record.reason = reason;
    for (int i = 0; i < plan->segments.record_count; i++) {
        lm_step_record *record = plan->segments.records[i];
        bool is_for_them = record->transfer && !record->reason && record->result->producer;
        for (int k = 0; k < plan->graph->output_count && is_for_them; k++)
            is_for_them = plan->graph->outputs[k] != record->result;
        if (is_for_them)
            record->reason = reason;
    }
}

/* `gpu` may be NULL. */
static lamina_status build(lm_plan *plan, const lm_gpu *gpu, const lm_graph *source, const lamina_tensor *inputs) {
    const lm_runtime *runtime = plan->runtime;
    const lm_lowering lowering =
        gpu ? lm_lowering_for_gpu(runtime->cpu.fuse)
            : (lm_lowering){runtime->cpu.fuse, lm_cpu_can_chain, lm_cpu_can_lead, lm_cpu_byte_type(&runtime->cpu)};
    LM_TRY(runtime->references_only ? clone_unchanged(plan, source, inputs)
                                    : lm_lower(source, inputs, &lowering, &plan->arena, &plan->graph));
    LM_TRY(partition(plan));
    LM_NEW(&plan->arena, plan->inputs, plan->head->input_count);
    LM_NEW(&plan->arena, plan->outputs, plan->head->output_count);
    LM_TRY(lm_segments_plan(&runtime->cpu, gpu, plan->head, &plan->segments));
    if (gpu)
        blame_late_nodes(plan);
    return LAMINA_OK;
}

static bool fits(const lm_plan *plan, const lamina_tensor *inputs) {
    for (int i = 0; plan && i < plan->graph->input_count; i++)
        if (plan->graph->inputs[i]->type != inputs[i].type ||
            !lm_shape_equal(&plan->graph->inputs[i]->shape, &inputs[i].shape))
            return false;
    return plan;
}

static lamina_status find_slot(lm_plan_cache *cache, const lm_graph *graph, struct lm_plan_slot **slot) {
    int index = 0;
    while (index < cache->count && cache->slots[index].graph != graph)
        index++;
    if (index == cache->count) {
        struct lm_plan_slot *grown = realloc(cache->slots, (size_t)(index + 1) * sizeof *grown);
        LM_ALLOCATED(grown);
        cache->slots = grown;
        grown[cache->count++] = (struct lm_plan_slot){.graph = graph};
    }
    *slot = &cache->slots[index];
    return LAMINA_OK;
}

lamina_status lm_plan_find(lm_plan_cache *cache, lm_runtime *runtime, const lm_graph *graph,
                           const lamina_tensor *inputs, lm_plan **plan) {
    struct lm_plan_slot *slot;
    LM_TRY(find_slot(cache, graph, &slot));
    int at = 0;
    while (at < PLANS_PER_GRAPH - 1 && !fits(slot->plans[at], inputs))
        at++;
    if (!fits(slot->plans[at], inputs)) {
        lm_plan *made = calloc(1, sizeof *made);
        LM_ALLOCATED(made);
        made->runtime = runtime;
        made->nested.is_nested = true;
        const lamina_status status =
            build(made, runtime->gpu.device && !cache->is_nested ? &runtime->gpu : NULL, graph, inputs);
        free_plan(status == LAMINA_OK ? slot->plans[at] : made);
        LM_TRY(status);
        slot->plans[at] = made;
    }
    *plan = slot->plans[at];
    memmove(&slot->plans[1], &slot->plans[0], (size_t)at * sizeof(lm_plan *));
    slot->plans[0] = *plan;
    return LAMINA_OK;
}
