#include <string.h>

#include "cli/cli.h"

const char *const cli_own_flags[][2] = {{"--version", "this version"},
                                        {"--manual", "the man page"},
                                        {"--completion SHELL", "a completion script for bash, zsh or fish"},
                                        {NULL}};

const cli_flag *cli_listed_flags(const cli_verb *verb, int table) {
    const cli_flag *flags = table < CLI_MAX_TABLES ? verb->flags[table] : NULL;
    return flags && flags->help ? flags : NULL;
}

const char *cli_flag_value(const cli_flag *flag, int index) {
    return flag->choices ? flag->choices[index] : flag->names ? flag->names(index) : NULL;
}

static void append(cli_text *text, const char *separator, const char *word) {
    const size_t used = strlen(text->text);
    if (used + strlen(separator) + strlen(word) < sizeof text->text)
        stpcpy(stpcpy(text->text + used, separator), word);
}

cli_text cli_flag_usage(const cli_flag *flag) {
    cli_text usage = {""};
    if (flag->letter)
        append(&usage, "-", (char[]){flag->letter, ',', ' ', 0});
    append(&usage, "--", flag->name);
    if (flag->value)
        append(&usage, " ", flag->value);
    for (int i = 0; flag->choices && flag->choices[i]; i++)
        append(&usage, i ? "|" : " ", flag->choices[i]);
    return usage;
}

cli_text cli_flag_meaning(const cli_flag *flag) {
    cli_text meaning = {""};
    append(&meaning, "", flag->help);
    for (int i = 0; flag->names && flag->names(i); i++)
        append(&meaning, i ? ", " : ": ", flag->names(i));
    return meaning;
}

static void describe(FILE *stream, bool verb, const char *name, const char *operands, const char *meaning) {
    enum { VERB_WIDTH = 42, FLAG_WIDTH = 34 };
    cli_text usage = {""};
    append(&usage, verb ? "  lamina " : "  ", name);
    append(&usage, *operands ? " " : "", operands);
    lm_help_entry(stream, usage.text, verb ? VERB_WIDTH : FLAG_WIDTH, meaning);
}

void cli_help(FILE *stream) {
    fputs("Lamina " CLI_PURPOSE ".\n\nUsage:\n", stream);
    for (const cli_verb *const *verb = cli_verbs; *verb; verb++)
        describe(stream, true, (*verb)->name, (*verb)->operands, (*verb)->summary);
    fputc('\n', stream);
    describe(stream, true, "VERB --help", "", "a verb's flags");
    for (int i = 0; cli_own_flags[i][0]; i++)
        describe(stream, true, cli_own_flags[i][0], "", cli_own_flags[i][1]);
    fputs("\n" CLI_MODELS "\nExit status: " CLI_STATUSES "\n", stream);
}

void cli_verb_help(FILE *stream, const cli_verb *verb) {
    fprintf(stream, "Usage: lamina %s %s [flags]\n  %s\n", verb->name, verb->operands, verb->summary);
    for (int table = 0; cli_listed_flags(verb, table); table++) {
        fputc('\n', stream);
        for (const cli_flag *flag = verb->flags[table]; flag->name; flag++)
            describe(stream, false, cli_flag_usage(flag).text, "", cli_flag_meaning(flag).text);
    }
}
