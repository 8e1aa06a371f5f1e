#include "base/text.h"

#include <string.h>

int lm_utf8_decode(const char *text, uint32_t *code) {
    static const uint32_t least[] = {0, 1, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    const int length = *bytes < 0x80 ? 1 : *bytes < 0xc0 ? 0 : *bytes < 0xe0 ? 2 : *bytes < 0xf0 ? 3 : 4;
    *code = length > 1 ? *bytes & (0xffU >> length) : *bytes;
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }
    const bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

char *lm_utf8_repair(lm_arena *arena, const char *text) {
    static const char replacement[] = "\xef\xbf\xbd";
    char *copy = lm_arena_alloc(arena, strlen(text) + 1, strlen(replacement));
    for (char *end = copy; end && *text;) {
        uint32_t code;
        const int length = lm_utf8_decode(text, &code);
        end = length ? mempcpy(end, text, (size_t)length) : stpcpy(end, replacement);
        text += length ? length : 1;
    }
    return copy;
}

/* C0 and C1 controls, and the marks that reorder a line. */
static bool is_control(uint32_t code) {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x202a && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void lm_text_write(FILE *stream, const char *text) {
    while (*text) {
        uint32_t code;
        const int length = lm_utf8_decode(text, &code);
        if (length && !is_control(code)) {
            fwrite(text, 1, (size_t)length, stream);
            text += length;
        } else {
            fprintf(stream, "\\x%02x", (uint8_t)*text++);
        }
    }
}

lamina_status lm_text_choice(const char *what, const char *value, const char *const *names, int *index) {
    for (*index = 0; names[*index]; ++*index)
        if (strcmp(value, names[*index]) == 0)
            return LAMINA_OK;
    lm_error_set("%s cannot be '%s'; choose from", what, value);
    for (int i = 0; names[i]; i++)
        lm_error_append("%s %s", i ? "," : "", names[i]);
    return LAMINA_ERROR_ARGUMENT;
}
