#include "task/model_report.h"

#include <sys/stat.h>

#include "base/machine.h"
#include "base/map.h"
#include "graph/op.h"
#include "report/findings.h"
#include "report/match.h"
#include "report/roles.h"
#include "report/text.h"
#include "vision/evidence.h"

static bool made_by(const lm_tensor *tensor, lm_op op) {
    return tensor && tensor->producer && tensor->producer->op == op;
}

static bool holds_integers(const lm_tensor *tensor) {
    return tensor && (tensor->quant.count || made_by(tensor, LM_OP_DEQUANTIZE_LINEAR) ||
                      (made_by(tensor, LM_OP_CONVERT) && holds_integers(lm_input(tensor->producer, 0))));
}

static bool is_integer_product(const lm_node *node) {
    return node->op == LM_OP_CONV_INTEGER || node->op == LM_OP_MATMUL_INTEGER;
}

static bool is_product(const lm_node *node) {
    return is_integer_product(node) || lm_node_is(node, LM_OP_SUMS) ||
           (node->op == LM_OP_QLINEAR && lm_op_row_of((lm_op)lm_attr_int(node, "op", 0))->flags & LM_OP_SUMS);
}

/* "float", "hybrid" (integer weights meet float activations) or "int8". */
static const char *kind_of(const lm_graph *graph) {
    int integer = 0, hybrid = 0;
    for (int i = 0; i < graph->node_count; i++) {
        const lm_node *node = graph->nodes[i];
        const lm_tensor *input = lm_input(node, 0);
        if (node->op == LM_OP_QLINEAR)
            integer++;
        else if (is_integer_product(node))
            *(made_by(input, LM_OP_DYNAMIC_QUANTIZE_LINEAR) ? &hybrid : &integer) += 1;
        else if (is_product(node) && holds_integers(lm_input(node, 1)))
            *(holds_integers(input) ? &integer : &hybrid) += 1;
    }
    if (hybrid > integer)
        return "hybrid";
    return integer || (graph->input_count && graph->inputs[0]->quant.count) ? "int8" : "float";
}

/* Shapes, indices, scales and zero points are not parameters. */
static bool is_parameter(const lm_node *node, int index) {
    const lm_tensor *tensor = node->input[index];
    if (!tensor || !tensor->data || tensor->shape.rank == 0 || tensor->type == LAMINA_INT64)
        return false;
    if (node->op == LM_OP_QUANTIZE_LINEAR || node->op == LM_OP_DEQUANTIZE_LINEAR)
        return index == 0;
    if (node->op == LM_OP_QLINEAR)
        return index % 3 == 0 && index + 2 < node->input_count;
    if (is_integer_product(node))
        return index < 2;
    return index >= 32 || !(lm_op_row_of(node->op)->shape_inputs & 1U << index);
}

static lamina_status count_parameters(const lm_graph *graph, lm_arena *arena, double *count) {
    bool *counted;
    LM_NEW(arena, counted, graph->tensor_count);
    *count = 0;
    for (int i = 0; i < graph->node_count; i++) {
        const lm_node *node = graph->nodes[i];
        for (int j = 0; j < node->input_count; j++) {
            if (is_parameter(node, j) && !counted[node->input[j]->id]) {
                counted[node->input[j]->id] = true;
                *count += (double)lm_tensor_count(node->input[j]);
            }
        }
    }
    return LAMINA_OK;
}

static lamina_status shape_text(const lamina_shape *shape, lm_arena *arena, const char **text) {
    if (shape->rank >= 0)
        LM_ALLOCATED(*text = lm_arena_string(arena, lm_shape_format(shape).text));
    return LAMINA_OK;
}

static lamina_status describe_ports(lm_tensor *const *tensors, int count, lm_arena *arena, lm_report_port **ports) {
    LM_NEW(arena, *ports, count);
    for (int i = 0; i < count; i++) {
        const lm_tensor *tensor = tensors[i];
        const bool scaled = tensor->quant.count == 1;
        (*ports)[i] = (lm_report_port){.name = tensor->name,
                                       .type = tensor->type ? lamina_type_name(tensor->type) : NULL,
                                       .scale = scaled ? tensor->quant.scale[0] : NAN,
                                       .zero_point = scaled ? (double)tensor->quant.zero[0] : NAN};
        LM_TRY(shape_text(&tensor->shape, arena, &(*ports)[i].shape));
    }
    return LAMINA_OK;
}

