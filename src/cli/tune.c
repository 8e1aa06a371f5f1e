#include "task/tune.h"
#include "cli/cli.h"

static const cli_flag own_flags[] = {
    {"budget", "SECONDS", "the most time to spend (default: 30)", CLI_NUMBER, offsetof(lm_tune_options, seconds),
     .low = 0.001, .high = 1e6},
    {0},
};

static lamina_status run(const void *options, lm_task_io *io) {
    return lm_task_tune(options, io);
}

const cli_verb cli_tune = {
    .name = "tune",
    .operands = "MODEL [INPUT...]",
    .summary = "search kernel choices for this machine, and remember them",
    .min_operands = 1,
    .max_operands = CLI_ANY_NUMBER,
    .flags = {own_flags, cli_session_flags, cli_shape_flags, cli_preprocess_flags, cli_report_flags},
    .options_size = sizeof(lm_tune_options),
    .run = run,
};
