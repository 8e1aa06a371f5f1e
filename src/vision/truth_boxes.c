#include <glob.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "vision/lines.h"
#include "vision/truth.h"

enum { MAX_TEXT_BYTES = 16 << 20, MAX_JSON_BYTES = 1 << 30, MAX_CLASS = 1 << 24, BOX = 4, LEAST_POLYGON = 6 };

/* A data set numbers real classes alone, while a model may keep places for others: COCO's SSDs have 90 for 80. */
typedef struct numbering {
    int *class_of; /* NULL: the numbers are the same */
    int count;     /* 0: not known */
} numbering;

static lamina_status number_classes(lm_arena *arena, const lm_photo_set *set, numbering *numbers) {
    *numbers = (numbering){.count = set->labels->count ? 0 : set->classes};
    for (int c = 0; c < set->labels->count - set->labels->first; c++)
        if (set->all_real || !lm_is_placeholder(lm_label(set->labels, c)))
            LM_PUSH(arena, numbers->class_of, numbers->count, c);
    return LAMINA_OK;
}

/* ---- YOLO's text files ---- */

/* "class x y width height", or a class and the corners of a polygon. */
static lamina_status parse_object(const char *line, const numbering *numbers, lm_object *object) {
    char *end;
    const double number = strtod(line, &end);
    const int limit = numbers->count ? numbers->count : MAX_CLASS;
    LM_REQUIRE(end != line && number >= 0 && number == floor(number), "it does not start with a class index");
    LM_REQUIRE(number < limit, "class %.0f is beyond the model's %d", number, limit);
    *object = (lm_object){.class_index = numbers->class_of ? numbers->class_of[(int)number] : (int)number,
                          .box = {{INFINITY, INFINITY}, {-INFINITY, -INFINITY}}};
    float first[BOX];
    int count = 0;
    for (const char *next = end; *next; next = end, count++) {
        const float value = strtof(next, &end);
        LM_REQUIRE(end != next && strchr(" \t", *next), "'%.20s' is not a number after a space", next);
        LM_REQUIRE(value > -0.5f && value < 1.5f, "%g is not a share of the photo's side", value);
        if (count < BOX)
            first[count] = value;
        object->box.low[count % 2] = fminf(object->box.low[count % 2], value);
        object->box.high[count % 2] = fmaxf(object->box.high[count % 2], value);
    }
    LM_REQUIRE(count == BOX || (count >= LEAST_POLYGON && count % 2 == 0), "%d numbers follow the class; a box has 4",
               count);
    for (int axis = 0; axis < 2 && count == BOX; axis++) {
        object->box.low[axis] = first[axis] - first[2 + axis] / 2;
        object->box.high[axis] = first[axis] + first[2 + axis] / 2;
    }
    return LAMINA_OK;
}

static lamina_status read_objects(lm_arena *arena, const char *path, const numbering *numbers, lm_answer *answer) {
    lm_bytes content;
    char *rest;
    LM_TRY(lm_file_read(arena, path, MAX_TEXT_BYTES, &content));
    LM_TRY_IN(lm_text_decode(arena, content, &rest), "%s", path);
    const char *line;
    for (int number = 1; (line = lm_next_line(&rest)); number++) {
        lm_object object;
        if (!*line)
            continue;
        LM_TRY_IN(parse_object(line, numbers, &object), "%s, line %d", path, number);
        LM_PUSH(arena, answer->objects, answer->object_count, object);
    }
    return LAMINA_OK;
}

/* The photo's name with ".txt", in "labels" where its path has "images", or else beside it. NULL if neither exists. */
static lamina_status find_text_file(lm_arena *arena, const char *photo, const char **found) {
    static const char images[] = "/images/";
    const char *path = lm_arena_printf(arena, "%s%s", *photo == '/' ? "" : "./", photo), *last = NULL;
    LM_ALLOCATED(path);
    for (const char *at = path; (at = strstr(at, images)); at++)
        last = at;
    const char *dot = strrchr(basename(path), '.'), *end = dot ? dot : path + strlen(path);
    if (last) {
        const char *tail = last + strlen(images);
        LM_ALLOCATED(*found = lm_arena_printf(arena, "%.*s/labels/%.*s.txt", (int)(last - path), path,
                                              (int)(end - tail), tail));
        if (access(*found, F_OK) == 0)
            return LAMINA_OK;
    }
    LM_ALLOCATED(*found = lm_arena_printf(arena, "%.*s.txt", (int)(end - path), path));
    *found = access(*found, F_OK) == 0 ? *found : NULL;
    return LAMINA_OK;
}

