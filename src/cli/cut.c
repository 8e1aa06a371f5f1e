#include "task/cut.h"
#include "cli/cli.h"

#define AT(member) .offset = offsetof(lm_cut_options, member)

static const cli_flag flags[] = {
    {"outputs", "NAMES", "the tensors or nodes at which the head ends, with commas between", CLI_LIST, AT(outputs)},
    {"target", "NAME", "cut where it suits this NPU, or the one in a target file", CLI_TEXT, AT(target),
     .names = lm_help_target},
    {"output", "OUT", "the head's file", CLI_TEXT, AT(common.output), .letter = 'o'},
    {"tail", "FILE", "the tail's file (default: OUT with .tail before its extension)", CLI_TEXT, AT(tail)},
    {"format", "NAME", "of the summary: text or json", CLI_TEXT, AT(common.format)},
    {0},
};

static lamina_status run(const void *options, lm_task_io *io) {
    return lm_task_cut(options, io);
}

const cli_verb cli_cut = {
    .name = "cut",
    .operands = "MODEL -o OUT",
    .summary = "split at --outputs NAMES, or where --target NAME says; run and eval take the tail as --then TAIL",
    .min_operands = 1,
    .max_operands = 1,
    .flags = {flags, cli_preprocess_flags, cli_decode_flags, cli_shape_flags},
    .options_size = sizeof(lm_cut_options),
    .run = run,
};
