/* Turns a node, and those after it that are better fused with it, into a step. */

#include "cpu/conv/conv.h"

/* A transposed convolution has a pipeline for each phase of its stride. */
typedef struct conv_step {
    lm_conv_pipeline *pipelines;
    int count;
} conv_step;

static void run_step(const void *work, const lm_step_run *run) {
    const conv_step *step = work;
    for (int i = 0; i < step->count; i++)
        lm_conv_run(&step->pipelines[i], run);
}

static const lm_node *leader_of(const lm_node *node) {
    return node->op == LM_OP_FUSED ? node->parts[0] : node;
}

bool lm_cpu_can_lead(const lm_node *node) {
    lm_conv_problem problem;
    return lm_conv_problem_of(node, &problem);
}

lamina_type lm_cpu_byte_type(const lm_cpu *cpu) {
    return cpu->kernels->gemm_byte.flip ? LAMINA_INT8 : LAMINA_UINT8;
}

/* A view of `shape`, the node's input's or output's, by item, row, pixel and channel. */
static bool image_view(const lm_conv_problem *problem, const lamina_shape *shape, bool is_input, lm_view *view) {
    const int64_t height = is_input ? problem->y.in : problem->y.out, width = is_input ? problem->x.in : problem->x.out;
    const int64_t channels = problem->groups * (is_input ? problem->in_channels : problem->out_channels);
    lamina_shape last = *shape;
    for (int axis = problem->channel_axis; axis >= 0 && axis < shape->rank - 1; axis++) {
        const int64_t stride = view->stride[axis];
        last.dim[axis] = last.dim[axis + 1];
        last.dim[axis + 1] = channels;
        view->stride[axis] = view->stride[axis + 1];
        view->stride[axis + 1] = stride;
    }
    if (!lm_view_reshape(&last, view, &LM_SHAPE(problem->items, height, width, channels), view))
        return false;
    if (width == 1) /* so that a column of pixels counts as evenly spaced */
        view->stride[LM_PIXEL] = view->stride[LM_ROW];
    if (height == 1)
        view->stride[LM_ROW] = width * view->stride[LM_PIXEL];
    return true;
}

/* Whether the kernel can do a fused node's second part. A transposed layer's kernels are not chosen yet. */
static bool ends_with_swish(const lm_conv *conv, const lm_node *fused) {
    const lm_node *own = conv->problem.node, *swish = fused->parts[1];
    if (!conv->gemm || !conv->gemm->takes_swish || !lm_conv_ends_reals(conv) || own->op == LM_OP_CONV_TRANSPOSE ||
        swish->op != LM_OP_SWISH || lm_attr_float(swish, "alpha", 1) != 1 || swish->input[0] != own->output[0] ||
        swish->output[0]->type != LAMINA_FLOAT32 || lm_has_clamp(own) || lm_has_clamp(swish))
        return false;
    for (int part = 2; part < fused->part_count; part++)
        for (int i = 0; i < fused->parts[part]->input_count; i++)
            if (fused->parts[part]->input[i] == own->output[0])
                return false;
    return true;
}

/* Prepares a layer without touching the plan. */
static lamina_status describe_layer(lm_planner *planner, const lm_node *node, lm_conv *conv, bool *found) {
    *conv = (lm_conv){0};
    *found = lm_conv_problem_of(leader_of(node), &conv->problem);
    if (*found)
        LM_TRY(lm_conv_choose(planner, conv, found));
    if (!*found)
        return LAMINA_OK;
    conv->finish = lm_finish_of(conv->problem.node);
    conv->output = lm_encoding_of(node->output[0]);
    conv->finish.is_swish = node->op == LM_OP_FUSED && ends_with_swish(conv, node);
    const int done = 1 + conv->finish.is_swish;
    if (node->part_count > done)
        LM_TRY(lm_chain_compile(planner, node->parts + done, node->part_count - done, node->parts[done - 1]->output[0],
                                &conv->epilogue));
    return LAMINA_OK;
}

/* Whether the epilogue's operands exist already, in layouts that can be walked as images. */
static lamina_status find_operands(lm_planner *planner, lm_conv *conv, bool *found) {
    const lamina_shape *shape = &conv->problem.node->output[0]->shape;
    for (int i = 2; i < conv->epilogue.operand_count && *found; i++) {
        const lm_tensor *operand = conv->epilogue.operands[i];
        lm_view *view = &conv->operand_views[i];
        if (!(*found = operand->data || planner->layout.views[operand->id]))
            break;
        LM_TRY(lm_plan_peek(planner, operand, view));
        *view = lm_view_broadcast(&operand->shape, view, shape);
        *found = image_view(&conv->problem, shape, false, view);
    }
    return LAMINA_OK;
}

