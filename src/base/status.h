/* Failure is a status code plus a per-thread message, which callers extend on the way up. */
#pragma once

#include "lamina.h"

#define LM_PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))
#define LM_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

void lm_error_set(const char *format, ...) LM_PRINTF(1, 2);
void lm_error_prefix(const char *format, ...) LM_PRINTF(1, 2);
void lm_error_append(const char *format, ...) LM_PRINTF(1, 2);

/* Sets the message and yields `status`. A macro, so that static analysis sees which value comes back. */
#define lm_fail(status, ...) (lm_error_set(__VA_ARGS__), (status))
#define lm_invalid(...) lm_fail(LAMINA_ERROR_INVALID, __VA_ARGS__)
#define lm_unsupported(...) lm_fail(LAMINA_ERROR_UNSUPPORTED, __VA_ARGS__)
#define lm_out_of_memory() lm_fail(LAMINA_ERROR_MEMORY, "out of memory")

/* Returns from the calling function if `call` fails. */
#define LM_TRY(call) \
    do { \
        const lamina_status lm_tried = (call); \
        if (lm_tried != LAMINA_OK) \
            return lm_tried; \
    } while (0)

/* Like LM_TRY, and puts "context: " before the message. */
#define LM_TRY_IN(call, ...) \
    do { \
        const lamina_status lm_tried = (call); \
        if (lm_tried != LAMINA_OK) { \
            lm_error_prefix(__VA_ARGS__); \
            return lm_tried; \
        } \
    } while (0)

/* Returns LAMINA_ERROR_INVALID with a message unless `condition` holds. */
#define LM_REQUIRE(condition, ...) \
    do { \
        if (!(condition)) \
            return lm_invalid(__VA_ARGS__); \
    } while (0)

/* Returns LAMINA_ERROR_MEMORY if `pointer`, usually an assignment, is NULL. */
#define LM_ALLOCATED(pointer) \
    do { \
        if ((pointer) == NULL) \
            return lm_out_of_memory(); \
    } while (0)
