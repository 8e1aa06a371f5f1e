#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "vision/truth.h"

/* What a class folder's name stands for, in the order in which the meanings are tried. */
typedef enum naming { BY_LABEL, BY_INDEX, BY_ORDER, NAMINGS } naming;

typedef struct class_folders {
    const char **names; /* sorted, as the paths are */
    int count;
    int *of_photo;
} class_folders;

static const char *inside(const lm_photo_set *set, int photo) {
    const char *rest = set->paths[photo] + strlen(set->folder);
    return rest + strspn(rest, "/");
}

/* The class of a name that is an index, or starts with one and then '_', '-' or a space; -1 for another. */
static int indexed_class(const char *name, int classes) {
    char *end;
    const long index = strtol(name, &end, 10);
    const bool indexed = isdigit((unsigned char)*name) && strchr("_- ", *end) && index < INT32_MAX;
    return indexed ? (int)index + lm_background_classes(classes) : -1;
}

/* Leaves `count` 0 unless every photo is in a folder. */
static lamina_status list_folders(lm_arena *arena, const lm_photo_set *set, class_folders *folders) {
    LM_NEW(arena, folders->of_photo, set->count);
    for (int i = 0; i < set->count; i++) {
        const char *path = inside(set, i), *slash = strchr(path, '/');
        if (!slash) {
            folders->count = 0;
            return LAMINA_OK;
        }
        const size_t length = (size_t)(slash - path);
        if (!i || strncmp(path, inside(set, i - 1), length + 1) != 0) {
            LM_ALLOCATED(path = lm_arena_substring(arena, path, length));
            LM_PUSH(arena, folders->names, folders->count, path);
        }
        folders->of_photo[i] = folders->count - 1;
    }
    return LAMINA_OK;
}

static int class_of_folder(const lm_photo_set *set, const class_folders *folders, const lm_map *index, naming meaning,
                           int folder) {
    const int background = lm_background_classes(set->classes);
    if (meaning == BY_LABEL)
        return lm_find_label(set->labels, index, folders->names[folder]);
    if (meaning == BY_INDEX)
        return indexed_class(folders->names[folder], set->classes);
    return folders->count + background == set->classes ? folder + background : -1;
}

static lamina_status from_folders(lm_arena *arena, const lm_photo_set *set, const class_folders *folders,
                                  lm_answer *answers, lm_truth *truth) {
    static const char *const sources[] = {"class folders, by label", "class folders, by index",
                                          "class folders, in the order of their names"};
    lm_map index = {0};
    LM_TRY(lm_index_labels(arena, set->labels, &index));
    for (naming meaning = 0; meaning < NAMINGS; meaning++) {
        int known = 0;
        while (known < folders->count && class_of_folder(set, folders, &index, meaning, known) >= 0)
            known++;
        if (known == folders->count) {
            for (int i = 0; i < set->count; i++)
                answers[i].class_index = class_of_folder(set, folders, &index, meaning, folders->of_photo[i]);
            truth->source = sources[meaning];
            return LAMINA_OK;
        }
        if (meaning == BY_LABEL)
            LM_ALLOCATED(
                truth->lack = lm_arena_printf(
                    arena,
                    "folder '%s' is not one of the model's labels; name each class's folder by its label or its index",
                    folders->names[known]));
    }
    return LAMINA_OK;
}

static lamina_status from_names(lm_arena *arena, const lm_photo_set *set, lm_answer *answers, lm_truth *truth) {
    for (int i = 0; i < set->count; i++) {
        answers[i].class_index = indexed_class(basename(set->paths[i]), set->classes);
        if (answers[i].class_index < 0) {
            LM_ALLOCATED(truth->lack = lm_arena_printf(
                             arena, "'%s' is not in a class's folder, nor named after an index as 0207_dog.jpg is",
                             inside(set, i)));
            return LAMINA_OK;
        }
    }
    truth->source = "the index that each name starts with";
    return LAMINA_OK;
}

lamina_status lm_truth_of_classes(lm_arena *arena, const lm_photo_set *set, lm_truth *truth) {
    *truth = (lm_truth){0};
    class_folders folders = {0};
    lm_answer *answers;
    LM_NEW(arena, answers, set->count);
    LM_TRY(list_folders(arena, set, &folders));
    LM_TRY(folders.count ? from_folders(arena, set, &folders, answers, truth) : from_names(arena, set, answers, truth));
    for (int i = 0; i < set->count && truth->source; i++) {
        if (answers[i].class_index >= set->classes) {
            truth->source = NULL;
            LM_ALLOCATED(truth->lack = lm_arena_printf(arena, "'%s' names a class beyond the model's %d",
                                                       inside(set, i), set->classes));
        }
        LM_TRY(lm_map_put(&truth->answers, arena, set->paths[i], &answers[i]));
    }
    return LAMINA_OK;
}
