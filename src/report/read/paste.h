/* Undoes what a report goes through on its way from a terminal, a log or a web page. */
#pragma once

#include "base/file.h"

/* Sets `text` to plain UTF-8 with no byte-order marks, colour codes, loggers' prefixes or HTML. */
lamina_status lm_paste_to_text(lm_arena *arena, lm_bytes content, char **text);
