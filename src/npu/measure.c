/* An operation's loops and traits, from its node's shapes and attributes. */
#include <string.h>

#include "graph/decode.h"
#include "graph/op.h"
#include "npu/network.h"

enum { NEAREST, LINEAR, LINEAR_HALF_PIXEL, CUBIC, CONSTANT, MIRROR };

/* Only images and sequences have their channels first. */
static int channel_axis(int rank, bool channels_last) {
    return channels_last || rank < 3 || rank > 4 ? rank - 1 : 1;
}

static lm_extent extent_along(const lamina_shape *shape, int channel) {
    lm_extent extent = {1, 1, 1, 1};
    for (int axis = shape->rank - 1, spatial = 0; axis >= 0; axis--) {
        const double dim = (double)shape->dim[axis];
        if (axis == channel)
            extent.channels = dim;
        else if (spatial++ == 0)
            extent.columns = dim;
        else
            *(spatial == 2 && axis ? &extent.rows : &extent.batch) *= dim;
    }
    return extent;
}

lm_extent lm_extent_of(const lamina_shape *shape, bool channels_last) {
    return lm_shape_is_known(shape) ? extent_along(shape, channel_axis(shape->rank, channels_last)) : (lm_extent){0};
}

static void measure_window(lm_operation *operation, const lm_node *node, const lm_window *window) {
    lm_loops *loops = &operation->loops;
    double *of = operation->traits.of, padding = 0;
    loops->output = extent_along(&node->output[0]->shape, window->channel_axis);
    loops->transposed = node->op == LM_OP_CONV_TRANSPOSE;
    for (int i = 0; i < window->rank; i++) {
        const int axis = i == window->rank - 1;
        loops->kernel[axis] *= (double)window->kernel[i];
        loops->stride[axis] *= (double)window->stride[i];
        loops->dilation[axis] = (double)window->dilation[i];
        padding = fmax(padding, (double)lm_max(window->pad_begin[i], window->pad_end[i]));
    }
    if (lm_node_is(node, LM_OP_SUMS)) {
        loops->inputs = (double)window->in_channels / (double)window->groups;
        of[LM_HAS_DEPTHWISE] = window->groups > 1 && loops->inputs == 1;
        loops->groups = loops->inputs == 1 ? 1 : (double)window->groups;
    }
    of[LM_HAS_PADDING] = padding;
    if (node->op == LM_OP_AVERAGE_POOL && !padding && loops->output.rows * loops->output.columns == 1)
        operation->traits.kind = LM_OP_GLOBAL_AVERAGE_POOL;
}

static void note_axes(lm_operation *operation, unsigned axes, int rank, bool channels_last) {
    operation->traits.of[LM_HAS_ALONG_CHANNELS] = rank && axes >> channel_axis(rank, channels_last) & 1;
    operation->traits.of[LM_HAS_ALONG_BATCH] = rank > 1 && axes & 1;
}

static void measure_resize(lm_operation *operation, const lm_node *node, bool channels_last) {
    const char *mode = lm_attr_string(node, "mode", "nearest");
    const char *grid = lm_attr_string(node, "coordinate_transformation_mode", "half_pixel");
    const lm_extent from = lm_extent_of(&node->input[0]->shape, channels_last), to = operation->loops.output;
    const double corner = strcmp(grid, "align_corners") == 0;
    const double down = (to.rows - corner) / (from.rows - corner),
                 across = (to.columns - corner) / (from.columns - corner);
    const double scale = across == floor(across) && down != floor(down) ? down : across;
    operation->traits.of[LM_HAS_SCALE] = from.rows * from.columns > 1 ? scale : 1; /* one pixel is only broadcast */
    operation->traits.of[LM_HAS_MODE] = strcmp(mode, "nearest") == 0 ? NEAREST
                                        : strcmp(mode, "cubic") == 0 ? CUBIC
                                        : strstr(grid, "half_pixel") ? LINEAR_HALF_PIXEL
                                                                     : LINEAR;
}

/* Returns the axes that the node works along, one bit each. */
static unsigned measure_movement(lm_operation *operation, const lm_node *node) {
    double *of = operation->traits.of;
    const int rank = node->input[0]->shape.rank;
    unsigned axes = 0;
    int perm[LAMINA_MAX_RANK];
    lm_pad pad;
    lm_slice slice;
    if (node->op == LM_OP_PAD && lm_pad_of(node, &pad) == LAMINA_OK) {
        of[LM_HAS_MODE] = pad.mode == LM_PAD_CONSTANT ? CONSTANT : MIRROR;
        for (int i = 0; i < rank; i++) {
            axes |= (unsigned)(pad.begin[i] || pad.end[i]) << i;
            of[LM_HAS_PADDING] = fmax(of[LM_HAS_PADDING], (double)lm_max(pad.begin[i], pad.end[i]));
        }
    } else if (node->op == LM_OP_TRANSPOSE && lm_transpose_of(node, perm) == LAMINA_OK) {
        for (int i = 0; i < rank; i++)
            axes |= (unsigned)(perm[i] != i) << i;
        of[LM_HAS_MOVED_AXES] = __builtin_popcount(axes);
    } else if (lm_op_row_of(node->op)->slice && lm_op_row_of(node->op)->slice(node, 0, &slice)) {
        for (int i = 0; i < rank; i++) {
            axes |= (unsigned)(slice.extent.dim[i] != node->input[0]->shape.dim[i]) << i;
            of[LM_HAS_STRIDE] = fmax(of[LM_HAS_STRIDE], fabs((double)slice.step[i]));
        }
    } else {
        for (int i = 0; i < rank && rank == node->output[0]->shape.rank; i++)
            axes |= (unsigned)(node->output[0]->shape.dim[i] != node->input[0]->shape.dim[i]) << i;
    }
    return axes;
}

