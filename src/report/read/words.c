#include "report/read/words.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

lamina_status lm_words_split(lm_arena *arena, const char *text, const char *separators, lm_words *words) {
    *words = (lm_words){0};
    for (size_t length = 1; length; text += length) {
        const size_t gap = strspn(text, separators);
        const bool starts_line = memchr(text, '\n', gap) != NULL;
        text += gap;
        length = strcspn(text, separators);
        LM_PUSH(arena, words->items, words->count, (lm_word){text, (int)length, starts_line});
    }
    words->count--;
    return LAMINA_OK;
}

bool lm_word_is(lm_word word, const char *text) {
    return strlen(text) == (size_t)word.length && memcmp(word.at, text, (size_t)word.length) == 0;
}

bool lm_word_is_rule(lm_word word) {
    return word.length >= 3 && strspn(word.at, "-=") == (size_t)word.length;
}

const char *lm_scan_number(const char *text, double *value) {
    const char *digits = text + (*text == '-' || *text == '+');
    if (!isdigit((unsigned char)digits[*digits == '.']) || (digits[0] == '0' && tolower(digits[1]) == 'x'))
        return NULL;
    char *end;
    *value = strtod(text, &end);
    return fabs(*value) < 1e30 ? end : NULL;
}

bool lm_word_number(lm_word word, const char *suffix, double *value) {
    *value = NAN;
    const char *end = strncmp(word.at, "nan", 3) == 0 ? word.at + 3 : lm_scan_number(word.at, value);
    return end && end + strlen(suffix) == word.at + word.length && strncmp(end, suffix, strlen(suffix)) == 0;
}

char *lm_words_text(const lm_words *words, int first, int end, lm_arena *arena) {
    if (end <= first)
        return lm_arena_string(arena, "");
    const lm_word last = words->items[end - 1];
    return lm_arena_substring(arena, words->items[first].at, (size_t)(last.at + last.length - words->items[first].at));
}

const char *lm_text_after(const char *text, const char *label) {
    const char *found = text ? strstr(text, label) : NULL;
    return found ? found + strlen(label) + strspn(found + strlen(label), " \t:=") : NULL;
}

double lm_number_after(const char *text, const char *label) {
    const char *at = lm_text_after(text, label);
    double value;
    return at && lm_scan_number(at, &value) ? value : NAN;
}

int lm_line_of(const char *text, const char *at) {
    int line = 1;
    for (; text < at; text++)
        line += *text == '\n';
    return line;
}
