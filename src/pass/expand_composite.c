/* Float operators that are a few common ones in a row, which then fuse and work in any layout. */
#include <float.h>
#include <math.h>

#include "pass/writer.h"

enum { MOST_TERMS = 16, LONGEST_RESPONSE = 9 };

static lamina_status sum_in_pairs(lm_node_writer *out) {
    const lm_node *node = out->source;
    if (node->input_count < 3 || node->input_count > MOST_TERMS)
        return LAMINA_OK;
    lm_tensor *sum = node->input[0];
    for (int i = 1; i < node->input_count - 1; i++)
        sum = lm_write(out, LM_OP_ADD, sum, node->input[i]);
    return lm_write_last(out, LM_OP_ADD, sum, node->input[node->input_count - 1]);
}

static lm_tensor *squares_of(lm_node_writer *out, lm_tensor *x) {
    return lm_write(out, LM_OP_SQUARE, x, NULL);
}

static lamina_status length_along_axes(lm_node_writer *out) {
    const lm_node *node = out->source;
    lm_tensor *sum = lm_write(out, LM_OP_REDUCE_SUM, squares_of(out, node->input[0]), lm_input(node, 1));
    LM_TRY(out->status);
    for (int i = 0; i < node->attr_count; i++)
        LM_TRY(lm_attr_set(sum->producer, out->graph->arena, node->attrs[i]));
    return lm_write_last(out, LM_OP_SQRT, sum, NULL);
}

static lamina_status unit_length(lm_node_writer *out) {
    const lm_node *node = out->source;
    lm_tensor *x = node->input[0];
    if (lm_attr_int(node, "p", 2) != 2)
        return LAMINA_OK;
    lm_tensor *sum = lm_write_list(out, LM_OP_REDUCE_SUM, squares_of(out, x), LM_SHAPE(lm_attr_int(node, "axis", -1)));
    lm_tensor *least = lm_write_scalar(out, fmaxf(lm_attr_float(node, "epsilon", 0), FLT_MIN));
    return lm_write_last(out, LM_OP_DIV, x, lm_write(out, LM_OP_MAX, lm_write(out, LM_OP_SQRT, sum, NULL), least));
}

static lamina_status root_mean_square(lm_node_writer *out) {
    const lm_node *node = out->source;
    lm_tensor *x = node->input[0];
    int first;
    LM_TRY(lm_resolve_axis(lm_attr_int(node, "axis", -1), x->shape.rank, &first));
    lamina_shape axes = {0};
    while (first < x->shape.rank)
        axes.dim[axes.rank++] = first++;
    lm_tensor *mean = lm_write_list(out, LM_OP_REDUCE_MEAN, squares_of(out, x), axes);
    mean = lm_write(out, LM_OP_ADD, mean, lm_write_scalar(out, lm_attr_float(node, "epsilon", 1e-5f)));
    return lm_write_last(out, LM_OP_MUL, lm_write(out, LM_OP_MUL, x, lm_write(out, LM_OP_RSQRT, mean, NULL)),
                         node->input[1]);
}

/* The window is a sum of shifted slices. A positive base lets the power be a logarithm and an exponential. */
static lamina_status local_response(lm_node_writer *out) {
    const lm_node *node = out->source;
    lm_tensor *x = node->input[0], *sum = NULL;
    const int64_t size = lm_attr_int(node, "size", 0);
    const float alpha = lm_attr_float(node, "alpha", 1e-4f) / (float)size, bias = lm_attr_float(node, "bias", 1);
    int axis;
    LM_TRY(lm_resolve_axis(lm_attr_int(node, "channel_axis", 1), x->shape.rank, &axis));
    if (size > LONGEST_RESPONSE || x->shape.rank > LAMINA_MAX_RANK / 2 || !(alpha >= 0 && bias > 0))
        return LAMINA_OK;
    lamina_shape pads = {.rank = 2 * x->shape.rank};
    pads.dim[axis] = (size - 1) / 2;
    pads.dim[x->shape.rank + axis] = size / 2;
    lm_tensor *padded = lm_write_list(out, LM_OP_PAD, x, pads);
    for (int64_t shift = 0; shift < size; shift++) {
        lm_tensor *slice = lm_write_list(out, LM_OP_SLICE, padded, LM_SHAPE(shift));
        lm_write_input(out, lm_write_input(out, slice, LM_SHAPE(shift + x->shape.dim[axis])), LM_SHAPE(axis));
        sum = shift ? lm_write(out, LM_OP_ADD, sum, squares_of(out, slice)) : squares_of(out, slice);
    }
    lm_tensor *base = lm_write(out, LM_OP_MUL, sum, lm_write_scalar(out, alpha));
    lm_tensor *power = lm_write(out, LM_OP_LOG, lm_write(out, LM_OP_ADD, base, lm_write_scalar(out, bias)), NULL);
    power = lm_write(out, LM_OP_MUL, power, lm_write_scalar(out, -lm_attr_float(node, "beta", 0.75f)));
    return lm_write_last(out, LM_OP_MUL, x, lm_write(out, LM_OP_EXP, power, NULL));
}