static bool has_window(lm_op op) {
    return op == LM_OP_CONV || op == LM_OP_CONV_TRANSPOSE || op == LM_OP_MAX_POOL || op == LM_OP_AVERAGE_POOL ||
           op == LM_OP_LP_POOL || op == LM_OP_ARGMAX_POOL;
}

static bool spans_axes(lm_op op) {
    return (op >= LM_OP_REDUCE_L1 && op <= LM_OP_REDUCE_SUM_SQUARE) || op == LM_OP_ARGMAX || op == LM_OP_ARGMIN ||
           op == LM_OP_SOFTMAX || op == LM_OP_GLOBAL_AVERAGE_POOL || op == LM_OP_GLOBAL_MAX_POOL;
}

static void measure_loops(lm_operation *operation, const lm_node *node, bool channels_last) {
    lm_loops *loops = &operation->loops;
    const lamina_shape *shape = &node->output[0]->shape;
    const double outputs = fmax(1, lm_elements(loops->output));
    lm_window window;
    unsigned axes = 0;
    if (has_window(node->op) && lm_window_of(node, &window) == LAMINA_OK) {
        measure_window(operation, node, &window);
    } else if (operation->macs > 0) {
        loops->output = (lm_extent){1, 1, 1, shape->rank ? fmax(1, (double)shape->dim[shape->rank - 1]) : 1};
        loops->output.columns = outputs / loops->output.channels;
        loops->inputs = operation->macs / outputs;
    } else if (node->op == LM_OP_RESIZE) {
        measure_resize(operation, node, channels_last);
    } else if (lm_node_is(node, LM_OP_MOVES) && node->op != LM_OP_TOPK) {
        note_axes(operation, measure_movement(operation, node), node->input[0]->shape.rank, channels_last);
        if (lm_op_row_of(node->op)->slice)
            loops->output.batch *= operation->output_count;
    } else {
        for (int i = 0; i < operation->input_count; i++)
            loops->kernel[1] = fmax(loops->kernel[1], ceil(lm_elements(operation->inputs[i]->extent) / outputs));
        if (spans_axes(node->op) && lm_reduced_axes(node, &axes) == LAMINA_OK)
            note_axes(operation, axes, node->input[0]->shape.rank, channels_last);
    }
}

static bool note_shapes(double *of, lm_tensor *const *tensors, int count) {
    for (int i = 0; i < count; i++) {
        const lamina_shape *shape = tensors[i] ? &tensors[i]->shape : &(lamina_shape){0};
        if (!lm_shape_is_known(shape))
            return false;
        of[LM_HAS_RANK] = fmax(of[LM_HAS_RANK], shape->rank);
        for (int axis = 1; axis < shape->rank && !tensors[i]->data; axis++)
            of[LM_HAS_EXTENT] = fmax(of[LM_HAS_EXTENT], (double)shape->dim[axis]);
    }
    return true;
}

static bool has_subgraph(const lm_node *node) {
    return node->op == LM_OP_IF || node->op == LM_OP_LOOP || node->op == LM_OP_SCAN || node->op == LM_OP_WHILE;
}

void lm_operation_measure(lm_operation *operation, const lm_node *node, bool channels_last) {
    lm_loops *loops = &operation->loops;
    double *of = operation->traits.of;
    operation->traits = lm_blank_traits((int)node->op);
    *loops = (lm_loops){operation->outputs[0]->extent, 1, 1, {1, 1}, {1, 1}, {1, 1}, false};
    operation->costed = node->op != LM_OP_UNSUPPORTED && !has_subgraph(node) && lm_output_of(node, 0) &&
                        lm_input(node, 0) && note_shapes(of, node->input, node->input_count) &&
                        note_shapes(of, node->output, node->output_count);
    if (!operation->costed)
        return;
    const lm_cost cost = lm_node_cost(node);
    operation->macs = (double)cost.macs;
    operation->ops = (double)cost.ops;
    of[LM_HAS_MULTIPLIES] = cost.macs > 0;
    of[LM_HAS_DEPTHWISE] = false;
    measure_loops(operation, node, channels_last);
    of[LM_HAS_BATCH] = operation->inputs[0]->extent.batch;
    of[LM_HAS_CHANNELS] = operation->inputs[0]->extent.channels;
    of[LM_HAS_OUTPUTS] = lm_elements(loops->output);
    of[LM_HAS_KERNEL] = fmax(loops->kernel[0], loops->kernel[1]);
    of[LM_HAS_WINDOW] = loops->kernel[0] * loops->kernel[1];
    of[LM_HAS_STRIDE] = fmax(of[LM_HAS_STRIDE], fmax(loops->stride[0], loops->stride[1]));
    of[LM_HAS_STRIDE_HEIGHT] = loops->stride[0];
    of[LM_HAS_DILATION] = fmax(loops->dilation[0], loops->dilation[1]);
    const lm_tensor *second = lm_input(node, 1);
    if (second && second->data && lm_tensor_count(second) == 1)
        of[LM_HAS_SCALAR] = lm_tensor_real(second, 0);
}
