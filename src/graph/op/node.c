/* Inferring and evaluating one node: all that is the same for every operator. */
#include "graph/op/family.h"

/* Whether the stored values are not the real ones in a type that references compute with. */
static bool is_encoded(const lm_tensor *tensor) {
    return tensor && (tensor->quant.count || tensor->type == LAMINA_FLOAT16);
}

static bool is_real(const lm_tensor *tensor) {
    return tensor && (tensor->quant.count || lm_type_is_float(tensor->type));
}

static bool is_shape_input(const lm_node *node, int index) {
    return index < 32 && lm_op_row_of(node->op)->shape_inputs >> index & 1U;
}

/* An input whose real values go into the result. */
static bool is_real_operand(const lm_node *node, int index) {
    return is_real(node->input[index]) && (index == 0 || !is_shape_input(node, index));
}

static bool any_encoded(lm_tensor *const *tensors, int count) {
    for (int i = 0; i < count; i++)
        if (is_encoded(tensors[i]))
            return true;
    return false;
}

static bool needs_real_view(const lm_node *node) {
    return lm_node_is(node, LM_OP_REAL) &&
           (any_encoded(node->input, node->input_count) || any_encoded(node->output, node->output_count));
}

static lamina_type output_type(const lm_node *node, int output) {
    const lm_op_entry *entry = lm_op_entry_of(node->op);
    if (entry->type)
        return entry->type(node, output);
    return lm_node_is(node, LM_OP_DYNAMIC) || !lm_input(node, 0) ? LAMINA_TYPE_UNKNOWN : node->input[0]->type;
}

static lamina_status unquantised_copy(const lm_tensor *tensor, lamina_type type, lm_arena *arena, lm_tensor **copy) {
    LM_NEW(arena, *copy, 1);
    **copy = (lm_tensor){.name = tensor->name, .type = type, .shape = tensor->shape};
    return LAMINA_OK;
}

/* The node with float32 in place of its encoded inputs. Without `all_data`, only what a shape rule reads is filled. */
static lamina_status view_inputs_as_real(const lm_node *node, bool all_data, lm_arena *arena, lm_node *view) {
    *view = *node;
    LM_ALLOCATED(view->input = lm_arena_copy(arena, node->input, (size_t)node->input_count, sizeof(lm_tensor *)));
    LM_ALLOCATED(view->output = lm_arena_copy(arena, node->output, (size_t)node->output_count, sizeof(lm_tensor *)));
    for (int i = 0; i < node->input_count; i++) {
        const lm_tensor *input = node->input[i];
        if (!is_encoded(input))
            continue;
        LM_TRY(unquantised_copy(input, LAMINA_FLOAT32, arena, &view->input[i]));
        if (input->data && (all_data || is_shape_input(node, i))) {
            LM_TRY(lm_tensor_alloc(view->input[i], arena));
            lm_tensor_to_reals(input, view->input[i]->data);
        }
    }
    return LAMINA_OK;
}

static lamina_status check_operator(const lm_node *node) {
    const lm_op_entry *entry = lm_op_entry_of(node->op);
    if (!entry->row.reference)
        return lm_unsupported("%s", node->unsupported ? node->unsupported : "the operator is not supported");
    LM_REQUIRE(node->input_count <= entry->row.max_inputs, "it has %d inputs, where at most %d fit", node->input_count,
               entry->row.max_inputs);
    for (int i = 0; i < entry->row.min_inputs; i++)
        LM_REQUIRE(lm_input(node, i), "input %d is missing", i);
    LM_REQUIRE(entry->may_omit_output || lm_output_of(node, 0), "its output is missing");
    return LAMINA_OK;
}

static lamina_status check_tensor(const lm_tensor *tensor) {
    const lm_quant *quant = &tensor->quant;
    LM_TRY_IN(lm_shape_check(&tensor->shape), "'%s'", tensor->name);
    if (quant->count)
        LM_TRY(lm_require_integer(tensor));
    LM_REQUIRE(quant->count <= 1 || (quant->axis >= 0 && quant->axis < tensor->shape.rank &&
                                     tensor->shape.dim[quant->axis] == quant->count),
               "'%s' has %d scales along axis %d of shape %s", tensor->name, quant->count, quant->axis,
               lm_shape_format(&tensor->shape).text);
    return LAMINA_OK;
}

