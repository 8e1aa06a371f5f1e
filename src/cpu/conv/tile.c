/* In pieces of what size a layer is done, so that each stays in cache. */
#include "base/machine.h"
#include "cpu/conv/conv.h"

enum { STREAMED_PIXELS = 96 }; /* that hide the fetching of their weights */

/* Tuning tries a third of a budget, and three times it. */
static int64_t tuned(const lm_planner *planner, const lm_conv *conv, const char *topic, int64_t budget) {
    const int variant = lm_plan_variant(planner, conv->problem.node, topic, 3);
    return variant == 0 ? budget : variant == 1 ? budget / 3 : 3 * budget;
}

static void size_strips(const lm_planner *planner, lm_conv *conv, bool is_alone) {
    const lm_conv_problem *problem = &conv->problem;
    const int lanes = conv->lanes, threads = lm_team_size(planner->cpu->team);
    const int64_t panel = (int64_t)conv->gemm->panel_vectors * lanes;
    const int64_t pixels = problem->items * problem->y.out * problem->x.out;
    /* Threads that divide the rows each read all the weights; those that divide the strips each read all the input. */
    const bool few_rows = problem->items * lm_ceil_div(problem->y.out, lm_conv_reach(conv)) < 4 * (int64_t)threads;
    const bool heavy =
        lm_conv_weight_bytes(conv) > 2 * pixels * problem->groups * problem->in_channels * lm_conv_operand_bytes(conv);
    conv->share_strips = is_alone && threads > 1 && (few_rows || (heavy && conv->method == LM_CONV_GEMM)) &&
                         problem->groups * problem->out_channels >= threads * panel;
    int64_t columns = conv->method == LM_CONV_WINOGRAD ? 48 : problem->out_channels <= 256 || conv->is_split ? 256 : 64;
    if (conv->method == LM_CONV_WINOGRAD)
        columns = tuned(planner, conv, "strip", columns);
    conv->strip_columns = lm_round_up(lm_max(columns, 1), panel);
    if (conv->share_strips && problem->groups < threads) { /* as many equal ones for each thread */
        const int64_t each = lm_ceil_div(problem->out_channels, threads);
        const int64_t pieces = lm_max(each / conv->strip_columns, 1);
        conv->strip_columns = lm_round_up(lm_ceil_div(each, pieces), lanes);
    }
    /* The last strip takes a last vector along, so that strips of whole panels part where the panels do. */
    conv->strips = lm_max(1, lm_ceil_div(problem->out_channels - lanes, conv->strip_columns));
}

static int64_t widest_strip(const lm_conv *conv) {
    const lm_range last = lm_conv_strip(conv, conv->strips - 1);
    return lm_round_up(lm_max(last.end - last.first, conv->strips > 1 ? conv->strip_columns : 0), conv->lanes);
}

/* A block's points, before and after they are multiplied, stay in the second cache. */
static void size_tile_block(lm_conv *conv, int64_t cache) {
    const int64_t rows = conv->gemm->tile_rows, folded = conv->words / lm_conv_fold(conv);
    const int64_t words = lm_round_up(conv->words - folded + lm_round_up(folded, conv->lanes), conv->lanes);
    conv->line_bytes = lm_max(conv->line_bytes, 4 * words);
    const int64_t tile_bytes = lm_conv_points(conv) * (conv->line_bytes + 4 * widest_strip(conv));
    conv->block = lm_round_up(lm_clamp(cache / 4 / tile_bytes / rows, conv->streams_weights ? 5 : 2, 8) * rows,
                              conv->problem.x.dilation);
}

/* A block's sums stay in the first cache, and any copies of its rows in the second. */
static void size_pixel_block(lm_conv *conv, int64_t first_cache, int64_t cache) {
    const int64_t rows = conv->gemm->tile_rows, sum_bytes = 4 * widest_strip(conv);
    int64_t tiles = conv->streams_weights ? LM_MAX_BLOCK_PIXELS : lm_clamp(first_cache / sum_bytes / rows, 4, 32);
    if (conv->gemm->prepare)
        tiles = lm_min(tiles, lm_max(cache / (conv->pieces > 1 ? 3 : 4) / lm_conv_line_bytes(conv) / rows, 8));
    if (conv->is_split)
        tiles = lm_min(tiles, lm_clamp(cache / 3 / (8 * (int64_t)conv->taps * conv->words + sum_bytes) / rows, 5, 32));
    conv->block = lm_min(tiles * rows, LM_MAX_BLOCK_PIXELS);
}

