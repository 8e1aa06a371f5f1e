#include "npu/blocks.h"

/* The search tries some hundred blocks for each layer, so it counts in integers. Index 0 is rows, and 1 columns. */
typedef struct walk {
    int64_t out[2], tile[2], stride[2], reach[2];
    int64_t widest;
    bool transposed;
} walk;

/* Far beyond any buffer, and small enough to multiply. */
static int64_t bounded(double count) {
    return (int64_t)fmin(count, 1 << 20);
}

static int64_t span(const walk *self, int axis, int64_t outputs) {
    return self->transposed ? lm_ceil_div(outputs + self->reach[axis] - 1, self->stride[axis])
                            : (outputs - 1) * self->stride[axis] + self->reach[axis];
}

/* Completes a block of `rows` as wide as its buffers allow, given the pixels that they hold. False if none fits. */
static bool widen(const walk *self, int64_t rows, int64_t input_room, int64_t output_room, lm_block *block) {
    const int64_t tile = self->tile[1], height = lm_round_up(span(self, 0, rows), self->tile[0]);
    const int64_t width = input_room / (height * tile) * tile, spare = width - span(self, 1, 1);
    const int64_t fed = self->transposed ? width : spare / self->stride[1] + 1;
    const int64_t most = lm_min(lm_min(fed, output_room / rows), self->widest) / tile * tile;
    if (spare < 0 || !most)
        return false;
    const int64_t across = lm_ceil_div(self->out[1], most), columns = lm_ceil_div(self->out[1], across * tile) * tile;
    block->columns = (double)columns;
    block->input_columns = (double)span(self, 1, columns);
    block->input_pixels = (double)(height * lm_round_up(span(self, 1, columns), tile));
    block->places = (double)(across * lm_ceil_div(self->out[0], rows));
    return true;
}

static walk walk_of(const lm_processor *processor, const lm_npu_step *step) {
    const lm_loops *loops = &step->loops;
    walk self = {.out = {bounded(loops->output.rows), bounded(loops->output.columns)},
                 .tile = {bounded(step->work.engine->rows), bounded(step->work.engine->columns)},
                 .widest = bounded(processor->blocks.columns),
                 .transposed = loops->transposed};
    for (int axis = 0; axis < 2; axis++) {
        self.stride[axis] = bounded(loops->stride[axis]);
        self.reach[axis] = bounded((loops->kernel[axis] - 1) * loops->dilation[axis] + 1);
    }
    return self;
}

lm_block lm_choose_block(const lm_processor *processor, const lm_npu_step *step) {
    const lm_loops *loops = &step->loops;
    const lm_engine *engine = step->work.engine;
    const walk self = walk_of(processor, step);
    const int64_t tallest = lm_min(bounded(processor->blocks.rows), lm_round_up(self.out[0], self.tile[0]));
    const double deepest = lm_padded(loops->output.channels, engine->outputs), lanes = processor->layout.lanes;
    const double summed = fmin(lm_padded(loops->inputs, processor->layout.granule), engine->inputs * engine->taps);
    const double one_pass = loops->output.rows * loops->output.columns * step->inputs[0]->extent.channels;
    const int depths = (int)ceil(fmin(processor->blocks.channels, deepest) / lanes);
    lm_block best = {0};
    double least = INFINITY;
    for (int i = 0; i < processor->blocks.splits.count * depths; i++) {
        const lm_buffer_split *split = &processor->blocks.splits.items[i / depths];
        lm_block block = {.channels = fmin((i % depths + 1) * lanes, deepest)};
        block.input_channels = loops->inputs > 1 ? summed : block.channels;
        block.passes = loops->inputs > 1 ? ceil(loops->output.channels / loops->groups / block.channels) : 1;
        const int64_t input_room = bounded(split->inputs / block.input_channels);
        const int64_t output_room = bounded(split->outputs / block.channels);
        for (int64_t rows = self.tile[0]; rows <= tallest && widen(&self, rows, input_room, output_room, &block);
             rows += self.tile[0]) {
            const double inputs = one_pass * block.passes * block.input_pixels / ((double)rows * block.columns);
            const double fetched = inputs + step->lead->weights * block.places;
            if (fetched < least) {
                least = fetched;
                best = block;
            }
        }
    }
    return best;
}
