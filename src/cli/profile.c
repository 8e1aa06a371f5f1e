/* `lamina profile`, which also takes the flags of TFLite's benchmark_model. */
#include "task/profile.h"

#include <string.h>

#include "base/team.h"
#include "cli/cli.h"

/* benchmark_model's flags that cannot apply, each with its default, which is accepted, and what to do instead. */
#define NO_DELEGATES "use --host with --delegate to measure a board's NPU, or `lamina estimate` to predict one"
#define NO_TUNING "Lamina has no such setting"
#define REFUSED_FLAGS(X) \
    X(use_gpu, "false", "use --device opencl or --device cuda") \
    X(use_nnapi, "false", NO_DELEGATES) \
    X(use_hexagon, "false", NO_DELEGATES) \
    X(use_coreml, "false", NO_DELEGATES) \
    X(use_xnnpack, "false", "Lamina runs its own kernels") \
    X(xnnpack_force_fp16, "false", "use --precision fast") \
    X(external_delegate_path, NULL, NO_DELEGATES) \
    X(external_delegate_options, NULL, NO_DELEGATES) \
    X(require_full_delegation, "false", NO_DELEGATES) \
    X(disable_delegate_clustering, "false", NO_DELEGATES) \
    X(max_delegated_partitions, "0", NO_DELEGATES) \
    X(min_nodes_per_partition, "0", NO_DELEGATES) \
    X(gpu_invoke_loop_times, "1", NO_DELEGATES) \
    X(signature_to_run_for, NULL, "Lamina runs the main graph") \
    X(list_signatures, "false", "use `lamina inspect`") \
    X(dry_run, "false", "use `lamina inspect`") \
    X(print_preinvoke_state, "false", "use `lamina inspect`") \
    X(print_postinvoke_state, "false", "use `lamina inspect`") \
    X(export_model_runtime_info, "false", "use `lamina inspect --format json`") \
    X(model_runtime_info_output_file, NULL, "use `lamina inspect -o FILE`") \
    X(input_layer_value_range, NULL, "give a .npy file as INPUT") \
    X(input_layer_value_files, NULL, "give NAME=FILE.npy as INPUT") \
    X(output_filepath, NULL, "use `lamina run --save-tensors DIR`") \
    X(output_proto_filepath, NULL, "use `lamina run --save-tensors DIR`") \
    X(result_file_path, NULL, "use -o FILE") \
    X(output_prefix, NULL, NO_TUNING) \
    X(use_caching, "false", NO_TUNING) \
    X(release_dynamic_tensors, "false", NO_TUNING) \
    X(optimize_memory_for_large_tensors, "0", NO_TUNING)

#define REFUSED_INDEX(name, harmless, advice) REFUSED_##name,
enum { REFUSED_FLAGS(REFUSED_INDEX) REFUSED_COUNT };

/* A truth flag holds 0 when it was not given, and otherwise an index in `truths`. */
static const char *const truths[] = {"", "true", "false", "1", "0", NULL};
static const char *const output_modes[] = {"stdout", "csv", NULL};

static bool is_true(int truth) {
    return truth % 2 == 1;
}

typedef struct arguments {
    lm_profile_options profile;
    const char *graph, *input_names, *input_shapes, *csv_file, *delegate_options, *unused;
    lm_setting threads;
    int op_profiling, fp16, output_mode, unused_truth;
    const char *refused[REFUSED_COUNT];
} arguments;

#define AT(member) .offset = offsetof(arguments, member)
#define TRUTH(member) CLI_CHOICE, AT(member), .choices = truths
#define SECONDS(member) CLI_NUMBER, AT(profile.member), .low = -1, .high = 1e6

static const cli_flag own_flags[] = {
    {"streams", "N", "also measure throughput with N requests in flight", CLI_INTEGER, AT(profile.streams), .low = 1,
     .high = 256},
    {"graph", "MODEL", "act as TFLite's benchmark_model: its flags, and its layout", CLI_TEXT, AT(graph)},
    {0},
};

static const cli_flag remote_flags[] = {
    {"host", "[USER@]HOST", "measure there, through ssh; repeat it to compare hosts", CLI_LIST,
     AT(profile.remote.hosts)},
    {"delegate", "LIB", "measure with this TFLite delegate and the host's own benchmark_model", CLI_TEXT,
     AT(profile.remote.delegate)},
    {"delegate-options", "KEY:VALUE;...", "the delegate's own settings", CLI_TEXT, AT(delegate_options)},
    {"benchmark-model", "PATH", "where the host keeps benchmark_model (default: the usual places)", CLI_TEXT,
     AT(profile.remote.benchmark_model)},
    {0},
};