static lamina_status prepare_layer(lm_planner *planner, const lm_node *node, lm_conv *conv, bool *found) {
    LM_TRY(describe_layer(planner, node, conv, found));
    return *found ? find_operands(planner, conv, found) : LAMINA_OK;
}

/* Takes the following nodes while each is the only reader of the one before. Gives the last node. */
static lamina_status extend_pipeline(lm_planner *planner, lm_conv_pipeline *pipeline, const lm_node **last) {
    const lm_graph *graph = planner->graph;
    while (planner->cpu->fuse == LAMINA_FUSE_ALL && pipeline->count < LM_MAX_FUSED_LAYERS &&
           planner->next_node < graph->node_count) {
        const lm_node *next = graph->nodes[planner->next_node];
        const lm_tensor *between = (*last)->output[0];
        lm_conv *layer = &pipeline->layers[pipeline->count];
        bool found = lm_sole_reader(&planner->layout.uses, between) == next && leader_of(next)->op == LM_OP_CONV &&
                     leader_of(next)->input[0] == between && lm_conv_problem_of(leader_of(next), &layer->problem);
        if (!found || !lm_conv_may_fuse(planner, pipeline, &layer->problem))
            break;
        LM_TRY(prepare_layer(planner, next, layer, &found));
        if (!found || !lm_conv_gains_from_fusing(planner, pipeline, layer) ||
            lm_plan_variant(planner, layer->problem.node, "apart", 2))
            break;
        LM_TRY(lm_layout_take(&planner->layout, next));
        planner->next_node++;
        pipeline->count++;
        *last = next;
    }
    return LAMINA_OK;
}

static lamina_status read_input(lm_planner *planner, lm_conv *conv) {
    lm_conv_problem *problem = &conv->problem;
    const lm_tensor *input = problem->node->input[0];
    const int64_t channels = problem->groups * problem->in_channels, size = lm_storage_bytes(conv->input.storage);
    int need = channels <= LM_MAX_PLANAR_CHANNELS && problem->arithmetic != LM_CONV_HYBRID ? LM_ANY_LAYOUT
                                                                                           : problem->channel_axis;
    if (problem->channel_axis < 0) {
        LM_TRY(lm_plan_peek(planner, input, &conv->input_view));
        const bool fits =
            image_view(problem, &input->shape, true, &conv->input_view) && conv->input_view.stride[LM_CHANNEL] == size;
        need = fits ? LM_ANY_LAYOUT : LM_DENSE;
    }
    lm_view *view = &conv->input_view;
    LM_TRY(lm_plan_read(planner, input, need, view));
    image_view(problem, &input->shape, true, view);
    if (channels == 1)
        view->stride[LM_CHANNEL] = size;
    if (lm_conv_is_pointwise(problem) && problem->arithmetic != LM_CONV_HYBRID && problem->node->op == LM_OP_CONV) {
        view->stride[LM_ROW] *= problem->y.stride; /* the pixels that a stride skips need not be staged */
        view->stride[LM_PIXEL] *= problem->x.stride;
        problem->y.in = problem->y.out;
        problem->x.in = problem->x.out;
        problem->y.stride = problem->x.stride = 1;
    }
    return LAMINA_OK;
}

static lamina_status connect(lm_planner *planner, lm_conv_pipeline *pipeline, const lm_tensor *output) {
    LM_TRY(read_input(planner, &pipeline->layers[0]));
    for (const lm_conv *conv = pipeline->layers; conv < pipeline->layers + pipeline->count; conv++)
        for (int i = 2; i < conv->epilogue.operand_count; i++) {
            lm_view unchanged;
            LM_TRY(lm_plan_read(planner, conv->epilogue.operands[i], LM_ANY_LAYOUT, &unchanged));
        }
    lm_conv *last = &pipeline->layers[pipeline->count - 1];
    const lm_order order = lm_order_with_inner(output, last->problem.channel_axis);
    LM_TRY(lm_plan_write(planner, output, last->problem.channel_axis < 0 ? NULL : &order, &last->output_view));
    image_view(&last->problem, &output->shape, false, &last->output_view);
    return LAMINA_OK;
}

static void take_phase(lm_view *view, const lm_conv_problem *transposed, int64_t y, int64_t x) {
    view->offset += y * view->stride[LM_ROW] + x * view->stride[LM_PIXEL];
    view->stride[LM_ROW] *= transposed->y.stride;
    view->stride[LM_PIXEL] *= transposed->x.stride;
}

