/* If, Loop, Scan and While. A subgraph's captures are its last inputs, and the node's. */
#include "graph/op/family.h"

enum { MAX_TURNS = 1000000 };
#define MAX_LOOP_BYTES ((size_t)1 << 30) /* carried and gathered by one loop */

static lamina_status subgraph_of(const lm_node *node, const char *name, int inputs, const lm_graph **graph) {
    const lm_attr *attr = lm_attr_find(node, name, LM_ATTR_GRAPH);
    LM_REQUIRE(attr && attr->graph, "it has no %s", name);
    *graph = attr->graph;
    LM_REQUIRE(attr->graph->input_count == inputs, "its %s takes %d inputs, and is given %d", name,
               attr->graph->input_count, inputs);
    return LAMINA_OK;
}

static lamina_status copy_inputs(const lm_node *node, int first, lm_tensor *copies) {
    for (int i = first; i < node->input_count; i++) {
        LM_REQUIRE(node->input[i], "input %d is missing", i);
        copies[i - first] = *node->input[i];
    }
    return LAMINA_OK;
}

static lamina_status truth_of(const lm_tensor *condition, bool *truth) {
    LM_TRY(lm_require_count(condition, 1));
    *truth = !condition || lm_tensor_number(condition, 0) != 0;
    return LAMINA_OK;
}

static lamina_status output_copy(const lm_node *node, int output, const lm_tensor *value,
                                 const lm_evaluator *evaluator) {
    lm_tensor *to = lm_output_of(node, output);
    if (!to)
        return LAMINA_OK;
    if (to->quant.count)
        LM_TRY(lm_require_type(value, to->type));
    LM_TRY(lm_make_output(node, output, value->type, value->shape, evaluator));
    lm_copy_elements(to, 0, value, 0, lm_tensor_count(value));
    return LAMINA_OK;
}

/* A subgraph gets memory of its own, since whoever runs it may reset what it is lent. */
typedef struct nested_memory {
    lm_arena state, scratch, results[2];
} nested_memory;

static lamina_status run_nested(const lm_evaluator *caller, nested_memory *memory, int64_t turn, const lm_graph *graph,
                                const lm_tensor *inputs, lm_tensor *outputs) {
    lm_evaluator evaluator = *caller;
    evaluator.scratch = &memory->scratch;
    evaluator.results = &memory->results[turn % 2]; /* the other holds this turn's inputs */
    lm_arena_reset(evaluator.scratch);
    lm_arena_reset(evaluator.results);
    return lm_run_subgraph(&evaluator, graph, inputs, outputs);
}

static lamina_status run_branch(const lm_node *node, const lm_evaluator *evaluator, nested_memory *memory) {
    bool truth;
    const lm_graph *branch;
    LM_TRY(truth_of(node->input[0], &truth));
    LM_TRY(subgraph_of(node, truth ? "then_branch" : "else_branch", node->input_count - 1, &branch));
    LM_REQUIRE(branch->output_count >= node->output_count, "a branch has too few outputs");
    lm_tensor *inputs, *outputs;
    LM_NEW(&memory->state, inputs, branch->input_count);
    LM_NEW(&memory->state, outputs, branch->output_count);
    LM_TRY(copy_inputs(node, 1, inputs));
    LM_TRY(run_nested(evaluator, memory, 0, branch, inputs, outputs));
    for (int i = 0; i < node->output_count; i++)
        LM_TRY(output_copy(node, i, &outputs[i], evaluator));
    return LAMINA_OK;
}

/* One output of every turn so far, stacked along a new first axis. */
typedef struct stack {
    lm_tensor values;
    int64_t room; /* in turns */
} stack;

/* What a loop of no turns gives: the body's declaration, with an extent of 0 for what that leaves free. */
static lamina_status start_stack(const lm_tensor *like, stack *pile) {
    *pile = (stack){.values = {.name = like->name, .type = like->type, .shape = like->shape}};
    lamina_shape *shape = &pile->values.shape;
    if (like->type == LAMINA_TYPE_UNKNOWN)
        pile->values.type = LAMINA_FLOAT32;
    shape->rank = (int)lm_max(shape->rank, 0);
    for (int axis = 0; axis < shape->rank; axis++)
        shape->dim[axis] = lm_max(shape->dim[axis], 0);
    return lm_insert_axis(shape, 0, 0);
}

