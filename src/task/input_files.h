/* The photos and arrays that a verb works through. */
#pragma once

#include "task/task.h"

/* Appends `path` or, if it is a folder, the pictures and .npy files in and below it, sorted by name. Hidden files are
 * left out. A folder that holds none is an error. */
lamina_status lm_list_inputs(lm_arena *arena, const char *path, lm_strings *files);

typedef struct lm_visitor {
    const char *label; /* of the progress bar */
    /* Its failure is the file's own, unless it is wrong usage or the same as for the file before. */
    lamina_status (*load)(void *context, const char *path);
    lamina_status (*use)(void *context, const char *path);
    void *context;
} lm_visitor;

/* Loads and uses each file. Of several, one that cannot be loaded is named, skipped and appended to `skipped`. */
lamina_status lm_visit_inputs(lm_strings files, const lm_visitor *visitor, const lm_task_io *io, lm_arena *arena,
                              lm_strings *skipped);

/* The status to end with, once the results are written. */
lamina_status lm_check_skipped(lm_strings files, lm_strings skipped);
