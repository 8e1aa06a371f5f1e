/* Instance and group normalisation as means and element-wise arithmetic, which work in any layout. */
#include "pass/passes.h"

/* After a failure every call does nothing, as with lm_builder. */
typedef struct writer {
    lm_graph *graph;
    const lm_node *source;
    lm_expansion *expansion;
    lamina_status status;
} writer;

static lamina_status append(const writer *out, lm_op op, lm_tensor *a, lm_tensor *b, lm_tensor **result) {
    lm_node *node;
    LM_TRY(lm_add_twin(out->graph, out->source->output[0], NULL, result));
    LM_TRY(lm_make_node(out->graph, out->source, op, a, b, *result, &node));
    LM_PUSH(out->graph->arena, out->expansion->nodes, out->expansion->count, node);
    return LAMINA_OK;
}

static lm_tensor *apply(writer *out, lm_op op, lm_tensor *a, lm_tensor *b) {
    lm_tensor *result = NULL;
    if (out->status == LAMINA_OK)
        out->status = append(out, op, a, b, &result);
    return result;
}

static lm_tensor *constant(writer *out, lamina_type type, int count, const void *values) {
    lm_tensor *result = NULL;
    if (out->status == LAMINA_OK)
        out->status = lm_graph_add_constant(out->graph, out->source->name, type, LM_SHAPE(count), values, &result);
    return result;
}

static lm_tensor *apply_list(writer *out, lm_op op, lm_tensor *a, lamina_shape list) {
    return apply(out, op, a, constant(out, LAMINA_INT64, list.rank, list.dim));
}

/* The shape of a value for each channel of `items` items. */
static lamina_shape by_channel(const lm_node *node, int64_t items) {
    lamina_shape shape = node->input[0]->shape;
    shape.dim[0] = items;
    for (int axis = 2; axis < shape.rank; axis++)
        shape.dim[axis] = 1;
    return shape;
}

/* Gives each channel the mean of its group. */
static lm_tensor *mean_of(writer *out, lm_tensor *x) {
    const int64_t *dim = out->source->input[0]->shape.dim, groups = lm_attr_int(out->source, "num_groups", dim[1]);
    lm_tensor *mean = apply(out, LM_OP_GLOBAL_AVERAGE_POOL, x, NULL);
    if (out->source->op != LM_OP_GROUP_NORMALIZATION)
        return mean;
    const lamina_shape grouped = LM_SHAPE(dim[0], groups, dim[1] / groups);
    mean = apply_list(out, LM_OP_REDUCE_MEAN, apply_list(out, LM_OP_RESHAPE, mean, grouped), LM_SHAPE(2));
    return apply_list(out, LM_OP_RESHAPE, apply_list(out, LM_OP_EXPAND, mean, grouped),
                      by_channel(out->source, dim[0]));
}

lamina_status lm_expand_group_normalization(lm_graph *graph, lm_node *node, lm_expansion *expansion) {
    if ((node->op != LM_OP_INSTANCE_NORMALIZATION && node->op != LM_OP_GROUP_NORMALIZATION) || !lm_node_is_static(node))
        return LAMINA_OK;
    lm_tensor *x = node->input[0];
    if (x->shape.rank < 3 || !lm_tensor_count(x) || lm_attr_int(node, "channel_axis", 1) != 1 || lm_has_clamp(node) ||
        lm_tensor_count(node->input[1]) != x->shape.dim[1])
        return LAMINA_OK;
    writer out = {graph, node, expansion, LAMINA_OK};
    lm_tensor *scale = apply_list(&out, LM_OP_RESHAPE, node->input[1], by_channel(node, 1));
    lm_tensor *bias = apply_list(&out, LM_OP_RESHAPE, node->input[2], by_channel(node, 1));
    lm_tensor *epsilon = constant(&out, LAMINA_FLOAT32, 1, &(float){lm_attr_float(node, "epsilon", 1e-5f)});
    lm_tensor *mean = mean_of(&out, x), *variance = mean_of(&out, apply(&out, LM_OP_SQUARED_DIFFERENCE, x, mean));
    lm_tensor *gain =
        apply(&out, LM_OP_DIV, scale, apply(&out, LM_OP_SQRT, apply(&out, LM_OP_ADD, variance, epsilon), NULL));
    lm_tensor *scaled = apply(&out, LM_OP_MUL, apply(&out, LM_OP_SUB, x, mean), gain);
    LM_TRY(out.status);
    LM_TRY(lm_become(graph, node, LM_OP_ADD, scaled, bias));
    LM_PUSH(graph->arena, expansion->nodes, expansion->count, node);
    return LAMINA_OK;
}
