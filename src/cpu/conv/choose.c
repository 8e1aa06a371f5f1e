/* Which method a layer takes, and in pieces of what size. Costs are in cycles and need only rank the choices. */
#include <math.h>

#include "base/machine.h"
#include "cpu/conv/conv.h"

#define STREAMED_BYTES_PER_CYCLE 6.0 /* of weights, from the last cache or from memory */

enum {
    EXACT_FLOAT_SUM = (1 << 24) - 256, /* leaves room for the low bits of a bias */

};

static int64_t operand_bytes(const lm_conv *conv) {
    return lm_storage_bytes(conv->operand.storage);
}

static int64_t words_of(const lm_conv *conv, int64_t elements) {
    return lm_ceil_div(elements * operand_bytes(conv), 4);
}

int lm_conv_points(const lm_conv *conv) {
    return conv->method == LM_CONV_WINOGRAD ? (conv->tile + 2) * (conv->tile + 2) : 1;
}

static int64_t tile_count(const lm_conv *conv) {
    return lm_ceil_div(conv->problem.y.out, conv->tile) * lm_ceil_div(conv->problem.x.out, conv->tile);
}

/* A kernel row's taps are one run of memory, unless groups, dilation or the padding of split floats part them. */
static void count_taps(lm_conv *conv) {
    const lm_conv_problem *problem = &conv->problem;
    const bool is_winograd = conv->method == LM_CONV_WINOGRAD;
    const bool is_padded = conv->gemm->to_bfloats && problem->in_channels % LM_BFLOAT_BLOCK;
    const bool is_joined = !is_winograd && !is_padded && problem->groups == 1 && problem->x.dilation == 1;
    const int64_t run = is_joined ? problem->x.kernel : 1;
    conv->taps = is_winograd ? 1 : (int)(problem->y.kernel * problem->x.kernel / run);
    conv->words = (int)lm_round_up(words_of(conv, run * problem->in_channels), conv->gemm->word_multiple);
    conv->words += conv->is_split && conv->taps * conv->words % 2;
}

int64_t lm_conv_strip_offset(const lm_conv *conv, int64_t group, int64_t column) {
    const int64_t columns_before = group * lm_round_up(conv->problem.out_channels, conv->lanes) + column;
    return columns_before * 4 * conv->taps * conv->words * lm_conv_points(conv);
}

static int64_t weight_bytes(const lm_conv *conv) {
    return lm_conv_strip_offset(conv, conv->problem.groups, 0);
}

int64_t lm_conv_pixel_step(const lm_conv *conv) {
    const lm_conv_problem *problem = &conv->problem;
    return problem->x.out > 1 ? problem->x.stride * conv->pixel_bytes : problem->y.stride * conv->row_bytes;
}

/* Rows that are multiplied per item. A tile unit also works on the lines that lie between the image's rows. */
static int64_t multiplied_rows(const lm_conv *conv) {
    const lm_conv_axis *y = &conv->problem.y, *x = &conv->problem.x;
    const int lines = conv->gemm->tile_lines;
    if (!lines)
        return tile_count(conv);
    const int64_t pitch = x->out == 1 || lm_conv_is_pointwise(&conv->problem)
                              ? x->out
                              : lm_ceil_div(y->stride * lm_conv_span(x, x->out), x->stride);
    return lm_round_up(y->out * lm_min(pitch, lm_round_up(x->out, lines)), lines);
}

static void use_method(lm_conv *conv, int lanes, lm_conv_method method, const lm_gemm_kernel *gemm, int tile) {
    const lm_conv_problem *problem = &conv->problem;
    conv->method = method;
    conv->gemm = gemm;
    conv->tile = tile;
    conv->operand.storage = gemm->operand;
    conv->operand.flip = gemm->flip;
    count_taps(conv);
    const double bytes = (double)weight_bytes(conv), tiles = (double)(problem->items * multiplied_rows(conv));
    const double shifting = conv->weight_shift ? (double)(problem->groups * lanes * 4 * conv->taps * conv->words) : 0;
    const double multiplying = tiles * (bytes + shifting) / (double)operand_bytes(conv) / gemm->macs_per_cycle;
    const double streaming = (double)problem->items * bytes / STREAMED_BYTES_PER_CYCLE;
    const int64_t vectors = lm_ceil_div(words_of(conv, problem->in_channels), lanes) +
                            problem->groups * lm_ceil_div(problem->out_channels, lanes);
    const double per_vector = (tile == 4 ? 130 : tile == 2 ? 45 : 2 + !!conv->weight_shift) + gemm->cycles_per_vector;
    const double transforming = tiles * (double)vectors * per_vector;
    conv->cycles = (int64_t)fmin(fmax(multiplying, streaming) + fmin(multiplying, streaming) / 4 + transforming, 1e18);
}

