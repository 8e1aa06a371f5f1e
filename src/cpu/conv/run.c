/* The driver: shares a pipeline among threads, and keeps each layer's window filled as its bands go down the image. */
#include <math.h>
#include <string.h>

#include "cpu/conv/band.h"
#include "graph/rounding.h"

/* A tensor of fewer is likely to be in some cache already. */
enum { FETCHED_LOOKAHEADS = 6 };

static void produce(lm_layer_run *layer, lm_range rows, const lm_sink *sink);

static lm_plane input_row(const lm_layer_run *layer, int64_t y) {
    const lm_view *view = &layer->conv->input_view;
    return (lm_plane){lm_view_data(layer->run, view) + layer->item * view->stride[LM_ITEM] + y * view->stride[LM_ROW],
                      view->stride[LM_PIXEL], view->stride[LM_CHANNEL]};
}

static void encode_operands(const lm_layer_run *layer, lm_rows to, lm_rows from, int64_t pixels, int64_t channels) {
    const lm_encoding *operand = &layer->operand, *input = &layer->conv->input;
    if (input->storage != LM_STORE_REAL || operand->storage == LM_STORE_REAL || !lm_affine_can_store(*operand)) {
        layer->run->kernels->convert(operand, to, input, from, pixels, channels);
        return;
    }
    const bool is_flat = from.stride == 4 * channels && to.stride == channels * lm_storage_bytes(operand->storage);
    layer->run->kernels->affine(&(lm_affine){.x.rows = from, .low = -INFINITY, .high = INFINITY, .to = *operand}, to,
                                is_flat ? 1 : pixels, is_flat ? pixels * channels : channels);
}

static void stage_pixels(const lm_layer_run *layer, lm_rows to, lm_plane from, int64_t pixels) {
    const lm_conv *conv = layer->conv;
    const lm_kernels *kernels = layer->run->kernels;
    const int64_t channels = conv->problem.groups * conv->problem.in_channels,
                  size = lm_storage_bytes(conv->input.storage);
    if (from.column == size) {
        encode_operands(layer, to, (lm_rows){from.data, from.row}, pixels, channels);
    } else if (layer->operand.storage == conv->input.storage && layer->operand.flip == conv->input.flip) {
        lm_move_plane(kernels, (lm_plane){to.data, to.stride, size}, from, pixels, channels, size);
    } else { /* an image's few planes */
        enum { PIXELS = 256 };
        float ordered[PIXELS * LM_MAX_PLANAR_CHANNELS];
        for (int64_t first = 0; first < pixels; first += PIXELS, to.data += PIXELS * to.stride) {
            const int64_t count = lm_min(PIXELS, pixels - first);
            lm_move_plane(kernels, (lm_plane){(char *)ordered, channels * size, size}, lm_plane_at(from, first, 0),
                          count, channels, size);
            encode_operands(layer, to, (lm_rows){(char *)ordered, channels * size}, count, channels);
        }
    }
}

static void stage_rows(const lm_layer_run *layer, lm_range rows, const lm_sink *window) {
    const lm_conv_axis *x = &layer->conv->problem.x;
    const int64_t cropped = lm_clamp(-x->pad, 0, x->in), row_stride = layer->conv->input_view.stride[LM_ROW];
    const lm_plane first = lm_plane_at(input_row(layer, rows.first), cropped, 0);
    const bool is_even = window->row == x->in * window->pixel && row_stride == x->in * first.row && !cropped;
    const int64_t runs = is_even ? 1 : rows.end - rows.first;
    for (int64_t i = 0; i < runs; i++)
        stage_pixels(layer, (lm_rows){window->data + i * window->row, window->pixel},
                     (lm_plane){first.data + i * row_stride, first.row, first.column},
                     is_even ? (rows.end - rows.first) * x->in : x->in - cropped);
}

/* Writes padded input rows one after another. */
static void fill_rows(lm_layer_run *layer, char *first, lm_range rows) {
    const lm_conv *conv = layer->conv;
    const lm_conv_problem *problem = &conv->problem;
    const lm_range real = {lm_max(rows.first, 0), lm_min(rows.end, problem->y.in)};
    const int64_t left = lm_max(problem->x.pad, 0) * conv->pixel_bytes;
    const int64_t right = lm_max(problem->x.pad + problem->x.in, 0) * conv->pixel_bytes;
    const int zero = layer->operand.storage == LM_STORE_BYTE ? layer->operand.zero ^ layer->operand.flip : 0;
    for (int64_t y = rows.first; y < rows.end; y++) {
        char *row = first + (y - rows.first) * conv->row_bytes;
        const bool is_padding = y < real.first || y >= real.end;
        if (is_padding || left)
            memset(row, zero, (size_t)(is_padding ? conv->row_bytes : left));
        if (!is_padding && right < conv->row_bytes)
            memset(row + right, zero, (size_t)(conv->row_bytes - right));
    }
    if (real.first >= real.end)
        return;
    const lm_sink sink = {first + (real.first - rows.first) * conv->row_bytes + left, real.first, conv->row_bytes,
                          conv->pixel_bytes, layer->operand};
    if (layer->before)
        produce(layer->before, real, &sink);
    else
        stage_rows(layer, real, &sink);
    if (conv->gemm && conv->gemm->to_bfloats)
        conv->gemm->to_bfloats((lm_rows){sink.data - left, conv->pixel_bytes},
                               (real.end - real.first) * conv->window_width, problem->in_channels);
}

