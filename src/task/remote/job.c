#include "task/remote/job.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "format/format.h"
#include "report/text.h"

enum { MOST_FILE_BYTES = INT32_MAX, LONGEST_EXTENSION = 8 };

/* After the PATH: where NXP's and ST's images keep it. */
static const char find_benchmark_model[] =
    "for tool in \"$(command -v benchmark_model)\" /usr/bin/tensorflow-lite*/examples/benchmark_model \\\n"
    "    /usr/local/bin/tensorflow-lite*/tools/benchmark_model; do test -x \"$tool\" && break; done\n";
static const char check_board[] =
    "command -v \"$tool\" >/dev/null ||\n"
    "    { echo 'found no benchmark_model; give its path there with --benchmark-model' >&2; exit 1; }\n"
    "case $delegate in */*) test -f \"$delegate\" || { printf '%s: no such file\\n' \"$delegate\" >&2; exit 1; } "
    "esac\n";

typedef struct builder {
    lm_model_inputs *model;
    const lm_profile_options *options;
    lm_remote_job *job;
    FILE *script;
} builder;

static lamina_status add_file(const builder *self, const char *name, lm_bytes content) {
    LM_PUSH(&self->model->arena, self->job->files, self->job->file_count, (lm_ssh_file){name, content});
    return LAMINA_OK;
}

/* Of the user's name for a file only a plain extension travels, since that may say what the file is. */
static lamina_status add_user_file(const builder *self, const char *path, const char **name) {
    const char *extension = lm_text_or(strrchr(basename(path), '.'), "");
    bool is_plain = strlen(extension) <= LONGEST_EXTENSION;
    for (const char *at = extension; *at; at++)
        is_plain &= at == extension || isalnum((unsigned char)*at);
    lm_arena *arena = &self->model->arena;
    lm_bytes content;
    LM_TRY(lm_file_read(arena, path, MOST_FILE_BYTES, &content));
    LM_ALLOCATED(*name = lm_arena_printf(arena, "file%d%s", self->job->file_count, is_plain ? extension : ""));
    return add_file(self, *name, content);
}

/* An ONNX file that keeps its weights in other files goes as one. */
static lamina_status add_model(const builder *self, const char **name) {
    lm_model_inputs *model = self->model;
    const lm_format format = model->graph->format;
    *name = format == LM_FORMAT_BUILT ? model->path : format == LM_FORMAT_TFLITE ? "model.tflite" : "model.onnx";
    if (format == LM_FORMAT_BUILT)
        return LAMINA_OK;
    lm_bytes content;
    LM_TRY(lm_file_read(&model->arena, model->path, MOST_FILE_BYTES, &content));
    lm_arena trial = {0};
    lm_graph *graph;
    const bool stands_alone = lm_model_parse(&trial, content, NULL, &graph) == LAMINA_OK;
    lm_arena_free(&trial);
    if (!stands_alone)
        LM_TRY_IN(lm_model_serialize(&model->arena, model->graph, &content), "%s", model->path);
    return add_file(self, *name, content);
}

static lamina_status write_lamina_call(const builder *self, const char *model_name) {
    const lm_profile_options *options = self->options;
    const lm_task_options *task = &options->report.task;
    const char *name, *path;
    fprintf(self->script, "exec ./lamina profile --format=json --enable_op_profiling=%d", !options->total_only);
    for (int i = 0; i < options->remote.flags.count; i++)
        lm_shell_word(self->script, options->remote.flags.items[i]);
    if (task->vision.labels) {
        LM_TRY(add_user_file(self, task->vision.labels, &name));
        fprintf(self->script, " --labels=%s", name);
    }
    fputs(" --", self->script);
    lm_shell_word(self->script, model_name);
    for (int i = 1; i < task->operands.count; i++) {
        const char *operand = task->operands.items[i], *input;
        lm_model_inputs_named(self->model, operand, &path);
        LM_TRY(add_user_file(self, path, &name));
        LM_ALLOCATED(input = lm_arena_printf(&self->model->arena, "%.*s%s", (int)(path - operand), operand, name));
        lm_shell_word(self->script, input);
    }
    return LAMINA_OK;
}

/* As in --input_layer=a,b --input_layer_shape=1,30:1,10 */
static void write_shapes(const builder *self) {
    const lm_graph *graph = self->model->graph;
    fputs(" --input_layer=\"$names\" --input_layer_shape=", self->script);
    for (int i = 0; i < graph->input_count; i++) {
        const lamina_shape *shape = &self->model->inputs[i].shape;
        for (int axis = 0; axis < shape->rank; axis++)
            fprintf(self->script, "%s%lld", axis ? "," : i ? ":" : "", (long long)shape->dim[axis]);
    }
}

static void write_variable(FILE *script, const char *name, const char *value) {
    fputs("set --", script);
    lm_shell_word(script, value);
    fprintf(script, "; %s=$1\n", name);
}

