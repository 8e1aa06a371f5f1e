/* Activations and normalisations that exporters spell out of float arithmetic. */
#include <math.h>

#include "pass/passes.h"

/* The nodes that a pattern has gone through. */
typedef struct trail {
    lm_node *node[16];
    int count;
} trail;

static lm_node *step_back(trail *path, const lm_tensor *tensor, lm_op op) {
    lm_node *node = lm_made_by(tensor, op);
    if (!node || path->count == LM_COUNT(path->node) || !lm_is_plain_float(tensor) ||
        !lm_is_plain_float(node->input[0]) ||
        (node->input_count > 1 && lm_node_is(node, LM_OP_ELEMENTWISE) && !lm_is_plain_float(node->input[1])))
        return NULL;
    return path->node[path->count++] = node;
}

static lm_node *plain_step_back(trail *path, const lm_tensor *tensor, lm_op op) {
    return lm_made_by(tensor, op) && !lm_has_clamp(tensor->producer) ? step_back(path, tensor, op) : NULL;
}

/* The operand that a binary node meets with one constant value, or NULL. */
static lm_tensor *beside_scalar(const lm_node *node, float *value) {
    for (int i = 1; node && i >= (node->op == LM_OP_ADD || node->op == LM_OP_MUL ? 0 : 1); i--) {
        const lm_tensor *scalar = node->input[i];
        if (scalar->data && lm_tensor_count(scalar) == 1 &&
            lm_shape_equal(&node->input[!i]->shape, &node->output[0]->shape)) {
            *value = lm_tensor_real(scalar, 0);
            return node->input[!i];
        }
    }
    return NULL;
}

/* Goes back through any multiplications by 1, then through one by another constant or a division, and keeps count in
 * `factor`. */
static lm_tensor *unscaled(trail *path, lm_tensor *tensor, float *factor) {
    const lm_op op = lm_made_by(tensor, LM_OP_DIV) ? LM_OP_DIV : LM_OP_MUL;
    float value;
    lm_tensor *before = beside_scalar(lm_made_by(tensor, op), &value);
    if (!before || !plain_step_back(path, tensor, op))
        return tensor;
    *factor = op == LM_OP_DIV ? *factor / value : *factor * value;
    return value == 1 ? unscaled(path, before, factor) : before;
}

/* Exporters print constants to four or five digits, or keep them in float16; those are left as they are. */
static bool is_about(float value, float wanted) {
    return fabsf(value - wanted) <= 2e-6f * wanted;
}

/* The activation `op` of x is x times this gate times `factor`. */
typedef struct gate {
    lm_op op;
    lm_tensor *x;
    float factor;
} gate;

static gate gate_of_sum(trail *path, const lm_node *add) {
    float addend = 0, slope = 1, low, high;
    lm_tensor *term = beside_scalar(add, &addend);
    lm_clamp_of(add, &low, &high);
    if (addend == 3 && low == 0 && high == 6)
        return (gate){LM_OP_HARD_SWISH, term, 1.0f / 6};
    const lm_node *erf = addend == 1 && !lm_has_clamp(add) ? plain_step_back(path, term, LM_OP_ERF) : NULL;
    lm_tensor *x = erf ? unscaled(path, erf->input[0], &slope) : NULL;
    return is_about(slope, (float)M_SQRT1_2) ? (gate){LM_OP_GELU, x, 0.5f} : (gate){0};
}

static gate gate_of(trail *path, const lm_tensor *tensor) {
    const lm_node *node;
    if ((node = step_back(path, tensor, LM_OP_ADD)))
        return gate_of_sum(path, node);
    if ((node = plain_step_back(path, tensor, LM_OP_SIGMOID)))
        return (gate){LM_OP_SWISH, node->input[0], 1};
    if ((node = plain_step_back(path, tensor, LM_OP_TANH)) &&
        (node = plain_step_back(path, node->input[0], LM_OP_SOFTPLUS)))
        return (gate){LM_OP_MISH, node->input[0], 1};
    if ((node = plain_step_back(path, tensor, LM_OP_HARD_SIGMOID)) &&
        is_about(lm_attr_float(node, "alpha", 0), 1.0f / 6) && lm_attr_float(node, "beta", 0.5f) == 0.5f)
        return (gate){LM_OP_HARD_SWISH, node->input[0], 1};
    return (gate){0};
}