static lamina_status push(stack *pile, const lm_tensor *value, lm_arena *arena) {
    lm_tensor *values = &pile->values;
    const int64_t turns = values->shape.dim[0], count = lm_tensor_count(value);
    if (!turns)
        LM_TRY(start_stack(value, pile));
    lamina_shape each = values->shape;
    lm_remove_axis(&each, 0);
    LM_TRY(lm_require_shape(value, each));
    LM_TRY(lm_require_type(value, values->type));
    if (turns == pile->room) {
        const lm_tensor old = *values;
        pile->room = lm_max(2 * turns, 1);
        LM_ALLOCATED(values->data = lm_arena_alloc_raw(arena, (size_t)pile->room, lm_tensor_bytes(value)));
        lm_copy_elements(values, 0, &old, 0, turns * count);
    }
    lm_copy_elements(values, turns * count, value, 0, count);
    values->shape.dim[0]++;
    return LAMINA_OK;
}

/* A Loop's body takes the turn and the condition ahead of the carried values, and gives the condition ahead of them. */
typedef struct loop {
    const lm_graph *body;
    int carried, stacked;
    int leading_inputs, leading_outputs;
    lm_tensor *inputs, *outputs; /* of the body */
    stack *stacks;
    int64_t turn;
    bool goes_on;
} loop;

/* For a `run` that has its counts but that of the stacked values. */
static lamina_status begin_body(const lm_node *node, int inputs, lm_arena *arena, loop *run) {
    LM_TRY(subgraph_of(node, "body", inputs, &run->body));
    const int given = run->body->output_count - run->leading_outputs;
    run->stacked = given - run->carried;
    LM_REQUIRE(run->stacked >= 0 && node->output_count <= given, "its body has too few outputs");
    LM_NEW(arena, run->inputs, inputs);
    LM_NEW(arena, run->outputs, run->body->output_count);
    LM_NEW(arena, run->stacks, run->stacked);
    for (int i = 0; i < run->stacked; i++)
        LM_TRY(start_stack(run->body->outputs[run->leading_outputs + run->carried + i], &run->stacks[i]));
    return LAMINA_OK;
}

static lm_tensor single_value(const lm_tensor *declared, lamina_type type, void *value) {
    const lamina_shape shape = declared->shape.rank == 1 ? LM_SHAPE(1) : (lamina_shape){0};
    return (lm_tensor){.name = declared->name, .type = type, .shape = shape, .data = value};
}

static lamina_status start_loop(const lm_node *node, lm_arena *arena, loop *run) {
    const int inputs = (int)lm_max(node->input_count, 2);
    const int64_t captures = lm_attr_int(node, "captures", 0);
    LM_REQUIRE(captures >= 0 && captures <= inputs - 2, "it has too few inputs");
    *run = (loop){.carried = inputs - 2 - (int)captures, .leading_inputs = 2, .leading_outputs = 1};
    LM_TRY(begin_body(node, inputs, arena, run));
    run->inputs[0] = single_value(run->body->inputs[0], LAMINA_INT64, &run->turn);
    run->inputs[1] = single_value(run->body->inputs[1], LAMINA_BOOL, &run->goes_on);
    LM_TRY(copy_inputs(node, 2, run->inputs + 2));
    LM_TRY(lm_require_count(lm_input(node, 0), 1));
    return truth_of(lm_input(node, 1), &run->goes_on);
}

static lamina_status check_limits(int64_t turn, size_t held) {
    if (turn == MAX_TURNS)
        return lm_fail(LAMINA_ERROR_LIMIT, "the loop is past the limit of %d turns", MAX_TURNS);
    if (held > MAX_LOOP_BYTES)
        return lm_fail(LAMINA_ERROR_LIMIT, "the loop's values are past the limit of %zu GiB", MAX_LOOP_BYTES >> 30);
    return LAMINA_OK;
}