lamina_status lm_report_describe_model(lm_report *report, const lm_model_inputs *model, const lm_graph *graph) {
    struct stat file;
    report->model = model->path;
    report->kind = lm_text_or(report->kind, kind_of(model->graph));
    if (!lm_known(report->model_bytes) && stat(model->path, &file) == 0 && S_ISREG(file.st_mode))
        report->model_bytes = (double)file.st_size;
    if (model->graph->format == LM_FORMAT_BUILT)
        LM_TRY(lm_names_add(&report->notes, report->arena,
                            "The weights are random: timings are real and predictions are not."));
    report->input_count = graph->input_count;
    report->output_count = graph->output_count;
    LM_TRY(describe_ports(graph->inputs, graph->input_count, report->arena, &report->inputs));
    LM_TRY(describe_ports(graph->outputs, graph->output_count, report->arena, &report->outputs));
    return count_parameters(model->graph, report->arena, &report->parameters);
}

lamina_status lm_report_of_measurement(lm_model_inputs *model, lm_report **report) {
    lm_graph *graph;
    LM_TRY(lm_report_create(&model->arena, LM_SOURCE_MEASURED, report));
    (*report)->tool = "Lamina " LAMINA_VERSION;
    (*report)->remainder = "time between steps and run-to-run variation, less the cost of the per-layer timers";
    LM_TRY(lm_model_inputs_infer(model, &graph));
    return lm_report_describe_model(*report, model, graph);
}

static lamina_status index_name(lm_map *nodes, lm_arena *arena, const char *name, lm_node *node) {
    const char *key;
    LM_ALLOCATED(name);
    LM_ALLOCATED(key = lm_match_key(arena, name));
    return lm_map_put(nodes, arena, key, node);
}

/* TFLite's converter names a tensor after all that it fused, and the first of those is what other tools call it. */
static const char *first_name(lm_arena *arena, const char *name) {
    return strchr(name, ';') ? lm_arena_substring(arena, name, strcspn(name, ";")) : name;
}

/* By the match keys of their first names, their outputs' names and their own, each taking precedence over the last. */
static lamina_status index_nodes(const lm_graph *graph, lm_arena *arena, lm_map *nodes) {
    for (int i = 0; i < graph->node_count; i++)
        LM_TRY(index_name(nodes, arena, first_name(arena, graph->nodes[i]->name), graph->nodes[i]));
    for (int i = 0; i < graph->tensor_count; i++)
        if (graph->tensors[i]->producer && graph->tensors[i]->name)
            LM_TRY(index_name(nodes, arena, graph->tensors[i]->name, graph->tensors[i]->producer));
    for (int i = 0; i < graph->node_count; i++)
        LM_TRY(index_name(nodes, arena, graph->nodes[i]->name, graph->nodes[i]));
    return LAMINA_OK;
}

static lamina_status find_node(const lm_map *nodes, lm_arena *arena, const char *name, const lm_node **node) {
    const char *key;
    LM_ALLOCATED(key = lm_match_key(arena, name));
    *node = lm_map_get(nodes, key);
    return LAMINA_OK;
}

static lamina_status add_tensors(lm_layer *layer, lm_arena *arena, const lm_node *node) {
    if (strchr(node->name, ';'))
        LM_TRY(lm_names_add(&layer->tensors, arena, first_name(arena, node->name)));
    for (int i = 0; i < node->output_count; i++)
        if (node->output[i] && node->output[i]->name && strcmp(node->output[i]->name, node->name) != 0)
            LM_TRY(lm_names_add(&layer->tensors, arena, node->output[i]->name));
    return LAMINA_OK;
}

static double counted(int64_t count) {
    return count < 0 ? NAN : (double)count;
}

static lamina_status add_step(lm_report *report, const lamina_step *step, const lm_map *nodes) {
    lm_layer *layer;
    LM_TRY(lm_report_add_layer(report, step->name, &layer));
    layer->op = step->op;
    layer->kernel = step->kernel;
    layer->precision = step->precision;
    layer->reason = step->reason;
    layer->unit = step->unit && strcmp(step->unit, "gpu") == 0 ? LM_UNIT_GPU : LM_UNIT_CPU;
    layer->macs = counted(step->macs);
    layer->ops = counted(step->ops);
    layer->parameters = counted(step->parameters);
    layer->bytes_read = counted(step->bytes_read);
    layer->bytes_written = counted(step->bytes_written);
    layer->live_bytes = counted(step->live_bytes);
    for (int i = 0; i < step->origin_count; i++) {
        const lm_node *node;
        LM_TRY(lm_names_add(&layer->origin, report->arena, step->origin[i]));
        LM_TRY(find_node(nodes, report->arena, step->origin[i], &node));
        if (node)
            LM_TRY(add_tensors(layer, report->arena, node));
    }
    for (int i = 0; i < step->part_count; i++)
        LM_PUSH(report->arena, layer->parts, layer->part_count,
                (lm_layer_part){step->parts[i].name, step->parts[i].op, counted(step->parts[i].macs)});
    return shape_text(&step->shape, report->arena, &layer->shape);
}

