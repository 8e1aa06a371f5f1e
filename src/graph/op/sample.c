/* Operators that read an image at places which are data. */
#include "graph/op/dot.h"
#include "graph/op/window.h"

/* The pixels that make one sample along one axis. */
typedef struct axis_taps {
    int count;
    int64_t index[4];
    float weight[4];
} axis_taps;

/* The same over all axes, as offsets within a channel. */
typedef struct taps {
    int count;
    int64_t offset[4 * 4 * 4];
    float weight[4 * 4 * 4];
} taps;

enum { LINEAR, NEAREST, CUBIC };
enum { ZEROS, BORDER, REFLECTION };

typedef struct sampler {
    int mode, padding;
    bool aligns_corners;
} sampler;

static int64_t reflected(int64_t index, int64_t extent, bool aligns_corners) {
    const int64_t period = aligns_corners ? lm_max(2 * extent - 2, 1) : 2 * extent;
    const int64_t phase = (index % period + period) % period;
    return phase < extent ? phase : period - phase - !aligns_corners;
}

static axis_taps taps_along(const sampler *how, float place, int64_t extent) {
    place = lm_clampf(place, -0x1p40f, 0x1p40f); /* which leaves a NaN far outside */
    const float base = how->mode == NEAREST ? rintf(place) : floorf(place);
    const int first = how->mode == CUBIC ? -1 : 0, last = how->mode == CUBIC ? 2 : how->mode == LINEAR;
    axis_taps found = {0};
    for (int i = first; i <= last && extent; i++) {
        int64_t index = (int64_t)base + i;
        if (how->padding != ZEROS)
            index =
                how->padding == BORDER ? lm_clamp(index, 0, extent - 1) : reflected(index, extent, how->aligns_corners);
        if (index < 0 || index >= extent)
            continue;
        const float distance = fabsf(place - base - (float)i);
        found.index[found.count] = index;
        found.weight[found.count++] = how->mode == CUBIC    ? (float)lm_cubic_weight(distance, -0.75)
                                      : how->mode == LINEAR ? 1 - distance
                                                            : 1;
    }
    return found;
}

static void find_taps(const sampler *how, const float *place, const int64_t *extent, int rank, taps *all) {
    all->count = 1;
    all->offset[0] = 0;
    all->weight[0] = 1;
    for (int axis = 0; axis < rank; axis++) {
        const axis_taps along = taps_along(how, place[axis], extent[axis]);
        for (int i = all->count * along.count - 1; i >= 0; i--) {
            all->offset[i] = all->offset[i / along.count] * extent[axis] + along.index[i % along.count];
            all->weight[i] = all->weight[i / along.count] * along.weight[i % along.count];
        }
        all->count *= along.count;
    }
}

static float sample(const taps *all, const float *channel) {
    float sum = 0;
    for (int i = 0; i < all->count; i++)
        sum += all->weight[i] * channel[all->offset[i]];
    return sum;
}

static lm_cost cost_of_sampling(const lm_node *node) {
    return (lm_cost){.ops = 8 * lm_tensor_count(node->output[0])};
}

/* ---- GridSample and AffineGrid ---- */

static lamina_status sampler_of(const lm_node *node, sampler *how) {
    static const char *const modes[] = {"linear", "nearest", "cubic", NULL};
    static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
    how->aligns_corners = lm_attr_int(node, "align_corners", 0);
    LM_TRY(lm_choice_of(node, "mode", modes, &how->mode));
    return lm_choice_of(node, "padding_mode", paddings, &how->padding);
}

static lamina_status infer_grid_sample(lm_node *node) {
    const lamina_shape *x = &node->input[0]->shape;
    sampler how;
    LM_TRY(sampler_of(node, &how));
    LM_TRY(lm_require_real_inputs(node, 2));
    LM_TRY(lm_require_rank(node->input[0], 3, 2 + LM_MAX_SPATIAL));
    lamina_shape grid = node->input[1]->shape, *y = &node->output[0]->shape;
    grid.rank = x->rank;
    grid.dim[0] = x->dim[0];
    grid.dim[x->rank - 1] = x->rank - 2;
    LM_TRY(lm_require_shape(node->input[1], grid));
    *y = grid;
    y->rank--;
    return lm_insert_axis(y, 1, x->dim[1]);
}

