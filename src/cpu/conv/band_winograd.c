/* A band by Winograd's method: tiles become points, each point is a matrix product, and those become pixels. */
#include <math.h>

#include "cpu/conv/band.h"

static const lm_winograd_kernel *kernel_of(const lm_layer_run *layer) {
    const lm_kernels *kernels = layer->run->kernels;
    return layer->conv->problem.arithmetic == LM_CONV_FLOAT ? &kernels->winograd_float : &kernels->winograd_short;
}

/* Tiles that lie side by side, and their first output, counted from the band's top. */
typedef struct tile_run {
    int64_t count, y, x;
} tile_run;

static tile_run run_of(const lm_conv *conv, int64_t first, int64_t end) {
    const int64_t across = lm_conv_tiles(conv, conv->problem.x.out), dilation = conv->problem.x.dilation;
    const int64_t down = first / across, along = first % across, phase = dilation > 1 ? down % dilation : 0;
    return (tile_run){lm_min(end - first, across - along), (down - phase) * conv->tile + phase, along * conv->tile};
}

/* A folded pixel's second row follows its first, and covers the rest of that one's last vector. */
static void transform_inputs(const lm_band *band, lm_winograd input, lm_range tiles, int row) {
    const lm_conv *conv = band->layer->conv;
    input.points += row * input.image_pixel;
    for (int64_t first = tiles.first; first < tiles.end; first += input.tiles) {
        const tile_run run = run_of(conv, first, tiles.end);
        input.tiles = (int)run.count;
        input.image = (char *)band->input + row * conv->row_bytes +
                      conv->problem.x.stride * (run.y * conv->row_bytes + run.x * conv->pixel_bytes);
        kernel_of(band->layer)->input(&input);
        input.points += input.tiles * input.tile_stride;
    }
}

/* Whole tiles of whole vectors go straight to the sink. */
static void transform_outputs(const lm_band *band, lm_winograd products, lm_ending ending, lm_range tiles,
                              lm_block at) {
    const lm_conv *conv = band->layer->conv;
    const int64_t tile = conv->tile, dilation = products.dilation;
    const int64_t size = ending == LM_END_SUMS ? 4 : lm_storage_bytes(products.finish.to.storage);
    for (int64_t first = tiles.first; first < tiles.end; first += products.tiles) {
        const tile_run run = run_of(conv, first, tiles.end);
        products.tiles = (int)run.count;
        at.y = band->rows.first + run.y;
        at.x = run.x;
        at.pixels = lm_min(run.count * tile, conv->problem.x.out - at.x);
        const int64_t end = lm_min(at.y + (tile - 1) * dilation + 1, band->rows.end);
        const bool is_direct = ending == LM_END_SINK && end > at.y + (tile - 1) * dilation &&
                               at.pixels == run.count * tile && at.channels % conv->lanes == 0;
        products.image = is_direct ? lm_sink_rows(band->sink, &at).data : lm_band_scratch(band, conv->sums_at);
        products.image_pixel = is_direct ? band->sink->pixel : size * lm_round_up(at.channels, conv->lanes);
        products.image_row = is_direct ? band->sink->row * dilation : run.count * tile * products.image_pixel;
        kernel_of(band->layer)->output(&products);
        products.points += run.count * products.tile_stride;
        for (; at.y < end && !is_direct; at.y += dilation, products.image += products.image_row)
            lm_deliver(band, at, ending, (lm_rows){products.image, products.image_pixel});
    }
}

