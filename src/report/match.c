#include "report/match.h"

#include <ctype.h>

#include "report/text.h"

const char *lm_match_key(lm_arena *arena, const char *name) {
    const char *printable = lm_text_printable(arena, name);
    char *key = printable ? lm_arena_string(arena, printable) : NULL;
    for (char *at = key; at && *at; at++)
        if (ispunct((unsigned char)*at))
            *at = '_';
    return key;
}
