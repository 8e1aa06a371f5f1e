/* Weights kept in files beside the model. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "format/onnx/read.h"

/* Tensors may share bytes, but not so often that a small file fills the memory. */
enum { MAX_READS_OF_A_FILE = 8 };

typedef struct file_range {
    const char *location;
    size_t offset, length; /* the length is SIZE_MAX when not stated */
} file_range;

static lamina_status read_size(const char *key, const char *text, size_t *size) {
    char *end;
    const unsigned long long number = strtoull(text, &end, 10);
    LM_REQUIRE(*text >= '0' && *text <= '9' && !*end && number <= LM_MAX_BYTES,
               "the %s of its external data, \"%s\", is out of range", key, text);
    *size = (size_t)number;
    return LAMINA_OK;
}

static lamina_status read_range(lm_arena *arena, const onnx_tensor *message, file_range *range) {
    *range = (file_range){"", 0, SIZE_MAX};
    for (size_t i = 0; i < message->n_external_data; i++) {
        const onnx_entry *entry = message->external_data[i];
        const char *text;
        LM_ALLOCATED(text = lm_arena_substring(arena, (const char *)entry->value.data, entry->value.len));
        if (lm_onnx_same(entry->key, "location"))
            range->location = text;
        else if (lm_onnx_same(entry->key, "offset"))
            LM_TRY(read_size(entry->key, text, &range->offset));
        else if (lm_onnx_same(entry->key, "length"))
            LM_TRY(read_size(entry->key, text, &range->length));
    }
    LM_REQUIRE(*range->location, "its external data names no file");
    return LAMINA_OK;
}

static bool climbs(const char *location) {
    for (const char *dots = strstr(location, ".."); dots; dots = strstr(dots + 1, ".."))
        if ((dots == location || dots[-1] == '/') && (!dots[2] || dots[2] == '/'))
            return true;
    return false;
}

static bool lies_in(const char *real_path, const char *folder) {
    char real_folder[PATH_MAX];
    if (!folder || !realpath(folder, real_folder))
        return false;
    const size_t length = lm_onnx_same(real_folder, "/") ? 0 : strlen(real_folder);
    return strncmp(real_path, real_folder, length) == 0 && real_path[length] == '/';
}

static lamina_status resolve(onnx_reader *reader, const char *location, char real_path[PATH_MAX]) {
    const lm_onnx_folders *folders = &reader->folders;
    LM_REQUIRE(*location != '/', "an absolute path is not allowed");
    LM_REQUIRE(!climbs(location), "a path with \"..\" is not allowed");
    if (!folders->given)
        return lm_fail(LAMINA_ERROR_ARGUMENT, "a model loaded from memory needs a folder to find it in");
    const char *path;
    LM_ALLOCATED(path = lm_arena_printf(&reader->scratch, "%s/%s", *folders->given ? folders->given : ".", location));
    if (!realpath(path, real_path))
        return lm_fail(LAMINA_ERROR_IO, "%s: %m", path);
    LM_REQUIRE(lies_in(real_path, *folders->given ? folders->given : ".") || lies_in(real_path, folders->linked),
               "a link leads out of the model's folder");
    return LAMINA_OK;
}

static lamina_status count_bytes(onnx_reader *reader, const char *real_path, size_t file_size, size_t length) {
    size_t *taken = lm_map_get(&reader->external_files, real_path);
    if (!taken) {
        const char *key;
        LM_ALLOCATED(key = lm_arena_string(&reader->scratch, real_path));
        LM_NEW(&reader->scratch, taken, 1);
        LM_TRY(lm_map_put(&reader->external_files, &reader->scratch, key, taken));
    }
    *taken += length;
    LM_REQUIRE(*taken <= MAX_READS_OF_A_FILE * file_size + (1 << 20), "tensors overlap all through the file");
    return LAMINA_OK;
}

static lamina_status read_open_file(onnx_reader *reader, int file, const char *real_path, file_range range,
                                    ProtobufCBinaryData *bytes) {
    struct stat info;
    LM_REQUIRE(fstat(file, &info) == 0 && S_ISREG(info.st_mode), "not a regular file");
    const size_t size = (size_t)info.st_size;
    if (range.length == SIZE_MAX)
        range.length = range.offset < size ? size - range.offset : 0;
    LM_REQUIRE(range.offset + range.length <= size, "%zu bytes at offset %zu are out of range: the file has %zu",
               range.length, range.offset, size);
    LM_TRY(count_bytes(reader, real_path, size, range.length));
    LM_ALLOCATED(bytes->data = lm_arena_alloc_raw(reader->arena, range.length, 1));
    for (bytes->len = 0; bytes->len < range.length;) {
        const ssize_t got =
            pread(file, bytes->data + bytes->len, range.length - bytes->len, (off_t)(range.offset + bytes->len));
        LM_REQUIRE(got != 0, "the file shrank while it was read");
        if (got < 0 && errno != EINTR)
            return lm_fail(LAMINA_ERROR_IO, "%m");
        bytes->len += got > 0 ? (size_t)got : 0;
    }
    return LAMINA_OK;
}

static lamina_status read_file(onnx_reader *reader, file_range range, ProtobufCBinaryData *bytes) {
    char real_path[PATH_MAX];
    LM_TRY(resolve(reader, range.location, real_path));
    const int file = open(real_path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK); /* a pipe must not block */
    if (file < 0)
        return lm_fail(LAMINA_ERROR_IO, "%m");
    const lamina_status status = read_open_file(reader, file, real_path, range, bytes);
    close(file);
    return status;
}

lamina_status lm_onnx_read_external(onnx_reader *reader, const onnx_tensor *message, size_t expected,
                                    ProtobufCBinaryData *bytes) {
    file_range range;
    LM_TRY(read_range(&reader->scratch, message, &range));
    if (range.length == SIZE_MAX)
        range.length = expected;
    LM_TRY_IN(read_file(reader, range, bytes), "external data \"%s\"", range.location);
    return LAMINA_OK;
}
