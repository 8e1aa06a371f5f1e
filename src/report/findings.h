/* The general rules that turn a report's layers into causes and fixes. */
#pragma once

#include "report/report.h"

/* The reason that layers carry when float activations meet integer weights; its finding has a fix of its own. */
#define LM_REASON_HYBRID "the file is hybrid (int8 weights with float activations), which the accelerator refuses"

/* The key of a detail that a measurement has when fusion was held back. */
#define LM_DETAIL_FUSION "Fusion"
/* The detail that a report of Lamina on a GPU has. */
#define LM_DETAIL_DRIVER "Driver"

/* The key of a detail that names the built-in target which the device is. */
#define LM_DETAIL_TARGET "Target"

/* Adds the findings of each kind that the report has none of, and sorts all by the time that they would save. */
lamina_status lm_report_find(lm_report *report);

/* Given evidence that the file is hybrid: makes that the reason of each product on the CPU that has none. */
void lm_report_blame_hybrid(lm_report *report);

/* `word` if a shell would take it as one plain word, or else `placeholder`. */
const char *lm_word_in_command(const char *word, const char *placeholder);
