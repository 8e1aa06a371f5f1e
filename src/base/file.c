#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/pages.h"
#include "base/size.h"

static lamina_status system_error(const char *path) {
    return lm_fail(LAMINA_ERROR_IO, "%s: %m", path);
}

static lamina_status read_all(lm_arena *arena, int file, const char *path, size_t limit, lm_bytes *content) {
    struct stat info;
    if (fstat(file, &info) != 0)
        return system_error(path);
    size_t expected = (size_t)info.st_size, capacity = 0, size = 0;
    uint8_t *data = NULL;
    if (expected > LM_HUGE_PAGE / 2 &&
        expected <= limit) /* the small pages of its end would take longer than all the rest */
        lm_arena_expect(arena, lm_round_up_size(expected + 2 * LM_CACHE_LINE, LM_HUGE_PAGE) - LM_CACHE_LINE);
    for (ssize_t got = -1; got != 0;) {
        if (expected > limit || size > limit)
            return lm_fail(LAMINA_ERROR_LIMIT, "%s: larger than the limit of %zu MiB", path, limit >> 20);
        if (size == capacity) { /* a pipe does not state its size */
            capacity = data ? 2 * capacity + 4096 : expected + 1;
            uint8_t *grown = lm_arena_alloc_raw(arena, capacity, 1);
            if (!grown)
                return lm_fail(LAMINA_ERROR_MEMORY, "%s: out of memory", path);
            data = data ? memcpy(grown, data, size) : grown;
        }
        got = read(file, data + size, capacity - size);
        if (got < 0 && errno != EINTR)
            return system_error(path);
        size += got > 0 ? (size_t)got : 0;
    }
    data[size] = 0;
    *content = (lm_bytes){data, size};
    return LAMINA_OK;
}

lamina_status lm_file_read(lm_arena *arena, const char *path, size_t limit, lm_bytes *content) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return system_error(path);
    const lamina_status status = read_all(arena, file, path, limit, content);
    close(file);
    return status;
}

static lamina_status open_stream(lm_output *output, const char *path) {
    static atomic_uint serial;
    struct stat info;
    const bool exists = stat(path, &info) == 0;
    const bool special = exists && !S_ISREG(info.st_mode); /* a device or a pipe must not be renamed over */
    LM_ALLOCATED(output->path = exists && !special ? realpath(path, NULL) : strdup(path));
    char *temporary = NULL;
    if (!special && asprintf(&temporary, "%s.%d-%u.part", output->path, getpid(), serial++) < 0)
        return lm_out_of_memory();
    output->temporary = temporary;
    output->stream = special ? fopen(path, "wbe") : fopen(output->temporary, "wbxe");
    if (!output->stream || (exists && !special && fchmod(fileno(output->stream), info.st_mode & ACCESSPERMS) != 0))
        return system_error(path);
    return LAMINA_OK;
}

lamina_status lm_output_open(lm_output *output, const char *path) {
    *output = (lm_output){.stream = path ? NULL : stdout};
    const lamina_status status = path ? open_stream(output, path) : LAMINA_OK;
    return status == LAMINA_OK ? status : lm_output_close(output, status);
}

lamina_status lm_output_close(lm_output *output, lamina_status status) {
    const char *name = output->path ? output->path : "standard output";
    if (output->stream) {
        bool failed = fflush(output->stream) != 0 || ferror(output->stream);
        if (output->stream != stdout)
            failed |= fclose(output->stream) != 0;
        if (status == LAMINA_OK && (failed || (output->temporary && rename(output->temporary, output->path) != 0)))
            status = system_error(name);
        if (status != LAMINA_OK && output->temporary)
            unlink(output->temporary);
    }
    free(output->path);
    free(output->temporary);
    *output = (lm_output){0};
    return status;
}

lamina_status lm_file_write(const char *path, lm_bytes content) {
    lm_output output;
    LM_TRY(lm_output_open(&output, path));
    fwrite(content.data, 1, content.size, output.stream);
    return lm_output_close(&output, LAMINA_OK);
}

bool lm_has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

bool lm_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

int64_t lm_file_number(const char *folder, const char *name, int index) {
    char path[2 * PATH_MAX], line[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    char *field = fgets(line, sizeof line, file);
    fclose(file);
    int64_t number = 0;
    for (int i = 0; field && i <= index; i++)
        number = strtoll(field, &field, 10);
    return number;
}

lamina_status lm_make_folders(char *folder, mode_t mode) {
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        if (mkdir(folder, mode) != 0 && errno != EEXIST)
            return lm_fail(LAMINA_ERROR_IO, "%s: %m", folder);
        *slash = '/';
    }
    return LAMINA_OK;
}
