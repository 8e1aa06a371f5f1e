#include <png.h>
#include <string.h>

#include "vision/codec.h"

static _Noreturn void on_error(png_structp png, const char *message) {
    FILE *file = png_get_error_ptr(png);
    lm_error_set("bad PNG: %s", feof(file) ? "it is cut short" : message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, const char *message) {
    (void)png, (void)message;
}

static lamina_status copy_exif(png_structp png, png_infop info, lm_arena *arena, lm_bytes *exif) {
    png_uint_32 size;
    png_bytep data;
    if (!png_get_eXIf_1(png, info, &size, &data))
        return LAMINA_OK;
    uint8_t *block;
    LM_NEW(arena, block, sizeof LM_EXIF_HEADER + size);
    memcpy(mempcpy(block, LM_EXIF_HEADER, sizeof LM_EXIF_HEADER), data, size);
    *exif = (lm_bytes){block, sizeof LM_EXIF_HEADER + size};
    return LAMINA_OK;
}

/* No gamma or profile is applied: models are trained on the stored values. */
static lamina_status read_pixels(png_structp png, png_infop info, lm_arena *arena, lm_image *image) {
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png, info);
    const int width = (int)png_get_image_width(png, info), height = (int)png_get_image_height(png, info);
    LM_TRY(lm_image_check_size(width, height));
    png_set_expand(png);
    png_set_scale_16(png);
    png_set_strip_alpha(png);
    png_set_gray_to_rgb(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    *image = (lm_image){.width = width, .height = height, .full_width = width, .full_height = height};
    LM_TRY(lm_image_alloc(image, arena));
    for (int pass = 0; pass < passes; pass++)
        for (int y = 0; y < height; y++)
            png_read_row(png, lm_pixel(image, 0, y), NULL);
    png_read_end(png, info); /* EXIF may follow the pixels */
    return LAMINA_OK;
}

static lamina_status decode(png_structp png, png_infop info, lm_arena *arena, lm_image *image, lm_bytes *exif) {
    if (setjmp(png_jmpbuf(png)))
        return LAMINA_ERROR_INVALID;
    LM_TRY(read_pixels(png, info, arena, image));
    return copy_exif(png, info, arena, exif);
}

lamina_status lm_png_decode(lm_arena *arena, FILE *file, lm_image *image, lm_bytes *exif) {
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, file, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, file);
    const lamina_status status = info ? decode(png, info, arena, image, exif) : lm_out_of_memory();
    png_destroy_read_struct(&png, &info, NULL);
    return status;
}

lamina_status lm_image_write_png(const lm_image *image, FILE *stream) {
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)image->width,
                     .height = (png_uint_32)image->height,
                     .format = PNG_FORMAT_RGB,
                     .flags = PNG_IMAGE_FLAG_FAST};
    if (!png_image_write_to_stdio(&png, stream, 0, image->pixels, 0, NULL) && !ferror(stream))
        return lm_fail(LAMINA_ERROR_IO, "cannot write the picture: %s", png.message);
    return LAMINA_OK;
}
