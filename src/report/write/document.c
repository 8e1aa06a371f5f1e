#include "report/write/document.h"

enum { LABEL_WIDTH = 12 };

static void print_bold(const lm_document *document, const char *text) {
    fprintf(document->out, document->style.colour ? "\033[1m%s\033[0m" : "%s", text);
}

void lm_document_heading(lm_document *document, const char *text) {
    fputs(document->started ? "\n" : "", document->out);
    if (document->markdown) {
        fputs(document->started ? "## " : "# ", document->out);
        lm_markdown_escape(text, strlen(text), document->out);
        fputc('\n', document->out);
    } else {
        print_bold(document, text);
    }
    fputc('\n', document->out);
    document->started = true;
    document->longest_label = 0;
}

void lm_document_fact(lm_document *document, const char *before, const char *value, const char *after) {
    if (!value || !*value)
        return;
    const char *line = lm_text_or(document->line, "");
    document->line = lm_arena_printf(document->arena, "%s%s%s%s%s", line, *line ? ", " : "", before, value, after);
    if (!document->line)
        document->status = lm_out_of_memory();
}

void lm_document_line(lm_document *document, const char *label) {
    lm_document_paragraph(document, label, document->line);
    document->line = NULL;
}

/* The length of the `lamina command` or `--flag` at `text`, or 0. */
static size_t command_length(const char *text) {
    const char *end = lm_starts_with(text, "`lamina ") || lm_starts_with(text, "`--") ? strchr(text + 1, '`') : NULL;
    return end && end[1] != '`' ? (size_t)(end + 1 - text) : 0;
}

static void print_markdown(const char *text, FILE *out) {
    while (*text) {
        const size_t command = command_length(text), length = command ? command : 1 + strcspn(text + 1, "`");
        if (command)
            fwrite(text, 1, length, out);
        else
            lm_markdown_escape(text, length, out);
        text += length;
    }
}

/* A command stays on one line, so that it can be copied. */
static void print_wrapped(const char *text, int column, int indent, int width, FILE *out) {
    for (bool first = true; *text; first = false) {
        size_t length = command_length(text);
        length += strcspn(text + length, " ");
        if (!first && width && column + 1 + (int)length > width)
            column = fprintf(out, "\n%*s", indent, "") - 1;
        else if (!first)
            column += fprintf(out, " ");
        column += fprintf(out, "%.*s", (int)length, text);
        text += length + (text[length] != 0);
    }
}

void lm_document_paragraph(lm_document *document, const char *label, const char *text) {
    if (!text)
        return;
    if (document->markdown && !*label) {
        fputs("  - ", document->out);
        print_markdown(text, document->out);
    } else if (document->markdown) {
        fputs("- **", document->out);
        lm_markdown_escape(label, strlen(label), document->out);
        fputs("** ", document->out);
        print_markdown(text, document->out);
    } else {
        const int indent = document->longest_label + 2 > LABEL_WIDTH ? document->longest_label + 2 : LABEL_WIDTH;
        const int length = lm_text_width(label), padding = length + 2 < indent ? indent - length : 2;
        fprintf(document->out, "%s%*s", label, padding, "");
        print_wrapped(text, length + padding, indent, document->style.width, document->out);
    }
    fputc('\n', document->out);
}

void lm_document_grid(lm_document *document, const lm_grid *grid) {
    if (document->status == LAMINA_OK)
        document->status = document->markdown ? lm_grid_markdown(grid, document->out)
                                              : lm_grid_text(grid, document->style.width, document->out);
}

lm_time_unit lm_time_unit_for(double whole_us) {
    return whole_us >= 5e4 ? (lm_time_unit){"ms", 1e3, 3} : (lm_time_unit){"us", 1, whole_us < 200 ? 2 : 1};
}
