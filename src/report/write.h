/* Writing a finished report. */
#pragma once

#include <stdio.h>

#include "report/report.h"

/* How text is laid out. */
typedef struct lm_style {
    int width; /* 0: nothing is shortened or left out */
    bool colour;
} lm_style;

typedef struct lm_writer {
    const char *name;
    const char *extension; /* of the files that it is picked for, or NULL */
    lamina_status (*write)(const lm_report *report, lm_style style, FILE *out);
} lm_writer;

/* Text comes first. Ends with one that has no name. */
extern const lm_writer lm_writers[];
