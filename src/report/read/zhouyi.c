/* The graph.json of Arm China's Zhouyi compiler, which counts operations and holds no times. */
#include "report/read/json.h"
#include "report/read/readers.h"

static lamina_status read_node(lm_report *report, const json_t *node) {
    const json_t *members = json_object_get(node, "internal_nodes");
    lm_layer_part whole = {.name = ""};
    lm_layer *layer;
    LM_TRY(lm_json_get_text(node, "layer node name", report->arena, &whole.name));
    LM_TRY(lm_json_get_text(node, "op_type", report->arena, &whole.op));
    LM_TRY(json_array_size(members) ? lm_report_add_layer(report, whole.name, &layer)
                                    : lm_read_add_node(report, whole.name, &layer));
    layer->unit = LM_UNIT_NPU;
    layer->ops = lm_json_get_number(node, "ops_count");
    for (size_t i = 0; i < json_array_size(members); i++) {
        lm_layer_part part = {.name = "", .macs = NAN};
        LM_TRY(lm_json_get_text(json_array_get(members, i), "layer node name", report->arena, &part.name));
        LM_TRY(lm_json_get_text(json_array_get(members, i), "op_type", report->arena, &part.op));
        LM_PUSH(report->arena, layer->parts, layer->part_count, part);
        LM_TRY(lm_names_add(&layer->origin, report->arena, part.name));
        LM_TRY(lm_read_add_op(layer, report->arena, part.op));
    }
    layer->op = lm_text_or(layer->op, whole.op);
    return LAMINA_OK;
}

static lamina_status visit_graph(void *context, const json_t *root) {
    lm_report *report = context;
    const json_t *nodes;
    LM_TRY(lm_json_get_array(root, "nodes", &nodes));
    LM_TRY(lm_json_get_text(root, "graph_name", report->arena, &report->model));
    LM_TRY(lm_json_get_text(root, "platform target", report->arena, &report->device));
    for (size_t i = 0; i < json_array_size(nodes); i++)
        LM_TRY(read_node(report, json_array_get(nodes, i)));
    return lm_names_add(&report->notes, report->arena,
                        "This report holds no times. `lamina estimate MODEL --target zhouyi-z1` gives a bound.");
}

lamina_status lm_read_zhouyi(lm_report *report, char *text, char *marker) {
    return lm_json_visit_object(text, marker, visit_graph, report);
}
