/* Reading any tool's report, as people save or paste it. The result is not finished yet: see lm_report_finish. */
#pragma once

#include "base/file.h"
#include "report/report.h"

#define LM_MAX_REPORT_BYTES ((size_t)256 << 20)

/* Tells the format from the content. */
lamina_status lm_report_parse(lm_arena *arena, lm_bytes content, lm_report **report);

/* The same from a file, which errors name. "-" is standard input. */
lamina_status lm_report_read(lm_arena *arena, const char *path, lm_report **report);

/* Gives times to the layers that have only cycles. */
void lm_report_set_clock(lm_report *report, double megahertz);
