#include "vision/image.h"

#include <inttypes.h>
#include <libexif/exif-data.h>
#include <string.h>

#include "vision/codec.h"

enum { JPEG_FIRST_BYTE = 0xff, PNG_FIRST_BYTE = 0x89, UPRIGHT = 1, TILE = 64 };

lamina_status lm_image_check_size(int64_t width, int64_t height) {
    if (lm_saturating_mul(width, height) > LM_MAX_PIXELS)
        return lm_fail(LAMINA_ERROR_LIMIT, "%" PRId64 "x%" PRId64 " is past the limit of %d megapixels", width, height,
                       LM_MAX_PIXELS / 1000000);
    return LAMINA_OK;
}

lamina_status lm_image_alloc(lm_image *image, lm_arena *arena) {
    /* Few distinct sizes, so that an arena which is reset for each photo keeps reusing its blocks. */
    size_t bytes = 1;
    while (bytes < (size_t)image->width * (size_t)image->height * LM_RGB)
        bytes *= 2;
    LM_ALLOCATED(image->pixels = lm_arena_alloc_raw(arena, bytes, 1));
    return LAMINA_OK;
}

static lamina_status read_orientation(lm_bytes exif, int *orientation) {
    ExifData *data = exif_data_new_from_data(exif.data, (unsigned)exif.size);
    LM_ALLOCATED(data);
    const ExifEntry *entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    const ExifByteOrder order = exif_data_get_byte_order(data);
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort))
        *orientation = exif_get_short(entry->data, order);
    else if (entry && entry->format == EXIF_FORMAT_LONG && entry->size >= sizeof(ExifLong))
        *orientation = (int)exif_get_long(entry->data, order);
    exif_data_unref(data);
    return LAMINA_OK;
}

static lamina_status make_upright(lm_arena *arena, int orientation, lm_image *image) {
    /* By EXIF orientation: which stored axes run backwards, and whether the axes then change places. */
    static const struct {
        bool flip_x, flip_y, transpose;
    } moves[] = {[2] = {1, 0, 0}, {1, 1, 0}, {0, 1, 0}, {0, 0, 1}, {0, 1, 1}, {1, 1, 1}, {1, 0, 1}};
    if (orientation <= UPRIGHT || orientation >= LM_COUNT(moves))
        return LAMINA_OK;
    const lm_image stored = *image;
    const bool flip_x = moves[orientation].flip_x, flip_y = moves[orientation].flip_y;
    const bool transpose = moves[orientation].transpose;
    if (transpose)
        *image = (lm_image){.width = stored.height,
                            .height = stored.width,
                            .full_width = stored.full_height,
                            .full_height = stored.full_width};
    for (int axis = 0; axis < 2; axis++) {
        const bool flipped = axis ? flip_y : flip_x;
        image->before[axis ^ transpose] = flipped ? stored.after[axis] : 0;
        image->after[axis ^ transpose] = flipped ? 0 : stored.after[axis];
    }
    LM_TRY(lm_image_alloc(image, arena));
    const uint8_t *corner = lm_pixel(&stored, flip_x ? stored.width - 1 : 0, flip_y ? stored.height - 1 : 0);
    const int64_t along = flip_x ? -LM_RGB : LM_RGB, down = (int64_t)stored.width * (flip_y ? -LM_RGB : LM_RGB);
    const int64_t x_step = transpose ? down : along, y_step = transpose ? along : down;
    for (int first = 0; first < image->width; first += TILE)
        for (int y = 0; y < image->height; y++)
            for (int x = first; x < lm_min(first + TILE, image->width); x++)
                memcpy(lm_pixel(image, x, y), corner + x * x_step + y * y_step, LM_RGB);
    return LAMINA_OK;
}

/* Phones and browsers save these, often under a name that ends in .jpg. */
static lamina_status refuse_format(FILE *file) {
    static const struct {
        int offset;
        const char *mark, *name;
    } others[] = {{8, "WEBP", "WebP"},    {4, "ftyphei", "HEIC"}, {4, "ftypmif1", "HEIC"}, {4, "ftypavif", "AVIF"},
                  {4, "ftyp", "a video"}, {0, "GIF8", "GIF"},     {0, "BM", "BMP"},        {0, "II*", "TIFF"}};
    char start[16] = "";
    const bool whole = fread(start, sizeof start, 1, file) == 1;
    for (int i = 0; whole && i < LM_COUNT(others); i++)
        if (memcmp(start + others[i].offset, others[i].mark, strlen(others[i].mark)) == 0)
            return lm_invalid("not a JPEG or PNG file: it looks like %s; convert it first", others[i].name);
    return lm_invalid("not a JPEG or PNG file");
}

static lamina_status decode(lm_arena *arena, FILE *file, int least_side, lm_image *image) {
    const int first = ungetc(getc(file), file);
    if (ferror(file))
        return lm_fail(LAMINA_ERROR_IO, "%m");
    LM_REQUIRE(first != EOF, "the file is empty");
    if (first != JPEG_FIRST_BYTE && first != PNG_FIRST_BYTE)
        return refuse_format(file);
    lm_bytes exif = {0};
    LM_TRY(first == JPEG_FIRST_BYTE ? lm_jpeg_decode(arena, file, least_side, image, &exif)
                                    : lm_png_decode(arena, file, image, &exif));
    int orientation = UPRIGHT;
    if (exif.size)
        LM_TRY(read_orientation(exif, &orientation));
    return make_upright(arena, orientation, image);
}

lamina_status lm_image_read(lm_arena *arena, const char *path, int least_side, lm_image *image) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return lm_fail(LAMINA_ERROR_IO, "%s: %m", path);
    const lamina_status status = decode(arena, file, least_side, image);
    fclose(file);
    LM_TRY_IN(status, "%s", path);
    return LAMINA_OK;
}
