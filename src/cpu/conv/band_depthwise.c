/* A band of a depthwise layer, which is one call of its kernel. */
#include "cpu/conv/band.h"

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
    conv->depthwise(&depthwise);
    if (!is_direct)
        lm_deliver(band, all, LM_END_RESULTS, finished);
}
