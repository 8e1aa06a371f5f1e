#include "cpu/planner.h"

#include "base/machine.h"

lm_encoding lm_encoding_of(const lm_tensor *tensor) {
    if (tensor->type == LAMINA_FLOAT32)
        return (lm_encoding){.storage = LM_STORE_REAL, .scale = 1};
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
    if (tensor->type != LAMINA_INT8 && tensor->type != LAMINA_UINT8)
        return tensor->type == LAMINA_FLOAT32;
    return tensor->quant.count == 1 && tensor->quant.zero[0] >= lm_type_min(tensor->type) &&
           tensor->quant.zero[0] <= lm_type_max(tensor->type);
}

lamina_status lm_plan_buffer(lm_planner *planner, size_t bytes, char *data, int *buffer) {
    lm_cpu_segment *segment = planner->segment;
    int bases = *buffer = segment->buffer_count;
    LM_PUSH(planner->arena, segment->base, bases, data);
    LM_PUSH(planner->arena, segment->buffers, segment->buffer_count, (lm_lifetime){.bytes = bytes, .first = -1});
    return LAMINA_OK;
}

lamina_status lm_plan_set_view(lm_planner *planner, const lm_tensor *tensor, const lm_view *view) {
    LM_ALLOCATED(planner->views[tensor->id] = lm_arena_copy(planner->arena, view, 1, sizeof *view));
    return LAMINA_OK;
}

lamina_status lm_plan_touch(lm_planner *planner, const lm_view *view) {
    LM_PUSH(planner->arena, planner->touched, planner->touched_count, view->buffer);
    return LAMINA_OK;
}

lamina_status lm_plan_peek(lm_planner *planner, const lm_tensor *tensor, lm_view *view) {
    if (!tensor->data) {
        LM_REQUIRE(planner->views[tensor->id], "nothing produces '%s'", tensor->name);
        *view = *planner->views[tensor->id];
        return LAMINA_OK;
    }
    int buffer;
    LM_TRY(lm_plan_buffer(planner, 0, tensor->data, &buffer));
    *view = lm_view_dense(tensor, buffer);
    return LAMINA_OK;
}

static bool meets(const lm_tensor *tensor, const lm_view *view, int need) {
    return need == LM_DENSE ? lm_view_is_dense(tensor, view) : lm_view_runs_along(tensor, view, need);
}

/* Adds a step of its own, ahead of the one being built. */
static lamina_status rearrange(lm_planner *planner, const lm_tensor *tensor, int need, lm_view *view) {
    const lm_planner suspended = *planner;
    planner->record = (lm_step_record){0};
    planner->touched = NULL;
    planner->touched_count = 0;
    int buffer;
    LM_TRY(lm_plan_buffer(planner, lm_tensor_bytes(tensor) + 1, NULL, &buffer));
    const lm_order order = lm_order_with_inner(tensor, need);
    const lm_view copy = lm_view_packed(tensor, &order, buffer);
    LM_TRY(lm_plan_copy(planner, tensor, &tensor->shape, &copy, view));
    *view = copy;
    if (!tensor->data)
        LM_ALLOCATED(planner->rearranged[tensor->id] = lm_arena_copy(planner->arena, &copy, 1, sizeof copy));
    planner->record = suspended.record;
    planner->touched = suspended.touched;
    planner->touched_count = suspended.touched_count;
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
    planner->record.bytes_read += (int64_t)lm_tensor_bytes(tensor);
    return lm_plan_touch(planner, view);
}

lamina_status lm_plan_write(lm_planner *planner, const lm_tensor *tensor, const lm_order *order, lm_view *view) {
    LM_TRY(lm_plan_place(planner, tensor, order, view));
    planner->record.bytes_written += (int64_t)lm_tensor_bytes(tensor);
    if (!planner->record.result)
        planner->record.result = tensor;
    return lm_plan_touch(planner, view);
}

lamina_status lm_plan_temporary(lm_planner *planner, size_t bytes, lm_view *view) {
    *view = (lm_view){0};
    LM_TRY(lm_plan_buffer(planner, bytes + 1, NULL, &view->buffer));
    return lm_plan_touch(planner, view);
}

lamina_status lm_plan_take(lm_planner *planner, const lm_node *node) {
    LM_PUSH(planner->arena, planner->record.nodes, planner->record.node_count, node);
    return LAMINA_OK;
}

