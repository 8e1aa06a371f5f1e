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

/* ---- RoiAlign ---- */

enum { MAX_SAMPLES = 1 << 12 }; /* along one side of a region */

typedef struct bin_tap {
    int64_t offset;
    float weight;
} bin_tap;

/* A bin's weights are the products of those along each side. */
typedef struct region_side {
    int64_t bins, extent, stride;
    bin_tap *taps;
    int64_t *first; /* by bin, into `taps`; one more ends the last */
} region_side;

typedef struct region {
    const float *image; /* channels last */
    int64_t channels;
    region_side side[2];
    int takes_max, unshifted;
} region;

static lamina_status roi_choices(const lm_node *node, int *takes_max, int *unshifted) {
    static const char *const transforms[] = {"half_pixel", "output_half_pixel", NULL};
    LM_TRY(lm_choice_of(node, "mode", (const char *const[]){"avg", "max", NULL}, takes_max));
    return lm_choice_of(node, "coordinate_transformation_mode", transforms, unshifted);
}

static lamina_status infer_roi_align(lm_node *node) {
    int takes_max, unshifted;
    LM_TRY(roi_choices(node, &takes_max, &unshifted));
    LM_TRY(lm_require_real_inputs(node, 2));
    LM_TRY(lm_require_rank(node->input[0], 4, 4));
    LM_TRY(lm_require_integer(node->input[2]));
    const int64_t count = lm_tensor_count(node->input[2]);
    node->output[0]->shape = LM_SHAPE(count, node->input[0]->shape.dim[1], lm_attr_int(node, "output_height", 1),
                                      lm_attr_int(node, "output_width", 1));
    return lm_require_shape(node->input[1], LM_SHAPE(count, 4));
}

/* A mean's samples share most of their pixels. A maximum is of the weighted corners, as ONNX has it, so those stay
 * apart, and a sample outside the image counts as 0. */
static int64_t add_sample(const region *r, const region_side *side, float place, float share, bin_tap *list,
                          int64_t count) {
    const bool inside = place >= -1 && place <= (float)side->extent;
    const axis_taps along =
        taps_along(&(sampler){LINEAR, .padding = BORDER}, lm_clampf(place, 0, (float)(side->extent - 1)), side->extent);
    for (int i = 0; i < along.count && (inside || r->takes_max); i++) {
        const int64_t offset = along.index[i] * side->stride;
        int64_t at = r->takes_max ? count : lm_max(count - 2, 0);
        while (at < count && list[at].offset != offset)
            at++;
        if (at == count)
            list[count++] = (bin_tap){offset, 0};
        list[at].weight += inside ? along.weight[i] * share : 0;
    }
    return count;
}

static lamina_status find_side(const lm_node *node, const region *r, int64_t roi, int axis) {
    const region_side *side = &r->side[axis];
    const float *corners = (const float *)node->input[1]->data + 4 * roi;
    const float scale = lm_attr_float(node, "spatial_scale", 1), shift = r->unshifted ? 0 : 0.5f;
    const float start = corners[1 - axis] * scale - shift, size = corners[3 - axis] * scale - shift - start;
    const float bin_size = (r->unshifted ? fmaxf(size, 1) : size) / (float)side->bins;
    const int64_t ratio = lm_attr_int(node, "sampling_ratio", 0);
    const float samples = ratio > 0 ? (float)ratio : fmaxf(ceilf(bin_size), 0);
    if (samples > 1 && samples * (float)side->bins > MAX_SAMPLES)
        return lm_fail(LAMINA_ERROR_LIMIT, "a region is past the limit of %d samples a side", MAX_SAMPLES);
    for (int64_t bin = 0; bin < side->bins; bin++) {
        int64_t count = 0;
        for (int64_t i = 0; i < (int64_t)samples; i++)
            count = add_sample(r, side, start + (float)bin * bin_size + ((float)i + 0.5f) * bin_size / samples,
                               r->takes_max ? 1 : 1 / samples, side->taps + side->first[bin], count);
        side->first[bin + 1] = side->first[bin] + count;
    }
    return LAMINA_OK;
}

#define EACH_TAP(tap, side, bin) \
    for (const bin_tap *tap = (side).taps + (side).first[bin]; tap < (side).taps + (side).first[(bin) + 1]; tap++)

/* Two-stage detectors spend their time here, so a block of channels is summed in registers. */
enum { SUMMED_CHANNELS = 32 };

