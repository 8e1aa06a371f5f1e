#include "format/format.h"

#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "format/onnx/onnx.h"
#include "format/tflite/tflite.h"

#define SIGNATURE(bytes, kind) \
    { bytes, sizeof(bytes) - 1, kind }

/* What people pass for a model by mistake. */
static const struct {
    const char *start;
    size_t length;
    const char *kind;
} look_alikes[] = {
    SIGNATURE("version https://git-lfs", "a Git LFS pointer; fetch the model itself with `git lfs pull`"),
    SIGNATURE("PK\3\4", "a zip archive or a PyTorch checkpoint; unpack it, or export it to ONNX"),
    SIGNATURE("\x80\2", "a pickled PyTorch checkpoint; export it to ONNX"),
    SIGNATURE("\x80\4", "a pickled PyTorch checkpoint; export it to ONNX"),
    SIGNATURE("\x89HDF", "a Keras (HDF5) file; convert it to TFLite"),
    SIGNATURE("\x1f\x8b", "a gzip archive; unpack it"),
    SIGNATURE("\xff\xd8\xff", "a JPEG image"),
    SIGNATURE("\x89PNG", "a PNG image"),
    SIGNATURE("\x93NUMPY", "a NumPy array"),
    SIGNATURE("GGUF", "a GGUF file"),
};

/* NULL if it looks like nothing known. */
static const char *look_alike(lm_bytes content) {
    for (int i = 0; i < LM_COUNT(look_alikes); i++)
        if (content.size >= look_alikes[i].length &&
            memcmp(content.data, look_alikes[i].start, look_alikes[i].length) == 0)
            return look_alikes[i].kind;
    if (content.size >= 10 && memcmp(content.data + 8, "{\"", 2) == 0)
        return "a safetensors file, which holds weights but no graph";
    size_t first = 0;
    while (first + 1 < content.size && content.data[first] && strchr(" \t\r\n\xef\xbb\xbf", content.data[first]))
        first++;
    if (content.data[first] == '<')
        return "an HTML or XML page, such as a failed download leaves";
    return content.data[first] == '{' ? "a JSON file" : NULL;
}

static lamina_status parse(lm_arena *arena, lm_bytes content, lm_onnx_folders folders, lm_graph **graph) {
    LM_REQUIRE(content.size, "the file is empty");
    if (content.size > LM_MAX_MODEL_BYTES)
        return lm_fail(LAMINA_ERROR_LIMIT, "larger than the limit of %zu MiB", LM_MAX_MODEL_BYTES >> 20);
    if (lm_tflite_recognise(content))
        return lm_tflite_parse(arena, content, graph);
    const char *kind = lm_onnx_recognise(content) ? NULL : look_alike(content);
    LM_REQUIRE(!kind, "not an ONNX or TFLite model: it looks like %s", kind);
    return lm_onnx_parse(arena, content, folders, graph);
}

lamina_status lm_model_parse(lm_arena *arena, lm_bytes content, const char *folder, lm_graph **graph) {
    if (content.size <= LM_MAX_MODEL_BYTES && lm_tflite_recognise(content)) /* its constants point into it */
        LM_ALLOCATED(content.data = lm_arena_copy(arena, content.data, content.size, 1));
    return parse(arena, content, (lm_onnx_folders){.given = folder}, graph);
}

static lamina_status read_through(lm_arena *file, lm_arena *arena, const char *path, lm_graph **graph) {
    lm_bytes content;
    char *given, real[PATH_MAX];
    LM_TRY(lm_file_read(file, path, LM_MAX_MODEL_BYTES, &content));
    LM_ALLOCATED(given = lm_arena_string(file, path));
    const lm_onnx_folders folders = {dirname(given), realpath(path, real) ? dirname(real) : NULL};
    if (lm_tflite_recognise(content)) /* its constants point into the file; ONNX's are aligned copies */
        lm_arena_adopt(arena, file);
    LM_TRY_IN(parse(arena, content, folders, graph), "%s", path);
    return LAMINA_OK;
}

lamina_status lm_model_read(lm_arena *arena, const char *path, lm_graph **graph) {
    lm_arena file = {0};
    const lamina_status status = read_through(&file, arena, path, graph);
    lm_arena_free(&file);
    return status;
}

lamina_status lm_model_serialize(lm_arena *arena, const lm_graph *graph, lm_bytes *content) {
    return graph->format == LM_FORMAT_TFLITE ? lm_tflite_serialize(arena, graph, content)
                                             : lm_onnx_serialize(arena, graph, content);
}
