/* `lamina show` and `lamina compare`. */
#include "task/show.h"
#include "cli/cli.h"

#define AT(member) .offset = offsetof(lm_show_options, member)

static const cli_flag reading_flags[] = {
    {"model", "FILE", "add shapes and MACs from this model, matching layers by name", CLI_TEXT, AT(model)},
    {"clock", "MHZ", "turn a report's cycles into times", CLI_NUMBER, AT(clock_mhz), .low = 1e-3, .high = 1e6},
    {0},
};

static const cli_flag gate_flags[] = {
    {"fail-above", "5%", "exit 3 if B's total is more than this above A's", CLI_TEXT, AT(fail_above)},
    {0},
};

static lamina_status show(const void *options, lm_task_io *io) {
    return lm_task_show(options, io);
}

static lamina_status compare(const void *options, lm_task_io *io) {
    return lm_task_compare(options, io);
}

const cli_verb cli_show = {
    .name = "show",
    .operands = "REPORT",
    .summary = "any vendor's report, or Lamina's, as a table with findings",
    .min_operands = 1,
    .max_operands = 1,
    .flags = {reading_flags, cli_shape_flags, cli_report_flags},
    .options_size = sizeof(lm_show_options),
    .run = show,
};

const cli_verb cli_compare = {
    .name = "compare",
    .operands = "A B",
    .summary = "two reports, or the two series of one, layer beside layer",
    .min_operands = 1,
    .max_operands = 2,
    .flags = {gate_flags, reading_flags, cli_shape_flags, cli_report_flags},
    .options_size = sizeof(lm_show_options),
    .run = compare,
};
