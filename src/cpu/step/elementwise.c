/* Element-wise steps: one chain, or those of a Concat's narrow parts side by side, as in a detector's head. The parts
 * share cache lines, so they take turns on a block of rows. */
#include "cpu/chain.h"

enum { MOST_PARTS = 8, NARROW_PART = 16, LONGEST_JOINED_ROW = 512, JOINED_ROWS = 128, MOST_ANCHORS = 6 };

typedef struct elementwise_step {
    lm_chain chain;
    lm_nest nest;
} elementwise_step;

static void run_planes(const void *work, const lm_step_run *run, const lm_plane *planes, int64_t rows,
                       int64_t columns) {
    lm_chain_run(&((const elementwise_step *)work)->chain, run->kernels, planes, rows, columns, run->scratch);
}

static void run_elementwise(const void *work, const lm_step_run *run) {
    lm_nest_run(&((const elementwise_step *)work)->nest, run, run_planes, work);
}

/* The operand whose layout the output follows: the largest, and a computed one before a constant. */
static int leading_operand(const lm_chain *chain) {
    int leader = 1;
    for (int i = 2; i < chain->operand_count; i++) {
        const lm_tensor *operand = chain->operands[i], *best = chain->operands[leader];
        if (2 * lm_tensor_count(operand) + !operand->data > 2 * lm_tensor_count(best) + !best->data)
            leader = i;
    }
    return leader;
}

static bool is_chain(const lm_node *node) {
    const bool widens_halves = (node->op == LM_OP_CONVERT || node->op == LM_OP_CAST) &&
                               node->input[0]->type == LAMINA_FLOAT16 && node->output[0]->type == LAMINA_FLOAT32;
    return widens_halves || lm_cpu_can_chain(node->op == LM_OP_FUSED ? node->parts[0] : node);
}

static lamina_status compile(lm_planner *planner, const lm_node *node, lm_chain *chain) {
    lm_node *single = (lm_node *)node;
    return node->op == LM_OP_FUSED ? lm_chain_compile(planner, node->parts, node->part_count, NULL, chain)
                                   : lm_chain_compile(planner, &single, 1, NULL, chain);
}

/* Sets all the views but the output's. */
static lamina_status read_operands(lm_planner *planner, const lm_chain *chain, lm_view *views) {
    for (int i = 1; i < chain->operand_count; i++) {
        LM_TRY(lm_plan_read(planner, chain->operands[i], LM_ANY_LAYOUT, &views[i]));
        views[i] = lm_view_broadcast(&chain->operands[i]->shape, &views[i], &chain->operands[0]->shape);
    }
    return LAMINA_OK;
}

/* Whether no view of the tensor is taken, and it is not part of something else. */
static bool stands_alone(const lm_uses *uses, const lm_tensor *tensor) {
    for (int i = 0; i < lm_reader_count(uses, tensor); i++)
        if (lm_is_move(lm_reader(uses, tensor, i)))
            return false;
    return tensor->type == LAMINA_FLOAT32 && tensor->producer && !lm_is_move(tensor->producer) &&
           !uses->is_output[tensor->id];
}

/* Writing over an operand that nothing needs again halves what the cache must hold. */
static bool can_overwrite(const lm_layout *layout, const lm_node *node, const lm_tensor *operand) {
    if (operand->data || !lm_shape_equal(&operand->shape, &node->output[0]->shape) ||
        !stands_alone(&layout->uses, operand) || !stands_alone(&layout->uses, node->output[0]))
        return false;
    for (int i = 0; i < lm_reader_count(&layout->uses, operand); i++) {
        const lm_node *reader = lm_reader(&layout->uses, operand, i);
        if (reader != node && !(reader->output[0] && layout->views[reader->output[0]->id]))
            return false;
    }
    return lm_reader_count(&layout->uses, operand) > 0; /* those inside a group are not listed */
}

