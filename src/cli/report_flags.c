#include "cli/report_flags.h"

#include "task/report_output.h"

#define AT(member) .offset = offsetof(lm_report_options, member)

const cli_flag cli_report_flags[] = {
    {"format", "NAME", "the layout", CLI_TEXT, AT(task.format), .names = lm_help_report_format},
    {"output", "FILE", "write to this file, whose extension picks the format", CLI_TEXT, AT(task.output),
     .letter = 'o'},
    {"wide", NULL, "text with whole names, every source node and every column", CLI_SWITCH, AT(wide)},
    {0},
};