static lamina_status grid_sample(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const lamina_shape *shape = &node->input[0]->shape;
    const int rank = shape->rank - 2;
    const int64_t channels = shape->dim[1], plane = lm_shape_product(shape, 2, shape->rank);
    const int64_t points = lm_shape_product(&node->output[0]->shape, 2, shape->rank);
    const float *x = node->input[0]->data, *grid = node->input[1]->data;
    float *y = node->output[0]->data;
    sampler how;
    LM_TRY(sampler_of(node, &how));
    for (int64_t item = 0; item < shape->dim[0]; item++) {
        for (int64_t point = 0; point < points; point++, grid += rank) {
            float place[LM_MAX_SPATIAL];
            for (int axis = 0; axis < rank; axis++) {
                const float shifted = grid[rank - 1 - axis] + 1, extent = (float)shape->dim[2 + axis];
                place[axis] = how.aligns_corners ? shifted / 2 * (extent - 1) : (shifted * extent - 1) / 2;
            }
            taps all;
            find_taps(&how, place, shape->dim + 2, rank, &all);
            for (int64_t c = item * channels; c < (item + 1) * channels; c++)
                y[c * points + point] = sample(&all, x + c * plane);
        }
    }
    return LAMINA_OK;
}

static lamina_status infer_affine_grid(lm_node *node) {
    lamina_shape *grid = &node->output[0]->shape;
    LM_TRY(lm_require_reals(node->input[0]));
    LM_TRY(lm_shape_from_tensor(node->input[1], grid));
    const int rank = grid->rank - 2;
    LM_REQUIRE(rank == 2 || rank == 3, "its size has %d values, where 4 or 5 are needed", grid->rank);
    LM_TRY(lm_require_shape(node->input[0], LM_SHAPE(grid->dim[0], rank, rank + 1)));
    lm_remove_axis(grid, 1);
    return lm_insert_axis(grid, grid->rank, rank);
}

static lamina_status affine_grid(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const lamina_shape *shape = &node->output[0]->shape;
    const int rank = shape->rank - 2;
    const bool aligned = lm_attr_int(node, "align_corners", 0);
    int64_t index[LAMINA_MAX_RANK] = {0};
    float *y = node->output[0]->data;
    do {
        const float *row = (const float *)node->input[0]->data + index[0] * rank * (rank + 1);
        for (int i = 0; i < rank; i++, row += rank + 1) {
            double sum = row[rank];
            for (int column = 0; column < rank; column++) {
                const int64_t at = index[rank - column], extent = shape->dim[rank - column];
                sum += row[column] * ((double)(2 * at + !aligned) / (double)lm_max(extent - aligned, 1) - 1);
            }
            *y++ = (float)sum;
        }
    } while (lm_next_index(shape->dim, rank + 1, index));
    return LAMINA_OK;
}

/* ---- DeformConv ---- */

enum { OFFSETS = 2, BIAS, MASK };

static lamina_status infer_deform(lm_node *node) {
    lm_window window;
    LM_TRY(lm_require_real_inputs(node, node->input_count));
    LM_TRY(lm_window_of(node, &window));
    const int64_t groups = lm_attr_int(node, "offset_group", 1);
    LM_REQUIRE(window.channel_axis == 1 && !lm_attr_find(node, "weight_layout", LM_ATTR_STRINGS),
               "its layout is not ONNX's");
    LM_REQUIRE(groups > 0 && groups <= window.in_channels && window.in_channels % groups == 0,
               "offset_group does not divide the channels");
    lamina_shape shape = node->output[0]->shape = lm_window_output_shape(&window);
    shape.dim[1] = lm_saturating_mul(groups, lm_window_volume(&window, window.kernel));
    LM_TRY(lm_require_shape(lm_input(node, MASK), shape));
    shape.dim[1] = lm_saturating_mul(shape.dim[1], window.rank);
    LM_TRY(lm_require_shape(node->input[OFFSETS], shape));
    return lm_require_count(lm_input(node, BIAS), window.out_channels);
}

