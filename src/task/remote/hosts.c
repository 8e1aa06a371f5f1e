#include "task/remote/hosts.h"

#include <pthread.h>

#include "report/read.h"
#include "report/side_by_side.h"
#include "report/text.h"
#include "task/model_report.h"
#include "task/remote/job.h"

enum { LAST_LINES = 12 };

typedef struct host_run {
    const char *name;
    const lm_profile_options *options;
    const lm_task_io *io;
    lm_remote_job job;
    pthread_t thread;
    bool started;
    lm_arena arena;
    lm_report *report; /* NULL if it failed */
} host_run;

static const char *last_lines(const char *text) {
    const char *start = text + strlen(text);
    for (int lines = 0; start > text && (start[-1] != '\n' || ++lines < LAST_LINES);)
        start--;
    return start;
}

static lamina_status measure(host_run *host, lm_ssh *ssh, const char **output) {
    LM_TRY(lm_ssh_open(ssh, &host->arena, host->name));
    if (!host->options->remote.delegate)
        LM_TRY(lm_remote_job_add_command(&host->job, ssh));
    LM_TRY(lm_ssh_run(ssh, host->job.files, host->job.file_count, output));
    lm_report *report;
    LM_TRY_IN(lm_report_parse(&host->arena, (lm_bytes){(const uint8_t *)*output, strlen(*output)}, &report),
              "its report");
    LM_REQUIRE(lm_known(report->total_us), "its report holds no time");
    LM_ALLOCATED(report->device = lm_arena_printf(&host->arena, "%s: %s", host->name,
                                                  lm_text_or(host->options->remote.delegate, report->device)));
    LM_TRY(lm_report_add_detail(report, "host", host->name));
    host->report = report;
    return LAMINA_OK;
}

/* A failure is told at once, not when the slowest host has finished. */
static void *visit(void *argument) {
    host_run *host = argument;
    lm_ssh ssh;
    const char *output = "";
    const bool failed = measure(host, &ssh, &output) != LAMINA_OK;
    lm_ssh_close(&ssh);
    const char *printed = failed ? last_lines(output) : "", *messages = last_lines(lm_text_or(ssh.messages, ""));
    flockfile(host->io->err);
    if (failed || *messages)
        lm_task_note(host->io, "%s: %s%s%s%s%s", host->name, failed ? lamina_last_error() : "it says",
                     *printed ? "\n" : "", printed, *messages ? "\n" : "", messages);
    funlockfile(host->io->err);
    return NULL;
}

static bool ran_off_the_cpu(const lm_report *report) {
    for (int i = 0; i < report->layer_count; i++)
        if (report->layers[i].unit != LM_UNIT_CPU)
            return true;
    return false;
}

/* benchmark_model knows nothing of the graph, and carries on without a delegate that takes no node. */
static lamina_status complete_delegate_report(const host_run *host, lm_model_inputs *model) {
    static const char unused[] = "No layer ran on the delegate: these are the times of the CPU.";
    lm_report *report = host->report;
    lm_graph *graph;
    int matched;
    LM_TRY(lm_model_inputs_infer(model, &graph));
    LM_TRY(lm_report_match_graph(report, graph, &matched));
    LM_TRY(lm_report_describe_model(report, model, graph));
    LM_TRY(lm_report_check_scores(report, model->graph));
    if (!report->layer_count || ran_off_the_cpu(report))
        return LAMINA_OK;
    lm_task_note(host->io, "%s: %s", host->name, unused);
    return lm_names_add(&report->notes, report->arena, unused);
}

typedef struct writing {
    const lm_report *reports;
    lm_side_by_side_writer *write;
    lm_style style;
} writing;

static lamina_status write_side_by_side(FILE *stream, void *context) {
    const writing *self = context;
    return self->write(self->reports, self->style, stream);
}

