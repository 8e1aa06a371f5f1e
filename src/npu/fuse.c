/* The fuser: groups operations by the target's patterns, and adds the stages that its compiler would. */
#include <stdlib.h>

#include "graph/op.h"
#include "npu/steps.h"

lm_value *lm_buffer_of(lm_value *value) {
    for (; value->within; value = value->within)
        if (value->within->within)
            value->within = value->within->within;
    return value;
}

static lamina_status add_step(lm_npu_network *network, lm_operation *lead, lm_npu_step **step) {
    LM_NEW(network->arena, *step, 1);
    **step = (lm_npu_step){.traits = lead->traits, .loops = lead->loops, .lead = lead, .position = network->step_count};
    LM_PUSH(network->arena, network->steps, network->step_count, *step);
    return LAMINA_OK;
}

static bool has_stage(const lm_npu_network *network, lm_stage stage, const lm_operation *operation) {
    return !operation->on_host && lm_selects(&network->target->stages[stage - (int)LM_OP_COUNT], &operation->traits);
}

/* Adds a pass from one value to another of its shape. */
static lamina_status add_stage(lm_npu_network *network, lm_stage stage, lm_operation *served, lm_value *from,
                               lm_value *to) {
    lm_npu_step *step;
    LM_TRY(add_step(network, served, &step));
    step->is_stage = true;
    step->traits = lm_blank_traits((int)stage);
    step->traits.of[LM_HAS_PRECISION] = from->precision;
    step->traits.of[LM_HAS_RANK] = from->tensor->shape.rank;
    step->traits.of[LM_HAS_MULTIPLIES] = false;
    step->loops = (lm_loops){from->extent, 1, 1, {1, 1}, {1, 1}, {1, 1}, false};
    LM_PUSH(network->arena, step->inputs, step->input_count, from);
    LM_PUSH(network->arena, step->outputs, step->output_count, to);
    to->writer = step;
    return LAMINA_OK;
}

static lamina_status make_twin(lm_npu_network *network, const lm_value *value, lm_value **twin) {
    LM_NEW(network->arena, *twin, 1);
    **twin =
        (lm_value){.tensor = value->tensor, .extent = value->extent, .precision = value->precision, .reader_count = 1};
    return LAMINA_OK;
}

static lamina_status stage_input(lm_npu_network *network, lm_stage stage, lm_operation *operation, lm_value **input) {
    lm_value *from = *input;
    LM_TRY(make_twin(network, from, input));
    return add_stage(network, stage, operation, from, *input);
}

static lamina_status prepare_input(lm_npu_network *network, lm_operation *operation, lm_value **input) {
    lm_value *given = *input;
    if (given->producer && given->producer->on_host && has_stage(network, LM_STAGE_REFORMAT_IN, operation)) {
        if (!given->reformatted)
            LM_TRY(stage_input(network, LM_STAGE_REFORMAT_IN, operation, input));
        *input = given->reformatted = given->reformatted ? given->reformatted : *input;
    }
    if (has_stage(network, LM_STAGE_RESCALE, operation))
        return stage_input(network, LM_STAGE_RESCALE, operation, input);
    const bool in_place = given->reader_count == 1 && given->writer && !given->within && !given->writer->lead->on_host;
    return !in_place && has_stage(network, LM_STAGE_COPY, operation)
               ? stage_input(network, LM_STAGE_COPY, operation, input)
               : LAMINA_OK;
}

/* The stage takes over the output, so the operation writes a twin in its place. */
static lamina_status stage_output(lm_npu_network *network, lm_stage stage, lm_operation *operation, lm_value *output) {
    lm_npu_step *writer = output->writer;
    if (!has_stage(network, stage, operation) || !writer || writer->outputs[0] != output)
        return LAMINA_OK;
    LM_TRY(make_twin(network, output, &writer->outputs[0]));
    writer->outputs[0]->writer = writer;
    return add_stage(network, stage, operation, writer->outputs[0], output);
}

