/* A photo into a model's input, in its type, layout and quantisation. */
#pragma once

#include "graph/tensor.h"
#include "vision/preprocess.h"

typedef struct lm_image_axes {
    int channel, height, width;
} lm_image_axes;

/* False unless the shape is that of images with 1 or 3 channels, first or last, with or without a batch axis. */
bool lm_image_axes_of(const lamina_shape *shape, lm_image_axes *axes);

/* Where the photo lies in the input: an input coordinate is a photo coordinate times `scale`, plus `offset`. */
typedef struct lm_placement {
    int photo[2], input[2]; /* sizes; in each array x comes before y */
    float scale[2], offset[2];
} lm_placement;

/* For an input that did not come from a photo: coordinates stay the input's own. If it is no image, `photo` is 0. */
lm_placement lm_placement_of_shape(const lamina_shape *shape);

/* The `least_side` with which to read a photo for an input of this shape. */
int lm_least_photo_side(const lm_preprocess *preprocess, const lamina_shape *shape);

/* Gives the free dimensions of an image input the sizes that suit the photo. */
lamina_status lm_shape_for_photo(const lm_preprocess *preprocess, const lm_image *photo, lamina_shape *shape);

/* Fills the data of `tensor`, whose shape is known. Each item of a batch gets the photo. */
lamina_status lm_photo_to_tensor(const lm_preprocess *preprocess, const lm_image *photo, lm_arena *scratch,
                                 const lm_tensor *tensor, lm_placement *placement);