static lamina_status take_turn(loop *run, const lm_evaluator *evaluator, nested_memory *memory) {
    LM_TRY(run_nested(evaluator, memory, run->turn, run->body, run->inputs, run->outputs));
    const lm_tensor *values = run->outputs + run->leading_outputs;
    size_t held = 0;
    for (int i = 0; i < run->carried + run->stacked && held <= MAX_LOOP_BYTES; i++)
        held += lm_tensor_bytes(&values[i]) * (size_t)(i < run->carried ? 1 : run->turn + 1);
    LM_TRY(check_limits(run->turn, held));
    for (int i = 0; i < run->carried; i++)
        run->inputs[run->leading_inputs + i] = values[i];
    for (int i = 0; i < run->stacked; i++)
        LM_TRY(push(&run->stacks[i], &values[run->carried + i], &memory->state));
    return run->leading_outputs ? truth_of(&run->outputs[0], &run->goes_on) : LAMINA_OK;
}

static lamina_status run_loop(const lm_node *node, const lm_evaluator *evaluator, nested_memory *memory) {
    loop run;
    LM_TRY(start_loop(node, &memory->state, &run));
    const int64_t turns = lm_input(node, 0) ? lm_tensor_int(node->input[0], 0) : INT64_MAX;
    const bool only_counts = lm_input(node, 0) && !lm_input(node, 1);
    for (; run.turn < turns && (run.goes_on || only_counts); run.turn++)
        LM_TRY(take_turn(&run, evaluator, memory));
    for (int i = 0; i < node->output_count; i++)
        LM_TRY(output_copy(node, i, i < run.carried ? &run.inputs[2 + i] : &run.stacks[i - run.carried].values,
                           evaluator));
    return LAMINA_OK;
}

/* The axis along which a Scan reads or writes its `index`th sequence, and in which direction. */
typedef struct scan_order {
    int axis;
    bool is_backwards;
} scan_order;

static int64_t listed(const lm_node *node, const char *name, int index) {
    const lm_attr *list = lm_attr_find(node, name, LM_ATTR_INTS);
    return list && index < list->count ? list->ints[index] : 0;
}

static lamina_status scan_order_of(const lm_node *node, bool is_input, int index, int rank, scan_order *order) {
    order->is_backwards = listed(node, is_input ? "scan_input_directions" : "scan_output_directions", index);
    return lm_resolve_axis(listed(node, is_input ? "scan_input_axes" : "scan_output_axes", index), rank, &order->axis);
}

/* Gives `item` what one turn takes of a sequence. The first sequence sets the number of `turns`. */
static lamina_status take_item(const lm_node *node, int index, const lm_tensor *sequence, int64_t turn, int64_t *turns,
                               lm_arena *arena, lm_tensor *item) {
    scan_order order;
    LM_TRY(scan_order_of(node, true, index, sequence->shape.rank, &order));
    const int64_t length = sequence->shape.dim[order.axis];
    if (index == 0)
        *turns = length;
    LM_REQUIRE(length == *turns && length, "its sequences are empty, or differ in length");
    if (turn == 0) {
        lm_remove_axis(&item->shape, order.axis);
        LM_TRY(lm_tensor_alloc(item, arena));
    }
    const lm_slice slab = lm_slab_of(&sequence->shape, order.axis, order.is_backwards ? length - 1 - turn : turn, 1);
    lm_copy_slice(item, sequence, &slab);
    return LAMINA_OK;
}

/* Moves the axis of the turns from the front to its place. */
static lamina_status output_scanned(const lm_node *node, int output, int index, const lm_tensor *stacked,
                                    const lm_evaluator *evaluator) {
    scan_order order;
    LM_TRY(scan_order_of(node, false, index, stacked->shape.rank, &order));
    int64_t dense[LAMINA_MAX_RANK], stride[LAMINA_MAX_RANK];
    lamina_shape shape = stacked->shape;
    lm_shape_strides(&shape, dense);
    for (int axis = 0; axis < shape.rank; axis++) {
        const int source = axis == order.axis ? 0 : axis + (axis < order.axis);
        shape.dim[axis] = stacked->shape.dim[source];
        stride[axis] = source == 0 && order.is_backwards ? -dense[0] : dense[source];
    }
    LM_TRY(lm_make_output(node, output, stacked->type, shape, evaluator));
    if (node->output[output])
        lm_copy_box(node->output[output], stacked, order.is_backwards ? lm_tensor_count(stacked) - dense[0] : 0, &shape,
                    stride);
    return LAMINA_OK;
}

