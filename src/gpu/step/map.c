/* Kernels with a thread for each vector of the output: element-wise operators, copies, and sampling by tables. */
#include <inttypes.h>

#include "gpu/kernel/sources.h"
#include "gpu/planner.h"
#include "graph/layout/picking.h"

static bool work_of(const lm_problem *problem, const lm_device_facts *facts, const lm_tiling *tiling, lm_work *work) {
    (void)facts;
    const double terms = (double)lm_max(problem->k, 1);
    *work = (lm_work){.groups = lm_ceil_div(problem->m * problem->n / tiling->vector, tiling->across),
                      .threads = tiling->across,
                      .bytes = 8.0 * tiling->across * tiling->vector,
                      .registers = 32,
                      .issues = 20 + terms * (12 + tiling->vector) + tiling->vector * problem->finish_cost,
                      .waits = 1};
    return true;
}

static const lm_family family = {"map", lm_source_map, {{4, 2, 1}, {1}, {1}, {128, 256, 64, 32}, {1}, {1}}, work_of};

/* Threads follow the output's order in memory. */
static lm_space space_along(const lm_placed *output) {
    const lm_order order = lm_placed_order(output);
    return lm_space_of(&output->shape, &order, lm_placed_inner(output));
}

static lamina_status add_step(lm_gpu_planner *planner, const lm_ending *ending, int64_t terms, bool is_scattered) {
    const lm_space *space = &ending->space;
    const int64_t columns = space->inner < 0 ? 1 : space->shape.dim[space->inner];
    const lm_problem problem = {1, lm_space_rows(space), columns, terms,
                                .widest = is_scattered ? 1 : lm_widest_vector(columns)};
    lm_gpu_print(planner, "#define WIDTH VECTOR\n");
    return lm_gpu_add_step(planner, &family, &problem, ending);
}

lamina_status lm_gpu_copy(lm_layout *layout, const lm_tensor *tensor, const lamina_shape *shape, const lm_view *to,
                          const lm_view *from) {
    lm_gpu_planner *planner = (lm_gpu_planner *)layout;
    lm_ending ending = {.output = {tensor->type, *shape, *to}};
    ending.space = space_along(&ending.output);
    LM_TRY(lm_gpu_operand(planner, "input", &(lm_placed){tensor->type, *shape, *from}, &ending.space));
    return add_step(planner, &ending, 1, false);
}

/* Only an input's innermost axis matters to speed, and the natural order of the rest lets a later reshape be a view. */
lamina_status lm_gpu_plan_elementwise(lm_gpu_planner *planner, const lm_node *node) {
    const lm_tensor *output = node->output[0];
    int inner = -1;
    for (int i = node->input_count - 1; i >= 0; i--) {
        const lm_tensor *input = node->input[i];
        if (input && !input->data && lm_shape_equal(&input->shape, &output->shape))
            inner = lm_placed_inner(&(lm_placed){input->type, input->shape, *planner->layout.views[input->id]});
    }
    const lm_order order = lm_order_with_inner(output, inner);
    lm_ending ending = {.node = node};
    LM_TRY(lm_layout_place_in_output(&planner->layout, output, &order));
    LM_TRY(lm_gpu_write(planner, output, &order, &ending.output));
    ending.space = space_along(&ending.output);
    return add_step(planner, &ending, 0, false);
}

/* ---- Sampling ---- */

/* An axis with no taps is taken as it stands. */
typedef struct sampling {
    lamina_shape shape; /* the output's, in the input's axes */
    lm_resize_axis axis[LAMINA_MAX_RANK];
    int64_t terms;
    float fill;
} sampling;

static bool is_identity(const lm_resize_axis *axis, int64_t in, int64_t out) {
    for (int64_t i = 0; axis->taps == 1 && i < out; i++)
        if (axis->index[i] != i)
            return false;
    return axis->taps == 1 && in == out;
}

static lamina_status sampling_of(const lm_node *node, lm_arena *arena, sampling *found) {
    enum { MOST_TERMS = 64 };
    const lm_tensor *input = node->input[0];
    lm_picking pick;
    bool picks;
    LM_TRY(lm_picking_of(node, arena, &pick, &picks));
    if (!picks && node->op != LM_OP_RESIZE)
        return LAMINA_ERROR_UNSUPPORTED;
    *found = (sampling){.shape = picks ? pick.shape : node->output[0]->shape, .terms = 1};
    found->fill = picks ? lm_tensor_real(&(lm_tensor){.type = input->type, .data = pick.fill}, 0) : 0;
    for (int a = 0; a < found->shape.rank; a++) {
        lm_resize_axis *axis = &found->axis[a];
        if (picks)
            *axis = (lm_resize_axis){.taps = pick.source[a] != NULL, .index = pick.source[a]};
        else
            LM_TRY(lm_resize_axis_of(node, a, arena, axis));
        if (is_identity(axis, input->shape.dim[a], found->shape.dim[a]))
            axis->taps = 0;
        if ((found->terms *= lm_max(axis->taps, 1)) > MOST_TERMS)
            return LAMINA_ERROR_UNSUPPORTED;
    }
    return LAMINA_OK;
}

