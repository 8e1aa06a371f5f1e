#include <string.h>

#include "cli/cli.h"

enum { EXIT_OK, EXIT_FAILED, EXIT_USAGE, EXIT_GATE };

#define CLI_ADDRESS(name) &cli_##name,
const cli_verb *const cli_verbs[] = {CLI_VERBS(CLI_ADDRESS) NULL};

static lamina_status find_verb(const char *name, const cli_verb **found) {
    for (const cli_verb *const *verb = cli_verbs; *verb; verb++) {
        *found = *verb;
        if (strcmp(name, (*verb)->name) == 0)
            return LAMINA_OK;
    }
    for (const cli_verb *const *verb = cli_verbs; *verb; verb++)
        if (cli_suggests(name, (*verb)->name))
            return lm_fail(LAMINA_ERROR_ARGUMENT, "unknown command '%s'; did you mean '%s'?", name, (*verb)->name);
    return lm_fail(LAMINA_ERROR_ARGUMENT, "unknown command '%s'; see 'lamina --help'", name);
}

/* `argv` starts at the verb. */
static lamina_status dispatch(int argc, char **argv, lm_arena *arena, lm_task_io *io) {
    if (strcmp(argv[0], "--version") == 0 || strcmp(argv[0], "version") == 0) {
        fputs("lamina " LAMINA_VERSION "\n", io->out);
        return LAMINA_OK;
    }
    if (strcmp(argv[0], "--manual") == 0) {
        cli_manual(io->out);
        return LAMINA_OK;
    }
    if (strcmp(argv[0], "--completion") == 0)
        return cli_completion(io->out, argv[1]);
    bool help = strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0 || strcmp(argv[0], "help") == 0;
    if (help && argc == 1) {
        cli_help(io->out);
        return LAMINA_OK;
    }
    const cli_verb *verb;
    LM_TRY(find_verb(argv[help ? 1 : 0], &verb));
    lm_task_options *options;
    LM_ALLOCATED(options = lm_arena_alloc(arena, 1, verb->options_size));
    if (!help)
        LM_TRY(cli_parse(verb, argc, argv, arena, options, &help));
    if (help) {
        cli_verb_help(io->out, verb);
        return LAMINA_OK;
    }
    options->session.resizable = options->shapes.count;
    LM_TRY(lm_check_writable(options->output));
    return verb->run(options, io);
}

int main(int argc, char **argv) {
    setvbuf(stderr, NULL, _IOLBF, 0); /* or each character of a message is a system call */
    if (argc < 2) {
        cli_help(stderr);
        return EXIT_USAGE;
    }
    lm_arena arena = {0};
    lm_task_io io = {.out = stdout, .err = stderr};
    lamina_status status = dispatch(argc - 1, argv + 1, &arena, &io);
    lm_arena_free(&arena);
    status = lm_output_close(&(lm_output){.stream = stdout}, status);
    if (status == LAMINA_OK)
        return io.gate_failed ? EXIT_GATE : EXIT_OK;
    lm_task_note(&io, "%s", lamina_last_error());
    return status == LAMINA_ERROR_ARGUMENT ? EXIT_USAGE : EXIT_FAILED;
}
