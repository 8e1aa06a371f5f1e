/* Convolutions and products with constant weights, in float and in integers.
 *
 * A layer works down its output in bands. For each band it brings the input rows into a small padded window, already in
 * the form that its kernel multiplies; sums blocks of it; and finishes each block while that is in cache. The window's
 * rows may come from another layer instead of from memory, and a tensor between fused layers then never exists. */
#pragma once

#include "cpu/chain.h"

/* The axes of every view here. */
enum { LM_ITEM, LM_ROW, LM_PIXEL, LM_CHANNEL };

enum {
    LM_MAX_FUSED_LAYERS = 4,
    LM_MAX_BLOCK_PIXELS = 512,
    LM_MAX_PLANAR_CHANNELS = 4, /* an input with more is put in channels-last order by a step of its own */
    LM_MAX_EPILOGUE_OPERANDS = 2 * LM_MAX_FUSED_PARTS + 2,
};

typedef enum lm_conv_method { LM_CONV_GEMM, LM_CONV_WINOGRAD, LM_CONV_DEPTHWISE } lm_conv_method;
typedef enum lm_conv_arithmetic { LM_CONV_FLOAT, LM_CONV_INTEGER, LM_CONV_HYBRID } lm_conv_arithmetic;

/* One spatial axis. A negative `pad` crops. */
typedef struct lm_conv_axis {
    int64_t in, out, kernel, stride, dilation, pad;
    int64_t weight_stride; /* in elements */
} lm_conv_axis;

