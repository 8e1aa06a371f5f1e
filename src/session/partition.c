/* Even levels are the CPU's and odd ones the GPU's. Each node takes the first level of its device that its inputs
 * allow, and a level is a stage. */
#include "session/partition.h"

#include "cpu/backend.h"
#include "gpu/backend.h"

static bool either_can_chain(const lm_node *node) {
    return lm_gpu_can_chain(node) || lm_cpu_can_chain(node);
}

static bool either_can_lead(const lm_node *node) {
    return lm_gpu_can_lead(node) || lm_cpu_can_lead(node);
}

lm_lowering lm_lowering_for_gpu(lamina_fuse fuse) {
    return (lm_lowering){.fuse = fuse, .can_chain = either_can_chain, .can_lead = either_can_lead};
}

typedef struct splitter {
    const lm_graph *graph;
    const char **refusals; /* by node */
    int *levels;           /* by node */
    int *made_in;          /* by tensor id: a level, or -1 for the graph's inputs and constants */
    int level_count;
} splitter;

static void assign_levels(splitter *self) {
    const lm_graph *graph = self->graph;
    for (int i = 0; i < graph->tensor_count; i++)
        self->made_in[i] = -1;
    self->level_count = 0;
    for (int n = 0; n < graph->node_count; n++) {
        const lm_node *node = graph->nodes[n];
        int level = 0;
        for (int i = 0; i < node->input_count; i++)
            level = node->input[i] ? (int)lm_max(level, self->made_in[node->input[i]->id]) : level;
        level += level % 2 != !self->refusals[n];
        for (int i = 0; i < node->output_count; i++)
            if (node->output[i])
                self->made_in[node->output[i]->id] = level;
        self->levels[n] = level;
        self->level_count = (int)lm_max(self->level_count, level + 1);
    }
}

static bool multiplies(const lm_node *node) {
    return lm_node_cost(node->part_count ? node->parts[0] : node).macs > 0;
}

/* Beside fall-backs, a GPU stage that only moves or maps values would cost more in transfers than it saves. */
static lamina_status demote_light_stages(splitter *self) {
    const lm_graph *graph = self->graph;
    bool *is_heavy, has_fallback = false;
    LM_NEW(graph->arena, is_heavy, self->level_count);
    for (int n = 0; n < graph->node_count; n++) {
        has_fallback |= self->refusals[n] != NULL;
        is_heavy[self->levels[n]] |= multiplies(graph->nodes[n]);
    }
    for (int n = 0; n < graph->node_count && has_fallback; n++)
        if (!self->refusals[n] && !is_heavy[self->levels[n]])
            self->refusals[n] = "it lies among fall-backs, and is too light to pay for its transfers";
    assign_levels(self);
    return LAMINA_OK;
}

static bool cpu_can_fuse(const lm_node *node) {
    for (int i = 0; i < node->part_count; i++)
        if (!lm_cpu_can_chain(node->parts[i]) && (i > 0 || !lm_cpu_can_lead(node->parts[i])))
            return false;
    return true;
}

static lamina_status add_node(lm_stage *stage, lm_node *node, const char *refusal, const char **reasons) {
    const bool is_parted = refusal && !cpu_can_fuse(node);
    for (int i = 0; i < node->output_count; i++)
        if (node->output[i])
            reasons[node->output[i]->id] = refusal;
    for (int i = 0; i < node->input_count; i++)
        if (node->input[i] && node->input[i]->producer && !reasons[node->input[i]->id])
            reasons[node->input[i]->id] = refusal;
    for (int i = 0; i < node->part_count; i++) {
        reasons[node->parts[i]->output[0]->id] = refusal;
        if (is_parted) {
            node->parts[i]->output[0]->producer = node->parts[i];
            LM_TRY(lm_graph_add_node(&stage->graph, node->parts[i]));
        }
    }
    return is_parted ? LAMINA_OK : lm_graph_add_node(&stage->graph, node);
}

/* Makes the level that computes the tensor hand it over. */
static lamina_status hand_over(const splitter *self, lm_stage *by_level, bool *is_handed, lm_tensor *tensor) {
    if (self->made_in[tensor->id] < 0 || is_handed[tensor->id])
        return LAMINA_OK;
    is_handed[tensor->id] = true;
    return lm_graph_add_output(&by_level[self->made_in[tensor->id]].graph, tensor);
}

static lamina_status connect(const splitter *self, lm_stage *by_level) {
    const lm_graph *graph = self->graph;
    bool *is_handed;
    int *taken_by; /* the latest level, plus 1 */
    LM_NEW(graph->arena, is_handed, graph->tensor_count);
    LM_NEW(graph->arena, taken_by, graph->tensor_count);
    for (int level = 0; level < self->level_count; level++) {
        lm_graph *stage = &by_level[level].graph;
        for (int n = 0; n < stage->node_count; n++)
            for (int i = 0; i < stage->nodes[n]->input_count; i++) {
                lm_tensor *input = stage->nodes[n]->input[i];
                const bool is_shared = input && !input->data && self->made_in[input->id] != level &&
                                       (self->made_in[input->id] >= 0 || !input->producer);
                if (!is_shared || taken_by[input->id] == level + 1)
                    continue;
                taken_by[input->id] = level + 1;
                LM_TRY(lm_graph_add_input(stage, input));
                LM_TRY(hand_over(self, by_level, is_handed, input));
            }
    }
    for (int i = 0; i < graph->output_count; i++)
        LM_TRY(hand_over(self, by_level, is_handed, graph->outputs[i]));
    return LAMINA_OK;
}

lamina_status lm_partition_graph(const lm_graph *graph, lm_partition *partition) {
    splitter self = {.graph = graph};
    *partition = (lm_partition){0};
    LM_NEW(graph->arena, self.refusals, graph->node_count);
    LM_NEW(graph->arena, self.levels, graph->node_count);
    LM_NEW(graph->arena, self.made_in, graph->tensor_count);
    LM_NEW(graph->arena, partition->reasons, graph->tensor_count);
    for (int n = 0; n < graph->node_count; n++)
        self.refusals[n] = lm_gpu_refusal(graph->nodes[n]);
    assign_levels(&self);
    LM_TRY(demote_light_stages(&self));
    LM_NEW(graph->arena, partition->stages, self.level_count);
    for (int level = 0; level < self.level_count; level++)
        partition->stages[level] = (lm_stage){{.arena = graph->arena,
                                               .name = graph->name,
                                               .tensors = graph->tensors,
                                               .tensor_count = graph->tensor_count},
                                              .is_on_gpu = level % 2};
    for (int n = 0; n < graph->node_count; n++)
        LM_TRY(add_node(&partition->stages[self.levels[n]], graph->nodes[n], self.refusals[n], partition->reasons));
    LM_TRY(connect(&self, partition->stages));
    for (int level = 0; level < self.level_count; level++)
        if (partition->stages[level].graph.output_count)
            partition->stages[partition->count++] = partition->stages[level];
    return LAMINA_OK;
}