/* These have no help of their own; docs/reports.md lists them. */
#define REFUSED_FLAG(flag, harmless, advice) {#flag, .kind = CLI_TEXT, AT(refused[REFUSED_##flag])},
static const cli_flag pacing_flags[] = {
    {"min_secs", .kind = SECONDS(least_seconds)},         {"max_secs", .kind = SECONDS(most_seconds)},
    {"warmup_min_secs", .kind = SECONDS(warmup_seconds)}, {"run_delay", .kind = SECONDS(delay_seconds)},
    {"run_frequency", .kind = SECONDS(runs_per_second)},  {0},
};
static const cli_flag benchmark_model_flags[] = {
    {"num_runs", .kind = CLI_INTEGER, AT(profile.report.task.runs), .low = 1, .high = 1e7},
    {"warmup_runs", .kind = CLI_COUNT, AT(profile.report.task.warmup), .high = 1e7},
    {"num_threads", .kind = CLI_COUNT, AT(threads), .low = -1, .high = LM_MAX_THREADS},
    {"input_layer", .kind = CLI_TEXT, AT(input_names)},
    {"input_layer_shape", .kind = CLI_TEXT, AT(input_shapes)},
    {"enable_op_profiling", .kind = TRUTH(op_profiling)},
    {"op_profiling_output_mode", .kind = CLI_CHOICE, AT(output_mode), .choices = output_modes},
    {"op_profiling_output_file", .kind = CLI_TEXT, AT(profile.layers_file)},
    {"profiling_output_csv_file", .kind = CLI_TEXT, AT(csv_file)},
    {"allow_fp16", .kind = TRUTH(fp16)},
    /* What these ask for is always so. */
    {"report_peak_memory_footprint", .kind = TRUTH(unused_truth)},
    {"allow_dynamic_profiling_buffer_increase", .kind = TRUTH(unused_truth)},
    {"verbose", .kind = TRUTH(unused_truth)},
    {"memory_footprint_check_interval_ms", .kind = CLI_TEXT, AT(unused)},
    {"max_profiling_buffer_entries", .kind = CLI_TEXT, AT(unused)},
    {"benchmark_name", .kind = CLI_TEXT, AT(unused)},
    REFUSED_FLAGS(REFUSED_FLAG){0},
};

static lamina_status check_refused(const arguments *given) {
#define REFUSAL(name, harmless, advice) {#name, harmless, advice},
    static const struct { const char *name, *harmless, *advice; } refusals[] = {REFUSED_FLAGS(REFUSAL)};
    for (int i = 0; i < REFUSED_COUNT; i++) {
        const char *value = given->refused[i], *harmless = refusals[i].harmless;
        const bool off = value && harmless && strcmp(harmless, "false") == 0 && strcmp(value, "0") == 0;
        if (value && !off && !(harmless && strcmp(value, harmless) == 0))
            return lm_fail(LAMINA_ERROR_ARGUMENT, "--%s does not apply: %s", refusals[i].name, refusals[i].advice);
    }
    return LAMINA_OK;
}

/* Names "a,b" and shapes "1,30:1,10" become "a=1x30" and "b=1x10". */
static lamina_status add_shapes(const arguments *given, lm_arena *arena, lm_strings *shapes) {
    char *names, *list;
    LM_ALLOCATED(names = lm_arena_string(arena, given->input_names ? given->input_names : ""));
    LM_ALLOCATED(list = lm_arena_string(arena, given->input_shapes));
    while (names && list) {
        const char *name = strsep(&names, ",");
        char *shape = strsep(&list, ":");
        for (char *comma = strchr(shape, ','); comma; comma = strchr(comma, ','))
            *comma = 'x';
        LM_ALLOCATED(shape = lm_arena_printf(arena, "%s%s%s", name, *name ? "=" : "", shape));
        LM_PUSH(arena, shapes->items, shapes->count, shape);
    }
    return names || list ? lm_fail(LAMINA_ERROR_ARGUMENT, "--input_layer and --input_layer_shape differ in length")
                         : LAMINA_OK;
}

static lamina_status put_first(const char *item, lm_arena *arena, lm_strings *list) {
    lm_strings longer = {0};
    LM_PUSH(arena, longer.items, longer.count, item);
    for (int i = 0; i < list->count; i++)
        LM_PUSH(arena, longer.items, longer.count, list->items[i]);
    *list = longer;
    return LAMINA_OK;
}

