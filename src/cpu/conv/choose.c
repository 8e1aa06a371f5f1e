/* Which method a layer takes. Costs are in cycles and need only rank the choices. */
#include <math.h>

#include "base/machine.h"
#include "cpu/conv/conv.h"

/* Of weights from the last cache or from memory, to one thread. Several threads share part of the way. */
#define STREAMED_BYTES_PER_CYCLE 4.5

enum {
    EXACT_FLOAT_SUM = (1 << 24) - 256, /* leaves room for the low bits of a bias */
    MAX_CANDIDATES = 14,
    MOST_INTERLEAVED_TILES = 48,
};

/* Ways to compute a layer, the cheapest first. */
typedef struct candidates {
    const lm_kernels *kernels;
    const lm_conv *layer;
    const lm_conv_bounds *bounds;
    double split_share, streamed_bytes_per_cycle;
    struct candidate {
        const lm_gemm_kernel *gemm;
        int tile, weight_shift;
        int64_t cycles;
    } way[MAX_CANDIDATES];
    int count;
} candidates;

static int64_t words_of(const lm_conv *conv, int64_t elements) {
    return lm_ceil_div(elements * lm_conv_operand_bytes(conv), 4);
}

static int64_t tile_count(const lm_conv *conv) {
    return lm_conv_tiles(conv, conv->problem.y.out) * lm_conv_tiles(conv, conv->problem.x.out);
}

/* A kernel row's taps are one run of memory, unless groups, dilation or the padding of split floats part them. */
static void count_taps(lm_conv *conv) {
    const lm_conv_problem *problem = &conv->problem;
    const bool is_winograd = conv->method == LM_CONV_WINOGRAD;
    const bool is_padded = conv->gemm->to_bfloats && problem->in_channels % LM_BFLOAT_BLOCK;
    const bool is_joined = !is_winograd && !is_padded && problem->groups == 1 && problem->x.dilation == 1;
    const int64_t run = is_joined ? problem->x.kernel : 1;
    conv->taps = is_winograd ? 1 : (int)(problem->y.kernel * problem->x.kernel / run);
    conv->words =
        (int)lm_round_up(words_of(conv, is_winograd ? lm_winograd_channels(conv) : run * problem->in_channels),
                         conv->gemm->word_multiple);
    conv->words += conv->is_split && conv->taps * conv->words % 2;
}