lamina_status lm_report_add_plan(lm_report *report, const lm_model_inputs *model) {
    const lamina_plan *plan = lamina_session_plan(model->session);
    lm_map nodes = {0};
    LM_TRY(index_nodes(model->graph, report->arena, &nodes));
    LM_ALLOCATED(report->device = plan->gpu
                                      ? lm_arena_string(report->arena, plan->gpu)
                                      : lm_arena_printf(report->arena, "%s, %s", lm_processor_name().text, plan->isa));
    if (plan->driver)
        LM_TRY(lm_report_add_detail(report, LM_DETAIL_DRIVER, lm_arena_string(report->arena, plan->driver)));
    if (model->options->session.fuse != LAMINA_FUSE_ALL)
        LM_TRY(lm_report_add_detail(report, LM_DETAIL_FUSION,
                                    model->options->session.fuse == LAMINA_FUSE_OPS ? "ops" : "none"));
    report->threads = plan->threads;
    report->arena_bytes = (double)plan->arena_bytes;
    report->weight_bytes = (double)plan->weight_bytes;
    for (int i = 0; i < plan->step_count; i++)
        LM_TRY(add_step(report, &plan->steps[i], &nodes));
    return LAMINA_OK;
}

lamina_status lm_report_add_floors(lm_report *report, const lm_model_inputs *model) {
    LM_TRY(lamina_session_measure_floors(model->session));
    const lamina_plan *plan;
    LM_ALLOCATED(plan = lamina_session_plan(model->session));
    for (int i = 0; i < lm_min(plan->step_count, report->layer_count); i++)
        report->layers[i].floor_us = plan->steps[i].floor_us;
    return LAMINA_OK;
}

static bool shapes_known(lm_tensor *const *tensors, int count) {
    for (int i = 0; i < count; i++)
        if (tensors[i] && !lm_shape_is_known(&tensors[i]->shape))
            return false;
    return true;
}

static void add_cost(const lm_node *node, double *macs, double *ops) {
    if (node->op == LM_OP_UNSUPPORTED || !shapes_known(node->input, node->input_count) ||
        !shapes_known(node->output, node->output_count))
        return;
    const lm_cost cost = lm_node_cost(node);
    *macs = lm_known_sum(*macs, counted(cost.macs));
    *ops = lm_known_sum(*ops, counted(cost.ops));
}

static lamina_status add_source(lm_layer *layer, lm_arena *arena, const lm_node *node) {
    LM_TRY(lm_names_add(&layer->origin, arena, node->name));
    return add_tensors(layer, arena, node);
}

static const char *op_of(const lm_node *node) {
    return lm_text_or(node->source_op, lm_op_name(node->op));
}

lamina_status lm_report_add_nodes(lm_report *report, const lm_graph *graph) {
    for (int i = 0; i < graph->node_count; i++) {
        const lm_node *node = graph->nodes[i];
        lm_layer *layer;
        LM_TRY(lm_report_add_layer(report, node->name, &layer));
        LM_TRY(add_source(layer, report->arena, node));
        layer->op = op_of(node);
        layer->reason = node->unsupported;
        add_cost(node, &layer->macs, &layer->ops);
        if (lm_output_of(node, 0))
            LM_TRY(shape_text(&node->output[0]->shape, report->arena, &layer->shape));
    }
    return LAMINA_OK;
}

/* Tools name a fused convolution after its last node, so look up from there. */
static const lm_node *product_before(const lm_node *node, int depth) {
    if (!node || is_product(node))
        return node;
    const bool passes = depth > 0 && (lm_node_is(node, LM_OP_ELEMENTWISE) || node->op == LM_OP_BATCH_NORMALIZATION ||
                                      node->op == LM_OP_QUANTIZE_LINEAR || node->op == LM_OP_DEQUANTIZE_LINEAR);
    const lm_node *nearest = NULL;
    for (int i = 0; passes && i < node->input_count && i < 2; i++) {
        const lm_node *found = node->input[i] ? product_before(node->input[i]->producer, depth - 1) : NULL;
        if (found && (!nearest || found == node->input[i]->producer))
            nearest = found;
    }
    return nearest;
}

