/* Operators that pool regions of interest into bins. */
#include "graph/op/family.h"

static lamina_status check_item(const lm_node *node, int64_t item) {
    LM_REQUIRE(item >= 0 && item < node->input[0]->shape.dim[0], "batch index %" PRId64 " is out of range", item);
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
 * apart, and a run of samples outside the image is one 0. The work on a vast region is thus that of the image. */
static int64_t add_sample(const region *r, const region_side *side, float place, float share, bin_tap *list,
                          int64_t count) {
    const bool inside = place >= -1 && place <= (float)side->extent;
    if (!side->extent || (!inside && (!r->takes_max || (count && list[count - 1].weight == 0))))
        return count;
    place = lm_clampf(place, 0, (float)(side->extent - 1));
    const float past = place - floorf(place);
    for (int i = 0; i < 2; i++) {
        const int64_t offset = lm_min((int64_t)place + i, side->extent - 1) * side->stride;
        int64_t at = r->takes_max ? count : lm_max(count - 2, 0);
        while (at < count && list[at].offset != offset)
            at++;
        if (at == count)
            list[count++] = (bin_tap){offset, 0};
        list[at].weight += inside ? (i ? past : 1 - past) * share : 0;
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
        LM_TRY(check_item(node, item));
        r.image = (const float *)pixels.data + item * plane * channels;
        LM_TRY(find_side(node, &r, roi, 0));
        LM_TRY(find_side(node, &r, roi, 1));
        pool_region(&r, pooled.data);
        lm_tensor planes = {.type = LAMINA_FLOAT32, .data = lm_element(y, roi * channels * bins)};
        lm_copy_box(&planes, &pooled, 0, &LM_SHAPE(channels, bins), (int64_t[]){1, channels});
    }
    return LAMINA_OK;
}

/* Without a ratio, the samples of a bin depend on its size, and count as one. */
static lm_cost cost_of_roi_align(const lm_node *node) {
    const int64_t ratio = lm_clamp(lm_attr_int(node, "sampling_ratio", 0), 1, MAX_SAMPLES);
    return (lm_cost){.ops = lm_saturating_mul(lm_tensor_count(node->output[0]), 8 * ratio * ratio)};
}

/* ---- MaxRoiPool ---- */

enum { ROI_FIELDS = 5 }; /* a batch item, then two corners */

static lamina_status infer_roi_pool(lm_node *node) {
    lm_int_list bins;
    LM_TRY(lm_require_real_inputs(node, 2));
    LM_TRY(lm_require_rank(node->input[0], 4, 4));
    LM_TRY(lm_int_list_of_attr(node, "pooled_shape", 2, &bins));
    LM_REQUIRE(bins.count == 2, "pooled_shape needs two values");
    const int64_t count = lm_tensor_count(node->input[1]) / ROI_FIELDS;
    node->output[0]->shape = LM_SHAPE(count, node->input[0]->shape.dim[1], bins.value[0], bins.value[1]);
    return lm_require_shape(node->input[1], LM_SHAPE(count, ROI_FIELDS));
}

typedef struct pixel_range {
    int64_t first, end;
} pixel_range;

/* Corners are rounded to whole pixels, and both are in the region. */
static pixel_range pixels_of_bin(const lm_node *node, const float *roi, int axis, int64_t bin) {
    const float scale = lm_attr_float(node, "spatial_scale", 1), extent = (float)node->input[0]->shape.dim[2 + axis];
    const float start = roundf(roi[2 - axis] * scale), size = fmaxf(roundf(roi[4 - axis] * scale) - start + 1, 1);
    const float bin_size = size / (float)node->output[0]->shape.dim[2 + axis];
    const int64_t end = (int64_t)lm_clampf(start + ceilf((float)(bin + 1) * bin_size), 0, extent);
    return (pixel_range){(int64_t)lm_clampf(start + floorf((float)bin * bin_size), 0, extent),
                         lm_min(end, node->input[0]->shape.dim[2 + axis])};
}

/* An empty bin gives 0. */
static float largest_in(const float *channel, int64_t width, pixel_range rows, pixel_range columns) {
    float largest = rows.first < rows.end && columns.first < columns.end ? -INFINITY : 0;
    for (int64_t row = rows.first; row < rows.end; row++)
        for (int64_t column = columns.first; column < columns.end; column++)
            largest = channel[row * width + column] > largest ? channel[row * width + column] : largest;
    return largest;
}

static lamina_status roi_pool(const lm_node *node, const lm_evaluator *evaluator) {
    (void)evaluator;
    const int64_t *in = node->input[0]->shape.dim, *out = node->output[0]->shape.dim, bins = out[2] * out[3];
    float *y = node->output[0]->data;
    for (int64_t n = 0; n < out[0]; n++, y += out[1] * bins) {
        const float *roi = (const float *)node->input[1]->data + n * ROI_FIELDS;
        const int64_t item = lm_tensor_int(node->input[1], n * ROI_FIELDS);
        LM_TRY(check_item(node, item));
        const float *image = (const float *)node->input[0]->data + item * in[1] * in[2] * in[3];
        for (int64_t bin = 0; bin < bins; bin++) {
            const pixel_range rows = pixels_of_bin(node, roi, 0, bin / out[3]),
                              columns = pixels_of_bin(node, roi, 1, bin % out[3]);
            for (int64_t c = 0; c < in[1]; c++)
                y[c * bins + bin] = largest_in(image + c * in[2] * in[3], in[3], rows, columns);
        }
    }
    return LAMINA_OK;
}

/* At most: a region may be the whole image. */
static lm_cost cost_of_roi_pool(const lm_node *node) {
    const lamina_shape *in = &node->input[0]->shape, *out = &node->output[0]->shape;
    const int64_t reads = lm_saturating_mul(in->dim[2] + out->dim[2], in->dim[3] + out->dim[3]);
    return (lm_cost){.ops = lm_saturating_mul(lm_shape_product(out, 0, 2), reads)};
}

static const lm_op_entry entries[] = {
    {LM_OP_MAX_ROI_POOL, .row = {"MaxRoiPool", LM_OP_REAL, 2, 2, 0, infer_roi_pool, roi_pool, cost_of_roi_pool}},
    {LM_OP_ROI_ALIGN, .row = {"RoiAlign", LM_OP_REAL, 3, 3, 0, infer_roi_align, roi_align, cost_of_roi_align}},
};

const lm_op_family lm_region_ops = LM_FAMILY(entries);
