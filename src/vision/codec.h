/* Between image.c and the decoders of each format. */
#pragma once

#include "base/file.h"
#include "vision/image.h"

/* Each gives the pixels as they are stored, and the EXIF block, from "Exif\0\0" on, if there is one. */
lamina_status lm_jpeg_decode(lm_arena *arena, FILE *file, int least_side, lm_image *image, lm_bytes *exif);
lamina_status lm_png_decode(lm_arena *arena, FILE *file, lm_image *image, lm_bytes *exif);

#define LM_EXIF_HEADER "Exif\0" /* with its terminator */

/* Points `pixels` at memory for the image's width and height. */
lamina_status lm_image_alloc(lm_image *image, lm_arena *arena);
