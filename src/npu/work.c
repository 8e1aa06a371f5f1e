/* The work in a step: tiles on the array, and bytes on each bus. */
#include "npu/blocks.h"

/* The slow parts of counting a node's work, kept for when the network is planned again with a change supposed. */
struct lm_memo {
    const lm_engine *engine;
    lm_block block;
    double packed_size;
};

static double kernel_passes(const lm_engine *engine, const lm_loops *loops) {
    return ceil(ceil(loops->kernel[0] / engine->kernel) * ceil(loops->kernel[1] / engine->kernel) / engine->taps);
}

static void count_tiles(const lm_engine *engine, const lm_loops *loops, lm_work *work) {
    lm_extent swept = loops->output;
    /* An array that ignores strides computes every position, and drops results or meets inserted zeros. */
    if (engine->ignores_stride != loops->transposed) {
        swept.rows *= loops->transposed ? 1 / loops->stride[0] : loops->stride[0];
        swept.columns *= loops->transposed ? 1 / loops->stride[1] : loops->stride[1];
    }
    work->engine = engine;
    work->tile_rows = swept.batch * ceil(swept.rows / engine->rows) * loops->groups *
                      ceil(swept.channels / loops->groups / engine->outputs) * ceil(loops->inputs / engine->inputs) *
                      kernel_passes(engine, loops);
    work->tiles = work->tile_rows * ceil(swept.columns / engine->columns);
    work->outputs = lm_pixels(loops->output) * lm_padded(loops->output.channels, engine->outputs);
}

/* The fastest of the engines that name the operator; failing that, of those with conditions; or else of the rest. */
static void choose_engine(const lm_processor *processor, lm_npu_step *step) {
    int best_rank = -1;
    double best_cycles = 0;
    for (int i = 0; i < processor->engines.count; i++) {
        const lm_engine *engine = &processor->engines.items[i];
        const lm_selector *selector = &engine->entry.selector;
        const int rank = selector->ops ? 2 : selector->when.count || selector->except;
        if (rank < best_rank || !lm_selects(selector, &step->traits))
            continue;
        lm_work work = {0};
        count_tiles(engine, &step->loops, &work);
        if (rank > best_rank || work.tiles * engine->cycles < best_cycles) {
            step->work = work;
            best_rank = rank;
            best_cycles = work.tiles * engine->cycles;
        }
    }
}

/* Bytes per weight under an entropy coder, judged from a sample. */
static double packed_size(const lm_tensor *weights) {
    enum { RUNS = 16, RUN = 64 };
    static const double typical = 0.85; /* of trained int8 weights, for a file that has none yet */
    if (!weights || !weights->data || lamina_type_size(weights->type) != 1)
        return typical;
    const int64_t count = lm_tensor_count(weights), step = lm_max(RUN, count / RUNS);
    int counts[256] = {0}, total = 0;
    for (int64_t start = 0; start < count; start += step)
        for (int64_t i = start; i < lm_min(start + RUN, count); i++, total++)
            counts[((const uint8_t *)weights->data)[i]]++;
    double repeats = 0;
    for (int i = 0; i < LM_COUNT(counts); i++)
        repeats += counts[i] > 1 ? counts[i] * (double)log2f((float)counts[i]) : 0;
    return total ? fmax(0, log2(total) - repeats / total) / 8 : 0;
}

static double in_bursts(const lm_bus *bus, double bytes, double run) {
    return bytes * fmax(1, bus->burst / run);
}

/* Moves `pixels` of a value. In the plain layout, only `depth` channels of each lie together. */
static double transfer(const lm_processor *processor, lm_work *work, lm_value *value, double pixels, double depth,
                       double columns) {
    const lm_value *buffer = lm_buffer_of(value);
    const double size = lm_precision_bytes(value->precision), lanes = processor->layout.lanes;
    const double bytes = pixels * lm_padded(value->extent.channels, buffer->plain ? 1 : lanes) * size;
    const double run = (buffer->plain ? depth : lanes * columns) * size;
    if (buffer->on_chip) {
        work->on_chip += in_bursts(&processor->memory.on_chip, bytes, run);
        return 0;
    }
    work->external += in_bursts(&processor->memory.external, bytes, run);
    return bytes;
}

