#include "format/npy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "graph/tensor.h"

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1, HEADER_ALIGNMENT = 64 };

static const char *const type_codes[LAMINA_TYPE_COUNT] = {
    [LAMINA_FLOAT32] = "f4", [LAMINA_FLOAT16] = "f2", [LAMINA_FLOAT64] = "f8", [LAMINA_INT8] = "i1",
    [LAMINA_UINT8] = "u1",   [LAMINA_INT16] = "i2",   [LAMINA_UINT16] = "u2",  [LAMINA_INT32] = "i4",
    [LAMINA_UINT32] = "u4",  [LAMINA_INT64] = "i8",   [LAMINA_UINT64] = "u8",  [LAMINA_BOOL] = "b1",
};

/* The header is a Python dictionary. Finds the text after `key` and its colon. */
static lamina_status find_value(const char *header, const char *key, const char **value) {
    const char *at = strstr(header, key);
    LM_REQUIRE(at && (at = strchr(at, ':')), "the .npy header has no %s", key);
    *value = at + 1 + strspn(at + 1, " ");
    return LAMINA_OK;
}

static lamina_status parse_type(const char *header, lamina_type *type, bool *big_endian) {
    const char *text;
    LM_TRY(find_value(header, "descr", &text));
    if (*text != '\'' && *text != '"')
        return lm_unsupported("a .npy array of records is not a tensor");
    const char quote = *text++;
    *big_endian = *text == '>';
    text += *text && strchr("<>|=", *text);
    for (*type = LAMINA_FLOAT32; *type < LAMINA_TYPE_COUNT; (*type)++)
        if (strncmp(text, type_codes[*type], 2) == 0 && text[2] == quote)
            return LAMINA_OK;
    return lm_unsupported("the .npy element type '%.*s' is not a supported number type",
                          (int)strspn(text, "OSUVMmbcfiu0123456789"), text);
}

static lamina_status parse_shape(const char *header, lamina_shape *shape) {
    const char *text;
    LM_TRY(find_value(header, "shape", &text));
    LM_REQUIRE(*text == '(', "the .npy shape is not a tuple");
    *shape = (lamina_shape){0};
    for (text += 1 + strspn(text + 1, " "); *text != ')'; text += strspn(text, "L, ")) {
        LM_REQUIRE(*text >= '0' && *text <= '9', "the .npy shape is not a tuple of sizes");
        if (shape->rank == LAMINA_MAX_RANK)
            return lm_fail(LAMINA_ERROR_LIMIT, "the array's rank is past the limit of %d", LAMINA_MAX_RANK);
        char *end;
        shape->dim[shape->rank++] = strtoll(text, &end, 10);
        text = end;
    }
    return lm_shape_check(shape);
}

/* Where the element at row-major `index` lies in column-major storage. */
static int64_t column_major_index(const lamina_shape *shape, int64_t index) {
    int64_t stored = 0;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        stored = stored * shape->dim[axis] + index % shape->dim[axis];
        index /= shape->dim[axis];
    }
    return stored;
}

static void copy_elements(const uint8_t *stored, bool column_major, bool big_endian, lamina_tensor *tensor) {
    if (!column_major && !big_endian) {
        memcpy(tensor->data, stored, tensor->bytes);
        return;
    }
    const int64_t count = lm_shape_count(&tensor->shape), size = (int64_t)lamina_type_size(tensor->type);
    uint8_t *to = tensor->data;
    for (int64_t i = 0; i < count; i++) {
        const uint8_t *from = stored + size * (column_major ? column_major_index(&tensor->shape, i) : i);
        for (int64_t byte = 0; byte < size; byte++)
            *to++ = from[big_endian ? size - 1 - byte : byte];
    }
}

lamina_status lm_npy_parse(lm_arena *arena, lm_bytes content, lamina_tensor *tensor) {
    LM_REQUIRE(content.size < 2 || memcmp(content.data, "PK", 2) != 0, "a .npz archive; save one array as .npy");
    LM_REQUIRE(content.size >= MAGIC_BYTES + 6 && memcmp(content.data, magic, MAGIC_BYTES) == 0, "not a .npy file");
    const int version = content.data[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return lm_unsupported(".npy version %d is not supported", version);
    const size_t length_bytes = version == 1 ? 2 : 4, start = MAGIC_BYTES + 2 + length_bytes;
    uint32_t length = 0;
    memcpy(&length, content.data + MAGIC_BYTES + 2, length_bytes);
    LM_REQUIRE(length <= content.size - start, "the .npy header is truncated");

    const char *header = lm_arena_substring(arena, (const char *)content.data + start, length), *order;
    LM_ALLOCATED(header);
    lamina_tensor parsed;
    bool big_endian;
    LM_TRY(parse_type(header, &parsed.type, &big_endian));
    LM_TRY(parse_shape(header, &parsed.shape));
    LM_TRY(find_value(header, "fortran_order", &order));
    parsed.bytes = (size_t)lm_shape_count(&parsed.shape) * lamina_type_size(parsed.type);
    const size_t available = content.size - start - length;
    LM_REQUIRE(parsed.bytes <= available, "truncated: %s %s needs %zu bytes, and there are %zu",
               lamina_type_name(parsed.type), lm_shape_format(&parsed.shape).text, parsed.bytes, available);
    LM_ALLOCATED(parsed.data = lm_arena_alloc_raw(arena, parsed.bytes, 1));
    copy_elements(content.data + start + length, *order == 'T', big_endian, &parsed);
    *tensor = parsed;
    return LAMINA_OK;
}

lamina_status lm_npy_read(lm_arena *arena, const char *path, lamina_tensor *tensor) {
    lm_arena file = {0};
    lm_bytes content;
    lamina_status status = lm_file_read(&file, path, LM_MAX_BYTES, &content);
    if (status == LAMINA_OK && (status = lm_npy_parse(arena, content, tensor)) != LAMINA_OK)
        lm_error_prefix("%s", path);
    lm_arena_free(&file);
    return status;
}

lamina_status lm_npy_write(const char *path, const lamina_tensor *tensor) {
    const size_t size = lamina_type_size(tensor->type);
    LM_REQUIRE(size, "%s: the tensor has no type", path);
    LM_TRY_IN(lm_shape_check(&tensor->shape), "%s", path);
    char header[HEADER_ALIGNMENT + LAMINA_MAX_RANK * 22];
    size_t length = (size_t)snprintf(header, sizeof header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                                     size == 1 ? '|' : '<', type_codes[tensor->type]);
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        length += (size_t)snprintf(header + length, sizeof header - length, "%" PRId64 ", ", tensor->shape.dim[axis]);
    const size_t start = MAGIC_BYTES + 4, padded = lm_round_up_size(start + length + 3, HEADER_ALIGNMENT) - start;

    lm_output output;
    LM_TRY(lm_output_open(&output, path));
    fprintf(output.stream, "%s%c%c%c%c%s%-*s\n", magic, 1, 0, (int)(padded & 255), (int)(padded >> 8), header,
            (int)(padded - length - 1), ")}");
    const size_t count = (size_t)lm_shape_count(&tensor->shape);
    if (count)
        fwrite(tensor->data, size, count, output.stream);
    return lm_output_close(&output, LAMINA_OK);
}