static lamina_status run_scan(const lm_node *node, const lm_evaluator *evaluator, nested_memory *memory) {
    const int64_t scanned = lm_attr_int(node, "num_scan_inputs", 0), captures = lm_attr_int(node, "captures", 0);
    LM_REQUIRE(scanned > 0 && scanned <= node->input_count - captures, "it has too few inputs");
    loop run = {.carried = (int)(node->input_count - captures - scanned)};
    LM_TRY(begin_body(node, node->input_count, &memory->state, &run));
    LM_TRY(copy_inputs(node, 0, run.inputs));
    for (int64_t turns = 1; run.turn < turns; run.turn++) {
        for (int i = 0; i < scanned; i++)
            LM_TRY(take_item(node, i, node->input[run.carried + i], run.turn, &turns, &memory->state,
                             &run.inputs[run.carried + i]));
        LM_TRY(take_turn(&run, evaluator, memory));
    }
    for (int i = 0; i < node->output_count; i++)
        LM_TRY(i < run.carried
                   ? output_copy(node, i, &run.inputs[i], evaluator)
                   : output_scanned(node, i, i - run.carried, &run.stacks[i - run.carried].values, evaluator));
    return LAMINA_OK;
}

static lamina_status run_while(const lm_node *node, const lm_evaluator *evaluator, nested_memory *memory) {
    const int count = node->input_count;
    const lm_graph *condition, *body;
    LM_TRY(subgraph_of(node, "condition", count, &condition));
    LM_TRY(subgraph_of(node, "body", count, &body));
    LM_REQUIRE(condition->output_count == 1 && body->output_count == count && node->output_count <= count,
               "its subgraphs have the wrong number of outputs");
    lm_tensor *values, *next, verdict = {0};
    LM_NEW(&memory->state, values, count);
    LM_NEW(&memory->state, next, count);
    LM_TRY(copy_inputs(node, 0, values));
    for (int64_t turn = 0;; turn++) {
        bool goes_on;
        LM_TRY(run_nested(evaluator, memory, turn, condition, values, &verdict));
        LM_TRY(truth_of(&verdict, &goes_on));
        if (!goes_on)
            break;
        LM_TRY(run_nested(evaluator, memory, turn, body, values, next));
        size_t held = 0;
        for (int i = 0; i < count; i++) {
            values[i] = next[i];
            held += lm_tensor_bytes(&next[i]);
        }
        LM_TRY(check_limits(turn, held));
    }
    for (int i = 0; i < node->output_count; i++)
        LM_TRY(output_copy(node, i, &values[i], evaluator));
    return LAMINA_OK;
}

static lamina_status run_control(const lm_node *node, const lm_evaluator *evaluator) {
    nested_memory memory = {0};
    const lamina_status status = (node->op == LM_OP_IF     ? run_branch
                                  : node->op == LM_OP_LOOP ? run_loop
                                  : node->op == LM_OP_SCAN ? run_scan
                                                           : run_while)(node, evaluator, &memory);
    lm_arena_free(&memory.state);
    lm_arena_free(&memory.scratch);
    lm_arena_free(&memory.results[0]);
    lm_arena_free(&memory.results[1]);
    return status;
}

static const lm_op_entry entries[] = {
    {LM_OP_IF, .row = {"If", LM_OP_DYNAMIC, 1, LM_ANY_COUNT, .reference = run_control, lm_no_cost},
     .may_omit_output = true},
    {LM_OP_LOOP, .row = {"Loop", LM_OP_DYNAMIC, 0, LM_ANY_COUNT, .reference = run_control, lm_no_cost},
     .may_omit_output = true},
    {LM_OP_SCAN, .row = {"Scan", LM_OP_DYNAMIC, 1, LM_ANY_COUNT, .reference = run_control, lm_no_cost},
     .may_omit_output = true},
    {LM_OP_WHILE, .row = {"While", LM_OP_DYNAMIC, 0, LM_ANY_COUNT, .reference = run_control, lm_no_cost}},
};

const lm_op_family lm_control_ops = LM_FAMILY(entries);
