/* The geometry of convolutions and pools. */
#include "graph/op/window.h"

/* Extents, strides and pads past this are refused, so that the arithmetic on them cannot overflow. */
enum { MAX_EXTENT = 1 << 30 };

typedef enum auto_pad { PAD_EXPLICIT, PAD_SAME_UPPER, PAD_SAME_LOWER, PAD_VALID } auto_pad;
typedef enum weight_layout { LAYOUT_ONNX, LAYOUT_OHWI, LAYOUT_IHWO, LAYOUT_HWIO, LAYOUT_HWOI } weight_layout;

static lamina_status list_of(const lm_node *node, const char *name, int count, int64_t least, int64_t *values) {
    lm_int_list list;
    LM_TRY(lm_int_list_of_attr(node, name, count, &list));
    LM_REQUIRE(!list.count || list.count == count, "%s has %d values, where an input of shape %s needs %d", name,
               list.count, lm_shape_format(&node->input[0]->shape).text, count);
    for (int i = 0; i < count; i++) {
        values[i] = list.count ? list.value[i] : least;
        LM_REQUIRE(values[i] >= least && values[i] <= MAX_EXTENT, "%s has the value %" PRId64 ", which is out of range",
                   name, values[i]);
    }
    return LAMINA_OK;
}

static lamina_status layout_of(const lm_node *node, int *layout) {
    return lm_choice_of(node, "weight_layout", (const char *const[]){"OIHW", "OHWI", "IHWO", "HWIO", "HWOI", NULL},
                        layout);
}

int lm_weight_output_axis(const lm_node *node) {
    int layout = LAYOUT_ONNX;
    (void)layout_of(node, &layout);
    if (layout == LAYOUT_IHWO || layout == LAYOUT_HWIO)
        return node->input[1]->shape.rank - 1;
    if (layout == LAYOUT_HWOI)
        return node->input[1]->shape.rank - 2;
    return layout == LAYOUT_ONNX && node->op == LM_OP_CONV_TRANSPOSE;
}

static lamina_status decode_weights(const lm_node *node, lm_window *window) {
    const lamina_shape *shape = &node->input[1]->shape;
    int layout;
    LM_TRY(layout_of(node, &layout));
    LM_TRY(lm_require_rank(node->input[1], window->rank + 2, window->rank + 2));
    /* Groups lie along the output axis, except in ONNX's transposed form, which has them along the input axis. */
    const bool by_input = layout == LAYOUT_ONNX && node->op == LM_OP_CONV_TRANSPOSE;
    const int out_axis = lm_weight_output_axis(node);
    const int in_axis = layout == LAYOUT_OHWI || layout == LAYOUT_HWOI ? shape->rank - 1
                        : layout == LAYOUT_HWIO                        ? shape->rank - 2
                                                                       : layout == LAYOUT_ONNX && !by_input;
    const int64_t ins = shape->dim[in_axis], outs = shape->dim[out_axis], given = lm_attr_int(node, "group", 1);
    const int64_t groups = given ? given : lm_max(window->in_channels / lm_max(ins, 1), 1);
    LM_REQUIRE(groups >= 1 && groups <= MAX_EXTENT && window->in_channels % groups == 0 &&
                   (by_input ? ins == window->in_channels : ins == window->in_channels / groups && outs % groups == 0),
               "an input of shape %s does not fit weights of shape %s with group %" PRId64,
               lm_shape_format(&node->input[0]->shape).text, lm_shape_format(shape).text, groups);
    int64_t stride[LAMINA_MAX_RANK];
    lm_shape_strides(shape, stride);
    window->groups = groups;
    window->out_channels = by_input ? lm_saturating_mul(outs, groups) : outs;
    window->weight_out = stride[out_axis];
    window->weight_in = stride[in_axis];
    window->weight_group = by_input ? ins / groups * stride[in_axis] : outs / groups * stride[out_axis];
    const int first_kernel_axis = layout == LAYOUT_ONNX ? 2 : layout == LAYOUT_OHWI || layout == LAYOUT_IHWO;
    for (int i = 0; i < window->rank; i++) {
        window->kernel[i] = shape->dim[first_kernel_axis + i];
        window->weight_kernel[i] = stride[first_kernel_axis + i];
        LM_REQUIRE(window->kernel[i] >= 1 && window->kernel[i] <= MAX_EXTENT,
                   "weights of shape %s have a kernel that is out of range", lm_shape_format(shape).text);
    }
    return LAMINA_OK;
}