lamina_status lm_plan_elementwise(lm_planner *planner, const lm_node *node, bool *planned) {
    if (!(*planned = is_chain(node)))
        return LAMINA_OK;
    elementwise_step *step;
    lm_view *views;
    LM_NEW(planner->arena, step, 1);
    const lm_chain *chain = &step->chain;
    LM_TRY(compile(planner, node, &step->chain));
    LM_NEW(planner->arena, views, chain->operand_count);
    LM_TRY(read_operands(planner, chain, views));
    const lm_tensor *output = node->output[0];
    const int leader = leading_operand(chain);
    const lm_order order = lm_order_of(output, &views[leader]);
    if (can_overwrite(&planner->layout, node, chain->operands[leader]))
        LM_TRY(lm_layout_set_view(&planner->layout, output, &views[leader]));
    LM_TRY(lm_layout_place_in_output(&planner->layout, output, &order));
    LM_TRY(lm_plan_write(planner, output, &order, &views[0]));
    step->nest = lm_nest_make(&output->shape, views, chain->operand_count);
    for (int i = 1; i < chain->operand_count; i++)
        if (lm_nest_face_view(&step->nest, i, (int64_t)lamina_type_size(chain->operands[i]->type)))
            break;
    return lm_plan_add(planner, (lm_step){run_elementwise, step, chain->scratch_bytes,
                                          lm_tensor_count(output) * chain->cycles / 8, "elementwise", NULL});
}

typedef struct joined_step {
    lm_chain parts[MOST_PARTS]; /* one of length 0 is a copy */
    int64_t columns[MOST_PARTS], size;
    int count;
    lm_view views[LM_MAX_NEST_VIEWS]; /* of each part's operands in turn */
    int64_t column_stride[LM_MAX_NEST_VIEWS];
    /* Rows that lie side by side in the first part's input, such as a cell's anchors, are done together. */
    int64_t anchors, anchor_stride[LM_MAX_NEST_VIEWS];
    bool first_takes_all; /* they are one row to it */
    lm_nest nest;         /* over the other axes */
} joined_step;

static void run_joined_rows(const void *work, const lm_step_run *run, lm_plane *planes, int64_t rows) {
    const joined_step *step = work;
    for (int v = 0; v < step->nest.view_count; v++)
        planes[v].column = step->column_stride[v];
    for (int64_t anchor = 0; anchor < step->anchors; anchor++) {
        const lm_plane *operands = planes;
        for (int i = 0; i < step->count; operands += step->parts[i++].operand_count) {
            const int64_t together = i == 0 && step->first_takes_all ? step->anchors : 1;
            if (!step->parts[i].length)
                lm_move_plane(run->kernels, operands[0], operands[1], rows, step->columns[i], step->size);
            else if (anchor % together == 0)
                lm_chain_run(&step->parts[i], run->kernels, operands, rows, together * step->columns[i], run->scratch);
        }
        for (int v = 0; v < step->nest.view_count; v++)
            planes[v].data += step->anchor_stride[v];
    }
}

static void run_joined(const void *work, const lm_step_run *run) {
    lm_nest_run_lines(&((const joined_step *)work)->nest, run, JOINED_ROWS, run_joined_rows, work);
}

static bool joins_narrow_parts(const lm_planner *planner, const lm_node *node) {
    if (planner->cpu->fuse == LAMINA_FUSE_NONE || node->op != LM_OP_CONCAT || node->input_count > MOST_PARTS ||
        !lm_can_join(node))
        return false;
    const lamina_shape *shape = &node->output[0]->shape;
    const int last = shape->rank - 1;
    int64_t narrowest = shape->dim[last];
    for (int i = 0; i < node->input_count; i++)
        narrowest = lm_min(narrowest, node->input[i]->shape.dim[last]);
    return narrowest < lm_min(NARROW_PART, shape->dim[last]) && shape->dim[last] <= LONGEST_JOINED_ROW;
}

void lm_defer_joined_parts(lm_planner *planner, const lm_node *node) {
    for (int i = 0, count = joins_narrow_parts(planner, node) ? node->input_count : 0; i < count; i++) {
        const lm_tensor *part = node->input[i];
        const lm_node *maker = part->producer;
        planner->is_deferred[part->id] =
            maker && lm_sole_reader(&planner->layout.uses, part) && maker->output_count == 1 &&
            maker->input_count < LM_MAX_NEST_VIEWS / MOST_PARTS && is_chain(maker) && !lm_is_alias(maker);
    }
}

static bool is_waiting(const lm_planner *planner, const lm_tensor *part) {
    return !part->data && planner->is_deferred[part->id];
}