/* Weights that do not stay in the second cache are read again for each block, which must then be long. */
static void size_block(const lm_planner *planner, lm_conv *conv) {
    const int64_t cache = tuned(planner, conv, "block", (int64_t)lm_l2_cache_bytes());
    conv->line_bytes = conv->gemm->prepare ? lm_conv_line_bytes(conv) : 0;
    if (conv->method == LM_CONV_WINOGRAD)
        size_tile_block(conv, cache);
    else
        size_pixel_block(conv, tuned(planner, conv, "block", 32 << 10), cache);
}

static void size_window(const lm_planner *planner, lm_conv *conv, int layers, const lm_conv *producer) {
    const int lanes = conv->lanes;
    const bool follows_streaming = producer && producer->streams_weights;
    const lm_conv_problem *problem = &conv->problem;
    const int64_t reach = lm_conv_reach(conv), width = lm_round_up(problem->x.out, reach),
                  height = lm_round_up(problem->y.out, reach);
    conv->band = height;
    if (!conv->has_window) {
        conv->pixel_bytes = conv->input_view.stride[LM_PIXEL];
        conv->row_bytes = conv->input_view.stride[LM_ROW];
        if (conv->method == LM_CONV_DEPTHWISE && conv->epilogue.length)
            conv->band =
                lm_min(height, lm_round_up(1 + (int64_t)lm_l2_cache_bytes() / 32 / (4 * width * problem->groups), 2));
        return;
    }
    conv->pixel_bytes = problem->groups * problem->in_channels * lm_conv_operand_bytes(conv);
    const bool in_vectors = conv->method != LM_CONV_GEMM && conv->merged <= 1 && lm_conv_fold(conv) == 1;
    if (in_vectors)
        conv->pixel_bytes = lm_round_up(conv->pixel_bytes, 4 * (int64_t)lanes);
    else if (conv->gemm && (conv->gemm->to_bfloats ||
                            (conv->gemm->tile_lines && problem->x.kernel == 1))) /* aligned tiles load faster */
        conv->pixel_bytes = lm_round_up(conv->pixel_bytes, 4 * (int64_t)conv->gemm->word_multiple);
    if (in_vectors && conv->pixel_bytes % (4 * (int64_t)LM_CACHE_LINE) == 0)
        conv->pixel_bytes += LM_CACHE_LINE; /* or neighbouring pixels would all want the same few sets of the cache */
    conv->window_width = lm_max(lm_conv_span(&problem->x, width), problem->x.pad + problem->x.in);
    conv->row_bytes = conv->window_width * conv->pixel_bytes;
    const int64_t rows =
        tuned(planner, conv, "band", (int64_t)lm_l2_cache_bytes()) / (2 * (1 + layers)) / conv->row_bytes;
    const int64_t fitting = (rows - lm_conv_span(&problem->y, 1)) / problem->y.stride + 1;
    const int64_t for_a_block =
        lm_ceil_div(follows_streaming ? STREAMED_PIXELS : conv->block, width / conv->tile) * conv->tile;
    const int64_t moved = conv->method == LM_CONV_DEPTHWISE ? 1 : problem->y.dilation * (problem->y.kernel - 1);
    const int64_t most = lm_max(lm_max(fitting, for_a_block), 2 * moved);
    /* Rows that a kernel does together. */
    const int64_t unit = conv->method == LM_CONV_DEPTHWISE ? (conv->phases_y > 1 ? 4 : 2) * conv->phases_y
                         : reach > conv->tile || !producer ? reach
                                                           : lm_max(reach, producer->tile);
    conv->band = lm_min(height, lm_round_up(lm_ceil_div(height, lm_ceil_div(height, lm_max(most, 1))), unit));
}

static lamina_status list_taps(lm_planner *planner, lm_conv *conv) {
    const lm_conv_problem *problem = &conv->problem;
    const int64_t count = (int64_t)conv->taps * conv->pieces, channels = problem->in_channels;
    LM_NEW(planner->arena, conv->tap, count);
    for (int64_t t = 0; t < count; t++) {
        const int64_t first = lm_conv_depth(problem) / count * t, pixel = first / channels;
        conv->tap[t] = pixel / problem->x.kernel * problem->y.dilation * conv->row_bytes +
                       pixel % problem->x.kernel * problem->x.dilation * conv->pixel_bytes +
                       first % channels * lm_conv_operand_bytes(conv);
    }
    return LAMINA_OK;
}

static size_t reserve(size_t *end, int64_t bytes) {
    const size_t at = *end;
    *end += lm_round_up_size((size_t)bytes + LM_VECTOR_BYTES, LM_CACHE_LINE);
    return at;
}