static bool is_pool(const lm_node *node) {
    return node->op == LM_OP_MAX_POOL || node->op == LM_OP_AVERAGE_POOL || node->op == LM_OP_LP_POOL;
}

static bool is_global_pool(const lm_node *node) {
    return node->op == LM_OP_GLOBAL_MAX_POOL || node->op == LM_OP_GLOBAL_AVERAGE_POOL;
}

static lamina_status decode_kernel(const lm_node *node, lm_window *window) {
    int64_t declared[LM_MAX_SPATIAL] = {0};
    LM_TRY(list_of(node, "kernel_shape", window->rank, 0, declared));
    window->out_channels = window->groups = window->in_channels;
    if (is_pool(node) || is_global_pool(node)) {
        memcpy(window->kernel, is_pool(node) ? declared : window->in, sizeof window->kernel);
    } else {
        LM_REQUIRE(lm_input(node, 1), "it has no weights");
        LM_TRY(decode_weights(node, window));
    }
    for (int i = 0; i < window->rank; i++) {
        LM_REQUIRE(window->kernel[i] >= 1, "kernel_shape is missing or empty");
        LM_REQUIRE(!declared[i] || declared[i] == window->kernel[i],
                   "kernel_shape gives %" PRId64 " where the kernel has %" PRId64, declared[i], window->kernel[i]);
    }
    return LAMINA_OK;
}

static int64_t reach_of(const lm_window *window, int axis) {
    return (window->kernel[axis] - 1) * window->dilation[axis] + 1;
}

/* A negative total lengthens the end. */
static void share_padding(lm_window *window, int axis, int64_t total, bool more_at_end) {
    window->pad_begin[axis] = (lm_max(total, 0) + !more_at_end) / 2;
    window->pad_end[axis] = total - window->pad_begin[axis];
}

static lamina_status size_axis(const lm_node *node, auto_pad mode, int axis, lm_window *window) {
    const int64_t in = window->in[axis], stride = window->stride[axis], reach = reach_of(window, axis);
    int64_t *out = &window->out[axis];
    if (mode == PAD_SAME_UPPER || mode == PAD_SAME_LOWER) {
        *out = lm_ceil_div(in, stride);
        share_padding(window, axis, lm_max((*out - 1) * stride + reach - in, 0), mode == PAD_SAME_UPPER);
        return LAMINA_OK;
    }
    /* A pool's only window may overhang the input by less than a stride. */
    const int64_t room = in + window->pad_begin[axis] + window->pad_end[axis] - reach;
    const bool fits = room > (is_pool(node) ? -stride : -1);
    LM_REQUIRE(fits || !in, "a window of %" PRId64 " does not fit axis %d of an input of shape %s", reach,
               window->first_spatial_axis + axis, lm_shape_format(&node->input[0]->shape).text);
    *out = fits ? lm_max(room, 0) / stride + 1 : 0;
    if (room > 0 && room % stride && is_pool(node) && lm_attr_int(node, "ceil_mode", 0))
        ++*out;
    /* With ceil_mode, a window that starts in the trailing pad is dropped. */
    if (*out && lm_attr_int(node, "ceil_mode", 0) && (*out - 1) * stride >= in + window->pad_begin[axis])
        --*out;
    return LAMINA_OK;
}