static bool takes_sampling(const lm_node *node) {
    if (node->op != LM_OP_RESIZE && node->op != LM_OP_PAD && node->op != LM_OP_TILE && node->op != LM_OP_GATHER)
        return false;
    lm_arena arena = {0};
    const bool found = sampling_of(node, &arena, &(sampling){0}) == LAMINA_OK;
    lm_arena_free(&arena);
    return found;
}

/* Puts the axes' tables end to end, and defines ENTRY<axis>(m, c, tap) as a place in them. */
static lamina_status add_tables(lm_gpu_planner *planner, const sampling *found, const lm_space *space) {
    int64_t count = 0, used = 0, terms_below = 1, rows_below = 1;
    for (int a = 0; a < found->shape.rank; a++)
        count += found->axis[a].taps * found->shape.dim[a];
    int32_t *sources;
    float *shares;
    LM_NEW(&planner->scratch, sources, count);
    LM_NEW(&planner->scratch, shares, count);
    for (int i = space->outer_count - (space->inner < 0); i >= 0; i--) {
        const int a = i == space->outer_count ? space->inner : space->outer[i];
        const lm_resize_axis *axis = &found->axis[a];
        lm_gpu_print(planner,
                     "#define ENTRY%d(m, c, tap) (%" PRId64 " + PLACE(tap, %" PRId64 ", %d) + %d * PLACE(%s, %" PRId64
                     ", %" PRId64 "))\n",
                     a, used, terms_below, axis->taps, axis->taps, a == space->inner ? "c" : "m", rows_below,
                     found->shape.dim[a]);
        for (int64_t entry = 0; entry < axis->taps * found->shape.dim[a]; entry++, used++) {
            sources[used] = (int32_t)axis->index[entry];
            shares[used] = axis->weight ? axis->weight[entry] : 1;
        }
        terms_below *= lm_max(axis->taps, 1);
        rows_below *= a == space->inner ? 1 : found->shape.dim[a];
    }
    LM_TRY(lm_gpu_table(planner, "sources", LAMINA_INT32, sources, count));
    return found->terms > 1 ? lm_gpu_table(planner, "shares", LAMINA_FLOAT32, shares, count) : LAMINA_OK;
}

static void define_samples(lm_gpu_planner *planner, const lm_node *node, const sampling *found,
                           const lm_placed *input) {
    lm_gpu_define_real(planner, "FILL", found->fill);
    lm_gpu_print(planner, "#define SOURCE(m, c, tap) (0");
    for (int a = 0; a < found->shape.rank; a++)
        if (found->axis[a].taps)
            lm_gpu_print(planner, " + sources[sources_at + ENTRY%d(m, c, tap)] * %" PRId64, a,
                         lm_placed_stride(input, a));
    lm_gpu_print(planner, ")\n#define IS_FILL(m, c, tap) (false");
    for (int a = 0; a < found->shape.rank && node->op == LM_OP_PAD; a++)
        if (found->axis[a].taps)
            lm_gpu_print(planner, " || sources[sources_at + ENTRY%d(m, c, tap)] < 0", a);
    lm_gpu_print(planner, ")\n#define SHARE(m, c, tap) (1.0f");
    for (int a = 0; a < found->shape.rank; a++)
        if (found->axis[a].taps > 1)
            lm_gpu_print(planner, " * shares[shares_at + ENTRY%d(m, c, tap)]", a);
    lm_gpu_print(planner, ")\n");
}

static lamina_status plan_sampling(lm_gpu_planner *planner, const lm_node *leader, lm_ending *ending) {
    const lm_tensor *output = ending->node->output[0];
    sampling found;
    lm_placed input;
    LM_TRY(sampling_of(leader, &planner->scratch, &found));
    LM_TRY(lm_gpu_read(planner, leader->input[0], &input));
    const bool keeps_axes = lm_shape_equal(&found.shape, &output->shape);
    const lm_order order = lm_order_with_inner(output, keeps_axes ? lm_placed_inner(&input) : -1);
    LM_TRY(lm_gpu_write(planner, output, keeps_axes ? &order : NULL, &ending->output));
    lm_view_reshape(&output->shape, &ending->output.view, &found.shape, &ending->output.view);
    ending->output.shape = found.shape;
    lm_space space = ending->space = space_along(&ending->output);
    for (int a = 0; a < found.shape.rank; a++)
        space.still |= (unsigned)(found.axis[a].taps > 0) << a;
    LM_TRY(lm_gpu_operand(planner, "input", &input, &space));
    if (space.still) {
        LM_TRY(add_tables(planner, &found, &space));
        define_samples(planner, leader, &found, &input);
    }
    return add_step(planner, ending, found.terms, space.inner >= 0 && found.axis[space.inner].taps);
}

const lm_gpu_builder lm_gpu_sample = {takes_sampling, plan_sampling};