static size_t lay_out_work(lm_conv *conv, size_t end) {
    const lm_conv_problem *problem = &conv->problem;
    const bool is_depthwise = conv->method == LM_CONV_DEPTHWISE;
    const int64_t values = is_depthwise
                               ? conv->band * problem->x.out * problem->groups
                               : conv->block * conv->tile * conv->tile * (widest_strip(conv) + 2 * LM_CACHE_LINE / 4);
    const bool has_epilogue = conv->epilogue.length;
    conv->sums_at = reserve(&end, is_depthwise ? 0 : 4 * values);
    conv->partial_at = reserve(&end, conv->pieces > 1 ? conv->block * lm_conv_partial_bytes(conv) : 0);
    conv->finished_at = reserve(&end, has_epilogue || (is_depthwise && !conv->reaches_sink)
                                          ? values * lm_storage_bytes(conv->finish.to.storage)
                                          : 0);
    conv->chained_at = reserve(&end, has_epilogue ? values * lm_storage_bytes(conv->output.storage) : 0);
    conv->chain_at = reserve(&end, (int64_t)conv->epilogue.scratch_bytes);
    conv->split_at = reserve(
        &end, conv->is_split ? LM_SPLIT_PARTS * lm_split_part_bytes(conv->block * 4 * conv->taps * conv->words) : 0);
    if (conv->method == LM_CONV_WINOGRAD) {
        const int64_t points = lm_conv_points(conv), slack = 2 * (int64_t)LM_CACHE_LINE;
        conv->transformed_at = reserve(&end, points * (conv->block * conv->line_bytes + slack));
        conv->products_at = reserve(&end, points * (conv->block * 4 * widest_strip(conv) + slack));
    } else if (!is_depthwise) {
        conv->transformed_at = reserve(&end, conv->block * conv->line_bytes);
    }
    return end;
}

static bool reads_in_place(const lm_kernels *kernels, const lm_conv *conv) {
    const lm_conv_problem *problem = &conv->problem;
    if (conv->method == LM_CONV_DEPTHWISE)
        return conv->depthwise == kernels->depthwise_3x3 && problem->x.dilation == 1 &&
               problem->groups % conv->lanes == 0 && (problem->x.pad == 0 || problem->x.pad == 1) &&
               (problem->y.pad == 0 || problem->y.pad == 1) && conv->input_view.stride[LM_CHANNEL] == sizeof(float) &&
               conv->input_view.stride[LM_PIXEL] >= 4 * problem->groups;
    return conv->method == LM_CONV_GEMM && lm_conv_is_pointwise(problem) && !conv->gemm->tile_lines &&
           !conv->is_split && conv->operand.storage == conv->input.storage && conv->operand.flip == conv->input.flip &&
           conv->input_view.stride[LM_CHANNEL] == lm_conv_operand_bytes(conv) &&
           problem->in_channels * lm_conv_operand_bytes(conv) == 4 * (int64_t)conv->words * conv->pieces;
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
    for (lm_conv *conv = pipeline->layers; conv < pipeline->layers + pipeline->count; conv++)
        conv->streams_weights = conv->gemm && lm_conv_weight_bytes(conv) > (int64_t)lm_l2_cache_bytes() / 2;
    size_t lasting = 0;
    for (int i = pipeline->count - 1; i >= 0; i--) {
        lm_conv *conv = &pipeline->layers[i];
        const lm_conv_problem *problem = &conv->problem;

        conv->lookahead = (int64_t)lm_l2_cache_bytes() / 8;
        conv->has_window = i > 0 || !reads_in_place(planner->kernels, conv);
        if (conv->method != LM_CONV_DEPTHWISE) {
            size_strips(planner, conv, pipeline->count == 1);
            size_block(planner, conv);
        } else {
            merge_pixels(conv, i + 1 < pipeline->count ? conv + 1 : NULL);
        }
        size_window(planner, conv, pipeline->count, i > 0 ? conv - 1 : NULL);
        LM_TRY(list_taps(planner, conv));
        conv->window_rows = conv->has_window ? lm_conv_span(&problem->y, conv->band) : 0;
        const int64_t channels = problem->groups * problem->out_channels;
        const int64_t overrun = conv->gemm ? conv->gemm->tile_lines * lm_conv_pixel_step(conv) : 0;
        if (!conv->has_window && conv->method == LM_CONV_DEPTHWISE)
            LM_NEW(planner->arena, conv->zeros, problem->x.in * conv->pixel_bytes);
        conv->window_at = reserve(&lasting, conv->window_rows * conv->row_bytes + overrun);
        conv->range_at = reserve(&lasting, 2 * sizeof(float));
        conv->scales_at = reserve(&lasting, problem->arithmetic == LM_CONV_HYBRID ? 8 * channels + LM_VECTOR_BYTES : 0);
    }
    for (int i = 0; i < pipeline->count; i++) {
        const size_t end = lay_out_work(&pipeline->layers[i], lasting);
        *scratch_bytes = end > *scratch_bytes ? end : *scratch_bytes;
    }
    return LAMINA_OK;
}
