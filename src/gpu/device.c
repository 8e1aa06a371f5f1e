/* Compiled kernels are cached in one file each, named by a hash of source, device and driver: the binary, then a
 * checksum, so that a driver is never shown a damaged one. A file's time is that of its last use. */
#include "gpu/device.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cache.h"
#include "base/map.h"

enum { MOST_BINARY_BYTES = 64 << 20, MOST_CACHE_BYTES = 256 << 20 };

static const char CACHE_KIND[] = "kernels";

static uint64_t checksum_of(const lm_program *program, lm_bytes binary) {
    return lm_hash(lm_hash_text(0, program->name), binary.data, binary.size);
}

static lamina_status cached_path(lm_arena *arena, const lm_program *program, bool create, const char **path) {
    char *folder;
    LM_TRY(lm_cache_folder(arena, CACHE_KIND, create, &folder));
    LM_ALLOCATED(*path = lm_arena_printf(arena, "%s%s", folder, program->name));
    return LAMINA_OK;
}

static lamina_status recall(lm_device *device, lm_arena *arena, lm_program *program) {
    const char *path;
    lm_bytes file;
    uint64_t checksum;
    LM_TRY(cached_path(arena, program, false, &path));
    LM_TRY(lm_file_read(arena, path, MOST_BINARY_BYTES, &file));
    LM_REQUIRE(file.size > sizeof checksum, "%s is cut short", path);
    const lm_bytes binary = {file.data, file.size - sizeof checksum};
    memcpy(&checksum, file.data + binary.size, sizeof checksum);
    LM_REQUIRE(checksum == checksum_of(program, binary), "%s is damaged", path);
    utimensat(AT_FDCWD, path, NULL, 0);
    return device->driver->load(device, binary, program);
}

static lamina_status remember(lm_arena *arena, const lm_program *program, lm_bytes binary) {
    const uint64_t checksum = checksum_of(program, binary);
    const char *path;
    lm_output output;
    LM_TRY(cached_path(arena, program, true, &path));
    LM_TRY(lm_output_open(&output, path));
    fwrite(binary.data, 1, binary.size, output.stream);
    fwrite(&checksum, sizeof checksum, 1, output.stream);
    LM_TRY(lm_output_close(&output, LAMINA_OK));
    return lm_cache_trim(arena, CACHE_KIND, MOST_CACHE_BYTES);
}

static lamina_status dump(lm_arena *arena, const lm_program *program, const char *text) {
    const char *folder = secure_getenv("LAMINA_KERNEL_SOURCES"), *path;
    if (!folder || !*folder)
        return LAMINA_OK;
    LM_ALLOCATED(path = lm_arena_printf(arena, "%s/%s.cl", folder, program->name));
    return lm_file_write(path, (lm_bytes){(const uint8_t *)text, strlen(text)});
}

static lamina_status build(lm_device *device, const char *source, lm_arena *arena, lm_program *program) {
    const char *text;
    LM_ALLOCATED(
        text = lm_arena_printf(arena, "#define KERNEL_NAME %s\n%s%s", program->name, device->driver->dialect, source));
    LM_TRY(dump(arena, program, text));
    if (!device->has_own_cache && recall(device, arena, program) == LAMINA_OK)
        return LAMINA_OK;
    lm_bytes binary = {0};
    device->driver->unload(device, program);
    LM_TRY_IN(device->driver->compile(device, text, program, arena, device->has_own_cache ? NULL : &binary),
              "%s could not compile kernel %s", device->name, program->name);
    if (binary.size)
        (void)remember(arena, program, binary); /* a cache that cannot be written only costs time */
    return LAMINA_OK;
}

lamina_status lm_program_build(lm_device *device, const char *family, const char *source, lm_program *program) {
    const char *const parts[] = {device->name, device->versions, device->driver->dialect, source};
    uint64_t hash = 0;
    for (int i = 0; i < LM_COUNT(parts); i++)
        hash = lm_hash_text(hash, parts[i]);
    *program = (lm_program){0};
    snprintf(program->name, sizeof program->name, "%s_%016" PRIx64, family, hash);
    lm_arena arena = {0};
    const lamina_status status = build(device, source, &arena, program);
    lm_arena_free(&arena);
    if (status != LAMINA_OK)
        device->driver->unload(device, program);
    return status;
}

void lm_program_forget(const lm_program *program) {
    lm_arena arena = {0};
    const char *path;
    if (cached_path(&arena, program, false, &path) == LAMINA_OK)
        unlink(path);
    lm_arena_free(&arena);
}

lamina_status lm_device_upload(lm_device *device, const void *data, size_t bytes, lm_device_memory *memory) {
    LM_TRY(device->driver->allocate(device, bytes, memory));
    LM_TRY(device->driver->copy(device, LM_UPLOAD, *memory, (void *)data, bytes, NULL));
    return device->driver->wait(device);
}
