#include <ctype.h>
#include <gumbo.h>
#include <setjmp.h>

#include "report/read/readers.h"

/* Gumbo's time grows with the square of the nesting, and its memory can too. */
enum { MOST_DEPTH = 512, BYTES_PER_CHARACTER = 256, SPARE_BYTES = 1 << 20 };

/* Gumbo does not check its allocations, so a failed one leaves through `failed`. */
typedef struct memory {
    lm_arena arena;
    size_t budget;
    jmp_buf failed;
} memory;

static void *allocate(void *context, size_t size) {
    memory *self = context;
    void *block = size <= self->budget ? lm_arena_alloc_raw(&self->arena, size, 1) : NULL;
    if (!block)
        longjmp(self->failed, 1);
    self->budget -= size;
    return block;
}

static void release(void *context, void *block) {
    (void)context, (void)block;
}

static const GumboNode *parse(memory *self, const char *html) {
    GumboOptions options = kGumboDefaultOptions;
    options.allocator = allocate;
    options.deallocator = release;
    options.userdata = self;
    options.max_errors = 0;
    if (setjmp(self->failed))
        return NULL;
    return gumbo_parse_with_options(&options, html, strlen(html))->root;
}

/* An estimate from the tags alone. Those that need no end tag are not counted. */
static bool nests_too_deep(const char *html) {
    static const GumboTag unclosed[] = {GUMBO_TAG_BR,  GUMBO_TAG_HR,    GUMBO_TAG_IMG,   GUMBO_TAG_META, GUMBO_TAG_LINK,
                                        GUMBO_TAG_P,   GUMBO_TAG_LI,    GUMBO_TAG_TR,    GUMBO_TAG_TD,   GUMBO_TAG_TH,
                                        GUMBO_TAG_COL, GUMBO_TAG_INPUT, GUMBO_TAG_OPTION};
    int open[GUMBO_TAG_LAST] = {0}, depth = 0;
    for (const char *at = strchr(html, '<'); at && depth <= MOST_DEPTH; at = strchr(at + 1, '<')) {
        const bool closes = at[1] == '/';
        const char *name = at + 1 + closes, *end = name + strcspn(name, "<>");
        const GumboTag tag = gumbo_tagn_enum(name, (unsigned)strcspn(name, " \t\n/<>"));
        bool counts = isalpha((unsigned char)*name) && !(tag == GUMBO_TAG_UNKNOWN && end[-1] == '/');
        for (int i = 0; i < LM_COUNT(unclosed); i++)
            counts &= tag != unclosed[i];
        const int step = !counts ? 0 : !closes ? 1 : open[tag] ? -1 : 0;
        open[tag] += step;
        depth += step;
    }
    return depth > MOST_DEPTH;
}

static char *decode_base64(lm_arena *arena, const char *code) {
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char *bytes = lm_arena_alloc(arena, strlen(code) + 1, 1), *end = bytes;
    for (unsigned bits = 0, held = 0; bytes && *code && *code != '='; code++) {
        const char *digit = strchr(alphabet, *code);
        if (!digit)
            continue;
        bits = bits << 6 | (unsigned)(digit - alphabet);
        held += 6;
        if (held >= 8) {
            held -= 8;
            *end++ = (char)(bits >> held);
        }
    }
    return bytes;
}

typedef struct flattener {
    lm_arena *arena;
    lm_names pieces;
    int pictures_deep;
    bool group_is_empty;
} flattener;

static lamina_status flatten_page(flattener *self, const char *html);

static const char *attribute(const GumboElement *element, const char *name) {
    const GumboAttribute *found = gumbo_get_attribute(&element->attributes, name);
    return found ? found->value : "";
}

static lamina_status emit(flattener *self, const char *text) {
    return lm_names_add(&self->pieces, self->arena, lm_arena_string(self->arena, text));
}

static lamina_status flatten_picture(flattener *self, const char *source) {
    const char *code = strstr(source, "image/svg+xml;base64,"), *picture;
    if (!code || self->pictures_deep)
        return LAMINA_OK;
    LM_ALLOCATED(picture = decode_base64(self->arena, strchr(code, ',') + 1));
    self->pictures_deep++;
    LM_TRY(flatten_page(self, picture));
    self->pictures_deep--;
    return LAMINA_OK;
}

static bool is_svg(const GumboElement *element, const char *name) {
    GumboStringPiece tag = element->original_tag;
    if (element->tag_namespace != GUMBO_NAMESPACE_SVG || tag.length < strlen(name) + 2)
        return false;
    return memcmp(tag.data + 1, name, strlen(name)) == 0 && !isalpha((unsigned char)tag.data[strlen(name) + 1]);
}

static bool ends_line(GumboTag tag) {
    return tag == GUMBO_TAG_TR || tag == GUMBO_TAG_BR || tag == GUMBO_TAG_P || tag == GUMBO_TAG_DIV ||
           tag == GUMBO_TAG_LI || tag == GUMBO_TAG_PRE || (tag >= GUMBO_TAG_H1 && tag <= GUMBO_TAG_H6);
}

static lamina_status flatten(flattener *self, const GumboNode *node, bool in_table, int depth) {
    if (node->type == GUMBO_NODE_TEXT || (node->type == GUMBO_NODE_WHITESPACE && !in_table))
        return emit(self, node->v.text.text);
    if (node->type != GUMBO_NODE_ELEMENT || depth > 2 * MOST_DEPTH)
        return LAMINA_OK;
    const GumboElement *element = &node->v.element;
    const GumboTag tag = element->tag;
    const bool group = is_svg(element, "g"), label = is_svg(element, "text");
    const bool cell = tag == GUMBO_TAG_TD || tag == GUMBO_TAG_TH;
    if (tag == GUMBO_TAG_STYLE || tag == GUMBO_TAG_TITLE ||
        (tag == GUMBO_TAG_SCRIPT && strcmp(attribute(element, "type"), "application/json") != 0))
        return LAMINA_OK;
    if (tag == GUMBO_TAG_IMG)
        return flatten_picture(self, attribute(element, "src"));
    if (group || tag == GUMBO_TAG_TABLE)
        LM_TRY(emit(self, "\n"));
    if (label && self->group_is_empty)
        LM_TRY(emit(self, attribute(element, "y")));
    if (label)
        LM_TRY(emit(self, "\t"));
    self->group_is_empty = group || (self->group_is_empty && !label);
    in_table = !cell && (in_table || group || tag == GUMBO_TAG_TABLE);
    for (unsigned i = 0; i < element->children.length; i++)
        LM_TRY(flatten(self, element->children.data[i], in_table, depth + 1));
    return cell ? emit(self, "\t") : ends_line(tag) || group ? emit(self, "\n") : LAMINA_OK;
}

static lamina_status flatten_page(flattener *self, const char *html) {
    if (nests_too_deep(html))
        return lm_fail(LAMINA_ERROR_LIMIT, "the page's elements nest deeper than the limit of %d", MOST_DEPTH);
    memory held = {.budget = strlen(html) * BYTES_PER_CHARACTER + SPARE_BYTES};
    const GumboNode *root = parse(&held, html);
    const lamina_status status =
        root ? flatten(self, root, false, 0) : lm_fail(LAMINA_ERROR_LIMIT, "the page takes too much memory to read");
    lm_arena_free(&held.arena);
    return status;
}

lamina_status lm_html_to_text(lm_arena *arena, const char *html, char **text) {
    flattener self = {.arena = arena};
    LM_TRY(flatten_page(&self, html));
    LM_ALLOCATED(*text = (char *)lm_text_join(arena, self.pieces.items, self.pieces.count, ""));
    return LAMINA_OK;
}
