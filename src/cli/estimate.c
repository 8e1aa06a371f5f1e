/* `lamina estimate` and `lamina targets`. */
#include "task/estimate.h"
#include "cli/cli.h"
#include "task/targets.h"

static const cli_flag estimate_flags[] = {
    {"target", "NAME", "a target file, all to rank them, or a built-in one", CLI_TEXT,
     .offset = offsetof(lm_estimate_options, target), .names = lm_help_target},
    {"require-npu", NULL, "exit 3 if any layer is not on the NPU", CLI_SWITCH,
     .offset = offsetof(lm_estimate_options, require_npu)},
    {0},
};

static const cli_flag fit_flags[] = {
    {"measured", NULL,
     "for fit, whose TIMES is a report or a total such as 1.46ms or 72fps: they come from a board and include the "
     "host's share (default: a vendor's estimates of the NPU alone)",
     CLI_SWITCH, .offset = offsetof(lm_targets_options, measured)},
    {"data", "TEXT", "for fit: where the times come from, which each estimate will repeat", CLI_TEXT,
     .offset = offsetof(lm_targets_options, data)},
    {"format", "NAME", "of the list: text, markdown, csv or json", CLI_TEXT,
     .offset = offsetof(lm_task_options, format)},
    {"output", "FILE", "write to this file", CLI_TEXT, .offset = offsetof(lm_task_options, output), .letter = 'o'},
    {0},
};

static lamina_status estimate(const void *options, lm_task_io *io) {
    return lm_task_estimate(options, io);
}

static lamina_status targets(const void *options, lm_task_io *io) {
    return lm_task_targets(options, io);
}

const cli_verb cli_estimate = {
    .name = "estimate",
    .operands = "MODEL --target NAME",
    .summary = "predicted time on an NPU, with every fall-back and its reason",
    .min_operands = 1,
    .max_operands = 1,
    .flags = {estimate_flags, cli_shape_flags, cli_report_flags},
    .options_size = sizeof(lm_estimate_options),
    .run = estimate,
};

const cli_verb cli_targets = {
    .name = "targets",
    .operands = "[NAME]",
    .summary = "list the targets, or print one's file; targets fit TARGET MODEL TIMES... calibrates one",
    .max_operands = CLI_ANY_NUMBER,
    .flags = {fit_flags, cli_shape_flags},
    .options_size = sizeof(lm_targets_options),
    .run = targets,
};
