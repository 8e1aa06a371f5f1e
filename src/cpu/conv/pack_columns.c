/* A product's weights: each column is made as a line of words, and a vector of lines is turned into its panel. */
#include <math.h>
#include <string.h>

#include "cpu/conv/conv.h"
#include "graph/rounding.h"

/* out[p] = G in for lines of `count` values. At a stride of 1, G is in whole numbers, which the outputs undo. */
static void transform_lines(const lm_conv *conv, const float *in, int64_t in_step, float *restrict out, int64_t count) {
    static const float small[4][3] = {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};
    static const float large[6][3] = {{6, 0, 0}, {-1, -1, -1}, {-1, 1, -1}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}};
    static const float strided[6][3] = {
        {0.5f, 0, 0}, {-0.5f, 0, -0.5f}, {-1.0f / 6, 0, 1.0f / 6}, {1.0f / 6, 0, 1.0f / 3}, {0, 0, 1}, {0, 1, 0}};
    for (int64_t p = 0; p < conv->tile + 2; p++, out += count) {
        const float *g = conv->tile == 2 ? small[p] : lm_winograd_stride(conv) == 1 ? large[p] : strided[p];
        for (int64_t i = 0; i < count; i++)
            out[i] = g[0] * in[i] + g[1] * in[in_step + i] + g[2] * in[2 * in_step + i];
    }
}

/* From 3x3 lines of input channels at `filter` to (tile + 2)^2 of them. `half` is for the step between. */
static void transform_filter(const lm_conv *conv, float *filter, float *half) {
    const int64_t channels = lm_winograd_channels(conv), side = conv->tile + 2;
    if (lm_conv_fold(conv) > 1) {
        const int64_t pair = channels / 2;
        memcpy(half, filter, (size_t)(9 * channels) * sizeof *half);
        for (int64_t y = 0; y < 6; y++)
            for (int64_t x = 0; x < 3; x++)
                memcpy(filter + (y / 2 * 3 + x) * channels + y % 2 * pair, half + (y * 3 + x) * pair,
                       (size_t)pair * sizeof *half);
    }
    transform_lines(conv, filter, 3 * channels, half, 3 * channels);
    for (int64_t y = 0; y < side; y++)
        transform_lines(conv, half + y * 3 * channels, channels, filter + y * side * channels, channels);
}

/* What is left of the last word stays zero. */
static void put_values(const lm_conv *conv, char *restrict to, const float *restrict values, int64_t count) {
    const lm_gemm_kernel *gemm = conv->gemm;
    if (gemm->to_bfloats) {
        memcpy(to, values, 4 * (size_t)count);
        gemm->to_bfloats((lm_rows){to, 0}, 1, count);
    } else if (gemm->operand == LM_STORE_REAL) {
        memcpy(to, values, 4 * (size_t)count);
    } else if (gemm->operand == LM_STORE_CENTRED_SHORT) {
        for (int64_t i = 0; i < count; i++)
            ((int16_t *)to)[i] = (int16_t)(int)values[i];
    } else {
        const int shift = conv->weight_shift;
        for (int64_t i = 0; i < count; i++)
            to[i] = (char)((int)values[i] - shift);
    }
}

/* Returns false if some could not be paired. */
static bool prepare_columns(const lm_conv *conv, lm_rows lines, int64_t count) {
    const int64_t tap = 0;
    lm_gemm gemm = {.tap = &tap, .taps = 1, .words = conv->taps * conv->words};
    const char *line[LM_VECTOR_BYTES / 4];
    for (int64_t i = 0; i < count; i++)
        line[i] = lines.data + i * lines.stride;
    conv->gemm->prepare(&gemm, line, (int)count, lines);
    for (int64_t i = 0; i < count && gemm.has_unpaired_rows; i++) {
        float *scale = (float *)line[i] + lm_conv_column_words(conv) - 1;
        *scale = isnan(*scale) ? 1 : *scale;
    }
    return !gemm.has_unpaired_rows;
}

/* For each matrix, a vector's columns. */
typedef struct columns {
    const lm_kernels *kernels;
    float *filter;
    lm_rows lines;
    int64_t matrix_stride;
} columns;