static inline int64_t lm_conv_span(const lm_conv_axis *axis, int64_t outputs) {
    return (outputs - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1;
}

/* What a node computes. Channel counts are per group. */
typedef struct lm_conv_problem {
    const lm_node *node;
    lm_conv_arithmetic arithmetic;
    bool has_one_range; /* for all of a hybrid layer's items */
    int64_t items, groups, in_channels, out_channels;
    lm_conv_axis y, x;
    int channel_axis; /* of the input and the output; -1 for a matrix product */
    int64_t weight_first, weight_group, weight_out, weight_in; /* in elements */
} lm_conv_problem;

/* What a model keeps of a layer. */
typedef struct lm_packed_weights {
    char *weights;
    bool is_unpaired; /* as in lm_gemm */

    /* For a split product. */
    int32_t *main_sums;
    lm_remainder *remainders;
    int32_t *first_remainder; /* by strip, over all groups; one more ends the last */
} lm_packed_weights;

typedef struct lm_conv {
    lm_conv_problem problem;

    /* How it is computed. */
    lm_conv_method method;
    int lanes;
    const lm_gemm_kernel *gemm;
    void (*depthwise)(const lm_depthwise *layer);
    bool is_split;       /* the kernel is gemm_split */
    int tile;            /* Winograd's output tile, else 1 */
    lm_encoding operand; /* of the window */
    bool has_window;     /* otherwise the kernel reads the input where it lies */
    int64_t pixel_bytes, row_bytes, window_width, window_rows;
    int64_t line_bytes;            /* of a row of Winograd's points, or a prepared one */
    int64_t band;                  /* output rows */
    int64_t block;                 /* pixels, or Winograd's tiles */
    int64_t strip_columns, strips; /* output channels are done in strips, the last of which takes the rest */
    int64_t *tap;
    int taps, words;
    int pieces;               /* of a deep layer, each one tap, whose sums are added up in turn; else 1 */
    int weight_shift;         /* taken from weights so that they fit int8; each row's sum then makes up for it */
    bool is_tame;             /* its kernel can end integer sums as bytes */
    bool reaches_sink;        /* a depthwise layer's kernel does */
    int phases_y, phases_x;   /* of a depthwise layer: its dilation, where that is taken apart, else 1 */
    int merged, weight_parts; /* as in lm_depthwise */
    bool streams_weights;     /* they do not stay in the second cache */
    int64_t lookahead;        /* of a pipeline's streams, in bytes */
    bool share_strips;        /* threads divide the strips instead of the rows */
    int64_t cycles;

    /* Byte offsets in a thread's scratch. Only the first three outlast a band. */
    size_t window_at, scales_at, range_at, sums_at, partial_at, finished_at, chained_at, chain_at, transformed_at,
        products_at, split_at;

    /* Packed constants. Arrays have a value per output channel. */
    const lm_packed_weights *packed;
    const char *shift_weights; /* one column, of minus the shift */
    const char *initial;
    char *zeros;               /* a row of padding, for a depthwise layer without a window */
    const float *weight_scale; /* hybrid layers' */
    const int32_t *weight_sum; /* as in lm_conv_bounds */
    lm_finish finish;          /* to the node's own output */

    lm_encoding input, output; /* as they are in memory; the output follows the epilogue */
    lm_view input_view, output_view;
    lm_chain epilogue; /* of length 0 if there is none */
    lm_view operand_views[LM_MAX_EPILOGUE_OPERANDS];
    bool operands_are_even; /* their pixels are evenly spaced across the ends of rows */
} lm_conv;

/* Layers of which each feeds the next. */
typedef struct lm_conv_pipeline {
    lm_conv *layers;
    int count;
} lm_conv_pipeline;

/* ---- problem.c ---- */

/* False where no kernel applies. A transposed convolution is described as it stands; see lm_conv_phase. */
bool lm_conv_problem_of(const lm_node *node, lm_conv_problem *problem);
/* The ordinary convolution that gives a transposed one's outputs at y, x and every stride from there. */
lm_conv_problem lm_conv_phase(const lm_conv_problem *transposed, int64_t y, int64_t x);
bool lm_conv_is_depthwise(const lm_conv_problem *problem);
bool lm_conv_is_pointwise(const lm_conv_problem *problem);
/* Weights per output channel. */
int64_t lm_conv_depth(const lm_conv_problem *problem);

/* ---- filter.c ---- */

/* An output channel's weights by row, column and input channel: real values, or integers less their zero point. */
void lm_conv_read_filter(const lm_conv_problem *problem, int64_t channel, float *filter);
float lm_conv_weight_scale(const lm_conv_problem *problem, int64_t channel);
/* In units of the sums; 0 where the bias is added as a float. */
int64_t lm_conv_integer_bias(const lm_conv_problem *problem, int64_t channel);
float lm_conv_float_bias(const lm_conv_problem *problem, int64_t channel);

/* What an integer layer's values can reach, whatever its input. */
typedef struct lm_conv_bounds {
    int64_t least_weight, greatest_weight, sum, biased_sum;
    double steps;        /* of the output, that a biased sum makes */
    int32_t *weight_sum; /* by output channel, of its weights less their zero point */
} lm_conv_bounds;

lamina_status lm_conv_bounds_of(const lm_conv_problem *problem, lm_arena *arena, lm_conv_bounds *bounds);
/* About what share of the weights would have a remainder in a split product. */
lamina_status lm_conv_split_share(const lm_conv_problem *problem, lm_arena *scratch, double *share);

/* ---- choose.c ---- */

/* Picks the method and kernel. `*found` is false if integer sums could overflow. */
lamina_status lm_conv_choose(lm_planner *planner, lm_conv *conv, bool *found);

static inline bool lm_conv_is_paired(const lm_kernels *kernels, const lm_conv *conv) {
    return conv->gemm == &kernels->paired_float || conv->gemm == &kernels->paired_short;
}

static inline bool lm_conv_is_narrow(const lm_kernels *kernels, const lm_conv *conv) {
    return conv->gemm == &kernels->narrow_float || conv->gemm == &kernels->narrow_byte;
}

/* Whether the product or transform of a layer that gives reals makes them itself. */
static inline bool lm_conv_ends_reals(const lm_conv *conv) {
    return conv->problem.arithmetic == LM_CONV_FLOAT ||
           (conv->finish.to.storage == LM_STORE_REAL && conv->operand.storage == LM_STORE_BYTE && !conv->is_split &&
            !conv->gemm->tile_lines);
}

/* A 6x6 kernel at a stride of 2 is a 3x3 one on pixels of 2x2, which Winograd's method then takes as four times the
 * channels. Gives that 2, or else 1. */
static inline int lm_conv_fold(const lm_conv *conv) {
    return conv->method == LM_CONV_WINOGRAD ? (int)conv->problem.x.kernel / 3 : 1;
}

/* Of a layer by Winograd's method, after folding. */
static inline int64_t lm_winograd_channels(const lm_conv *conv) {
    return conv->problem.in_channels * lm_conv_fold(conv) * lm_conv_fold(conv);
}

static inline int lm_winograd_stride(const lm_conv *conv) {
    return (int)conv->problem.x.stride / lm_conv_fold(conv);
}

/* Output rows, and pixels, that are made together. The tiles of a dilated layer interleave. */
static inline int64_t lm_conv_reach(const lm_conv *conv) {
    return conv->method == LM_CONV_WINOGRAD ? conv->tile * conv->problem.x.dilation : 1;
}

/* Tiles, or pixels, along that many outputs. */
static inline int64_t lm_conv_tiles(const lm_conv *conv, int64_t outputs) {
    return lm_round_up(outputs, lm_conv_reach(conv)) / conv->tile;
}

/* Bytes are multiplied as they are stored, so this much of each weight is taken out of the sums' start. */
static inline int64_t lm_conv_offset(const lm_encoding *operand) {
    return operand->storage == LM_STORE_BYTE ? operand->zero - operand->flip : 0;
}

static inline int64_t lm_conv_operand_bytes(const lm_conv *conv) {
    return lm_storage_bytes(conv->operand.storage);
}

/* Matrices that the weights make. */
static inline int lm_conv_matrices(const lm_conv *conv) {
    return conv->method == LM_CONV_WINOGRAD ? (conv->tile + 2) * (conv->tile + 2) : conv->pieces;
}

/* Products that a pixel or a tile takes part in. */
static inline int lm_conv_points(const lm_conv *conv) {
    const int side = lm_winograd_points(conv->tile, lm_winograd_stride(conv));
    return conv->method == LM_CONV_WINOGRAD ? side * side : 1;
}

static inline int64_t lm_conv_column_words(const lm_conv *conv) {
    const int64_t words = (int64_t)conv->taps * conv->words;
    return conv->gemm->prepare ? conv->gemm->prepared_words(words)
                               : conv->taps * lm_tap_bytes(conv->gemm, conv->words) / 4;
}

/* Room for a row or column, before or after it is prepared. */
static inline int64_t lm_conv_line_bytes(const lm_conv *conv) {
    return lm_round_up(4 * lm_max(lm_conv_column_words(conv), (int64_t)conv->taps * conv->words), LM_VECTOR_BYTES);
}

/* Where a strip's weights begin. The pieces of a deep layer lie as groups would. */
static inline int64_t lm_conv_strip_offset(const lm_conv *conv, int64_t group, int64_t column) {
    const int64_t columns_before = group * lm_round_up(conv->problem.out_channels, conv->lanes) + column;
    return columns_before * 4 * lm_conv_column_words(conv) * (lm_conv_matrices(conv) / conv->pieces);
}

static inline int64_t lm_conv_weight_bytes(const lm_conv *conv) {
    return lm_conv_strip_offset(conv, conv->problem.groups * conv->pieces, 0);
}

/* ---- fuse.c ---- */

/* Whether the pipeline should take the layer that reads its output: at first sight, and once its method is chosen. */
bool lm_conv_may_fuse(const lm_planner *planner, const lm_conv_pipeline *pipeline, const lm_conv_problem *next);
bool lm_conv_gains_from_fusing(const lm_planner *planner, const lm_conv_pipeline *pipeline, const lm_conv *next);

/* ---- tile.c ---- */

/* Sizes the windows, bands and blocks of layers whose views are set, and lays out their scratch. */
lamina_status lm_conv_tile(lm_planner *planner, const lm_conv_pipeline *pipeline, size_t *scratch_bytes);

/* The output channels of a strip, within its group. */
static inline lm_range lm_conv_strip(const lm_conv *conv, int64_t strip) {
    return (lm_range){strip * conv->strip_columns,
                      strip == conv->strips - 1 ? conv->problem.out_channels : (strip + 1) * conv->strip_columns};
}

/* Of a pixel's sums over the pieces so far: two sets, so that a piece need not write what it reads. */
static inline int64_t lm_conv_partial_bytes(const lm_conv *conv) {
    return lm_spread(8 * lm_round_up(conv->problem.out_channels, conv->lanes));
}

/* Between the inputs of neighbouring outputs. */
static inline int64_t lm_conv_pixel_step(const lm_conv *conv) {
    const lm_conv_problem *problem = &conv->problem;
    return problem->x.out > 1 ? problem->x.stride * conv->pixel_bytes : problem->y.stride * conv->row_bytes;
}

/* ---- pack.c ---- */

lamina_status lm_conv_pack(lm_planner *planner, lm_conv *conv);

/* ---- pack_columns.c ---- */

/* Writes the panels of every strip. */
lamina_status lm_conv_pack_columns(lm_planner *planner, const lm_conv *conv, lm_packed_weights *packed);
/* Writes `shift_weights`. */
void lm_conv_pack_shift(const lm_conv *conv, char *packed);

/* ---- split.c ---- */

/* Takes the main part out of a column's `count` weights, a multiple of 8. Returns whether any remainder is left. */
bool lm_split_weights(int16_t *weights, int8_t *main, int64_t count);
/* Appends what is `left` of LM_SPLIT_COLUMNS columns, one after another, to a list. */
lamina_status lm_split_remainders(lm_arena *arena, int16_t *left, int64_t words, int32_t column, lm_remainder **list,
                                  int *count);

/* ---- run.c ---- */

void lm_conv_run(const lm_conv_pipeline *pipeline, const lm_step_run *run);
