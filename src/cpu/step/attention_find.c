#include "cpu/step/attention.h"
#include "cpu/step/panels.h"

static bool is_float(const lm_tensor *tensor) {
    return tensor->type == LAMINA_FLOAT32 && lm_tensor_count(tensor);
}

static int64_t extent_from_end(const lm_tensor *tensor, int place) {
    return tensor->shape.rank < place ? 0 : tensor->shape.dim[tensor->shape.rank - place];
}

static bool has_same_matrices(const lm_tensor *a, const lm_tensor *b) {
    return lm_tensor_count(a) == lm_tensor_count(b) && extent_from_end(a, 1) == extent_from_end(b, 1) &&
           extent_from_end(a, 2) == extent_from_end(b, 2);
}

static bool is_inside_group(const lm_uses *uses, const lm_tensor *tensor) {
    return tensor->producer && !lm_reader_count(uses, tensor);
}

/* The float node that makes `tensor` for one reader alone, or NULL. It joins the attention, unless its group has. */
static const lm_node *step_back(const lm_uses *uses, const lm_tensor *tensor, lm_attention *found) {
    const lm_node *node = tensor->producer;
    if (!node || !is_float(tensor) || found->node_count == LM_MAX_ATTENTION_NODES)
        return NULL;
    if (!is_inside_group(uses, tensor)) {
        if (!lm_sole_reader(uses, tensor))
            return NULL;
        found->nodes[found->node_count++] = node;
    }
    node = node->op == LM_OP_FUSED ? node->parts[node->part_count - 1] : node;
    return node->output_count == 1 && lm_input(node, 0) && is_float(node->input[0]) && !lm_has_clamp(node) ? node
                                                                                                           : NULL;
}

/* What the node scales by a moderate positive constant, which then joins `*scale`; or NULL. */
static const lm_tensor *unscaled(const lm_node *node, float *scale) {
    if (!node || (node->op != LM_OP_MUL && node->op != LM_OP_DIV))
        return NULL;
    const int side = node->op == LM_OP_MUL && node->input[0]->data;
    const lm_tensor *x = node->input[side], *factor = node->input[!side];
    if (!factor->data || lm_tensor_count(factor) != 1 || !is_float(x) ||
        !lm_shape_equal(&x->shape, &node->output[0]->shape))
        return NULL;
    const float value = lm_tensor_real(factor, 0), product = node->op == LM_OP_MUL ? *scale * value : *scale / value;
    if (!(product > 0x1p-20f && product < 0x1p20f))
        return NULL;
    *scale = product;
    return x;
}

static const lm_tensor *operand_of(const lm_uses *uses, const lm_tensor *given, lm_attention *found) {
    lm_attention longer = *found;
    const lm_tensor *before = unscaled(step_back(uses, given, &longer), &longer.scale);
    if (!before || is_inside_group(uses, before))
        return given;
    *found = longer;
    return before;
}

static bool is_product(const lm_node *node) {
    return lm_is_product_of_computed(node) && is_float(node->input[0]) && is_float(node->output[0]) &&
           !node->input[1]->data && !lm_has_clamp(node);
}

static bool trace_scores(const lm_uses *uses, const lm_tensor *scores, bool is_scaled, lm_attention *found);

static bool trace_sum(const lm_uses *uses, const lm_node *add, lm_attention *found) {
    for (int side = 0; side < 2 && found->bias_count < LM_MAX_SCORE_BIASES; side++) {
        const lm_tensor *scores = add->input[side], *bias = add->input[!side], *sum = add->output[0];
        lm_attention longer = *found;
        longer.biases[longer.bias_count] = bias;
        longer.biased_shapes[longer.bias_count++] = &sum->shape;
        if (is_float(bias) && !is_inside_group(uses, bias) && extent_from_end(bias, 1) == extent_from_end(sum, 1) &&
            has_same_matrices(scores, sum) && trace_scores(uses, scores, false, &longer)) {
            *found = longer;
            return true;
        }
    }
    return false;
}

/* Goes back through biases, then scales, and any reshapes of the outer axes, to the first product. */
static bool trace_scores(const lm_uses *uses, const lm_tensor *scores, bool is_scaled, lm_attention *found) {
    const lm_node *node = step_back(uses, scores, found);
    if (!node)
        return false;
    if (is_product(node)) {
        const lm_node *before = node->input[0]->producer;
        if (before && before->op == LM_OP_SOFTMAX) /* the product may end an attention of its own */
            return false;
        found->product = node;
        found->queries = operand_of(uses, node->input[0], found);
        found->keys = operand_of(uses, node->input[1], found);
        return true;
    }
    if (lm_is_reshape(node))
        return has_same_matrices(node->input[0], scores) && trace_scores(uses, node->input[0], is_scaled, found);
    if (node->op == LM_OP_ADD)
        return !is_scaled && trace_sum(uses, node, found);
    const lm_tensor *before = unscaled(node, &found->scale);
    return before && trace_scores(uses, before, true, found);
}

static bool is_softmax_of_rows(const lm_node *node) {
    unsigned axes;
    return node && node->op == LM_OP_SOFTMAX && lm_attr_float(node, "beta", 1) == 1 &&
           lm_reduced_axes(node, &axes) == LAMINA_OK && axes == 1U << (node->input[0]->shape.rank - 1);
}

bool lm_find_attention(const lm_planner *planner, const lm_node *last, lm_attention *found) {
    if (planner->cpu->fuse != LAMINA_FUSE_ALL || !is_product(last))
        return false;
    const lamina_shape *in = &last->input[0]->shape, *out = &last->output[0]->shape;
    const bool is_broadcast = lm_shape_product(in, 0, in->rank - 1) != lm_shape_product(out, 0, out->rank - 1);
    *found = (lm_attention){.scale = 1};
    const lm_node *softmax = step_back(&planner->layout.uses, last->input[0], found);
    return !is_broadcast && is_softmax_of_rows(softmax) &&
           trace_scores(&planner->layout.uses, softmax->input[0], false, found);
}

void lm_defer_attention(lm_planner *planner, const lm_node *node) {
    lm_attention found;
    if (lm_find_attention(planner, node, &found))
        for (int i = 0; i < found.node_count; i++)
            planner->is_deferred[found.nodes[i]->output[0]->id] = true;
}