static lamina_status translate(const arguments *given, lm_arena *arena, lm_profile_options *options) {
    lm_task_options *task = &options->report.task;
    LM_TRY(check_refused(given));
    if (given->graph)
        LM_TRY(put_first(given->graph, arena, &task->operands));
    if (!task->operands.count)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "usage: lamina profile MODEL [INPUT...]; see 'lamina profile --help'");
    if (given->input_shapes)
        LM_TRY(add_shapes(given, arena, &task->shapes));
    task->session.resizable = task->shapes.count;
    if (given->threads.given)
        task->session.threads = (int)fmax(1, given->threads.value);
    if (is_true(given->fp16))
        task->session.precision = LAMINA_PRECISION_FAST;
    options->layers_file = given->csv_file ? given->csv_file : options->layers_file;
    options->layers_format = given->csv_file || given->output_mode ? "tflite-csv" : "tflite";
    if (!task->format && !task->output && (given->graph || given->output_mode)) {
        task->format = options->layers_file ? "tflite" : options->layers_format;
        options->total_only = !options->layers_file && !given->output_mode;
    }
    if (given->op_profiling)
        options->total_only = !is_true(given->op_profiling);
    return LAMINA_OK;
}

/* Files are left out: the task sends them, under names of its own. */
static lamina_status spell_for_lamina(arguments given, lm_arena *arena, lm_strings *words) {
    given.graph = given.profile.report.task.vision.labels = NULL;
    const cli_flag *const tables[] = {cli_timing_flags, cli_session_flags, cli_shape_flags, cli_preprocess_flags,
                                      cli_decode_flags, own_flags,         pacing_flags};
    for (int i = 0; i < LM_COUNT(tables); i++)
        LM_TRY(cli_spell(tables[i], &given, arena, words));
    return LAMINA_OK;
}

static lamina_status spell_for_benchmark_model(const arguments *given, lm_arena *arena, lm_strings *words) {
    static const cli_flag delegate_flags[] = {{"external_delegate_options", .kind = CLI_TEXT, AT(delegate_options)},
                                              {0}};
    /* Take away what the task translates or what applies here, and nothing may be left. */
    arguments rest = {.profile = {.report = given->profile.report, .streams = given->profile.streams}};
    lm_task_options *task = &rest.profile.report.task;
    task->runs = task->session.threads = task->shapes.count = 0;
    task->warmup.given = false;
    lm_strings left = {0};
    LM_TRY(spell_for_lamina(rest, arena, &left));
    if (left.count || task->operands.count > 1)
        return lm_fail(LAMINA_ERROR_ARGUMENT,
                       "%s does not apply with --delegate, where benchmark_model measures on random inputs",
                       left.count ? left.items[0] : task->operands.items[1]);
    LM_TRY(cli_spell(delegate_flags, given, arena, words));
    return cli_spell(pacing_flags, given, arena, words);
}

static lamina_status prepare_remote(arguments *given, lm_arena *arena) {
    lm_remote_options *remote = &given->profile.remote;
    if (!remote->delegate && (remote->benchmark_model || given->delegate_options))
        return lm_fail(LAMINA_ERROR_ARGUMENT, "--benchmark-model and --delegate-options need --delegate");
    if (!remote->hosts.count)
        return remote->delegate ? lm_fail(LAMINA_ERROR_ARGUMENT, "--delegate needs --host") : LAMINA_OK;
    return remote->delegate ? spell_for_benchmark_model(given, arena, &remote->flags)
                            : spell_for_lamina(*given, arena, &remote->flags);
}

static lamina_status run(const void *parsed, lm_task_io *io) {
    lm_arena arena = {0};
    arguments given = *(const arguments *)parsed;
    lamina_status status = translate(parsed, &arena, &given.profile);
    if (status == LAMINA_OK)
        status = prepare_remote(&given, &arena);
    if (status == LAMINA_OK)
        status = lm_task_profile(&given.profile, io);
    lm_arena_free(&arena);
    return status;
}

const cli_verb cli_profile = {
    .name = "profile",
    .operands = "MODEL [INPUT...]",
    .summary = "measured time, layer by layer",
    .max_operands = CLI_ANY_NUMBER,
    .flags = {cli_timing_flags, cli_session_flags, cli_shape_flags, cli_preprocess_flags, cli_decode_flags,
              cli_report_flags, own_flags, remote_flags, pacing_flags, benchmark_model_flags},
    .options_size = sizeof(arguments),
    .run = run,
};
