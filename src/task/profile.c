#include "task/profile.h"

#include "base/machine.h"
#include "task/model_report.h"
#include "task/remote/hosts.h"

/* Without --runs, enough for a steady median, and soon over for a slow model. */
static const lm_phase usual_warmup = {.runs = 3, .least_us = 2e5, .most_us = 2e6};
static const lm_phase usual_timing = {.runs = 20, .least_us = 1e6, .most_us = 1e7};
/* With --runs, the warm-up does not dwarf a short measurement. */
static const lm_phase brief_warmup = {.runs = 3, .least_us = 2e4, .most_us = 2e6};

static lm_phase phase_of(lm_setting runs, lm_setting least_seconds, lm_phase usual) {
    lm_phase phase = runs.given ? (lm_phase){.runs = (int)runs.value, .most_us = INFINITY} : usual;
    if (least_seconds.given) {
        phase.least_us = least_seconds.value * 1e6;
        phase.most_us = fmax(phase.most_us, phase.least_us);
    }
    return phase;
}

static lm_schedule schedule_of(const lm_profile_options *options) {
    const lm_task_options *task = &options->report.task;
    const double rate = lm_setting_or(options->runs_per_second, 0);
    lm_schedule schedule = {
        .warmup = phase_of(task->warmup, options->warmup_seconds, task->runs ? brief_warmup : usual_warmup),
        .timed = phase_of((lm_setting){task->runs > 0, task->runs}, options->least_seconds, usual_timing),
        .delay_us = lm_setting_or(options->delay_seconds, 0) * 1e6,
        .period_us = rate > 0 ? 1e6 / rate : 0,
        .layers = !options->total_only};
    if (options->most_seconds.given)
        schedule.warmup.most_us = schedule.timed.most_us = options->most_seconds.value * 1e6;
    return schedule;
}

lamina_status lm_profile_output(lm_report *report, const lm_profile_options *options, const lm_task_io *io) {
    lm_report_options second = options->report;
    second.task.output = options->layers_file;
    second.task.format = options->layers_format;
    if (options->layers_file)
        LM_TRY(lm_report_output(report, &second, io));
    return lm_report_output(report, &options->report, io);
}

static lamina_status profile(lm_model_inputs *model, const lm_profile_options *options, const lm_task_io *io) {
    const lm_task_options *task = &options->report.task;
    const lm_schedule schedule = schedule_of(options);
    const lm_writer *writer;
    lm_report *report;
    LM_TRY(lm_report_writer(&options->report, &writer));
    LM_TRY(lm_model_inputs_ready(model, task, io));
    LM_TRY(lm_report_of_measurement(model, &report));
    report->load_us = model->load_us;
    LM_TRY(lm_measure_latency(model, &schedule, io, report));
    LM_TRY(lm_report_add_floors(report, model));
    LM_TRY(lm_measure_processing(model, lm_task_inputs(task), report));
    if (options->streams)
        LM_TRY(lm_measure_throughput(model, options->streams, (int)report->runs * (task->runs ? 1 : options->streams),
                                     report));
    LM_TRY(lm_report_check_scores(report, model->graph));
    return lm_profile_output(report, options, io);
}

lamina_status lm_task_profile(const lm_profile_options *options, const lm_task_io *io) {
    lm_profile_options shared = *options;
    lamina_options *session = &shared.report.task.session;
    if (options->streams > 1 && !session->threads)
        session->threads = (int)lm_max(1, lm_cpu_count() / options->streams);
    lm_model_inputs model = {0};
    const lamina_status status =
        options->remote.hosts.count ? lm_profile_on_hosts(&model, options, io) : profile(&model, &shared, io);
    lm_model_inputs_close(&model);
    return status;
}
