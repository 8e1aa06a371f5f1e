#include "report/write/brief.h"

#include "base/text.h"
#include "report/roles.h"
#include "report/text.h"

/* Appends the first part of a list such as "a+b", as far as whole characters of it fit. */
static void append_part(lm_brief *brief, const char *part) {
    static const char *const shorter[][2] = {{"Depthwise", "Dw"}, {"depthwise", "dw"}};
    char *end = brief->text + strlen(brief->text);
    const char *limit = brief->text + sizeof brief->text - 8;
    if (end > brief->text && end < limit)
        *end++ = '+';
    for (int i = 0; i < LM_COUNT(shorter) && end < limit; i++) {
        if (lm_starts_with(part, shorter[i][0])) {
            end = stpcpy(end, shorter[i][1]);
            part += strlen(shorter[i][0]);
        }
    }
    uint32_t code;
    for (int length; end < limit && (length = lm_utf8_decode(part, &code)) && code != '+'; part += length)
        end = mempcpy(end, part, (size_t)length);
}

lm_brief lm_brief_op(const char *op) {
    lm_brief brief = {""};
    int products = 0;
    for (const char *part = op; part; part = lm_next_op(part))
        products += lm_role_multiplies(lm_op_role(part));
    for (const char *part = op; part; part = lm_next_op(part))
        if (products < 2 || lm_op_role(part) != LM_ROLE_EPILOGUE || lm_starts_with(part, "Add"))
            append_part(&brief, part);
    return brief;
}

lm_brief lm_brief_kernel(const char *kernel, const char *device) {
    lm_brief brief = {""};
    const char *slash = kernel ? strchr(kernel, '/') : NULL, *last_word = strrchr(device, ' ');
    if (slash && last_word && strlen(last_word + 1) == (size_t)(slash - kernel) &&
        lm_starts_with(kernel, last_word + 1))
        kernel = slash + 1;
    for (const char *part = kernel; part; part = lm_next_op(part))
        append_part(&brief, part);
    return brief;
}
