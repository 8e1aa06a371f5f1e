/* What the verbs share. Each verb is one function of an options struct, whose first member is lm_task_options, and an
 * lm_task_io. It returns its failure, and prints only results, notes and progress. */
#pragma once

#include <stdio.h>

#include "base/file.h"
#include "vision/options.h"

typedef struct lm_strings {
    const char **items;
    int count;
} lm_strings;

/* All zero is the default. */
typedef struct lm_task_options {
    lm_strings operands; /* the model or report first */
    lamina_options session;
    int runs;
    lm_setting warmup;
    lm_strings shapes; /* each "NAME=1x3x640x640"; a model with one input needs no "NAME=" */
    const char *format;
    const char *output; /* a file to write in place of `out` */
    lm_vision_options vision;
} lm_task_options;

/* The operands that follow the model. */
static inline lm_strings lm_task_inputs(const lm_task_options *options) {
    return (lm_strings){options->operands.items + 1, options->operands.count - 1};
}

typedef struct lm_task_io {
    FILE *out, *err;
    bool gate_failed; /* set by a verb that did its work, and found that a bar which the user set was missed */
} lm_task_io;

/* Prints "lamina: " and a line to `err`. Control characters in it are made harmless. */
void lm_task_note(const lm_task_io *io, const char *format, ...) LM_PRINTF(2, 3);

/* The index in `names`, which ends with NULL, of the format that `format` names, or else the extension of `output`
 * (".txt" being "text", and ".jpeg" "jpg"), or else 0. */
lamina_status lm_task_format(const lm_task_options *options, const char *const *names, int *format);

/* Whether an input is read as a photo: all but .npy files are. */
static inline bool lm_is_photo(const char *path) {
    return !lm_has_extension(path, ".npy");
}

/* Fails if the folder of `output`, which may be NULL, takes no new file. For before the work, which may be long. */
lamina_status lm_check_writable(const char *output);

/* Refuses an output that is one of the inputs. Any path may be NULL. */
lamina_status lm_check_not_among(const char *output, lm_strings inputs);

/* Calls `write` on the file `output`, which appears whole or not at all, or without one on `out`. */
lamina_status lm_task_write(const lm_task_options *options, const lm_task_io *io,
                            lamina_status (*write)(FILE *stream, void *context), void *context);