static lamina_status write_reports(lm_report *reports, const lm_profile_options *options, const lm_task_io *io) {
    const lm_writer *writer;
    LM_TRY(lm_report_writer(&options->report, &writer));
    writing table = {reports, lm_side_by_side_for(writer), lm_report_style(&options->report, io)};
    if (!reports->next || !table.write)
        return lm_profile_output(reports, options, io);
    LM_TRY(lm_report_finish(reports));
    return lm_task_write(&options->report.task, io, write_side_by_side, &table);
}

static lamina_status gather(host_run *hosts, lm_model_inputs *model, const lm_profile_options *options,
                            const lm_task_io *io) {
    lm_report *reports = NULL, **end = &reports;
    lm_names failed = {0};
    for (const host_run *host = hosts; host < hosts + options->remote.hosts.count; host++) {
        if (!host->report) {
            LM_TRY(lm_names_add(&failed, &model->arena, host->name));
            continue;
        }
        host->report->model = model->path;
        if (options->remote.delegate)
            LM_TRY(complete_delegate_report(host, model));
        *end = host->report;
        end = &host->report->next;
    }
    const char *missing;
    LM_ALLOCATED(missing = lm_text_join(&model->arena, failed.items, failed.count, ", "));
    if (reports && failed.count)
        LM_TRY(lm_names_add(&reports->notes, reports->arena,
                            lm_arena_printf(reports->arena, "No result came from %s.", missing)));
    if (reports)
        LM_TRY(write_reports(reports, options, io));
    return failed.count ? lm_fail(LAMINA_ERROR_IO, "no result came from %s", missing) : LAMINA_OK;
}

static lamina_status check_hosts(lm_strings hosts) {
    for (int i = 0; i < hosts.count; i++) {
        LM_TRY(lm_ssh_check_host(hosts.items[i]));
        for (int earlier = 0; earlier < i; earlier++)
            if (strcmp(hosts.items[earlier], hosts.items[i]) == 0)
                return lm_fail(LAMINA_ERROR_ARGUMENT, "--host %s is given twice, and two runs would slow each other",
                               hosts.items[i]);
    }
    return LAMINA_OK;
}

/* Mistakes in the model or the inputs are found here, where their files still have the user's names. */
static lamina_status prepare(lm_model_inputs *model, const lm_profile_options *options, lm_remote_job *job) {
    const lm_task_options *task = &options->report.task;
    const lm_writer *writer;
    LM_TRY(lm_report_writer(&options->report, &writer));
    LM_TRY(lm_check_not_among(task->output, task->operands));
    if (options->layers_file && options->remote.hosts.count > 1)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "benchmark_model's file of layers holds one host; use -o FILE");
    LM_TRY(check_hosts(options->remote.hosts));
    LM_TRY(lm_model_inputs_open(model, task->operands.items[0], task));
    if (options->remote.delegate && model->graph->format != LM_FORMAT_TFLITE)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "%s: --delegate needs a TFLite model", model->path);
    LM_TRY(options->remote.delegate ? lm_model_inputs_settle(model, NULL)
                                    : lm_model_inputs_fill(model, lm_task_inputs(task), NULL));
    return lm_remote_job_create(model, options, job);
}

lamina_status lm_profile_on_hosts(lm_model_inputs *model, const lm_profile_options *options, const lm_task_io *io) {
    const int count = options->remote.hosts.count;
    lm_remote_job job;
    host_run *hosts;
    LM_TRY(prepare(model, options, &job));
    LM_NEW(&model->arena, hosts, count);
    for (int i = 0; i < count; i++) {
        hosts[i] = (host_run){.name = options->remote.hosts.items[i], .options = options, .io = io, .job = job};
        hosts[i].started = pthread_create(&hosts[i].thread, NULL, visit, &hosts[i]) == 0;
    }
    for (int i = 0; i < count; i++)
        if (hosts[i].started)
            pthread_join(hosts[i].thread, NULL);
        else
            visit(&hosts[i]);
    const lamina_status status = gather(hosts, model, options, io);
    for (int i = 0; i < count; i++)
        lm_arena_free(&hosts[i].arena);
    return status;
}
