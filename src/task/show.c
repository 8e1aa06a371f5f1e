#include "task/show.h"

#include <stdlib.h>
#include <strings.h>

#include "npu/target.h"
#include "report/compare.h"
#include "report/findings.h"
#include "report/match.h"
#include "report/read.h"
#include "report/text.h"
#include "task/model_report.h"

typedef struct reading {
    const lm_show_options *options;
    lm_task_io *io;
    lm_arena arena;
    lm_model_inputs model;
    lm_graph *graph; /* of --model, or NULL */
} reading;

static lamina_status open_model(reading *self) {
    const lm_show_options *options = self->options;
    if (!options->model)
        return LAMINA_OK;
    LM_TRY(lm_check_not_among(options->report.task.output, (lm_strings){(const char *[]){options->model}, 1}));
    LM_TRY(lm_model_inputs_open(&self->model, options->model, &options->report.task));
    LM_TRY(lm_model_inputs_settle(&self->model, self->io));
    return lm_model_inputs_infer(&self->model, &self->graph);
}

static lamina_status add_model(reading *self, const char *path, lm_report *report) {
    int matched;
    LM_TRY(lm_report_match_graph(report, self->graph, &matched));
    LM_REQUIRE(matched || !report->layer_count, "%s: none of its layers is named after a node or a tensor of %s", path,
               self->model.path);
    LM_TRY(lm_report_describe_model(report, &self->model, self->graph));
    LM_TRY(lm_report_check_scores(report, self->model.graph));
    return lm_names_add(&report->notes, report->arena,
                        lm_arena_printf(report->arena, "%d of %d layers were matched with the model's nodes.", matched,
                                        report->layer_count));
}

/* So that a finding's command can be copied as it stands: "Ethos_U55_128" is the target ethos-u55. */
static lamina_status name_target(lm_report *report) {
    if (!report->device || report->source != LM_SOURCE_IMPORTED || lm_report_detail(report, LM_DETAIL_TARGET))
        return LAMINA_OK;
    const char *device, *target;
    LM_ALLOCATED(device = lm_match_key(report->arena, report->device));
    for (int i = 0; lm_target_name(i); i++) {
        LM_ALLOCATED(target = lm_match_key(report->arena, lm_target_name(i)));
        if (strncasecmp(device, target, strlen(target)) == 0)
            return lm_report_add_detail(report, LM_DETAIL_TARGET, lm_target_name(i));
    }
    return LAMINA_OK;
}

static lamina_status read_report(reading *self, int operand, lm_report **report) {
    const char *path = self->options->report.task.operands.items[operand];
    LM_REQUIRE(!lm_names_model(path), "%s is a model, not a report; `lamina profile MODEL -o report.json` makes one",
               path);
    LM_TRY(lm_report_read(&self->arena, path, report));
    for (lm_report *series = *report; series; series = series->next) {
        LM_TRY(name_target(series));
        if (self->options->clock_mhz.given)
            lm_report_set_clock(series, self->options->clock_mhz.value);
        if (self->graph)
            LM_TRY(add_model(self, path, series));
    }
    return LAMINA_OK;
}

static lamina_status show(reading *self) {
    const lm_writer *writer;
    lm_report *report;
    LM_TRY(lm_report_writer(&self->options->report, &writer));
    LM_TRY(open_model(self));
    LM_TRY(read_report(self, 0, &report));
    return lm_report_output(report, &self->options->report, self->io);
}

static lamina_status parse_limit(const char *text, double *percent) {
    char *end;
    *percent = strtod(text, &end);
    if (end == text || !isfinite(*percent) || (*end && strcmp(end, "%") != 0))
        return lm_fail(LAMINA_ERROR_ARGUMENT, "--fail-above takes a percentage such as 5%%, not '%s'", text);
    return LAMINA_OK;
}

static lamina_status check_gate(const lm_group *total, double limit_percent, lm_task_io *io) {
    const double percent = 100 * lm_group_change_us(total) / total->sides[0].time_us;
    LM_REQUIRE(isfinite(percent), "--fail-above needs a total time in both reports");
    io->gate_failed = percent > limit_percent + 1e-9;
    if (io->gate_failed)
        lm_task_note(io, "B takes %+.1f%% against A, over the limit of %g%%%s", percent, limit_percent,
                     total->verdict == LM_VERDICT_WITHIN_NOISE ? ", though within the noise" : "");
    return LAMINA_OK;
}

typedef struct job {
    lm_comparison comparison;
    int format;
    lm_style style;
} job;

static lamina_status write_job(FILE *stream, void *context) {
    const job *self = context;
    return lm_comparison_write(&self->comparison, self->format, self->style, stream);
}

static lamina_status compare(reading *self) {
    const lm_show_options *options = self->options;
    lm_task_options task = options->report.task;
    job output = {.style = lm_report_style(&options->report, self->io)};
    double limit_percent = 0;
    if (!task.format && task.output && lm_has_extension(task.output, ".md"))
        task.format = "markdown";
    LM_TRY(lm_task_format(&task, lm_comparison_formats, &output.format));
    if (options->fail_above)
        LM_TRY(parse_limit(options->fail_above, &limit_percent));
    LM_TRY(open_model(self));
    lm_report *first, *second;
    LM_TRY(read_report(self, 0, &first));
    second = first->next;
    if (task.operands.count > 1)
        LM_TRY(read_report(self, 1, &second));
    if (!second)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "%s holds one series; give a second report", task.operands.items[0]);
    first->next = second->next = NULL;
    LM_TRY(lm_report_finish(first));
    LM_TRY(lm_report_finish(second));
    LM_TRY(lm_compare(first, second, &output.comparison));
    LM_TRY(lm_task_write(&task, self->io, write_job, &output));
    return options->fail_above ? check_gate(&output.comparison.total, limit_percent, self->io) : LAMINA_OK;
}

static lamina_status with_reading(lamina_status (*verb)(reading *self), const lm_show_options *options,
                                  lm_task_io *io) {
    reading self = {.options = options, .io = io};
    const lamina_status status = verb(&self);
    lm_model_inputs_close(&self.model);
    lm_arena_free(&self.arena);
    return status;
}

lamina_status lm_task_show(const lm_show_options *options, lm_task_io *io) {
    return with_reading(show, options, io);
}

lamina_status lm_task_compare(const lm_show_options *options, lm_task_io *io) {
    return with_reading(compare, options, io);
}
