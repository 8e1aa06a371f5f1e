/* Completion scripts. Each shell offers a flag's named values, and files for anything else. */
#include <string.h>

#include "cli/cli.h"

/* Writes `text` inside single quotes, with a backslash before each of `special`. */
static void print_quoted(FILE *stream, const char *text, const char *special) {
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", stream);
        else
            fprintf(stream, "%s%c", strchr(special, *text) ? "\\" : "", *text);
    }
}

static void print_values(FILE *stream, const cli_flag *flag) {
    for (int i = 0; cli_flag_value(flag, i); i++)
        fprintf(stream, "%s%s", i ? " " : "", cli_flag_value(flag, i));
}

static const cli_flag networks = {.names = lm_help_network};

static bool takes_model(const cli_verb *verb) {
    return strstr(verb->operands, "MODEL") != NULL;
}

static void for_each_flag(FILE *stream, const cli_verb *verb,
                          void (*print)(FILE *stream, const cli_verb *verb, const cli_flag *flag)) {
    for (int table = 0; cli_listed_flags(verb, table); table++)
        for (const cli_flag *flag = verb->flags[table]; flag->name; flag++)
            print(stream, verb, flag);
}

static void bash_values(FILE *stream, const cli_verb *verb, const cli_flag *flag) {
    if (!cli_flag_value(flag, 0))
        return;
    fprintf(stream, "    '%s --%s '*) words='", verb->name, flag->name);
    print_values(stream, flag);
    fputs("' ;;\n", stream);
}

static void bash_name(FILE *stream, const cli_verb *verb, const cli_flag *flag) {
    (void)verb;
    fprintf(stream, " --%s", flag->name);
}

static void print_bash(FILE *stream) {
    fputs("_lamina() {\n"
          "    # The shell makes a word of each = and :, so look past them.\n"
          "    local at=$COMP_CWORD word=$2 words=\n"
          "    [[ ${COMP_WORDS[at]} == [=:] ]] && word= || ((at--))\n"
          "    [[ ${COMP_WORDS[at]} == [=:] ]] && ((at--))\n"
          "    case \"${COMP_WORDS[1]} ${COMP_WORDS[at]} $word\" in\n"
          "    \"$word $1 \"* | 'help help '*) words='",
          stream);
    for (const cli_verb *const *verb = cli_verbs; *verb; verb++)
        fprintf(stream, "%s ", (*verb)->name);
    fputs("help' ;;\n    *' zoo '*) words='", stream);
    print_values(stream, &networks);
    fputs("' words=${words//zoo:} ;;\n", stream);
    for (const cli_verb *const *verb = cli_verbs; *verb; verb++) {
        for_each_flag(stream, *verb, bash_values);
        fprintf(stream, "    '%s '*' -'*) [[ $word == -* ]] && words='--help", (*verb)->name);
        for_each_flag(stream, *verb, bash_name);
        fputs("' ;;\n", stream);
    }
    fputs("    esac\n"
          "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
          "}\n"
          "complete -o default -F _lamina lamina\n",
          stream);
}

static void zsh_flag(FILE *stream, const cli_verb *verb, const cli_flag *flag) {
    (void)verb;
    if (flag->letter)
        fprintf(stream, " \\\n        {-%c,--%s=}'[", flag->letter, flag->name);
    else
        fprintf(stream, " \\\n        '%s--%s%s[", flag->kind == CLI_LIST ? "*" : "", flag->name,
                flag->kind == CLI_SWITCH ? "" : "=");
    print_quoted(stream, flag->help, "[]:\\");
    fputc(']', stream);
    if (cli_flag_value(flag, 0)) {
        fputs(":value:(", stream);
        print_values(stream, flag);
        fputc(')', stream);
    } else if (flag->kind != CLI_SWITCH) {
        fputs(flag->kind == CLI_TEXT ? ":value:_files" : ":value: ", stream);
    }
    fputc('\'', stream);
}

static void print_zsh(FILE *stream) {
    fputs("#compdef lamina\n_lamina() {\n    local -a verbs=(", stream);
    for (const cli_verb *const *verb = cli_verbs; *verb; verb++) {
        fprintf(stream, "\n        '%s:", (*verb)->name);
        print_quoted(stream, (*verb)->summary, "");
        fputc('\'', stream);
    }
    fputs(")\n    ((CURRENT == 2)) && { _describe verb verbs; return }\n"
          "    shift words; ((CURRENT--))\n"
          "    case $words[1] in\n",
          stream);
    for (const cli_verb *const *verb = cli_verbs; *verb; verb++) {
        fprintf(stream, "    %s) _arguments '*:file:{_files", (*verb)->name);
        if (takes_model(*verb)) {
            fputs("; compadd ", stream);
            print_values(stream, &networks);
        }
        fputs("}' '--help[list the flags]'", stream);
        for_each_flag(stream, *verb, zsh_flag);
        fputs(" ;;\n", stream);
    }
    fputs("    esac\n}\n"
          "if [[ $funcstack[1] == _lamina ]]; then _lamina; else compdef _lamina lamina; fi\n",
          stream);
}

static void fish_flag(FILE *stream, const cli_verb *verb, const cli_flag *flag) {
    fprintf(stream, "complete -c lamina -n '__fish_seen_subcommand_from %s' -l %s", verb->name, flag->name);
    if (flag->letter)
        fprintf(stream, " -s %c", flag->letter);
    if (cli_flag_value(flag, 0)) {
        fputs(" -x -a '", stream);
        print_values(stream, flag);
        fputc('\'', stream);
    } else if (flag->kind != CLI_SWITCH) {
        fputs(flag->kind == CLI_TEXT ? " -r" : " -x", stream);
    }
    fputs(" -d '", stream);
    print_quoted(stream, flag->help, "\\");
    fputs("'\n", stream);
}

static void print_fish(FILE *stream) {
    for (const cli_verb *const *verb = cli_verbs; *verb; verb++) {
        fprintf(stream, "complete -c lamina -n __fish_use_subcommand -f -a %s -d '", (*verb)->name);
        print_quoted(stream, (*verb)->summary, "\\");
        fputs("'\n", stream);
        if (takes_model(*verb)) {
            fprintf(stream, "complete -c lamina -n '__fish_seen_subcommand_from %s' -a '", (*verb)->name);
            print_values(stream, &networks);
            fputs("'\n", stream);
        }
        for_each_flag(stream, *verb, fish_flag);
    }
}

lamina_status cli_completion(FILE *stream, const char *shell) {
    static const struct {
        const char *name;
        void (*print)(FILE *stream);
    } shells[] = {{"bash", print_bash}, {"zsh", print_zsh}, {"fish", print_fish}};
    for (int i = 0; shell && i < LM_COUNT(shells); i++) {
        if (strcmp(shell, shells[i].name) == 0) {
            shells[i].print(stream);
            return LAMINA_OK;
        }
    }
    return lm_fail(LAMINA_ERROR_ARGUMENT, "--completion takes bash, zsh or fish");
}