static lamina_status finish_outputs(lm_npu_network *network, lm_operation *operation) {
    if (operation->has_bias)
        LM_TRY(stage_output(network, LM_STAGE_BIAS, operation, operation->outputs[0]));
    if (operation->has_clamp)
        LM_TRY(stage_output(network, LM_STAGE_CLAMP, operation, operation->outputs[0]));
    for (int i = 0; i < operation->output_count && has_stage(network, LM_STAGE_REFORMAT_OUT, operation); i++) {
        lm_value *output = operation->outputs[i], *copy;
        if (!output->for_host)
            continue;
        LM_TRY(make_twin(network, output, &copy));
        copy->for_host = true;
        output->for_host = false;
        LM_TRY(add_stage(network, LM_STAGE_REFORMAT_OUT, operation, output, copy));
    }
    return LAMINA_OK;
}

static const lm_fusion *find_fusion(const lm_target *target, const lm_operation *joining, const lm_operation *into,
                                    bool before) {
    for (int i = 0; i < target->fusions.count && !joining->on_host && !into->on_host; i++) {
        const lm_fusion *fusion = &target->fusions.items[i];
        if (fusion->before == before && lm_selects(&fusion->entry.selector, &joining->traits) &&
            lm_selects(&fusion->into, &into->traits))
            return fusion;
    }
    return NULL;
}

static bool joins_reader(const lm_target *target, const lm_operation *operation) {
    const lm_value *output = operation->outputs[0];
    return operation->input_count == 1 && operation->output_count == 1 && output->reader_count == 1 && output->reader &&
           find_fusion(target, operation, output->reader, true);
}

/* Whether its producer is waiting to join its reader. */
static bool waits(const lm_value *value) {
    return value->producer && !value->writer;
}

static bool is_awaited(const lm_operation *operation) {
    for (int i = 0; i < operation->input_count; i++)
        if (waits(operation->inputs[i]))
            return true;
    return false;
}

static lamina_status add_member(lm_npu_network *network, lm_npu_step *step, lm_operation *operation) {
    operation->lead = step->lead;
    LM_PUSH(network->arena, step->members, step->member_count, operation);
    step->outputs = NULL;
    step->output_count = 0;
    for (int i = 0; i < operation->output_count; i++) {
        operation->outputs[i]->writer = step;
        LM_PUSH(network->arena, step->outputs, step->output_count, operation->outputs[i]);
    }
    return LAMINA_OK;
}

/* Whether the group that makes `input` could do the operation's work on its results as they appear. */
static bool is_open(const lm_value *input, const lm_operation *operation) {
    const lm_npu_step *step = input->writer;
    if (!step || step->is_stage || step->is_view || step->closed_by || step->member_count >= LM_MAX_FUSED_PARTS)
        return false;
    return step->outputs[0] == input && input->reader_count == 1 && !input->producer->has_clamp &&
           step->lead->segment == operation->segment &&
           lm_elements(input->extent) == lm_elements(operation->outputs[0]->extent);
}

/* Joins the group that made one of the operation's inputs, if that is open to it; the group then runs in its turn. */
static lamina_status try_joining(lm_npu_network *network, lm_operation *operation, bool *joined) {
    lm_npu_step *group = NULL;
    const lm_fusion *fusion = NULL;
    for (int i = 0; i < operation->input_count; i++) {
        const lm_value *input = operation->inputs[i];
        lm_npu_step *step = input->writer;
        if (!is_open(input, operation) || (group && group->position > step->position))
            continue;
        const lm_fusion *found = find_fusion(network->target, operation, step->lead, false);
        group = found ? step : group;
        fusion = found ? found : fusion;
    }
    *joined = group;
    if (!group)
        return LAMINA_OK;
    for (int i = 0; i < operation->input_count; i++)
        if (operation->inputs[i] != group->outputs[0])
            LM_PUSH(network->arena, group->inputs, group->input_count, operation->inputs[i]);
    network->steps[group->position] = NULL;
    group->position = network->step_count;
    LM_PUSH(network->arena, network->steps, network->step_count, group);
    group->closed_by = fusion->last ? fusion : NULL;
    return add_member(network, group, operation);
}

