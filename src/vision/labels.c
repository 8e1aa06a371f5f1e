#include "vision/labels.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "vision/lines.h"

enum { MAX_FILE_BYTES = 16 << 20, MAX_INDEX = 1 << 20, IMAGENET_CLASSES = 1000 };

/* The name in a line such as "12  stop sign" or "12: stop sign"; NULL if it is not one. */
static const char *after_index(const char *line, long *index) {
    char *end;
    *index = strtol(line, &end, 10);
    const char *name = end + strspn(end, ": \t");
    return isdigit((unsigned char)*line) && *index < MAX_INDEX && name > end && *name ? name : NULL;
}

static lamina_status apply_indices(lm_arena *arena, lm_labels *labels) {
    long last = -1, index;
    for (int i = 0; i < labels->count; i++, last = index)
        if (!after_index(labels->names[i], &index) || index <= last || (i == 0 && index > 1))
            return LAMINA_OK;
    const lm_labels lines = *labels;
    labels->count = (int)last + 1;
    LM_NEW(arena, labels->names, labels->count);
    for (int i = 0; i < lines.count; i++) {
        const char *name = after_index(lines.names[i], &index);
        labels->names[index] = name;
    }
    return LAMINA_OK;
}

lamina_status lm_labels_parse(lm_arena *arena, lm_bytes content, lm_labels *labels) {
    char *rest;
    LM_TRY(lm_text_decode(arena, content, &rest));
    *labels = (lm_labels){0};
    for (const char *line; (line = lm_next_line(&rest));)
        LM_PUSH(arena, labels->names, labels->count, line);
    while (labels->count && !*labels->names[labels->count - 1])
        labels->count--;
    LM_REQUIRE(labels->count, "it holds no names");
    return apply_indices(arena, labels);
}

lamina_status lm_labels_read(lm_arena *arena, const char *path, lm_labels *labels) {
    lm_bytes content;
    LM_TRY(lm_file_read(arena, path, MAX_FILE_BYTES, &content));
    LM_TRY_IN(lm_labels_parse(arena, content, labels), "%s", path);
    return LAMINA_OK;
}

const char *lm_label(const lm_labels *labels, int class_index) {
    const int line = class_index + labels->first;
    const char *name = line >= 0 && line < labels->count ? labels->names[line] : NULL;
    return name && *name ? name : NULL;
}

static bool is_background(const char *name) {
    return !name || !*name || strcasestr(name, "background") || !strcmp(name, "???") || !strcasecmp(name, "dummy") ||
           !strcasecmp(name, "unlabeled");
}

bool lm_labels_fit(lm_labels *labels, int classes) {
    labels->first = 0;
    if (labels->count == classes + 1 && is_background(labels->names[0]))
        labels->first = 1;
    else if (labels->count == IMAGENET_CLASSES && lm_background_classes(classes) && !is_background(labels->names[0]))
        labels->first = -1;
    return labels->count - labels->first == classes;
}

int lm_background_classes(int classes) {
    return classes == IMAGENET_CLASSES + 1;
}

lm_labels lm_coco_labels(void) {
    static const char *names[] = {"person",        "bicycle",      "car",
                                  "motorcycle",    "airplane",     "bus",
                                  "train",         "truck",        "boat",
                                  "traffic light", "fire hydrant", "stop sign",
                                  "parking meter", "bench",        "bird",
                                  "cat",           "dog",          "horse",
                                  "sheep",         "cow",          "elephant",
                                  "bear",          "zebra",        "giraffe",
                                  "backpack",      "umbrella",     "handbag",
                                  "tie",           "suitcase",     "frisbee",
                                  "skis",          "snowboard",    "sports ball",
                                  "kite",          "baseball bat", "baseball glove",
                                  "skateboard",    "surfboard",    "tennis racket",
                                  "bottle",        "wine glass",   "cup",
                                  "fork",          "knife",        "spoon",
                                  "bowl",          "banana",       "apple",
                                  "sandwich",      "orange",       "broccoli",
                                  "carrot",        "hot dog",      "pizza",
                                  "donut",         "cake",         "chair",
                                  "couch",         "potted plant", "bed",
                                  "dining table",  "toilet",       "tv",
                                  "laptop",        "mouse",        "remote",
                                  "keyboard",      "cell phone",   "microwave",
                                  "oven",          "toaster",      "sink",
                                  "refrigerator",  "book",         "clock",
                                  "vase",          "scissors",     "teddy bear",
                                  "hair drier",    "toothbrush"};
    return (lm_labels){.names = names, .count = LM_COUNT(names)};
}