/* A panel of weights must stay in the second cache, beside the rows, while those go by. */
static void cut_into_pieces(lm_conv *conv) {
    const lm_conv_problem *problem = &conv->problem;
    const int64_t most = (int64_t)lm_l2_cache_bytes() / 8 / (4 * (int64_t)conv->gemm->panel_vectors * conv->lanes);
    conv->pieces = 1;
    if (problem->arithmetic != LM_CONV_FLOAT || conv->method != LM_CONV_GEMM || conv->gemm->tile_lines ||
        problem->groups > 1 || tile_count(conv) <= conv->gemm->tile_rows || conv->words < most / 4 ||
        (int64_t)conv->taps * conv->words <= 2 * most)
        return;
    for (int cuts = (int)lm_ceil_div(conv->words, most); conv->words / cuts >= most / 4; cuts++)
        if (conv->words % cuts == 0) {
            conv->pieces = conv->taps * cuts;
            conv->words /= cuts;
            conv->taps = 1;
            return;
        }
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

static void use_way(const candidates *list, const struct candidate *way, lm_conv *conv) {
    conv->method = way->tile > 1 ? LM_CONV_WINOGRAD : LM_CONV_GEMM;
    conv->gemm = way->gemm;
    conv->is_split = way->gemm == &list->kernels->gemm_split;
    conv->is_tame &= !conv->is_split;
    conv->tile = way->tile;
    conv->weight_shift = way->weight_shift;
    conv->cycles = way->cycles;
    conv->operand.storage = way->gemm->operand;
    conv->operand.flip = way->gemm->flip;
    count_taps(conv);
    cut_into_pieces(conv);
}

/* Of one pixel or tile, besides its products. */
static double cycles_around(const lm_conv *conv, bool is_paired) {
    const lm_conv_problem *problem = &conv->problem;
    const int64_t fold = lm_conv_fold(conv);
    const double inputs = (double)(fold * lm_ceil_div(words_of(conv, fold * problem->in_channels), conv->lanes));
    const double outputs = (double)lm_ceil_div(problem->out_channels, conv->lanes);
    const double per_vector = (conv->tile == 4 ? 3.5 : conv->tile == 2 ? 2.8 : 1.5) + conv->gemm->cycles_per_vector;
    const double vectors = (double)(conv->taps * conv->words) / conv->lanes;
    const double preparing = is_paired             ? 10 + vectors * (conv->taps > 1 ? 6 : 3) + outputs
                             : conv->gemm->prepare ? 2 + 2 * conv->taps + vectors
                                                   : 0;
    return (double)(lm_conv_points(conv) * problem->groups) *
           ((inputs + outputs) * per_vector + conv->pieces * preparing);
}

/* The columns that a kernel takes the time of. With one vector of them, the loads set the pace. */
static double columns_paid(const candidates *list, const lm_conv *conv) {
    const int64_t unit = conv->lanes / (lm_conv_is_narrow(list->kernels, conv) ? 2 : 1),
                  columns = lm_round_up(conv->problem.out_channels, unit);
    const double paid = (double)(columns + (conv->weight_shift ? unit : 0));
    return columns > unit || conv->gemm->tile_lines ? paid
                                                    : paid * (lm_conv_is_paired(list->kernels, conv) ? 1.6 : 1.25);
}

static double cycles_of(const candidates *list, const lm_conv *conv) {
    const lm_conv_problem *problem = &conv->problem;
    const bool is_paired = lm_conv_is_paired(list->kernels, conv);
    const int64_t words = lm_conv_column_words(conv) - (is_paired ? 2 : 0);
    const double tiles = (double)(problem->items * multiplied_rows(conv));
    const double macs = columns_paid(list, conv) * (double)(problem->groups * lm_conv_points(conv) * conv->pieces) *
                        (double)(4 * words) / (double)lm_conv_operand_bytes(conv);
    const double multiplying = tiles * macs / conv->gemm->macs_per_cycle;
    const double streaming = (double)(problem->items * lm_conv_weight_bytes(conv)) / list->streamed_bytes_per_cycle;
    const double cycles =
        fmax(multiplying, streaming) + fmin(multiplying, streaming) / 4 + tiles * cycles_around(conv, is_paired);
    return conv->is_split ? cycles * (1 + fmin(50 * list->split_share, 1.5) + 2.0 / (double)problem->out_channels)
                          : cycles;
}

static void consider(candidates *list, const lm_gemm_kernel *gemm, int tile, int weight_shift) {
    if (!gemm->run)
        return;
    struct candidate way = {gemm, tile, weight_shift, 0};
    lm_conv conv = *list->layer;
    use_way(list, &way, &conv);
    if (lm_conv_is_paired(list->kernels, &conv) &&
        ((int64_t)conv.taps * conv.words < LM_LEAST_PAIRED_WORDS || tile_count(&conv) < gemm->tile_rows / 2))
        return;
    way.cycles = (int64_t)fmin(cycles_of(list, &conv), 1e18);
    int at = list->count++;
    for (; at > 0 && list->way[at - 1].cycles > way.cycles; at--)
        list->way[at] = list->way[at - 1];
    list->way[at] = way;
}

static bool is_square(const lm_conv_problem *problem, int64_t kernel, int64_t stride, int64_t most_dilation) {
    const lm_conv_axis *y = &problem->y, *x = &problem->x;
    return y->kernel == kernel && x->kernel == kernel && y->stride == stride && x->stride == stride &&
           y->dilation == x->dilation && x->dilation <= most_dilation;
}

static bool suits_winograd(const lm_conv_problem *problem, int64_t kernel, int64_t stride) {
    return problem->groups == 1 && is_square(problem, kernel, stride, stride == 1 ? MOST_INTERLEAVED_TILES : 1);
}

static void list_float_ways(candidates *list, lamina_precision precision) {
    const lm_kernels *kernels = list->kernels;
    const lm_conv_problem *problem = &list->layer->problem;
    for (int tile = 1; tile <= 4; tile *= 2)
        if (tile == 1 || suits_winograd(problem, 3, 1) ||
            (tile == 4 && (suits_winograd(problem, 3, 2) || suits_winograd(problem, 6, 2)))) {
            consider(list, &kernels->gemm_float, tile, 0);
            if (problem->out_channels <= LM_NARROW_COLUMNS)
                consider(list, &kernels->narrow_float, tile, 0);
            if (precision != LAMINA_PRECISION_STRICT)
                consider(list, &kernels->paired_float, tile, 0);
            /* Larger tiles would magnify the rounding too much. */
            if (precision == LAMINA_PRECISION_FAST && tile < 4)
                consider(list, &kernels->rounded_float, tile, 0);
        }
    if (precision != LAMINA_PRECISION_STRICT && problem->groups == 1)
        consider(list, precision == LAMINA_PRECISION_FAST ? &kernels->tile_bfloat : &kernels->tile_bfloat3, 1, 0);
}

static void list_integer_ways(candidates *list) {
    const lm_kernels *kernels = list->kernels;
    const lm_conv_bounds *bounds = list->bounds;
    const lm_conv_problem *problem = &list->layer->problem;
    consider(list, &kernels->gemm_short, 1, 0);
    if (bounds->greatest_weight - bounds->least_weight <= UINT8_MAX) {
        const int shift = (int)lm_clamp(0, bounds->greatest_weight - INT8_MAX, bounds->least_weight - INT8_MIN);
        consider(list, &kernels->gemm_byte, 1, shift);
        if (problem->out_channels <= LM_NARROW_COLUMNS)
            consider(list, &kernels->narrow_byte, 1, shift);
        consider(list, &kernels->tile_byte, 1, shift);
    }
    /* A picture's values fill their whole range, unlike those of a network's inner layers, so they are not split. */
    if (problem->in_channels > LM_MAX_PLANAR_CHANNELS)
        consider(list, &kernels->gemm_split, 1, 0);
    for (int tile = 2; tile <= 4 && suits_winograd(problem, 3, 1); tile += 2) {
        const int spare_bits = tile == 2 ? 29 : 25; /* of 31, after the factors of two in the weights' scale */
        if (bounds->sum < 1 << spare_bits) {
            consider(list, &kernels->gemm_short, tile, 0);
            consider(list, &kernels->paired_short, tile, 0);
        }
    }
}

/* Tuning tries the ways that come near the cheapest. */
static lamina_status choose_product(lm_planner *planner, const lm_conv_bounds *bounds, lm_conv *conv) {
    candidates list = {.kernels = planner->kernels, .layer = conv, .bounds = bounds};
    list.streamed_bytes_per_cycle = STREAMED_BYTES_PER_CYCLE / sqrt(fmin(lm_team_size(planner->cpu->team), 4));
    if (conv->problem.arithmetic != LM_CONV_FLOAT && list.kernels->gemm_split.run)
        LM_TRY(lm_conv_split_share(&conv->problem, &planner->scratch, &list.split_share));
    if (conv->problem.arithmetic == LM_CONV_FLOAT)
        list_float_ways(&list, planner->cpu->precision);
    else
        list_integer_ways(&list);
    int near = 1;
    while (near < list.count && list.way[near].cycles / 3 < list.way[0].cycles / 2)
        near++;
    use_way(&list, &list.way[lm_plan_variant(planner, conv->problem.node, "method", near)], conv);
    return LAMINA_OK;
}

/* Each phase must be long enough for a kernel's tiles. */
static int phases_along(const lm_conv_axis *axis) {
    return axis->stride == 1 && axis->out >= 5 * axis->dilation ? (int)axis->dilation : 1;
}

/* Weights that do not fit int8 are cut into parts that do. */
static void try_byte_depthwise(const lm_kernels *kernels, const lm_conv_bounds *bounds, lm_conv *conv) {
    const lm_conv_problem *problem = &conv->problem;
    const int64_t rows = (problem->y.kernel - 1) * (problem->y.dilation / conv->phases_y) + 1;
    if (!kernels->byte_depthwise || !conv->is_tame ||
        rows * lm_zipped_words((int)problem->x.kernel) > LM_MAX_ZIPPED_WORDS)
        return;
    conv->depthwise = kernels->byte_depthwise;
    conv->phases_x = 1; /* it zips each pixel's taps afresh */
    conv->weight_parts = (int)lm_max(
        1, lm_max(lm_ceil_div(bounds->greatest_weight, INT8_MAX), lm_ceil_div(-bounds->least_weight, -INT8_MIN)));
    conv->operand.storage = LM_STORE_BYTE;
    conv->operand.flip = kernels->gemm_byte.flip;
    conv->cycles /= 2;
}

static void choose_depthwise(const lm_kernels *kernels, const lm_conv_bounds *bounds, lm_conv *conv) {
    const lm_conv_problem *problem = &conv->problem;
    const bool is_float = problem->arithmetic == LM_CONV_FLOAT;
    conv->method = LM_CONV_DEPTHWISE;
    conv->phases_y = phases_along(&problem->y);
    conv->phases_x = phases_along(&problem->x);
    const int64_t dilation = lm_min(conv->phases_y, conv->phases_x);
    const bool is_3x3 = is_square(problem, 3, 1, dilation) || is_square(problem, 3, 2, 1);
    conv->depthwise = is_float && kernels->depthwise_3x3 && is_3x3 ? kernels->depthwise_3x3 : kernels->depthwise;
    conv->gemm = NULL;
    conv->is_split = false;
    conv->weight_shift = 0;
    conv->tile = conv->pieces = 1;
    conv->operand.storage = is_float ? LM_STORE_REAL : LM_STORE_CENTRED_FLOAT;
    conv->cycles = problem->items * tile_count(conv) * lm_ceil_div(problem->groups, kernels->lanes) *
                   (lm_conv_depth(problem) / 2 + 3);
    try_byte_depthwise(kernels, bounds, conv);
}

lamina_status lm_conv_choose(lm_planner *planner, lm_conv *conv, bool *found) {
    const lm_conv_problem *problem = &conv->problem;
    const lm_kernels *kernels = planner->kernels;
    const bool is_float = problem->arithmetic == LM_CONV_FLOAT;
    lm_conv_bounds bounds = {0};
    if (!is_float)
        LM_TRY(lm_conv_bounds_of(problem, planner->arena, &bounds));
    conv->weight_sum = bounds.weight_sum;
    conv->lanes = kernels->lanes;
    conv->input = lm_encoding_of(problem->node->input[0]);
    conv->operand = (lm_encoding){.zero = conv->input.zero, .scale = conv->input.scale};
    conv->is_tame = problem->arithmetic == LM_CONV_INTEGER && problem->node->output[0]->quant.count &&
                    bounds.steps < LM_TAME_STEPS && bounds.biased_sum <= INT32_MAX;
    conv->weight_parts = 0;
    if (!lm_conv_is_depthwise(problem) || bounds.sum >= EXACT_FLOAT_SUM) {
        *found = bounds.biased_sum <= INT32_MAX;
        return choose_product(planner, &bounds, conv);
    }
    choose_depthwise(kernels, &bounds, conv);
    *found = bounds.biased_sum < INT64_C(1) << 32;
    return LAMINA_OK;
}