/* With a stride of 2, the last four points along each side share their weights. */
static void multiply_points(const lm_layer_run *layer, lm_gemm *gemm, int64_t *tap, const lm_winograd *input,
                            const lm_winograd *products, int tiles, bool is_first_strip) {
    const lm_conv *conv = layer->conv;
    const int64_t side = lm_winograd_points(input->size, input->stride), matrices = input->size + 2;
    const int64_t matrix_bytes = products->tile_stride * lm_conv_column_words(conv);
    const char *weights = gemm->weights, *row[LM_MAX_BLOCK_PIXELS];
    gemm->out = (lm_rows){products->points, products->tile_stride};
    for (int i = 0; i < tiles; i++)
        row[i] = input->points + i * input->tile_stride;
    *tap = 0;
    for (int64_t y = 0; y < side; y++)
        for (int64_t x = 0; x < side; x++, gemm->out.data += products->point_stride) {
            if (conv->gemm->prepare && is_first_strip)
                conv->gemm->prepare(gemm, row, tiles, (lm_rows){(char *)row[0], input->tile_stride});
            gemm->weights = weights + (lm_min(y, matrices - 1) * matrices + lm_min(x, matrices - 1)) * matrix_bytes;
            gemm->upcoming = lm_most_wanted(layer);
            conv->gemm->run(gemm, row, tiles);
            if (!conv->gemm->prepare)
                *tap += input->point_stride;
            for (int i = 0; i < tiles && conv->gemm->prepare; i++) /* prepared rows have no taps */
                row[i] += input->point_stride;
        }
}

static void convolve_tiles(const lm_band *band, lm_range tiles) {
    const lm_layer_run *layer = band->layer;
    const lm_conv *conv = layer->conv;
    const int64_t count = tiles.end - tiles.first;
    const int fold = lm_conv_fold(conv);
    const lm_winograd input = {.size = conv->tile,
                               .stride = lm_winograd_stride(conv),
                               .channels = (int)conv->problem.in_channels * fold,
                               .dilation = (int)conv->problem.x.dilation,
                               .image_row = conv->row_bytes * fold * conv->problem.y.dilation,
                               .image_pixel = conv->pixel_bytes * fold,
                               .points = lm_band_scratch(band, conv->transformed_at),
                               .point_stride = lm_spread(count * conv->line_bytes),
                               .tile_stride = conv->line_bytes};
    for (int row = 0; row < fold; row++)
        transform_inputs(band, input, tiles, row);
    int64_t tap;
    lm_gemm gemm = {.tap = &tap, .taps = 1, .words = conv->words, .has_unpaired_weights = conv->packed->is_unpaired};
    gemm.finish = (lm_finish){.low = -INFINITY, .high = INFINITY};
    for (int64_t strip = layer->strips.first; strip < layer->strips.end; strip++) {
        lm_block at = {0};
        lm_begin_strip(layer, strip, &at, &gemm);
        const int64_t padded = 4 * lm_round_up(at.channels, conv->lanes);
        lm_winograd products = {.size = conv->tile,
                                .stride = lm_winograd_stride(conv),
                                .channels = gemm.columns,
                                .dilation = input.dilation,
                                .points = lm_band_scratch(band, conv->products_at),
                                .point_stride = lm_spread(count * padded),
                                .tile_stride = padded,
                                .initial = gemm.initial};
        const lm_ending ending = lm_band_ending(band, &products.finish);
        if (products.finish.scale)
            products.finish.scale += at.channel;
        gemm.initial = NULL;
        if (!lm_conv_is_narrow(layer->run->kernels, conv)) /* whole vectors are stored faster */
            gemm.columns = (int)(padded / 4);
        multiply_points(layer, &gemm, &tap, &input, &products, (int)count, strip == layer->strips.first);
        transform_outputs(band, products, ending, tiles, at);
    }
}

void lm_band_winograd(const lm_band *band) {
    const lm_conv *conv = band->layer->conv;
    const int64_t tiles =
        lm_conv_tiles(conv, band->rows.end - band->rows.first) * lm_conv_tiles(conv, conv->problem.x.out);
    const int64_t dilation = conv->problem.x.dilation;
    const int64_t piece = lm_even_piece(tiles, conv->block, dilation > 1 ? dilation : conv->gemm->tile_rows);
    for (int64_t first = 0; first < tiles; first += piece)
        convolve_tiles(band, (lm_range){first, lm_min(first + piece, tiles)});
}
