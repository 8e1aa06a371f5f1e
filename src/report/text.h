/* Text and numbers for people to read. */
#pragma once

#include <string.h>

#include "base/arena.h"

/* What lm_text_write would write; NULL when memory runs out. */
const char *lm_text_printable(lm_arena *arena, const char *text);

/* In characters. */
int lm_text_width(const char *text);

static inline bool lm_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool lm_ends_with(const char *text, const char *suffix) {
    const size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

/* By its spelling alone. `name` may be NULL. */
static inline bool lm_names_model(const char *name) {
    return name && (lm_ends_with(name, ".onnx") || lm_ends_with(name, ".tflite") || lm_starts_with(name, "zoo:"));
}

static inline const char *lm_text_or(const char *text, const char *fallback) {
    return text && *text ? text : fallback;
}

static inline const char *lm_plural(int count) {
    return count == 1 ? "" : "s";
}

/* `items` with `separator` between them; NULL when memory runs out. */
const char *lm_text_join(lm_arena *arena, const char *const *items, int count, const char *separator);

/* Empty for an unknown value. Use as lm_as_time(us).text inside one call. */
typedef struct lm_quantity {
    char text[40];
} lm_quantity;

lm_quantity lm_as_time(double us);                  /* "1.45 ms" */
lm_quantity lm_as_count(double count);              /* "301M" */
lm_quantity lm_as_bytes(double bytes);              /* "3.50 MB" */
lm_quantity lm_as_share(double part, double whole); /* "23.1%" */
lm_quantity lm_as_fixed(double value, int decimals);
lm_quantity lm_as_exact(double value); /* every digit of a count; twelve of anything else */
