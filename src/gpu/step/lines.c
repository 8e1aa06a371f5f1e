/* Reductions, products of computed tensors, softmax and layer normalisation; see kernel/lines.cl. */
#include <math.h>

#include "gpu/kernel/sources.h"
#include "gpu/planner.h"

/* In the kernel's words: total = START; total = JOIN(total, TERM) for each x; then TOTAL. */
typedef struct reduction {
    lm_op op;
    const char *start, *join, *term, *total;
} reduction;

static const reduction reductions[] = {
    {LM_OP_GLOBAL_AVERAGE_POOL, "0.0f", "ADD", "x", "total / (float)K"},
    {LM_OP_GLOBAL_MAX_POOL, "-ENDLESS", "larger", "x", "total"},
    {LM_OP_MATMUL, "0.0f", "ADD", "x * right_factor(ARGUMENTS, m, k)", "total"},
    {LM_OP_REDUCE_L1, "0.0f", "ADD", "fabs(x)", "total"},
    {LM_OP_REDUCE_L2, "0.0f", "ADD", "x * x", "sqrt(total)"},
    {LM_OP_REDUCE_MAX, "-ENDLESS", "larger", "x", "total"},
    {LM_OP_REDUCE_MEAN, "0.0f", "ADD", "x", "total / (float)K"},
    {LM_OP_REDUCE_MIN, "ENDLESS", "smaller", "x", "total"},
    {LM_OP_REDUCE_SUM, "0.0f", "ADD", "x", "total"},
    {LM_OP_REDUCE_SUM_SQUARE, "0.0f", "ADD", "x * x", "total"},
};

static bool work_of(const lm_problem *problem, const lm_device_facts *facts, const lm_tiling *tiling, lm_work *work) {
    const int threads = tiling->across * tiling->slices;
    const int together = problem->is_planar ? tiling->across : tiling->slices; /* threads on neighbouring elements */
    const double steps = (double)lm_ceil_div(problem->k, tiling->slices);
    *work = (lm_work){
        .groups = lm_ceil_div(problem->m, tiling->across),
        .threads = threads,
        .shared_bytes = 4 * threads,
        .bytes = 4.0 * tiling->across * (double)problem->k,
        .registers = 32,
        .issues = 30 + steps * (6 + 4 * fmax(1, (double)facts->warp / together)) + (tiling->slices - 1) * 5.0,
        .waits = 1 + steps / 4,
    };
    return threads >= 32 && threads <= 256 && tiling->slices <= problem->k;
}

static const lm_family family = {"lines",
                                 lm_source_lines,
                                 {{1}, {1}, {1}, {1, 2, 4, 8, 16, 32, 64, 128}, {1}, {1, 2, 4, 8, 16, 32, 64, 128}},
                                 work_of};

static const reduction *reduction_of(const lm_node *node) {
    for (int i = 0; i < LM_COUNT(reductions); i++)
        if (reductions[i].op == node->op)
            return &reductions[i];
    return NULL;
}

static bool is_softmax(const lm_node *node) {
    return node->op == LM_OP_SOFTMAX || node->op == LM_OP_LOG_SOFTMAX;
}

/* Those of an extent above 1, a bit each. */
static unsigned spanned_axes(const lm_node *node) {
    const lamina_shape *shape = &node->input[0]->shape;
    unsigned axes = 0;
    int first;
    if (node->op != LM_OP_LAYER_NORMALIZATION)
        (void)lm_reduced_axes(node, &axes);
    else if (lm_resolve_axis(lm_attr_int(node, "axis", -1), shape->rank, &first) == LAMINA_OK)
        axes = (1U << shape->rank) - (1U << first);
    for (int axis = 0; axis < shape->rank; axis++)
        axes &= ~((unsigned)(shape->dim[axis] == 1) << axis);
    return axes;
}

static bool takes(const lm_node *node) {
    if (node->op == LM_OP_MATMUL)
        return node->input[0]->shape.rank >= 2 && node->input[1]->shape.rank >= 2 && !lm_input(node, 2);
    if (is_softmax(node) || node->op == LM_OP_LAYER_NORMALIZATION)
        return __builtin_popcount(spanned_axes(node)) == 1;
    return reduction_of(node);
}

