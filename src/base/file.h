/* Whole-file reads, and writes that appear whole or not at all. Messages name the file. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "base/arena.h"

typedef struct lm_bytes {
    const uint8_t *data;
    size_t size;
} lm_bytes;

/* Reads a file or a pipe into `arena`, with a zero byte after its end. One over `limit` bytes is refused. */
lamina_status lm_file_read(lm_arena *arena, const char *path, size_t limit, lm_bytes *content);

/* Field `index` of a file of numbers, such as Linux keeps under /sys; 0 when it is missing or says "max". */
int64_t lm_file_number(const char *folder, const char *name, int index);

/* Writes go to `stream`, a temporary file that takes the place of `path` on commit. */
typedef struct lm_output {
    FILE *stream;
    char *path, *temporary;
} lm_output;

/* A NULL `path` means standard output. */
lamina_status lm_output_open(lm_output *output, const char *path);
/* Commits if `status` is LAMINA_OK and every write succeeded, and otherwise discards. Returns the first failure. */
lamina_status lm_output_close(lm_output *output, lamina_status status);

lamina_status lm_file_write(const char *path, lm_bytes content);

/* Whether `path` ends in `extension`, such as ".png", in either case. */
bool lm_has_extension(const char *path, const char *extension);

/* Whether both paths lead to one existing regular file. */
bool lm_same_file(const char *a, const char *b);

/* Makes each folder that a slash follows in the path. */
lamina_status lm_make_folders(char *folder, mode_t mode);
