/* A table of strings, printed as aligned text, Markdown or CSV. */
#pragma once

#include <stdio.h>

#include "report/text.h"

enum { LM_MAX_COLUMNS = 48 };

typedef struct lm_column {
    const char *title;
    bool number;
    int least_width; /* above 0: longer cells may be shortened to this, to fit the line */
    int optional;    /* above 0: left out when the line is still too long, the highest first */
} lm_column;

/* Cells are added row by row. Running out of memory is remembered, and reported by printing. */
typedef struct lm_grid {
    lm_arena *arena;
    const lm_column *columns;
    int column_count;
    const char **cells;
    int cell_count;
    int footer_rows; /* set apart from the rest by a rule */
    bool failed;
} lm_grid;

/* Copies `text`. NULL or "" is an unknown. */
void lm_grid_add(lm_grid *grid, const char *text);
void lm_grid_printf(lm_grid *grid, const char *format, ...) LM_PRINTF(2, 3);

/* Text and Markdown leave out the columns in which nothing is known. A `width` of 0 is no limit. */
lamina_status lm_grid_text(const lm_grid *grid, int width, FILE *out);
lamina_status lm_grid_markdown(const lm_grid *grid, FILE *out);
lamina_status lm_grid_csv(const lm_grid *grid, FILE *out);

/* A line of one mark. */
void lm_print_rule(char mark, int width, FILE *out);
/* Writes `text` so that Markdown shows it as it is. */
void lm_markdown_escape(const char *text, size_t length, FILE *out);
/* Whether a spreadsheet would take `text` for a formula. Such a cell is written after an apostrophe. */
bool lm_is_formula(const char *text);
