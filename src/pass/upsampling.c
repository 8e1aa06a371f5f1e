/* A detector's neck joins an upsampled tensor to another, for 1x1 convolutions. Those multiply each coarse pixel
 * several times over. In float, they can instead take the two apart: Conv(fine) + Resize(Conv(coarse)). */
#include "pass/passes.h"

enum { IMAGE_RANK = 4, LEAST_COARSE_CHANNELS = 32 }; /* with fewer, the addition would cost what is saved */

typedef struct neck {
    lm_node *concat, *resize;
    int coarse; /* its place in the Concat */
    int channel_axis;
    float scales[IMAGE_RANK];
} neck;

static bool is_pointwise(const lm_node *conv, const lm_tensor *joined, int channel_axis) {
    lm_window window;
    if (conv->op != LM_OP_CONV || conv->input[0] != joined || !conv->input[1]->data ||
        !lm_is_plain_float(conv->input[1]) || !lm_is_plain_float(conv->output[0]) || !lm_node_is_static(conv) ||
        !lm_tensor_count(conv->output[0]) || lm_window_of(conv, &window) != LAMINA_OK)
        return false;
    for (int i = 0; i < window.rank; i++)
        if (window.kernel[i] != 1 || window.stride[i] != 1 || window.pad_begin[i] || window.pad_end[i])
            return false;
    return window.groups == 1 && window.channel_axis == channel_axis;
}

/* Whether it makes each pixel a block of pixels. */
static bool repeats_pixels(lm_arena *arena, neck *found) {
    const lm_node *resize = found->resize;
    if (!resize || !lm_moves_first_input_only(resize) || lm_has_clamp(resize) || !lm_is_plain_float(resize->input[0]))
        return false;
    const lamina_shape *in = &resize->input[0]->shape, *out = &resize->output[0]->shape;
    for (int axis = 0; axis < IMAGE_RANK; axis++) {
        const int64_t factor = out->dim[axis] / in->dim[axis];
        lm_resize_axis along;
        if (out->dim[axis] != factor * in->dim[axis] || (factor > 1 && (!axis || axis == found->channel_axis)) ||
            out->dim[axis] > 1 << 16 || lm_resize_axis_of(resize, axis, arena, &along) != LAMINA_OK || along.taps != 1)
            return false;
        for (int64_t i = 0; i < out->dim[axis]; i++)
            if (along.index[i] != i / factor)
                return false;
        found->scales[axis] = (float)factor;
    }
    return lm_shape_count(out) > lm_shape_count(in) && in->dim[found->channel_axis] >= LEAST_COARSE_CHANNELS;
}

static bool find_neck(lm_graph *graph, const lm_uses *uses, lm_node *concat, neck *found) {
    const lm_tensor *joined = concat->output[0];
    *found = (neck){.concat = concat};
    if (concat->op != LM_OP_CONCAT || concat->input_count != 2 || !lm_node_is_static(concat) || lm_has_clamp(concat) ||
        joined->shape.rank != IMAGE_RANK || uses->is_output[joined->id] ||
        lm_resolve_axis(lm_attr_int(concat, "axis", 0), IMAGE_RANK, &found->channel_axis) != LAMINA_OK)
        return false;
    for (int i = 0; i < 2; i++)
        if (!lm_is_plain_float(concat->input[i]) || !lm_tensor_count(concat->input[i]))
            return false;
    for (int i = 0; i < lm_reader_count(uses, joined); i++)
        if (!is_pointwise(lm_reader(uses, joined, i), joined, found->channel_axis))
            return false;
    found->coarse = !lm_made_by(concat->input[0], LM_OP_RESIZE);
    found->resize = lm_made_by(concat->input[found->coarse], LM_OP_RESIZE);
    return repeats_pixels(graph->arena, found);
}

