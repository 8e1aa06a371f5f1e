/* A vendor's library, loaded at run time into a struct of function pointers. */
#pragma once

#include "base/status.h"

/* For a list of X(result, name, parameters). */
#define LM_FUNCTION_POINTER(result, name, parameters) result(*name) parameters;
#define LM_FUNCTION_NAME(result, name, parameters) #name,
/* For a list of X(name, value). */
#define LM_ENUMERATOR(name, value) name = (value),

/* Loads the first of `files` that is there, and puts each of `names` in `functions`, in order. Both lists end with
 * NULL. `what` is for messages. The library stays loaded, since drivers leave threads behind. */
lamina_status lm_library_load(const char *what, const char *const *files, const char *const *names, void *functions);
