/* From what a kernel leaves to what the sink wants: rounding, the epilogue, and a change of encoding. */
#include "cpu/conv/band.h"

static lm_plane plane_of(lm_rows rows, lm_storage storage) {
    return (lm_plane){rows.data, rows.stride, lm_storage_bytes(storage)};
}

static bool is_stored_alike(const lm_encoding *a, const lm_encoding *b) {
    return a->storage == b->storage && a->flip == b->flip;
}

lm_ending lm_band_ending(const lm_band *band, lm_finish *finish) {
    const lm_conv *conv = band->layer->conv;
    const lm_encoding *wanted = &band->sink->encoding;
    *finish = band->layer->finish;
    const bool is_last = !conv->epilogue.length;
    const bool ends_bytes = conv->is_tame && (!is_last || wanted->storage == LM_STORE_BYTE);
    if (!ends_bytes && !lm_conv_ends_reals(conv)) {
        finish->scale = NULL;
        return LM_END_SUMS;
    }
    finish->to = is_last ? *wanted : finish->to;
    return is_last ? LM_END_SINK : LM_END_RESULTS;
}

bool lm_band_is_even(const lm_band *band) {
    const lm_conv *conv = band->layer->conv;
    return conv->operands_are_even && band->sink->row == conv->problem.x.out * band->sink->pixel;
}

static void run_epilogue(const lm_band *band, const lm_block *at, lm_rows results, lm_rows to) {
    const lm_conv *conv = band->layer->conv;
    const lm_step_run *run = band->layer->run;
    lm_plane planes[LM_MAX_EPILOGUE_OPERANDS];
    planes[0] = plane_of(to, conv->output.storage);
    planes[1] = plane_of(results, conv->finish.to.storage);
    for (int i = 2; i < conv->epilogue.operand_count; i++) {
        const int64_t *stride = conv->operand_views[i].stride;
        char *row =
            lm_view_data(run, &conv->operand_views[i]) + band->layer->item * stride[LM_ITEM] + at->y * stride[LM_ROW];
        planes[i] = lm_plane_at((lm_plane){row, stride[LM_PIXEL], stride[LM_CHANNEL]}, at->x, at->channel);
    }
    lm_chain_run(&conv->epilogue, run->kernels, planes, at->pixels, at->channels,
                 lm_band_scratch(band, conv->chain_at));
}

static lm_rows scratch_rows(const lm_band *band, size_t offset, const lm_block *at, const lm_encoding *encoding) {
    return (lm_rows){lm_band_scratch(band, offset), at->channels * lm_storage_bytes(encoding->storage)};
}

static void deliver_run(const lm_band *band, const lm_block *at, lm_ending ending, lm_rows values) {
    const lm_conv *conv = band->layer->conv;
    const lm_kernels *kernels = band->layer->run->kernels;
    const lm_encoding *wanted = &band->sink->encoding;
    const lm_rows to = lm_sink_rows(band->sink, at);
    if (ending == LM_END_SINK) {
        lm_copy_plane(plane_of(to, wanted->storage), plane_of(values, wanted->storage), at->pixels, at->channels,
                      lm_storage_bytes(wanted->storage));
        return;
    }
    if (ending == LM_END_SUMS) {
        lm_finish finish = band->layer->finish;
        finish.scale += at->channel;
        finish.bias += at->channel;
        finish.to = conv->epilogue.length ? finish.to : *wanted;
        const lm_rows results = conv->epilogue.length ? scratch_rows(band, conv->finished_at, at, &finish.to) : to;
        kernels->finish(&finish, results, values, at->pixels, at->channels);
        if (!conv->epilogue.length)
            return;
        values = results;
    }
    const bool is_direct = is_stored_alike(wanted, &conv->output);
    if (conv->epilogue.length) {
        const lm_rows chained = is_direct ? to : scratch_rows(band, conv->chained_at, at, &conv->output);
        run_epilogue(band, at, values, chained);
        values = chained;
    }
    if (values.data != to.data)
        kernels->convert(wanted, to, &conv->output, values, at->pixels, at->channels);
}

void lm_deliver(const lm_band *band, lm_block at, lm_ending ending, lm_rows values) {
    const int64_t width = band->layer->conv->problem.x.out;
    const bool whole = lm_band_is_even(band);
    for (int64_t left = at.pixels; left > 0; left -= at.pixels, at.y++, at.x = 0) {
        at.pixels = whole ? left : lm_min(left, width - at.x);
        deliver_run(band, &at, ending, values);
        values.data += at.pixels * values.stride;
    }
}
