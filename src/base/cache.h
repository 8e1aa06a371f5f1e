/* The user's cache: a folder for each kind of thing that is remembered. */
#pragma once

#include "base/arena.h"

/* Where the user's cache keeps things of a `kind`, with a slash at its end. */
lamina_status lm_cache_folder(lm_arena *arena, const char *kind, bool create, char **folder);

/* Deletes the files of a `kind` that were changed longest ago, until the rest fit in `most_bytes`. */
lamina_status lm_cache_trim(lm_arena *arena, const char *kind, size_t most_bytes);
