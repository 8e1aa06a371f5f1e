/* Resize, one axis at a time. */
#include "graph/op/family.h"

enum { INPUT_ROI = 1, INPUT_SCALES, INPUT_SIZES };
enum { NEAREST, LINEAR, CUBIC };
enum { HALF_PIXEL, HALF_PIXEL_SYMMETRIC, PYTORCH_HALF_PIXEL, ALIGN_CORNERS, ASYMMETRIC, TF_CROP, TF_HALF_PIXEL };
enum { ROUND_PREFER_FLOOR, ROUND_PREFER_CEIL, FLOOR, CEIL, FLOOR_UP_CEIL_DOWN };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

/* The scale is a fraction: the output's extent over the input's, or the given scale over 1. */
typedef struct scaled_axis {
    int64_t in, out;
    double numerator, denominator;
    double roi_start, roi_end;
} scaled_axis;

typedef struct resizing {
    int mode, transform, rounding;
    bool antialias, exclude_outside, by_scales, by_step;
    double cubic_a;
    scaled_axis axis[LAMINA_MAX_RANK];
} resizing;

static const lm_tensor *filled_input(const lm_node *node, int index) {
    const lm_tensor *input = lm_input(node, index);
    return input && lm_tensor_count(input) ? input : NULL;
}

static lamina_status set_extent(scaled_axis *axis, double extent) {
    LM_REQUIRE(extent >= 0 && extent < 0x1p40 && (axis->in || extent < 1), "an extent of %" PRId64 " cannot become %g",
               axis->in, extent);
    axis->out = (int64_t)extent;
    return LAMINA_OK;
}

static lamina_status decode_scales(const lm_tensor *scales, const lm_int_list *axes, resizing *r) {
    bool keeps_shape = true;
    for (int i = 0; i < axes->count; i++) {
        scaled_axis *axis = &r->axis[axes->value[i]];
        const float scale = lm_tensor_real(scales, i);
        LM_REQUIRE(scale > 0, "a scale of %g is not positive", scale);
        axis->numerator = scale;
        /* In float32, as exporters do it: 10 times 0.7f is 7 there, and just short of 7 exactly. */
        LM_TRY(set_extent(axis, scale == 1 ? (double)axis->in : (float)axis->in * scale));
        keeps_shape &= axis->out == axis->in;
    }
    for (int i = 0; i < axes->count && keeps_shape; i++) /* a copy, in PyTorch and ONNX Runtime alike */
        r->axis[axes->value[i]].numerator = 1;
    return LAMINA_OK;
}

static lamina_status decode_sizes(const lm_node *node, const lm_int_list *axes, resizing *r) {
    static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
    int policy;
    LM_TRY(lm_choice_of(node, "keep_aspect_ratio_policy", policies, &policy));
    scaled_axis chosen = {0};
    for (int i = 0; i < axes->count; i++) {
        scaled_axis *axis = &r->axis[axes->value[i]];
        LM_TRY(set_extent(axis, lm_tensor_number(node->input[INPUT_SIZES], i)));
        axis->numerator = axis->in ? (double)axis->out : 1;
        axis->denominator = (double)lm_max(axis->in, 1);
        const bool smaller = axis->numerator * chosen.denominator < chosen.numerator * axis->denominator;
        if (i == 0 || smaller == (policy == NOT_LARGER))
            chosen = *axis;
    }
    for (int i = 0; i < axes->count && policy != STRETCH; i++) {
        scaled_axis *axis = &r->axis[axes->value[i]];
        axis->numerator = chosen.numerator;
        axis->denominator = chosen.denominator;
        LM_TRY(set_extent(axis, (double)axis->in * chosen.numerator / chosen.denominator + 0.5));
    }
    return LAMINA_OK;
}

