#include "report/write/grid.h"

#include <csv.h>
#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>

enum { GAP = 2 };

static lamina_status push(lm_grid *grid, const char *text) {
    LM_ALLOCATED(text = text && *text ? lm_arena_string(grid->arena, text) : "");
    LM_PUSH(grid->arena, grid->cells, grid->cell_count, text);
    return LAMINA_OK;
}

void lm_grid_add(lm_grid *grid, const char *text) {
    grid->failed |= push(grid, text) != LAMINA_OK;
}

void lm_grid_printf(lm_grid *grid, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text;
    if (vasprintf(&text, format, arguments) < 0) {
        grid->failed = true;
    } else {
        lm_grid_add(grid, text);
        free(text);
    }
    va_end(arguments);
}

static int row_count(const lm_grid *grid) {
    return grid->cell_count / grid->column_count;
}

/* Row -1 holds the titles. */
static const char *cell(const lm_grid *grid, int row, int column) {
    return row < 0 ? grid->columns[column].title : grid->cells[row * grid->column_count + column];
}

/* A column in which nothing is known gets width 0. */
static void measure(const lm_grid *grid, int *widths) {
    for (int column = 0; column < grid->column_count; column++) {
        widths[column] = 0;
        for (int row = row_count(grid) - 1; row >= (widths[column] ? -1 : 0); row--) {
            const int width = lm_text_width(cell(grid, row, column));
            widths[column] = width > widths[column] ? width : widths[column];
        }
    }
}

static int least_width(const lm_grid *grid, const int *widths, int column) {
    const int least = grid->columns[column].least_width;
    return least && least < widths[column] ? least : widths[column];
}

static int line_width(const lm_grid *grid, const int *widths, bool shortened) {
    int total = -GAP;
    for (int column = 0; column < grid->column_count; column++)
        if (widths[column])
            total += GAP + (shortened ? least_width(grid, widths, column) : widths[column]);
    return total;
}

static void fit(const lm_grid *grid, int *widths, int limit) {
    for (int column = 0; column < grid->column_count; column++)
        widths[column] = widths[column] > limit ? limit : widths[column];
    while (line_width(grid, widths, true) > limit) {
        int drop = -1;
        for (int column = 0; column < grid->column_count; column++)
            if (widths[column] && grid->columns[column].optional > (drop < 0 ? 0 : grid->columns[drop].optional))
                drop = column;
        if (drop < 0)
            break;
        widths[drop] = 0;
    }
    for (int excess = line_width(grid, widths, false) - limit; excess > 0; excess--) {
        int widest = -1, most = 0;
        for (int column = 0; column < grid->column_count; column++) {
            const int slack = widths[column] - least_width(grid, widths, column);
            if (slack > most) {
                most = slack;
                widest = column;
            }
        }
        if (widest < 0)
            break;
        widths[widest]--;
    }
}

static const char *skip_characters(const char *text, int count) {
    for (; count > 0 && *text; count--)
        for (text++; (*text & 0xc0) == 0x80;)
            text++;
    return text;
}

/* A long cell loses its middle, and keeps more of its end, where names differ. */
static void print_shortened(const char *text, int length, int width, FILE *out) {
    const int head = width / 3;
    if (length > width) {
        fwrite(text, 1, (size_t)(skip_characters(text, head) - text), out);
        fputs("\u2026", out);
        text = skip_characters(text, length - (width - head - 1));
    }
    fputs(text, out);
}

static void print_repeated(char mark, int count, FILE *out) {
    for (int i = 0; i < count; i++)
        putc_unlocked(mark, out);
}

void lm_print_rule(char mark, int width, FILE *out) {
    print_repeated(mark, width, out);
    fputc('\n', out);
}

static void print_row(const lm_grid *grid, const int *widths, int row, FILE *out) {
    const bool footer = row >= row_count(grid) - grid->footer_rows;
    int pending = 0; /* spaces are held back, so that no line ends in them */
    for (int column = 0; column < grid->column_count; column++) {
        if (!widths[column])
            continue;
        const char *text = lm_text_or(cell(grid, row, column), footer ? "" : "-");
        const int length = lm_text_width(text), padding = length < widths[column] ? widths[column] - length : 0;
        pending += grid->columns[column].number ? padding : 0;
        if (*text) {
            print_repeated(' ', pending, out);
            print_shortened(text, length, widths[column], out);
            pending = 0;
        }
        pending += GAP + (grid->columns[column].number ? 0 : padding);
    }
    fputc('\n', out);
}

lamina_status lm_grid_text(const lm_grid *grid, int width, FILE *out) {
    if (grid->failed)
        return lm_out_of_memory();
    int widths[LM_MAX_COLUMNS] = {0};
    measure(grid, widths);
    if (width)
        fit(grid, widths, width);
    for (int row = -1; row < row_count(grid); row++) {
        if (row == 0 || row == row_count(grid) - grid->footer_rows)
            lm_print_rule('-', line_width(grid, widths, false), out);
        print_row(grid, widths, row, out);
    }
    return LAMINA_OK;
}

void lm_markdown_escape(const char *text, size_t length, FILE *out) {
    for (size_t i = 0; i < length; i++) {
        const bool inside_word =
            i > 0 && i + 1 < length && isalnum((unsigned char)text[i - 1]) && isalnum((unsigned char)text[i + 1]);
        if (strchr("\\`*[]<>|&~$", text[i]) || (text[i] == '_' && !inside_word))
            fputc('\\', out);
        fputc(text[i], out);
    }
}

lamina_status lm_grid_markdown(const lm_grid *grid, FILE *out) {
    if (grid->failed)
        return lm_out_of_memory();
    int widths[LM_MAX_COLUMNS] = {0};
    measure(grid, widths);
    for (int row = -1; row < row_count(grid); row++) {
        for (int column = 0; column < grid->column_count; column++) {
            if (!widths[column])
                continue;
            fputs("| ", out);
            lm_markdown_escape(cell(grid, row, column), strlen(cell(grid, row, column)), out);
            fputc(' ', out);
        }
        fputs("|\n", out);
        for (int column = 0; row < 0 && column < grid->column_count; column++)
            if (widths[column])
                fputs(grid->columns[column].number ? "|---:" : "|---", out);
        fputs(row < 0 ? "|\n" : "", out);
    }
    return LAMINA_OK;
}

bool lm_is_formula(const char *text) {
    text += strspn(text, "' ");
    return *text && strchr("=+-@", *text);
}

lamina_status lm_grid_csv(const lm_grid *grid, FILE *out) {
    if (grid->failed)
        return lm_out_of_memory();
    for (int row = -1; row < row_count(grid); row++) {
        for (int column = 0; column < grid->column_count; column++) {
            const char *text = cell(grid, row, column);
            if (!grid->columns[column].number && lm_is_formula(text))
                LM_ALLOCATED(text = lm_arena_printf(grid->arena, "'%s", text));
            if (strpbrk(text, "\",; "))
                csv_fwrite(out, text, strlen(text));
            else
                fputs(text, out);
            fputc(column + 1 < grid->column_count ? ',' : '\n', out);
        }
    }
    return LAMINA_OK;
}
