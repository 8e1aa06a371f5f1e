/* NumPy's .npy files, versions 1 to 3. Tensors come back dense, row-major and little-endian, however they were stored.
 */
#pragma once

#include "base/file.h"

/* The data is a copy in `arena`. */
lamina_status lm_npy_parse(lm_arena *arena, lm_bytes content, lamina_tensor *tensor);

/* Errors name the file. */
lamina_status lm_npy_read(lm_arena *arena, const char *path, lamina_tensor *tensor);
lamina_status lm_npy_write(const char *path, const lamina_tensor *tensor);