/* Declares an operand whose lines run along `axes` and are counted by `lines`. */
static lamina_status declare_lines(lm_gpu_planner *planner, const char *name, const lm_placed *placed, unsigned axes,
                                   lm_space lines, int64_t *length) {
    const lm_order order = lm_placed_order(placed);
    lm_space along = {.shape = placed->shape, .inner = -1};
    for (int i = 0; i < placed->shape.rank; i++)
        if (axes >> order.axis[i] & 1U)
            along.outer[along.outer_count++] = order.axis[i];
    *length = lm_space_rows(&along);
    lines.still = axes;
    lm_gpu_define_rows(planner, name, "ALONG", placed, &along);
    return lm_gpu_operand(planner, name, placed, &lines);
}

static lamina_status describe_product(lm_gpu_planner *planner, lm_ending *ending, lm_problem *problem) {
    const lm_tensor *output = ending->node->output[0];
    const int last = output->shape.rank - 1;
    const lm_order order = lm_order_with_inner(output, -1);
    ending->space = lm_space_of(&output->shape, NULL, -1);
    for (int side = 0; side < 2; side++) {
        const lm_tensor *tensor = ending->leader->input[side];
        lamina_shape shape = output->shape;
        lm_placed placed;
        shape.dim[last - side] = tensor->shape.dim[tensor->shape.rank - 1 - side];
        LM_TRY(lm_gpu_read_broadcast(planner, tensor, &shape, &placed));
        LM_TRY(
            declare_lines(planner, side ? "right" : "input", &placed, 1U << (last - side), ending->space, &problem->k));
        problem->is_planar = lm_placed_stride(&placed, last) == 1;
    }
    return lm_gpu_write(planner, output, &order, &ending->output);
}

static lamina_status describe_span(lm_gpu_planner *planner, lm_ending *ending, lm_problem *problem) {
    const lm_node *leader = ending->leader;
    const lm_tensor *output = ending->node->output[0];
    const unsigned axes = spanned_axes(leader);
    const bool reduces = reduction_of(leader);
    lm_placed input;
    LM_TRY(lm_gpu_read(planner, leader->input[0], &input));
    const int inner = lm_placed_inner(&input);
    const lm_order order = lm_placed_order(&input), written = lm_order_with_inner(output, reduces ? -1 : inner);
    problem->is_planar = inner < 0 || !(axes >> inner & 1U);
    ending->space = lm_space_of(&input.shape, &order, reduces ? -1 : __builtin_ctz(axes));
    for (int axis = 0; axis < input.shape.rank && reduces; axis++)
        if (axes >> axis & 1U)
            ending->space.shape.dim[axis] = 1;
    LM_TRY(declare_lines(planner, "input", &input, axes, ending->space, &problem->k));
    LM_TRY(lm_gpu_write(planner, output, &written, &ending->output));
    ending->output.shape = ending->space.shape;
    lm_view_reshape(&output->shape, &ending->output.view, &ending->output.shape, &ending->output.view);
    for (int i = 1; i <= 2 && leader->op == LM_OP_LAYER_NORMALIZATION; i++)
        if (lm_input(leader, i))
            LM_TRY(lm_gpu_read_broadcast(planner, leader->input[i], &input.shape,
                                         i == 1 ? &ending->scale : &ending->shift));
    return LAMINA_OK;
}

static lamina_status plan(lm_gpu_planner *planner, const lm_node *leader, lm_ending *ending) {
    lm_problem problem = {.groups = 1, .n = 1, .widest = 1};
    LM_TRY((leader->op == LM_OP_MATMUL ? describe_product : describe_span)(planner, ending, &problem));
    problem.m = lm_space_rows(&ending->space);
    const reduction *found = reduction_of(leader);
    if (found)
        lm_gpu_print(planner, "#define START %s\n#define JOIN %s\n#define TERM %s\n#define TOTAL %s\n", found->start,
                     found->join, found->term, found->total);
    lm_gpu_define(planner, "RUNS_ALONG", !problem.is_planar);
    lm_gpu_define(planner, "IS_PRODUCT", leader->op == LM_OP_MATMUL);
    lm_gpu_define(planner, "IS_SOFTMAX", is_softmax(leader));
    lm_gpu_define(planner, "TAKES_LOGARITHM", leader->op == LM_OP_LOG_SOFTMAX);
    lm_gpu_define(planner, "IS_NORMALISATION", leader->op == LM_OP_LAYER_NORMALIZATION);
    lm_gpu_define_real(planner, "FACTOR", lm_attr_float(leader, "beta", 1));
    lm_gpu_define_real(planner, "EPSILON", lm_attr_float(leader, "epsilon", 1e-5f));
    lm_gpu_print(planner, "#define WIDTH 1\n");
    return lm_gpu_add_step(planner, &family, &problem, ending);
}

const lm_gpu_builder lm_gpu_lines = {takes, plan};
