/* The start of a report for people, before its tables. */
#pragma once

#include "report/write/document.h"

void lm_print_summary(lm_document *document, const lm_report *report);
void lm_print_findings(lm_document *document, const lm_report *report);

/* The value that all layers share, or NULL. It then needs no column. */
const char *lm_only_unit(const lm_report *report);
const char *lm_only_precision(const lm_report *report);
