#include "cpu/planner.h"

#include "base/machine.h"

const lm_encoding lm_reals = {.storage = LM_STORE_REAL, .scale = 1};

lm_encoding lm_encoding_of(const lm_tensor *tensor) {
    if (tensor->type == LAMINA_FLOAT32)
        return lm_reals;
    const uint8_t flip = tensor->type == LAMINA_INT8 ? 0x80 : 0;
    const lm_quant *quant = &tensor->quant;
    return (lm_encoding){LM_STORE_BYTE, flip, flip + (quant->count ? quant->zero[0] : 0),
                         quant->count ? quant->scale[0] : 1};
}

lm_finish lm_finish_of(const lm_node *node) {
    lm_finish finish = {.to = lm_encoding_of(node->output[0])};
    lm_clamp_of(node, &finish.low, &finish.high);
    if (node->output[0]->quant.count) {
        int32_t low, high;
        lm_stored_clamp_of(node, &low, &high);
        finish.low = (float)(low + finish.to.flip);
        finish.high = (float)(high + finish.to.flip);
    }
    return finish;
}

bool lm_has_kernel_encoding(const lm_tensor *tensor) {
    if (!lm_is_byte(tensor))
        return tensor->type == LAMINA_FLOAT32;
    return tensor->quant.count == 1 && tensor->quant.zero[0] >= lm_type_min(tensor->type) &&
           tensor->quant.zero[0] <= lm_type_max(tensor->type);
}

static bool meets(const lm_tensor *tensor, const lm_view *view, int need) {
    return need == LM_DENSE ? lm_view_is_dense(tensor, view) : lm_view_runs_along(tensor, view, need);
}

/* Adds a step of its own, ahead of the one being built. */
static lamina_status rearrange(lm_planner *planner, const lm_tensor *tensor, int need, lm_view *view) {
    const lm_layout suspended = planner->layout;
    planner->layout.record = (lm_step_record){0};
    planner->layout.touched = NULL;
    planner->layout.touched_count = 0;
    int buffer;
    LM_TRY(lm_layout_buffer(&planner->layout, lm_tensor_bytes(tensor) + 1, NULL, &buffer));
    const lm_order order = lm_order_with_inner(tensor, need);
    const lm_view copy = lm_view_packed(tensor, &order, buffer);
    LM_TRY(lm_layout_copy(&planner->layout, tensor, &tensor->shape, &copy, view));
    *view = copy;
    if (!tensor->data)
        LM_ALLOCATED(planner->rearranged[tensor->id] = lm_arena_copy(planner->arena, &copy, 1, sizeof copy));
    planner->layout.record = suspended.record;
    planner->layout.touched = suspended.touched;
    planner->layout.touched_count = suspended.touched_count;
    return LAMINA_OK;
}

lamina_status lm_plan_read(lm_planner *planner, const lm_tensor *tensor, int need, lm_view *view) {
    LM_TRY(lm_plan_peek(planner, tensor, view));
    if (!meets(tensor, view, need) && lm_tensor_count(tensor)) {
        const lm_view *copy = tensor->data ? NULL : planner->rearranged[tensor->id];
        if (copy && meets(tensor, copy, need))
            *view = *copy;
        else
            LM_TRY(rearrange(planner, tensor, need, view));
    }
    return lm_layout_read(&planner->layout, tensor, view);
}

lamina_status lm_plan_add(lm_planner *planner, lm_step step) {
    lm_cpu_segment *segment = planner->segment;
    int count = planner->layout.step_count;
    LM_PUSH(planner->arena, segment->steps, count, step);
    if (segment->scratch_bytes < step.scratch_bytes)
        segment->scratch_bytes = lm_round_up_size(step.scratch_bytes, LM_CACHE_LINE);
    return lm_layout_add_step(&planner->layout, step.kernel, step.precision);
}

static bool any_empty(lm_tensor *const *tensors, int count) {
    for (int i = 0; i < count; i++)
        if (tensors[i] && !tensors[i]->data && !lm_tensor_count(tensors[i]))
            return true;
    return false;
}

static void do_nothing(const void *work, const lm_step_run *run) {
    (void)work, (void)run;
}

/* Shows a node that needed no step with the step before it, or as a step of its own when nothing is to be fused. */
static lamina_status note_view(lm_planner *planner, const lm_node *node) {
    if (!planner->layout.step_count || (planner->cpu->fuse == LAMINA_FUSE_NONE && node->origin_count)) {
        planner->layout.record.result = node->output[0] ? node->output[0] : node->input[0];
        return lm_plan_add(planner, (lm_step){.run = do_nothing, .kernel = "view"});
    }
    return lm_layout_note_view(&planner->layout, node);
}

