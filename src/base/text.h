/* Text that came from a file or a user, on its way out. */
#pragma once

#include <stdio.h>

#include "base/arena.h"

/* The length of the well-formed UTF-8 character that `text` starts with, or 0 if there is none. */
int lm_utf8_decode(const char *text, uint32_t *code);

/* A copy in which each byte that is not part of well-formed UTF-8 has become U+FFFD. */
char *lm_utf8_repair(lm_arena *arena, const char *text);

/* Writes `text` with control characters and stray bytes spelt as \xNN, so that a terminal obeys none of it. */
void lm_text_write(FILE *stream, const char *text);

/* The index of `value` in `names`, which ends with NULL. Any other value is wrong usage of the setting `what`. */
lamina_status lm_text_choice(const char *what, const char *value, const char *const *names, int *index);
