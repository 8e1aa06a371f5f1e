#include "vision/to_tensor.h"

#include <math.h>
#include <string.h>

#include "vision/resample.h"

enum { LEVELS = 256, X = 0, Y = 1 };

static bool is_channel_count(int64_t extent) {
    return extent == 1 || extent == LM_RGB;
}

bool lm_image_axes_of(const lamina_shape *shape, lm_image_axes *axes) {
    if (shape->rank != 3 && shape->rank != 4)
        return false;
    const int first = shape->rank - 3, last = shape->rank - 1;
    /* Without a batch axis, 1xHxW is as likely to be a sequence, so only colour counts. */
    const bool first_fits = first ? is_channel_count(shape->dim[first]) : shape->dim[first] == LM_RGB;
    const bool last_fits = first ? is_channel_count(shape->dim[last]) : shape->dim[last] == LM_RGB;
    const bool planar = first_fits && !(last_fits && shape->dim[last] > shape->dim[first]);
    *axes = planar ? (lm_image_axes){first, first + 1, last} : (lm_image_axes){last, first, first + 1};
    return first_fits || last_fits;
}

static lamina_status require_axes(const lamina_shape *shape, lm_image_axes *axes) {
    LM_REQUIRE(lm_image_axes_of(shape, axes), "shape %s is not that of an image", lm_shape_format(shape).text);
    return LAMINA_OK;
}

lm_placement lm_placement_of_shape(const lamina_shape *shape) {
    lm_image_axes axes;
    if (!lm_image_axes_of(shape, &axes))
        return (lm_placement){.input = {1, 1}, .scale = {1, 1}};
    const int width = (int)lm_min(shape->dim[axes.width], INT32_MAX),
              height = (int)lm_min(shape->dim[axes.height], INT32_MAX);
    return (lm_placement){{width, height}, {width, height}, {1, 1}, {0, 0}};
}

/* Twice what the input needs, so that the filter, not the decoder, decides how the result looks. */
int lm_least_photo_side(const lm_preprocess *preprocess, const lamina_shape *shape) {
    const lm_placement sizes = lm_placement_of_shape(shape);
    const bool free_size = sizes.input[X] < 0 || sizes.input[Y] < 0;
    const int64_t side = lm_max(lm_max(sizes.input[X], sizes.input[Y]), free_size ? preprocess->size : 0);
    return (int)fmin(2 * (double)side / preprocess->crop, INT32_MAX);
}

static int64_t scaled_side(int side, double scale) {
    return lm_max(llrint(side * scale), 1);
}

lamina_status lm_shape_for_photo(const lm_preprocess *preprocess, const lm_image *photo, lamina_shape *shape) {
    lm_image_axes axes;
    LM_TRY(require_axes(shape, &axes));
    if (shape->rank == 4 && shape->dim[0] < 0)
        shape->dim[0] = 1;
    int64_t *const side[] = {&shape->dim[axes.width], &shape->dim[axes.height]};
    const int own[] = {photo->full_width, photo->full_height};
    /* A letterbox is for models that were trained at one scale. Others take a small photo as it is. */
    double scale = preprocess->size / fmax(own[X], own[Y]);
    scale = preprocess->fit == LM_FIT_LETTERBOX ? scale : fmin(scale, 1);
    for (int axis = X; axis <= Y; axis++)
        if (*side[axis] >= 0)
            scale = (double)*side[axis] / own[axis];
    const int64_t multiple = preprocess->multiple;
    for (int axis = X; axis <= Y; axis++) {
        const int64_t wanted = preprocess->fit == LM_FIT_CROP ? preprocess->size : scaled_side(own[axis], scale);
        const int64_t slack = preprocess->fit == LM_FIT_STRETCH ? multiple / 2 : 0; /* to the nearest, not the next */
        if (*side[axis] < 0)
            *side[axis] = lm_round_up(lm_max(wanted - slack, 1), multiple);
    }
    return lm_image_check_size(*side[X], *side[Y]);
}

