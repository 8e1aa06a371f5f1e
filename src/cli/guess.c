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

bool cli_resembles(const char *typed, const char *name) {
    enum { SHORT = 6 };
    return within(typed, name, strlen(typed) < SHORT ? 1 : 2);
}