static lamina_status size_transposed(const lm_node *node, auto_pad mode, lm_window *window) {
    int64_t extra[LM_MAX_SPATIAL] = {0};
    lm_int_list wanted; /* some exporters include the batch and channels */
    LM_TRY(list_of(node, "output_padding", window->rank, 0, extra));
    LM_TRY(lm_input(node, 3) ? lm_int_list_of(node->input[3], window->rank + 2, &wanted)
                             : lm_int_list_of_attr(node, "output_shape", window->rank + 2, &wanted));
    LM_REQUIRE(!wanted.count || wanted.count == window->rank || wanted.count == window->rank + 2,
               "output_shape has %d values for %d spatial axes", wanted.count, window->rank);
    const int64_t *wanted_extent = wanted.value + (wanted.count > window->rank ? window->first_spatial_axis : 0);
    const bool same = mode == PAD_SAME_UPPER || mode == PAD_SAME_LOWER;
    for (int i = 0; i < window->rank; i++) {
        const int64_t full = (window->in[i] - 1) * window->stride[i] + reach_of(window, i) + extra[i];
        window->out[i] = wanted.count ? wanted_extent[i]
                         : same       ? window->in[i] * window->stride[i]
                                      : full - window->pad_begin[i] - window->pad_end[i];
        LM_REQUIRE(window->out[i] >= 0 && window->out[i] <= MAX_EXTENT,
                   "an input of shape %s gives an extent of %" PRId64, lm_shape_format(&node->input[0]->shape).text,
                   window->out[i]);
        if (wanted.count || same)
            share_padding(window, i, full - window->out[i], mode == PAD_SAME_UPPER || lm_input(node, 3));
    }
    return LAMINA_OK;
}

static lamina_status decode_input(const lm_node *node, lm_window *window) {
    const lamina_shape *shape = &node->input[0]->shape;
    *window = (lm_window){.rank = shape->rank - 2, .batch = shape->dim[0]};
    LM_TRY(lm_require_rank(node->input[0], 3, LM_MAX_SPATIAL + 2));
    LM_TRY(lm_channel_axis_of(node, &window->channel_axis));
    window->first_spatial_axis = window->channel_axis == 1 ? 2 : 1;
    window->in_channels = shape->dim[window->channel_axis];
    for (int i = 0; i < window->rank; i++) {
        window->in[i] = shape->dim[window->first_spatial_axis + i];
        LM_REQUIRE(window->in[i] <= MAX_EXTENT, "an input of shape %s is too long", lm_shape_format(shape).text);
    }
    return LAMINA_OK;
}

lamina_status lm_window_of(const lm_node *node, lm_window *window) {
    static const char *const modes[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", NULL};
    int mode = PAD_EXPLICIT;
    int64_t pads[2 * LM_MAX_SPATIAL] = {0};
    LM_TRY(decode_input(node, window));
    LM_TRY(decode_kernel(node, window));
    LM_TRY(list_of(node, "strides", window->rank, 1, window->stride));
    LM_TRY(list_of(node, "dilations", window->rank, 1, window->dilation));
    if (*lm_attr_string(node, "auto_pad", ""))
        LM_TRY(lm_choice_of(node, "auto_pad", modes, &mode));
    if (mode == PAD_EXPLICIT)
        LM_TRY(list_of(node, "pads", 2 * window->rank, 0, pads));
    for (int i = 0; i < window->rank; i++) {
        window->pad_begin[i] = pads[i];
        window->pad_end[i] = pads[window->rank + i];
    }
    if (node->op == LM_OP_CONV_TRANSPOSE)
        return size_transposed(node, (auto_pad)mode, window);
    for (int i = 0; i < window->rank; i++)
        LM_TRY(size_axis(node, (auto_pad)mode, i, window));
    return LAMINA_OK;
}

lamina_shape lm_window_output_shape(const lm_window *window) {
    lamina_shape shape = {.rank = window->rank + 2, .dim = {window->batch}};
    shape.dim[window->channel_axis] = window->out_channels;
    for (int i = 0; i < window->rank; i++)
        shape.dim[window->first_spatial_axis + i] = window->out[i];
    return shape;
}

int64_t lm_window_volume(const lm_window *window, const int64_t *extent) {
    int64_t volume = 1;
    for (int i = 0; i < window->rank; i++)
        volume = lm_saturating_mul(volume, extent[i]);
    return volume;
}

lm_image_strides lm_image_strides_of(const lm_window *window, const lm_tensor *tensor) {
    int64_t stride[LAMINA_MAX_RANK];
    lm_shape_strides(&tensor->shape, stride);
    return (lm_image_strides){stride[0], stride[window->channel_axis],
                              stride[window->first_spatial_axis + window->rank - 1]};
}