/* What the kernel sees at one output pixel, by input channel and then by tap. `out` opens with the batch item. */
static void gather_patch(const lm_node *node, const lm_window *window, const int64_t *out, int64_t pixel,
                         float *patch) {
    const int64_t groups = lm_attr_int(node, "offset_group", 1), members = window->in_channels / groups;
    const int64_t kernel = lm_window_volume(window, window->kernel), plane = lm_window_volume(window, window->in);
    const int64_t pixels = lm_window_volume(window, window->out);
    const float *image = (const float *)node->input[0]->data + out[0] * window->in_channels * plane;
    const float *offsets = node->input[OFFSETS]->data;
    int64_t tap[LM_MAX_SPATIAL] = {0};
    for (int64_t n = 0; n < groups * kernel; n++, lm_next_index(window->kernel, window->rank, tap)) {
        const int64_t map = out[0] * groups * kernel + n;
        float place[LM_MAX_SPATIAL];
        for (int i = 0; i < window->rank; i++)
            place[i] = (float)(out[1 + i] * window->stride[i] + tap[i] * window->dilation[i] - window->pad_begin[i]) +
                       offsets[(map * window->rank + i) * pixels + pixel];
        taps all;
        find_taps(&(sampler){LINEAR, .padding = ZEROS}, place, window->in, window->rank, &all);
        const float gain = lm_input(node, MASK) ? lm_tensor_real(node->input[MASK], map * pixels + pixel) : 1;
        for (int64_t c = n / kernel * members; c < (n / kernel + 1) * members; c++)
            patch[c * kernel + n % kernel] = gain * sample(&all, image + c * plane);
    }
}

static lamina_status deform(const lm_node *node, const lm_evaluator *evaluator) {
    lm_window window;
    LM_TRY(lm_window_of(node, &window));
    const int64_t depth = window.weight_out, pixels = lm_window_volume(&window, window.out);
    const int64_t members = window.out_channels / window.groups;
    const float *weights = node->input[1]->data;
    float *patch, *y = node->output[0]->data;
    LM_NEW(evaluator->scratch, patch, window.groups * depth);
    lamina_shape places = node->output[0]->shape;
    lm_remove_axis(&places, 1);
    int64_t out[LAMINA_MAX_RANK] = {0};
    for (int64_t n = 0; n < window.batch * pixels; n++, lm_next_index(places.dim, places.rank, out)) {
        gather_patch(node, &window, out, n % pixels, patch);
        for (int64_t c = 0; c < window.out_channels; c++)
            y[(out[0] * window.out_channels + c) * pixels + n % pixels] =
                lm_dot(weights + c * depth, patch + c / members * depth, depth) +
                (lm_input(node, BIAS) ? lm_tensor_real(node->input[BIAS], c) : 0);
    }
    return LAMINA_OK;
}

static lm_cost cost_of_deform(const lm_node *node) {
    const lamina_shape *weights = &node->input[1]->shape;
    return lm_cost_of_macs(lm_tensor_count(node->output[0]), lm_shape_product(weights, 1, weights->rank));
}

static const lm_op_entry entries[] = {
    {LM_OP_GRID_SAMPLE, .row = {"GridSample", LM_OP_REAL, 2, 2, 0, infer_grid_sample, grid_sample, cost_of_sampling}},
    {LM_OP_AFFINE_GRID, .row = {"AffineGrid", LM_OP_REAL, 2, 2, 1 << 1, infer_affine_grid, affine_grid}},
    {LM_OP_DEFORM_CONV, .row = {"DeformConv", LM_OP_REAL, 3, 5, 0, infer_deform, deform, cost_of_deform}},
};

const lm_op_family lm_sample_ops = LM_FAMILY(entries);
