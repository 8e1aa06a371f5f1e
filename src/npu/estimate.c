#include "npu/estimate.h"

#include "graph/op.h"
#include "report/text.h"

static double count_ops(const lm_target *target, const lm_operation *operation) {
    const lm_extent output = operation->loops.output;
    for (int i = 0; i < target->counts.count && !operation->on_host && output.channels > 0; i++) {
        const lm_counting *counting = &target->counts.items[i];
        if (!lm_selects(&counting->entry.selector, &operation->traits))
            continue;
        const double channels = lm_padded(output.channels, counting->channel_multiple);
        return (2 * operation->macs / output.channels + counting->per_output * lm_pixels(output)) * channels +
               counting->per_input * lm_elements(operation->inputs[0]->extent);
    }
    return operation->ops;
}

static const char *op_of(const lm_operation *operation) {
    if (operation->traits.kind == LM_OP_UNSUPPORTED)
        return lm_text_or(operation->node->source_op, "Unsupported");
    return operation->traits.of[LM_HAS_DEPTHWISE] == 1 && !operation->loops.transposed
               ? "DepthwiseConv"
               : lm_kind_name(operation->traits.kind);
}

static lamina_status add_origin(lm_layer *layer, lm_arena *arena, const lm_operation *operation) {
    for (int i = 0; i < operation->source_count; i++) {
        const lm_node *node = operation->sources[i];
        const lm_tensor *output = lm_output_of(node, 0);
        LM_TRY(lm_names_add(&layer->origin, arena, node->name));
        if (output && output->name && strcmp(output->name, node->name) != 0)
            LM_TRY(lm_names_add(&layer->tensors, arena, output->name));
    }
    return LAMINA_OK;
}

static lamina_status describe_group(lm_layer *layer, lm_arena *arena, const lm_target *target,
                                    const lm_npu_step *step) {
    for (int i = 0; i < step->member_count; i++) {
        const lm_operation *member = step->members[i];
        LM_TRY(add_origin(layer, arena, member));
        LM_ALLOCATED(layer->op = i ? lm_arena_printf(arena, "%s+%s", layer->op, op_of(member)) : op_of(member));
        if (step->member_count > 1)
            LM_PUSH(arena, layer->parts, layer->part_count,
                    (lm_layer_part){member->node->name, op_of(member), member->macs});
        if (member->costed) {
            layer->macs = lm_known_sum(layer->macs, member->macs);
            layer->ops = lm_known_sum(layer->ops, count_ops(target, member));
        }
    }
    layer->reason = step->lead->reason;
    layer->caused_by = step->lead->root ? step->lead->root->node->name : NULL;
    return LAMINA_OK;
}

static lamina_status describe_stage(lm_layer *layer, lm_arena *arena, const lm_npu_step *step) {
    layer->op = lm_kind_name(step->traits.kind);
    layer->macs = layer->ops = 0;
    LM_ALLOCATED(layer->name = lm_arena_printf(arena, "%s@%s", layer->name, layer->op));
    return lm_names_add(&layer->origin, arena, step->lead->node->name);
}

static const char *layout_of(const lm_npu_network *network, const lm_npu_step *step, lm_value *value) {
    const lm_processor *npu = &network->target->npu;
    return step->lead->on_host || lm_buffer_of(value)->plain ? npu->layout.plain : npu->layout.name;
}

static void describe_work(lm_layer *layer, const lm_npu_network *network, const lm_npu_step *step) {
    const lm_processor *processor = lm_processor_of(network->target, step);
    const lm_step_time time = lm_step_time_of(network->target, step);
    const lm_work *work = &step->work;
    const lm_precision precision = lm_precision_of(step->lead);
    lm_value *input = step->input_count ? step->inputs[0] : step->lead->inputs[0];
    layer->precision = lm_properties[LM_HAS_PRECISION].values[precision];
    layer->bits_in = 8 * lm_precision_bytes(input->precision);
    layer->bits_out = 8 * lm_precision_bytes(step->outputs[0]->precision);
    layer->layout_in = layout_of(network, step, input);
    layer->layout_out = layout_of(network, step, step->outputs[0]);
    if (!step->lead->costed)
        return;
    layer->kernel = work->engine ? work->engine->entry.name : "view";
    layer->bits_weight = work->weight_bytes ? 8 * lm_weight_size(precision) : NAN;
    layer->weight_bytes = round(work->weight_bytes * processor->weights.size_factor);
    layer->bytes_read = round(work->bytes_read);
    layer->bytes_written = round(work->bytes_written);
    layer->mac_cycles = round(time.compute_cycles);
    layer->mac_us = time.compute_cycles / processor->mhz;
    layer->cycles = round(time.cycles);
    layer->time_us = time.us;
    layer->floor_us = layer->macs > 0 ? layer->macs / processor->macs_per_cycle / processor->mhz : NAN;
}

