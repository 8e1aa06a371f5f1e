#include "task/tune.h"

#include "task/model_report.h"
#include "task/progress.h"

static void show_progress(void *context, double done) {
    lm_progress *progress = context;
    lm_progress_update(progress, (int64_t)(done * (double)progress->total));
}

static lamina_status add_times(lm_report *report, const lamina_tuned *tuned) {
    LM_REQUIRE(tuned->step_count == report->layer_count, "the plan changed after tuning");
    const bool is_same_plan = !tuned->variants_kept; /* whose two timings differ only by noise */
    for (int i = 0; i < tuned->step_count; i++) {
        report->layers[i].untuned_us = is_same_plan ? tuned->steps[i].tuned_us : tuned->steps[i].untuned_us;
        report->layers[i].time_us = tuned->steps[i].tuned_us;
        report->layers[i].tuning_us = tuned->steps[i].tuning_us;
    }
    report->untuned_us = is_same_plan ? tuned->whole.tuned_us : tuned->whole.untuned_us;
    report->total_us = tuned->whole.tuned_us;
    report->tuning_us = tuned->whole.tuning_us;
    LM_TRY(lm_report_add_detail(report, "Variants",
                                lm_arena_printf(report->arena, "%d tried, %d kept%s", tuned->variants_tried,
                                                tuned->variants_kept,
                                                tuned->is_complete ? "" : "; a larger --budget would try more")));
    if (tuned->variants_wrong)
        LM_TRY(lm_names_add(&report->notes, report->arena,
                            lm_arena_printf(report->arena,
                                            "%d variants gave wrong results on this device, and were dropped.",
                                            tuned->variants_wrong)));
    return lm_report_add_detail(report, "Kept in", lm_arena_string(report->arena, tuned->path));
}

static lamina_status tune(lm_model_inputs *model, const lm_tune_options *options, const lm_task_io *io) {
    const lm_writer *writer;
    lm_report *report;
    LM_TRY(lm_report_writer(&options->report, &writer));
    LM_TRY(lm_model_inputs_ready(model, &options->report.task, io));
    lm_progress progress = lm_progress_start(io->err, "tuning", 100);
    const lamina_tuning tuning = {lm_setting_or(options->seconds, 0), show_progress, &progress};
    lamina_tuned tuned;
    const lamina_status status = lamina_session_tune(model->session, model->inputs, &tuning, &tuned);
    lm_progress_clear(&progress);
    LM_TRY(status);
    LM_TRY(lm_model_inputs_run(model));
    LM_TRY(lm_report_of_measurement(model, &report));
    LM_TRY(lm_report_add_plan(report, model));
    LM_TRY(add_times(report, &tuned));
    LM_TRY(lm_report_add_floors(report, model));
    return lm_report_output(report, &options->report, io);
}

lamina_status lm_task_tune(const lm_tune_options *options, const lm_task_io *io) {
    lm_model_inputs model = {0};
    const lamina_status status = tune(&model, options, io);
    lm_model_inputs_close(&model);
    return status;
}
