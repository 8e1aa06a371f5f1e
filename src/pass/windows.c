/* Moves of an image that the convolution or pool beside them can make part of its own window. */
#include <math.h>

#include "pass/passes.h"

static bool pads_with_zero(const lm_node *pad, const lm_pad *amounts) {
    const lm_tensor *fill = lm_input(pad, 2);
    return amounts->mode == LM_PAD_CONSTANT && lm_tensor_same_encoding(pad->input[0], pad->output[0]) &&
           (!fill || (fill->data && lm_tensor_count(fill) == 1 && lm_tensor_real(fill, 0) == 0 &&
                      (fill->quant.count || lm_type_is_float(fill->type))));
}

static bool is_never_negative(const lm_tensor *tensor) {
    if (tensor->quant.count)
        return tensor->quant.count == 1 && tensor->quant.zero[0] == lm_type_min(tensor->type);
    float low = -INFINITY, high;
    if (tensor->producer && tensor == tensor->producer->output[0])
        lm_clamp_of(tensor->producer, &low, &high);
    return low >= 0 || (lm_made_by(tensor, LM_OP_RELU) && !lm_has_clamp(tensor->producer));
}

/* Whether padding of the node's own, by `pads` in all, acts as zeros do. */
static bool can_take_zeros(const lm_node *node, const lm_window *window, const lm_tensor *image, const int64_t *pads) {
    if (node->op == LM_OP_CONV)
        return true;
    const bool is_maximum = node->op == LM_OP_MAX_POOL, counts_padding = lm_attr_int(node, "count_include_pad", 0);
    for (int i = 0; i < window->rank; i++) {
        const bool meets_image =
            window->dilation[i] == 1 && lm_max(pads[i], pads[window->rank + i]) < window->kernel[i];
        if (is_maximum ? !meets_image : !counts_padding && (window->pad_begin[i] || window->pad_end[i]))
            return false;
    }
    return !lm_attr_int(node, "ceil_mode", 0) && lm_tensor_count(image) &&
           (!is_maximum || (is_never_negative(image) && !lm_output_of(node, 1)));
}

lamina_status lm_find_padded_window(lm_graph *graph, lm_node *node) {
    const bool has_window = node->op == LM_OP_CONV || node->op == LM_OP_MAX_POOL || node->op == LM_OP_AVERAGE_POOL;
    lm_node *pad = has_window ? lm_made_by(node->input[0], LM_OP_PAD) : NULL;
    if (!pad)
        return LAMINA_OK;
    lm_pad amounts;
    lm_window window;
    LM_TRY(lm_pad_of(pad, &amounts));
    LM_TRY(lm_window_of(node, &window));
    int64_t pads[2 * LM_MAX_SPATIAL] = {0};
    for (int axis = 0; axis < window.rank + 2; axis++) {
        const int spatial = axis - window.first_spatial_axis;
        const bool is_spatial = spatial >= 0 && spatial < window.rank;
        if (amounts.begin[axis] < 0 || amounts.end[axis] < 0 ||
            (!is_spatial && (amounts.begin[axis] || amounts.end[axis])))
            return LAMINA_OK;
        if (is_spatial) {
            pads[spatial] = window.pad_begin[spatial] + amounts.begin[axis];
            pads[window.rank + spatial] = window.pad_end[spatial] + amounts.end[axis];
        }
    }
    if (!pads_with_zero(pad, &amounts) || !can_take_zeros(node, &window, pad->input[0], pads))
        return LAMINA_OK;
    node->input[0] = pad->input[0];
    if (node->op == LM_OP_AVERAGE_POOL)
        LM_TRY(lm_attr_set_int(node, graph->arena, "count_include_pad", 1));
    LM_TRY(lm_set_pads(graph, node, pads, window.rank));
    return lm_move_origin(graph, pad, node);
}

static bool moves_blocks(const lm_node *node, int rank) {
    return node && lm_tensor_count(node->input[1]) == rank && !lm_has_clamp(node) &&
           lm_tensor_same_encoding(node->input[0], node->output[0]);
}

/* BatchToSpace(Conv(SpaceToBatch(x))). A hybrid layer's range depends on how its batch is cut. */
lamina_status lm_find_dilation(lm_graph *graph, lm_node *node) {
    lm_node *conv = node->op == LM_OP_BATCH_TO_SPACE ? lm_made_by(node->input[0], LM_OP_CONV) : NULL;
    lm_node *split = conv ? lm_made_by(conv->input[0], LM_OP_SPACE_TO_BATCH) : NULL;
    if (!split || lm_attr_int(conv, "hybrid", 0))
        return LAMINA_OK;
    lm_window window;
    LM_TRY(lm_window_of(conv, &window));
    if (window.first_spatial_axis != 1 || !moves_blocks(split, window.rank) || !moves_blocks(node, window.rank))
        return LAMINA_OK;
    int64_t pads[2 * LM_MAX_SPATIAL], dilations[LM_MAX_SPATIAL];
    for (int64_t i = 0; i < window.rank; i++) {
        const int64_t block = lm_tensor_int(split->input[1], i), own[] = {window.pad_begin[i], window.pad_end[i]};
        if (block != lm_tensor_int(node->input[1], i) || window.stride[i] != 1)
            return LAMINA_OK;
        dilations[i] = block * window.dilation[i];
        for (int end = 0; end < 2; end++) {
            const int64_t margin =
                lm_tensor_int(split->input[2], 2 * i + end) - lm_tensor_int(node->input[2], 2 * i + end);
            if ((pads[end * (int64_t)window.rank + i] = margin + block * own[end]) < 0)
                return LAMINA_OK;
        }
    }
    LM_TRY(lm_become(graph, node, LM_OP_CONV, split->input[0], conv->input[1]));
    LM_TRY(lm_node_set_input(node, graph->arena, 2, lm_input(conv, 2)));
    LM_TRY(lm_take_place_of(graph, node, conv));
    LM_TRY(lm_attr_set_ints(node, graph->arena, "dilations", dilations, window.rank));
    LM_TRY(lm_set_pads(graph, node, pads, window.rank));
    return lm_move_origin(graph, split, node);
}
