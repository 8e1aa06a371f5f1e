#include "cli/cli.h"

enum { HELP_COLUMN = 36 };

/* Ends a line of which `used` columns are taken. */
static void describe(FILE *stream, int used, const char *text) {
    if (used >= HELP_COLUMN - 1) {
        fputc('\n', stream);
        used = 0;
    }
    fprintf(stream, "%*s%s\n", HELP_COLUMN - used, "", text);
}

void cli_help(FILE *stream) {
    fputs("Lamina runs ONNX and TFLite vision models and says where the time goes.\n\nUsage:\n", stream);
    for (const cli_verb *const *verb = cli_verbs; *verb; verb++)
        describe(stream, fprintf(stream, "  lamina %s %s", (*verb)->name, (*verb)->operands), (*verb)->summary);
    describe(stream, fprintf(stream, "  lamina VERB --help"), "a verb's flags");
    describe(stream, fprintf(stream, "  lamina --version"), "this version");
    fputs("\nMODEL is an .onnx or .tflite file, or a built-in network such as zoo:mobilenet_v2.\n"
          "Exit status: 0 success, 1 bad input or failure, 2 wrong usage, 3 a requested gate failed.\n",
          stream);
}

static void flag_help(FILE *stream, const cli_flag *flag) {
    int used =
        flag->letter ? fprintf(stream, "  -%c, --%s", flag->letter, flag->name) : fprintf(stream, "  --%s", flag->name);
    if (flag->value)
        used += fprintf(stream, " %s", flag->value);
    for (int i = 0; flag->choices && flag->choices[i]; i++)
        used += fprintf(stream, "%c%s", i ? '|' : ' ', flag->choices[i]);
    describe(stream, used, flag->help);
}

void cli_verb_help(FILE *stream, const cli_verb *verb) {
    fprintf(stream, "Usage: lamina %s %s [flags]\n  %s\n", verb->name, verb->operands, verb->summary);
    for (int table = 0; table < CLI_MAX_TABLES && verb->flags[table] && verb->flags[table]->help; table++) {
        fputc('\n', stream);
        for (const cli_flag *flag = verb->flags[table]; flag->name; flag++)
            flag_help(stream, flag);
    }
}
