/* A plan's steps as the public API shows them. */
#include <math.h>

#include "graph/decode.h"
#include "pass/lower.h"
#include "session/plan.h"

typedef struct step_builder {
    lm_arena *arena;
    lamina_step *step;
    const char **origin;
    lamina_part *parts;
} step_builder;

static const char *clamp_name(const lm_node *node) {
    float low, high;
    lm_clamp_of(node, &low, &high);
    return !lm_has_clamp(node) ? "" : low != 0 ? "+Clip" : high == 6 ? "+Relu6" : high == INFINITY ? "+Relu" : "+Clip";
}

static const char *op_name(const lm_node *node) {
    lm_window window;
    if (node->op == LM_OP_CONV && lm_node_is_static(node) && lm_window_of(node, &window) == LAMINA_OK &&
        window.groups > 1 && window.groups == window.in_channels)
        return "DepthwiseConv";
    if (node->op != LM_OP_CONVERT)
        return lm_op_name(node->op);
    return node->output[0]->quant.count ? "Quantize" : node->input[0]->quant.count ? "Dequantize" : "Cast";
}

static int64_t times_in_file(const lm_node *node) {
    return lm_max(lm_attr_int(node, "stands_for", 1), 1);
}

static lamina_status add_part(step_builder *builder, const lm_node *node) {
    lamina_step *step = builder->step;
    const bool is_known = lm_node_is_static(node);
    lm_cost cost = is_known ? lm_node_cost(node) : (lm_cost){0};
    const int64_t times = times_in_file(node);
    cost = (lm_cost){lm_saturating_mul(cost.macs, times), lm_saturating_mul(cost.ops, times)};
    lamina_part part = {.name = node->name, .macs = is_known ? cost.macs : -1};
    LM_ALLOCATED(part.op = lm_arena_printf(builder->arena, "%s%s", op_name(node), clamp_name(node)));
    LM_ALLOCATED(step->op = step->part_count ? lm_arena_printf(builder->arena, "%s+%s", step->op, part.op) : part.op);
    LM_PUSH(builder->arena, builder->parts, step->part_count, part);
    step->macs = is_known ? lm_saturating_add(step->macs, cost.macs) : -1;
    step->ops = is_known ? lm_saturating_add(step->ops, cost.ops) : -1;
    for (int i = 1; i < node->input_count && lm_node_is(node, LM_OP_SUMS); i++)
        step->parameters += node->input[i] && node->input[i]->data ? lm_tensor_count(node->input[i]) : 0;
    return LAMINA_OK;
}

static lamina_status add_origin(step_builder *builder, const lm_node *node) {
    for (int i = 0; i < node->origin_count; i++)
        LM_PUSH(builder->arena, builder->origin, builder->step->origin_count, node->origin[i]->name);
    return LAMINA_OK;
}

static lamina_status describe_record(lm_arena *arena, const lm_step_record *record, lamina_step *step) {
    *step = (lamina_step){.name = record->node_count ? record->nodes[0]->name : record->result->name,
                          .op = record->transfer ? record->transfer : "Layout",
                          .kernel = record->kernel,
                          .precision = record->precision,
                          .unit = record->is_on_gpu ? "gpu" : "cpu",
                          .reason = record->reason,
                          .shape = record->result ? record->result->shape : LM_UNKNOWN_SHAPE,
                          .bytes_read = record->bytes_read,
                          .bytes_written = record->bytes_written,
                          .live_bytes = record->live_bytes};
    step_builder builder = {.arena = arena, .step = step};
    for (int n = 0; n < record->node_count; n++) {
        const lm_node *node = record->nodes[n];
        for (int i = 0; i < lm_max(node->part_count, 1); i++)
            LM_TRY(add_part(&builder, node->part_count ? node->parts[i] : node));
        LM_TRY(add_origin(&builder, node));
    }
    for (int n = 0; n < record->view_count; n++)
        LM_TRY(add_origin(&builder, record->views[n]));
    step->origin = builder.origin;
    step->parts = builder.parts;
    return LAMINA_OK;
}

/* The tensors as the latest run left them. */
static lamina_status as_run(const lm_plan *plan, lm_arena *arena, lm_tensor ***tensors, int count, int64_t *bytes) {
    LM_ALLOCATED(*tensors = lm_arena_copy(arena, *tensors, (size_t)count, sizeof(lm_tensor *)));
    *bytes = plan->has_run ? 0 : -1;
    for (lm_tensor **tensor = *tensors; tensor < *tensors + count && plan->has_run; tensor++) {
        if (*tensor && !(*tensor)->data)
            *tensor = &plan->values[(*tensor)->id];
        *bytes += *tensor ? (int64_t)lm_tensor_bytes(*tensor) : 0;
    }
    return LAMINA_OK;
}

static lamina_status describe_late(const lm_plan *plan, lm_arena *arena, const lm_late_node *late, lamina_step *step) {
    lm_node node = *late->node;
    lm_step_record record = late->record;
    LM_TRY(as_run(plan, arena, &node.input, node.input_count, &record.bytes_read));
    LM_TRY(as_run(plan, arena, &node.output, node.output_count, &record.bytes_written));
    record.nodes = (const lm_node *[]){&node};
    record.node_count = 1;
    record.result = lm_output_of(&node, 0);
    record.precision = lamina_type_name(record.result ? record.result->type : LAMINA_TYPE_UNKNOWN);
    record.live_bytes = -1;
    return describe_record(arena, &record, step);
}

lamina_status lm_plan_describe(const lm_plan *plan, lm_arena *arena, lamina_plan *description) {
    const lm_runtime *runtime = plan->runtime;
    const int count = plan->segments.record_count;
    lm_step_record *const *records = plan->segments.records;
    lamina_step *steps;
    LM_NEW(arena, steps, count + plan->late_count);
    *description = (lamina_plan){.isa = runtime->references_only ? "reference" : runtime->cpu.kernels->name,
                                 .gpu = runtime->gpu.device ? runtime->gpu.device->name : NULL,
                                 .driver = runtime->gpu.device ? runtime->gpu.device->versions : NULL,
                                 .threads = lm_team_size(runtime->cpu.team),
                                 .steps = steps,
                                 .step_count = count + plan->late_count,
                                 .arena_bytes = plan->segments.cpu_bytes + plan->segments.gpu_bytes};
    for (int i = 0; i < count; i++) {
        LM_TRY(describe_record(arena, records[i], &steps[i]));
        description->weight_bytes += (size_t)records[i]->weight_bytes;
    }
    for (int i = 0; i < plan->late_count; i++)
        LM_TRY(describe_late(plan, arena, &plan->late[i], &steps[count + i]));
    for (int i = 0; i < description->step_count; i++) {
        lamina_step done = steps[i];
        for (int n = 0; i < count && n < records[i]->node_count; n++)
            done.macs /= times_in_file(records[i]->nodes[n]);
        steps[i].floor_us = lm_floor_us(&runtime->rates, description, &done, i < count ? records[i]->weight_bytes : 0);
    }
    return LAMINA_OK;
}

void lm_plan_update_times(const lm_plan *plan, lamina_plan *description) {
    const int count = plan->segments.record_count;
    lm_step_record *const *records = plan->segments.records;
    lamina_step *steps = (lamina_step *)description->steps;
    for (int i = 0; i < description->step_count; i++)
        steps[i].time_us = !plan->is_timed ? NAN
                           : i < count     ? records[i]->time_us
                                           : plan->late[i - count].record.time_us;
}
