/* Copies between views. */
#include "cpu/nest.h"
#include "cpu/planner.h"

enum { SMALL_PLANE_BYTES = 4096, PLANES_AT_ONCE = 64 };

typedef struct copy_step {
    lm_nest nest;
    lm_view views[2];
    int64_t size;
    /* Small planes are left out of the nest, which would spend more on finding each than it takes to copy. */
    lm_plane to, from;
    int64_t rows, columns;
} copy_step;

static void copy_planes(const void *work, const lm_step_run *run, const lm_plane *planes, int64_t rows,
                        int64_t columns) {
    lm_move_plane(run->kernels, planes[0], planes[1], rows, columns, ((const copy_step *)work)->size);
}

static void run_copy(const void *work, const lm_step_run *run) {
    lm_nest_run(&((const copy_step *)work)->nest, run, copy_planes, work);
}

static void copy_small_planes(const void *work, const lm_step_run *run, lm_plane *planes, int64_t count) {
    (void)run;
    const copy_step *step = work;
    lm_copy_planes((lm_plane){planes[0].data, step->to.row, step->to.column},
                   (lm_plane){planes[1].data, step->from.row, step->from.column}, step->rows, step->columns, step->size,
                   (lm_repeat){count, planes[0].row, planes[1].row});
}

static void run_small_copies(const void *work, const lm_step_run *run) {
    lm_nest_run_lines(&((const copy_step *)work)->nest, run, PLANES_AT_ONCE, copy_small_planes, work);
}

static bool take_small_planes(copy_step *step) {
    lamina_shape outer = step->nest.extent;
    const int row = outer.rank -= 2;
    step->rows = outer.dim[row];
    step->columns = outer.dim[row + 1];
    if (!outer.rank || step->rows * step->columns * step->size > SMALL_PLANE_BYTES)
        return false;
    step->to = (lm_plane){NULL, step->views[0].stride[row], step->views[0].stride[row + 1]};
    step->from = (lm_plane){NULL, step->views[1].stride[row], step->views[1].stride[row + 1]};
    step->nest = lm_nest_make(&outer, step->views, 2);
    return true;
}

lamina_status lm_plan_copy(lm_layout *layout, const lm_tensor *tensor, const lamina_shape *shape, const lm_view *to,
                           const lm_view *from) {
    lm_planner *planner = (lm_planner *)layout;
    copy_step *step;
    LM_NEW(planner->arena, step, 1);
    *step = (copy_step){.views = {*to, *from}, .size = (int64_t)lamina_type_size(tensor->type)};
    step->nest = lm_nest_make(shape, step->views, 2);
    const bool transposes = lm_nest_face_view(&step->nest, 1, step->size);
    return lm_plan_add(planner, (lm_step){take_small_planes(step) ? run_small_copies : run_copy, step,
                                          .cycles = lm_shape_count(shape) * step->size / 8,
                                          .kernel = transposes ? "transpose" : "copy"});
}
