#include "report/text.h"

#include <math.h>
#include <stdlib.h>

#include "base/text.h"

const char *lm_text_printable(lm_arena *arena, const char *text) {
    const char *at = text;
    while (*at >= ' ' && *at <= '~')
        at++;
    if (!*at)
        return text;
    char *escaped = NULL;
    size_t size;
    FILE *stream = open_memstream(&escaped, &size);
    if (!stream)
        return NULL;
    lm_text_write(stream, text);
    text = fclose(stream) == 0 && escaped ? lm_arena_string(arena, escaped) : NULL;
    free(escaped);
    return text;
}

int lm_text_width(const char *text) {
    int width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

const char *lm_text_join(lm_arena *arena, const char *const *items, int count, const char *separator) {
    size_t size = 1;
    for (int i = 0; i < count; i++)
        size += strlen(items[i]) + strlen(separator);
    char *joined = lm_arena_alloc(arena, size, 1), *end = joined;
    for (int i = 0; joined && i < count; i++)
        end = stpcpy(stpcpy(end, i ? separator : ""), items[i]);
    return joined;
}

typedef struct scale {
    double size;
    const char *unit;
} scale;

/* Three digits in the largest of `scales` that leaves a whole part. */
static lm_quantity scaled(double value, const scale *scales, int count) {
    lm_quantity quantity = {""};
    if (!isfinite(value))
        return quantity;
    int step = 0;
    while (step + 1 < count && fabs(value) >= scales[step + 1].size * 0.9995)
        step++;
    const double amount = value / scales[step].size, size = fabs(amount);
    const int decimals = (step == 0 && amount == round(amount)) || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2;
    snprintf(quantity.text, sizeof quantity.text, size < 1e15 ? "%.*f%s" : "%.*e%s", decimals, amount,
             scales[step].unit);
    return quantity;
}

lm_quantity lm_as_time(double us) {
    static const scale scales[] = {{1, " us"}, {1e3, " ms"}, {1e6, " s"}, {3.6e9, " h"}};
    return scaled(us, scales, fabs(us) < 1e7 ? 2 : LM_COUNT(scales));
}

lm_quantity lm_as_count(double count) {
    static const scale scales[] = {{1, ""}, {1e3, "k"}, {1e6, "M"}, {1e9, "G"}, {1e12, "T"}};
    return scaled(count, scales, LM_COUNT(scales));
}

lm_quantity lm_as_bytes(double bytes) {
    static const scale scales[] = {{1, " B"}, {1e3, " kB"}, {1e6, " MB"}, {1e9, " GB"}};
    return scaled(bytes, scales, LM_COUNT(scales));
}

lm_quantity lm_as_fixed(double value, int decimals) {
    lm_quantity quantity = {""};
    if (fabs(value) < 0.5 * pow(10, -decimals))
        value = 0; /* not "-0.0" */
    if (isfinite(value))
        snprintf(quantity.text, sizeof quantity.text - 1, fabs(value) < 1e15 ? "%.*f" : "%.*e", decimals, value);
    return quantity;
}

lm_quantity lm_as_share(double part, double whole) {
    lm_quantity quantity = lm_as_fixed(100 * part / whole, 1);
    if (*quantity.text)
        quantity.text[strlen(quantity.text)] = '%';
    return quantity;
}

lm_quantity lm_as_exact(double value) {
    lm_quantity quantity = {""};
    if (isfinite(value))
        snprintf(quantity.text, sizeof quantity.text, value == round(value) ? "%.17g" : "%.12g", value);
    return quantity;
}