/* A photo with no file has no objects. */
static lamina_status from_text_files(lm_arena *arena, const lm_photo_set *set, const numbering *numbers,
                                     lm_truth *truth) {
    int files = 0;
    for (int i = 0; i < set->count; i++) {
        const char *path;
        lm_answer *answer;
        LM_NEW(arena, answer, 1);
        answer->normalised = true;
        LM_TRY(find_text_file(arena, set->paths[i], &path));
        if (path)
            LM_TRY(read_objects(arena, path, numbers, answer));
        files += path != NULL;
        LM_TRY(lm_map_put(&truth->answers, arena, set->paths[i], answer));
    }
    if (files)
        LM_ALLOCATED(truth->source = lm_arena_printf(arena, "YOLO labels for %d of %d photos", files, set->count));
    return LAMINA_OK;
}

/* ---- COCO JSON ---- */

typedef struct coco_reader {
    lm_arena *arena;
    const lm_photo_set *set;
    lm_map classes, photos; /* by id: to a class index, and to an lm_answer */
} coco_reader;

/* An id, which may be a number or a string, as a key; NULL when memory runs out. */
static const char *id_of(lm_arena *arena, const json_t *object, const char *member) {
    const json_t *id = json_object_get(object, member);
    return json_is_string(id) ? json_string_value(id)
                              : lm_arena_printf(arena, "%.17g", json_is_number(id) ? json_number_value(id) : NAN);
}

static int by_id(const void *left, const void *right) {
    const double a = json_number_value(json_object_get(*(json_t *const *)left, "id"));
    const double b = json_number_value(json_object_get(*(json_t *const *)right, "id"));
    return (a > b) - (a < b);
}

/* By name if the model has every name, or else in the order of the ids if the counts agree. A category that neither
 * places is an error only if something is labelled with it. */
static lamina_status read_categories(coco_reader *self, const json_t *list, const numbering *numbers) {
    const int count = (int)json_array_size(list);
    const json_t **sorted;
    int *classes, named = 0;
    lm_map index = {0};
    LM_NEW(self->arena, sorted, count);
    LM_NEW(self->arena, classes, count);
    LM_TRY(lm_index_labels(self->arena, self->set->labels, &index));
    for (int i = 0; i < count; i++)
        sorted[i] = json_array_get(list, (size_t)i);
    qsort(sorted, (size_t)count, sizeof(json_t *), by_id);
    for (int i = 0; i < count; i++) {
        const char *name = json_string_value(json_object_get(sorted[i], "name"));
        classes[i] = name ? lm_find_label(self->set->labels, &index, name) : -1;
        named += classes[i] >= 0;
    }
    for (int i = 0; i < count; i++) {
        const char *id = id_of(self->arena, sorted[i], "id");
        LM_ALLOCATED(id);
        if (named < count && count == numbers->count)
            classes[i] = numbers->class_of ? numbers->class_of[i] : i;
        LM_TRY(lm_map_put(&self->classes, self->arena, id, &classes[i]));
    }
    return LAMINA_OK;
}

/* A photo is the entry whose file name is the longest end of its path, or else the one with its own name. */
static lamina_status read_images(coco_reader *self, const json_t *list, lm_truth *truth) {
    lm_map by_path = {0}, by_name = {0};
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *image = json_array_get(list, i);
        const char *name = json_string_value(json_object_get(image, "file_name")),
                   *id = id_of(self->arena, image, "id");
        lm_answer *answer;
        LM_REQUIRE(name, "image %zu has no file_name", i + 1);
        LM_ALLOCATED(id);
        LM_NEW(self->arena, answer, 1);
        LM_TRY(lm_map_put(&self->photos, self->arena, id, answer));
        LM_TRY(lm_map_put(&by_path, self->arena, name, answer));
        LM_TRY(lm_map_put(&by_name, self->arena, basename(name), answer));
    }
    for (int i = 0; i < self->set->count; i++) {
        const char *path = self->set->paths[i];
        lm_answer *answer = lm_map_get(&by_path, path);
        for (const char *slash = path; !answer && (slash = strchr(slash, '/'));)
            answer = lm_map_get(&by_path, ++slash);
        answer = answer ? answer : lm_map_get(&by_name, basename(path));
        LM_REQUIRE(answer, "it does not list %s", path);
        LM_TRY(lm_map_put(&truth->answers, self->arena, path, answer));
    }
    return LAMINA_OK;
}

