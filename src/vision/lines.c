#include "vision/lines.h"

#include <iconv.h>
#include <string.h>

#include "base/text.h"

static bool starts_with(lm_bytes content, const char *mark) {
    return content.size >= strlen(mark) && memcmp(content.data, mark, strlen(mark)) == 0;
}

static lamina_status from_utf16(lm_arena *arena, lm_bytes *content) {
    size_t left = content->size, room = 2 * left;
    char *source = (char *)content->data, *start, *end;
    LM_NEW(arena, start, room);
    end = start;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    LM_REQUIRE((intptr_t)converter != -1, "this system cannot read UTF-16; save it as UTF-8");
    iconv(converter, &source, &left, &end, &room);
    iconv_close(converter);
    LM_REQUIRE(!left, "it is not valid UTF-16");
    *content = (lm_bytes){(const uint8_t *)start, (size_t)(end - start)};
    return LAMINA_OK;
}

lamina_status lm_text_decode(lm_arena *arena, lm_bytes content, char **text) {
    static const char utf8_mark[] = "\xef\xbb\xbf";
    if (starts_with(content, "\xff\xfe") || starts_with(content, "\xfe\xff"))
        LM_TRY(from_utf16(arena, &content));
    LM_REQUIRE(!memchr(content.data, 0, content.size), "it is not text in UTF-8");
    const char *copy = lm_arena_substring(arena, (const char *)content.data, content.size);
    LM_ALLOCATED(copy);
    LM_ALLOCATED(*text = lm_utf8_repair(arena, copy + (starts_with(content, utf8_mark) ? strlen(utf8_mark) : 0)));
    return LAMINA_OK;
}

char *lm_next_line(char **rest) {
    if (!**rest)
        return NULL;
    char *line = *rest + strspn(*rest, " \t"), *end = line + strcspn(line, "\r\n");
    /* A CR LF that is converted twice becomes CR CR LF. */
    const size_t returns = end[0] != '\r' ? 0 : end[1] != '\r' ? 1 : 2;
    *rest = end + (end[returns] == '\n' ? returns + 1 : returns > 0);
    while (end > line && (end[-1] == ' ' || end[-1] == '\t'))
        end--;
    *end = '\0';
    return line;
}
