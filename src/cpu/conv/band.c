#include "cpu/conv/band.h"

/* Consecutive output pixels, from row `y` and column `x`, and a run of their channels. */
typedef struct block {
    int64_t y, x, pixels;
    int64_t channel, channels;
} block;

static char *scratch_at(const lm_band *band, size_t offset) {
    return band->layer->run->scratch + offset;
}

static lm_rows sink_rows(const lm_sink *sink, const block *at) {
    return (lm_rows){sink->data + (at->y - sink->top) * sink->row + at->x * sink->pixel +
                         at->channel * lm_storage_bytes(sink->encoding.storage),
                     sink->pixel};
}

static lm_plane plane_of(lm_rows rows, lm_storage storage) {
    return (lm_plane){rows.data, rows.stride, lm_storage_bytes(storage)};
}

/* Whether a block may run on from the end of one row into the next. */
static bool is_even(const lm_band *band) {
    const lm_conv *conv = band->layer->conv;
    return conv->operands_are_even && band->sink->row == conv->problem.x.out * band->sink->pixel;
}

/* Runs the epilogue on the node's own results. */
static void run_epilogue(const lm_band *band, const block *at, lm_rows results) {
    const lm_conv *conv = band->layer->conv;
    const lm_step_run *run = band->layer->run;
    const lm_encoding *wanted = &band->sink->encoding;
    const bool is_direct = wanted->storage == conv->output.storage && wanted->flip == conv->output.flip;
    const lm_rows to = sink_rows(band->sink, at);
    const lm_rows chained = {scratch_at(band, conv->chained_at), at->channels * lm_storage_bytes(conv->output.storage)};
    lm_plane planes[LM_MAX_EPILOGUE_OPERANDS];
    planes[0] = plane_of(is_direct ? to : chained, conv->output.storage);
    planes[1] = plane_of(results, conv->finish.to.storage);
    for (int i = 2; i < conv->epilogue.operand_count; i++) {
        const int64_t *stride = conv->operand_views[i].stride;
        char *row =
            lm_view_data(run, &conv->operand_views[i]) + band->layer->item * stride[LM_ITEM] + at->y * stride[LM_ROW];
        planes[i] = lm_plane_at((lm_plane){row, stride[LM_PIXEL], stride[LM_CHANNEL]}, at->x, at->channel);
    }
    lm_chain_run(&conv->epilogue, run->kernels, planes, at->pixels, at->channels, scratch_at(band, conv->chain_at));
    if (!is_direct)
        run->kernels->convert(wanted, to, &conv->output, chained, at->pixels, at->channels);
}

static void finish_sums(const lm_band *band, const block *at, lm_rows sums) {
    const lm_conv *conv = band->layer->conv;
    const lm_kernels *kernels = band->layer->run->kernels;
    if (conv->problem.arithmetic == LM_CONV_FLOAT) {
        if (conv->epilogue.length)
            run_epilogue(band, at, sums);
        else
            kernels->convert(&conv->output, sink_rows(band->sink, at), &conv->output, sums, at->pixels, at->channels);
        return;
    }
    lm_finish finish = band->layer->finish;
    finish.scale += at->channel;
    finish.bias += at->channel;
    if (!conv->epilogue.length) {
        finish.to = band->sink->encoding;
        kernels->finish(&finish, sink_rows(band->sink, at), sums, at->pixels, at->channels);
        return;
    }
    const lm_rows finished = {scratch_at(band, conv->finished_at), at->channels * lm_storage_bytes(finish.to.storage)};
    kernels->finish(&finish, finished, sums, at->pixels, at->channels);
    run_epilogue(band, at, finished);
}

/* Calls `deliver` on the block, cut at the ends of rows if need be. */
static void deliver_rows(const lm_band *band, block at, lm_rows values,
                         void (*deliver)(const lm_band *, const block *, lm_rows)) {
    const int64_t width = band->layer->conv->problem.x.out;
    const bool whole = is_even(band);
    for (int64_t left = at.pixels; left > 0; left -= at.pixels, at.y++, at.x = 0) {
        at.pixels = whole ? left : lm_min(left, width - at.x);
        deliver(band, &at, values);
        values.data += at.pixels * values.stride;
    }
}

/* An odd number of cache lines, so that things this far apart spread over the cache's sets. */
static int64_t spread(int64_t bytes) {
    return lm_round_up(bytes, LM_CACHE_LINE) | LM_CACHE_LINE;
}

/* The size that cuts `count` items into even pieces of at most about `most`, in whole `unit`s. */
static int64_t even_piece(int64_t count, int64_t most, int64_t unit) {
    return lm_min(most, lm_round_up(lm_ceil_div(count, lm_ceil_div(count, most)), unit));
}

