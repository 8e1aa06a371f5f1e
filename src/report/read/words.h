/* Text as words, for layouts whose columns are only spaced apart. These survive the loss of their line breaks. */
#pragma once

#include "base/arena.h"

typedef struct lm_word {
    const char *at;
    int length;
    bool starts_line;
} lm_word;

/* An empty word follows the last. */
typedef struct lm_words {
    lm_word *items;
    int count;
} lm_words;

#define LM_SPACES " \t\n"

lamina_status lm_words_split(lm_arena *arena, const char *text, const char *separators, lm_words *words);

bool lm_word_is(lm_word word, const char *text);
/* Whether it is a run of dashes or equals signs. */
bool lm_word_is_rule(lm_word word);
/* Whether it is a number followed by `suffix`. "nan" is a number, and an unknown one. */
bool lm_word_number(lm_word word, const char *suffix, double *value);

/* A copy of the text from word `first` up to word `end`; NULL when memory runs out. */
char *lm_words_text(const lm_words *words, int first, int end, lm_arena *arena);

/* Reads the decimal number at `text`, and gives where it ends, or NULL if there is none. */
const char *lm_scan_number(const char *text, double *value);

/* What follows `label` and any spaces, colons and equals signs; NULL if `text` is NULL or has no such label. */
const char *lm_text_after(const char *text, const char *label);
/* The number there, or NaN. */
double lm_number_after(const char *text, const char *label);

/* Counting from 1. */
int lm_line_of(const char *text, const char *at);
