#include "task/inspect.h"

#include "report/text.h"
#include "task/model_report.h"

static lamina_status describe_format(lm_report *report, const lm_graph *graph) {
    static const char *const names[] = {
        [LM_FORMAT_BUILT] = "built in", [LM_FORMAT_ONNX] = "ONNX", [LM_FORMAT_TFLITE] = "TFLite"};
    const char *text = names[graph->format];
    if (graph->format == LM_FORMAT_ONNX)
        LM_ALLOCATED(text = lm_arena_printf(report->arena, "%s, opset %d", text, graph->opset));
    if (graph->producer && *graph->producer)
        LM_ALLOCATED(text = lm_arena_printf(report->arena, "%s, from %s", text, graph->producer));
    return lm_report_add_detail(report, "Format", text);
}

/* "292: 60 Conv, 57 Sigmoid, ..." */
static lamina_status count_nodes(lm_report *report, const lm_report *nodes) {
    lm_op_total *totals;
    int count;
    lm_names counts = {0};
    LM_TRY(lm_report_by_op(nodes, &totals, &count));
    for (int i = 0; i < count; i++)
        LM_TRY(lm_names_add(&counts, report->arena,
                            lm_arena_printf(report->arena, "%d %s", totals[i].count, totals[i].op)));
    const char *list;
    LM_ALLOCATED(list = lm_text_join(report->arena, counts.items, counts.count, ", "));
    return lm_report_add_detail(report, "Nodes",
                                lm_arena_printf(report->arena, "%d%s%s", nodes->layer_count, count ? ": " : "", list));
}

static lamina_status list_unsupported(lm_report *report) {
    for (const lm_layer *layer = report->layers; layer < report->layers + report->layer_count; layer++)
        if (layer->reason)
            LM_TRY(lm_report_add_detail(
                report, "Cannot run",
                lm_arena_printf(report->arena, "%s (%s): %s", layer->name, layer->op, layer->reason)));
    return LAMINA_OK;
}

static lamina_status plan(lm_model_inputs *model) {
    LM_TRY(lm_model_inputs_start(model));
    LM_TRY_IN(lamina_session_prepare(model->session, model->inputs, NULL), "%s", model->path);
    return LAMINA_OK;
}

static lamina_status inspect(lm_model_inputs *model, const lm_report_options *options, const lm_task_io *io) {
    const lm_writer *writer;
    lm_graph *graph;
    lm_report *report, *nodes;
    LM_TRY(lm_report_writer(options, &writer));
    LM_TRY(lm_model_inputs_open(model, options->task.operands.items[0], &options->task));
    LM_TRY(lm_model_inputs_settle(model, io));
    LM_TRY(lm_model_inputs_infer(model, &graph));
    LM_TRY(lm_report_create(&model->arena, LM_SOURCE_INSPECTED, &report));
    LM_TRY(lm_report_create(&model->arena, LM_SOURCE_INSPECTED, &nodes));
    LM_TRY(lm_report_describe_model(report, model, graph));
    LM_TRY(lm_report_add_nodes(nodes, graph));
    LM_TRY(describe_format(report, model->graph));
    LM_TRY(count_nodes(report, nodes));
    report->tool = "Lamina " LAMINA_VERSION;

    const lamina_status planned = plan(model);
    const char *failure;
    LM_ALLOCATED(failure = lm_arena_string(&model->arena, planned == LAMINA_OK ? "" : lamina_last_error()));
    if (planned == LAMINA_ERROR_ARGUMENT)
        return planned;
    LM_TRY(planned == LAMINA_OK ? lm_report_add_plan(report, model) : lm_report_add_nodes(report, graph));
    if (planned != LAMINA_OK)
        LM_TRY(list_unsupported(report));
    LM_TRY(lm_report_check_scores(report, model->graph));
    LM_TRY(lm_report_output(report, options, io));
    return planned == LAMINA_OK ? planned : lm_fail(planned, "%s", failure);
}

lamina_status lm_task_inspect(const lm_report_options *options, const lm_task_io *io) {
    lm_model_inputs model = {0};
    const lamina_status status = inspect(&model, options, io);
    lm_model_inputs_close(&model);
    return status;
}