static bool rule_can_run(const lm_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        const lm_tensor *input = node->input[i];
        if (input && (input->type == LAMINA_TYPE_UNKNOWN || !lm_shape_is_known(&input->shape)))
            return false;
        if (input && is_shape_input(node, i) && !input->data && lm_tensor_count(input))
            return false;
    }
    return !lm_node_is(node, LM_OP_DYNAMIC);
}

static bool operands_are_half(const lm_node *node) {
    bool any = false;
    for (int i = 0; i < node->input_count; i++) {
        if (is_real_operand(node, i) && node->input[i]->type != LAMINA_FLOAT16)
            return false;
        any |= is_real_operand(node, i);
    }
    return any;
}

/* Gives an output the type and shape that the rule found for its stand-in. */
static lamina_status adopt_output(const lm_node *node, const lm_tensor *found, lm_tensor *output) {
    const bool real = lm_node_is(node, LM_OP_REAL);
    const bool declared = output->quant.count || (node->op == LM_OP_CONVERT && output->type != LAMINA_TYPE_UNKNOWN);
    output->shape = found->shape;
    if (found->type == LAMINA_TYPE_UNKNOWN)
        return LAMINA_OK;
    LM_REQUIRE(!real || !output->quant.count || lm_type_is_float(found->type),
               "'%s' is quantised, and is made from integers that have no scale", output->name);
    if (declared && real)
        return LAMINA_OK;
    if (declared)
        return lm_require_type(output, found->type);
    const bool half = real && found->type == LAMINA_FLOAT32 && !lm_node_is(node, LM_OP_DYNAMIC);
    output->type = half && operands_are_half(node) ? LAMINA_FLOAT16 : found->type;
    return LAMINA_OK;
}

