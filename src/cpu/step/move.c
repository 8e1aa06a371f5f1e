/* Copies between views. */
#include "cpu/nest.h"
#include "cpu/planner.h"

typedef struct copy_step {
    lm_nest nest;
    lm_view views[2];
    int64_t size;
} copy_step;

static void copy_planes(const void *work, const lm_step_run *run, const lm_plane *planes, int64_t rows,
                        int64_t columns) {
    (void)run;
    lm_copy_plane(planes[0], planes[1], rows, columns, ((const copy_step *)work)->size);
}

static void run_copy(const void *work, const lm_step_run *run) {
    lm_nest_run(&((const copy_step *)work)->nest, run, copy_planes, work);
}

lamina_status lm_plan_copy(lm_layout *layout, const lm_tensor *tensor, const lamina_shape *shape, const lm_view *to,
                           const lm_view *from) {
    lm_planner *planner = (lm_planner *)layout;
    copy_step *step;
    LM_NEW(planner->arena, step, 1);
    *step = (copy_step){.views = {*to, *from}, .size = (int64_t)lamina_type_size(tensor->type)};
    step->nest = lm_nest_make(shape, step->views, 2);
    const int column_axis = step->nest.extent.rank - 1;
    bool transposes = false;
    for (int axis = 0; axis < column_axis && !transposes && step->views[1].stride[column_axis] != step->size; axis++)
        if ((transposes = step->views[1].stride[axis] == step->size && step->nest.extent.dim[axis] > 1))
            lm_nest_use_as_rows(&step->nest, axis);
    const int64_t bytes = lm_shape_count(shape) * step->size;
    return lm_plan_add(planner,
                       (lm_step){run_copy, step, .cycles = bytes / 8, .kernel = transposes ? "transpose" : "copy"});
}