static void make_column(const lm_conv *conv, const columns *work, int64_t channel, int64_t lane) {
    const bool is_winograd = conv->method == LM_CONV_WINOGRAD;
    const int64_t runs = (int64_t)lm_conv_matrices(conv) * conv->taps;
    const int64_t run = is_winograd ? lm_winograd_channels(conv) : lm_conv_depth(&conv->problem) / runs;
    lm_conv_read_filter(&conv->problem, channel, work->filter);
    if (is_winograd)
        transform_filter(conv, work->filter, work->filter + runs * run);
    char *to = work->lines.data + lane * work->lines.stride;
    for (int64_t i = 0; i < runs;
         i++, to += conv->taps == 1 ? work->matrix_stride : lm_tap_bytes(conv->gemm, conv->words))
        put_values(conv, to, work->filter + i * run, run);
}

/* A strip holds its matrices in turn, each a row of panels. */
static void pack_strip(const lm_conv *conv, const columns *work, int64_t group, lm_range strip,
                       lm_packed_weights *packed) {
    const int64_t lanes = conv->lanes, column_bytes = 4 * lm_conv_column_words(conv), turn = conv->gemm->turn_bytes;
    const int64_t matrix_bytes = conv->pieces > 1 ? lm_conv_strip_offset(conv, 1, 0)
                                                  : lm_round_up(strip.end - strip.first, lanes) * column_bytes;
    char *panel = packed->weights + lm_conv_strip_offset(conv, group, strip.first);
    for (int64_t first = strip.first, width; first < strip.end; first += width, panel += width * column_bytes) {
        width = lm_panel_columns(conv->gemm, conv->lanes, (int)(strip.end - first));
        for (int64_t column = first; column < first + width; column += lanes) {
            const int64_t count = lm_min(lanes, strip.end - column);
            if (count < lanes)
                memset(work->lines.data, 0, (size_t)(lm_conv_matrices(conv) * work->matrix_stride));
            for (int64_t lane = 0; lane < count; lane++)
                make_column(conv, work, group * conv->problem.out_channels + column + lane, lane);
            for (int64_t matrix = 0; matrix < lm_conv_matrices(conv); matrix++) {
                const lm_rows lines = {work->lines.data + matrix * work->matrix_stride, work->lines.stride};
                packed->is_unpaired |= conv->gemm->prepare && !prepare_columns(conv, lines, count);
                lm_move_plane(work->kernels,
                              (lm_plane){panel + matrix * matrix_bytes + (column - first) * turn, width * turn, turn},
                              (lm_plane){lines.data, turn, lines.stride}, column_bytes / turn, lanes, turn);
            }
        }
    }
}

lamina_status lm_conv_pack_columns(lm_planner *planner, const lm_conv *conv, lm_packed_weights *packed) {
    columns work = {.kernels = planner->kernels, .lines.stride = lm_spread(lm_conv_line_bytes(conv))};
    work.matrix_stride = conv->lanes * work.lines.stride + LM_CACHE_LINE;
    /* A transformed filter is 4 times as large, and its first half 2 times. */
    LM_NEW(&planner->scratch, work.filter, (conv->method == LM_CONV_WINOGRAD ? 6 : 1) * lm_conv_depth(&conv->problem));
    LM_NEW(&planner->scratch, work.lines.data, lm_conv_matrices(conv) * work.matrix_stride);
    for (int64_t i = 0; i < conv->problem.groups * conv->strips; i++)
        pack_strip(conv, &work, i / conv->strips, lm_conv_strip(conv, i % conv->strips), packed);
    return LAMINA_OK;
}

void lm_conv_pack_shift(const lm_conv *conv, char *packed) {
    const int64_t run = lm_conv_depth(&conv->problem) / conv->taps;
    for (int64_t tap = 0; tap < conv->taps; tap++)
        for (int64_t i = 0; i < run; i++)
            packed[lm_panel_offset(conv->gemm, conv->lanes, 0, tap * lm_tap_bytes(conv->gemm, conv->words) + i)] =
                (char)-conv->weight_shift;
}