static bool suits_winograd(const lm_conv_problem *problem) {
    const lm_conv_axis *y = &problem->y, *x = &problem->x;
    return problem->groups == 1 && y->kernel == 3 && x->kernel == 3 && y->stride * x->stride == 1 &&
           y->dilation * x->dilation == 1;
}

static void try_winograd(const lm_kernels *kernels, const lm_conv_bounds *bounds, lm_conv *conv) {
    const bool is_float = conv->problem.arithmetic == LM_CONV_FLOAT;
    for (int tile = 2; tile <= 4; tile += 2) {
        const int spare_bits = tile == 2 ? 29 : 25; /* of 31, after the factors of two in the weights' scale */
        if (bounds->sum >= 1 << spare_bits)
            continue;
        lm_conv candidate = *conv;
        candidate.is_split = false;
        candidate.weight_shift = 0;
        use_method(&candidate, kernels->lanes, LM_CONV_WINOGRAD, is_float ? &kernels->gemm_float : &kernels->gemm_short,
                   tile);
        if (candidate.cycles < conv->cycles)
            *conv = candidate;
    }
}

/* A picture's values fill their whole range, unlike those of a network's inner layers, so they are not split. */
static void try_split(const lm_kernels *kernels, const lm_conv_bounds *bounds, lm_conv *conv) {
    const lm_conv_problem *problem = &conv->problem;
    if (!kernels->gemm_split.run || problem->arithmetic == LM_CONV_FLOAT ||
        problem->in_channels <= LM_MAX_PLANAR_CHANNELS)
        return;
    lm_conv candidate = *conv;
    candidate.is_split = true;
    use_method(&candidate, kernels->lanes, LM_CONV_GEMM, &kernels->gemm_split, 1);
    const double slowdown = 1 + fmin(50 * bounds->split_share, 1.5) + 2.0 / (double)problem->out_channels;
    candidate.cycles = (int64_t)((double)candidate.cycles * slowdown);
    if (candidate.cycles < conv->cycles)
        *conv = candidate;
}

static void try_gemm(int lanes, const lm_gemm_kernel *gemm, int weight_shift, lm_conv *conv) {
    if (!gemm->run)
        return;
    lm_conv candidate = *conv;
    candidate.weight_shift = weight_shift;
    use_method(&candidate, lanes, LM_CONV_GEMM, gemm, 1);
    if (candidate.cycles < conv->cycles)
        *conv = candidate;
}

static void try_narrower_operands(const lm_planner *planner, const lm_conv_bounds *bounds, lm_conv *conv) {
    const lm_kernels *kernels = planner->kernels;
    const lamina_precision precision = planner->cpu->precision;
    if (conv->problem.arithmetic == LM_CONV_FLOAT) {
        if (precision != LAMINA_PRECISION_STRICT && conv->problem.groups == 1)
            try_gemm(kernels->lanes,
                     precision == LAMINA_PRECISION_FAST ? &kernels->tile_bfloat : &kernels->tile_bfloat3, 0, conv);
    } else if (bounds->greatest_weight - bounds->least_weight <= UINT8_MAX) {
        const int shift = (int)lm_clamp(0, bounds->greatest_weight - INT8_MAX, bounds->least_weight - INT8_MIN);
        try_gemm(kernels->lanes, &kernels->gemm_byte, shift, conv);
        try_gemm(kernels->lanes, &kernels->tile_byte, shift, conv);
    }
}

/* Weights that do not fit int8 are cut into parts that do. */
static void try_byte_depthwise(const lm_kernels *kernels, const lm_conv_bounds *bounds, lm_conv *conv) {
    const lm_conv_problem *problem = &conv->problem;
    if (!kernels->byte_depthwise || !conv->is_tame)
        return;
    const int64_t parts = lm_max(
        1, lm_max(lm_ceil_div(bounds->greatest_weight, INT8_MAX), lm_ceil_div(-bounds->least_weight, -INT8_MIN)));
    if (lm_conv_span(&problem->y, 1) * lm_ceil_div(problem->x.kernel * parts, 4) > LM_MAX_ZIPPED_WORDS)
        return;
    conv->weight_parts = (int)parts;
    conv->operand.storage = LM_STORE_BYTE;
    conv->operand.flip = kernels->gemm_byte.flip;
    conv->cycles /= 2;
}

