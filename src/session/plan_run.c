#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/machine.h"
#include "base/pages.h"
#include "session/plan.h"

static lamina_status run_head(lm_plan *plan, const lamina_tensor *inputs) {
    lm_runtime *runtime = plan->runtime;
    const size_t needed = plan->segments.cpu_bytes;
    if (!runtime->arena || runtime->arena_bytes < needed) {
        free(runtime->arena);
        LM_ALLOCATED(runtime->arena = lm_pages_alloc(needed));
        runtime->arena_bytes = needed;
    }
    for (int i = 0; i < plan->head->input_count; i++)
        plan->inputs[i] = inputs[i].data;
    return lm_segments_run(&plan->segments,
                           &(lm_cpu_memory){runtime->arena, plan->inputs, plan->outputs, &runtime->scratch},
                           runtime->timed);
}

/* Gives `output` the tensor's type and shape, and checks the memory that it has, if any. */
static lamina_status shape_output(const lm_tensor *tensor, lamina_tensor *output) {
    output->type = tensor->type;
    output->shape = tensor->shape;
    if (!output->data)
        output->bytes = lm_tensor_bytes(tensor);
    if (output->bytes < lm_tensor_bytes(tensor))
        return lm_fail(LAMINA_ERROR_ARGUMENT, "output '%s' needs %zu bytes, and its buffer has %zu", tensor->name,
                       lm_tensor_bytes(tensor), output->bytes);
    return LAMINA_OK;
}

static lamina_status run_static(lm_plan *plan, const lamina_tensor *inputs, lamina_tensor *outputs) {
    for (int i = 0; i < plan->graph->output_count; i++) {
        LM_TRY(shape_output(plan->graph->outputs[i], &outputs[i]));
        if (!outputs[i].data)
            LM_ALLOCATED(outputs[i].data = lm_arena_alloc_raw(&plan->results, outputs[i].bytes, 1));
        plan->outputs[i] = outputs[i].data;
    }
    return run_head(plan, inputs);
}

/* Serves as an evaluator's `run_subgraph`. */
static lamina_status run_nested(const lm_evaluator *evaluator, const lm_graph *graph, const lm_tensor *inputs,
                                lm_tensor *outputs) {
    lm_plan *outer = evaluator->context, *plan;
    lamina_tensor *tensors = calloc((size_t)graph->input_count + (size_t)graph->output_count + 1, sizeof *tensors);
    LM_ALLOCATED(tensors);
    lamina_tensor *results = tensors + graph->input_count;
    for (int i = 0; i < graph->input_count; i++)
        tensors[i] = (lamina_tensor){inputs[i].type, inputs[i].shape, inputs[i].data, lm_tensor_bytes(&inputs[i])};
    lamina_status status = lm_plan_find(&outer->nested, outer->runtime, graph, tensors, &plan);
    if (status == LAMINA_OK)
        status = lm_plan_run(plan, tensors, results);
    for (int i = 0; i < graph->output_count && status == LAMINA_OK; i++) {
        outputs[i] = *graph->outputs[i];
        outputs[i].type = results[i].type;
        outputs[i].shape = results[i].shape;
        if (!(outputs[i].data = lm_arena_copy(evaluator->results, results[i].data, results[i].bytes, 1)))
            status = lm_out_of_memory();
    }
    free(tensors);
    return status;
}

/* The tensors that stand for `tensors` in this run. */
static lamina_status current_values(lm_plan *plan, lm_tensor *const *tensors, int count, lm_tensor ***values) {
    LM_NEW(&plan->late_scratch, *values, count);
    for (int i = 0; i < count; i++)
        (*values)[i] = !tensors[i] || tensors[i]->data ? tensors[i] : &plan->values[tensors[i]->id];
    return LAMINA_OK;
}

static lamina_status run_alone(const lm_evaluator *evaluator, const lm_late_node *late, const lm_node *node) {
    lm_tensor *inputs;
    LM_NEW(evaluator->scratch, inputs, node->input_count);
    for (int i = 0, count = 0; i < node->input_count; i++)
        if (node->input[i] && !late->node->input[i]->data)
            inputs[count++] = *node->input[i];
    return run_nested(evaluator, late->alone, inputs, node->output[0]);
}

