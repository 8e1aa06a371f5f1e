/* A band as matrix products: a row for each output pixel, whose taps are read where they lie. */
#include <math.h>

#include "cpu/conv/band.h"

void lm_begin_strip(const lm_layer_run *layer, int64_t index, lm_block *at, lm_gemm *gemm) {
    const lm_conv *conv = layer->conv;
    const int64_t group = index < conv->strips ? 0 : index / conv->strips;
    const lm_range strip = lm_conv_strip(conv, index - group * conv->strips);
    at->channel = group * conv->problem.out_channels + strip.first;
    at->channels = strip.end - strip.first;
    gemm->weights = conv->packed->weights + lm_conv_strip_offset(conv, group, strip.first);
    gemm->initial = layer->initial + 4 * at->channel;
    gemm->columns = (int)at->channels;
    gemm->finish.bias = layer->finish.bias + at->channel;
    if (gemm->finish.scale)
        gemm->finish.scale = layer->finish.scale + at->channel;
}

/* What the shift of the weights adds to each of a row's sums. */
static void sum_shifts(const lm_conv *conv, lm_gemm gemm, const char *const *row, int rows, int32_t *excess) {
    gemm.weights = conv->shift_weights;
    gemm.initial = gemm.excess = NULL;
    gemm.finish.scale = NULL;
    gemm.columns = 1;
    gemm.out = (lm_rows){(char *)excess, sizeof *excess};
    conv->gemm->run(&gemm, row, rows);
}

static void list_pixels(const lm_band *band, const lm_block *at, int64_t offset, const char **pixel) {
    const lm_conv *conv = band->layer->conv;
    const lm_conv_problem *problem = &conv->problem;
    const int64_t step = problem->x.stride * conv->pixel_bytes, row_step = problem->y.stride * conv->row_bytes;
    const char *row = band->input + (at->y - band->rows.first) * row_step + offset;
    for (int64_t i = 0, x = at->x; i < at->pixels; x = 0, row += row_step) {
        const int64_t end = lm_min(at->pixels, i + problem->x.out - x);
        const char *next = row + x * step;
        _Pragma("GCC unroll 4") for (; i < end; i++, next += step) pixel[i] = next;
    }
}

/* Points `pixel` at a block's rows as the kernel takes them, from byte `offset` of their windows. */
static void ready_rows(const lm_band *band, const lm_block *at, int64_t offset, lm_gemm *gemm, const char **pixel,
                       int32_t *excess) {
    const lm_conv *conv = band->layer->conv;
    list_pixels(band, at, offset, pixel);
    if (!conv->has_window)
        lm_stream_reach(&band->layer->streams[LM_INPUT_STREAM], pixel[at->pixels - 1], conv->lookahead);
    if (conv->weight_shift)
        sum_shifts(conv, *gemm, pixel, (int)at->pixels, excess);
    if (conv->gemm->prepare)
        conv->gemm->prepare(gemm, pixel, (int)at->pixels,
                            (lm_rows){lm_band_scratch(band, conv->transformed_at), conv->line_bytes});
}

/* Where a piece leaves the sums of a strip. */
static lm_rows partial_sums(const lm_band *band, const lm_block *at, int piece) {
    const lm_conv *conv = band->layer->conv;
    const int64_t column = piece % 2 * lm_round_up(conv->problem.out_channels, conv->lanes) + at->channel;
    return (lm_rows){lm_band_scratch(band, conv->partial_at) + 4 * column, lm_conv_partial_bytes(conv)};
}

static void begin_piece(const lm_band *band, const lm_block *at, int piece, lm_gemm *gemm) {
    if (!piece)
        return;
    gemm->weights += lm_conv_strip_offset(band->layer->conv, piece, 0);
    gemm->initial = NULL;
    gemm->addend = partial_sums(band, at, piece - 1);
}