/* Appends the share of `conv` that meets `input`, which stands for the Concat's input `index`. */
static lamina_status add_share(lm_graph *graph, const neck *found, const lm_node *conv, int index, lm_tensor *input,
                               lm_node **share) {
    lm_window window;
    LM_TRY(lm_window_of(conv, &window));
    const int axis = found->channel_axis;
    const int64_t count = input->shape.dim[axis], first = index ? window.in_channels - count : 0;
    lm_tensor *weights, *result;
    LM_TRY(lm_graph_add_constant(graph, conv->input[1]->name, LAMINA_FLOAT32,
                                 LM_SHAPE(window.out_channels, 1, 1, count), NULL, &weights));
    for (int64_t out = 0; out < window.out_channels; out++)
        for (int64_t in = 0; in < count; in++)
            ((float *)weights->data)[out * count + in] =
                ((const float *)conv->input[1]->data)[out * window.weight_out + (first + in) * window.weight_in];
    LM_TRY(lm_add_twin(graph, input, NULL, &result));
    result->name = conv->output[0]->name;
    result->shape.dim[axis] = window.out_channels;
    LM_TRY(lm_make_node(graph, conv, LM_OP_CONV, input, weights, result, share));
    LM_TRY(lm_attr_set_int(*share, graph->arena, "channel_axis", axis));
    LM_TRY(lm_attr_set_string(*share, graph->arena, "weight_layout", "OHWI"));
    return lm_graph_add_node(graph, *share);
}

static lamina_status add_resize(lm_graph *graph, const neck *found, lm_tensor *coarse, lm_tensor *fine) {
    lm_tensor *scales;
    lm_node *resize;
    LM_TRY(lm_graph_add_constant(graph, fine->name, LAMINA_FLOAT32, LM_SHAPE(IMAGE_RANK), found->scales, &scales));
    LM_TRY(lm_make_node(graph, found->resize, LM_OP_RESIZE, coarse, NULL, fine, &resize));
    LM_TRY(lm_node_set_input(resize, graph->arena, 2, scales));
    LM_TRY(lm_attr_set_string(resize, graph->arena, "coordinate_transformation_mode", "asymmetric"));
    LM_TRY(lm_attr_set_string(resize, graph->arena, "nearest_mode", "floor"));
    LM_TRY(lm_move_origin(graph, found->resize, resize));
    LM_TRY(lm_move_origin(graph, found->concat, resize));
    return lm_graph_add_node(graph, resize);
}

/* The convolution becomes the last addition. */
static lamina_status take_apart(lm_graph *graph, const neck *found, lm_node *conv) {
    lm_node *coarse, *fine;
    lm_tensor *spread;
    float low, high;
    LM_TRY(add_share(graph, found, conv, found->coarse, found->resize->input[0], &coarse));
    LM_TRY(lm_attr_set_int(coarse, graph->arena, "stands_for",
                           lm_tensor_count(conv->output[0]) / lm_tensor_count(coarse->output[0])));
    LM_TRY(lm_add_twin(graph, conv->output[0], NULL, &spread));
    LM_TRY(add_resize(graph, found, coarse->output[0], spread));
    LM_TRY(add_share(graph, found, conv, !found->coarse, found->concat->input[!found->coarse], &fine));
    LM_TRY(lm_node_set_input(fine, graph->arena, 2, lm_input(conv, 2)));
    const bool clamps = lm_has_clamp(conv);
    lm_clamp_of(conv, &low, &high);
    LM_TRY(lm_become(graph, conv, LM_OP_ADD, fine->output[0], spread));
    return clamps ? lm_set_clamp(graph, conv, low, high) : LAMINA_OK;
}

lamina_status lm_multiply_before_upsampling(lm_graph *graph, const lm_uses *uses, const lm_lowering *lowering) {
    if (lowering->fuse != LAMINA_FUSE_ALL)
        return LAMINA_OK;
    const lm_graph before = *graph;
    neck **necks; /* by the id of a Concat's output */
    LM_NEW(graph->arena, necks, graph->tensor_count);
    graph->nodes = NULL;
    graph->node_count = 0;
    for (int n = 0; n < before.node_count; n++) {
        lm_node *node = before.nodes[n];
        neck found;
        if (node->op == LM_OP_CONV && necks[node->input[0]->id])
            LM_TRY(take_apart(graph, necks[node->input[0]->id], node));
        else if (find_neck(graph, uses, node, &found))
            LM_ALLOCATED(necks[node->output[0]->id] = lm_arena_copy(graph->arena, &found, 1, sizeof found));
        LM_TRY(lm_graph_add_node(graph, node));
    }
    return LAMINA_OK;
}