lamina_status lm_conv_choose(lm_planner *planner, lm_conv *conv, bool *found) {
    const lm_conv_problem *problem = &conv->problem;
    const lm_kernels *kernels = planner->kernels;
    const bool is_float = problem->arithmetic == LM_CONV_FLOAT;
    lm_conv_bounds bounds = {0};
    if (!is_float)
        LM_TRY(lm_conv_bounds_of(problem, &planner->scratch, &bounds));
    conv->is_split = false;
    conv->weight_shift = 0;
    conv->input = lm_encoding_of(problem->node->input[0]);
    conv->operand = (lm_encoding){.zero = conv->input.zero, .scale = conv->input.scale};
    conv->lanes = kernels->lanes;
    conv->is_tame = problem->arithmetic == LM_CONV_INTEGER && problem->node->output[0]->quant.count &&
                    bounds.steps < LM_TAME_STEPS && bounds.biased_sum <= INT32_MAX;
    if (lm_conv_is_depthwise(problem) && bounds.sum < EXACT_FLOAT_SUM) {
        conv->method = LM_CONV_DEPTHWISE;
        conv->tile = 1;
        conv->operand.storage = is_float ? LM_STORE_REAL : LM_STORE_CENTRED_FLOAT;
        conv->cycles = problem->items * tile_count(conv) * lm_ceil_div(problem->groups, kernels->lanes) *
                       (lm_conv_depth(problem) / 2 + 3);
        try_byte_depthwise(kernels, &bounds, conv);
        *found = bounds.biased_sum < INT64_C(1) << 32;
        return LAMINA_OK;
    }
    use_method(conv, kernels->lanes, LM_CONV_GEMM, is_float ? &kernels->gemm_float : &kernels->gemm_short, 1);
    try_narrower_operands(planner, &bounds, conv);
    try_split(kernels, &bounds, conv);
    if (suits_winograd(problem) && lm_plan_variant(planner, problem->node, "direct", 2) == 0)
        try_winograd(kernels, &bounds, conv);
    conv->is_tame &= !conv->is_split;
    *found = bounds.biased_sum <= INT32_MAX;
    return LAMINA_OK;
}

lm_range lm_conv_strip(const lm_conv *conv, int64_t strip) {
    return (lm_range){strip * conv->strip_columns,
                      strip == conv->strips - 1 ? conv->problem.out_channels : (strip + 1) * conv->strip_columns};
}

static void size_strips(const lm_planner *planner, lm_conv *conv, bool is_alone) {
    const lm_conv_problem *problem = &conv->problem;
    const int lanes = planner->kernels->lanes, threads = lm_team_size(planner->cpu->team);
    const int64_t panel = (int64_t)conv->gemm->panel_vectors * lanes, widest = (int64_t)conv->gemm->max_vectors * lanes;
    const int64_t pixels = problem->items * problem->y.out * problem->x.out;
    /* Threads that divide the rows each read all the weights; those that divide the strips each read all the input. */
    const bool few_rows = problem->items * lm_ceil_div(problem->y.out, conv->tile) < 4 * (int64_t)threads;
    const bool heavy = weight_bytes(conv) > 2 * pixels * problem->groups * problem->in_channels * operand_bytes(conv);
    conv->share_strips = is_alone && threads > 1 && (few_rows || (heavy && conv->method == LM_CONV_GEMM)) &&
                         problem->groups * problem->out_channels >= threads * panel;
    int64_t columns = conv->method == LM_CONV_WINOGRAD ? 32 : problem->out_channels <= 256 || conv->is_split ? 256 : 64;
    if (conv->share_strips)
        columns = lm_min(columns, problem->out_channels / (4 * (int64_t)threads));
    conv->strip_columns = lm_round_up(lm_max(columns, 1), panel);
    conv->strips = lm_max(1, lm_ceil_div(problem->out_channels - (widest - panel), conv->strip_columns));
}

static int64_t widest_strip(const lm_conv *conv, int lanes) {
    const lm_range last = lm_conv_strip(conv, conv->strips - 1);
    return lm_round_up(lm_max(last.end - last.first, conv->strips > 1 ? conv->strip_columns : 0), lanes);
}

