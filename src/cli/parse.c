#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "cli/cli.h"

#define usage_error(...) lm_fail(LAMINA_ERROR_ARGUMENT, __VA_ARGS__)

/* getopt_long's codes: for an operand, and for the first flag that has no letter. */
enum { OPERAND = 1, FIRST_CODE = 256 };

/* A verb's flags in the forms that getopt_long takes. `long_options` starts with those of `flags`. */
typedef struct flag_index {
    const cli_flag **flags;
    struct option *long_options;
    const char *letters;
    int count;
} flag_index;

static lamina_status index_flags(const cli_verb *verb, lm_arena *arena, flag_index *index) {
    *index = (flag_index){.letters = "-:h"};
    for (int table = 0; table < CLI_MAX_TABLES && verb->flags[table]; table++)
        for (const cli_flag *flag = verb->flags[table]; flag->name; flag++)
            LM_PUSH(arena, index->flags, index->count, flag);
    LM_NEW(arena, index->long_options, index->count + 2);
    for (int i = 0; i < index->count; i++) {
        const cli_flag *flag = index->flags[i];
        const bool valued = flag->kind != CLI_SWITCH;
        index->long_options[i] =
            (struct option){flag->name, valued, NULL, flag->letter ? flag->letter : FIRST_CODE + i};
        if (flag->letter)
            LM_ALLOCATED(index->letters =
                             lm_arena_printf(arena, "%s%c%s", index->letters, flag->letter, valued ? ":" : ""));
    }
    index->long_options[index->count] = (struct option){"help", no_argument, NULL, 'h'};
    return LAMINA_OK;
}

static lamina_status store_choice(const cli_flag *flag, const char *text, lm_arena *arena, int *choice) {
    const char *name;
    LM_ALLOCATED(name = lm_arena_printf(arena, "--%s", flag->name));
    return lm_text_choice(name, text, flag->choices, choice);
}

static lamina_status store_number(const cli_flag *flag, const char *text, void *target) {
    char *end;
    const double value = strtod(text, &end);
    const bool whole = flag->kind != CLI_NUMBER;
    if (end == text || *end || !(value >= flag->low && value <= flag->high) || (whole && value != floor(value)))
        return usage_error("--%s takes a %snumber from %.10g to %.10g, not '%s'", flag->name, whole ? "whole " : "",
                           flag->low, flag->high, text);
    if (flag->kind == CLI_INTEGER)
        *(int *)target = (int)value;
    else
        *(lm_setting *)target = (lm_setting){true, value};
    return LAMINA_OK;
}

static lamina_status append(lm_arena *arena, lm_strings *list, const char *text) {
    LM_PUSH(arena, list->items, list->count, text);
    return LAMINA_OK;
}

static lamina_status store(const cli_flag *flag, const char *text, lm_arena *arena, void *options) {
    void *target = (char *)options + flag->offset;
    switch (flag->kind) {
    case CLI_SWITCH: *(bool *)target = true; return LAMINA_OK;
    case CLI_TEXT: *(const char **)target = text; return *text ? LAMINA_OK : usage_error("--%s is empty", flag->name);
    case CLI_LIST: return append(arena, target, text);
    case CLI_CHOICE: return store_choice(flag, text, arena, target);
    default: return store_number(flag, text, target);
    }
}

static const cli_flag *flag_of(const flag_index *index, int code) {
    for (int i = 0; i < index->count; i++)
        if (index->long_options[i].val == code)
            return index->flags[i];
    return NULL;
}

static lamina_status unknown_flag(const cli_verb *verb, const flag_index *index, const char *word, lm_arena *arena) {
    const char *start = word + strspn(word, "-"), *typed;
    LM_ALLOCATED(typed = lm_arena_substring(arena, start, strcspn(start, "=")));
    for (int i = 0; i < index->count; i++)
        if (strcmp(typed, index->flags[i]->name) == 0 && start == word + 2)
            return usage_error("--%s takes no value", typed);
    for (int i = 0; i < index->count; i++)
        if (cli_suggests(typed, index->flags[i]->name))
            return usage_error("unknown flag '%s'; did you mean --%s?", word, index->flags[i]->name);
    return usage_error("unknown flag '%s'; see 'lamina %s --help'", word, verb->name);
}

static lamina_status check_operands(const cli_verb *verb, const lm_strings *operands) {
    if (operands->count < verb->min_operands)
        return usage_error("usage: lamina %s %s; see 'lamina %s --help'", verb->name, verb->operands, verb->name);
    if (verb->max_operands != CLI_ANY_NUMBER && operands->count > verb->max_operands)
        return usage_error("unexpected argument '%s'; usage: lamina %s %s", operands->items[verb->max_operands],
                           verb->name, verb->operands);
    return LAMINA_OK;
}

lamina_status cli_parse(const cli_verb *verb, int argc, char **argv, lm_arena *arena, void *options, bool *help) {
    lm_strings *operands = &((lm_task_options *)options)->operands;
    flag_index index;
    LM_TRY(index_flags(verb, arena, &index));
    for (int code, at = optind; (code = getopt_long(argc, argv, index.letters, index.long_options, NULL)) != -1;
         at = optind) {
        const cli_flag *flag = flag_of(&index, code);
        *help = code == 'h';
        if (*help)
            return LAMINA_OK;
        if (code == ':')
            return usage_error("%s needs a value", argv[at]);
        if (!flag && code != OPERAND)
            return unknown_flag(verb, &index, argv[at], arena);
        LM_TRY(flag ? store(flag, optarg, arena, options) : append(arena, operands, optarg));
    }
    for (int i = optind; i < argc; i++) /* those after "--" */
        LM_TRY(append(arena, operands, argv[i]));
    return check_operands(verb, operands);
}