lamina_status lm_plan_add(lm_planner *planner, lm_step step) {
    lm_cpu_segment *segment = planner->segment;
    for (int i = 0; i < planner->touched_count; i++) {
        lm_lifetime *buffer = &segment->buffers[planner->touched[i]];
        if (buffer->bytes && buffer->first < 0)
            buffer->first = segment->step_count;
        buffer->last = segment->step_count;
    }
    planner->record.kernel = step.kernel;
    planner->record.precision = step.precision ? step.precision : lamina_type_name(planner->record.result->type);
    int records = segment->step_count;
    LM_PUSH(planner->arena, segment->records, records, planner->record);
    LM_PUSH(planner->arena, segment->steps, segment->step_count, step);
    if (segment->scratch_bytes < step.scratch_bytes)
        segment->scratch_bytes = lm_round_up_size(step.scratch_bytes, LM_CACHE_LINE);
    planner->record = (lm_step_record){0};
    planner->touched_count = 0;
    return LAMINA_OK;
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
    lm_cpu_segment *segment = planner->segment;
    if (!segment->step_count || (planner->cpu->fuse == LAMINA_FUSE_NONE && node->origin_count)) {
        planner->record.result = node->output[0] ? node->output[0] : node->input[0];
        return lm_plan_add(planner, (lm_step){.run = do_nothing, .kernel = "view"});
    }
    lm_step_record *last = &segment->records[segment->step_count - 1];
    LM_PUSH(planner->arena, last->views, last->view_count, node);
    planner->record = (lm_step_record){0};
    return LAMINA_OK;
}

static lamina_status plan_node(lm_planner *planner, const lm_node *node) {
    static lm_step_builder *const builders[] = {lm_plan_alias,  lm_plan_concat, lm_plan_conv,      lm_plan_elementwise,
                                                lm_plan_pool,   lm_plan_reduce, lm_plan_lines,     lm_plan_pick,
                                                lm_plan_resize, lm_plan_matmul, lm_plan_recurrent, lm_plan_blocks};
    const bool empty =
        any_empty(node->input, node->input_count) || !node->output[0] || any_empty(node->output, node->output_count);
    const int steps_before = planner->segment->step_count;
    bool planned = false;
    LM_TRY(lm_plan_take(planner, node));
    for (int i = 0; i < LM_COUNT(builders) && !planned && !empty; i++)
        LM_TRY(builders[i](planner, node, &planned));
    if (!planned && node->op == LM_OP_FUSED) {
        planner->record = (lm_step_record){0};
        for (int i = 0; i < node->part_count; i++)
            LM_TRY(plan_node(planner, node->parts[i]));
        return LAMINA_OK;
    }
    if (!planned)
        LM_TRY(lm_plan_reference(planner, node, &planned));
    return planner->segment->step_count == steps_before ? note_view(planner, node) : LAMINA_OK;
}

static lamina_status plan_outputs(lm_planner *planner) {
    const lm_graph *graph = planner->graph;
    for (int i = 0; i < graph->output_count; i++) {
        const lm_tensor *output = graph->outputs[i];
        const lm_view wanted = lm_view_dense(output, graph->input_count + i);
        lm_view view;
        LM_TRY(lm_plan_peek(planner, output, &view));
        if (lm_tensor_count(output) && !lm_view_equal(output, &view, &wanted))
            LM_TRY(lm_plan_copy(planner, output, &output->shape, &wanted, &view));
    }
    return LAMINA_OK;
}

static lamina_status plan_arena(lm_planner *planner) {
    lm_cpu_segment *segment = planner->segment;
    int64_t *live;
    LM_NEW(&planner->scratch, live, segment->step_count);
    LM_TRY(lm_plan_memory(&planner->scratch, segment->buffers, segment->buffer_count, segment->step_count,
                          &segment->tensor_bytes, live));
    for (int i = 0; i < segment->step_count; i++)
        segment->records[i].live_bytes = live[i] + (int64_t)segment->steps[i].scratch_bytes;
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
    LM_TRY(lm_uses_find(graph, planner->arena, &planner->uses));
    LM_NEW(planner->arena, planner->views, graph->tensor_count);
    LM_NEW(planner->arena, planner->rearranged, graph->tensor_count);
    for (int i = 0, buffer; i < graph->input_count + graph->output_count; i++)
        LM_TRY(lm_plan_buffer(planner, 0, NULL, &buffer));
    for (int i = 0; i < graph->input_count; i++) {
        const lm_view view = lm_view_dense(graph->inputs[i], i);
        LM_TRY(lm_plan_set_view(planner, graph->inputs[i], &view));
    }
    while (planner->next_node < graph->node_count) {
        const lm_node *node = graph->nodes[planner->next_node++];
        LM_TRY_IN(plan_node(planner, node), "node '%s'", node->name);
        lm_arena_reset(&planner->scratch);
    }
    LM_TRY(plan_outputs(planner));
    return plan_arena(planner);
}

lamina_status lm_cpu_plan(const lm_cpu *cpu, lm_graph *graph, lm_cpu_segment **segment) {
    LM_NEW(graph->arena, *segment, 1);
    **segment = (lm_cpu_segment){.cpu = cpu, .graph = graph};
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