/* Weights that do not stay in the second cache are read again for each block, which must then be long. */
static void size_block(lm_conv *conv, int lanes) {
    const int64_t cache = (int64_t)lm_l2_cache_bytes(), rows = conv->gemm->tile_rows;
    const bool streams = weight_bytes(conv) > cache / 2;
    if (conv->method == LM_CONV_WINOGRAD) {
        const int64_t tile_bytes = (int64_t)lm_conv_points(conv) * 4 * (conv->words + widest_strip(conv, lanes));
        conv->block = lm_clamp(cache / 4 / tile_bytes / rows, streams ? 5 : 2, 8) * rows;
    } else {
        const int64_t fitting = (16 << 10) / (4 * widest_strip(conv, lanes));
        conv->block = streams ? LM_MAX_BLOCK_PIXELS : lm_clamp(fitting / rows, 4, 32) * rows;
        if (conv->is_split) /* its two copies of the rows, and the sums, have to stay in cache */
            conv->block = lm_min(
                conv->block,
                lm_clamp(cache / 3 / (8 * (int64_t)conv->taps * conv->words + 4 * widest_strip(conv, lanes)) / rows, 5,
                         32) *
                    rows);
    }
    conv->block = lm_min(conv->block, LM_MAX_BLOCK_PIXELS);
}

static void size_window(lm_conv *conv, int lanes, int layers) {
    const lm_conv_problem *problem = &conv->problem;
    const int64_t width = lm_round_up(problem->x.out, conv->tile), height = lm_round_up(problem->y.out, conv->tile);
    conv->band = height;
    if (!conv->has_window) {
        conv->pixel_bytes = conv->input_view.stride[LM_PIXEL];
        conv->row_bytes = conv->input_view.stride[LM_ROW];
        return;
    }
    conv->pixel_bytes = problem->groups * problem->in_channels * operand_bytes(conv);
    const bool in_vectors = conv->method != LM_CONV_GEMM && conv->merged <= 1;
    if (in_vectors)
        conv->pixel_bytes = lm_round_up(conv->pixel_bytes, 4 * (int64_t)lanes);
    else if (conv->method == LM_CONV_DEPTHWISE)
        ;
    else if (conv->gemm->to_bfloats ||
             (conv->gemm->tile_lines && problem->x.kernel == 1)) /* aligned tiles load faster */
        conv->pixel_bytes = lm_round_up(conv->pixel_bytes, 4 * (int64_t)conv->gemm->word_multiple);
    if (in_vectors && conv->pixel_bytes % (4 * (int64_t)LM_CACHE_LINE) == 0)
        conv->pixel_bytes += LM_CACHE_LINE; /* or neighbouring pixels would all want the same few sets of the cache */
    conv->window_width = lm_max(lm_conv_span(&problem->x, width), problem->x.pad + problem->x.in);
    conv->row_bytes = conv->window_width * conv->pixel_bytes;
    const int64_t rows = (int64_t)lm_l2_cache_bytes() / (2 + 2 * layers) / conv->row_bytes;
    const int64_t fitting = (rows - lm_conv_span(&problem->y, 1)) / problem->y.stride + 1;
    const int64_t for_a_block = lm_ceil_div(conv->block, width / conv->tile) * conv->tile;
    const int64_t moved = conv->method == LM_CONV_DEPTHWISE ? 0 : problem->y.dilation * (problem->y.kernel - 1);
    const int64_t most = lm_max(lm_max(fitting, for_a_block), 2 * moved);
    conv->band = lm_round_up(lm_ceil_div(height, lm_ceil_div(height, lm_max(most, 1))), conv->tile);
}

static lamina_status list_taps(lm_planner *planner, lm_conv *conv) {
    const lm_conv_problem *problem = &conv->problem;
    const int64_t per_row = lm_max(1, conv->taps / problem->y.kernel);
    LM_NEW(planner->arena, conv->tap, conv->taps);
    for (int64_t t = 0; t < conv->taps; t++)
        conv->tap[t] =
            t / per_row * problem->y.dilation * conv->row_bytes + t % per_row * problem->x.dilation * conv->pixel_bytes;
    return LAMINA_OK;
}

static size_t reserve(size_t *end, int64_t bytes) {
    const size_t at = *end;
    *end += lm_round_up_size((size_t)bytes + LM_VECTOR_BYTES, LM_CACHE_LINE);
    return at;
}

