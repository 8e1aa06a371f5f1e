/* Groups grow backwards from their last node: a producer joins when the group has every use of its output. */
#include "pass/passes.h"

typedef struct group {
    lm_node *leader;
    lm_node *chain[LM_MAX_FUSED_PARTS - 1]; /* last node first */
    int length;
} group;

/* The group whose chain has every use of `tensor`, or NULL. `member_of` goes by the id of a node's output. */
static group *sole_group(const lm_uses *uses, group *const *member_of, const lm_tensor *tensor) {
    group *found = NULL;
    for (int i = 0; i < lm_reader_count(uses, tensor); i++) {
        const lm_node *reader = lm_reader(uses, tensor, i);
        group *other = reader->output[0] ? member_of[reader->output[0]->id] : NULL;
        if (!other || other->leader == reader || (found && found != other))
            return NULL;
        found = other;
    }
    const bool fits = found && lm_shape_equal(&tensor->shape, &found->chain[0]->output[0]->shape);
    return fits && !uses->is_output[tensor->id] ? found : NULL;
}

static lamina_status add_part(lm_graph *graph, lm_node *fused, lm_node *part, group *const *member_of) {
    const group *self = member_of[part->output[0]->id];
    LM_PUSH(graph->arena, fused->parts, fused->part_count, part);
    for (int i = 0; i < part->input_count; i++)
        if (part->input[i] && member_of[part->input[i]->id] != self)
            LM_PUSH(graph->arena, fused->input, fused->input_count, part->input[i]);
    for (int i = 0; i < part->origin_count; i++)
        LM_PUSH(graph->arena, fused->origin, fused->origin_count, part->origin[i]);
    return LAMINA_OK;
}

static lamina_status fuse_group(lm_graph *graph, const group *members, group *const *member_of, lm_node **fused) {
    const lm_node *first = members->leader ? members->leader : members->chain[members->length - 1];
    LM_TRY(lm_node_create(graph->arena, first->name, LM_OP_FUSED, NULL, 0, members->chain[0]->output, 1, fused));
    (*fused)->input = NULL;
    if (members->leader)
        LM_TRY(add_part(graph, *fused, members->leader, member_of));
    for (int i = members->length - 1; i >= 0; i--)
        LM_TRY(add_part(graph, *fused, members->chain[i], member_of));
    return LAMINA_OK;
}

/* An alias is free by itself, and is not worth an epilogue. */
static bool follows_chain(const lm_uses *uses, const lm_lowering *lowering, const lm_node *alias) {
    const lm_node *before = alias->input[0]->producer;
    return before && lm_sole_reader(uses, alias->input[0]) && !lm_is_alias(before) && lowering->can_chain(before);
}

static lamina_status find_groups(lm_graph *graph, const lm_uses *uses, const lm_lowering *lowering, group **member_of) {
    for (int n = graph->node_count - 1; n >= 0; n--) {
        lm_node *node = graph->nodes[n];
        if (node->output_count != 1 || !lm_node_is_static(node))
            continue;
        group *joined = sole_group(uses, member_of, node->output[0]);
        if (lowering->fuse == LAMINA_FUSE_NONE &&
            node->origin_count) /* only a source node's own pieces stay together */
            joined = NULL;
        if (lowering->can_chain(node) && (joined || !lm_is_alias(node) || follows_chain(uses, lowering, node))) {
            if (!joined || joined->length == LM_COUNT(joined->chain))
                LM_NEW(graph->arena, joined, 1);
            joined->chain[joined->length++] = node;
            member_of[node->output[0]->id] = joined;
        } else if (joined && !joined->leader && joined->chain[0]->output[0]->type != LAMINA_FLOAT16 &&
                   lowering->can_lead(node)) {
            joined->leader = node;
            member_of[node->output[0]->id] = joined;
        }
    }
    return LAMINA_OK;
}

lamina_status lm_group_elementwise(lm_graph *graph, const lm_uses *uses, const lm_lowering *lowering) {
    group **member_of;
    LM_NEW(graph->arena, member_of, graph->tensor_count);
    LM_TRY(find_groups(graph, uses, lowering, member_of));
    for (int n = 0; n < graph->node_count; n++) {
        const lm_node *node = graph->nodes[n];
        const group *members = node->output[0] ? member_of[node->output[0]->id] : NULL;
        if (members && members->chain[0] == node && (members->leader || members->length > 1))
            LM_TRY(fuse_group(graph, members, member_of, &graph->nodes[n]));
    }
    return LAMINA_OK;
}
