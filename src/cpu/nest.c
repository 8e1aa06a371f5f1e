#include "cpu/nest.h"

static bool can_merge(const lm_nest *nest, int outer, int inner) {
    for (int v = 0; v < nest->view_count; v++)
        if (nest->views[v].stride[outer] != nest->views[v].stride[inner] * nest->extent.dim[inner])
            return false;
    return true;
}

static void swap(int64_t *values, int a, int b) {
    const int64_t kept = values[a];
    values[a] = values[b];
    values[b] = kept;
}

static void swap_axes(lm_nest *nest, int a, int b) {
    swap(nest->extent.dim, a, b);
    for (int v = 0; v < nest->view_count; v++)
        swap(nest->views[v].stride, a, b);
}

static void move_axis(lm_nest *nest, int from, int to) {
    for (; from < to; from++)
        swap_axes(nest, from, from + 1);
    for (; from > to; from--)
        swap_axes(nest, from, from - 1);
}

static void drop_axis(lm_nest *nest, int axis) {
    move_axis(nest, axis, --nest->extent.rank);
}

/* Each plane costs a round of calls, so one of a few elements takes the longest other axis for its rows. */
static void lengthen_small_planes(lm_nest *nest) {
    enum { SMALL_PLANE = 256 };
    const int64_t *dim = nest->extent.dim;
    const int row_axis = nest->extent.rank - 2;
    int longest = row_axis;
    for (int axis = row_axis - 1; axis >= 0; axis--)
        longest = dim[axis] > dim[longest] ? axis : longest;
    if (dim[row_axis] * dim[row_axis + 1] < SMALL_PLANE)
        move_axis(nest, longest, row_axis);
}

lm_nest lm_nest_make(const lamina_shape *shape, lm_view *views, int view_count) {
    lm_nest nest = {*shape, views, view_count};
    for (int axis = nest.extent.rank - 1; axis >= 0; axis--)
        if (nest.extent.dim[axis] == 1)
            drop_axis(&nest, axis);
    for (int axis = 1; axis < nest.extent.rank; axis++)
        for (int at = axis; at > 0 && views[0].stride[at - 1] < views[0].stride[at]; at--)
            swap_axes(&nest, at - 1, at);
    for (int axis = nest.extent.rank - 2; axis >= 0; axis--)
        if (can_merge(&nest, axis, axis + 1)) {
            nest.extent.dim[axis + 1] *= nest.extent.dim[axis];
            drop_axis(&nest, axis);
        }
    while (nest.extent.rank < 2) {
        nest.extent.dim[nest.extent.rank] = 1;
        move_axis(&nest, nest.extent.rank++, 0);
    }
    lengthen_small_planes(&nest);
    return nest;
}

bool lm_nest_face_view(lm_nest *nest, int view, int64_t size) {
    const int64_t *stride = nest->views[view].stride;
    const int column_axis = nest->extent.rank - 1;
    for (int axis = 0; axis < column_axis && stride[column_axis] != size && stride[column_axis]; axis++)
        if (stride[axis] == size && nest->extent.dim[axis] > 1) {
            move_axis(nest, axis, column_axis - 1);
            return true;
        }
    return false;
}

/* Threads that divide the columns take whole `unit`s. */
static void run_share(const lm_nest *nest, const lm_step_run *run, int64_t unit, lm_plane_work *function,
                      const void *work) {
    const int row_axis = nest->extent.rank - 2;
    const int64_t rows = nest->extent.dim[row_axis], all_rows = lm_shape_product(&nest->extent, 0, row_axis + 1);
    const bool by_rows = all_rows >= 4 * (int64_t)run->threads;
    lm_range share = {0, all_rows}, columns = {0, nest->extent.dim[row_axis + 1]};
    if (by_rows)
        share = lm_share(run, all_rows, 1);
    else
        columns = lm_share(run, columns.end, unit);
    while (share.first < share.end && columns.first < columns.end) {
        lm_plane planes[LM_MAX_NEST_VIEWS];
        for (int v = 0; v < nest->view_count; v++) {
            const lm_view *view = &nest->views[v];
            planes[v] = (lm_plane){lm_view_data(run, view), view->stride[row_axis], view->stride[row_axis + 1]};
            planes[v].data += columns.first * planes[v].column;
        }
        int64_t rest = share.first;
        for (int axis = row_axis; axis >= 0; rest /= nest->extent.dim[axis--])
            for (int v = 0; v < nest->view_count; v++)
                planes[v].data += rest % nest->extent.dim[axis] * nest->views[v].stride[axis];
        const int64_t count = lm_min(share.end - share.first, rows - share.first % rows);
        function(work, run, planes, count, columns.end - columns.first);
        share.first += count;
    }
}

void lm_nest_run(const lm_nest *nest, const lm_step_run *run, lm_plane_work *function, const void *work) {
    run_share(nest, run, LM_CACHE_LINE, function, work);
}

typedef struct line_walk {
    lm_line_work *function;
    const void *work;
    int64_t block;
    int view_count;
} line_walk;

/* Blocks go along the columns, unless those are few. */
static void walk_lines(const void *work, const lm_step_run *run, const lm_plane *planes, int64_t rows,
                       int64_t columns) {
    const line_walk *walk = work;
    const bool flips = columns < walk->block && rows > columns;
    const int64_t along = flips ? rows : columns, across = flips ? columns : rows, band = flips ? walk->block : along;
    for (int64_t start = 0; start < along; start += band)
        for (int64_t i = 0; i < across; i++)
            for (int64_t j = start; j < lm_min(start + band, along); j += walk->block) {
                lm_plane lines[LM_MAX_NEST_VIEWS];
                for (int v = 0; v < walk->view_count; v++)
                    lines[v] = lm_plane_at(flips ? planes[v] : lm_plane_flipped(planes[v]), j, i);
                walk->function(walk->work, run, lines, lm_min(walk->block, along - j));
            }
}

void lm_nest_run_lines(const lm_nest *nest, const lm_step_run *run, int64_t block, lm_line_work *function,
                       const void *work) {
    run_share(nest, run, 1, walk_lines, &(line_walk){function, work, block, nest->view_count});
}