static lamina_status plan_node(lm_planner *planner, const lm_node *node) {
    static lm_step_builder *const builders[] = {lm_plan_conv,   lm_plan_elementwise, lm_plan_reduce, lm_plan_pool,
                                                lm_plan_lines,  lm_plan_pick,        lm_plan_resize, lm_plan_attention,
                                                lm_plan_matmul, lm_plan_recurrent};
    const bool empty =
        any_empty(node->input, node->input_count) || !node->output[0] || any_empty(node->output, node->output_count);
    const int steps_before = planner->layout.step_count;
    bool planned = false;
    LM_TRY(lm_layout_take(&planner->layout, node));
    if (!empty)
        LM_TRY(lm_plan_joined(planner, node, &planned));
    if (!empty && !planned)
        LM_TRY(lm_layout_move(&planner->layout, node, &planned));
    for (int i = 0; i < LM_COUNT(builders) && !planned && !empty; i++)
        LM_TRY(builders[i](planner, node, &planned));
    if (!planned && node->op == LM_OP_FUSED) {
        planner->layout.record = (lm_step_record){0};
        for (int i = 0; i < node->part_count; i++)
            LM_TRY(plan_node(planner, node->parts[i]));
        return LAMINA_OK;
    }
    if (!planned)
        LM_TRY(lm_plan_reference(planner, node, &planned));
    return planner->layout.step_count == steps_before ? note_view(planner, node) : LAMINA_OK;
}

static lamina_status plan_arena(lm_planner *planner) {
    lm_cpu_segment *segment = planner->segment;
    int64_t *live;
    segment->layout = planner->layout;
    LM_NEW(&planner->scratch, live, segment->layout.step_count);
    LM_TRY(lm_plan_memory(&planner->scratch, segment->layout.buffers, segment->layout.buffer_count,
                          segment->layout.step_count, &segment->tensor_bytes, live));
    for (int i = 0; i < segment->layout.step_count; i++)
        segment->layout.records[i].live_bytes = live[i] + (int64_t)segment->steps[i].scratch_bytes;
    size_t needed = lm_cpu_arena_bytes(segment);
    for (int i = 0; i < planner->graph->output_count; i++)
        needed += lm_tensor_bytes(planner->graph->outputs[i]);
    if (needed > lm_memory_available())
        return lm_fail(LAMINA_ERROR_LIMIT, "the plan needs %zu MiB, more than the %zu MiB of memory available",
                       needed >> 20, lm_memory_available() >> 20);
    return LAMINA_OK;
}

static lamina_status plan_graph(lm_planner *planner) {
    lm_graph *graph = planner->graph;
    LM_TRY(lm_layout_begin(&planner->layout, graph, lm_plan_copy));
    LM_NEW(planner->arena, planner->rearranged, graph->tensor_count);
    LM_NEW(planner->arena, planner->is_deferred, graph->tensor_count);
    for (int n = 0; n < graph->node_count; n++) {
        lm_defer_joined_parts(planner, graph->nodes[n]);
        lm_defer_attention(planner, graph->nodes[n]);
    }
    while (planner->next_node < graph->node_count) {
        const lm_node *node = graph->nodes[planner->next_node++];
        if (!node->output[0] || !planner->is_deferred[node->output[0]->id])
            LM_TRY_IN(plan_node(planner, node), "node '%s'", node->name);
        lm_arena_reset(&planner->scratch);
    }
    LM_TRY(lm_layout_outputs(&planner->layout));
    return plan_arena(planner);
}

lamina_status lm_cpu_plan(const lm_cpu *cpu, lm_graph *graph, lm_cpu_segment **segment) {
    LM_NEW(graph->arena, *segment, 1);
    **segment = (lm_cpu_segment){.cpu = cpu};
    lm_planner planner = {
        .cpu = cpu, .kernels = cpu->kernels, .graph = graph, .arena = graph->arena, .segment = *segment};
    pthread_mutex_lock(&cpu->weights->lock);
    const unsigned long mode = lm_flush_denormals();
    const lamina_status status = plan_graph(&planner);
    lm_restore_denormals(mode);
    pthread_mutex_unlock(&cpu->weights->lock);
    lm_arena_free(&planner.scratch);
    return status;
}
