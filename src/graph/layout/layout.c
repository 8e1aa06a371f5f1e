#include "graph/layout/layout.h"

lamina_status lm_layout_begin(lm_layout *layout, lm_graph *graph, lm_copier *copy) {
    *layout = (lm_layout){.graph = graph, .copy = copy};
    LM_TRY(lm_uses_find(graph, graph->arena, &layout->uses));
    LM_NEW(graph->arena, layout->views, graph->tensor_count);
    for (int i = 0, buffer; i < graph->input_count + graph->output_count; i++)
        LM_TRY(lm_layout_buffer(layout, 0, NULL, &buffer));
    for (int i = 0; i < graph->input_count; i++) {
        const lm_view view = lm_view_dense(graph->inputs[i], i);
        LM_TRY(lm_layout_set_view(layout, graph->inputs[i], &view));
    }
    return LAMINA_OK;
}

lamina_status lm_layout_outputs(lm_layout *layout) {
    const lm_graph *graph = layout->graph;
    for (int i = 0; i < graph->output_count; i++) {
        const lm_tensor *output = graph->outputs[i];
        const lm_view wanted = lm_view_dense(output, graph->input_count + i);
        lm_view view;
        LM_TRY(lm_layout_peek(layout, output, &view));
        if (lm_tensor_count(output) && !lm_view_equal(output, &view, &wanted))
            LM_TRY(lm_layout_copy(layout, output, &output->shape, &wanted, &view));
    }
    return LAMINA_OK;
}

lamina_status lm_layout_buffer(lm_layout *layout, size_t bytes, char *data, int *buffer) {
    lm_arena *arena = layout->graph->arena;
    int bases = *buffer = layout->buffer_count;
    LM_PUSH(arena, layout->base, bases, data);
    LM_PUSH(arena, layout->buffers, layout->buffer_count, (lm_lifetime){.bytes = bytes, .first = -1});
    return LAMINA_OK;
}

lamina_status lm_layout_set_view(lm_layout *layout, const lm_tensor *tensor, const lm_view *view) {
    LM_ALLOCATED(layout->views[tensor->id] = lm_arena_copy(layout->graph->arena, view, 1, sizeof *view));
    return LAMINA_OK;
}

lamina_status lm_layout_peek(lm_layout *layout, const lm_tensor *tensor, lm_view *view) {
    if (!tensor->data) {
        LM_REQUIRE(layout->views[tensor->id], "nothing produces '%s'", tensor->name);
        *view = *layout->views[tensor->id];
        return LAMINA_OK;
    }
    int buffer;
    LM_TRY(lm_layout_buffer(layout, 0, tensor->data, &buffer));
    *view = lm_view_dense(tensor, buffer);
    return LAMINA_OK;
}

lamina_status lm_layout_take(lm_layout *layout, const lm_node *node) {
    LM_PUSH(layout->graph->arena, layout->record.nodes, layout->record.node_count, node);
    return LAMINA_OK;
}

lamina_status lm_layout_touch(lm_layout *layout, const lm_view *view) {
    LM_PUSH(layout->graph->arena, layout->touched, layout->touched_count, view->buffer);
    return LAMINA_OK;
}

lamina_status lm_layout_read(lm_layout *layout, const lm_tensor *tensor, const lm_view *view) {
    layout->record.bytes_read += (int64_t)lm_tensor_bytes(tensor);
    return lm_layout_touch(layout, view);
}

lamina_status lm_layout_write(lm_layout *layout, const lm_tensor *tensor, const lm_order *order, lm_view *view) {
    LM_TRY(lm_layout_place(layout, tensor, order, view));
    layout->record.bytes_written += (int64_t)lm_tensor_bytes(tensor);
    if (!layout->record.result)
        layout->record.result = tensor;
    return lm_layout_touch(layout, view);
}

lamina_status lm_layout_temporary(lm_layout *layout, size_t bytes, lm_view *view) {
    *view = (lm_view){0};
    LM_TRY(lm_layout_buffer(layout, bytes + 1, NULL, &view->buffer));
    return lm_layout_touch(layout, view);
}

lamina_status lm_layout_add_step(lm_layout *layout, const char *kernel, const char *precision) {
    for (int i = 0; i < layout->touched_count; i++) {
        lm_lifetime *buffer = &layout->buffers[layout->touched[i]];
        if (buffer->bytes && buffer->first < 0)
            buffer->first = layout->step_count;
        buffer->last = layout->step_count;
    }
    layout->record.kernel = kernel;
    layout->record.precision = precision ? precision : lamina_type_name(layout->record.result->type);
    LM_PUSH(layout->graph->arena, layout->records, layout->step_count, layout->record);
    layout->record = (lm_step_record){0};
    layout->touched_count = 0;
    return LAMINA_OK;
}

lamina_status lm_layout_copy(lm_layout *layout, const lm_tensor *tensor, const lamina_shape *shape, const lm_view *to,
                             const lm_view *from) {
    layout->record.result = tensor;
    layout->record.bytes_read = layout->record.bytes_written =
        lm_shape_count(shape) * (int64_t)lamina_type_size(tensor->type);
    LM_TRY(lm_layout_touch(layout, to));
    LM_TRY(lm_layout_touch(layout, from));
    return layout->copy(layout, tensor, shape, to, from);
}

lamina_status lm_layout_note_view(lm_layout *layout, const lm_node *node) {
    lm_step_record *last = &layout->records[layout->step_count - 1];
    LM_PUSH(layout->graph->arena, last->views, last->view_count, node);
    layout->record = (lm_step_record){0};
    return LAMINA_OK;
}
