#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

#include "vision/codec.h"

/* Encoders write about ten scans. Each costs a pass over the whole image, however few bytes it takes. */
enum { MAX_SCANS = 100, MAX_REDUCTION = 8, CMYK = 4, EXIF_MARKER = JPEG_APP0 + 1 };

enum { WRITTEN_QUALITY = 90 };

/* libjpeg reports a failure through a callback that must not return. */
typedef struct escape {
    struct jpeg_error_mgr errors; /* first, so that a callback can find the rest */
    jmp_buf on_error;
    lamina_status failure;
} escape;

static _Noreturn void give_up(j_common_ptr common, lamina_status failure) {
    escape *self = (escape *)common->err;
    self->failure = failure;
    longjmp(self->on_error, 1);
}

static _Noreturn void on_error(j_common_ptr common) {
    char text[JMSG_LENGTH_MAX];
    common->err->format_message(common, text);
    give_up(common,
            common->err->msg_code == JERR_OUT_OF_MEMORY ? lm_out_of_memory() : lm_invalid("bad JPEG: %s", text));
}

/* libjpeg only warns when pixels are lost, and paints them grey. Stray bytes and a missing end mark lose none. */
static void on_message(j_common_ptr common, int level) {
    (void)level;
    const struct jpeg_decompress_struct *jpeg = (j_decompress_ptr)common;
    const int code = common->err->msg_code;
    if (code == JWRN_HIT_MARKER || (code == JWRN_JPEG_EOF && (jpeg->progressive_mode || jpeg->arith_code)))
        give_up(common, lm_invalid("bad JPEG: it is cut short or damaged"));
    if (code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC)
        on_error(common);
}

static void on_progress(j_common_ptr common) {
    if (((j_decompress_ptr)common)->input_scan_number > MAX_SCANS)
        give_up(common, lm_fail(LAMINA_ERROR_LIMIT, "past the limit of %d progressive scans", MAX_SCANS));
}

static lamina_status copy_exif(const struct jpeg_decompress_struct *jpeg, lm_arena *arena, lm_bytes *exif) {
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker && !exif->size; marker = marker->next)
        if (marker->data_length > sizeof LM_EXIF_HEADER &&
            !memcmp(marker->data, LM_EXIF_HEADER, sizeof LM_EXIF_HEADER)) {
            LM_ALLOCATED(exif->data = lm_arena_copy(arena, marker->data, marker->data_length, 1));
            exif->size = marker->data_length;
        }
    return LAMINA_OK;
}

/* Adobe's programs store the inks inverted. */
static void inks_to_rgb(const uint8_t *inks, bool inverted, int width, uint8_t *rgb) {
    const int flip = inverted ? 0 : 255;
    for (int x = 0; x < width; x++, inks += CMYK)
        for (int c = 0; c < LM_RGB; c++)
            *rgb++ = (uint8_t)(((inks[c] ^ flip) * (inks[CMYK - 1] ^ flip) + 127) / 255);
}

static lamina_status read_rows(struct jpeg_decompress_struct *jpeg, lm_arena *arena, const lm_image *image) {
    uint8_t *inks = NULL;
    if (jpeg->out_color_space == JCS_CMYK)
        LM_NEW(arena, inks, image->width * CMYK);
    for (int y = 0; y < image->height; y++) {
        JSAMPROW row = inks ? inks : lm_pixel(image, 0, y);
        jpeg_read_scanlines(jpeg, &row, 1);
        if (inks)
            inks_to_rgb(inks, jpeg->saw_Adobe_marker, image->width, lm_pixel(image, 0, y));
    }
    return LAMINA_OK;
}

static lamina_status decode(escape *self, struct jpeg_decompress_struct *jpeg, lm_arena *arena, FILE *file,
                            int least_side, lm_image *image, lm_bytes *exif) {
    struct jpeg_progress_mgr progress = {.progress_monitor = on_progress};
    if (setjmp(self->on_error))
        return self->failure;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &progress;
    jpeg_stdio_src(jpeg, file);
    jpeg_save_markers(jpeg, EXIF_MARKER, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    LM_TRY(lm_image_check_size(jpeg->image_width, jpeg->image_height));
    LM_TRY(copy_exif(jpeg, arena, exif));
    jpeg->out_color_space = jpeg->num_components == CMYK ? JCS_CMYK : JCS_RGB;
    while (least_side && jpeg->scale_denom < MAX_REDUCTION &&
           lm_min(jpeg->image_width, jpeg->image_height) / (2 * (int64_t)jpeg->scale_denom) >= least_side)
        jpeg->scale_denom *= 2;
    jpeg_start_decompress(jpeg);
    *image = (lm_image){.width = (int)jpeg->output_width,
                        .height = (int)jpeg->output_height,
                        .full_width = (int)jpeg->image_width,
                        .full_height = (int)jpeg->image_height};
    image->after[0] = (float)image->width - (float)image->full_width / (float)jpeg->scale_denom;
    image->after[1] = (float)image->height - (float)image->full_height / (float)jpeg->scale_denom;
    LM_TRY(lm_image_alloc(image, arena));
    return read_rows(jpeg, arena, image);
}

lamina_status lm_jpeg_decode(lm_arena *arena, FILE *file, int least_side, lm_image *image, lm_bytes *exif) {
    escape self;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&self.errors)};
    self.errors.error_exit = on_error;
    self.errors.emit_message = on_message;
    const lamina_status status = decode(&self, &jpeg, arena, file, least_side, image, exif);
    jpeg_destroy_decompress(&jpeg);
    return status;
}

static lamina_status encode(escape *self, struct jpeg_compress_struct *jpeg, const lm_image *image, FILE *stream) {
    if (setjmp(self->on_error))
        return ferror(stream) ? LAMINA_OK : self->failure;
    jpeg_create_compress(jpeg);
    jpeg_stdio_dest(jpeg, stream);
    jpeg->image_width = (JDIMENSION)image->width;
    jpeg->image_height = (JDIMENSION)image->height;
    jpeg->input_components = LM_RGB;
    jpeg->in_color_space = JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, WRITTEN_QUALITY, TRUE);
    jpeg_start_compress(jpeg, TRUE);
    while (jpeg->next_scanline < jpeg->image_height)
        jpeg_write_scanlines(jpeg, &(JSAMPROW){lm_pixel(image, 0, jpeg->next_scanline)}, 1);
    jpeg_finish_compress(jpeg);
    return LAMINA_OK;
}

lamina_status lm_image_write_jpeg(const lm_image *image, FILE *stream) {
    escape self;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&self.errors)};
    self.errors.error_exit = on_error;
    const lamina_status status = encode(&self, &jpeg, image, stream);
    jpeg_destroy_compress(&jpeg);
    return status;
}