/* Makes the window hold `wanted`, keeping the rows that it has already, and gives the first. A depthwise layer's window
 * is a ring; other kernels need their rows in order, so those are moved up. */
static const char *fill_window(lm_layer_run *layer, lm_range wanted) {
    const lm_conv *conv = layer->conv;
    char *window = layer->run->scratch + conv->window_at;
    const int64_t kept = lm_clamp(layer->window.end - wanted.first, 0, wanted.end - wanted.first);
    layer->top_slot = kept ? (layer->top_slot + wanted.first - layer->window.first) % conv->window_rows : 0;
    layer->window = wanted;
    if (layer->top_slot && conv->method != LM_CONV_DEPTHWISE) {
        memmove(window, window + layer->top_slot * conv->row_bytes, (size_t)(kept * conv->row_bytes));
        layer->top_slot = 0;
    }
    for (lm_range rows = {wanted.first + kept, 0}; rows.first < wanted.end; rows.first = rows.end) {
        const int64_t slot = (layer->top_slot + rows.first - wanted.first) % conv->window_rows;
        rows.end = lm_min(wanted.end, rows.first + conv->window_rows - slot);
        fill_rows(layer, window + slot * conv->row_bytes, rows);
    }
    return window + layer->top_slot * conv->row_bytes;
}

static void produce(lm_layer_run *layer, lm_range rows, const lm_sink *sink) {
    static void (*const methods[])(const lm_band *) = {
        [LM_CONV_GEMM] = lm_band_gemm, [LM_CONV_WINOGRAD] = lm_band_winograd, [LM_CONV_DEPTHWISE] = lm_band_depthwise};
    const lm_conv *conv = layer->conv;
    const lm_conv_axis *y = &conv->problem.y;
    for (int64_t top = rows.first; top < rows.end; top += conv->band) {
        const int64_t height = lm_min(conv->band, rows.end - top), first = top * y->stride - y->pad;
        const lm_range needed = {first, first + lm_conv_span(y, lm_round_up(height, lm_conv_reach(conv)))};
        if (layer->is_last)
            lm_stream_reach(&layer->streams[LM_OUTPUT_STREAM], sink->data + top * sink->row,
                            lm_min(height * sink->row, 2 * conv->lookahead));
        const char *input =
            conv->has_window ? fill_window(layer, needed) : input_row(layer, lm_clamp(first, 0, y->in - 1)).data;
        if (!layer->before && (conv->has_window || conv->method == LM_CONV_DEPTHWISE) && needed.end < y->in)
            lm_stream_reach(&layer->streams[LM_INPUT_STREAM], input_row(layer, lm_max(needed.end, 0)).data,
                            2 * conv->lookahead);
        methods[conv->method](&(lm_band){layer, input, {top, top + height}, sink});
    }
}

/* `rows` are counted through all items. */
static void widen_range(const lm_conv *conv, const lm_step_run *run, lm_range rows, float range[2]) {
    const lm_conv_problem *problem = &conv->problem;
    const int64_t channels = problem->groups * problem->in_channels;
    lm_layer_run reader = {.conv = conv, .run = run};
    for (int64_t y = rows.first; y < rows.end; y++) {
        reader.item = y / problem->y.in;
        const lm_plane row = input_row(&reader, y % problem->y.in);
        const bool is_flat = row.row == channels * row.column;
        run->kernels->widen_range(range, (lm_rows){row.data, row.row}, is_flat ? 1 : problem->x.in,
                                  is_flat ? problem->x.in * channels : channels);
    }
}

/* Each thread looks at the rows that it has most likely just written, and shows the others what it found. */
static void agree_on_range(const lm_conv *conv, const lm_step_run *run, float range[2]) {
    widen_range(conv, run, lm_share(run, conv->problem.items * conv->problem.y.in, 1), range);
    if (run->threads == 1)
        return;
    memcpy(run->scratch + conv->range_at, range, 2 * sizeof *range);
    lm_team_barrier(run->team);
    const char *first = run->scratch - (size_t)run->thread * run->scratch_stride + conv->range_at;
    run->kernels->widen_range(range, (lm_rows){(char *)first, (int64_t)run->scratch_stride}, run->threads, 2);
}