/* Sets the part of the scaled photo that shows, and where in the input that part starts. */
static void place(const lm_preprocess *preprocess, lm_placement *placement, lm_span span[2], int64_t start[2]) {
    const lm_fit fit = preprocess->fit;
    const double across = (double)placement->input[X] / placement->photo[X];
    const double down = (double)placement->input[Y] / placement->photo[Y];
    const double scale = fit == LM_FIT_CROP ? fmax(across, down) / preprocess->crop : fmin(across, down);
    for (int axis = X; axis <= Y; axis++) {
        const int64_t room = placement->input[axis];
        const int64_t scaled = fit == LM_FIT_STRETCH ? room : scaled_side(placement->photo[axis], scale);
        const int64_t offset = fit == LM_FIT_PAD ? 0 : (room - scaled) / 2;
        span[axis] = (lm_span){scaled, lm_max(-offset, 0), lm_min(scaled, room)};
        start[axis] = lm_max(offset, 0);
        placement->scale[axis] = (float)scaled / (float)placement->photo[axis];
        placement->offset[axis] = (float)offset;
    }
}

/* Takes rows of RGB pixels to the tensor through a table of stored values for each channel. */
typedef struct row_writer {
    lm_colour colour;
    bool grey, copies; /* `copies`: the tensor's bytes are the pixels', but for `flip` */
    uint8_t flip;
    int64_t channels, width, size;
    int64_t channel_step, x_step, y_step; /* in bytes */
    char *data;
    uint64_t table[LM_RGB][LEVELS]; /* entries of `size` bytes, packed */
} row_writer;

static void fill_table(const lm_preprocess *preprocess, const lm_tensor *tensor, int channel, void *table) {
    static const float one = 1;
    const bool pixels_as_stored = lm_preprocess_is_raw(preprocess) && lamina_type_size(tensor->type) == 1;
    const int32_t zero = pixels_as_stored ? (int32_t)lm_type_min(tensor->type) : 0;
    lm_tensor stored = {.type = tensor->type, .shape = LM_SHAPE(LEVELS), .quant = {1, 0, &one, &zero}, .data = table};
    if (tensor->quant.count && !pixels_as_stored) {
        const int pair = channel % tensor->quant.count;
        stored.quant = (lm_quant){1, 0, tensor->quant.scale + pair, tensor->quant.zero + pair};
    }
    float reals[LEVELS];
    for (int level = 0; level < LEVELS; level++)
        reals[level] = ((float)level - preprocess->mean[channel]) / preprocess->std[channel];
    lm_tensor_from_reals(&stored, reals);
}

static void writer_init(row_writer *self, const lm_preprocess *preprocess, const lm_tensor *tensor,
                        lm_image_axes axes) {
    int64_t stride[LAMINA_MAX_RANK];
    lm_shape_strides(&tensor->shape, stride);
    const int64_t size = (int64_t)lamina_type_size(tensor->type), channels = tensor->shape.dim[axes.channel];
    *self = (row_writer){.colour = preprocess->colour,
                         .grey = channels == 1 || preprocess->colour == LM_COLOUR_GREY,
                         .channels = channels,
                         .width = tensor->shape.dim[axes.width],
                         .size = size,
                         .channel_step = stride[axes.channel] * size,
                         .x_step = stride[axes.width] * size,
                         .y_step = stride[axes.height] * size,
                         .data = tensor->data};
    self->copies = self->x_step == LM_RGB && self->colour != LM_COLOUR_BGR;
    for (int channel = 0; channel < channels; channel++) {
        fill_table(preprocess, tensor, channel, self->table[channel]);
        self->flip = *(const uint8_t *)self->table[0];
        for (int level = 0; level < LEVELS; level++)
            self->copies &= ((const uint8_t *)self->table[channel])[level] == (level ^ self->flip);
    }
}

/* Luma, as JPEG defines it. */
static void make_grey(uint8_t *pixels, int64_t count) {
    for (; count--; pixels += LM_RGB)
        memset(pixels, (19595 * pixels[0] + 38470 * pixels[1] + 7471 * pixels[2] + 32768) >> 16, LM_RGB);
}

/* Inlined for each `size`, which makes every copy a single move. */
static inline __attribute__((always_inline)) void look_up(const row_writer *self, const uint8_t *pixels, char *row,
                                                          size_t size) {
    const int64_t width = self->width, step = self->x_step;
    if (self->channels == LM_RGB) {
        const int red = self->colour == LM_COLOUR_BGR ? 2 : 0;
        const char *table[] = {(const char *)self->table[red], (const char *)self->table[1],
                               (const char *)self->table[2 - red]};
        char *target[] = {row + red * self->channel_step, row + self->channel_step,
                          row + (2 - red) * self->channel_step};
#pragma GCC unroll 2
        for (int64_t at = 0; at < width * step; at += step, pixels += LM_RGB) {
            const size_t level[] = {pixels[0], pixels[1], pixels[2]};
#pragma GCC unroll 3
            for (int i = 0; i < LM_RGB; i++)
                memcpy(target[i] + at, table[i] + level[i] * size, size);
        }
        return;
    }
    for (int64_t x = 0; x < width; x++)
        memcpy(row + x * step, (const char *)self->table[0] + pixels[x * LM_RGB] * size, size);
}

