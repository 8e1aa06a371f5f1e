#include "gpu/planner.h"

#include <stdlib.h>

#include "graph/op.h"

static const char *tensor_refusal(const lm_tensor *tensor) {
    enum { MOST_ELEMENTS = 1 << 30 }; /* kernels index with int */
    if (!lm_tensor_count(tensor))
        return "it has an empty tensor";
    if (lm_tensor_count(tensor) > MOST_ELEMENTS)
        return "a tensor has over 2^30 elements";
    if (tensor->data)
        return NULL;
    if (tensor->quant.count)
        return "it is quantised, and the GPU's kernels are for floats";
    const bool is_float = tensor->type == LAMINA_FLOAT32 || tensor->type == LAMINA_FLOAT16;
    return is_float ? NULL : "a tensor is neither float32 nor float16";
}

static const char *tensors_refusal(const lm_node *node) {
    const char *reason = lm_output_of(node, 0) ? NULL : "its first output is not used";
    for (int i = 0; i < node->input_count + node->output_count && !reason; i++) {
        const lm_tensor *tensor = i < node->input_count ? node->input[i] : node->output[i - node->input_count];
        const bool is_left_out =
            !tensor || (i > 0 && tensor->data && !lm_tensor_count(tensor) && !lm_node_is(node, LM_OP_SUMS));
        reason = is_left_out ? NULL : tensor_refusal(tensor);
    }
    return reason;
}

static const lm_gpu_builder *builder_of(const lm_node *node) {
    static const lm_gpu_builder *const builders[] = {&lm_gpu_window, &lm_gpu_product, &lm_gpu_lines, &lm_gpu_sample};
    for (int i = 1; i < node->output_count; i++)
        if (node->output[i])
            return NULL;
    for (int i = 0; i < LM_COUNT(builders); i++)
        if (builders[i]->takes(node))
            return builders[i];
    return NULL;
}

/* Clip's three inputs would let a chain outgrow a kernel's parameters. */
bool lm_gpu_can_chain(const lm_node *node) {
    for (int i = 1; i < node->input_count && node->op == LM_OP_CLIP; i++)
        if (node->input[i] && !(node->input[i]->data && lm_tensor_count(node->input[i]) == 1))
            return false;
    return lm_gpu_has_formula(node) && !tensors_refusal(node);
}

/* Gather's kernel works in its input's axes, on which other operands cannot be laid. */
bool lm_gpu_can_lead(const lm_node *node) {
    return node->op != LM_OP_GATHER && !tensors_refusal(node) && builder_of(node);
}

const char *lm_gpu_refusal(const lm_node *node) {
    const char *reason = node->part_count ? NULL : tensors_refusal(node);
    for (int i = 0; i < node->part_count && !reason; i++)
        reason = lm_gpu_refusal(node->parts[i]);
    if (reason || node->part_count || lm_gpu_can_chain(node) || lm_is_move(node) || builder_of(node))
        return reason;
    if (lm_node_is(node, LM_OP_SUMS) && !node->input[1]->data)
        return "its weights are computed during the run";
    return "the GPU has no kernel for it";
}

static lamina_status plan_kernel(lm_gpu_planner *planner, const lm_node *node) {
    const lm_node *first = node->part_count ? node->parts[0] : node;
    if (lm_gpu_can_chain(first))
        return lm_gpu_plan_elementwise(planner, node);
    return builder_of(first)->plan(planner, first, &(lm_ending){.node = node, .leader = first, .shift_factor = 1});
}

static lamina_status plan_nodes(lm_gpu_planner *planner) {
    lm_layout *layout = &planner->layout;
    const lm_graph *graph = layout->graph;
    int leading_views = 0;
    for (int n = 0; n < graph->node_count; n++) {
        const lm_node *node = graph->nodes[n];
        const int steps_before = layout->step_count;
        bool is_moved;
        LM_TRY(lm_layout_take(layout, node));
        LM_TRY(lm_layout_move(layout, node, &is_moved));
        if (!is_moved)
            LM_TRY_IN(plan_kernel(planner, node), "node '%s'", node->name);
        if (!layout->step_count)
            leading_views++;
        else if (layout->step_count == steps_before)
            LM_TRY(lm_layout_note_view(layout, node));
        layout->record = (lm_step_record){0};
    }
    LM_TRY(lm_layout_outputs(layout));
    for (int n = 0; n < leading_views; n++)
        LM_PUSH(graph->arena, layout->records->views, layout->records->view_count, graph->nodes[n]);
    return LAMINA_OK;
}

static lamina_status plan_graph(lm_gpu_planner *planner, lm_graph *graph, lm_gpu_link *links) {
    LM_TRY(lm_layout_begin(&planner->layout, graph, lm_gpu_copy));
    LM_TRY(plan_nodes(planner));
    planner->segment->layout = planner->layout;
    return lm_gpu_prepare(planner->segment, links, &planner->scratch);
}

lamina_status lm_gpu_plan(const lm_gpu *gpu, lm_graph *graph, lm_gpu_link *links, lm_gpu_segment **segment) {
    LM_NEW(graph->arena, *segment, 1);
    (*segment)->gpu = gpu;
    lm_gpu_planner planner = {.segment = *segment};
    LM_ALLOCATED(planner.text = open_memstream(&planner.written, &planner.written_bytes));
    const lamina_status status = plan_graph(&planner, graph, links);
    fclose(planner.text);
    free(planner.written);
    lm_arena_free(&planner.scratch);
    return status;
}
