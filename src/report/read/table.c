#include "report/read/table.h"

#include <csv.h>
#include <ctype.h>
#include <fnmatch.h>
#include <strings.h>

#include "report/fields.h"
#include "report/read/words.h"
#include "report/text.h"

enum { UNIT_SEPARATOR = 0x1f, MOST_TITLES = 256 };

#define DIGITS "0123456789"

typedef struct tokeniser {
    lm_arena *arena;
    lm_row *rows;
    int row_count;
    lm_row row; /* the one being read */
    lamina_status status;
} tokeniser;

static void on_cell(void *cell, size_t length, void *context) {
    tokeniser *self = context;
    if (self->status == LAMINA_OK)
        self->status = lm_names_add(&self->row.cells, self->arena, lm_arena_substring(self->arena, cell, length));
}

static lamina_status keep_row(tokeniser *self) {
    LM_PUSH(self->arena, self->rows, self->row_count, self->row);
    self->row.cells = (lm_names){0};
    return LAMINA_OK;
}

static void on_row(int terminator, void *context) {
    (void)terminator;
    tokeniser *self = context;
    if (self->status == LAMINA_OK)
        self->status = keep_row(self);
}

/* Markdown's bars, or the gaps of aligned text, become a separator that no cell holds. */
static char *mark_cells(lm_arena *arena, const char *text, bool aligned) {
    char *marked = lm_arena_alloc(arena, strlen(text) + 1, 1), *end = marked;
    for (const char *at = text; marked && *at; at++) {
        if (aligned && at[0] == ' ' && (at[1] == ' ' || at == text || at[-1] == '\n')) {
            if (at > text && at[-1] != '\n')
                *end++ = UNIT_SEPARATOR;
            at += strspn(at, " ") - 1;
        } else if (!aligned && at[0] == '\\' && ispunct((unsigned char)at[1])) {
            *end++ = *++at;
        } else if (!aligned && at[0] == '*' && at[1] == '*') {
            at++;
        } else {
            *end++ = (char)(!aligned && *at == '|' ? UNIT_SEPARATOR : *at);
        }
    }
    return marked;
}

static lamina_status tokenise(tokeniser *self, const char *text, char separator, bool quoted) {
    if (separator == '|' || separator == ' ') {
        LM_ALLOCATED(text = mark_cells(self->arena, text, separator == ' '));
        separator = UNIT_SEPARATOR;
    }
    struct csv_parser parser;
    csv_init(&parser, 0);
    csv_set_delim(&parser, (unsigned char)separator);
    csv_set_quote(&parser, quoted ? '"' : 0);
    for (size_t length; *text && self->status == LAMINA_OK; text += length, self->row.line++) {
        length = strcspn(text, "\n");
        length += text[length] != 0;
        csv_set_blk_size(&parser, length + csv_get_buffer_size(&parser));
        if (csv_parse(&parser, text, length, on_cell, on_row, self) != length)
            self->status = lm_out_of_memory();
    }
    self->row.line--;
    csv_fini(&parser, on_cell, on_row, self);
    csv_free(&parser);
    return self->status;
}

static bool is_number(const char *cell) {
    double value;
    const char *end = lm_scan_number(cell, &value);
    return end && !*end;
}

static bool matches(const char *pattern, const char *title) {
    return fnmatch(pattern, title, FNM_CASEFOLD) == 0;
}

static bool is_known(const char *title, const char *const *patterns) {
    while (*patterns && !matches(*patterns, title))
        patterns++;
    return *patterns != NULL;
}

/* Where line breaks became spaces, the last cell of each row has run into the first of the next. */
static lamina_status restore_rows(tokeniser *self, const char *const *known_titles) {
    const lm_row line = self->rows[0];
    int last = 1;
    while (last < line.cells.count && is_known(line.cells.items[last], known_titles))
        last++;
    *self = (tokeniser){.arena = self->arena, .row.line = line.line};
    for (int i = 0; i < line.cells.count; i++) {
        const char *cell = line.cells.items[i];
        if (i > 0 && i % last == 0) {
            const char *space = i + 1 < line.cells.count ? strrchr(cell, ' ') : cell + strcspn(cell, " ");
            LM_TRY(lm_names_add(&self->row.cells, self->arena,
                                lm_arena_substring(self->arena, cell, space ? (size_t)(space - cell) : 0)));
            LM_TRY(keep_row(self));
            cell = space ? space + (*space != 0) : cell;
        }
        LM_TRY(lm_names_add(&self->row.cells, self->arena, cell));
    }
    return keep_row(self);
}

/* A header holds no numbers. */
static bool runs_on(const lm_row *header) {
    for (int i = 0; i < header->cells.count; i++)
        if (is_number(header->cells.items[i]))
            return true;
    return false;
}

static bool is_header(const lm_row *row, const lm_table_layout *layout) {
    for (int i = 0; i < row->cells.count; i++)
        if (strcasecmp(row->cells.items[i], layout->title) == 0)
            return !runs_on(row);
    return false;
}

static bool is_rule(const lm_row *row) {
    for (int i = 0; i < row->cells.count; i++)
        if (row->cells.items[i][strspn(row->cells.items[i], "-=: ")])
            return false;
    return true;
}