static size_t lay_out_work(lm_conv *conv, int lanes, size_t end) {
    const lm_conv_problem *problem = &conv->problem;
    const bool is_depthwise = conv->method == LM_CONV_DEPTHWISE;
    const int64_t values =
        is_depthwise ? conv->band * problem->x.out * problem->groups
                     : conv->block * conv->tile * conv->tile * (widest_strip(conv, lanes) + 2 * LM_CACHE_LINE / 4);
    const bool has_epilogue = conv->epilogue.length;
    conv->sums_at = reserve(&end, is_depthwise ? 0 : 4 * values);
    conv->finished_at = reserve(&end, has_epilogue || (is_depthwise && !conv->reaches_sink)
                                          ? values * lm_storage_bytes(conv->finish.to.storage)
                                          : 0);
    conv->chained_at = reserve(&end, has_epilogue ? values * lm_storage_bytes(conv->output.storage) : 0);
    conv->chain_at = reserve(&end, (int64_t)conv->epilogue.scratch_bytes);
    conv->split_at = reserve(
        &end, conv->is_split ? LM_SPLIT_PARTS * lm_split_part_bytes(conv->block * 4 * conv->taps * conv->words) : 0);
    if (conv->method == LM_CONV_WINOGRAD) {
        const int64_t points = lm_conv_points(conv), slack = 2 * (int64_t)LM_CACHE_LINE;
        conv->transformed_at = reserve(&end, points * (conv->block * conv->pixel_bytes + slack));
        conv->products_at = reserve(&end, points * (conv->block * 4 * widest_strip(conv, lanes) + slack));
    }
    return end;
}

static bool reads_in_place(const lm_conv *conv) {
    const lm_conv_problem *problem = &conv->problem;
    return conv->method == LM_CONV_GEMM && lm_conv_is_pointwise(problem) && !conv->gemm->tile_lines &&
           !conv->is_split && conv->operand.storage == conv->input.storage && conv->operand.flip == conv->input.flip &&
           conv->input_view.stride[LM_CHANNEL] == operand_bytes(conv) &&
           problem->in_channels * operand_bytes(conv) == 4 * (int64_t)conv->words;
}

/* Where neither side has gaps, a few pixels of bytes together fill whole vectors. */
static void merge_pixels(lm_conv *conv, const lm_conv *next) {
    enum { MOST_MERGED = 8 };
    const lm_conv_problem *problem = &conv->problem;
    const bool is_bytes = conv->operand.storage == LM_STORE_BYTE;
    conv->reaches_sink = !conv->epilogue.length && (!is_bytes || !next || next->operand.storage == LM_STORE_BYTE);
    const int64_t out_pixel = !conv->reaches_sink ? problem->groups
                              : next              ? next->pixel_bytes
                                                  : conv->output_view.stride[LM_PIXEL];
    conv->merged = 1;
    if (!is_bytes || problem->x.stride > 1 || out_pixel != problem->groups)
        return;
    const int64_t vector = 4 * (int64_t)conv->lanes;
    int64_t least = INT64_MAX;
    for (int merged = 1; merged <= MOST_MERGED; merged *= 2) {
        const int64_t rest = problem->x.out % merged * problem->groups,
                      vectors = lm_ceil_div(merged * problem->groups, vector);
        const int64_t cost = (problem->x.out / merged + 1) * vectors + lm_ceil_div(rest, vector);
        if (cost < least)
            conv->merged = merged;
        least = lm_min(least, cost);
    }
}

lamina_status lm_conv_tile(lm_planner *planner, const lm_conv_pipeline *pipeline, size_t *scratch_bytes) {
    const int lanes = planner->kernels->lanes;
    size_t lasting = 0;
    for (int i = pipeline->count - 1; i >= 0; i--) {
        lm_conv *conv = &pipeline->layers[i];
        const lm_conv_problem *problem = &conv->problem;
        conv->has_window = i > 0 || !reads_in_place(conv);
        if (conv->method != LM_CONV_DEPTHWISE) {
            size_strips(planner, conv, pipeline->count == 1);
            size_block(conv, lanes);
        } else {
            merge_pixels(conv, i + 1 < pipeline->count ? conv + 1 : NULL);
        }
        size_window(conv, lanes, pipeline->count);
        LM_TRY(list_taps(planner, conv));
        conv->window_rows = conv->has_window ? lm_conv_span(&problem->y, conv->band) : 0;
        const int64_t channels = problem->groups * problem->out_channels;
        const int64_t overrun = conv->gemm ? conv->gemm->tile_lines * lm_conv_pixel_step(conv) : 0;
        conv->window_at = reserve(&lasting, conv->window_rows * conv->row_bytes + overrun);
        conv->scales_at = reserve(&lasting, problem->arithmetic == LM_CONV_HYBRID ? 8 * channels + LM_VECTOR_BYTES : 0);
    }
    for (int i = 0; i < pipeline->count; i++) {
        const size_t end = lay_out_work(&pipeline->layers[i], lanes, lasting);
        *scratch_bytes = end > *scratch_bytes ? end : *scratch_bytes;
    }
    return LAMINA_OK;
}
