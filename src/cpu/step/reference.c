/* The fall-back: an operator's plain reference, on dense tensors. */
#include "cpu/planner.h"

/* The node has tensors of its own, whose data is set before each run. Inputs come first in both arrays. */
typedef struct reference_step {
    lm_node node;
    lm_tensor **tensors;
    lm_view *views;
} reference_step;

lamina_status lm_run_reference(const void *work, const lm_step_run *run, lm_arena *scratch) {
    const reference_step *step = work;
    for (int i = 0; i < step->node.input_count + step->node.output_count; i++)
        if (step->tensors[i])
            step->tensors[i]->data = lm_view_data(run, &step->views[i]);
    lm_arena_reset(scratch);
    return lm_node_evaluate(&step->node, &(lm_evaluator){.scratch = scratch, .results = scratch});
}

lamina_status lm_plan_reference(lm_planner *planner, const lm_node *node, bool *planned) {
    const int count = node->input_count + node->output_count;
    reference_step *step;
    LM_NEW(planner->arena, step, 1);
    LM_NEW(planner->arena, step->tensors, count);
    LM_NEW(planner->arena, step->views, count);
    step->node = *node;
    step->node.input = step->tensors;
    step->node.output = step->tensors + node->input_count;
    for (int i = 0; i < count; i++) {
        const bool is_input = i < node->input_count;
        const lm_tensor *tensor = is_input ? node->input[i] : node->output[i - node->input_count];
        if (!tensor)
            continue;
        LM_ALLOCATED(step->tensors[i] = lm_arena_copy(planner->arena, tensor, 1, sizeof *tensor));
        LM_TRY(is_input ? lm_plan_read(planner, tensor, LM_DENSE, &step->views[i])
                        : lm_plan_write(planner, tensor, NULL, &step->views[i]));
    }
    *planned = true;
    return lm_plan_add(planner, (lm_step){.work = step, .kernel = "reference"});
}
