#include "task/targets.h"

#include <stdlib.h>

#include "npu/fit.h"
#include "report/read.h"
#include "task/estimate.h"
#include "task/json.h"
#include "task/table_output.h"

enum { FIRST_PAIR = 2 };

typedef struct fitting {
    const lm_targets_options *options;
    lm_task_io *io;
    lm_arena arena;
    lm_target *target;
    lm_model_inputs *models;
    lm_observation *observations;
    int count;
} fitting;

static json_t *rounded(double value, double steps) {
    return lm_json_number(round(value * steps) / steps);
}

static json_t *errors_json(lm_errors errors) {
    return json_pack("{so so}", "in_sample", rounded(errors.in_sample, 10), "left_out", rounded(errors.left_out, 10));
}

static lamina_status write_json(FILE *stream, void *json) {
    return lm_json_print(stream, json);
}

static lamina_status add_listed(lm_arena *arena, const char *name, lm_grid *grid, json_t *array) {
    lm_target *target;
    LM_TRY(lm_target_load(arena, name, &target));
    lm_grid_add(grid, name);
    lm_grid_add(grid, target->chip);
    lm_grid_add(grid, lm_as_exact(target->npu.mhz).text);
    lm_grid_add(grid, lm_as_exact(target->npu.macs_per_cycle).text);
    lm_grid_add(grid, lm_as_share(lm_target_error(target), 100).text);
    lm_grid_add(grid, lm_target_basis(target));
    return lm_json_append(array,
                          json_pack("{ss ss? sf so ss so}", "name", name, "chip", target->chip, "mhz", target->npu.mhz,
                                    "macs_per_cycle", lm_json_number(target->npu.macs_per_cycle), "calibration",
                                    lm_target_calibration(target, arena), "error_percent",
                                    lm_json_number(lm_target_error(target))));
}

static lamina_status list(fitting *self) {
    static const lm_column columns[] = {{.title = "Target"},
                                        {.title = "Chip"},
                                        {"MHz", .number = true},
                                        {"MACs/cycle", .number = true},
                                        {"Left-out error", .number = true},
                                        {.title = "Calibrated on"}};
    const lm_task_options *task = &self->options->report.task;
    const lm_writer *writer;
    LM_TRY(lm_report_writer(&self->options->report, &writer));
    const bool as_table = lm_is_table_format(writer->name);
    if (!as_table && strcmp(writer->name, "json") != 0)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "the list comes as text, markdown, csv or json, not %s", writer->name);
    lm_grid grid = {.arena = &self->arena, .columns = columns, .column_count = LM_COUNT(columns)};
    json_t *array = json_array();
    lamina_status status = LAMINA_OK;
    for (int i = 0; lm_target_name(i) && status == LAMINA_OK; i++)
        status = add_listed(&self->arena, lm_target_name(i), &grid, array);
    if (status == LAMINA_OK)
        status = as_table ? lm_table_output(&grid, writer->name, task, self->io)
                          : lm_task_write(task, self->io, write_json, array);
    json_decref(array);
    return status;
}

static lamina_status write_file(FILE *stream, void *context) {
    const lm_target *target = context;
    fwrite(target->file.data, 1, target->file.size, stream);
    return LAMINA_OK;
}

/* "1.463ms", "850us", "0.2s" or "72fps" in microseconds; NaN for anything else. */
static double parse_total(const char *text) {
    char *unit;
    const double number = strtod(text, &unit);
    unit += strspn(unit, " ");
    return strcmp(unit, "us") == 0    ? number
           : strcmp(unit, "ms") == 0  ? number * 1e3
           : strcmp(unit, "s") == 0   ? number * 1e6
           : strcmp(unit, "fps") == 0 ? 1e6 / number
                                      : NAN;
}

static const char *const *pair_of(const fitting *self, int index) {
    return self->options->report.task.operands.items + FIRST_PAIR + 2 * (size_t)index;
}

static lamina_status observe(fitting *self, int index) {
    const char *const *pair = pair_of(self, index);
    lm_observation *observation = &self->observations[index];
    *observation = (lm_observation){.total_us = parse_total(pair[1]), .host_us = NAN};
    LM_TRY(lm_model_inputs_open(&self->models[index], pair[0], &self->options->report.task));
    LM_TRY(lm_model_inputs_plan(&self->models[index], self->target, self->io, &observation->network));
    LM_REQUIRE(observation->network.npu_segments || self->options->measured, "%s: none of it runs on this NPU",
               pair[0]);
    if (lm_known(observation->total_us))
        return observation->total_us > 0 && isfinite(observation->total_us)
                   ? LAMINA_OK
                   : lm_fail(LAMINA_ERROR_ARGUMENT, "'%s' is not a time that a run can take", pair[1]);
    lm_report *report;
    LM_TRY(lm_report_read(&self->arena, pair[1], &report));
    LM_TRY(lm_observe_report(observation, report));
    LM_REQUIRE(observation->matched || lm_known(observation->total_us),
               "%s: it has no total, and no timed row that is named after a node of %s", pair[1], pair[0]);
    if (!observation->matched)
        lm_task_note(self->io, "%s: no timed row is named after a node of %s, so only its total is used", pair[1],
                     pair[0]);
    return LAMINA_OK;
}

