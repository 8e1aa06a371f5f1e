/* Linear and cubic Resize of two neighbouring axes, with the reference's order of sums. Input rows are resized along
 * their length into scratch, where they serve for several output rows. */
#include <math.h>
#include <string.h>

#include "cpu/nest.h"
#include "cpu/planner.h"

enum { ITEM, PLANE, ROW, PIXEL, CHANNEL, IMAGE_RANK, PIECE = 2048 };

/* The input's channels are either inside the pixels or planes of their own. Planes are resized one by one. */
typedef struct resize_step {
    lm_view input, output;
    lm_encoding from, to;
    int64_t in[IMAGE_RANK], out[IMAGE_RANK];
    lm_resize_axis y, x; /* the indices of `x` are byte offsets in a row of floats */
    int64_t row_bytes;
    /* Not 0 where channels leave their pixels for planes, once a row is resized along its length. */
    int64_t plane_stride;
} resize_step;

static char *row_of(const lm_step_run *run, const lm_view *view, int64_t planes, int64_t image, int64_t y) {
    return lm_view_data(run, view) + image / planes * view->stride[ITEM] + image % planes * view->stride[PLANE] +
           y * view->stride[ROW];
}

static void widen_row(const resize_step *step, const lm_step_run *run, char *from, char *staged, char *to) {
    const int64_t channels = step->in[CHANNEL];
    run->kernels->convert(&lm_reals, (lm_rows){staged, 4 * channels}, &step->from,
                          (lm_rows){from, step->input.stride[PIXEL]}, step->in[PIXEL], channels);
    char *wide = step->plane_stride ? staged + step->row_bytes : to;
    run->kernels->blend(&(lm_blend){staged, step->x.index, step->x.weight, step->x.taps}, (lm_rows){wide, 4 * channels},
                        step->out[PIXEL], channels);
    if (step->plane_stride)
        lm_move_plane(run->kernels, (lm_plane){to, 4 * step->out[PIXEL], 4}, (lm_plane){wide, 4, 4 * channels},
                      channels, step->out[PIXEL], 4);
}

/* Floats go straight to their place, as far as they fill vectors. The rest goes in pieces that stay in cache. */
static void blend_run(const resize_step *step, const lm_kernels *kernels, lm_blend rows, char *piece, char *to,
                      int64_t count) {
    const int64_t size = lm_storage_bytes(step->to.storage), direct = size == 4 ? count - count % kernels->lanes : 0;
    const char *from = rows.from;
    kernels->blend(&rows, (lm_rows){to, 0}, 1, direct);
    for (int64_t at = direct; at < count; at += PIECE) {
        const lm_affine store = {.x.rows.data = piece, .low = -INFINITY, .high = INFINITY, .to = step->to};
        rows.from = from + 4 * at;
        kernels->blend(&rows, (lm_rows){piece, 0}, 1, lm_min(PIECE, count - at));
        kernels->affine(&store, (lm_rows){to + at * size, 0}, 1, lm_min(PIECE, count - at));
    }
}

static void blend_row(const resize_step *step, const lm_step_run *run, lm_blend rows, char *piece, lm_rows to) {
    const int64_t channels = step->out[CHANNEL], pixels = step->out[PIXEL];
    const bool has_gaps = to.stride != channels * lm_storage_bytes(step->to.storage);
    const int64_t runs = step->plane_stride ? channels : has_gaps ? pixels : 1, length = channels * pixels / runs;
    for (int64_t i = 0; i < runs; i++, rows.from += 4 * length)
        blend_run(step, run->kernels, rows, piece, to.data + i * (step->plane_stride ? step->plane_stride : to.stride),
                  length);
}

/* One output's taps are neighbouring rows, so they fall in different slots. */
static void run_resize(const void *work, const lm_step_run *run) {
    const resize_step *step = work;
    const int taps = step->y.taps;
    char *spare = run->scratch + taps * step->row_bytes;
    int64_t held[LM_MAX_BLEND_TAPS], offset[LM_MAX_BLEND_TAPS];
    memset(held, -1, sizeof held);
    for (lm_range rows = lm_share(run, step->out[ITEM] * step->out[PLANE] * step->out[ROW], 1); rows.first < rows.end;
         rows.first++) {
        const int64_t image = rows.first / step->out[ROW], y = rows.first % step->out[ROW];
        for (int t = 0; t < taps; t++) {
            const int64_t source = step->y.index[y * taps + t], slot = source % taps;
            offset[t] = slot * step->row_bytes;
            if (held[slot] != image * step->in[ROW] + source)
                widen_row(step, run, row_of(run, &step->input, step->in[PLANE], image, source), spare,
                          run->scratch + offset[t]);
            held[slot] = image * step->in[ROW] + source;
        }
        blend_row(step, run, (lm_blend){run->scratch, offset, step->y.weight + y * taps, taps}, spare,
                  (lm_rows){row_of(run, &step->output, step->out[PLANE], image, y), step->output.stride[PIXEL]});
    }
}

