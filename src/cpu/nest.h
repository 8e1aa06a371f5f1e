/* A loop nest over views of one shape, cut into planes for threads to share. */
#pragma once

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

/* Makes `axis` the planes' rows. */
void lm_nest_use_as_rows(lm_nest *nest, int axis);

typedef void lm_plane_work(const void *work, const lm_step_run *run, const lm_plane *planes, int64_t rows,
                           int64_t columns);

enum { LM_MAX_NEST_VIEWS = 64 };

/* Calls `function` on this thread's share, with a plane per view. */
void lm_nest_run(const lm_nest *nest, const lm_step_run *run, lm_plane_work *function, const void *work);

/* Elements of `size` bytes. The planes do not overlap. */
void lm_copy_plane(lm_plane to, lm_plane from, int64_t rows, int64_t columns, int64_t size);
