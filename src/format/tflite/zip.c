#include "format/tflite/zip.h"

#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

enum { LOCAL_MAGIC = 0x04034b50, ENTRY_MAGIC = 0x02014b50, END_MAGIC = 0x06054b50 };
enum { STORED = 0, DEFLATED = 8, ZIP_VERSION = 20, UTF8_NAMES = 1 << 11, FIRST_DATE = 0x21, MAX_MEMBERS = 1024 };

/* What a member's own header and its entry in the directory both say. */
typedef struct __attribute__((packed)) zip_member {
    uint16_t version, flags, method, time, date;
    uint32_t crc, packed_size, size;
    uint16_t name_size, extra_size;
} zip_member;

typedef struct __attribute__((packed)) zip_local {
    uint32_t magic;
    zip_member member;
} zip_local;

typedef struct __attribute__((packed)) zip_entry {
    uint32_t magic;
    uint16_t made_by;
    zip_member member;
    uint16_t comment_size, disk, internal_attributes;
    uint32_t external_attributes, local_offset;
} zip_entry;

typedef struct __attribute__((packed)) zip_end {
    uint32_t magic;
    uint16_t disk, directory_disk, count_on_disk, count;
    uint32_t directory_size, directory_offset;
    uint16_t comment_size;
} zip_end;

static bool holds(lm_bytes file, int64_t at, size_t size) {
    return at >= 0 && (size_t)at <= file.size && size <= file.size - (size_t)at;
}

static bool load(lm_bytes file, int64_t at, void *record, size_t size) {
    return holds(file, at, size) && memcpy(record, file.data + at, size);
}

static uint32_t checksum(const void *data, size_t size) {
    return (uint32_t)crc32_z(0, data, size);
}

/* The end record's position, or -1. Only its comment may follow it, which tells it from weights that resemble it. */
static int64_t find_end(lm_bytes file, zip_end *end) {
    for (int64_t comment = 0; comment <= UINT16_MAX; comment++) {
        const int64_t at = (int64_t)file.size - (int64_t)sizeof *end - comment;
        if (!load(file, at, end, sizeof *end))
            break;
        if (end->magic == END_MAGIC && end->comment_size == comment)
            return at;
    }
    return -1;
}

static lamina_status expand(lm_arena *arena, const zip_member *member, const uint8_t **data) {
    z_stream stream = {.next_in = *data, .avail_in = member->packed_size, .avail_out = member->size};
    LM_ALLOCATED(*data = stream.next_out = lm_arena_alloc(arena, member->size, 1));
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
        return lm_out_of_memory();
    const int result = inflate(&stream, Z_FINISH);
    inflateEnd(&stream);
    if (result == Z_MEM_ERROR)
        return lm_out_of_memory();
    LM_REQUIRE(result == Z_STREAM_END, "its compressed data is damaged");
    return LAMINA_OK;
}

static lamina_status read_member(lm_tflite_reader *reader, const zip_member *member, int64_t at, const char *name,
                                 lm_graph *graph) {
    const lm_bytes file = reader->model->buffer.bytes;
    zip_local local;
    LM_REQUIRE(load(file, at, &local, sizeof local) && local.magic == LOCAL_MAGIC, "its header is damaged");
    at += (int64_t)sizeof local + local.member.name_size + local.member.extra_size;
    LM_REQUIRE(holds(file, at, member->method == STORED ? member->size : member->packed_size), "it is truncated");
    if (member->method != STORED && member->method != DEFLATED)
        return lm_unsupported("zip compression method %d is not supported", member->method);
    const uint8_t *data = file.data + at;
    LM_TRY(lm_tflite_charge(reader, 2 * (size_t)member->size + member->packed_size));
    if (member->method == DEFLATED)
        LM_TRY(expand(reader->arena, member, &data));
    LM_REQUIRE(checksum(data, member->size) == member->crc, "its checksum is wrong");
    return lm_graph_set_metadata(graph, name, data, member->size);
}

lamina_status lm_zip_read(lm_tflite_reader *reader, lm_graph *graph) {
    const lm_bytes file = reader->model->buffer.bytes;
    zip_end end;
    int64_t at = find_end(file, &end);
    if (at < 0)
        return LAMINA_OK;
    if (end.count > MAX_MEMBERS)
        return lm_fail(LAMINA_ERROR_LIMIT, "the appended files are past the limit of %d", MAX_MEMBERS);
    at -= end.directory_size;
    const int64_t origin = at - end.directory_offset; /* offsets count from the archive's start or the file's */
    for (int i = 0; i < end.count; i++) {
        zip_entry entry;
        LM_REQUIRE(load(file, at, &entry, sizeof entry) && entry.magic == ENTRY_MAGIC &&
                       holds(file, at, sizeof entry + entry.member.name_size),
                   "the directory of appended files is damaged");
        const zip_member member = entry.member;
        at += (int64_t)sizeof entry;
        const char *name = lm_arena_substring(reader->arena, (const char *)file.data + at, member.name_size);
        LM_ALLOCATED(name);
        LM_TRY_IN(read_member(reader, &member, origin + entry.local_offset, name, graph), "appended file '%s'", name);
        at += member.name_size + member.extra_size + entry.comment_size;
    }
    return LAMINA_OK;
}

static zip_member describe(const lm_metadata *file) {
    return (zip_member){.version = ZIP_VERSION,
                        .flags = UTF8_NAMES,
                        .date = FIRST_DATE,
                        .crc = checksum(file->value.data, file->value.size),
                        .packed_size = (uint32_t)file->value.size,
                        .size = (uint32_t)file->value.size,
                        .name_size = (uint16_t)strlen(file->key)};
}

void lm_zip_write(lm_flat_builder *builder, const lm_metadata *members, int count) {
    if (!count)
        return;
    size_t local_offset = builder->size;
    for (int i = 0; i < count; i++) {
        const zip_local local = {LOCAL_MAGIC, describe(&members[i])};
        lm_flat_append(builder, &local, sizeof local);
        lm_flat_append(builder, members[i].key, local.member.name_size);
        lm_flat_append(builder, members[i].value.data, members[i].value.size);
    }
    zip_end end = {.magic = END_MAGIC,
                   .count_on_disk = (uint16_t)count,
                   .count = (uint16_t)count,
                   .directory_offset = (uint32_t)builder->size};
    for (int i = 0; i < count; i++) {
        const zip_entry entry = {.magic = ENTRY_MAGIC,
                                 .made_by = ZIP_VERSION,
                                 .member = describe(&members[i]),
                                 .local_offset = (uint32_t)local_offset};
        lm_flat_append(builder, &entry, sizeof entry);
        lm_flat_append(builder, members[i].key, entry.member.name_size);
        local_offset += sizeof(zip_local) + entry.member.name_size + entry.member.size;
    }
    end.directory_size = (uint32_t)builder->size - end.directory_offset;
    lm_flat_append(builder, &end, sizeof end);
}
