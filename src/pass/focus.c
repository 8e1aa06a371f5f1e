/* YOLO's Focus joins an image's four phases as channels, for a convolution. That is one convolution of the image
 * itself, with twice the kernel, stride and padding. */
#include <string.h>

#include "pass/passes.h"

enum { PHASES = 4, MAX_SLICES = 2 };

typedef struct phase {
    lm_tensor *image;
    int64_t start[2];
} phase;

/* Whether `piece` is every other row and pixel of an image of twice its size. */
static bool phase_of(lm_tensor *piece, const lm_window *window, phase *found) {
    int64_t start[4] = {0}, step[4] = {1, 1, 1, 1};
    lm_tensor *image = piece;
    const int y = window->first_spatial_axis, x = y + 1;
    for (int depth = 0; depth < MAX_SLICES && step[y] * step[x] < PHASES; depth++) {
        const lm_node *node = image->producer;
        lm_slice slice;
        if (!node || node->output_count != 1 || !lm_op_row_of(node->op)->slice || lm_has_clamp(node) ||
            !lm_tensor_same_encoding(image, node->input[0]) || !lm_op_row_of(node->op)->slice(node, 0, &slice) ||
            !lm_shape_equal(&slice.extent, &image->shape))
            return false;
        for (int axis = 0; axis < 4; axis++) {
            if (slice.step[axis] != 1 && slice.step[axis] != 2)
                return false;
            start[axis] = slice.start[axis] + start[axis] * slice.step[axis];
            step[axis] *= slice.step[axis];
        }
        image = node->input[0];
    }
    for (int axis = 0; axis < 4; axis++)
        if (step[axis] != 1 + (axis == y || axis == x) || start[axis] >= step[axis] ||
            image->shape.dim[axis] != step[axis] * piece->shape.dim[axis])
            return false;
    *found = (phase){image, {start[y], start[x]}};
    return true;
}

static bool phases_of(const lm_node *concat, const lm_window *window, phase *phases) {
    unsigned seen = 0;
    for (int i = 0; i < PHASES; i++) {
        if (!phase_of(concat->input[i], window, &phases[i]) || phases[i].image != phases[0].image ||
            concat->input[i]->shape.dim[window->channel_axis] * PHASES != window->in_channels)
            return false;
        seen |= 1U << (2 * phases[i].start[0] + phases[i].start[1]);
    }
    return seen == (1U << PHASES) - 1 && lm_tensor_same_encoding(phases[0].image, concat->output[0]);
}

/* The new weights are in the order output, row, column, input. */
static lamina_status spread_weights(lm_graph *graph, lm_node *conv, const lm_window *window, const phase *phases) {
    const lm_tensor *old = conv->input[1];
    const int64_t channels = window->in_channels / PHASES, height = 2 * window->kernel[0],
                  width = 2 * window->kernel[1];
    const int64_t size = (int64_t)lamina_type_size(old->type);
    lm_tensor *weights;
    LM_TRY(lm_graph_add_constant(graph, old->name, old->type, LM_SHAPE(window->out_channels, height, width, channels),
                                 NULL, &weights));
    weights->quant = old->quant;
    weights->quant.axis = 0;
    for (int64_t out = 0; out < window->out_channels; out++)
        for (int64_t in = 0; in < window->in_channels; in++)
            for (int64_t tap = 0; tap < window->kernel[0] * window->kernel[1]; tap++) {
                const int64_t y = tap / window->kernel[1], x = tap % window->kernel[1];
                const int64_t *start = phases[in / channels].start;
                const int64_t to =
                    ((out * height + 2 * y + start[0]) * width + 2 * x + start[1]) * channels + in % channels;
                const int64_t from = out * window->weight_out + in * window->weight_in + y * window->weight_kernel[0] +
                                     x * window->weight_kernel[1];
                memcpy((char *)weights->data + to * size, (const char *)old->data + from * size, (size_t)size);
            }
    conv->input[1] = weights;
    LM_TRY(lm_attr_set_string(conv, graph->arena, "weight_layout", "OHWI"));
    return lm_attr_set_ints(conv, graph->arena, "kernel_shape", (int64_t[]){height, width}, 2);
}

lamina_status lm_find_focus(lm_graph *graph, lm_node *node) {
    lm_node *concat = node->op == LM_OP_CONV ? lm_made_by(node->input[0], LM_OP_CONCAT) : NULL;
    if (!concat || concat->input_count != PHASES || lm_has_clamp(concat) || !node->input[1]->data ||
        (node->input[1]->quant.count > 1 && node->input[1]->quant.axis != lm_weight_output_axis(node)))
        return LAMINA_OK;
    lm_window window;
    phase phases[PHASES];
    LM_TRY(lm_window_of(node, &window));
    if (window.rank != 2 || window.groups != 1 || window.dilation[0] * window.dilation[1] != 1 ||
        !phases_of(concat, &window, phases))
        return LAMINA_OK;
    LM_TRY(spread_weights(graph, node, &window, phases));
    node->input[0] = phases[0].image;
    const int64_t pads[] = {2 * window.pad_begin[0], 2 * window.pad_begin[1], 2 * window.pad_end[0],
                            2 * window.pad_end[1]};
    LM_TRY(lm_set_pads(graph, node, pads, 2));
    LM_TRY(lm_attr_set_ints(node, graph->arena, "strides", (int64_t[]){2 * window.stride[0], 2 * window.stride[1]}, 2));
    for (int i = 0; i < PHASES; i++)
        for (lm_tensor *piece = concat->input[i]; piece != phases[i].image; piece = piece->producer->input[0])
            LM_TRY(lm_move_origin(graph, piece->producer, node));
    return lm_move_origin(graph, concat, node);
}
