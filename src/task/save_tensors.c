#include "task/save_tensors.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "format/npy.h"

enum { MAX_NAME_BYTES = 180 };

lamina_status lm_unique_file_name(lm_arena *arena, lm_map *taken, const char *name, const char **unique) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-.";
    char *safe = lm_arena_printf(arena, "%.*s", MAX_NAME_BYTES, *name ? name : "_");
    LM_ALLOCATED(safe);
    for (char *letter = safe; *letter; letter++)
        if (!strchr(plain, *letter) || (letter == safe && strchr("-.", *letter)))
            *letter = '_';
    while (lm_map_get(taken, safe))
        LM_ALLOCATED(safe = lm_arena_printf(arena, "%s-%zu", safe, taken->count + 1));
    *unique = safe;
    return lm_map_put(taken, arena, safe, safe);
}

/* `path` ends in a slash. */
static lamina_status make_folders(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(path, ACCESSPERMS) != 0 && errno != EEXIST)
            return lm_fail(LAMINA_ERROR_IO, "%s: %m", path);
    }
    return LAMINA_OK;
}

lamina_status lm_save_tensors(lm_arena *scratch, const char *folder, const char *subfolder, const lm_tensor *tensors,
                              int count, lm_strings protected_files) {
    char *prefix =
        subfolder ? lm_arena_printf(scratch, "%s/%s/", folder, subfolder) : lm_arena_printf(scratch, "%s/", folder);
    LM_ALLOCATED(prefix);
    LM_TRY(make_folders(prefix));
    lm_map taken = {0};
    for (const lm_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        const char *name, *path;
        LM_TRY(lm_unique_file_name(scratch, &taken, tensor->name, &name));
        LM_ALLOCATED(path = lm_arena_printf(scratch, "%s%s.npy", prefix, name));
        LM_TRY(lm_check_not_among(path, protected_files));
        LM_TRY(
            lm_npy_write(path, &(lamina_tensor){tensor->type, tensor->shape, tensor->data, lm_tensor_bytes(tensor)}));
    }
    return LAMINA_OK;
}
