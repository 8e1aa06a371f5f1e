/* A band of a depthwise layer: one call of its kernel, or one for each phase of its dilation. */
#include "cpu/conv/band.h"

/* Outputs that lie a dilation apart share their inputs as neighbours would without it, which kernels make use of. */
static void run_row_phases(const lm_conv *conv, lm_depthwise layer) {
    const int phases = conv->phases_y, rows = layer.rows, in_rows = layer.in_rows;
    const int64_t in_row = layer.in_row, out_row = layer.out_row;
    layer.in_row *= phases;
    layer.out_row *= phases;
    layer.dilation_h /= phases;
    for (int phase = 0; phase < lm_min(phases, rows); phase++, layer.out += out_row) {
        layer.rows = (int)lm_ceil_div(rows - phase, phases);
        layer.in_rows = (int)lm_ceil_div(in_rows - phase, phases);
        conv->depthwise(&layer);
        layer.in += in_row - (layer.in + in_row >= layer.ring_end ? layer.ring_bytes : 0);
    }
}

static void run_phases(const lm_conv *conv, lm_depthwise layer) {
    const int phases = conv->phases_x, width = layer.width, in_columns = layer.in_columns;
    const int64_t in_pixel = layer.in_pixel, out_pixel = layer.out_pixel;
    layer.in_pixel *= phases;
    layer.out_pixel *= phases;
    layer.dilation_w /= phases;
    for (int phase = 0; phase < phases; phase++, layer.in += in_pixel, layer.out += out_pixel) {
        layer.width = (int)lm_ceil_div(width - phase, phases);
        layer.in_columns = (int)lm_ceil_div(in_columns - phase, phases);
        run_row_phases(conv, layer);
    }
}

void lm_band_depthwise(const lm_band *band) {
    const lm_conv *conv = band->layer->conv;
    const lm_conv_problem *problem = &conv->problem;
    const int64_t top = band->rows.first * problem->y.stride - problem->y.pad;
    const int64_t rows = band->rows.end - band->rows.first;
    const lm_block all = {.y = band->rows.first, .pixels = rows * problem->x.out, .channels = problem->groups};
    const bool is_direct = conv->reaches_sink;
    const lm_rows finished = {lm_band_scratch(band, conv->finished_at),
                              problem->groups * lm_storage_bytes(conv->finish.to.storage)};
    const lm_rows out = is_direct ? lm_sink_rows(band->sink, &all) : finished;
    lm_depthwise depthwise = {.in = band->input,
                              .in_row = conv->row_bytes,
                              .in_pixel = conv->pixel_bytes,
                              .ring_end = lm_band_scratch(band, conv->window_at) + conv->window_rows * conv->row_bytes,
                              .ring_bytes = conv->window_rows * conv->row_bytes,
                              .out = out.data,
                              .out_row = is_direct ? band->sink->row : problem->x.out * out.stride,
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
                              .weights = conv->packed->weights,
                              .finish = band->layer->finish,
                              .merged = conv->merged,
                              .weight_parts = conv->weight_parts,
                              .initial = (const int32_t *)conv->initial,
                              .above = !conv->has_window && top < 0,
                              .before = conv->has_window ? 0 : (int)problem->x.pad,
                              .in_rows = (int)(conv->has_window ? conv->window_rows : problem->y.in - lm_max(top, 0)),
                              .in_columns = (int)(conv->has_window ? conv->window_width : problem->x.in),
                              .zeros = conv->zeros};
    if (is_direct)
        depthwise.finish.to = band->sink->encoding;
    if (conv->phases_y * conv->phases_x > 1)
        run_phases(conv, depthwise);
    else
        conv->depthwise(&depthwise);
    if (!is_direct)
        lm_deliver(band, all, LM_END_RESULTS, finished);
}
