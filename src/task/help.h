/* What the command's help needs from below: the values that flags may name, and a wrapped line. */
#pragma once

#include <stdio.h>

/* Each gives its names in turn, then NULL. */
const char *lm_help_isa(int index);
const char *lm_help_network(int index);
const char *lm_help_preset(int index);
const char *lm_help_report_format(int index);
const char *lm_help_target(int index);

/* Prints `term` in a column that is `width` wide, and `meaning` beside it. */
void lm_help_entry(FILE *stream, const char *term, int width, const char *meaning);
