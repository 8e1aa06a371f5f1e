/* The few elements that a report is made of for people, in plain text or Markdown. */
#pragma once

#include "report/write.h"
#include "report/write/grid.h"

/* Running out of memory is remembered in `status`. */
typedef struct lm_document {
    lm_arena *arena;
    FILE *out;
    lm_style style;
    bool markdown;
    bool started;
    int longest_label; /* of this section, where its labels are longer than usual */
    const char *line;  /* the labelled line that is being gathered */
    lamina_status status;
} lm_document;

void lm_document_heading(lm_document *document, const char *text);

/* Gathers "before VALUE after" for the next labelled line, unless `value` is NULL or empty. */
void lm_document_fact(lm_document *document, const char *before, const char *value, const char *after);
/* Prints what was gathered, if anything was. */
void lm_document_line(lm_document *document, const char *label);
/* A paragraph, wrapped to the style's width. An empty label continues the last. Does nothing if `text` is NULL. */
void lm_document_paragraph(lm_document *document, const char *label, const char *text);

void lm_document_grid(lm_document *document, const lm_grid *grid);

/* A unit in which all of one table's times read well. */
typedef struct lm_time_unit {
    const char *name;
    double us;
    int decimals;
} lm_time_unit;

lm_time_unit lm_time_unit_for(double whole_us);

static inline lm_quantity lm_in_unit(double us, lm_time_unit unit) {
    return lm_as_fixed(us / unit.us, unit.decimals);
}
