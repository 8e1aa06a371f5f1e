/* The verbs and their flags, as tables that drive parsing, help, the man page and shell completion. A verb is one file
 * that defines a cli_verb, and a line in CLI_VERBS. */
#pragma once

#include <stddef.h>

#include "task/help.h"
#include "task/task.h"

/* What a flag stores at its offset. */
typedef enum cli_kind {
    CLI_SWITCH,  /* bool */
    CLI_TEXT,    /* const char * */
    CLI_LIST,    /* lm_strings, an item for each use */
    CLI_CHOICE,  /* an enum or int: the index in `choices` */
    CLI_INTEGER, /* int, from `low` to `high` */
    CLI_COUNT,   /* lm_setting, a whole number from `low` to `high` */
    CLI_NUMBER,  /* lm_setting, from `low` to `high` */
} cli_kind;

/* A table of flags ends with one that has no name. */
typedef struct cli_flag {
    const char *name;
    const char *value; /* what help calls its value; NULL for a switch or a choice */
    const char *help;  /* NULL in a last table that the help leaves out */
    cli_kind kind;
    size_t offset; /* in the verb's options */
    double low, high;
    const char *const *choices; /* ends with NULL */
    char letter;
    const char *(*names)(int index); /* of a text: each value that has a name, then NULL */
} cli_flag;

enum { CLI_MAX_TABLES = 12, CLI_ANY_NUMBER = -1 };

typedef struct cli_verb {
    const char *name;
    const char *operands; /* such as "MODEL [INPUT]" */
    const char *summary;
    int min_operands, max_operands;
    const cli_flag *flags[CLI_MAX_TABLES];
    size_t options_size; /* of a struct that starts with lm_task_options; it reaches `run` zeroed but for the flags */
    lamina_status (*run)(const void *options, lm_task_io *io);
} cli_verb;

/* In the order that help lists them. */
#define CLI_VERBS(X) \
    X(run) X(profile) X(inspect) X(tune) X(quantize) X(eval) X(estimate) X(cut) X(targets) X(show) X(compare)

#define CLI_DECLARE(name) extern const cli_verb cli_##name;
CLI_VERBS(CLI_DECLARE)

/* Ends with NULL. */
extern const cli_verb *const cli_verbs[];

/* Flags that several verbs take. */
extern const cli_flag cli_session_flags[];    /* --device --threads --precision --isa --fuse --untuned */
extern const cli_flag cli_shape_flags[];      /* --shape */
extern const cli_flag cli_timing_flags[];     /* --runs --warmup */
extern const cli_flag cli_preprocess_flags[]; /* --preprocess --resize --colour --mean --std */
extern const cli_flag cli_decode_flags[];     /* --decode --labels */
extern const cli_flag cli_selection_flags[];  /* --score --iou --top */
extern const cli_flag cli_report_flags[];     /* --format -o --wide, for options that start with lm_report_options */

/* Fills `options` from the arguments that follow the verb, `argv[0]`. Stops at --help, and sets `help`. */
lamina_status cli_parse(const cli_verb *verb, int argc, char **argv, lm_arena *arena, void *options, bool *help);
/* The reverse: adds "--name=value" to `words` for each of `flags` that is set in `options`. */
lamina_status cli_spell(const cli_flag *flags, const void *options, lm_arena *arena, lm_strings *words);

/* Whether `typed` is likely a slip for `name`, or what other tools call it. */
bool cli_suggests(const char *typed, const char *name);

/* The verb's table number `table`, or NULL past the last that help lists. */
const cli_flag *cli_listed_flags(const cli_verb *verb, int table);
/* Each of the flag's choices or named values, then NULL. */
const char *cli_flag_value(const cli_flag *flag, int index);

typedef struct cli_text {
    char text[512];
} cli_text;

cli_text cli_flag_usage(const cli_flag *flag);   /* "-o, --output FILE" */
cli_text cli_flag_meaning(const cli_flag *flag); /* its help, and its named values */

/* What help and the man page both say. */
#define CLI_PURPOSE "runs ONNX and TFLite vision models and says where the time goes"
#define CLI_MODELS "MODEL is an .onnx or .tflite file, or a built-in network such as zoo:mobilenet_v2."
#define CLI_STATUSES "0 success, 1 bad input or failure, 2 wrong usage, 3 a requested gate failed."
/* The flags that stand in place of a verb, each with its meaning. Ends with NULL. */
extern const char *const cli_own_flags[][2];

void cli_help(FILE *stream);
void cli_verb_help(FILE *stream, const cli_verb *verb);
void cli_manual(FILE *stream);
/* `shell` may be NULL, which is a mistake. */
lamina_status cli_completion(FILE *stream, const char *shell);