static bool is_identity(const lm_resize_axis *resize, int64_t in, int64_t out) {
    return resize->taps == 1 && in == out;
}

/* Finds the channel axis, 1 or 3, or leaves it 0 if no kernel applies. */
static lamina_status find_axes(lm_planner *planner, const lm_node *node, resize_step *step, int *channel_axis) {
    lm_resize_axis resize[4];
    bool is_kept[4];
    for (int axis = 0; axis < 4; axis++) {
        const lamina_status status = lm_resize_axis_of(node, axis, planner->arena, &resize[axis]);
        if (status != LAMINA_OK || resize[axis].taps > LM_MAX_BLEND_TAPS)
            return status == LAMINA_ERROR_MEMORY ? status : LAMINA_OK;
        is_kept[axis] = is_identity(&resize[axis], node->input[0]->shape.dim[axis], node->output[0]->shape.dim[axis]);
    }
    *channel_axis = !is_kept[0] ? 0 : is_kept[1] && !is_kept[3] ? 1 : is_kept[3] ? 3 : 0;
    step->y = resize[*channel_axis == 1 ? 2 : 1];
    step->x = resize[*channel_axis == 1 ? 3 : 2];
    return LAMINA_OK;
}

static void to_image(const lm_tensor *tensor, int channel_axis, bool is_planar, lm_view *view, int64_t *extent) {
    const int row_axis = channel_axis == 1 ? 2 : 1;
    const int axes[IMAGE_RANK] = {0, is_planar ? channel_axis : -1, row_axis, row_axis + 1,
                                  is_planar ? -1 : channel_axis};
    const lm_view given = *view;
    for (int i = 0; i < IMAGE_RANK; i++) {
        extent[i] = axes[i] < 0 ? 1 : tensor->shape.dim[axes[i]];
        view->stride[i] = axes[i] < 0 ? 0 : given.stride[axes[i]];
    }
}

/* Whether it is given out in planes or goes to an ArgMax, as it stands or after one step that keeps its layout. */
static bool is_wanted_in_planes(const lm_planner *planner, const lm_tensor *tensor, int channel_axis) {
    const lm_uses *uses = &planner->layout.uses;
    const lm_node *reader = lm_sole_reader(uses, tensor);
    if (reader && lm_cpu_can_chain(reader->op == LM_OP_FUSED ? reader->parts[0] : reader)) {
        tensor = reader->output[0];
        reader = lm_sole_reader(uses, tensor);
    }
    return (channel_axis == 1 && uses->is_output[tensor->id]) || (reader && reader->op == LM_OP_ARGMAX);
}

lamina_status lm_plan_resize(lm_planner *planner, const lm_node *node, bool *planned) {
    if (node->op != LM_OP_RESIZE)
        return LAMINA_OK;
    const lm_tensor *input = node->input[0], *output = node->output[0];
    if (input->shape.rank != 4 || !lm_has_kernel_encoding(input) || !lm_has_kernel_encoding(output) ||
        !lm_affine_can_store(lm_encoding_of(output)) || lm_has_clamp(node) ||
        strcmp(lm_attr_string(node, "mode", "nearest"), "nearest") == 0)
        return LAMINA_OK;
    resize_step *step;
    int channel_axis = 0;
    LM_NEW(planner->arena, step, 1);
    LM_TRY(find_axes(planner, node, step, &channel_axis));
    if (!channel_axis)
        return LAMINA_OK;
    LM_TRY(lm_plan_peek(planner, input, &step->input));
    const bool is_planar = channel_axis == 1 && !lm_view_runs_along(input, &step->input, 1);
    const bool makes_planes =
        !is_planar && input->shape.dim[channel_axis] > 1 && is_wanted_in_planes(planner, output, channel_axis);
    const lm_order planes = {{0, channel_axis, channel_axis == 1 ? 2 : 1, channel_axis == 1 ? 3 : 2}};
    const lm_order order = is_planar || makes_planes ? planes : lm_order_with_inner(output, channel_axis);
    LM_TRY(lm_plan_read(planner, input, is_planar ? 3 : channel_axis, &step->input));
    LM_TRY(lm_plan_write(planner, output, &order, &step->output));
    step->plane_stride = makes_planes ? step->output.stride[channel_axis] : 0;
    to_image(input, channel_axis, is_planar, &step->input, step->in);
    to_image(output, channel_axis, is_planar, &step->output, step->out);
    step->from = lm_encoding_of(input);
    step->to = lm_encoding_of(output);
    const int64_t pixel_bytes = 4 * step->in[CHANNEL];
    for (int64_t i = 0; i < step->out[PIXEL] * step->x.taps; i++)
        step->x.index[i] *= pixel_bytes;
    step->row_bytes =
        lm_round_up(lm_max(step->in[PIXEL], step->out[PIXEL]) * pixel_bytes + LM_VECTOR_BYTES, LM_CACHE_LINE);
    *planned = true;
    return lm_plan_add(planner, (lm_step){run_resize, step, (size_t)((step->y.taps + 2) * step->row_bytes),
                                          lm_tensor_count(output) / 2, "resize", NULL});
}
