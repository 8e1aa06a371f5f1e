/* The man page. */
#include "cli/cli.h"

/* One line that roff prints as it stands. */
static void print_line(FILE *stream, const char *text) {
    fputs("\\&", stream);
    for (; *text; text++) {
        const char *escape = *text == '-' ? "\\-" : *text == '\\' ? "\\e" : *text == '`' ? "\\(ga" : NULL;
        fputs(escape ? escape : (char[]){*text, 0}, stream);
    }
    fputc('\n', stream);
}

static void print_entry(FILE *stream, const char *term, const char *meaning) {
    fputs(".TP\n.B ", stream);
    print_line(stream, term);
    print_line(stream, meaning);
}

static void print_verb(FILE *stream, const cli_verb *verb) {
    fprintf(stream, ".SS lamina %s ", verb->name);
    print_line(stream, verb->operands);
    print_line(stream, verb->summary);
    for (int table = 0; cli_listed_flags(verb, table); table++)
        for (const cli_flag *flag = verb->flags[table]; flag->name; flag++)
            print_entry(stream, cli_flag_usage(flag).text, cli_flag_meaning(flag).text);
}

void cli_manual(FILE *stream) {
    fputs(".TH LAMINA 1 \"\" \"Lamina " LAMINA_VERSION "\"\n.nh\n.ad l\n"
          ".SH NAME\nlamina \\- " CLI_PURPOSE "\n"
          ".SH SYNOPSIS\n.nf\n",
          stream);
    for (const cli_verb *const *verb = cli_verbs; *verb; verb++) {
        fprintf(stream, "\\fBlamina %s\\fR ", (*verb)->name);
        print_line(stream, (*verb)->operands);
    }
    fputs(".fi\n.SH DESCRIPTION\n" CLI_MODELS "\n"
          "Results go to standard output; notes, progress and errors go to standard error.\n"
          "An output file appears whole or not at all.\n",
          stream);
    for (int i = 0; cli_own_flags[i][0]; i++)
        print_entry(stream, cli_own_flags[i][0], cli_own_flags[i][1]);
    fputs(".SH COMMANDS\n", stream);
    for (const cli_verb *const *verb = cli_verbs; *verb; verb++)
        print_verb(stream, *verb);
    fputs(".SH EXIT STATUS\n" CLI_STATUSES "\n"
          ".SH SEE ALSO\nThe manual's pages, in share/doc/lamina/docs under the installation's prefix.\n",
          stream);
}
