#include "task/inspect.h"
#include "cli/cli.h"

static lamina_status run(const void *options, lm_task_io *io) {
    return lm_task_inspect(options, io);
}

const cli_verb cli_inspect = {
    .name = "inspect",
    .operands = "MODEL",
    .summary = "inputs, outputs, kind, operations, memory and the fused plan",
    .min_operands = 1,
    .max_operands = 1,
    .flags = {cli_session_flags, cli_shape_flags, cli_report_flags},
    .options_size = sizeof(lm_report_options),
    .run = run,
};
