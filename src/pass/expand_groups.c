/* Instance and group normalisation as means and element-wise arithmetic, which work in any layout. */
#include "pass/writer.h"

/* The shape of a value for each channel of `items` items. */
static lamina_shape by_channel(const lm_node *node, int64_t items) {
    lamina_shape shape = node->input[0]->shape;
    shape.dim[0] = items;
    for (int axis = 2; axis < shape.rank; axis++)
        shape.dim[axis] = 1;
    return shape;
}

/* Gives each channel the mean of its group. */
static lm_tensor *mean_of(lm_node_writer *out, lm_tensor *x) {
    const int64_t *dim = out->source->input[0]->shape.dim, groups = lm_attr_int(out->source, "num_groups", dim[1]);
    lm_tensor *mean = lm_write(out, LM_OP_GLOBAL_AVERAGE_POOL, x, NULL);
    if (out->source->op != LM_OP_GROUP_NORMALIZATION)
        return mean;
    const lamina_shape grouped = LM_SHAPE(dim[0], groups, dim[1] / groups);
    mean = lm_write_list(out, LM_OP_REDUCE_MEAN, lm_write_list(out, LM_OP_RESHAPE, mean, grouped), LM_SHAPE(2));
    return lm_write_list(out, LM_OP_RESHAPE, lm_write_list(out, LM_OP_EXPAND, mean, grouped),
                         by_channel(out->source, dim[0]));
}

lamina_status lm_expand_group_normalization(lm_graph *graph, lm_node *node, lm_expansion *expansion) {
    if ((node->op != LM_OP_INSTANCE_NORMALIZATION && node->op != LM_OP_GROUP_NORMALIZATION) || !lm_node_is_static(node))
        return LAMINA_OK;
    lm_tensor *x = node->input[0];
    if (x->shape.rank < 3 || !lm_tensor_count(x) || lm_attr_int(node, "channel_axis", 1) != 1 || lm_has_clamp(node) ||
        lm_tensor_count(node->input[1]) != x->shape.dim[1])
        return LAMINA_OK;
    lm_node_writer out = {graph, node, expansion, LAMINA_OK};
    lm_tensor *scale = lm_write_list(&out, LM_OP_RESHAPE, node->input[1], by_channel(node, 1));
    lm_tensor *bias = lm_write_list(&out, LM_OP_RESHAPE, node->input[2], by_channel(node, 1));
    lm_tensor *epsilon = lm_write_scalar(&out, lm_attr_float(node, "epsilon", 1e-5f));
    lm_tensor *mean = mean_of(&out, x), *variance = mean_of(&out, lm_write(&out, LM_OP_SQUARED_DIFFERENCE, x, mean));
    lm_tensor *gain = lm_write(&out, LM_OP_DIV, scale,
                               lm_write(&out, LM_OP_SQRT, lm_write(&out, LM_OP_ADD, variance, epsilon), NULL));
    lm_tensor *scaled = lm_write(&out, LM_OP_MUL, lm_write(&out, LM_OP_SUB, x, mean), gain);
    return lm_write_last(&out, LM_OP_ADD, scaled, bias);
}
