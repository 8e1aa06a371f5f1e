/* What a mistyped verb or flag was meant to be. */
#include <string.h>

#include "cli/cli.h"

/* Whether at most `edits` insertions, deletions, changes and swaps turn one into the other. */
static bool within(const char *a, const char *b, int edits) {
    for (; *a && *a == *b; b++)
        a++;
    if (!*a || !*b || !edits)
        return strlen(a) + strlen(b) <= (size_t)edits;
    return within(a + 1, b, edits - 1) || within(a, b + 1, edits - 1) || within(a + 1, b + 1, edits - 1) ||
           (a[0] == b[1] && a[1] == b[0] && within(a + 2, b + 2, edits - 1));
}

bool cli_suggests(const char *typed, const char *name) {
    static const char *const synonyms[][2] = {
        {"batch", "shape"},  {"bench", "profile"}, {"benchmark", "profile"}, {"conf", "score"},   {"detect", "run"},
        {"diff", "compare"}, {"evaluate", "eval"}, {"imgsz", "shape"},       {"info", "inspect"}, {"json", "format"},
        {"predict", "run"},  {"t", "threads"},     {"threshold", "score"},   {"val", "eval"}};
    for (int i = 0; i < LM_COUNT(synonyms); i++)
        if (strcmp(typed, synonyms[i][0]) == 0)
            return strcmp(name, synonyms[i][1]) == 0;
    enum { SHORT = 6 };
    return within(typed, name, strlen(typed) < SHORT ? 1 : 2);
}
