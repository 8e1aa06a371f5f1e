#include "cli/cli.h"

/* `given` is false for a flag that was left alone. */
static const char *value_of(const cli_flag *flag, const void *stored, lm_arena *arena, bool *given) {
    const lm_setting *setting = stored;
    switch (flag->kind) {
    case CLI_SWITCH: *given = *(const bool *)stored; return "";
    case CLI_TEXT: *given = *(const char *const *)stored; return *(const char *const *)stored;
    case CLI_CHOICE: *given = *(const int *)stored; return flag->choices[*(const int *)stored];
    case CLI_INTEGER: *given = *(const int *)stored; return lm_arena_printf(arena, "%d", *(const int *)stored);
    default: *given = setting->given; return lm_arena_printf(arena, "%.15g", setting->value);
    }
}

static lamina_status add_word(const cli_flag *flag, const char *value, lm_arena *arena, lm_strings *words) {
    const char *word;
    LM_ALLOCATED(value);
    LM_ALLOCATED(word = lm_arena_printf(arena, "--%s%s%s", flag->name, flag->kind == CLI_SWITCH ? "" : "=", value));
    LM_PUSH(arena, words->items, words->count, word);
    return LAMINA_OK;
}

lamina_status cli_spell(const cli_flag *flags, const void *options, lm_arena *arena, lm_strings *words) {
    for (const cli_flag *flag = flags; flag->name; flag++) {
        const void *stored = (const char *)options + flag->offset;
        if (flag->kind == CLI_LIST) {
            const lm_strings *list = stored;
            for (int i = 0; i < list->count; i++)
                LM_TRY(add_word(flag, list->items[i], arena, words));
            continue;
        }
        bool given;
        const char *value = value_of(flag, stored, arena, &given);
        if (given)
            LM_TRY(add_word(flag, value, arena, words));
    }
    return LAMINA_OK;
}
