/* Recognising one node under different tools' names for it. */
#pragma once

#include "base/arena.h"

/* `name` with an underscore for each punctuation mark, as some compilers spell it. NULL when memory runs out. */
const char *lm_match_key(lm_arena *arena, const char *name);