static lamina_status read_annotation(coco_reader *self, const json_t *entry) {
    const char *photo = id_of(self->arena, entry, "image_id"), *category = id_of(self->arena, entry, "category_id");
    LM_ALLOCATED(photo);
    LM_ALLOCATED(category);
    lm_answer *answer = lm_map_get(&self->photos, photo);
    const int *class_index = lm_map_get(&self->classes, category);
    double x, y, width, height;
    LM_REQUIRE(answer, "image %s is not listed", photo);
    LM_REQUIRE(class_index && *class_index >= 0,
               "category %s matches none of the model's classes, by name or by order; see --labels", category);
    LM_REQUIRE(json_unpack(json_object_get(entry, "bbox"), "[FFFF!]", &x, &y, &width, &height) == 0,
               "its bbox is not four numbers");
    const json_t *crowd = json_object_get(entry, "iscrowd");
    LM_PUSH(self->arena, answer->objects, answer->object_count,
            (lm_object){*class_index,
                        json_is_true(crowd) || json_number_value(crowd) != 0,
                        {{(float)x, (float)y}, {(float)(x + width), (float)(y + height)}}});
    return LAMINA_OK;
}

static lamina_status read_coco(coco_reader *self, const json_t *root, const numbering *numbers, lm_truth *truth) {
    const json_t *images = json_object_get(root, "images"), *annotations = json_object_get(root, "annotations");
    const json_t *categories = json_object_get(root, "categories");
    LM_REQUIRE(json_is_array(images) && json_is_array(annotations) && json_is_array(categories),
               "not COCO JSON, which has lists of images, annotations and categories");
    LM_TRY(read_categories(self, categories, numbers));
    LM_TRY(read_images(self, images, truth));
    for (size_t i = 0; i < json_array_size(annotations); i++)
        LM_TRY_IN(read_annotation(self, json_array_get(annotations, i)), "annotation %zu", i + 1);
    return LAMINA_OK;
}

static lamina_status load_json(lm_arena *scratch, const char *path, json_t **root) {
    lm_bytes content;
    char *text;
    json_error_t error;
    LM_TRY(lm_file_read(scratch, path, MAX_JSON_BYTES, &content));
    LM_TRY_IN(lm_text_decode(scratch, content, &text), "%s", path);
    LM_REQUIRE((*root = json_loads(text, 0, &error)), "%s, line %d: %s", path, error.line, error.text);
    return LAMINA_OK;
}

static lamina_status from_json(lm_arena *arena, const lm_photo_set *set, const char *path, const numbering *numbers,
                               lm_truth *truth) {
    lm_arena scratch = {0};
    json_t *root = NULL;
    lamina_status status = load_json(&scratch, path, &root);
    lm_arena_free(&scratch);
    LM_TRY(status);
    status = read_coco(&(coco_reader){.arena = arena, .set = set}, root, numbers, truth);
    json_decref(root);
    LM_TRY_IN(status, "%s", path);
    LM_ALLOCATED(truth->source = lm_arena_printf(arena, "COCO JSON, %s", path));
    return LAMINA_OK;
}

/* Leaves `path` NULL unless the folder and its "annotations" hold exactly one JSON file. */
static lamina_status find_json(lm_arena *arena, const char *folder, const char **path) {
    static const char files[] = "/{,annotations/}*.json";
    char *pattern, *end;
    LM_NEW(arena, pattern, 2 * strlen(folder) + sizeof files);
    for (end = pattern; *folder; *end++ = *folder++)
        if (*folder != '/')
            *end++ = '\\';
    memcpy(end, files, sizeof files);
    glob_t found = {0};
    const bool one = glob(pattern, GLOB_BRACE, NULL, &found) == 0 && found.gl_pathc == 1;
    *path = one ? lm_arena_string(arena, found.gl_pathv[0]) : NULL;
    globfree(&found);
    return one && !*path ? lm_out_of_memory() : LAMINA_OK;
}

lamina_status lm_truth_of_boxes(lm_arena *arena, const lm_photo_set *set, const char *annotations, lm_truth *truth) {
    *truth = (lm_truth){.lack = "it has no YOLO labels, and not exactly one COCO JSON file; see --annotations"};
    numbering numbers;
    LM_TRY(number_classes(arena, set, &numbers));
    if (!annotations)
        LM_TRY(from_text_files(arena, set, &numbers, truth));
    if (!annotations && !truth->source)
        LM_TRY(find_json(arena, set->folder, &annotations));
    return annotations ? from_json(arena, set, annotations, &numbers, truth) : LAMINA_OK;
}
