/* Einsum, as a chain of batched matrix products. */
#include "graph/op/dot.h"
#include "graph/op/family.h"

enum { MAX_TERMS = 8 };

/* A name is a letter or, for an axis under the ellipsis, how many such axes follow it. */
typedef struct term {
    int rank;
    char name[LAMINA_MAX_RANK];
} term;

/* Each distinct name is an axis of `space`. */
typedef struct equation {
    term names, inputs[MAX_TERMS], output;
    lamina_shape space;
} equation;

static lamina_status add_name(term *to, int name) {
    if (to->rank == LAMINA_MAX_RANK)
        return lm_unsupported("an equation of more than %d axes is not supported", LAMINA_MAX_RANK);
    to->name[to->rank++] = (char)name;
    return LAMINA_OK;
}

/* `names->rank` when absent. */
static int axis_named(const term *names, int name) {
    int axis = 0;
    while (axis < names->rank && names->name[axis] != name)
        axis++;
    return axis;
}

static bool is_letter(char c) {
    return (c | ' ') >= 'a' && (c | ' ') <= 'z';
}

/* Reads up to a comma, an arrow or the end. An ellipsis stands for `hidden` axes. */
static lamina_status read_term(const char **text, int64_t hidden, term *result) {
    for (; **text && **text != ',' && **text != '-'; ++*text) {
        if (strncmp(*text, "...", 3) == 0) {
            for (; hidden > 0; hidden--)
                LM_TRY(add_name(result, (int)hidden - 1));
            *text += 2;
        } else if (**text != ' ') {
            LM_REQUIRE(is_letter(**text), "its equation has a stray character");
            LM_TRY(add_name(result, **text));
        }
    }
    return LAMINA_OK;
}

static lamina_status read_input(const char **text, const lm_tensor *input, equation *e, term *result) {
    const char *start = *text;
    term letters = {0};
    LM_TRY(read_term(&start, 0, &letters));
    LM_TRY(read_term(text, input->shape.rank - letters.rank, result));
    LM_TRY(lm_require_rank(input, result->rank, result->rank));
    for (int i = 0; i < result->rank; i++) {
        const int axis = axis_named(&e->names, result->name[i]);
        if (axis == e->names.rank) {
            LM_TRY(add_name(&e->names, result->name[i]));
            e->space.dim[e->space.rank++] = 1;
        }
        const int64_t extent = input->shape.dim[i], known = e->space.dim[axis];
        LM_REQUIRE(extent == 1 || known == 1 || extent == known, "'%s' of shape %s does not fit its equation",
                   input->name, lm_shape_format(&input->shape).text);
        e->space.dim[axis] = extent == 1 ? known : extent;
    }
    return LAMINA_OK;
}

/* Without an arrow: the ellipsis, then the letters that are used once, in order. */
static lamina_status imply_output(int terms, int hidden, equation *e) {
    const char *ellipsis = "...";
    LM_TRY(read_term(&ellipsis, hidden, &e->output));
    for (int letter = 'A'; letter <= 'z'; letter++) {
        int uses = 0;
        for (int t = 0; t < terms; t++)
            for (int i = 0; i < e->inputs[t].rank; i++)
                uses += e->inputs[t].name[i] == letter;
        if (uses == 1)
            LM_TRY(add_name(&e->output, letter));
    }
    return LAMINA_OK;
}

static lamina_status equation_of(const lm_node *node, equation *e) {
    const char *text = lm_attr_string(node, "equation", "");
    *e = (equation){0};
    for (int t = 0; t < node->input_count; t++) {
        LM_REQUIRE(!t || *text++ == ',', "its equation has too few terms");
        LM_TRY(read_input(&text, node->input[t], e, &e->inputs[t]));
    }
    int hidden = 0;
    while (axis_named(&e->names, hidden) < e->names.rank)
        hidden++;
    if (!*text)
        return imply_output(node->input_count, hidden, e);
    LM_REQUIRE(strncmp(text, "->", 2) == 0, "its equation has too many terms");
    text += 2;
    LM_TRY(read_term(&text, hidden, &e->output));
    LM_REQUIRE(!*text, "its equation goes on after the result");
    return LAMINA_OK;
}