static lamina_status split_into_phases(lm_planner *planner, const lm_conv *whole, conv_step *step) {
    const lm_conv_problem *problem = &whole->problem;
    step->count = (int)(problem->y.stride * problem->x.stride);
    LM_NEW(planner->arena, step->pipelines, step->count);
    for (int i = 0; i < step->count; i++) {
        const int64_t y = i / problem->x.stride, x = i % problem->x.stride;
        lm_conv *phase;
        bool found; /* a phase's sums are part of the whole's, which fit */
        LM_ALLOCATED(phase = lm_arena_copy(planner->arena, whole, 1, sizeof *whole));
        phase->problem = lm_conv_phase(problem, y, x);
        LM_TRY(lm_conv_choose(planner, phase, &found));
        take_phase(&phase->output_view, problem, y, x);
        for (int k = 2; k < phase->epilogue.operand_count; k++)
            take_phase(&phase->operand_views[k], problem, y, x);
        step->pipelines[i] = (lm_conv_pipeline){phase, 1};
    }
    return LAMINA_OK;
}

static lamina_status name_kernel(lm_planner *planner, const lm_conv_pipeline *pipeline, lm_step *step) {
    static const char *const precisions[] = {
        [LM_CONV_FLOAT] = "float32", [LM_CONV_INTEGER] = "int8", [LM_CONV_HYBRID] = "hybrid"};
    step->precision = precisions[pipeline->layers[0].problem.arithmetic];
    const char *isa = planner->kernels->name, *methods = "";
    for (int i = 0; i < pipeline->count; i++) {
        const lm_conv *conv = &pipeline->layers[i];
        const char *method = conv->method == LM_CONV_DEPTHWISE ? "depthwise"
                             : conv->is_split                  ? "split"
                             : conv->method == LM_CONV_GEMM    ? (conv->gemm->tile_lines ? "tiled_gemm" : "gemm")
                             : conv->tile == 2                 ? "winograd2"
                                                               : "winograd4";
        LM_ALLOCATED(methods = lm_arena_printf(&planner->scratch, "%s%s%s%s", methods, i ? "+" : "",
                                               lm_conv_is_paired(planner->kernels, conv) ? "paired_" : "", method));
        if (conv->gemm && conv->gemm->to_bfloats)
            step->precision = conv->gemm->has_low_parts ? "bfloat16x3" : "bfloat16";
        if (conv->gemm == &planner->kernels->rounded_float)
            step->precision = "bfloat16";
    }
    LM_ALLOCATED(step->kernel = lm_arena_printf(planner->arena, "%s/%s", isa, methods));
    return LAMINA_OK;
}

static lamina_status add_step(lm_planner *planner, const conv_step *work) {
    lm_step step = {.run = run_step, .work = work};
    for (const lm_conv_pipeline *pipeline = work->pipelines; pipeline < work->pipelines + work->count; pipeline++) {
        LM_TRY(lm_conv_tile(planner, pipeline, &step.scratch_bytes));
        for (lm_conv *conv = pipeline->layers; conv < pipeline->layers + pipeline->count; conv++) {
            conv->operands_are_even = true;
            for (int i = 2; i < conv->epilogue.operand_count; i++) {
                const int64_t *stride = conv->operand_views[i].stride;
                conv->operands_are_even &= stride[LM_ROW] == conv->problem.x.out * stride[LM_PIXEL];
            }
            LM_TRY(lm_conv_pack(planner, conv));
            step.cycles = lm_saturating_add(step.cycles, conv->cycles);
        }
    }
    LM_TRY(name_kernel(planner, &work->pipelines[0], &step));
    return lm_plan_add(planner, step);
}

lamina_status lm_plan_conv(lm_planner *planner, const lm_node *node, bool *planned) {
    lm_conv layers[LM_MAX_FUSED_LAYERS];
    LM_TRY(prepare_layer(planner, node, &layers[0], planned));
    if (!*planned)
        return LAMINA_OK;
    lm_conv_pipeline pipeline = {layers, 1};
    LM_TRY(extend_pipeline(planner, &pipeline, &node));
    LM_TRY(connect(planner, &pipeline, node->output[0]));
    conv_step *step;
    LM_NEW(planner->arena, step, 1);
    if (layers[0].problem.node->op == LM_OP_CONV_TRANSPOSE) {
        LM_TRY(split_into_phases(planner, &layers[0], step));
    } else {
        LM_ALLOCATED(pipeline.layers = lm_arena_copy(planner->arena, layers, (size_t)pipeline.count, sizeof *layers));
        LM_PUSH(planner->arena, step->pipelines, step->count, pipeline);
    }
    return add_step(planner, step);
}