/* Some tools write a last column of names with no quotes, whatever they hold. */
static lamina_status check_length(const lm_table *table, lm_row *row, char separator, lm_arena *arena) {
    const int last = table->titles.count - 1;
    while (row->cells.count > last + 1 && !*row->cells.items[row->cells.count - 1])
        row->cells.count--;
    if (row->cells.count <= last + 1)
        return LAMINA_OK;
    LM_REQUIRE(matches("name", table->titles.items[last]), "line %d has %d cells, and the header has %d", row->line,
               row->cells.count, last + 1);
    LM_ALLOCATED(row->cells.items[last] =
                     lm_text_join(arena, row->cells.items + last, row->cells.count - last, (char[]){separator, 0}));
    return LAMINA_OK;
}

static lamina_status find_separator(const char *line, const char *header, const lm_table_layout *layout,
                                    char *separator) {
    const char *after = header + strlen(layout->title), *before = header;
    after += strspn(after, "\"* ");
    while (before > line && strchr("\"* ", before[-1]))
        before--;
    *separator = (char)(layout->aligned ? ' ' : *after && *after != '\n' ? *after : before > line ? before[-1] : 0);
    LM_REQUIRE(layout->aligned || (*separator && strchr(",;\t|", *separator)),
               "the header's cells are not set apart by commas, semicolons, tabs or bars");
    return LAMINA_OK;
}

/* Text before a table has run into its first cell too. The known title is in that cell or the next. */
static const char *run_on_start(const char *line, const char *header, char separator) {
    const char *start = header;
    while (start > line && start[-1] == ' ')
        start--;
    if (start == line || start[-1] != separator)
        return header;
    for (start--; start > line && start[-1] != ' ';)
        start--;
    return start;
}

lamina_status lm_table_read(lm_arena *arena, const char *text, const char *header, const lm_table_layout *layout,
                            lm_table *table) {
    const char *line = header;
    while (line > text && line[-1] != '\n')
        line--;
    char separator;
    LM_TRY(find_separator(line, header, layout, &separator));
    const bool quoted = separator == ',' || separator == ';' || (header > line && header[-1] == '"');
    const tokeniser start = {.arena = arena, .row.line = lm_line_of(text, header)};
    tokeniser self = start;
    LM_TRY(tokenise(&self, line, separator, quoted));
    if (self.row_count && runs_on(self.rows)) {
        LM_REQUIRE(layout->known_titles, "the table has lost its line breaks");
        self = start;
        LM_TRY(tokenise(&self, run_on_start(line, header, separator), separator, false));
        LM_TRY(restore_rows(&self, layout->known_titles));
    }
    LM_REQUIRE(self.row_count && self.rows[0].cells.count <= MOST_TITLES, "the table's header cannot be made out");
    *table = (lm_table){
        .titles = self.rows[0].cells, .rows = self.rows, .points_may_group = separator == ';' && !layout->semicolons};
    for (int i = 1; i < self.row_count && !table->another_follows; i++) {
        lm_row *row = &self.rows[i];
        if (row->cells.count < layout->least_cells || is_rule(row))
            continue;
        if (is_header(row, layout)) {
            table->another_follows = layout->once;
            continue;
        }
        LM_TRY(check_length(table, row, separator, arena));
        table->rows[table->row_count++] = *row;
    }
    return LAMINA_OK;
}

int lm_table_column(const lm_table *table, const char *pattern, int first) {
    for (int column = first; column < table->titles.count; column++)
        if (matches(pattern, table->titles.items[column]))
            return column;
    return -1;
}

lamina_status lm_table_require(const lm_table *table, const char *pattern, int *column) {
    *column = lm_table_column(table, pattern, 0);
    LM_REQUIRE(*column >= 0, "the table has no column '%s'", pattern);
    return LAMINA_OK;
}

const char *lm_row_text(const lm_row *row, int column) {
    return column >= 0 && column < row->cells.count ? row->cells.items[column] : "";
}

bool lm_cell_is_blank(const char *cell) {
    static const char *const blanks[] = {"", "-", "nan", "none", "null", "n/a", "not costed", NULL};
    return lm_choice_find(blanks, cell) >= 0;
}

lamina_status lm_row_number(const lm_table *table, const lm_row *row, int column, double *value) {
    const char *cell = lm_row_text(row, column);
    *value = NAN;
    if (lm_cell_is_blank(cell))
        return LAMINA_OK;
    const char *end = lm_scan_number(cell, value);
    LM_REQUIRE(end && !*end, "line %d: '%.40s' under '%.40s' is not a number such as 1234.5", row->line, cell,
               table->titles.items[column]);
    const size_t whole = strspn(cell, DIGITS);
    const bool may_be_grouped = *cell != '0' && whole >= 1 && whole <= 3 && cell[whole] == '.' &&
                                strspn(cell + whole + 1, DIGITS) == 3 && !cell[whole + 4];
    LM_REQUIRE(!(table->points_may_group && may_be_grouped),
               "line %d: the point in '%s' may group thousands, since semicolons set the cells apart; save it with "
               "commas between them",
               row->line, cell);
    return LAMINA_OK;
}

lamina_status lm_row_bind(const lm_table *table, const lm_row *row, const lm_binding *bindings, lm_layer *layer) {
    for (const lm_binding *binding = bindings; binding->title; binding++) {
        const int column = lm_table_column(table, binding->title, 0);
        double value;
        if (lm_cell_is_blank(lm_row_text(row, column)))
            continue;
        if (binding->scale == 0) {
            LM_MEMBER(const char *, layer, binding->offset) = lm_row_text(row, column);
        } else {
            LM_TRY(lm_row_number(table, row, column, &value));
            LM_MEMBER(double, layer, binding->offset) = value * binding->scale;
        }
    }
    return LAMINA_OK;
}