static lamina_status infer_einsum(lm_node *node) {
    equation e;
    LM_TRY(lm_require_same_types(node, 0));
    LM_TRY(equation_of(node, &e));
    lamina_shape *shape = &node->output[0]->shape;
    shape->rank = e.output.rank;
    for (int i = 0; i < shape->rank; i++) {
        const int axis = axis_named(&e.names, e.output.name[i]);
        LM_REQUIRE(axis < e.names.rank && axis_named(&e.output, e.output.name[i]) == i,
                   "its equation's result has an unknown or repeated letter");
        shape->dim[i] = e.space.dim[axis];
    }
    return LAMINA_OK;
}

/* A tensor laid over the equation's space. */
typedef struct operand {
    lm_tensor tensor;
    unsigned axes; /* those along which it changes */
    int64_t stride[LAMINA_MAX_RANK];
} operand;

static operand operand_of(const equation *e, const term *names, const lm_tensor *tensor) {
    operand result = {.tensor = *tensor};
    int64_t dense[LAMINA_MAX_RANK];
    lm_shape_strides(&tensor->shape, dense);
    for (int i = 0; i < names->rank; i++) {
        const int axis = axis_named(&e->names, names->name[i]);
        if (tensor->shape.dim[i] != 1) {
            result.axes |= 1U << axis;
            result.stride[axis] += dense[i];
        }
    }
    return result;
}

/* The names of three disjoint sets of axes, one set after another. `size` gets each set's number of elements. */
static term order_of(const equation *e, const unsigned sets[3], int64_t size[3]) {
    term order = {0};
    for (int set = 0; set < 3; set++) {
        size[set] = 1;
        for (int axis = 0; axis < e->names.rank; axis++) {
            if (sets[set] >> axis & 1U) {
                order.name[order.rank++] = e->names.name[axis];
                size[set] = lm_saturating_mul(size[set], e->space.dim[axis]);
            }
        }
    }
    return order;
}

/* Lays `to` out in `order`, allocating it if need be, and fills it from `from` unless that is NULL. */
static lamina_status arrange(const equation *e, const term *order, const operand *from, lm_arena *arena,
                             lm_tensor *to) {
    int64_t stride[LAMINA_MAX_RANK] = {0};
    to->shape.rank = order->rank;
    for (int i = 0; i < order->rank; i++) {
        const int axis = axis_named(&e->names, order->name[i]);
        to->shape.dim[i] = e->space.dim[axis];
        stride[i] = from ? from->stride[axis] : 0;
    }
    if (!to->data)
        LM_TRY(lm_tensor_alloc(to, arena));
    if (from)
        lm_copy_box(to, &from->tensor, 0, &to->shape, stride);
    return LAMINA_OK;
}

static void store_dot(lm_tensor *y, int64_t at, const lm_tensor *a, int64_t left, const lm_tensor *b, int64_t right,
                      int64_t depth) {
    if (y->type == LAMINA_FLOAT32) {
        ((float *)y->data)[at] = lm_dot((const float *)a->data + left, (const float *)b->data + right, depth);
    } else if (lm_type_is_float(y->type)) {
        double sum = 0;
        for (int64_t i = 0; i < depth; i++)
            sum += lm_tensor_number(a, left + i) * lm_tensor_number(b, right + i);
        lm_store_number(y, at, sum);
    } else {
        uint64_t sum = 0;
        for (int64_t i = 0; i < depth; i++)
            sum += (uint64_t)lm_tensor_int(a, left + i) * (uint64_t)lm_tensor_int(b, right + i);
        lm_store_int(y, at, (int64_t)sum);
    }
}

/* Replaces `a` by its product with `b`, summed over the axes that are not `kept`. */
static lamina_status contract(const equation *e, operand *a, const operand *b, unsigned kept, lm_arena *arena) {
    const unsigned batch = a->axes & b->axes & kept, summed = (a->axes | b->axes) & ~kept;
    const unsigned rows = a->axes & kept & ~batch, columns = b->axes & kept & ~batch;
    int64_t in[3], out[3];
    const term left_order = order_of(e, (unsigned[]){batch, rows, summed}, in);
    const term right_order = order_of(e, (unsigned[]){batch, columns, summed}, in);
    const term order = order_of(e, (unsigned[]){batch, rows, columns}, out);
    lm_tensor left = {.type = a->tensor.type}, right = left, product = left;
    LM_TRY(arrange(e, &left_order, a, arena, &left));
    LM_TRY(arrange(e, &right_order, b, arena, &right));
    LM_TRY(arrange(e, &order, NULL, arena, &product));
    for (int64_t row = 0; row < out[0] * out[1]; row++)
        for (int64_t column = 0; column < out[2]; column++)
            store_dot(&product, row * out[2] + column, &left, row * in[2], &right,
                      (row / out[1] * out[2] + column) * in[2], in[2]);
    *a = operand_of(e, &order, &product);
    return LAMINA_OK;
}

