#include "task/input_files.h"

#include <errno.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

#include "task/progress.h"

/* Pictures in formats that Lamina cannot read count too, so that they are reported and not passed over. */
static bool is_input(const char *name) {
    static const char *const extensions[] = {".jpg",  ".jpeg", ".jpe", ".jfif", ".png", ".npy", ".webp",
                                             ".heic", ".avif", ".bmp", ".gif",  ".tif", ".tiff"};
    for (int i = 0; i < LM_COUNT(extensions); i++)
        if (lm_has_extension(name, extensions[i]))
            return true;
    return false;
}

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static lamina_status append(lm_arena *arena, const char *path, lm_strings *files) {
    LM_ALLOCATED(path = lm_arena_string(arena, path));
    LM_PUSH(arena, files->items, files->count, path);
    return LAMINA_OK;
}

static lamina_status walk(lm_arena *arena, FTS *tree, lm_strings *files) {
    for (FTSENT *entry; (entry = fts_read(tree));) {
        const int kind = entry->fts_info;
        if (entry->fts_level > 0 && entry->fts_name[0] == '.')
            fts_set(tree, entry, FTS_SKIP);
        else if (kind == FTS_DNR || kind == FTS_ERR)
            return lm_fail(LAMINA_ERROR_IO, "%s: %s", entry->fts_path, strerror(entry->fts_errno));
        else if ((kind == FTS_F || kind == FTS_SLNONE || kind == FTS_NS) && is_input(entry->fts_name))
            LM_TRY(append(arena, entry->fts_path, files));
    }
    return errno ? lm_fail(LAMINA_ERROR_IO, "%m") : LAMINA_OK;
}

lamina_status lm_list_inputs(lm_arena *arena, const char *path, lm_strings *files) {
    struct stat info;
    if (stat(path, &info) != 0 || !S_ISDIR(info.st_mode))
        return append(arena, path, files);
    FTS *tree = fts_open((char *const[]){(char *)path, NULL}, FTS_LOGICAL, by_name);
    if (!tree)
        return lm_fail(LAMINA_ERROR_IO, "%s: %m", path);
    const int before = files->count;
    const lamina_status status = walk(arena, tree, files);
    fts_close(tree);
    LM_TRY(status);
    LM_REQUIRE(files->count > before, "%s: the folder holds no JPEG, PNG or .npy files", path);
    return LAMINA_OK;
}

static lamina_status visit(lm_strings files, const lm_visitor *visitor, const lm_task_io *io, lm_progress *progress,
                           lm_arena *arena, lm_strings *skipped) {
    const char *previous = "";
    for (int i = 0; i < files.count; i++) {
        const char *path = files.items[i];
        lm_progress_update(progress, i);
        const lamina_status status = visitor->load(visitor->context, path);
        lm_progress_clear(progress);
        if (status == LAMINA_OK) {
            previous = "";
            LM_TRY(visitor->use(visitor->context, path));
            continue;
        }
        const bool named = strncmp(lamina_last_error(), path, strlen(path)) == 0;
        if (status == LAMINA_ERROR_ARGUMENT || files.count == 1 ||
            (!named && strcmp(lamina_last_error(), previous) == 0))
            return status;
        LM_ALLOCATED(previous = lm_arena_string(arena, lamina_last_error()));
        lm_task_note(io, "skipped %s%s%s", named ? "" : path, named ? "" : ": ", previous);
        LM_PUSH(arena, skipped->items, skipped->count, path);
    }
    LM_REQUIRE(skipped->count < files.count, "none of the %d inputs could be used", files.count);
    return LAMINA_OK;
}

lamina_status lm_visit_inputs(lm_strings files, const lm_visitor *visitor, const lm_task_io *io, lm_arena *arena,
                              lm_strings *skipped) {
    lm_progress progress = lm_progress_start(io->err, visitor->label, files.count);
    return visit(files, visitor, io, &progress, arena, skipped);
}

lamina_status lm_check_skipped(lm_strings files, lm_strings skipped) {
    LM_REQUIRE(!skipped.count, "%d of %d inputs %s skipped", skipped.count, files.count,
               skipped.count == 1 ? "was" : "were");
    return LAMINA_OK;
}