static void quantise_by_range(lm_layer_run *layer, const float range[2]) {
    const lm_conv *conv = layer->conv;
    const int64_t outputs = conv->problem.groups * conv->problem.out_channels;
    lm_dynamic_range(range[0], range[1], &layer->operand.scale, &layer->operand.zero);
    float *scale = (float *)(layer->run->scratch + conv->scales_at);
    uint32_t *initial = (uint32_t *)scale + outputs;
    for (int64_t c = 0; c < outputs; c++) {
        scale[c] = layer->operand.scale * conv->weight_scale[c];
        initial[c] = (uint32_t)(-lm_conv_offset(&layer->operand) * conv->weight_sum[c]);
    }
    layer->finish.scale = scale;
    layer->initial = (const char *)initial;
}

/* Pixels with wide gaps between them would bring in more that is not wanted than is. */
static lm_stream stream_of(const lm_layer_run *layer, const lm_view *view, int64_t rows, int64_t pixel_bytes) {
    const char *first = lm_view_data(layer->run, view) + layer->item * view->stride[LM_ITEM];
    const int64_t bytes = rows * view->stride[LM_ROW];
    const bool is_fetched = bytes >= FETCHED_LOOKAHEADS * layer->conv->lookahead &&
                            view->stride[LM_PIXEL] >= pixel_bytes && view->stride[LM_PIXEL] <= 2 * pixel_bytes &&
                            !layer->conv->share_strips;
    return (lm_stream){{first, first}, is_fetched ? first + bytes : NULL};
}

static void run_item(const lm_conv_pipeline *pipeline, const lm_step_run *run, int64_t item, lm_range rows,
                     const float range[2]) {
    lm_layer_run layers[LM_MAX_FUSED_LAYERS], *layer = NULL;
    lm_stream streams[2];
    for (int i = 0; i < pipeline->count; layer = &layers[i++]) {
        const lm_conv *conv = &pipeline->layers[i];
        const int64_t strips = conv->problem.groups * conv->strips;
        layers[i] = (lm_layer_run){.conv = conv,
                                   .run = run,
                                   .before = layer,
                                   .streams = streams,
                                   .is_last = i == pipeline->count - 1,
                                   .item = item,
                                   .window = {INT32_MIN, INT32_MIN},
                                   .strips = conv->share_strips ? lm_share(run, strips, 1) : (lm_range){0, strips},
                                   .operand = conv->operand,
                                   .finish = conv->finish,
                                   .initial = conv->initial};
        if (conv->problem.arithmetic == LM_CONV_HYBRID)
            quantise_by_range(&layers[i], range);
    }
    if (!layer)
        return;
    const lm_view *view = &layer->conv->output_view;
    const lm_sink sink = {lm_view_data(run, view) + item * view->stride[LM_ITEM], 0, view->stride[LM_ROW],
                          view->stride[LM_PIXEL], layer->conv->output};
    const lm_conv *first = layers[0].conv, *last = layer->conv;
    streams[LM_INPUT_STREAM] =
        stream_of(layers, &first->input_view, first->problem.y.in,
                  first->problem.groups * first->problem.in_channels * lm_storage_bytes(first->input.storage));
    streams[LM_OUTPUT_STREAM] =
        stream_of(layer, view, last->problem.y.out,
                  last->problem.groups * last->problem.out_channels * lm_storage_bytes(last->output.storage));
    produce(layer, rows, &sink);
}

void lm_conv_run(const lm_conv_pipeline *pipeline, const lm_step_run *run) {
    const lm_conv *last = &pipeline->layers[pipeline->count - 1];
    const int64_t height = last->problem.y.out, padded = lm_round_up(height, lm_conv_reach(last)),
                  all = last->problem.items * padded;
    const lm_range share = last->share_strips ? (lm_range){0, all} : lm_share(run, all, lm_conv_reach(last));
    /* Only a first layer can be hybrid. Phases of a transposed one would overwrite what they show each other. */
    const lm_conv_problem *first = &pipeline->layers[0].problem;
    const bool is_hybrid = first->arithmetic == LM_CONV_HYBRID,
               has_one_range = first->has_one_range || first->items == 1;
    float range[2] = {0, 0};
    if (is_hybrid && has_one_range && first->node->op == LM_OP_CONV_TRANSPOSE)
        widen_range(pipeline->layers, run, (lm_range){0, first->items * first->y.in}, range);
    else if (is_hybrid && has_one_range)
        agree_on_range(pipeline->layers, run, range);
    for (int64_t item = share.first / padded; item * padded < share.end; item++) {
        const lm_range rows = {lm_max(share.first - item * padded, 0), lm_min(share.end - item * padded, height)};
        if (is_hybrid && !has_one_range) {
            range[0] = range[1] = 0;
            widen_range(pipeline->layers, run, (lm_range){item * first->y.in, (item + 1) * first->y.in}, range);
        }
        if (rows.first < rows.end)
            run_item(pipeline, run, item, rows, range);
    }
}