typedef struct matcher {
    lm_arena *arena;
    lm_map nodes;
    lm_map charged; /* a node that several layers share is counted in one of them */
} matcher;

static lamina_status charge(matcher *self, const lm_node *node, double *macs, double *ops) {
    if (lm_map_get(&self->charged, node->name))
        return LAMINA_OK;
    add_cost(node, macs, ops);
    return lm_map_put(&self->charged, self->arena, node->name, self);
}

static lamina_status match_layer(matcher *self, lm_layer *layer, bool *matched) {
    enum { LONGEST_EPILOGUE = 4 };
    const lm_names names = layer->origin;
    const bool multiplies = lm_role_multiplies(lm_layer_role(layer));
    const bool partition = layer->op && strcasestr(layer->op, "delegate"); /* it names its outputs alone */
    const lm_node *last = NULL;
    bool has_product = false;
    double macs = NAN, ops = NAN;
    layer->origin = (lm_names){0};
    for (int i = 0; i < names.count; i++) {
        const lm_node *node;
        LM_TRY(find_node(&self->nodes, self->arena, names.items[i], &node));
        LM_TRY(node ? add_source(layer, self->arena, node) : lm_names_add(&layer->origin, self->arena, names.items[i]));
        if (node && !partition && (multiplies || !layer->op || !is_product(node)))
            LM_TRY(charge(self, node, &macs, &ops));
        has_product |= node && is_product(node);
        last = node ? node : last;
    }
    *matched = last != NULL;
    if (!last)
        return LAMINA_OK;
    const lm_node *product = multiplies && !has_product ? product_before(last, LONGEST_EPILOGUE) : NULL;
    if (product && !lm_map_get(&self->charged, product->name)) {
        LM_TRY(add_source(layer, self->arena, product));
        LM_TRY(charge(self, product, &macs, &ops));
    }
    layer->op = lm_text_or(layer->op, op_of(last));
    layer->macs = lm_known_or(layer->macs, macs);
    layer->ops = lm_known_or(layer->ops, ops);
    return layer->shape || !lm_output_of(last, 0) ? LAMINA_OK
                                                  : shape_text(&last->output[0]->shape, self->arena, &layer->shape);
}

lamina_status lm_report_match_graph(lm_report *report, const lm_graph *graph, int *matched) {
    matcher self = {.arena = report->arena};
    LM_TRY(index_nodes(graph, self.arena, &self.nodes));
    const double stated_ops = lm_report_sum(report, ops);
    bool on_npu = false;
    *matched = 0;
    for (int i = 0; i < report->layer_count; i++) {
        bool found;
        LM_TRY(match_layer(&self, &report->layers[i], &found));
        *matched += found;
        on_npu |= report->layers[i].unit == LM_UNIT_NPU;
    }
    /* Layers that did not match would be missing from a sum over the layers. */
    double macs = NAN, ops = NAN;
    for (int i = 0; i < graph->node_count; i++)
        add_cost(graph->nodes[i], &macs, &ops);
    report->macs = lm_known_or(report->macs, macs);
    report->ops = lm_known_or(report->ops, lm_known_or(stated_ops, ops));
    if (on_npu && *matched && strcmp(kind_of(graph), "hybrid") == 0)
        lm_report_blame_hybrid(report);
    return LAMINA_OK;
}

lamina_status lm_report_check_scores(lm_report *report, const lm_graph *graph) {
    lm_collapse collapse;
    LM_TRY(lm_find_collapsed_scores(report->arena, graph, &collapse));
    for (int i = 0; i < report->finding_count; i++)
        if (report->findings[i].kind == LM_FINDING_COLLAPSED_SCORES)
            return LAMINA_OK;
    if (!collapse.tensor)
        return LAMINA_OK;
    lm_finding finding = {.kind = LM_FINDING_COLLAPSED_SCORES, .text = collapse.text, .saves_us = NAN};
    const lm_node *producer = collapse.tensor->producer;
    for (int i = 0; producer && i < report->layer_count; i++)
        for (int j = 0; j < report->layers[i].origin.count; j++)
            if (strcmp(report->layers[i].origin.items[j], producer->name) == 0)
                LM_PUSH(report->arena, finding.layers, finding.layer_count, i);
    LM_PUSH(report->arena, report->findings, report->finding_count, finding);
    return LAMINA_OK;
}
