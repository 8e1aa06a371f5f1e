#include "base/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

lamina_status lm_cache_folder(lm_arena *arena, const char *kind, bool create, char **folder) {
    const char *cache = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    if (cache && *cache == '/') /* the XDG specification says to ignore a relative path */
        LM_ALLOCATED(*folder = lm_arena_printf(arena, "%s/lamina/%s/", cache, kind));
    else if (home && *home)
        LM_ALLOCATED(*folder = lm_arena_printf(arena, "%s/.cache/lamina/%s/", home, kind));
    else
        return lm_fail(LAMINA_ERROR_IO, "there is nowhere to remember %s: set XDG_CACHE_HOME or HOME", kind);
    return create ? lm_make_folders(*folder, S_IRWXU) : LAMINA_OK;
}

typedef struct cached_file {
    const char *name;
    size_t bytes;
    time_t changed;
} cached_file;

static int newest_first(const void *a, const void *b) {
    const time_t first = ((const cached_file *)a)->changed, second = ((const cached_file *)b)->changed;
    return (first < second) - (first > second);
}

static lamina_status trim(lm_arena *arena, DIR *folder, size_t most_bytes) {
    cached_file *files = NULL;
    size_t count = 0, bytes = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat info;
        const char *name;
        if (fstatat(dirfd(folder), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(info.st_mode))
            continue;
        LM_ALLOCATED(name = lm_arena_string(arena, entry->d_name));
        LM_PUSH(arena, files, count, (cached_file){name, (size_t)info.st_size, info.st_mtime});
    }
    if (count)
        qsort(files, count, sizeof *files, newest_first);
    for (size_t i = 0; i < count; i++)
        if ((bytes += files[i].bytes) > most_bytes)
            unlinkat(dirfd(folder), files[i].name, 0);
    return LAMINA_OK;
}

lamina_status lm_cache_trim(lm_arena *arena, const char *kind, size_t most_bytes) {
    char *path;
    LM_TRY(lm_cache_folder(arena, kind, false, &path));
    DIR *folder = opendir(path);
    if (!folder)
        return lm_fail(LAMINA_ERROR_IO, "%s: %m", path);
    const lamina_status status = trim(arena, folder, most_bytes);
    closedir(folder);
    return status;
}
