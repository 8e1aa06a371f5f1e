/* A reshape that merges axes costs a copy unless they lie in memory in that order. Where it only prepares for a
 * transposition and another reshape, as when an image is cut into patches, the axes can stay apart. */
#include "pass/passes.h"

/* The coarsest shape that splits the axes of both. `first[a]` is its first axis within axis a of `to`. */
static bool common_shape(const lamina_shape *from, const lamina_shape *to, lamina_shape *common, int *first) {
    *common = (lamina_shape){0};
    int64_t left = 1;
    for (int axis = 0, next = 0; axis < to->rank; axis++) {
        first[axis] = common->rank;
        for (int64_t wanted = to->dim[axis]; wanted > 1;) {
            while (left == 1)
                left = from->dim[next++];
            const int64_t piece = lm_min(left, wanted);
            if (left % piece || wanted % piece || common->rank == LAMINA_MAX_RANK)
                return false;
            common->dim[common->rank++] = piece;
            left /= piece;
            wanted /= piece;
        }
    }
    first[to->rank] = common->rank;
    return true;
}

static lamina_status refine(lm_graph *graph, lm_node *reshape, lm_node *transpose) {
    lm_tensor *before = reshape->output[0], *after = transpose->output[0];
    lamina_shape common;
    int perm[LAMINA_MAX_RANK], first[LAMINA_MAX_RANK + 1];
    if (!lm_tensor_count(before) || !common_shape(&reshape->input[0]->shape, &before->shape, &common, first))
        return LAMINA_OK;
    bool merges = false;
    for (int axis = 0; axis < before->shape.rank; axis++)
        merges |= first[axis + 1] - first[axis] > 1;
    if (!merges)
        return LAMINA_OK;
    LM_TRY(lm_transpose_of(transpose, perm));
    int64_t finer_perm[LAMINA_MAX_RANK];
    after->shape.rank = 0;
    for (int axis = 0; axis < before->shape.rank; axis++)
        for (int piece = first[perm[axis]]; piece < first[perm[axis] + 1]; piece++) {
            finer_perm[after->shape.rank] = piece;
            after->shape.dim[after->shape.rank++] = common.dim[piece];
        }
    before->shape = common;
    lm_tensor *shape;
    LM_TRY(lm_graph_add_constant(graph, before->name, LAMINA_INT64, LM_SHAPE(common.rank), common.dim, &shape));
    LM_TRY(lm_become(graph, reshape, LM_OP_RESHAPE, reshape->input[0], shape));
    LM_TRY(lm_become(graph, transpose, LM_OP_TRANSPOSE, before, NULL));
    return lm_attr_set_ints(transpose, graph->arena, "perm", finer_perm, common.rank);
}

static bool only_moves(const lm_node *node, lm_op op) {
    return node && node->op == op && lm_node_is_static(node) && !lm_has_clamp(node) &&
           node->input[0]->quant.count <= 1 && lm_tensor_same_encoding(node->input[0], node->output[0]);
}

lamina_status lm_refine_reshapes(lm_graph *graph, const lm_uses *uses, const lm_lowering *lowering) {
    for (int n = 0; n < graph->node_count && lowering->fuse != LAMINA_FUSE_NONE; n++) {
        lm_node *node = graph->nodes[n];
        lm_node *next = only_moves(node, LM_OP_RESHAPE) ? lm_sole_reader(uses, node->output[0]) : NULL;
        if (only_moves(next, LM_OP_TRANSPOSE) && only_moves(lm_sole_reader(uses, next->output[0]), LM_OP_RESHAPE))
            LM_TRY(refine(graph, node, next));
    }
    return LAMINA_OK;
}