/* Sets the block's channels to strip `index` of all groups', and readies the product for it. */
static lm_gemm begin_strip(const lm_layer_run *layer, int64_t index, block *at) {
    const lm_conv *conv = layer->conv;
    const int64_t group = index / conv->strips;
    const lm_range strip = lm_conv_strip(conv, index % conv->strips);
    at->channel = group * conv->problem.out_channels + strip.first;
    at->channels = strip.end - strip.first;
    return (lm_gemm){.tap = conv->tap,
                     .taps = conv->taps,
                     .words = conv->words,
                     .weights = conv->packed->weights +
                                lm_conv_strip_offset(conv, layer->run->kernels->lanes, group, strip.first),
                     .initial = layer->initial + 4 * at->channel,
                     .columns = (int)at->channels,
                     .low = layer->finish.low,
                     .high = layer->finish.high,
                     .row_step = lm_conv_pixel_step(conv)};
}

/* What the shift of the weights adds to each of a row's sums. */
static void sum_shifts(const lm_conv *conv, lm_gemm gemm, const char *const *row, int rows, int32_t *excess) {
    gemm.weights = conv->shift_weights;
    gemm.initial = NULL;
    gemm.columns = 1;
    gemm.out = (lm_rows){(char *)excess, sizeof *excess};
    conv->gemm->run(&gemm, row, rows);
}

static void gemm_block(const lm_band *band, block at, bool is_direct) {
    const lm_layer_run *layer = band->layer;
    const lm_conv *conv = layer->conv;
    const lm_conv_problem *problem = &conv->problem;
    const int64_t group_bytes = problem->in_channels * lm_storage_bytes(conv->operand.storage);
    const int64_t step = problem->x.stride * conv->pixel_bytes, row_step = problem->y.stride * conv->row_bytes;
    const char *pixel[LM_MAX_BLOCK_PIXELS];
    int32_t excess[LM_MAX_BLOCK_PIXELS];
    for (int64_t strip = layer->strips.first; strip < layer->strips.end; strip++) {
        lm_gemm gemm = begin_strip(layer, strip, &at);
        if (strip == layer->strips.first || strip % conv->strips == 0) {
            const char *row = band->input + (at.y - band->rows.first) * row_step + strip / conv->strips * group_bytes;
            for (int64_t i = 0, x = at.x; i < at.pixels; x = 0, row += row_step)
                for (const int64_t end = lm_min(at.pixels, i + problem->x.out - x); i < end; i++, x++)
                    pixel[i] = row + x * step;
            if (conv->weight_shift)
                sum_shifts(conv, gemm, pixel, (int)at.pixels, excess);
        }
        /* An epilogue takes float sums as they lie, so those have no gaps. */
        const int64_t stride = conv->problem.arithmetic == LM_CONV_FLOAT ? 4 * at.channels : spread(4 * at.channels);
        gemm.out = is_direct ? sink_rows(band->sink, &at) : (lm_rows){scratch_at(band, conv->sums_at), stride};
        if (conv->is_split)
            gemm.split =
                (lm_split){conv->packed->remainders + conv->packed->first_remainder[strip],
                           conv->packed->remainders + conv->packed->first_remainder[strip + 1],
                           conv->packed->main_sums + at.channel, layer->operand.zero, scratch_at(band, conv->split_at)};
        conv->gemm->run(&gemm, pixel, (int)at.pixels);
        if (conv->weight_shift)
            layer->run->kernels->subtract(gemm.out, excess, at.pixels, at.channels);
        if (!is_direct)
            deliver_rows(band, at, gemm.out, finish_sums);
    }
}

void lm_band_gemm(const lm_band *band) {
    const lm_conv *conv = band->layer->conv;
    const int64_t width = conv->problem.x.out, pixels = (band->rows.end - band->rows.first) * width;
    const bool is_final = conv->problem.arithmetic == LM_CONV_FLOAT && !conv->epilogue.length;
    const bool by_rows = is_final && !is_even(band) && width >= 4 * (int64_t)conv->gemm->tile_rows;
    const int64_t run = by_rows ? width : pixels, piece = even_piece(run, conv->block, conv->gemm->tile_rows);
    for (int64_t first = 0, count; first < pixels; first += count) {
        count = lm_min(piece, run - first % run);
        gemm_block(band, (block){.y = band->rows.first + first / width, .x = first % width, .pixels = count},
                   is_final && (by_rows || is_even(band)));
    }
}

static void winograd_outputs(const lm_band *band, const lm_winograd_kernel *kernel, lm_winograd products,
                             lm_range tiles, block at) {
    const lm_conv *conv = band->layer->conv;
    const int64_t tile = conv->tile, across = lm_ceil_div(conv->problem.x.out, tile);
    for (int64_t first = tiles.first; first < tiles.end; first += products.tiles) {
        products.tiles = (int)lm_min(tiles.end - first, across - first % across);
        products.image_row = products.tiles * tile * products.image_pixel;
        kernel->output(&products);
        products.points += products.tiles * products.tile_stride;
        at.x = first % across * tile;
        at.pixels = lm_min(products.tiles * tile, conv->problem.x.out - at.x);
        const int64_t top = band->rows.first + first / across * tile;
        for (at.y = top; at.y < lm_min(top + tile, band->rows.end); at.y++)
            finish_sums(band, &at, (lm_rows){products.image + (at.y - top) * products.image_row, products.image_pixel});
    }
}

