#pragma once

#include "cli/cli.h"

/* --format -o --wide, for a verb whose options start with lm_report_options. */
extern const cli_flag cli_report_flags[];