static lamina_status einsum(const lm_node *node, const lm_evaluator *evaluator) {
    equation e;
    LM_TRY(equation_of(node, &e));
    int64_t storage;
    operand one = {.tensor = {.type = node->input[0]->type, .data = &storage}};
    lm_store_int(&one.tensor, 0, 1);
    operand result = operand_of(&e, &e.inputs[0], node->input[0]);
    for (int t = 1; t < lm_max(node->input_count, 2); t++) {
        const operand next = t < node->input_count ? operand_of(&e, &e.inputs[t], node->input[t]) : one;
        unsigned kept = operand_of(&e, &e.output, node->output[0]).axes;
        for (int later = t + 1; later < node->input_count; later++)
            kept |= operand_of(&e, &e.inputs[later], node->input[later]).axes;
        LM_TRY(contract(&e, &result, &next, kept, evaluator->scratch));
    }
    return arrange(&e, &e.output, &result, evaluator->scratch, node->output[0]);
}

/* Where each of `order` is among `names`. False unless they are the same names, once each. */
static bool find_order(const term *names, const term *order, int64_t places[LAMINA_MAX_RANK]) {
    for (int i = 0; i < order->rank; i++)
        if ((places[i] = axis_named(names, order->name[i])) == names->rank)
            return false;
    return names->rank == order->rank;
}

bool lm_einsum_form_of(const lm_node *node, lm_einsum_form *form) {
    equation e;
    if (node->input_count > 2 || equation_of(node, &e) != LAMINA_OK)
        return false;
    if (node->input_count == 1)
        return find_order(&e.inputs[0], &e.output, form->result_order);
    unsigned axes[3] = {0}; /* of the two inputs and the output */
    for (int t = 0; t < 3; t++) {
        const term *names = t < 2 ? &e.inputs[t] : &e.output;
        for (int i = 0; i < names->rank; i++) {
            const int axis = axis_named(&e.names, names->name[i]);
            axes[t] |= 1U << axis;
            if (t < 2 && node->input[t]->shape.dim[i] != e.space.dim[axis])
                return false;
        }
    }
    const unsigned batch = axes[0] & axes[1] & axes[2], depth = axes[0] & axes[1] & ~batch;
    const unsigned rows = axes[0] & axes[2] & ~batch, columns = axes[1] & axes[2] & ~batch;
    int64_t in[3], out[3];
    const term right = order_of(&e, (unsigned[]){batch, depth, columns}, in);
    const term left = order_of(&e, (unsigned[]){batch, rows, depth}, in);
    const term product = order_of(&e, (unsigned[]){batch, rows, columns}, out);
    *form = (lm_einsum_form){.batch = out[0], .rows = out[1], .depth = in[2], .columns = out[2]};
    for (int i = 0; i < product.rank; i++)
        form->product.dim[form->product.rank++] = e.space.dim[axis_named(&e.names, product.name[i])];
    return find_order(&e.inputs[0], &left, form->operand_order[0]) &&
           find_order(&e.inputs[1], &right, form->operand_order[1]) &&
           find_order(&product, &e.output, form->result_order);
}

static lm_cost cost_of_einsum(const lm_node *node) {
    equation e;
    int64_t size[3];
    if (equation_of(node, &e) != LAMINA_OK)
        return (lm_cost){0};
    order_of(&e, (unsigned[]){~0U, 0, 0}, size);
    return node->input_count > 1 ? lm_cost_of_macs(size[0], 1) : (lm_cost){.ops = size[0]};
}

static const lm_op_entry entries[] = {
    {LM_OP_EINSUM, .row = {"Einsum", LM_OP_REAL, 1, MAX_TERMS, 0, infer_einsum, einsum, cost_of_einsum}},
};

const lm_op_family lm_einsum_ops = LM_FAMILY(entries);