static lamina_status take_origins(lm_graph *graph, const trail *path, lm_node *node) {
    for (int i = 0; i < path->count; i++)
        if (path->node[i] != node)
            LM_TRY(lm_move_origin(graph, path->node[i], node));
    return LAMINA_OK;
}

lamina_status lm_find_gated_activation(lm_graph *graph, lm_node *node) {
    for (int side = 0; side < 2 && (node->op == LM_OP_MUL || node->op == LM_OP_DIV) && !lm_has_clamp(node); side++) {
        trail path = {0};
        float factor = 1;
        const lm_tensor *whole = unscaled(&path, node->output[0], &factor);
        /* The last node may have taken the quantisation of its result. */
        const lm_node *product =
            whole == node->output[0] ? lm_made_by(whole, LM_OP_MUL) : plain_step_back(&path, whole, LM_OP_MUL);
        if (!product)
            break;
        const gate found = gate_of(&path, unscaled(&path, product->input[side], &factor));
        lm_tensor *x = product->input[!side];
        if (!found.x || (x != found.x && unscaled(&path, x, &factor) != found.x) || !is_about(factor, found.factor))
            continue;
        LM_TRY(take_origins(graph, &path, node));
        return lm_become(graph, node, found.op, found.x, NULL);
    }
    return LAMINA_OK;
}

/* What `mean` averages over its last axes, of which the first is `*axis`; or NULL. */
static lm_tensor *averaged(trail *path, const lm_tensor *mean, int *axis) {
    const lm_node *node = plain_step_back(path, mean, LM_OP_REDUCE_MEAN);
    unsigned axes;
    if (!node || lm_reduced_axes(node, &axes) != LAMINA_OK || !axes || mean->shape.rank != node->input[0]->shape.rank)
        return NULL;
    *axis = __builtin_ctz(axes);
    return axes + (1U << *axis) == 1U << mean->shape.rank ? node->input[0] : NULL;
}

static lm_tensor *squared(trail *path, const lm_tensor *square) {
    const lm_node *node;
    float power;
    if ((node = plain_step_back(path, square, LM_OP_MUL)))
        return node->input[0] == node->input[1] ? node->input[0] : NULL;
    lm_tensor *base = beside_scalar(plain_step_back(path, square, LM_OP_POW), &power);
    return base && power == 2 ? base : NULL;
}

/* (x - mean) / Sqrt(ReduceMean((x - mean)^2) + epsilon) */
lamina_status lm_find_layer_normalization(lm_graph *graph, lm_node *node) {
    trail path = {0};
    if (node->op != LM_OP_DIV || !plain_step_back(&path, node->output[0], LM_OP_DIV))
        return LAMINA_OK;
    const lm_node *centred = plain_step_back(&path, node->input[0], LM_OP_SUB);
    const lm_node *root = plain_step_back(&path, node->input[1], LM_OP_SQRT);
    float epsilon = 0;
    int axis = 0, same_axis = 0;
    if (!centred || !root || averaged(&path, centred->input[1], &axis) != centred->input[0])
        return LAMINA_OK;
    const lm_tensor *variance = beside_scalar(plain_step_back(&path, root->input[0], LM_OP_ADD), &epsilon);
    if (squared(&path, averaged(&path, variance, &same_axis)) != node->input[0] || axis != same_axis)
        return LAMINA_OK;
    lm_tensor *one;
    LM_TRY(lm_graph_add_constant(graph, "one", LAMINA_FLOAT32, (lamina_shape){0}, &(float){1}, &one));
    LM_TRY(take_origins(graph, &path, node));
    LM_TRY(lm_become(graph, node, LM_OP_LAYER_NORMALIZATION, centred->input[0], one));
    LM_TRY(lm_attr_set_int(node, graph->arena, "axis", axis));
    return lm_attr_set_float(node, graph->arena, "epsilon", epsilon);
}
