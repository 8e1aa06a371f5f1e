/* Tables whose cells are set apart by commas, semicolons, tabs or bars, with any text before and after them. */
#pragma once

#include "report/report.h"

typedef struct lm_row {
    lm_names cells;
    int line;
} lm_row;

/* Rules, repeats of the header and lines that are too short to be rows are left out. */
typedef struct lm_table {
    lm_names titles;
    lm_row *rows;
    int row_count;
    bool points_may_group; /* it was saved again with semicolons, as where 1.234 means a thousand and more */
    bool another_follows;  /* a table that was not read; see `once` */
} lm_table;

/* A column that fills a member of a layer. A list of them ends with one that has no title. */
typedef struct lm_binding {
    const char *title; /* a shell pattern, in either case */
    size_t offset;
    double scale; /* of a number; 0 for text */
} lm_binding;

#define LM_BIND(title, member, scale) \
    { title, offsetof(lm_layer, member), scale }

typedef struct lm_table_layout {
    const char *title; /* one that is sure to be there, and that stands at `header` */
    int least_cells;
    /* Patterns that match every title, ending with NULL. With them, lost line breaks are put back. */
    const char *const *known_titles;
    bool aligned;    /* two or more spaces set cells apart */
    bool semicolons; /* the tool itself sets cells apart by them */
    bool once;       /* the tool writes its header once, so a second one starts another report */
} lm_table_layout;

/* Reads from the header to the end of `text`. */
lamina_status lm_table_read(lm_arena *arena, const char *text, const char *header, const lm_table_layout *layout,
                            lm_table *table);

/* The first column from `first` on whose title matches, or -1. */
int lm_table_column(const lm_table *table, const char *pattern, int first);
/* Fails unless there is one. */
lamina_status lm_table_require(const lm_table *table, const char *pattern, int *column);

/* "" past the row's end, and for column -1. */
const char *lm_row_text(const lm_row *row, int column);
/* Whether a cell is one of the ways of saying nothing, such as "NaN" or "-". */
bool lm_cell_is_blank(const char *cell);
/* NaN for a blank cell; fails on any other that is not a number. */
lamina_status lm_row_number(const lm_table *table, const lm_row *row, int column, double *value);

/* Copies the row's cells to the members of `layer`, but for those that are blank or missing. */
lamina_status lm_row_bind(const lm_table *table, const lm_row *row, const lm_binding *bindings, lm_layer *layer);
