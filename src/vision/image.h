/* JPEG and PNG photos as upright 8-bit RGB. Errors name the file. */
#pragma once

#include <stdio.h>

#include "base/arena.h"
#include "base/size.h"

enum { LM_MAX_PIXELS = 200000000, LM_RGB = 3 };

typedef struct lm_image {
    int width, height;
    uint8_t *pixels;             /* dense rows of RGB */
    int full_width, full_height; /* the photo's own size, where it was decoded smaller */
    /* An image that was decoded smaller has a row and a column that the photo covers in part. These are the shares, x
     * before y, of the first and of the last that it leaves uncovered. */
    float before[2], after[2];
} lm_image;

static inline uint8_t *lm_pixel(const lm_image *image, int64_t x, int64_t y) {
    return image->pixels + (y * image->width + x) * LM_RGB;
}

/* Applies the EXIF orientation and drops alpha. A large JPEG is decoded at 1/2, 1/4 or 1/8 of its size, which is
 * faster, as long as both sides keep `least_side` pixels; 0 asks for the full size. */
lamina_status lm_image_read(lm_arena *arena, const char *path, int least_side, lm_image *image);

/* Refuses more than LM_MAX_PIXELS. */
lamina_status lm_image_check_size(int64_t width, int64_t height);

/* A failure of the stream itself is left for whoever closes it, and knows its name. */
lamina_status lm_image_write_jpeg(const lm_image *image, FILE *stream);
lamina_status lm_image_write_png(const lm_image *image, FILE *stream);
