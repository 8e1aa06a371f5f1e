/* A loop nest over views of one shape, cut into planes for threads to share. */
#pragma once

#include <string.h>

#include "cpu/step.h"

/* Elements at data + row * i + column * j, in bytes. */
typedef struct lm_plane {
    char *data;
    int64_t row, column;
} lm_plane;

static inline lm_plane lm_plane_at(lm_plane plane, int64_t row, int64_t column) {
    plane.data += row * plane.row + column * plane.column;
    return plane;
}

static inline lm_plane lm_plane_flipped(lm_plane plane) {
    return (lm_plane){plane.data, plane.column, plane.row};
}

/* Axes are merged where every view allows and follow the first view's memory order. The last two, which always exist,
 * are a plane's rows and columns. */
typedef struct lm_nest {
    lamina_shape extent;
    lm_view *views;
    int view_count;
} lm_nest;

/* Keeps and rewrites `views`. */
lm_nest lm_nest_make(const lamina_shape *shape, lm_view *views, int view_count);

/* If a view of elements of `size` runs along another axis than the columns, makes that one the rows and says so. */
bool lm_nest_face_view(lm_nest *nest, int view, int64_t size);

typedef void lm_plane_work(const void *work, const lm_step_run *run, const lm_plane *planes, int64_t rows,
                           int64_t columns);

enum { LM_MAX_NEST_VIEWS = 64 };

/* Calls `function` on this thread's share, with a plane per view. */
void lm_nest_run(const lm_nest *nest, const lm_step_run *run, lm_plane_work *function, const void *work);

/* Each plane's `row` leads from one of `count` places to the next. The planes are the function's to change. */
typedef void lm_line_work(const void *work, const lm_step_run *run, lm_plane *planes, int64_t count);

/* For a nest of places that each stand for much work. Calls `function` on at most `block` of them at a time. */
void lm_nest_run_lines(const lm_nest *nest, const lm_step_run *run, int64_t block, lm_line_work *function,
                       const void *work);

static inline void lm_copy_ends(char *to, const char *from, int64_t bytes, size_t piece) {
    memcpy(to, from, piece);
    memcpy(to + bytes - piece, from + bytes - piece, piece);
}

/* At least one byte. A short run costs no call. */
static inline void lm_copy_run(char *to, const char *from, int64_t bytes) {
    if (bytes > 256) {
        memcpy(to, from, (size_t)bytes);
    } else if (bytes >= 32) {
        for (int64_t at = 0; at < bytes - 32; at += 32)
            memcpy(to + at, from + at, 32);
        memcpy(to + bytes - 32, from + bytes - 32, 32);
    } else if (bytes >= 16) {
        lm_copy_ends(to, from, bytes, 16);
    } else if (bytes >= 8) {
        lm_copy_ends(to, from, bytes, 8);
    } else if (bytes >= 4) {
        lm_copy_ends(to, from, bytes, 4);
    } else if (bytes >= 2) {
        lm_copy_ends(to, from, bytes, 2);
    } else {
        *to = *from;
    }
}

typedef struct lm_repeat {
    int64_t count, to_step, from_step;
} lm_repeat;

/* Elements of `size` bytes. The planes do not overlap. */
void lm_copy_planes(lm_plane to, lm_plane from, int64_t rows, int64_t columns, int64_t size, lm_repeat repeat);

static inline void lm_copy_plane(lm_plane to, lm_plane from, int64_t rows, int64_t columns, int64_t size) {
    lm_copy_planes(to, from, rows, columns, size, (lm_repeat){.count = 1});
}

/* The same, and faster where it transposes. */
void lm_move_plane(const lm_kernels *kernels, lm_plane to, lm_plane from, int64_t rows, int64_t columns, int64_t size);