static lamina_status decode_modes(const lm_node *node, resizing *r) {
    static const char *const modes[] = {"nearest", "linear", "cubic", NULL};
    static const char *const transforms[] = {
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",   "align_corners",
        "asymmetric", "tf_crop_and_resize",   "tf_half_pixel_for_nn", NULL};
    static const char *const roundings[] = {
        "round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "floor_up_ceil_down", NULL};
    *r = (resizing){.antialias = lm_attr_int(node, "antialias", 0) != 0,
                    .exclude_outside = lm_attr_int(node, "exclude_outside", 0) != 0,
                    .by_scales = filled_input(node, INPUT_SCALES) != NULL,
                    .by_step = lm_attr_int(node, "by_step", 0) != 0,
                    .cubic_a = lm_attr_float(node, "cubic_coeff_a", -0.75f)};
    LM_TRY(lm_choice_of(node, "mode", modes, &r->mode));
    LM_TRY(lm_choice_of(node, "coordinate_transformation_mode", transforms, &r->transform));
    return lm_choice_of(node, "nearest_mode", roundings, &r->rounding);
}

static lamina_status resizing_of(const lm_node *node, resizing *r) {
    const lamina_shape *shape = &node->input[0]->shape;
    lm_int_list axes;
    LM_TRY(decode_modes(node, r));
    LM_TRY(lm_int_list_of_attr(node, "axes", shape->rank, &axes));
    LM_TRY(lm_resolve_axes(&axes, shape->rank, NULL));
    for (int i = 0; i < shape->rank; i++)
        r->axis[i] = (scaled_axis){shape->dim[i], shape->dim[i], 1, 1, 0, 1};
    if (!axes.count)
        for (; axes.count < shape->rank; axes.count++)
            axes.value[axes.count] = axes.count;
    const lm_tensor *roi = r->transform == TF_CROP ? filled_input(node, INPUT_ROI) : NULL;
    const lm_tensor *target = filled_input(node, r->by_scales ? INPUT_SCALES : INPUT_SIZES);
    LM_REQUIRE(target && !(r->by_scales && filled_input(node, INPUT_SIZES)), "it needs either scales or sizes");
    LM_REQUIRE(target->data && (!roi || roi->data), "its scales, sizes or region are not known yet");
    LM_TRY(lm_require_count(target, axes.count));
    LM_TRY(lm_require_count(roi, 2 * (int64_t)axes.count));
    for (int i = 0; roi && i < axes.count; i++) {
        r->axis[axes.value[i]].roi_start = lm_tensor_real(roi, i);
        r->axis[axes.value[i]].roi_end = lm_tensor_real(roi, axes.count + i);
    }
    return r->by_scales ? decode_scales(target, &axes, r) : decode_sizes(node, &axes, r);
}

static bool is_untouched(const scaled_axis *axis) {
    return axis->numerator == axis->denominator && axis->roi_start == 0 && axis->roi_end == 1;
}

/* Where a coordinate should be whole, or a half, the last bit picks the nearest pixel. So it is computed as the
 * format's own engine does: in float32, by the scale or by its inverse. */
static double unscale(const resizing *r, double numerator, double denominator, double x) {
    if (r->by_step)
        return (float)x * ((float)denominator / (float)numerator);
    if (r->by_scales || r->mode == NEAREST)
        return (float)x / ((float)numerator / (float)denominator);
    return x * denominator / numerator;
}

static double source_coordinate(const resizing *r, const scaled_axis *axis, int64_t i) {
    const double x = (double)i, last_in = (double)axis->in - 1, last_out = (double)axis->out - 1;
    const double out = axis->numerator, in = axis->denominator;
    if (is_untouched(axis))
        return x;
    switch (r->transform) {
    case HALF_PIXEL_SYMMETRIC:
        return ((double)axis->in - (double)axis->out * in / out) / 2 + unscale(r, out, in, x + 0.5) - 0.5;
    case PYTORCH_HALF_PIXEL: return last_out ? unscale(r, out, in, x + 0.5) - 0.5 : 0;
    case ALIGN_CORNERS: return !last_out ? 0 : r->by_step ? unscale(r, last_out, last_in, x) : x * last_in / last_out;
    case ASYMMETRIC: return unscale(r, out, in, x);
    case TF_HALF_PIXEL: return unscale(r, out, in, x + 0.5);
    case TF_CROP:
        return (float)(last_in *
                       (axis->roi_start + (axis->roi_end - axis->roi_start) * (last_out ? x / last_out : 0.5)));
    default: return unscale(r, out, in, x + 0.5) - 0.5;
    }
}

static bool is_extrapolated(const resizing *r, const scaled_axis *axis, int64_t i) {
    const double x = source_coordinate(r, axis, i);
    return r->transform == TF_CROP && !(x >= 0 && x <= (double)axis->in - 1);
}

static double round_coordinate(const resizing *r, const scaled_axis *axis, double x) {
    const double tie = r->by_step ? 0 : 1e-6; /* ONNX Runtime takes what is this near a half to be one */
    switch (r->rounding) {
    case ROUND_PREFER_FLOOR: return ceil(x - 0.5 - tie);
    case ROUND_PREFER_CEIL: return floor(x + 0.5 + tie);
    case FLOOR: return floor(x);
    case FLOOR_UP_CEIL_DOWN: return axis->numerator < axis->denominator ? ceil(x) : floor(x);
    default: return ceil(x);
    }
}

static double filter_at(const resizing *r, double distance) {
    const double d = fabs(distance);
    if (r->mode == LINEAR)
        return d < 1 ? 1 - d : 0;
    return lm_cubic_weight(d, r->cubic_a);
}

/* The taps of one output, with the filter widened by 1 / `shrink`. */
static void place_filter(const resizing *r, int64_t extent, double x, double shrink, lm_resize_axis taps) {
    const int64_t first = (int64_t)floor(x) - taps.taps / 2 + 1;
    double total = 0;
    for (int t = 0; t < taps.taps; t++) {
        taps.index[t] = lm_clamp(first + t, 0, extent - 1);
        const bool excluded = r->exclude_outside && taps.index[t] != first + t;
        taps.weight[t] = excluded ? 0 : (float)filter_at(r, ((double)(first + t) - x) * shrink);
        total += taps.weight[t];
    }
    for (int t = 0; t < taps.taps && (r->antialias || r->exclude_outside) && total != 0; t++)
        taps.weight[t] = (float)(taps.weight[t] / total);
}

/* An extrapolated output gets the taps of coordinate 0. */
static lamina_status find_taps(const resizing *r, const scaled_axis *axis, lm_arena *arena, lm_resize_axis *resize) {
    const bool picks = r->mode == NEAREST || is_untouched(axis) || !axis->out;
    const double shrink = r->antialias ? fmin(axis->numerator / axis->denominator, 1) : 1;
    const double taps = picks ? 1 : 2 * ceil((r->mode == CUBIC ? 2 : 1) / shrink);
    if (taps > 0x1p22)
        return lm_fail(LAMINA_ERROR_LIMIT, "a filter of %g taps is past the limit", taps);
    resize->taps = (int)taps;
    LM_NEW(arena, resize->index, axis->out * resize->taps);
    LM_NEW(arena, resize->weight, axis->out * resize->taps);
    for (int64_t i = 0; i < axis->out; i++) {
        const double x = is_extrapolated(r, axis, i) ? 0 : source_coordinate(r, axis, i);
        const lm_resize_axis own = {resize->taps, resize->index + i * resize->taps, resize->weight + i * resize->taps};
        if (picks) {
            *own.index = lm_clamp((int64_t)round_coordinate(r, axis, x), 0, axis->in - 1);
            *own.weight = 1;
        } else {
            place_filter(r, axis->in, x, shrink, own);
        }
    }
    return LAMINA_OK;
}

lamina_status lm_resize_axis_of(const lm_node *node, int axis, lm_arena *arena, lm_resize_axis *resize) {
    resizing r;
    LM_TRY(resizing_of(node, &r));
    const scaled_axis *scaled = &r.axis[axis];
    if (scaled->out && (is_extrapolated(&r, scaled, 0) || is_extrapolated(&r, scaled, scaled->out - 1)))
        return lm_unsupported("the region reaches outside the input");
    return find_taps(&r, &r.axis[axis], arena, resize);
}

static lamina_status infer_resize(lm_node *node) {
    resizing r;
    LM_TRY(resizing_of(node, &r));
    lamina_shape *shape = &node->output[0]->shape;
    shape->rank = node->input[0]->shape.rank;
    for (int i = 0; i < shape->rank; i++)
        shape->dim[i] = r.axis[i].out;
    return LAMINA_OK;
}

/* Replaces a float32 tensor by its resizing along one axis. */
static lamina_status filter_axis(const resizing *r, int axis, lm_arena *arena, lm_tensor *values) {
    const int64_t outer = lm_shape_product(&values->shape, 0, axis), in = r->axis[axis].in, out = r->axis[axis].out;
    const int64_t inner = lm_shape_product(&values->shape, axis + 1, values->shape.rank);
    const float *from = values->data;
    lm_resize_axis resize;
    LM_TRY(find_taps(r, &r->axis[axis], arena, &resize));
    values->shape.dim[axis] = out;
    LM_TRY(lm_tensor_alloc(values, arena));
    float *to = values->data;
    for (int64_t block = 0; block < outer; block++, from += in * inner) {
        for (int64_t i = 0; i < out; i++) {
            const int64_t *index = resize.index + i * resize.taps;
            const float *weight = resize.weight + i * resize.taps;
            for (int64_t j = 0; j < inner; j++) {
                float sum = weight[0] * from[index[0] * inner + j];
                for (int t = 1; t < resize.taps; t++)
                    sum += weight[t] * from[index[t] * inner + j];
                *to++ = sum;
            }
        }
    }
    return LAMINA_OK;
}

static lamina_status interpolate(const resizing *r, const lm_tensor *x, lm_arena *arena, lm_tensor *y) {
    lm_tensor values = {.type = LAMINA_FLOAT32, .shape = x->shape};
    LM_TRY(lm_tensor_alloc(&values, arena));
    lm_tensor_to_reals(x, values.data);
    for (int axis = x->shape.rank - 1; axis >= 0; axis--)
        if (!is_untouched(&r->axis[axis]))
            LM_TRY(filter_axis(r, axis, arena, &values));
    const bool whole = !lm_type_is_float(y->type);
    const double low = (double)lm_type_min(y->type), high = (double)lm_type_max(y->type);
    /* ONNX Runtime drops the fraction of a plain interpolated integer. */
    double (*const to_whole)(double) = r->antialias || r->by_step ? rint : trunc;
    const int64_t count = lm_tensor_count(y);
    for (int64_t i = 0; i < count; i++)
        lm_set_number(y, i, whole ? fmin(fmax(to_whole(lm_number(&values, i)), low), high) : lm_number(&values, i));
    return LAMINA_OK;
}

static lamina_status pick_nearest(const resizing *r, const lm_tensor *x, lm_arena *arena, lm_tensor *y) {
    int64_t *source[LAMINA_MAX_RANK] = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        lm_resize_axis resize = {0};
        if (!is_untouched(&r->axis[axis]))
            LM_TRY(find_taps(r, &r->axis[axis], arena, &resize));
        source[axis] = resize.index;
    }
    lm_copy_indexed(y, x, source, NULL);
    return LAMINA_OK;
}

