#include "cpu/chain.h"

typedef struct elementwise_step {
    lm_chain chain;
    lm_nest nest;
} elementwise_step;

static void run_planes(const void *work, const lm_step_run *run, const lm_plane *planes, int64_t rows,
                       int64_t columns) {
    lm_chain_run(&((const elementwise_step *)work)->chain, run->kernels, planes, rows, columns, run->scratch);
}

static void run_elementwise(const void *work, const lm_step_run *run) {
    lm_nest_run(&((const elementwise_step *)work)->nest, run, run_planes, work);
}

/* The operand whose layout the output follows: the largest, and a computed one before a constant. */
static int leading_operand(const lm_chain *chain) {
    int leader = 1;
    for (int i = 2; i < chain->operand_count; i++) {
        const lm_tensor *operand = chain->operands[i], *best = chain->operands[leader];
        if (2 * lm_tensor_count(operand) + !operand->data > 2 * lm_tensor_count(best) + !best->data)
            leader = i;
    }
    return leader;
}

/* Such a node joins no group, since a convolution cannot write float16. */
static bool converts_halves(const lm_node *node) {
    if (node->op != LM_OP_CONVERT && node->op != LM_OP_CAST)
        return false;
    const lamina_type from = node->input[0]->type, to = node->output[0]->type;
    return (from == LAMINA_FLOAT16 && to == LAMINA_FLOAT32) || (from == LAMINA_FLOAT32 && to == LAMINA_FLOAT16);
}

lamina_status lm_plan_elementwise(lm_planner *planner, const lm_node *node, bool *planned) {
    lm_node *single = (lm_node *)node;
    lm_node *const *nodes = node->op == LM_OP_FUSED ? node->parts : &single;
    if (!lm_cpu_can_chain(nodes[0]) && !converts_halves(node))
        return LAMINA_OK;
    elementwise_step *step;
    lm_view *views;
    LM_NEW(planner->arena, step, 1);
    const lm_chain *chain = &step->chain;
    LM_TRY(lm_chain_compile(planner, nodes, node->op == LM_OP_FUSED ? node->part_count : 1, NULL, &step->chain));
    LM_NEW(planner->arena, views, chain->operand_count);
    const lm_tensor *output = node->output[0];
    for (int i = 1; i < chain->operand_count; i++) {
        LM_TRY(lm_plan_read(planner, chain->operands[i], LM_ANY_LAYOUT, &views[i]));
        views[i] = lm_view_broadcast(&chain->operands[i]->shape, &views[i], &output->shape);
    }
    const lm_order order = lm_order_of(output, &views[leading_operand(chain)]);
    LM_TRY(lm_plan_write(planner, output, &order, &views[0]));
    step->nest = lm_nest_make(&output->shape, views, chain->operand_count);
    *planned = true;
    return lm_plan_add(planner, (lm_step){run_elementwise, step, chain->scratch_bytes,
                                          lm_tensor_count(output) * chain->cycles / 8, "elementwise", NULL});
}