static lamina_status add_step(lm_report *report, const lm_npu_network *network, const lm_npu_step *step) {
    lm_arena *arena = report->arena;
    lm_layer *layer;
    LM_TRY(lm_report_add_layer(report, step->lead->node->name, &layer));
    layer->unit = step->lead->on_host                           ? LM_UNIT_CPU
                  : step->work.engine && step->work.engine->gpu ? LM_UNIT_GPU
                                                                : LM_UNIT_NPU;
    LM_TRY(step->is_stage ? describe_stage(layer, arena, step) : describe_group(layer, arena, network->target, step));
    for (int i = 0; i < step->view_count; i++)
        if (step->views[i] != step->lead)
            LM_TRY(add_origin(layer, arena, step->views[i]));
    describe_work(layer, network, step);
    if (layer->unit == LM_UNIT_GPU)
        LM_ALLOCATED(layer->reason = lm_arena_printf(arena, "the target runs %s%s %s on its GPU",
                                                     step->traits.of[LM_HAS_PER_CHANNEL] == 1 ? "per-channel " : "",
                                                     layer->precision, layer->op));
    const lamina_shape *shape = &step->outputs[0]->tensor->shape;
    if (shape->rank >= 0)
        LM_ALLOCATED(layer->shape = lm_arena_string(arena, lm_shape_format(shape).text));
    return LAMINA_OK;
}

static lamina_status say_how_taken(lm_report *report, const lm_npu_network *network) {
    static const char *const formats[] = {[LM_FORMAT_ONNX] = "ONNX", [LM_FORMAT_TFLITE] = "TFLite"};
    static const char *const conversions[] = {
        [LM_TAKES_AS_IS] = "as it is: the toolchain changes no types",
        [LM_CONVERTS_TO_INT8] = "as int8: the toolchain quantises weights and activations itself",
        [LM_CONVERTS_TO_FLOAT16] = "as float16: the toolchain converts weights and activations itself"};
    const lm_target *target = network->target;
    const char *text =
        lm_arena_printf(report->arena, "This %s model, %s.", report->kind, conversions[target->conversion]);
    if (text && target->format != LM_FORMAT_BUILT && target->format != network->graph->format)
        text = lm_arena_printf(report->arena,
                               "%s It reads only %s; a converter is supposed to keep the nodes as they are.", text,
                               formats[target->format]);
    return lm_report_add_detail(report, "Taken", text);
}

lamina_status lm_report_add_network(lm_report *report, const lm_npu_network *network) {
    const lm_target *target = network->target;
    const lm_npu_time time = lm_npu_time_of(network);
    lm_arena *arena = report->arena;
    for (int i = 0; i < network->step_count; i++)
        LM_TRY(add_step(report, network, network->steps[i]));
    LM_ALLOCATED(report->device =
                     target->chip ? lm_arena_printf(arena, "%s: %s", target->name, target->chip) : target->name);
    LM_ALLOCATED(report->calibration = lm_target_calibration(target, arena));
    report->error_percent = lm_target_error(target);
    report->total_us = time.total_us;
    report->fps = time.total_us > 0 ? 1e6 / time.total_us : NAN;
    report->remainder = "crossings between the host and the NPU";
    report->arena_bytes = network->peak_bytes;
    report->weight_bytes = lm_report_sum(report, weight_bytes);
    report->peak_macs_per_us = target->npu.macs_per_cycle * target->npu.mhz;
    if (target->npu.memory.external.bytes_per_cycle)
        report->peak_bytes_per_us = target->npu.memory.external.bytes_per_cycle * target->npu.mhz;
    LM_TRY(lm_report_add_detail(report, "Shares",
                                lm_arena_printf(arena, "accelerator %s in %d segment%s, host %s, crossings %s",
                                                lm_as_time(time.npu_us).text, network->npu_segments,
                                                lm_plural(network->npu_segments), lm_as_time(time.host_us).text,
                                                lm_as_time(time.crossing_us).text)));
    LM_TRY(say_how_taken(report, network));
    return target->note ? lm_names_add(&report->notes, arena, target->note) : LAMINA_OK;
}