static void winograd_block(const lm_band *band, lm_range tiles) {
    const lm_layer_run *layer = band->layer;
    const lm_conv *conv = layer->conv;
    const lm_kernels *kernels = layer->run->kernels;
    const lm_winograd_kernel *kernel =
        conv->problem.arithmetic == LM_CONV_FLOAT ? &kernels->winograd_float : &kernels->winograd_short;
    const int64_t count = tiles.end - tiles.first, across = lm_ceil_div(conv->problem.x.out, conv->tile);
    char *transformed = scratch_at(band, conv->transformed_at);
    lm_winograd input = {.size = conv->tile,
                         .channels = (int)conv->problem.in_channels,
                         .image_row = conv->row_bytes,
                         .image_pixel = conv->pixel_bytes,
                         .point_stride = spread(count * conv->pixel_bytes),
                         .tile_stride = conv->pixel_bytes};
    for (int64_t first = tiles.first; first < tiles.end; first += input.tiles) {
        input.tiles = (int)lm_min(tiles.end - first, across - first % across);
        input.image =
            (char *)band->input + conv->tile * (first / across * conv->row_bytes + first % across * conv->pixel_bytes);
        input.points = transformed + (first - tiles.first) * input.tile_stride;
        kernel->input(&input);
    }
    const char *row[LM_MAX_BLOCK_PIXELS];
    for (int64_t i = 0; i < count; i++)
        row[i] = transformed + i * input.tile_stride;
    for (int64_t strip = layer->strips.first; strip < layer->strips.end; strip++) {
        block at = {0};
        lm_gemm gemm = begin_strip(layer, strip, &at);
        const int64_t padded = 4 * lm_round_up(at.channels, kernels->lanes);
        const lm_winograd products = {.size = conv->tile,
                                      .channels = gemm.columns,
                                      .image = scratch_at(band, conv->sums_at),
                                      .image_pixel = padded,
                                      .points = scratch_at(band, conv->products_at),
                                      .point_stride = spread(count * padded),
                                      .tile_stride = padded,
                                      .initial = gemm.initial,
                                      .low = gemm.low,
                                      .high = gemm.high};
        int64_t point_at = 0;
        gemm.tap = &point_at;
        gemm.initial = NULL;
        gemm.columns = (int)(padded / 4);
        gemm.low = -__builtin_inff();
        gemm.high = __builtin_inff();
        gemm.out = (lm_rows){products.points, padded};
        for (int point = 0; point < lm_conv_points(conv); point++, point_at += input.point_stride) {
            conv->gemm->run(&gemm, row, (int)count);
            gemm.weights += padded * conv->words;
            gemm.out.data += products.point_stride;
        }
        winograd_outputs(band, kernel, products, tiles, at);
    }
}

void lm_band_winograd(const lm_band *band) {
    const lm_conv *conv = band->layer->conv;
    const int64_t tiles =
        lm_ceil_div(band->rows.end - band->rows.first, conv->tile) * lm_ceil_div(conv->problem.x.out, conv->tile);
    const int64_t piece = even_piece(tiles, conv->block, conv->gemm->tile_rows);
    for (int64_t first = 0; first < tiles; first += piece)
        winograd_block(band, (lm_range){first, lm_min(first + piece, tiles)});
}

void lm_band_depthwise(const lm_band *band) {
    const lm_conv *conv = band->layer->conv;
    const lm_conv_problem *problem = &conv->problem;
    const int64_t rows = band->rows.end - band->rows.first;
    const block all = {.y = band->rows.first, .pixels = rows * problem->x.out, .channels = problem->groups};
    const lm_rows finished = {scratch_at(band, conv->finished_at),
                              problem->groups * lm_storage_bytes(conv->finish.to.storage)};
    const lm_rows out = conv->epilogue.length ? finished : sink_rows(band->sink, &all);
    lm_depthwise depthwise = {.in = band->input,
                              .in_row = conv->row_bytes,
                              .in_pixel = conv->pixel_bytes,
                              .ring_end = scratch_at(band, conv->window_at) + conv->window_rows * conv->row_bytes,
                              .ring_bytes = conv->window_rows * conv->row_bytes,
                              .out = out.data,
                              .out_row = conv->epilogue.length ? problem->x.out * out.stride : band->sink->row,
                              .out_pixel = out.stride,
                              .rows = (int)rows,
                              .width = (int)problem->x.out,
                              .channels = (int)problem->groups,
                              .kernel_h = (int)problem->y.kernel,
                              .kernel_w = (int)problem->x.kernel,
                              .stride_h = (int)problem->y.stride,
                              .stride_w = (int)problem->x.stride,
                              .dilation_h = (int)problem->y.dilation,
                              .dilation_w = (int)problem->x.dilation,
                              .weights = (const float *)conv->packed->weights,
                              .finish = band->layer->finish};
    if (!conv->epilogue.length)
        depthwise.finish.to = band->sink->encoding;
    band->layer->run->kernels->depthwise(&depthwise);
    if (conv->epilogue.length)
        deliver_rows(band, all, finished, run_epilogue);
}