/* All the pieces of a deep layer but the last. */
static void sum_early_pieces(const lm_band *band, lm_block at, lm_gemm gemm, const char **pixel) {
    const lm_layer_run *layer = band->layer;
    gemm.finish = (lm_finish){.low = -INFINITY, .high = INFINITY};
    gemm.addend.data = NULL;
    gemm.upcoming = NULL;
    for (int piece = 0; piece < layer->conv->pieces - 1; piece++) {
        ready_rows(band, &at, layer->conv->tap[piece], &gemm, pixel, NULL);
        for (int64_t strip = layer->strips.first; strip < layer->strips.end; strip++) {
            lm_begin_strip(layer, strip, &at, &gemm);
            begin_piece(band, &at, piece, &gemm);
            gemm.out = partial_sums(band, &at, piece);
            layer->conv->gemm->run(&gemm, pixel, (int)at.pixels);
        }
    }
}

static void multiply_block(const lm_band *band, lm_block at, lm_gemm *gemm, lm_ending ending, bool is_direct) {
    const lm_layer_run *layer = band->layer;
    const lm_conv *conv = layer->conv;
    const char *pixel[LM_MAX_BLOCK_PIXELS];
    int32_t excess[LM_MAX_BLOCK_PIXELS];
    gemm->excess = conv->weight_shift ? excess : NULL;
    if (conv->pieces > 1)
        sum_early_pieces(band, at, *gemm, pixel);
    for (int64_t strip = layer->strips.first, group_end = 0; strip < layer->strips.end; strip++) {
        lm_begin_strip(layer, strip, &at, gemm);
        begin_piece(band, &at, conv->pieces - 1, gemm);
        if (strip >= group_end) {
            const int64_t group = strip ? strip / conv->strips : 0;
            const int64_t offset =
                conv->tap[conv->pieces - 1] + group * conv->problem.in_channels * lm_conv_operand_bytes(conv);
            group_end = (group + 1) * conv->strips;
            ready_rows(band, &at, offset, gemm, pixel, excess);
            if (layer->is_last)
                lm_stream_reach(&layer->streams[LM_OUTPUT_STREAM],
                                lm_sink_rows(band->sink, &at).data + (is_direct ? at.pixels * band->sink->pixel : 0),
                                conv->lookahead);
        }
        /* An epilogue takes results as they lie, so those have no gaps. */
        const int64_t stride = ending == LM_END_SUMS ? lm_spread(4 * at.channels)
                                                     : at.channels * lm_storage_bytes(gemm->finish.to.storage);
        gemm->out = is_direct ? lm_sink_rows(band->sink, &at) : (lm_rows){lm_band_scratch(band, conv->sums_at), stride};
        if (conv->is_split)
            gemm->split = (lm_split){conv->packed->remainders + conv->packed->first_remainder[strip],
                                     conv->packed->remainders + conv->packed->first_remainder[strip + 1],
                                     conv->packed->main_sums + at.channel, layer->operand.zero,
                                     lm_band_scratch(band, conv->split_at)};
        gemm->upcoming = lm_most_wanted(layer);
        conv->gemm->run(gemm, pixel, (int)at.pixels);
        if (!is_direct)
            lm_deliver(band, at, ending, gemm->out);
    }
    gemm->excess = NULL;
}

void lm_band_gemm(const lm_band *band) {
    const lm_conv *conv = band->layer->conv;
    lm_gemm gemm = {.tap = conv->tap,
                    .taps = conv->taps,
                    .words = conv->words,
                    .row_step = lm_conv_pixel_step(conv),
                    .has_unpaired_weights = conv->packed->is_unpaired};
    const lm_ending ending = lm_band_ending(band, &gemm.finish);
    const int64_t width = conv->problem.x.out, pixels = (band->rows.end - band->rows.first) * width;
    const bool is_even = lm_band_is_even(band);
    const bool by_rows = ending == LM_END_SINK && !is_even && width >= 4 * (int64_t)conv->gemm->tile_rows;
    const int64_t run = by_rows ? width : pixels, piece = lm_even_piece(run, conv->block, conv->gemm->tile_rows);
    lm_block at = {.y = band->rows.first};
    for (int64_t first = 0; first < pixels; first += run)
        for (int64_t left = run; left > 0; left -= at.pixels) {
            at.pixels = lm_min(piece, left);
            multiply_block(band, at, &gemm, ending, ending == LM_END_SINK && (by_rows || is_even));
            for (at.x += at.pixels; at.x >= width; at.x -= width)
                at.y++;
        }
}
