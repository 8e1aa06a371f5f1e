/* Each pattern is found from its last node, which is rewritten; the others are left to be pruned. */
#include "graph/layout/layout.h"
#include "pass/passes.h"

/* Concat(..., the pieces of x in order, ...) takes x itself, whose producer can then write in place. */
static lamina_status rejoined_pieces(lm_graph *graph, lm_node *node) {
    (void)graph;
    if (node->op != LM_OP_CONCAT)
        return LAMINA_OK;
    int axis, kept = 0;
    LM_TRY(lm_resolve_axis(lm_attr_int(node, "axis", 0), node->output[0]->shape.rank, &axis));
    for (int first = 0; first < node->input_count;) {
        lm_tensor *whole = lm_whole_of(node->input[first], axis, 0);
        int end = first;
        int64_t covered = 0;
        while (whole && end < node->input_count && lm_whole_of(node->input[end], axis, covered) == whole)
            covered += node->input[end++]->shape.dim[axis];
        const bool complete = whole && covered == whole->shape.dim[axis];
        node->input[kept++] = complete ? whole : node->input[first];
        first = complete ? end : first + 1;
    }
    node->input_count = kept;
    return LAMINA_OK;
}

static bool extends(const lm_node *concat, const lm_node *earlier) {
    if (earlier->op != LM_OP_CONCAT || earlier->input_count >= concat->input_count || lm_has_clamp(earlier) ||
        lm_attr_int(earlier, "axis", 0) != lm_attr_int(concat, "axis", 0))
        return false;
    for (int i = 0; i < earlier->input_count; i++)
        if (earlier->input[i] != concat->input[i] || !lm_tensor_same_encoding(earlier->input[i], earlier->output[0]))
            return false;
    return true;
}

/* A dense block joins all its earlier results again after each layer. Nested, they all grow in one place. Going
 * backwards leaves the earlier nodes as `uses` found them. */
lamina_status lm_nest_concats(lm_graph *graph, const lm_uses *uses, const lm_lowering *lowering) {
    enum { MAX_SEARCHED = 256 };
    for (int n = graph->node_count - 1; n >= 0 && lowering->fuse != LAMINA_FUSE_NONE; n--) {
        lm_node *node = graph->nodes[n];
        const lm_node *longest = NULL;
        for (int i = 0; node->op == LM_OP_CONCAT && i < MAX_SEARCHED && lm_reader(uses, node->input[0], i) != node;
             i++) {
            const lm_node *earlier = lm_reader(uses, node->input[0], i);
            if (extends(node, earlier) && (!longest || earlier->input_count > longest->input_count))
                longest = earlier;
        }
        if (!longest)
            continue;
        node->input_count -= longest->input_count - 1;
        for (int i = 0; i < node->input_count; i++)
            node->input[i] = i ? node->input[i + longest->input_count - 1] : longest->output[0];
    }
    return LAMINA_OK;
}

lamina_status lm_rewrite_patterns(lm_graph *graph, const lm_uses *uses, const lm_lowering *lowering) {
    static lm_pattern *const patterns[] = {lm_find_gated_activation,
                                           lm_find_layer_normalization,
                                           lm_find_dynamic_quantisation,
                                           lm_find_padded_window,
                                           lm_find_dilation,
                                           lm_find_focus,
                                           rejoined_pieces};
    (void)uses;
    for (int n = 0; n < graph->node_count && lowering->fuse != LAMINA_FUSE_NONE; n++)
        for (int p = 0; p < LM_COUNT(patterns) && lm_node_is_static(graph->nodes[n]); p++)
            LM_TRY(patterns[p](graph, graph->nodes[n]));
    return LAMINA_OK;
}