/* Parts that split a word of channels, and changes of shape, need the plain layout. */
static void share_memory(const lm_processor *processor, const lm_operation *operation, lm_value **inputs) {
    const bool joins = operation->traits.kind == LM_OP_CONCAT || operation->traits.kind == LM_OP_STACK;
    const bool reshapes = lm_op_row_of((lm_op)operation->traits.kind)->flags & LM_OP_RESHAPES;
    lm_value *whole = joins ? operation->outputs[0] : inputs[0];
    for (int i = 0; i < (joins ? operation->input_count : operation->output_count); i++) {
        lm_value *part = joins ? inputs[i] : operation->outputs[i];
        if (part->extent.channels != whole->extent.channels)
            lm_buffer_of(whole)->plain |= reshapes || fmod(part->extent.channels, processor->layout.lanes) != 0;
        if (!part->within)
            part->within = whole;
    }
    whole->pinned |= lm_selects(&processor->memory.spills, &operation->traits);
}

/* A view is named with the step that it follows on the NPU, and has a step of its own where there is none. */
static lamina_status add_view(lm_npu_network *network, lm_operation *operation, lm_value **inputs) {
    lm_npu_step *step = inputs[operation->input_count - 1]->writer;
    if (!operation->on_host)
        share_memory(&network->target->npu, operation, inputs);
    if (!step || operation->on_host || step->lead->on_host) {
        LM_TRY(add_step(network, operation, &step));
        step->is_view = true;
        return add_member(network, step, operation);
    }
    for (int i = 0; i < operation->output_count; i++)
        operation->outputs[i]->writer = step;
    if (step->lead != operation)
        LM_PUSH(network->arena, step->views, step->view_count, operation);
    return LAMINA_OK;
}

static lamina_status start_group(lm_npu_network *network, lm_operation *operation) {
    const lm_processor *processor = operation->on_host ? &network->target->host : &network->target->npu;
    lm_value **inputs = NULL;
    lm_operation **members = NULL;
    int count = 0, member_count = 0;
    for (int i = 0; i < operation->input_count; i++) {
        lm_value *input = operation->inputs[i];
        while (waits(input)) {
            input->producer->lead = operation;
            LM_PUSH(network->arena, members, member_count, input->producer);
            input = input->producer->inputs[0];
        }
        LM_TRY(prepare_input(network, operation, &input));
        LM_PUSH(network->arena, inputs, count, input);
    }
    if (!member_count && operation->costed && lm_selects(&processor->free, &operation->traits))
        return add_view(network, operation, inputs);
    lm_npu_step *step;
    LM_TRY(add_step(network, operation, &step));
    step->inputs = inputs;
    step->input_count = count;
    step->members = members;
    step->member_count = member_count;
    return add_member(network, step, operation);
}

static int by_turn(const void *left, const void *right) {
    const lm_npu_step *a = *(lm_npu_step *const *)left, *b = *(lm_npu_step *const *)right;
    return a->lead->segment != b->lead->segment ? a->lead->segment - b->lead->segment : a->position - b->position;
}

lamina_status lm_npu_fuse(lm_npu_network *network) {
    for (int i = 0; i < network->operation_count; i++) {
        lm_operation *operation = &network->operations[i];
        bool joined = false;
        operation->lead = operation;
        if (joins_reader(network->target, operation))
            continue;
        if (!is_awaited(operation))
            LM_TRY(try_joining(network, operation, &joined));
        if (!joined)
            LM_TRY(start_group(network, operation));
        LM_TRY(finish_outputs(network, operation));
    }
    int kept = 0;
    for (int i = 0; i < network->step_count; i++)
        if (network->steps[i])
            network->steps[kept++] = network->steps[i];
    network->step_count = kept;
    if (kept)
        qsort((void *)network->steps, (size_t)kept, sizeof(lm_npu_step *), by_turn);
    for (int i = 0; i < kept; i++)
        network->steps[i]->position = i;
    return LAMINA_OK;
}
