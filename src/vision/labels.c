#include "vision/labels.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "vision/lines.h"

enum { MAX_FILE_BYTES = 16 << 20, MAX_INDEX = 1 << 20, IMAGENET_CLASSES = 1000, KEY_BYTES = 256 };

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

/* The first `length` bytes of a name, in the form in which names are compared. */
static void make_key(const char *name, size_t length, char key[KEY_BYTES]) {
    size_t used = 0;
    for (size_t i = strspn(name, " "); i < length && used < KEY_BYTES - 1; i++)
        key[used++] = (char)(name[i] == '_' ? ' ' : tolower((unsigned char)name[i]));
    key[used] = '\0';
}

static lamina_status index_name(lm_arena *arena, const char **entry, const char *name, size_t length, lm_map *index) {
    char key[KEY_BYTES];
    make_key(name, length, key);
    const char *kept = lm_arena_string(arena, key);
    LM_ALLOCATED(kept);
    return lm_map_put(index, arena, kept, (void *)entry);
}

lamina_status lm_index_labels(lm_arena *arena, const lm_labels *labels, lm_map *index) {
    /* A later entry replaces an earlier: so whole names come after synonyms, and low classes last. */
    for (int i = labels->count - 1; i >= 0; i--)
        for (const char *name = labels->names[i]; name && *name; name += *name == ',') {
            LM_TRY(index_name(arena, &labels->names[i], name, strcspn(name, ","), index));
            name += strcspn(name, ",");
        }
    for (int i = labels->count - 1; i >= 0; i--)
        if (labels->names[i])
            LM_TRY(index_name(arena, &labels->names[i], labels->names[i], strlen(labels->names[i]), index));
    return LAMINA_OK;
}

int lm_find_label(const lm_labels *labels, const lm_map *index, const char *name) {
    char key[KEY_BYTES];
    make_key(name, strlen(name), key);
    const char **entry = lm_map_get(index, key);
    return entry ? (int)(entry - labels->names) - labels->first : -1;
}

bool lm_is_placeholder(const char *name) {
    static const char *const placeholders[] = {
        "", "???", "n/a", "dummy", "unlabeled", "background", "__background__", "_background_"};
    for (int i = 0; i < LM_COUNT(placeholders) && name; i++)
        if (strcasecmp(name, placeholders[i]) == 0)
            return true;
    return !name;
}

bool lm_labels_fit(lm_labels *labels, int classes) {
    labels->first = 0;
    if (labels->count == classes + 1 && lm_is_placeholder(labels->names[0]))
        labels->first = 1;
    else if (labels->count == IMAGENET_CLASSES && lm_background_classes(classes) &&
             !lm_is_placeholder(labels->names[0]))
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