static void copy_flipped(uint8_t *restrict to, const uint8_t *restrict from, int64_t count, uint8_t flip) {
    enum { LANES = 16 }; /* a loop of these vectorises */
    for (; count >= LANES; count -= LANES, to += LANES, from += LANES)
        for (int i = 0; i < LANES; i++)
            to[i] = from[i] ^ flip;
    for (int i = 0; i < count; i++)
        to[i] = from[i] ^ flip;
}

static void repeat_row_above(const row_writer *self, int64_t y) {
    const int64_t planes = self->x_step == self->size ? self->channels : 1;
    for (int64_t plane = 0; plane < planes; plane++) {
        char *row = self->data + plane * self->channel_step + y * self->y_step;
        memcpy(row, row - self->y_step, (size_t)self->y_step);
    }
}

static void write_row(const row_writer *self, uint8_t *pixels, int64_t y) {
    char *row = self->data + y * self->y_step;
    if (self->grey)
        make_grey(pixels, self->width);
    if (self->copies)
        copy_flipped((uint8_t *)row, pixels, self->width * LM_RGB, self->flip);
    else if (self->size == sizeof(float))
        look_up(self, pixels, row, sizeof(float));
    else if (self->size == sizeof(uint8_t))
        look_up(self, pixels, row, sizeof(uint8_t));
    else if (self->size == sizeof(uint16_t))
        look_up(self, pixels, row, sizeof(uint16_t));
    else
        look_up(self, pixels, row, sizeof(double));
}

static void repeat_first_item(const lm_tensor *tensor) {
    const size_t batch = tensor->shape.rank == 4 ? (size_t)tensor->shape.dim[0] : 1;
    const size_t bytes = lm_tensor_bytes(tensor) / batch;
    for (size_t item = 1; item < batch; item++)
        memcpy((char *)tensor->data + item * bytes, tensor->data, bytes);
}

lamina_status lm_photo_to_tensor(const lm_preprocess *preprocess, const lm_image *photo, lm_arena *scratch,
                                 const lm_tensor *tensor, lm_placement *placement) {
    lm_image_axes axes;
    LM_TRY(require_axes(&tensor->shape, &axes));
    LM_TRY(lm_image_check_size(tensor->shape.dim[axes.width], tensor->shape.dim[axes.height]));
    LM_REQUIRE(lm_tensor_bytes(tensor) && tensor->type != LAMINA_BOOL, "%s %s cannot hold a photo",
               lamina_type_name(tensor->type), lm_shape_format(&tensor->shape).text);
    *placement = lm_placement_of_shape(&tensor->shape);
    placement->photo[X] = photo->full_width;
    placement->photo[Y] = photo->full_height;
    lm_span span[2];
    int64_t start[2];
    place(preprocess, placement, span, start);
    lm_resampler resampler;
    LM_TRY(lm_resampler_init(&resampler, scratch, photo, span[X], span[Y], preprocess->antialias));
    row_writer writer;
    writer_init(&writer, preprocess, tensor, axes);
    uint8_t *pixels, *padding;
    const size_t row_bytes = (size_t)writer.width * LM_RGB;
    LM_NEW(scratch, pixels, 2 * row_bytes);
    padding = (uint8_t *)memset(pixels, preprocess->fill, 2 * row_bytes) + row_bytes;
    for (int64_t y = 0; y < placement->input[Y]; y++) {
        const bool inside = y >= start[Y] && y < start[Y] + span[Y].count;
        if (inside)
            lm_resample_row(&resampler, y - start[Y], pixels + start[X] * LM_RGB);
        if (inside || y == 0 || y == start[Y] + span[Y].count)
            write_row(&writer, inside ? pixels : padding, y);
        else
            repeat_row_above(&writer, y);
    }
    repeat_first_item(tensor);
    return LAMINA_OK;
}