static void count_weights(const lm_processor *processor, lm_npu_step *step, const lm_block *shape, double packing) {
    const lm_operation *lead = step->lead;
    const lm_loops *loops = &step->loops;
    const lm_engine *engine = step->work.engine;
    lm_work *work = &step->work;
    const double size = lm_weight_size(lm_precision_of(lead));
    if (step->is_stage || lead->weights <= 1)
        return;
    if (!lead->macs) { /* a constant operand is fetched like a tensor, broadcast and all where there are blocks */
        const lm_bus *bus =
            processor->memory.weights.bytes_per_cycle ? &processor->memory.weights : &processor->memory.external;
        const double count = processor->blocks.splits.count ? lm_elements(loops->output) : lead->weights;
        work->constants = in_bursts(bus, count * size, shape->input_channels * size);
        return;
    }
    const double places = shape->places * loops->output.batch;
    work->weight_bytes = lead->weights * size * packing;
    work->buffered_weight_bytes = places * work->weight_bytes;
    work->constants = processor->weights.channel_bytes * loops->output.channels;
    work->weights_fed = places * lm_padded(loops->output.channels, engine->outputs) *
                        lm_padded(loops->inputs, engine->inputs) * kernel_passes(engine, loops) * engine->taps *
                        engine->kernel * engine->kernel;
}

static lm_memo recall(const lm_processor *processor, const lm_npu_step *step, lm_memo *memos) {
    const lm_operation *lead = step->lead;
    const bool slides = lead->macs > 0 || (!isnan(step->traits.of[LM_HAS_PADDING]) && step->traits.kind != LM_OP_PAD);
    if (step->is_stage || !slides)
        return (lm_memo){0};
    if (memos[lead->index].engine != step->work.engine)
        memos[lead->index] = (lm_memo){step->work.engine, lm_choose_block(processor, step),
                                       processor->weights.compressed ? packed_size(lead->weight_data) : 1};
    return memos[lead->index];
}

static void count_step(const lm_processor *processor, lm_npu_step *step, lm_memo *memos) {
    const lm_loops *loops = &step->loops;
    lm_work *work = &step->work;
    choose_engine(processor, step);
    const lm_memo memo = recall(processor, step, memos);
    lm_block shape = memo.block;
    const bool blocked = shape.columns > 0;
    if (!blocked) {
        const double channels =
            fmin(lm_padded(loops->output.channels, processor->layout.granule), processor->blocks.channels);
        shape = (lm_block){.columns = INFINITY,
                           .input_columns = INFINITY,
                           .channels = channels,
                           .input_channels = channels,
                           .places = 1};
    }
    for (int i = 0; i < step->input_count; i++) {
        lm_value *input = step->inputs[i];
        const lm_extent extent = input->extent;
        double pixels = lm_pixels(extent);
        if (blocked && i == 0)
            pixels =
                extent.batch * fmin(shape.input_pixels, extent.rows * extent.columns) * shape.places * shape.passes;
        work->bytes_read += transfer(processor, work, input, pixels, shape.input_channels, shape.input_columns);
    }
    for (int i = 0; i < step->output_count; i++)
        work->bytes_written += transfer(processor, work, step->outputs[i], lm_pixels(step->outputs[i]->extent),
                                        fmin(shape.channels, processor->layout.lanes), shape.columns);
    count_weights(processor, step, &shape, memo.packed_size);
}

lamina_status lm_npu_count(lm_npu_network *network) {
    if (!network->supposed.memos)
        LM_NEW(network->arena, network->supposed.memos, network->graph->node_count);
    for (int i = 0; i < network->step_count; i++) {
        lm_npu_step *step = network->steps[i];
        if (!step->is_view && step->lead->costed && lm_elements(step->loops.output) > 0)
            count_step(lm_processor_of(network->target, step), step, network->supposed.memos);
    }
    return LAMINA_OK;
}
