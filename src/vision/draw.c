#include "vision/draw.h"

#include <stb/stb_easy_font.h>
#include <string.h>

/* In the font's units, each of which is `zoom` pixels. */
enum { LINE_HEIGHT = 11, MARGIN = 2 };
enum { MAX_NAME = 40, MAX_STROKES = 1024, PIXELS_PER_ZOOM = 320 };

/* Dark enough for white text. */
static const uint8_t palette[][LM_RGB] = {{213, 40, 40}, {0, 114, 178},  {0, 135, 81},  {190, 85, 0},  {130, 60, 180},
                                          {0, 125, 140}, {190, 30, 125}, {110, 110, 0}, {70, 80, 210}, {120, 75, 50}};
static const uint8_t white[LM_RGB] = {255, 255, 255};

static void fill(const lm_image *image, int left, int top, int right, int bottom, const uint8_t *colour) {
    for (int64_t y = lm_max(top, 0); y < lm_min(bottom, image->height); y++)
        for (int64_t x = lm_max(left, 0); x < lm_min(right, image->width); x++)
            memcpy(lm_pixel(image, x, y), colour, LM_RGB);
}

/* The font has ASCII alone; a name outside it is given as its class index. */
static bool is_drawable(const char *name) {
    for (; name && *name; name++)
        if (*name < ' ' || *name > '~')
            return false;
    return name;
}

static void draw_caption(const lm_image *image, const lm_prediction *prediction, const lm_labels *labels, int left,
                         int top, int zoom, const uint8_t *colour) {
    char text[2 * MAX_NAME + 32];
    const char *name = lm_label(labels, prediction->class_index);
    if (is_drawable(name))
        snprintf(text, sizeof text, "%.*s %.2f", MAX_NAME, name, prediction->score);
    else
        snprintf(text, sizeof text, "class %d %.2f", prediction->class_index, prediction->score);
    const int width = (stb_easy_font_width(text) + 2 * MARGIN) * zoom;
    left = (int)lm_max(lm_min(left, image->width - width), 0);
    fill(image, left, top, left + width, top + LINE_HEIGHT * zoom, colour);
    struct {
        float x, y, z;
        uint8_t colour[4];
    } strokes[MAX_STROKES][4];
    const int count = stb_easy_font_print(MARGIN, 1, text, NULL, strokes, sizeof strokes);
    for (int i = 0; i < count; i++)
        fill(image, left + (int)strokes[i][0].x * zoom, top + (int)strokes[i][0].y * zoom,
             left + (int)strokes[i][2].x * zoom, top + (int)strokes[i][2].y * zoom, white);
}

void lm_draw_predictions(const lm_image *image, const lm_predictions *predictions, const lm_labels *labels,
                         bool boxes) {
    const int zoom = (int)lm_max(lm_max(image->width, image->height) / PIXELS_PER_ZOOM, 1), line = LINE_HEIGHT * zoom;
    for (int i = predictions->count - 1; i >= 0; i--) { /* the best ends up on top */
        const lm_prediction *prediction = &predictions->items[i];
        const uint8_t *colour = palette[prediction->class_index % LM_COUNT(palette)];
        const int left = (int)prediction->box.low[0], top = (int)prediction->box.low[1];
        const int right = (int)prediction->box.high[0], bottom = (int)prediction->box.high[1];
        if (boxes) {
            fill(image, left, top, right, top + zoom, colour);
            fill(image, left, bottom - zoom, right, bottom, colour);
            fill(image, left, top, left + zoom, bottom, colour);
            fill(image, right - zoom, top, right, bottom, colour);
            draw_caption(image, prediction, labels, left, top >= line ? top - line : top, zoom, colour);
        } else if (i <= image->height / line) {
            draw_caption(image, prediction, labels, 0, i * line, zoom, colour);
        }
    }
}