static void sum_channels(const region *r, int64_t row, int64_t column, const float *image, float *sums) {
    typedef float four __attribute__((vector_size(16), aligned(4), may_alias));
    four sum[SUMMED_CHANNELS / 4] = {0};
    EACH_TAP(y, r->side[0], row)
    EACH_TAP(x, r->side[1], column) {
#pragma GCC unroll 8
        for (int v = 0; v < LM_COUNT(sum); v++)
            sum[v] += y->weight * x->weight * ((const four *)(image + y->offset + x->offset))[v];
    }
#pragma GCC unroll 8
    for (int v = 0; v < LM_COUNT(sum); v++)
        ((four *)sums)[v] = sum[v];
}

static float pool_channel(const region *r, int64_t row, int64_t column, const float *image) {
    float pooled = 0;
    int64_t count = 0;
    EACH_TAP(y, r->side[0], row)
    EACH_TAP(x, r->side[1], column) {
        const float term = y->weight * x->weight * image[y->offset + x->offset];
        pooled = r->takes_max && count++ ? fmaxf(pooled, term) : pooled + term;
    }
    return pooled;
}

/* Channels last. */
static void pool_region(const region *r, float *pooled) {
    for (int64_t row = 0; row < r->side[0].bins; row++)
        for (int64_t column = 0; column < r->side[1].bins; column++, pooled += r->channels) {
            int64_t c = 0;
            for (; c + SUMMED_CHANNELS <= r->channels && !r->takes_max; c += SUMMED_CHANNELS)
                sum_channels(r, row, column, r->image + c, pooled + c);
            for (; c < r->channels; c++)
                pooled[c] = pool_channel(r, row, column, r->image + c);
        }
}

static lamina_status begin_regions(const lm_node *node, lm_arena *scratch, region *r) {
    const int64_t *in = node->input[0]->shape.dim, *out = node->output[0]->shape.dim;
    *r = (region){.channels = in[1], .side = {{out[2], in[2], in[3] * in[1]}, {out[3], in[3], in[1]}}};
    for (region_side *side = r->side; side < r->side + 2; side++) {
        LM_ALLOCATED(side->taps =
                         lm_arena_alloc_raw(scratch, (size_t)lm_max(side->bins, MAX_SAMPLES), 2 * sizeof(bin_tap)));
        LM_NEW(scratch, side->first, side->bins + 1);
    }
    return roi_choices(node, &r->takes_max, &r->unshifted);
}

static lamina_status roi_align(const lm_node *node, const lm_evaluator *evaluator) {
    const lm_tensor *x = node->input[0], *y = node->output[0];
    const int64_t channels = x->shape.dim[1], plane = lm_shape_product(&x->shape, 2, 4),
                  bins = lm_shape_product(&y->shape, 2, 4);
    lm_tensor pixels = {.type = LAMINA_FLOAT32, .shape = LM_SHAPE(x->shape.dim[0], plane, channels)};
    lm_tensor pooled = {.type = LAMINA_FLOAT32, .shape = LM_SHAPE(bins, channels)};
    region r;
    LM_TRY(begin_regions(node, evaluator->scratch, &r));
    LM_TRY(lm_tensor_alloc(&pixels, evaluator->scratch));
    LM_TRY(lm_tensor_alloc(&pooled, evaluator->scratch));
    lm_copy_box(&pixels, x, 0, &pixels.shape, (int64_t[]){channels * plane, 1, plane});
    for (int64_t roi = 0; roi < y->shape.dim[0]; roi++) {
        const int64_t item = lm_tensor_int(node->input[2], roi);
        LM_REQUIRE(item >= 0 && item < x->shape.dim[0], "batch index %" PRId64 " is out of range", item);
        r.image = (const float *)pixels.data + item * plane * channels;
        LM_TRY(find_side(node, &r, roi, 0));
        LM_TRY(find_side(node, &r, roi, 1));
        pool_region(&r, pooled.data);
        lm_tensor planes = {.type = LAMINA_FLOAT32, .data = lm_element(y, roi * channels * bins)};
        lm_copy_box(&planes, &pooled, 0, &LM_SHAPE(channels, bins), (int64_t[]){1, channels});
    }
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
    {LM_OP_ROI_ALIGN, .row = {"RoiAlign", LM_OP_REAL, 3, 3, 0, infer_roi_align, roi_align, cost_of_sampling}},
    {LM_OP_DEFORM_CONV, .row = {"DeformConv", LM_OP_REAL, 3, 5, 0, infer_deform, deform, cost_of_deform}},
};

const lm_op_family lm_sample_ops = LM_FAMILY(entries);
