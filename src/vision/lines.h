/* The lines of small text files, as any editor saves them. */
#pragma once

#include "base/file.h"

/* A copy of `content`, which is UTF-8 or has UTF-16's BOM, as well-formed UTF-8 with no BOM. */
lamina_status lm_text_decode(lm_arena *arena, lm_bytes content, char **text);

/* Cuts the first line, whatever its ending, off `*rest`, and trims it in place. NULL at the end. */
char *lm_next_line(char **rest);
