/* How a photo becomes a tensor: the settings, their presets, and their form as text. */
#pragma once

#include "vision/image.h"
#include "vision/settings.h"

typedef enum lm_fit {
    LM_FIT_STRETCH,
    LM_FIT_CROP,      /* fills the input with the photo's centre */
    LM_FIT_LETTERBOX, /* the whole photo, centred */
    LM_FIT_PAD,       /* the whole photo, at the top left */
} lm_fit;

typedef enum lm_colour { LM_COLOUR_RGB, LM_COLOUR_BGR, LM_COLOUR_GREY } lm_colour;

/* A real value is (pixel - mean) / std, by channel in the tensor's order. With a mean of 0 and a std of 1, an 8-bit
 * input takes the pixels as its stored values, less 128 if it is signed. */
typedef struct lm_preprocess {
    lm_fit fit;
    lm_colour colour;
    float mean[LM_RGB], std[LM_RGB];
    bool antialias;
    float crop; /* the share of the photo's side that a crop keeps */
    int fill;   /* the grey level of padding */
    /* Where the model leaves the size free: the longest side, and what both sides are a multiple of. */
    int size, multiple;
    bool stated;        /* whether anything has said how pixels are scaled */
    const char *decode; /* the decoding that goes with the preset, or NULL */
} lm_preprocess;

/* Raw pixels, stretched; not `stated`. */
lm_preprocess lm_preprocess_default(void);

/* Applies a preset's name, settings such as "resize=crop std=255", or the one and then the other. */
lamina_status lm_preprocess_parse(lm_preprocess *self, const char *text);
lamina_status lm_preprocess_set(lm_preprocess *self, const char *key, const char *value);

/* Text that lm_preprocess_parse turns the default into the same settings with. */
lm_settings_text lm_preprocess_format(const lm_preprocess *self);

bool lm_preprocess_is_raw(const lm_preprocess *self);

/* Each preset in turn; NULL past the last. */
const char *lm_preset_name(int index);

/* Adds a line for each preset to the error message. */
void lm_error_append_presets(void);