static json_t *source_json(const fitting *self, int index) {
    const lm_observation *one = &self->observations[index];
    const char *const *pair = pair_of(self, index);
    return json_pack("{so so si so so so}", "model", lm_json_text(basename(pair[0])), "times",
                     lm_json_text(basename(pair[1])), "rows", one->matched, "ms", lm_json_number(one->total_us / 1e3),
                     "in_sample", lm_json_number(one->fitted_us / 1e3), "left_out",
                     lm_json_number(one->left_out_us / 1e3));
}

static lamina_status write_fitted(FILE *stream, void *context) {
    const fitting *self = context;
    const lm_calibration *calibration = &self->target->calibration;
    json_t *sources = json_array();
    bool whole = true;
    for (int i = 0; i < self->count; i++)
        whole &= json_array_append_new(sources, source_json(self, i)) == 0;
    json_t *record = json_pack("{ss so so so so}", "evidence", lm_evidence_names[calibration->evidence], "data",
                               lm_json_text(calibration->data), "totals", errors_json(calibration->totals),
                               "convolutions", errors_json(calibration->convolutions), "sources", sources);
    if (!whole) {
        json_decref(record);
        return lm_out_of_memory();
    }
    return lm_target_write(self->target, record, stream);
}

static void note_errors(const fitting *self, const char *what, lm_errors errors) {
    if (lm_known(errors.in_sample))
        lm_task_note(self->io, "median error on %s: %s in the fit, %s left out of it", what,
                     lm_as_share(errors.in_sample, 100).text,
                     lm_text_or(lm_as_share(errors.left_out, 100).text, "none"));
}

static lamina_status fit(fitting *self) {
    const lm_targets_options *options = self->options;
    const lm_strings operands = options->report.task.operands;
    if (operands.count < FIRST_PAIR + 2 || operands.count % 2)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "usage: lamina targets fit TARGET MODEL TIMES [MODEL TIMES]..., "
                                              "where TIMES is a report or a total such as 1.46ms or 72fps");
    LM_TRY(lm_target_load(&self->arena, operands.items[1], &self->target));
    lm_target *target = self->target;
    LM_REQUIRE(target->coefficient_count, "%s: nothing is left to the fit; write a rate as {\"start\": NUMBER}",
               target->given);
    for (int i = 0; i < target->coefficient_count; i++) /* so that fitting again gives the same */
        *target->coefficients[i].value = target->coefficients[i].start;
    const int count = (operands.count - FIRST_PAIR) / 2;
    target->calibration.evidence = options->measured ? LM_MEASUREMENT : LM_VENDOR_ESTIMATE;
    LM_ALLOCATED(target->calibration.data =
                     options->data ? options->data
                                   : lm_arena_printf(&self->arena, "%d network%s", count, lm_plural(count)));
    LM_NEW(&self->arena, self->models, count);
    LM_NEW(&self->arena, self->observations, count);
    self->count = count;
    for (int i = 0; i < count; i++)
        LM_TRY(observe(self, i));
    LM_TRY(lm_target_fit(&self->arena, target, self->observations, count));
    note_errors(self, "totals", target->calibration.totals);
    note_errors(self, "convolutions", target->calibration.convolutions);
    return lm_task_write(&options->report.task, self->io, write_fitted, self);
}

static lamina_status dispatch(fitting *self) {
    const lm_task_options *task = &self->options->report.task;
    if (task->operands.count && strcmp(task->operands.items[0], "fit") == 0)
        return fit(self);
    if (task->operands.count > 1 || self->options->measured || self->options->data)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "only 'lamina targets fit' takes models, --measured or --data");
    if (!task->operands.count)
        return list(self);
    LM_TRY(lm_target_load(&self->arena, task->operands.items[0], &self->target));
    return lm_task_write(task, self->io, write_file, self->target);
}

lamina_status lm_task_targets(const lm_targets_options *options, lm_task_io *io) {
    fitting self = {.options = options, .io = io};
    const lamina_status status = dispatch(&self);
    for (int i = 0; i < self.count; i++)
        lm_model_inputs_close(&self.models[i]);
    lm_arena_free(&self.arena);
    return status;
}