static lamina_status write_input_names(const builder *self) {
    const lm_graph *graph = self->model->graph;
    const char **names, *joined;
    LM_NEW(&self->model->arena, names, graph->input_count);
    for (int i = 0; i < graph->input_count; i++)
        names[i] = graph->inputs[i]->name;
    LM_ALLOCATED(joined = lm_text_join(&self->model->arena, names, graph->input_count, ","));
    write_variable(self->script, "names", joined);
    return LAMINA_OK;
}

/* It runs in the home folder, against which the user's relative paths are meant. */
static lamina_status write_benchmark_model_call(const builder *self, const char *model_name) {
    const lm_remote_options *remote = &self->options->remote;
    const lm_task_options *task = &self->options->report.task;
    FILE *script = self->script;
    fprintf(script, "model=$PWD/%s\ncd\n", model_name);
    write_variable(script, "delegate", remote->delegate);
    if (remote->benchmark_model)
        write_variable(script, "tool", remote->benchmark_model);
    else
        fputs(find_benchmark_model, script);
    fputs(check_board, script);
    LM_TRY(write_input_names(self));
    fprintf(script,
            "exec 2>&1 \"$tool\" --graph=\"$model\" --external_delegate_path=\"$delegate\" --enable_op_profiling=%s"
            " --max_profiling_buffer_entries=%d",
            self->options->total_only ? "false" : "true", 1024 + 2 * self->model->graph->node_count);
    /* It would go on past a count until it had also filled its least time. */
    if (task->runs)
        fprintf(script, " --num_runs=%d%s", task->runs, self->options->least_seconds.given ? "" : " --min_secs=0");
    if (task->warmup.given)
        fprintf(script, " --warmup_runs=%.0f%s", task->warmup.value,
                self->options->warmup_seconds.given ? "" : " --warmup_min_secs=0");
    if (task->session.threads)
        fprintf(script, " --num_threads=%d", task->session.threads);
    if (task->shapes.count)
        write_shapes(self);
    for (int i = 0; i < remote->flags.count; i++)
        lm_shell_word(script, remote->flags.items[i]);
    return LAMINA_OK;
}

lamina_status lm_remote_job_create(lm_model_inputs *model, const lm_profile_options *options, lm_remote_job *job) {
    *job = (lm_remote_job){0};
    builder self = {model, options, job, NULL};
    const char *name;
    char *text = NULL;
    size_t size = 0;
    LM_TRY(add_model(&self, &name));
    LM_ALLOCATED(self.script = open_memstream(&text, &size));
    const lamina_status status =
        (options->remote.delegate ? write_benchmark_model_call : write_lamina_call)(&self, name);
    fputc('\n', self.script);
    const uint8_t *script = fclose(self.script) == 0 ? lm_arena_copy(&model->arena, text, size, 1) : NULL;
    free(text);
    LM_TRY(status);
    LM_ALLOCATED(script);
    return add_file(&self, "job", (lm_bytes){script, size});
}

static lamina_status find_command(const lm_ssh *host, const char **path) {
    char own[PATH_MAX];
    struct utsname here;
    if (!realpath("/proc/self/exe", own) || uname(&here) != 0)
        return lm_fail(LAMINA_ERROR_IO, "cannot find this command's own file: %m");
    const int folder = (int)(strrchr(own, '/') - own);
    const char *built, *installed;
    LM_ALLOCATED(built = lm_arena_printf(host->arena, "%.*s/%s/lamina", folder, own, host->machine));
    LM_ALLOCATED(installed = lm_arena_printf(host->arena, "%.*s/lamina-%s", folder, own, host->machine));
    *path = access(built, R_OK) == 0                   ? built
            : access(installed, R_OK) == 0             ? installed
            : strcmp(here.machine, host->machine) == 0 ? "/proc/self/exe"
                                                       : NULL;
    if (*path)
        return LAMINA_OK;
    return lm_unsupported("its machine is %s, and neither %s nor %s exists%s", host->machine, built, installed,
                          strcmp(host->machine, "aarch64") == 0 ? "; `make aarch64` builds the first" : "");
}

lamina_status lm_remote_job_add_command(lm_remote_job *job, const lm_ssh *host) {
    if (strcmp(host->system, "Linux") != 0 || strchr(host->machine, '/'))
        return lm_unsupported("it runs %s on %s, and Lamina needs Linux", host->system, host->machine);
    const char *path;
    lm_ssh_file *files;
    LM_TRY(find_command(host, &path));
    LM_NEW(host->arena, files, job->file_count + 1);
    memcpy(files + 1, job->files, (size_t)job->file_count * sizeof *files);
    *job = (lm_remote_job){files, job->file_count + 1};
    files->name = "lamina";
    return lm_file_read(host->arena, path, MOST_FILE_BYTES, &files->content);
}
