#include "task/save_tensors.h"

#include <string.h>
#include <sys/stat.h>

#include "format/npy.h"

enum { MAX_NAME_BYTES = 180 };

lamina_status lm_unique_file_name(lm_arena *arena, lm_map *taken, const char *name, const char **unique) {
    LM_ALLOCATED(*unique = lm_arena_string(arena, name));
    while (lm_map_get(taken, *unique))
        LM_ALLOCATED(*unique = lm_arena_printf(arena, "%s-%zu", *unique, taken->count + 1));
    return lm_map_put(taken, arena, *unique, taken);
}

/* With '_' for whatever is not a letter, a digit, or an inner '-' or '.'. NULL when memory runs out. */
static const char *plain_name(lm_arena *arena, const char *name) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-.";
    char *safe = lm_arena_printf(arena, "%.*s", MAX_NAME_BYTES, *name ? name : "_");
    for (char *letter = safe; letter && *letter; letter++)
        if (!strchr(plain, *letter) || (letter == safe && strchr("-.", *letter)))
            *letter = '_';
    return safe;
}

lamina_status lm_save_tensors(lm_arena *scratch, const char *folder, const char *subfolder, const lm_tensor *tensors,
                              int count, lm_strings protected_files) {
    char *prefix =
        subfolder ? lm_arena_printf(scratch, "%s/%s/", folder, subfolder) : lm_arena_printf(scratch, "%s/", folder);
    LM_ALLOCATED(prefix);
    LM_TRY(lm_make_folders(prefix, ACCESSPERMS));
    lm_map taken = {0};
    for (const lm_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        const char *name, *path;
        LM_ALLOCATED(name = plain_name(scratch, tensor->name));
        LM_TRY(lm_unique_file_name(scratch, &taken, name, &name));
        LM_ALLOCATED(path = lm_arena_printf(scratch, "%s%s.npy", prefix, name));
        LM_TRY(lm_check_not_among(path, protected_files));
        LM_TRY(
            lm_npy_write(path, &(lamina_tensor){tensor->type, tensor->shape, tensor->data, lm_tensor_bytes(tensor)}));
    }
    return LAMINA_OK;
}