static lamina_status add_part(lm_planner *planner, const lm_node *concat, int index, const lm_view *whole,
                              joined_step *step) {
    const lm_tensor *part = concat->input[index];
    lm_chain *chain = &step->parts[step->count];
    lm_view *views = &step->views[step->nest.view_count];
    views[0] = lm_joined_part(concat, whole, index);
    if (is_waiting(planner, part)) {
        LM_TRY(lm_layout_take(&planner->layout, part->producer));
        LM_TRY(compile(planner, part->producer, chain));
        LM_TRY(read_operands(planner, chain, views));
    } else {
        LM_TRY(lm_plan_read(planner, part, LM_ANY_LAYOUT, &views[1]));
        if (lm_view_equal(part, &views[0], &views[1]))
            return LAMINA_OK;
        chain->operand_count = 2;
    }
    step->columns[step->count++] = part->shape.dim[part->shape.rank - 1];
    step->nest.view_count += chain->operand_count;
    return LAMINA_OK;
}

/* Where the first part to run is a function of the same columns of a tensor of the whole's shape, it may as well take
 * whole rows, which follow each other without gaps. The other parts then write over their columns. */
static void widen_first_part(const lm_planner *planner, const lm_node *concat, const lm_view *whole,
                             joined_step *step) {
    const lamina_shape *shape = &concat->output[0]->shape;
    const int64_t row = shape->dim[shape->rank - 1], start = row - step->columns[0];
    if (step->count < concat->input_count || !step->parts[0].length || step->parts[0].operand_count != 2 ||
        4 * start > row)
        return;
    const lm_tensor *source = lm_whole_of(step->parts[0].operands[1], shape->rank - 1, start);
    if (!source || source->data || !planner->layout.views[source->id] || !lm_shape_equal(&source->shape, shape) ||
        planner->layout.views[source->id]->buffer != step->views[1].buffer)
        return;
    step->views[0] = *whole;
    step->views[1] = *planner->layout.views[source->id];
    step->columns[0] = row;
}

static void nest_rows(lamina_shape shape, joined_step *step) {
    const int last = --shape.rank;
    const int64_t *out = step->views[0].stride, *in = step->views[1].stride;
    int axis = last - 1;
    while (axis >= 0 &&
           !(shape.dim[axis] > 1 && shape.dim[axis] <= MOST_ANCHORS && in[axis] == shape.dim[last] * in[last]))
        axis--;
    step->anchors = axis < 0 ? 1 : shape.dim[axis];
    for (int v = 0; v < step->nest.view_count; v++) {
        step->column_stride[v] = step->views[v].stride[last];
        step->anchor_stride[v] = axis < 0 ? 0 : step->views[v].stride[axis];
    }
    if (axis >= 0) {
        step->first_takes_all = step->columns[0] == shape.dim[last] && out[axis] == shape.dim[last] * out[last];
        shape.dim[axis] = 1;
    }
    step->nest = lm_nest_make(&shape, step->views, step->nest.view_count);
}

lamina_status lm_plan_joined(lm_planner *planner, const lm_node *node, bool *planned) {
    if (joins_narrow_parts(planner, node))
        for (int i = 0; i < node->input_count; i++)
            *planned |= is_waiting(planner, node->input[i]);
    if (!*planned)
        return LAMINA_OK;
    const lm_tensor *output = node->output[0];
    joined_step *work;
    lm_view whole;
    LM_NEW(planner->arena, work, 1);
    work->size = (int64_t)lamina_type_size(output->type);
    const lm_order order = lm_order_with_inner(output, -1);
    LM_TRY(lm_plan_write(planner, output, &order, &whole));
    /* The last part is usually the wide one, and then brings the rows into cache in order. */
    for (int i = node->input_count - 1; i >= 0; i--)
        LM_TRY(add_part(planner, node, i, &whole, work));
    widen_first_part(planner, node, &whole, work);
    nest_rows(output->shape, work);
    lm_step step = {run_joined, work, .cycles = lm_tensor_count(output) / 2, .kernel = "elementwise"};
    for (int i = 0; i < work->count; i++)
        step.scratch_bytes = (size_t)lm_max((int64_t)step.scratch_bytes, (int64_t)work->parts[i].scratch_bytes);
    return lm_plan_add(planner, step);
}