static lamina_status run_late(lm_plan *plan, lm_late_node *late, size_t *bytes_held) {
    enum { WORTH_PLANNING_MACS = 100000 };
    const lm_evaluator evaluator = {&plan->late_scratch, &plan->results,
                                    plan->runtime->references_only ? NULL : run_nested, plan};
    lm_node node = *late->node;
    lm_arena_reset(&plan->late_scratch);
    LM_TRY(current_values(plan, late->node->input, node.input_count, &node.input));
    LM_TRY(current_values(plan, late->node->output, node.output_count, &node.output));
    for (int i = 0; i < node.output_count; i++)
        if (node.output[i])
            *node.output[i] = *late->node->output[i];
    LM_TRY(lm_node_infer(&node));
    if (late->takes_input && node.input[0]->type == node.output[0]->type) {
        node.output[0]->data = node.input[0]->data;
        late->record.kernel = lm_node_is(&node, LM_OP_RESHAPES) ? "view" : "reference";
        return lm_node_is(&node, LM_OP_RESHAPES) ? LAMINA_OK : lm_node_evaluate(&node, &evaluator);
    }
    for (int i = 0; i < node.output_count && !lm_node_is(&node, LM_OP_DYNAMIC); i++)
        *bytes_held += node.output[i] ? lm_tensor_bytes(node.output[i]) : 0;
    if (*bytes_held > lm_memory_available())
        return lm_fail(LAMINA_ERROR_LIMIT, "node '%s': the run needs %zu MiB, more than the memory available",
                       node.name, *bytes_held >> 20);
    const bool is_planned = late->alone && lm_node_cost(&node).macs >= WORTH_PLANNING_MACS;
    late->record.kernel = is_planned ? "nested plan" : "reference";
    return is_planned ? run_alone(&evaluator, late, &node) : lm_node_evaluate(&node, &evaluator);
}

static lamina_status run_dynamic(lm_plan *plan, const lamina_tensor *inputs, lamina_tensor *outputs) {
    const lm_graph *graph = plan->graph;
    for (int i = 0; i < graph->input_count; i++) {
        plan->values[graph->inputs[i]->id] = *graph->inputs[i];
        plan->values[graph->inputs[i]->id].data =
            inputs[i].data ? inputs[i].data : plan; /* an empty one has data too */
    }
    for (int i = 0; i < plan->head->output_count; i++) {
        lm_tensor *value = &plan->values[plan->head->outputs[i]->id];
        *value = *plan->head->outputs[i];
        LM_TRY(lm_tensor_alloc(value, &plan->results));
        plan->outputs[i] = value->data;
    }
    LM_TRY(run_head(plan, inputs));
    size_t bytes_held = 0;
    for (int index = 0; index < plan->late_count; index++) {
        lm_late_node *late = &plan->late[index];
        const double started = plan->runtime->timed ? lm_now_us() : 0;
        LM_TRY(run_late(plan, late, &bytes_held));
        late->record.time_us = plan->runtime->timed ? lm_now_us() - started : late->record.time_us;
    }
    for (int i = 0; i < graph->output_count; i++) {
        const lm_tensor *value = graph->outputs[i]->data ? graph->outputs[i] : &plan->values[graph->outputs[i]->id];
        LM_TRY(shape_output(value, &outputs[i]));
        if (outputs[i].data)
            memcpy(outputs[i].data, value->data, lm_tensor_bytes(value));
        else if (value->producer)
            outputs[i].data = value->data;
        else /* an input or a constant, which the caller must not be able to change */
            LM_ALLOCATED(outputs[i].data = lm_arena_copy(&plan->results, value->data, outputs[i].bytes, 1));
    }
    return LAMINA_OK;
}

lamina_status lm_plan_run(lm_plan *plan, const lamina_tensor *inputs, lamina_tensor *outputs) {
    enum { KEPT_BYTES = 64 << 20 };
    /* Sizes that change from run to run leave blocks that fit nothing. */
    if (plan->late_count && plan->results.capacity > KEPT_BYTES)
        lm_arena_trim(&plan->results);
    lm_arena_reset(&plan->results);
    plan->has_run = false;
    LM_TRY((plan->late_count ? run_dynamic : run_static)(plan, inputs, outputs));
    plan->has_run = true;
    plan->is_timed |= plan->runtime->timed;
    return LAMINA_OK;
}