static void extrapolate(const resizing *r, float value, lm_tensor *y) {
    int64_t index[LAMINA_MAX_RANK] = {0}, next = 0;
    do {
        for (int axis = 0; axis < y->shape.rank; axis++)
            if (is_extrapolated(r, &r->axis[axis], index[axis]))
                lm_store_real(y, next, value);
        next++;
    } while (lm_next_index(y->shape.dim, y->shape.rank, index));
}

static lamina_status run_resize(const lm_node *node, const lm_evaluator *evaluator) {
    resizing r;
    LM_TRY(resizing_of(node, &r));
    LM_TRY((r.mode == NEAREST ? pick_nearest : interpolate)(&r, node->input[0], evaluator->scratch, node->output[0]));
    if (r.transform == TF_CROP)
        extrapolate(&r, lm_attr_float(node, "extrapolation_value", 0), node->output[0]);
    return LAMINA_OK;
}

static bool picks_stored(const lm_node *node) {
    resizing r;
    return decode_modes(node, &r) == LAMINA_OK && r.mode == NEAREST && lm_keeps_encoding(node);
}

/* A multiplication and an addition per tap along each of two axes. */
static lm_cost cost_of_resize(const lm_node *node) {
    resizing r;
    if (decode_modes(node, &r) != LAMINA_OK || r.mode == NEAREST)
        return (lm_cost){0};
    return (lm_cost){.ops = (r.mode == CUBIC ? 16 : 8) * lm_tensor_count(node->output[0])};
}

static const lm_op_entry entries[] = {
    {LM_OP_RESIZE,
     .row = {"Resize", LM_OP_REAL, 1, 4, 1U << INPUT_ROI | 1U << INPUT_SCALES | 1U << INPUT_SIZES,
             .infer = infer_resize, run_resize, cost_of_resize},
     .takes_stored = picks_stored},
};

const lm_op_family lm_resize_ops = LM_FAMILY(entries);
