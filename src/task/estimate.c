#include "task/estimate.h"

#include <stdlib.h>

#include "npu/estimate.h"
#include "task/model_report.h"
#include "task/table_output.h"

typedef struct result {
    lm_target *target;
    lm_npu_network network;
    lm_report *report;
    int misses; /* layers that are not on the NPU */
} result;

lamina_status lm_model_inputs_plan(lm_model_inputs *model, const lm_target *target, const lm_task_io *io,
                                   lm_npu_network *network) {
    lm_graph *graph;
    LM_TRY(lm_model_inputs_settle(model, io));
    LM_TRY(lm_model_inputs_infer(model, &graph));
    LM_TRY_IN(lm_npu_plan(&model->arena, target, graph, (lm_supposition){0}, network), "%s", model->path);
    return LAMINA_OK;
}

static lamina_status estimate_on(lm_model_inputs *model, const lm_task_io *io, result *one) {
    LM_TRY(lm_model_inputs_plan(model, one->target, io, &one->network));
    LM_TRY(lm_report_create(&model->arena, LM_SOURCE_ESTIMATED, &one->report));
    lm_report *report = one->report;
    report->tool = "Lamina " LAMINA_VERSION;
    LM_TRY(lm_report_describe_model(report, model, one->network.graph));
    report->notes.count = 0; /* they speak of real timings */
    LM_TRY(lm_report_add_network(report, &one->network));
    LM_TRY(lm_report_advise(report, &one->network));
    for (int i = 0; i < report->layer_count; i++)
        one->misses += report->layers[i].unit != LM_UNIT_NPU;
    return lm_report_check_scores(report, model->graph);
}

static bool is_bound(const result *one) {
    return one->target->calibration.evidence == LM_UNCALIBRATED;
}

/* A bound cannot be ranked among estimates, so it comes after them. */
static int fastest_first(const void *left, const void *right) {
    const result *a = left, *b = right;
    const double x = a->report->total_us, y = b->report->total_us;
    return is_bound(a) != is_bound(b) ? is_bound(a) - is_bound(b) : (x > y) - (x < y);
}

static void add_rank(lm_grid *grid, const result *one) {
    const lm_report *report = one->report;
    const lm_npu_time time = lm_npu_time_of(&one->network);
    double saves_us = 0;
    for (int i = 0; i < report->finding_count; i++)
        saves_us = fmax(saves_us, report->findings[i].upper_bound ? 0 : report->findings[i].saves_us);
    lm_grid_add(grid, one->target->name);
    const double times[] = {time.total_us, time.npu_us, time.host_us + time.crossing_us,
                            saves_us > LM_LEAST_GAIN * time.total_us ? time.total_us - saves_us : NAN};
    for (int i = 0; i < LM_COUNT(times); i++)
        lm_grid_add(grid, lm_as_fixed(times[i] / 1e3, 2).text);
    lm_grid_printf(grid, "%d", one->misses);
    lm_grid_add(grid, lm_as_share(report->error_percent, 100).text);
    lm_grid_add(grid, lm_target_basis(one->target));
}

static lamina_status rank(result *results, int count, const lm_report_options *options, const lm_task_io *io) {
    static const lm_column columns[] = {{.title = "Target"},
                                        {"Estimate ms", .number = true},
                                        {"Accelerator ms", .number = true},
                                        {"Host ms", .number = true},
                                        {"After best fix ms", .number = true},
                                        {"Layers off NPU", .number = true},
                                        {"Left-out error", .number = true},
                                        {.title = "Calibrated on"}};
    const lm_writer *writer;
    lm_grid grid = {.arena = results->report->arena, .columns = columns, .column_count = LM_COUNT(columns)};
    qsort(results, (size_t)count, sizeof *results, fastest_first);
    for (int i = 0; i < count; i++) {
        results[i].report->next = i + 1 < count ? results[i + 1].report : NULL;
        add_rank(&grid, &results[i]);
    }
    LM_TRY(lm_report_writer(options, &writer));
    return lm_is_table_format(writer->name) ? lm_table_output(&grid, writer->name, &options->task, io)
                                            : lm_report_output(results->report, options, io);
}

static void check_gate(const result *one, lm_task_io *io) {
    const lm_layer *first = one->report->layers;
    if (!one->misses)
        return;
    while (first->unit == LM_UNIT_NPU)
        first++;
    io->gate_failed = true;
    lm_task_note(io, "%s: %d layer%s not on the NPU; the first is %s: %s", one->target->name, one->misses,
                 one->misses == 1 ? " is" : "s are", first->name, first->reason);
}

static lamina_status estimate(lm_arena *arena, lm_model_inputs *model, const lm_estimate_options *options,
                              lm_task_io *io) {
    const lm_task_options *task = &options->report.task;
    const lm_writer *writer;
    if (!options->target)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "name a target with --target NAME, or all; 'lamina targets' lists them");
    const bool all = strcmp(options->target, "all") == 0;
    LM_TRY(lm_report_writer(&options->report, &writer));
    LM_TRY(lm_check_not_among(task->output, (lm_strings){(const char *[]){options->target}, 1}));
    result *results = NULL;
    int count = 0;
    while (all ? lm_target_name(count) != NULL : !count) {
        result one = {0};
        LM_TRY(lm_target_load(arena, all ? lm_target_name(count) : options->target, &one.target));
        LM_PUSH(arena, results, count, one);
    }
    LM_TRY(lm_model_inputs_open(model, task->operands.items[0], task));
    for (int i = 0; i < count; i++)
        LM_TRY(estimate_on(model, i ? NULL : io, &results[i]));
    LM_TRY(all ? rank(results, count, &options->report, io) : lm_report_output(results->report, &options->report, io));
    for (int i = 0; i < count && options->require_npu; i++)
        check_gate(&results[i], io);
    return LAMINA_OK;
}

lamina_status lm_task_estimate(const lm_estimate_options *options, lm_task_io *io) {
    lm_arena arena = {0};
    lm_model_inputs model = {0};
    const lamina_status status = estimate(&arena, &model, options, io);
    lm_model_inputs_close(&model);
    lm_arena_free(&arena);
    return status;
}
