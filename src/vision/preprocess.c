#include "vision/preprocess.h"

#include <string.h>

#include "base/text.h"

#define IMAGENET "mean=123.675,116.28,103.53 std=58.395,57.12,57.375"

static const struct {
    const char *name, *summary, *settings, *decode;
} presets[] = {
    {"raw", "RGB 0..255, stretched", "std=1", NULL},
    {"unit", "RGB 0..1, stretched", "std=255", NULL},
    {"signed", "RGB -1..1, stretched (TensorFlow's MobileNets and SSDs)", "mean=127.5 std=127.5", NULL},
    {"imagenet", "RGB with ImageNet's mean and std, centre crop (torchvision, timm)",
     "resize=crop crop=0.875 filter=antialias size=224 " IMAGENET, "classes"},
    {"grey", "grey 0..1, stretched", "colour=grey std=255 filter=antialias multiple=1", NULL},
    {"yolo", "RGB 0..1, letterboxed with 114 (YOLOv5 and later)", "resize=letterbox fill=114 std=255 size=640", NULL},
    {"yolox", "BGR 0..255, padded with 114 below and to the right", "resize=pad fill=114 colour=bgr std=1 size=640",
     "yolox"},
    {"yunet", "BGR 0..255, padded with 0 below and to the right", "resize=pad colour=bgr std=1", NULL},
    {"ultraface", "(RGB - 127) / 128, stretched", "mean=127 std=128", NULL},
    {"ppocr-det", "BGR with ImageNet's mean and std, stretched", "colour=bgr size=960 " IMAGENET, NULL},
    {"ppocr-rec", "BGR -1..1, as wide as the photo's shape asks", "colour=bgr mean=127.5 std=127.5 multiple=1", NULL},
};

static const char *const fits[] = {
    [LM_FIT_STRETCH] = "stretch", [LM_FIT_CROP] = "crop", [LM_FIT_LETTERBOX] = "letterbox", [LM_FIT_PAD] = "pad", NULL};
static const char *const colours[] = {
    [LM_COLOUR_RGB] = "rgb", [LM_COLOUR_BGR] = "bgr", [LM_COLOUR_GREY] = "grey", NULL};
static const char *const filters[] = {[false] = "bilinear", [true] = "antialias", NULL};

enum { RESIZE, COLOUR, MEAN, STD, FILTER, CROP, FILL, SIZE, MULTIPLE };
static const char *const keys[] = {"resize", "colour", "mean", "std",      "filter",
                                   "crop",   "fill",   "size", "multiple", NULL};

enum { DEFAULT_SIZE = 1280, DEFAULT_MULTIPLE = 32, MAX_SIDE = 16384 };

lm_preprocess lm_preprocess_default(void) {
    return (lm_preprocess){.std = {1, 1, 1}, .crop = 1, .size = DEFAULT_SIZE, .multiple = DEFAULT_MULTIPLE};
}

const char *lm_preset_name(int index) {
    return index < LM_COUNT(presets) ? presets[index].name : NULL;
}

void lm_error_append_presets(void) {
    for (int i = 0; i < LM_COUNT(presets); i++)
        lm_error_append("\n%-10s %s", presets[i].name, presets[i].summary);
}

static lamina_status apply_preset(lm_preprocess *self, const char *name) {
    for (int i = 0; i < LM_COUNT(presets); i++)
        if (strcmp(name, presets[i].name) == 0) {
            *self = lm_preprocess_default();
            self->decode = presets[i].decode;
            return lm_preprocess_parse(self, presets[i].settings);
        }
    lm_error_set("there is no preset '%s'; choose from", name);
    lm_error_append_presets();
    return LAMINA_ERROR_ARGUMENT;
}

lamina_status lm_preprocess_set(lm_preprocess *self, const char *key, const char *value) {
    int which, choice;
    LM_TRY(lm_text_choice("a setting", key, keys, &which));
    self->stated |= which == MEAN || which == STD;
    switch (which) {
    case RESIZE:
        LM_TRY(lm_text_choice(key, value, fits, &choice));
        self->fit = choice;
        return LAMINA_OK;
    case COLOUR:
        LM_TRY(lm_text_choice(key, value, colours, &choice));
        self->colour = choice;
        return LAMINA_OK;
    case FILTER:
        LM_TRY(lm_text_choice(key, value, filters, &choice));
        self->antialias = choice;
        return LAMINA_OK;
    case MEAN: return lm_settings_numbers(key, value, -1e6f, 1e6f, LM_RGB, self->mean);
    case STD: return lm_settings_numbers(key, value, 1e-6f, 1e6f, LM_RGB, self->std);
    case CROP: return lm_settings_numbers(key, value, 0.1f, 1, 1, &self->crop);
    case FILL: return lm_settings_integer(key, value, 0, UINT8_MAX, &self->fill);
    default: return lm_settings_integer(key, value, 1, MAX_SIDE, which == SIZE ? &self->size : &self->multiple);
    }
}

static lamina_status apply_word(void *self, const char *key, const char *value) {
    return value ? lm_preprocess_set(self, key, value) : apply_preset(self, key);
}

lamina_status lm_preprocess_parse(lm_preprocess *self, const char *text) {
    return lm_settings_parse(text, apply_word, self);
}

static void append_channels(lm_settings_text *text, const char *key, const float *values) {
    lm_settings_append(text, " %s=%.7g", key, values[0]);
    if (values[1] != values[0] || values[2] != values[0])
        lm_settings_append(text, ",%.7g,%.7g", values[1], values[2]);
}

lm_settings_text lm_preprocess_format(const lm_preprocess *self) {
    lm_settings_text text = {""};
    lm_settings_append(&text, "resize=%s", fits[self->fit]);
    if (self->fit == LM_FIT_CROP)
        lm_settings_append(&text, " crop=%.7g", self->crop);
    else if (self->fit != LM_FIT_STRETCH)
        lm_settings_append(&text, " fill=%d", self->fill);
    lm_settings_append(&text, " filter=%s colour=%s", filters[self->antialias], colours[self->colour]);
    append_channels(&text, "mean", self->mean);
    append_channels(&text, "std", self->std);
    if (self->size != DEFAULT_SIZE)
        lm_settings_append(&text, " size=%d", self->size);
    if (self->multiple != DEFAULT_MULTIPLE)
        lm_settings_append(&text, " multiple=%d", self->multiple);
    return text;
}

bool lm_preprocess_is_raw(const lm_preprocess *self) {
    for (int c = 0; c < LM_RGB; c++)
        if (self->mean[c] != 0 || self->std[c] != 1)
            return false;
    return true;
}