static lm_tensor *transposed(lm_node_writer *out, lm_tensor *x, lamina_shape perm) {
    return lm_write_ints(out, lm_write(out, LM_OP_TRANSPOSE, x, NULL), "perm", perm);
}

static lm_tensor *by_head(lm_node_writer *out, lm_tensor *x, int64_t heads) {
    const int64_t *dim = x->shape.dim;
    if (x->shape.rank == 4)
        return x;
    return transposed(out, lm_write_list(out, LM_OP_RESHAPE, x, LM_SHAPE(dim[0], dim[1], heads, dim[2] / heads)),
                      LM_SHAPE(0, 2, 1, 3));
}

/* As vision models use it: every query sees every key. */
static lamina_status attention(lm_node_writer *out) {
    const lm_node *node = out->source;
    lm_tensor *const *in = node->input;
    const bool has_heads = in[0]->shape.rank == 4;
    const int64_t heads = has_heads ? in[0]->shape.dim[1] : lm_attr_int(node, "q_num_heads", 0);
    for (int i = 3; i < node->input_count; i++)
        if (in[i])
            return LAMINA_OK;
    if (heads != (has_heads ? in[1]->shape.dim[1] : lm_attr_int(node, "kv_num_heads", 0)) || !lm_tensor_count(in[1]) ||
        lm_attr_int(node, "is_causal", 0) || lm_attr_float(node, "softcap", 0) > 0 ||
        lm_attr_int(node, "left_window_size", -1) >= 0 || lm_attr_int(node, "right_window_size", -1) >= 0)
        return LAMINA_OK;
    const int64_t size = has_heads ? in[0]->shape.dim[3] : in[0]->shape.dim[2] / heads;
    lm_tensor *scale = lm_write_scalar(out, lm_attr_float(node, "scale", 1 / sqrtf((float)size)));
    lm_tensor *queries = lm_write(out, LM_OP_MUL, by_head(out, in[0], heads), scale);
    lm_tensor *keys = transposed(out, by_head(out, in[1], heads), LM_SHAPE(0, 1, 3, 2));
    lm_tensor *weights = lm_write(out, LM_OP_SOFTMAX, lm_write(out, LM_OP_MATMUL, queries, keys), NULL);
    lm_tensor *result = lm_write(out, LM_OP_MATMUL, weights, by_head(out, in[2], heads));
    LM_TRY(out->status);
    LM_TRY(lm_move_origin(out->graph, out->source, result->producer));
    if (!has_heads)
        result =
            lm_write_list(out, LM_OP_RESHAPE, transposed(out, result, LM_SHAPE(0, 2, 1, 3)), node->output[0]->shape);
    return lm_write_last(out, LM_OP_IDENTITY, result, NULL);
}

lamina_status lm_expand_composite(lm_graph *graph, lm_node *node, lm_expansion *expansion) {
    lamina_status (*const write)(lm_node_writer *) = node->op == LM_OP_SUM                 ? sum_in_pairs
                                                     : node->op == LM_OP_REDUCE_L2         ? length_along_axes
                                                     : node->op == LM_OP_LP_NORMALIZATION  ? unit_length
                                                     : node->op == LM_OP_RMS_NORMALIZATION ? root_mean_square
                                                     : node->op == LM_OP_LRN               ? local_response
                                                     : node->op == LM_OP_ATTENTION         ? attention
                                                                                           : NULL;
    if (!write || node->output_count != 1 || !lm_node_is_static(node) || lm_has_clamp(node) ||
        !lm_is_plain_float(node->output[0]) || !lm_tensor_count(node->input[0]))
        return LAMINA_OK;
    return write(&(lm_node_writer){graph, node, expansion, LAMINA_OK});
}
