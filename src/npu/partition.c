/* The partitioner: each operation is judged alone by the target's rules, as delegates and compilers do. */
#include "graph/op.h"
#include "npu/network.h"
#include "report/text.h"

static lamina_status refuse(lm_operation *operation, const char *reason) {
    operation->on_host = true;
    LM_ALLOCATED(operation->reason = reason);
    return LAMINA_OK;
}

static lamina_status judge(const lm_npu_network *network, lm_operation *operation) {
    const lm_target *target = network->target;
    const lm_node *node = operation->node;
    if (network->supposed.cut_off && network->supposed.cut_off[operation->index])
        return refuse(operation, "it is in the tail");
    if (network->supposed.replaced && network->supposed.replaced[operation->index] && operation->costed)
        return LAMINA_OK;
    if (!target->operators[operation->traits.kind])
        return refuse(operation, lm_arena_printf(network->arena, "operator is %s, which the target lacks",
                                                 lm_text_or(node->source_op, lm_op_name(node->op))));
    if (!operation->costed)
        return refuse(operation, "a shape depends on data; allowed: shapes known before the run");
    for (const lm_rule *rule = target->rules.items; rule < target->rules.items + target->rules.count; rule++) {
        operation->unmet = lm_selects(&rule->entry.selector, &operation->traits)
                               ? lm_first_unmet(&rule->require, &operation->traits)
                               : NULL;
        if (!operation->unmet)
            continue;
        operation->rule = rule;
        LM_TRY(refuse(operation, lm_describe_unmet(operation->unmet, &operation->traits, network->arena)));
        return rule->why ? refuse(operation, lm_arena_printf(network->arena, "%s (%s)", operation->reason, rule->why))
                         : LAMINA_OK;
    }
    return LAMINA_OK;
}

/* Whether the fault is in the tensor that the host handed over, rather than in the operation. */
static bool inherits_fault(const lm_operation *operation, const lm_value *input) {
    if (!operation->unmet)
        return !operation->costed && !lm_shape_is_known(&input->tensor->shape);
    const lm_property property = operation->unmet->property;
    const double actual = operation->traits.of[property];
    return (property == LM_HAS_RANK && actual == input->tensor->shape.rank) ||
           (property == LM_HAS_PRECISION && actual == input->precision && !operation->macs);
}

static void trace_root(lm_operation *operation) {
    for (int i = 0; i < operation->input_count && !operation->root; i++) {
        const lm_operation *producer = operation->inputs[i]->producer;
        if (producer && producer->on_host && inherits_fault(operation, operation->inputs[i]))
            operation->root = producer->root ? producer->root : producer;
    }
}

/* Each operation joins the earliest segment that has its inputs, which makes the fewest. */
static void place(lm_npu_network *network, lm_operation *operation) {
    operation->segment = operation->on_host != network->operations[0].on_host;
    for (int i = 0; i < operation->input_count; i++) {
        lm_value *input = operation->inputs[i];
        const lm_operation *producer = input->producer;
        const bool from_host = !producer || producer->on_host;
        bool *taken = operation->on_host ? &input->for_host : &input->for_npu;
        if (producer)
            operation->segment = (int)lm_max(operation->segment, producer->segment + (from_host != operation->on_host));
        if (from_host != operation->on_host && !*taken)
            network->crossing_bytes += lm_value_bytes(input);
        *taken = true;
    }
    if (operation->on_host)
        return;
    network->npu_segments = (int)lm_max(network->npu_segments, operation->segment / 2 + 1);
    for (int i = 0; i < operation->output_count; i++)
        network->crossing_bytes += operation->outputs[i]->as_output ? lm_value_bytes(operation->outputs[i]) : 0;
}

lamina_status lm_npu_partition(lm_npu_network *network) {
    for (int i = 0; i < network->operation_count; i++) {
        lm_operation *operation = &network->operations[i];
        LM_TRY(judge(network, operation));
        if (operation->on_host)
            trace_root(operation);
        place(network, operation);
    }
    return LAMINA_OK;
}