static lamina_status infer(lm_node *node, lm_arena *arena) {
    LM_TRY(check_operator(node));
    for (int i = 0; i < node->input_count; i++)
        if (node->input[i] && lm_shape_is_known(&node->input[i]->shape))
            LM_TRY(check_tensor(node->input[i]));
    lm_node view = *node;
    if (needs_real_view(node))
        LM_TRY(view_inputs_as_real(node, false, arena, &view));
    LM_NEW(arena, view.output, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        if (node->output[i])
            LM_TRY(unquantised_copy(node->output[i], node->output[i]->type, arena, &view.output[i]));
    for (int i = 0; i < node->output_count; i++) {
        if (node->output[i]) {
            view.output[i]->type = output_type(&view, i);
            view.output[i]->shape = LM_UNKNOWN_SHAPE;
        }
    }
    const bool shaped = rule_can_run(node);
    if (shaped)
        LM_TRY(lm_op_row_of(node->op)->infer(&view));
    for (int i = 0; i < node->output_count; i++) {
        if (!node->output[i])
            continue;
        LM_TRY(adopt_output(node, view.output[i], node->output[i]));
        if (shaped) {
            LM_REQUIRE(node->output[i]->shape.rank >= 0, "it has no output %d", i);
            LM_TRY(check_tensor(node->output[i]));
        }
    }
    return LAMINA_OK;
}

static lamina_status name_node_on_failure(const lm_node *node, lamina_status status) {
    LM_TRY_IN(status, "node '%s' (%s)", node->name, node->source_op ? node->source_op : lm_op_name(node->op));
    return LAMINA_OK;
}

lamina_status lm_node_infer(lm_node *node) {
    if (node->op == LM_OP_FUSED) {
        for (int i = 0; i < node->part_count; i++)
            LM_TRY(lm_node_infer(node->parts[i]));
        return LAMINA_OK;
    }
    lm_arena arena = {0};
    const lamina_status status = infer(node, &arena);
    lm_arena_free(&arena);
    return name_node_on_failure(node, status);
}

/* Whether every real operand and result has one encoding, which does not depend on an element's place. */
static bool encodings_agree(const lm_node *node) {
    const lm_tensor *first = lm_output_of(node, 0);
    if (!first || first->quant.count > 1 || output_type(node, 0) != first->type)
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (is_real_operand(node, i) && !lm_tensor_same_encoding(node->input[i], first))
            return false;
    for (int i = 1; i < node->output_count; i++)
        if (is_real(node->output[i]) && !lm_tensor_same_encoding(node->output[i], first))
            return false;
    for (int i = 1; i < node->output_count; i++)
        if (node->output[i] && output_type(node, i) != node->output[i]->type)
            return false;
    return true;
}

static bool takes_stored(const lm_node *node) {
    const lm_op_entry *entry = lm_op_entry_of(node->op);
    if (entry->takes_stored)
        return entry->takes_stored(node);
    return lm_node_is(node, LM_OP_MOVES) && !lm_has_clamp(node) && encodings_agree(node);
}

static void clamp_output(const lm_node *node) {
    lm_tensor *output = lm_output_of(node, 0);
    if (!output || !lm_has_clamp(node))
        return;
    float low, high;
    lm_clamp_of(node, &low, &high);
    const int64_t count = lm_tensor_count(output);
    if (output->type == LAMINA_FLOAT32) {
        float *values = output->data;
        for (int64_t i = 0; i < count; i++)
            values[i] = lm_bound(values[i], low, high);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        const double value = lm_tensor_number(output, i);
        if (value < low || value > high)
            lm_store_number(output, i, fmin(fmax(value, low), high));
    }
}

static lamina_status encode_output(const lm_tensor *computed, lm_arena *arena, lm_tensor *output) {
    if (!is_real(output)) {
        for (int64_t i = 0; i < lm_tensor_count(output); i++)
            lm_store_number(output, i, lm_tensor_number(computed, i));
        return LAMINA_OK;
    }
    float *reals = computed->data;
    if (computed->type != LAMINA_FLOAT32) {
        LM_NEW(arena, reals, lm_tensor_count(computed));
        lm_tensor_to_reals(computed, reals);
    }
    lm_tensor_from_reals(output, reals);
    return LAMINA_OK;
}

static lamina_status evaluate_on_reals(const lm_node *node, const lm_evaluator *evaluator) {
    lm_arena *arena = evaluator->scratch;
    lm_node view;
    if (node->op == LM_OP_CONVERT && node->output[0]->type == LAMINA_FLOAT32 && is_encoded(node->input[0])) {
        lm_tensor_to_reals(node->input[0], node->output[0]->data); /* weights come this way, and need no second copy */
        clamp_output(node);
        return LAMINA_OK;
    }
    LM_TRY(view_inputs_as_real(node, true, arena, &view));
    for (int i = 0; i < node->output_count && !lm_node_is(node, LM_OP_DYNAMIC); i++) {
        const lamina_type type = node->output[i] ? output_type(&view, i) : LAMINA_TYPE_UNKNOWN;
        if (type != LAMINA_TYPE_UNKNOWN && type != node->output[i]->type) {
            LM_TRY(unquantised_copy(node->output[i], type, arena, &view.output[i]));
            LM_TRY(lm_tensor_alloc(view.output[i], arena));
        }
    }
    LM_TRY(lm_op_row_of(node->op)->reference(&view, evaluator));
    clamp_output(&view);
    for (int i = 0; i < node->output_count; i++)
        if (view.output[i] != node->output[i])
            LM_TRY(encode_output(view.output[i], arena, node->output[i]));
    return LAMINA_OK;
}

static lamina_status evaluate(const lm_node *node, const lm_evaluator *evaluator) {
    LM_TRY(check_operator(node));
    const bool dynamic = lm_node_is(node, LM_OP_DYNAMIC);
    bool any_elements = dynamic;
    for (int i = 0; i < node->output_count && !dynamic; i++) {
        lm_tensor *output = node->output[i];
        if (output && !output->data)
            LM_TRY(lm_tensor_alloc(output, evaluator->results));
        any_elements |= output && lm_tensor_count(output);
    }
    if (!any_elements)
        return LAMINA_OK;
    const bool stored = takes_stored(node);
    if (!stored && (needs_real_view(node) || node->op == LM_OP_CONVERT))
        return evaluate_on_reals(node, evaluator);
    LM_TRY(lm_op_row_of(node->op)->reference(node, evaluator));
    if (!stored && lm_node_is(node, LM_OP_REAL))
        clamp_output(node);
    return LAMINA_OK;
}

/* With no shape rule to refuse it, an output too many shows only after the run. */
static lamina_status require_outputs(const lm_node *node) {
    for (int i = 0; i < node->output_count; i++)
        LM_REQUIRE(!node->output[i] || node->output[i]->data, "it has no output %d", i);
    return LAMINA_OK;
}

lamina_status lm_node_evaluate(const lm_node *node, const lm_evaluator *evaluator) {
    const lamina_status status = evaluate(node, evaluator);
    return name_node_on_failure(node, status == LAMINA_OK ? require_outputs(node) : status);
}
