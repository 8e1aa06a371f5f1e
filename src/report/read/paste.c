#include "report/read/paste.h"

#include <ctype.h>
#include <regex.h>

#include "base/text.h"
#include "report/read/readers.h"

/* The length of the colour code at `text`, or 0. Pasting can lose its escape character, but "\x1b[0m" is a name. */
static size_t colour_code_length(const char *text, char before) {
    const bool escaped = *text == '\033';
    const char *at = text + escaped;
    if (*at++ != '[')
        return 0;
    const size_t digits = strspn(at, "0123456789;");
    const bool code = escaped ? isalpha((unsigned char)at[digits])
                              : digits > 0 && at[digits] == 'm' && before != 'b' && before != '\\';
    return code ? (size_t)(at - text) + digits + 1 : 0;
}

/* Drops byte-order marks and colour codes, and makes line ends and no-break spaces plain. */
static void undo_pasting(char *text) {
    const char *start = text;
    char *end = text;
    while (*text) {
        const size_t plain = strcspn(text, "\033[\r\xef\xc2");
        memmove(end, text, plain);
        end += plain;
        text += plain;
        const size_t dropped = lm_starts_with(text, "\ufeff") ? 3
                               : lm_starts_with(text, "\r\n")
                                   ? 1
                                   : colour_code_length(text, (char)(end > start ? end[-1] : 0));
        if (dropped) {
            text += dropped;
        } else if (lm_starts_with(text, "\xc2\xa0")) {
            *end++ = ' ';
            text += 2;
        } else if (*text) {
            *end++ = (char)(*text == '\r' ? '\n' : *text);
            text++;
        }
    }
    *end = 0;
}

/* What loggers and mail programs put before each line. */
static const char prefixes[] =
    "^(>+ ?"                                                                     /* a quotation */
    "|[0-9]{4}-[0-9-]{5}T[0-9:.]+Z "                                             /* a CI job */
    "|[0-9]{4}-[0-9-]{5} [0-9:.]+: [IW] [^ ]+] ?"                                /* TensorFlow */
    "|[0-9-]{5,10} [0-9:.]+ +[0-9]+ +[0-9]+ [VDIWE] [^:]+: ?"                    /* logcat */
    "|([0-9-]{5,10} [0-9:.]+ ([^ ]+ )?)?[VDIWE]/[A-Za-z_]+ *([(][ 0-9]+[)])?: ?" /* its other forms */
    "| *[[] *[0-9/-]*[ T-]?[0-9]+[:.][0-9:.]+Z?] "                               /* a time stamp */
    "|[[] ?(I|W|INFO) ?] ?)+";

static lamina_status drop_prefixes(char *text) {
    enum { LONGEST = 160 };
    regex_t pattern;
    if (regcomp(&pattern, prefixes, REG_EXTENDED) != 0)
        return lm_out_of_memory();
    char *end = text;
    while (*text) {
        size_t length = strcspn(text, "\n");
        char start[LONGEST + 1] = "";
        regmatch_t found;
        memcpy(start, text, length < LONGEST ? length : LONGEST);
        const size_t prefix = *text != '{' && regexec(&pattern, start, 1, &found, 0) == 0 ? (size_t)found.rm_eo : 0;
        length += text[length] != 0;
        memmove(end, text + prefix, length - prefix);
        end += length - prefix;
        text += length;
    }
    *end = 0;
    regfree(&pattern);
    return LAMINA_OK;
}

/* JSON is no page, whatever its names hold. */
static bool is_html(const char *text) {
    static const char *const elements[][2] = {{"<html", "</html>"}, {"<table", "</table>"}, {"<pre", "</pre>"}};
    text += strspn(text, "[ \t\n");
    for (int i = 0; i < LM_COUNT(elements) && *text != '{'; i++) {
        const char *start = strstr(text, elements[i][0]);
        if (start && (start == text || strstr(start, elements[i][1])))
            return true;
    }
    return false;
}

lamina_status lm_paste_to_text(lm_arena *arena, lm_bytes content, char **text) {
    LM_REQUIRE(content.size > 0, "the file is empty");
    LM_REQUIRE(!memchr(content.data, 0, content.size),
               "not a report: it holds zero bytes, as a model, an archive or UTF-16 text does; a report is UTF-8 text");
    LM_ALLOCATED(*text = lm_arena_substring(arena, (const char *)content.data, content.size));
    LM_ALLOCATED(*text = lm_utf8_repair(arena, *text));
    undo_pasting(*text);
    if (is_html(*text)) {
        LM_TRY(lm_html_to_text(arena, *text, text));
        undo_pasting(*text);
    }
    return drop_prefixes(*text);
}
