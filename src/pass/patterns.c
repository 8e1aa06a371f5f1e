/* Each pattern is found from its last node, which is rewritten; the others are left to be pruned. */
#include <math.h>

#include "pass/passes.h"

typedef lamina_status pattern(lm_graph *graph, lm_node *node);

/* x * Sigmoid(x) */
static lamina_status swish(lm_graph *graph, lm_node *node) {
    for (int i = 0; i < 2 && node->op == LM_OP_MUL && !lm_has_clamp(node); i++) {
        lm_node *sigmoid = lm_made_by(node->input[i], LM_OP_SIGMOID);
        lm_tensor *x = node->input[1 - i];
        if (sigmoid && sigmoid->input[0] == x && lm_is_plain_float(x) && lm_is_plain_float(sigmoid->output[0]) &&
            !lm_has_clamp(sigmoid)) {
            LM_TRY(lm_move_origin(graph, sigmoid, node));
            return lm_become(graph, node, LM_OP_SWISH, x, NULL);
        }
    }
    return LAMINA_OK;
}

static bool pads_with_zero(const lm_node *pad, const lm_pad *amounts) {
    const lm_tensor *fill = lm_input(pad, 2);
    return amounts->mode == LM_PAD_CONSTANT && lm_tensor_same_encoding(pad->input[0], pad->output[0]) &&
           (!fill || (fill->data && lm_tensor_count(fill) == 1 && lm_tensor_real(fill, 0) == 0 &&
                      (fill->quant.count || lm_type_is_float(fill->type))));
}

/* Conv(Pad(x)) */
static lamina_status padded_conv(lm_graph *graph, lm_node *node) {
    lm_node *pad = node->op == LM_OP_CONV ? lm_made_by(node->input[0], LM_OP_PAD) : NULL;
    if (!pad)
        return LAMINA_OK;
    lm_pad amounts;
    lm_window window;
    LM_TRY(lm_pad_of(pad, &amounts));
    LM_TRY(lm_window_of(node, &window));
    if (!pads_with_zero(pad, &amounts))
        return LAMINA_OK;
    int64_t pads[2 * LM_MAX_SPATIAL];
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
    node->input[0] = pad->input[0];
    LM_TRY(lm_attr_set_string(node, graph->arena, "auto_pad", "NOTSET"));
    LM_TRY(lm_attr_set_ints(node, graph->arena, "pads", pads, 2 * window.rank));
    return lm_move_origin(graph, pad, node);
}

/* The tensor of which `piece` is the run along `axis` that begins at `start`, or NULL. */
static lm_tensor *whole_of(const lm_tensor *piece, int axis, int64_t start) {
    const lm_node *node = piece->producer;
    if (!node || !lm_op_row_of(node->op)->slice || !lm_tensor_same_encoding(piece, node->input[0]))
        return NULL;
    int index = 0;
    while (node->output[index] != piece)
        index++;
    lm_slice slice;
    lm_tensor *whole = node->input[0];
    if (!lm_op_row_of(node->op)->slice(node, index, &slice) || !lm_shape_equal(&slice.extent, &piece->shape))
        return NULL;
    for (int a = 0; a < whole->shape.rank; a++)
        if (slice.step[a] != 1 || slice.start[a] != (a == axis ? start : 0) ||
            (a != axis && slice.extent.dim[a] != whole->shape.dim[a]))
            return NULL;
    return whole;
}

/* Concat(..., the pieces of x in order, ...) takes x itself, whose producer can then write in place. */
static lamina_status rejoined_pieces(lm_graph *graph, lm_node *node) {
    (void)graph;
    if (node->op != LM_OP_CONCAT)
        return LAMINA_OK;
    int axis, kept = 0;
    LM_TRY(lm_resolve_axis(lm_attr_int(node, "axis", 0), node->output[0]->shape.rank, &axis));
    for (int first = 0; first < node->input_count;) {
        lm_tensor *whole = whole_of(node->input[first], axis, 0);
        int end = first;
        int64_t covered = 0;
        while (whole && end < node->input_count && whole_of(node->input[end], axis, covered) == whole)
            covered += node->input[end++]->shape.dim[axis];
        const bool complete = whole && covered == whole->shape.dim[axis];
        node->input[kept++] = complete ? whole : node->input[first];
        first = complete ? end : first + 1;
    }
    node->input_count = kept;
    return LAMINA_OK;
}

lamina_status lm_rewrite_patterns(lm_graph *graph, const lm_uses *uses, const lm_lowering *lowering) {
    static pattern *const patterns[] = {swish, padded_conv, rejoined_pieces};
    (void)uses;
    for (int n = 0; n < graph->node_count && lowering->fuse != LAMINA_FUSE_NONE; n++)
        for (int p = 0; p < LM_COUNT(patterns) && lm_node_is_static(graph->nodes[n]); p++)
            LM_TRY(patterns[p](graph, graph->nodes[n]));
    return LAMINA_OK;
}
